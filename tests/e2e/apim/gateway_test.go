//go:build e2e

// Package apim runs the shipped policy XML against a live Weir, in a stand-in
// for API Management (gateway/) that compiles every expression as C# 7.
package apim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

const (
	policies = "../../../infra/apim"
	apiKey   = "apim-test-key-0123456789"
)

type headers map[string]string

// call is a request to the gateway, with what the backend would answer.
type call struct {
	Now                         float64 // seconds, on the clock of the gateway's own limits
	Policy, API                 string
	Method, Path, Query, IP     string
	Headers                     headers
	Body                        string
	Subscription, Product, User string // empty is null
	Backend                     backend
}

type backend struct {
	Status  int
	Headers headers
	Body    string
	Failure string // a reason of LastError
}

// outcome is what the caller got.
type outcome struct {
	Status           int
	Headers          headers // by lower-case name
	Body             string
	Forwarded        *string // the body that the backend got, if it was called
	ForwardedHeaders headers
	RequestID        string
	Buffered         bool     // a policy read the backend's body
	Traces           []string // "SOURCE SEVERITY: MESSAGE"
	Invalid          string   // why the policy cannot run
}

// gateway is the stand-in, set to ask one Weir.
type gateway struct {
	url, weirURL, key string
	deployed          map[string]map[string]string // fragments by name, for each deployment
	patient           bool                         // a slow answer on a busy machine must not count as none

	Tier      string
	Region    string
	Fragments map[string]string
	Tokens    map[string]string // what the managed identity gets, by resource
}

// on returns the gateway as a service of that tier, with the fragments that Bicep gives it.
func (g gateway) on(tier string) gateway {
	g.Tier, g.Fragments = tier, g.deployed[tier]
	return g
}

func startGateway(t *testing.T) gateway {
	command := rig.CSharp(t, "gateway/*.cs", "Newtonsoft.Json.dll", "Roslyn/bincore/Microsoft.CodeAnalysis.dll", "Roslyn/bincore/Microsoft.CodeAnalysis.CSharp.dll")
	url := "http://" + rig.Addr(t) + "/"
	command.Args = append(command.Args, url)
	process := rig.Start(t, command)
	// Probing the port instead can crash HttpListener as it starts.
	rig.Eventually(t, "the gateway to listen", func() bool { return strings.Contains(process.Output(), "listening") })
	return gateway{url: url, key: apiKey, Region: "West Europe", deployed: deployedFragments(t)}.on("Consumption")
}

// withRules starts a Weir and returns the gateway set to ask it.
func (g gateway) withRules(t *testing.T, rules string) (gateway, *rig.Service) {
	weir := rig.Weir(t, "--rules", rig.RuleFile(t, rules), "--api-key", apiKey)
	weir.Key, g.weirURL = apiKey, weir.URL
	return g, weir
}

func (g gateway) try(t *testing.T, c call) (got outcome) {
	t.Helper()
	namedValues := map[string]string{
		"weir-url": g.weirURL, "weir-api-key": g.key,
		"front-door-id": "our-front-door", "openid-config-url": "https://login.example.com/", "jwt-audience": "shop",
	}
	c.Policy, c.API = cmp.Or(c.Policy, example(t, "per-subscription")), cmp.Or(c.API, "shop")
	if g.patient {
		c.Policy = strings.Replace(c.Policy, "<inbound>", `<inbound><set-variable name="weir.max_wait_ms" value="60000" />`, 1)
	}
	c.Method, c.Path, c.IP = cmp.Or(c.Method, "GET"), cmp.Or(c.Path, "/shop/items/7"), cmp.Or(c.IP, "198.51.100.1")
	c.Backend.Status = cmp.Or(c.Backend.Status, 200)
	body, err := json.Marshal(struct {
		gateway
		call
		Service     string // each has counters of its own
		NamedValues map[string]string
	}{g, c, t.Name(), namedValues})
	rig.Must(t, err)
	response, err := http.Post(g.url, "application/json", bytes.NewReader(body))
	rig.Must(t, err)
	defer response.Body.Close()
	rig.Must(t, json.NewDecoder(response.Body).Decode(&got))
	return got
}

// expect makes a call and fails unless the caller gets status.
func (g gateway) expect(t *testing.T, status int, c call) outcome {
	t.Helper()
	got := g.try(t, c)
	if got.Invalid != "" || got.Status != status {
		t.Fatalf("want status %d, got %+v", status, got)
	}
	return got
}

// refuses is expect for a call that must not reach the backend.
func (g gateway) refuses(t *testing.T, status int, c call) outcome {
	t.Helper()
	got := g.expect(t, status, c)
	if got.Forwarded != nil {
		t.Fatalf("the backend was called: %+v", got)
	}
	return got
}

func example(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(policies, "examples", name+".xml"))
	rig.Must(t, err)
	return string(text)
}

// setting is the plain example with variables, as name, value, name, value, set before weir-check.
func setting(t *testing.T, variables ...string) string {
	lines := "<base />"
	for i := 0; i < len(variables); i += 2 {
		lines += "<set-variable name='" + variables[i] + "' value='" + variables[i+1] + "' />"
	}
	return strings.Replace(example(t, "per-subscription"), "<base />", lines, 1)
}

// The subtests share one gateway, since compiling the expressions takes seconds.
func TestPolicies(t *testing.T) {
	g := startGateway(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, gateway)
	}{
		{"the stand-in refuses what APIM would", standInIsStrict},
		{"all compile and fit", allCompileAndFit},
		{"allow, refuse and block", allowRefuseBlock},
		{"attributes", attributes},
		{"odd values", oddValues},
		{"cost and priority", costAndPriority},
		{"a rule's own response", ownResponse},
		{"no decision", noDecision},
		{"a flood in an outage", floodInAnOutage},
		{"the outage limit", outageLimit},
		{"managed identity", managedIdentity},
		{"tokens from a provider", tokensFromAProvider},
		{"ids", ids},
		{"a rejected check", rejectedCheck},
		{"a long queue", longQueue},
		{"reports", reports},
		{"no refund or reset by a trick", noRefundByATrick},
		{"hidden rules, bans and balances", hiddenBansAndBalances},
		{"a report is retried", reportIsRetried},
		{"the region that is asked", regionAsked},
		{"what sends a call to another region", failover},
		{"two real regions", twoRegions},
		{"per JWT claim", perJWTClaim},
		{"Front Door", frontDoor},
		{"cached reply", cachedReply},
		{"LLM tokens", llmTokens},
		{"the built-in policies as rules", builtInPolicies},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, g) })
	}
}
