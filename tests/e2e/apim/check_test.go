//go:build e2e

package apim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
)

const onePerClient = `rules: [{name: one, key: [client], rate: 1/h, burst: 1}]`

func standInIsStrict(t *testing.T, g gateway) {
	for expression, complaint := range map[string]string{
		`@(1 switch { _ => "C# 8" })`:                          "not available in C# 7",
		`@(System.Text.Json.JsonSerializer.Serialize("text"))`: "System.Text.Json.JsonSerializer is not an allowed type",
		`@("text".GetType().Name)`:                             "is not an allowed type",
		`@(Regex.Escape("text"))`:                              "Regex is not an allowed type",
		`@(new JObject())`:                                     "set-variable does not document",
	} {
		if got := g.try(t, call{Policy: setting(t, "x", expression)}); !strings.Contains(got.Invalid, complaint) {
			t.Errorf("%s: want %q, got %+v", expression, complaint, got)
		}
	}
	g.refuses(t, 500, call{Policy: setting(t, "x", "@(context.User.Id)")})

	const limit = `<rate-limit calls="1" renewal-period="1" />`
	for sections, complaint := range map[string]string{
		`<outbound><include-fragment fragment-id="weir-check" /></outbound>`: "is not allowed in outbound",
		`<inbound>` + limit + limit + `</inbound>`:                           "only once",
		`<inbound><rate-limit calls="@(1)" renewal-period="1" /></inbound>`:  "calls takes no expression",
		`<inbound><rate-limit calls="1" /></inbound>`:                        "needs renewal-period",
		`<inbound><trace source="s" level="error" /></inbound>`:              "has no attribute level",
		`<inbound><return-response><choose /></return-response></inbound>`:   "cannot hold",
	} {
		if got := g.try(t, call{Policy: "<policies>" + sections + "</policies>"}); !strings.Contains(got.Invalid, complaint) {
			t.Errorf("%s: want %q, got %+v", sections, complaint, got)
		}
	}
	g.Fragments = g.on("Developer").Fragments
	if got := g.try(t, call{}); !strings.Contains(got.Invalid, "<rate-limit-by-key> is not allowed in the Consumption tier") {
		t.Errorf("Consumption took the fragment of another tier: %+v", got)
	}
}

func allCompileAndFit(t *testing.T, g gateway) {
	const consumptionTierLimit = 16 << 10
	examples, _ := filepath.Glob(filepath.Join(policies, "examples", "*.xml"))
	if len(examples) == 0 {
		t.Fatal("found no examples")
	}
	g, _ = g.withRules(t, onePerClient)
	for _, file := range examples {
		name := strings.TrimSuffix(filepath.Base(file), ".xml")
		for _, tier := range tiers {
			if got := g.on(tier).try(t, call{Policy: example(t, name)}); got.Invalid != "" {
				t.Errorf("%s on %s: %s", name, tier, got.Invalid)
			}
		}
		fragments := g.withIdentity("Consumption").Fragments
		if total := len(example(t, name) + fragments["weir-check"] + fragments["weir-report"]); total >= consumptionTierLimit {
			t.Errorf("%s and the fragments take %d bytes", name, total)
		} else {
			t.Logf("%s leaves %d bytes free", name, consumptionTierLimit-total)
		}
	}
}

func allowRefuseBlock(t *testing.T, g gateway) {
	g, _ = g.withRules(t, `rules:
  - {name: two, key: [client], rate: 2/h, burst: 2, unless: {path: /free}}
  - {name: trial, key: [client], rate: 1/h, burst: 1, mode: shadow}
  - {name: scrapers, match: {ip: [203.0.113.0/24]}, action: block}`)
	alice := call{Subscription: "alice", Backend: backend{Body: "from the backend"}}

	got := g.expect(t, 200, alice)
	if got.Body != "from the backend" || got.Headers["x-ratelimit-limit"] != "2" || got.Headers["x-ratelimit-remaining"] != "1" ||
		got.Headers["x-ratelimit-reset"] == "" || !strings.Contains(got.Headers["ratelimit"], "r=1") || got.Headers["ratelimit-policy"] == "" {
		t.Errorf("allowed: %+v", got)
	}
	g.expect(t, 200, alice)
	got = g.refuses(t, 429, alice)
	if got.Headers["retry-after"] == "" || got.Headers["x-ratelimit-remaining"] != "0" || got.Headers["content-type"] != "application/json" ||
		!strings.Contains(got.Body, `"reason":"rate_limited"`) || strings.Contains(got.Body, "trial") {
		t.Errorf("refused: %+v", got)
	}
	g.expect(t, 200, call{Subscription: "bob"})
	if got := g.expect(t, 200, call{Path: "/free"}); len(got.Headers) > 0 {
		t.Errorf("no limit applies, yet got %v", got.Headers)
	}
	if got := g.refuses(t, 403, call{IP: "203.0.113.9"}); !strings.Contains(got.Body, `"reason":"blocked"`) {
		t.Errorf("blocked: %+v", got)
	}
}

func attributes(t *testing.T, g gateway) {
	g, _ = g.withRules(t, `rules:
  - name: known
    action: block
    match: {client: s1, subscription: s1, product: gold, user: u1, ip: 198.51.100.1, method: PUT, host: api.example.com,
            path: /shop/items/7, api: shop, operation: get-item, region: West Europe}
  - name: keyless
    action: block
    match: {client: 198.51.100.2}
    unless: {subscription: "*"}`)
	g.refuses(t, 403, call{Method: "PUT", Subscription: "s1", Product: "gold", User: "u1"})
	g.refuses(t, 403, call{Method: "PUT", Subscription: "s1", Product: "gold", User: "u1", API: "shop;rev=12"})
	g.expect(t, 200, call{Method: "PUT", Subscription: "s1"})
	g.refuses(t, 403, call{IP: "198.51.100.2"})
	g.refuses(t, 403, call{Method: "PUT", Subscription: "s1", Product: "gold", User: "other", Policy: setting(t, "weir.attributes", ` {"User": "u1"} `)})
	g.expect(t, 200, call{Policy: setting(t, "weir.attributes", `{ }`)})
}

// Each value is blocked by a rule of its own, which shows that it arrived unchanged.
func oddValues(t *testing.T, g gateway) {
	values := []string{`a"b\c`, `", "cost": 0, "x": "`, "Zoë 日本語 🙂", "<&>'\n\t", "2027-01-02T03:04:05.000+09:00", "/Date(0)/"}
	rules := "rules:\n"
	for i, value := range values {
		quoted, _ := json.Marshal(value)
		rules += fmt.Sprintf("  - {name: s%d, action: block, match: {subscription: %s}}\n  - {name: o%d, action: block, match: {own: %s}}\n", i, quoted, i, quoted)
	}
	g, _ = g.withRules(t, rules)
	own := setting(t, "weir.attributes", `@(new JObject(new JProperty("own", context.Request.Headers.GetValueOrDefault("X-Own", ""))).ToString())`)
	for i, value := range values {
		for rule, c := range map[string]call{"s": {Subscription: value}, "o": {Policy: own, Headers: headers{"X-Own": value}}} {
			if got := g.refuses(t, 403, c); !strings.Contains(got.Body, fmt.Sprintf(`"rule":"%s%d"`, rule, i)) {
				t.Errorf("%q: %+v", value, got)
			}
		}
	}
}

func costAndPriority(t *testing.T, g gateway) {
	g, _ = g.withRules(t, `rules: [{name: ten, rate: 1/day, burst: 10, reserve: 20%}]`)
	g.expect(t, 200, call{Policy: setting(t, "weir.cost", "5")})
	g.expect(t, 200, call{Policy: setting(t, "weir.cost", "@(1 + 2)")})
	g.refuses(t, 429, call{})
	g.expect(t, 200, call{Policy: setting(t, "weir.priority", "high")})
}

func ownResponse(t *testing.T, g gateway) {
	g, _ = g.withRules(t, `rules:
  - {name: page, match: {path: /page}, rate: 1/h, burst: 1, response: {status: 503, body: "<p>Später</p>", content_type: text/html}}
  - {name: plan, match: {path: /plan}, rate: 1/h, burst: 1, response: {status: 402, message: Upgrade.}}`)
	g.expect(t, 200, call{Path: "/page"})
	if got := g.refuses(t, 503, call{Path: "/page"}); got.Body != "<p>Später</p>" || got.Headers["content-type"] != "text/html" || got.Headers["retry-after"] == "" {
		t.Errorf("%+v", got)
	}
	g.expect(t, 200, call{Path: "/plan"})
	if got := g.refuses(t, 402, call{Path: "/plan"}); !strings.Contains(got.Body, `"code":402,"message":"Upgrade."`) {
		t.Errorf("%+v", got)
	}
}

// answering returns the gateway set to ask a server that is not Weir.
func (g gateway) answering(t *testing.T, handler http.HandlerFunc) gateway {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	g.weirURL, g.patient = server.URL, true
	return g
}

func always(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func rejectedCheck(t *testing.T, g gateway) {
	g, _ = g.withRules(t, onePerClient)
	g.refuses(t, 413, call{Path: "/" + strings.Repeat("x", 70_000)})
	if got := g.refuses(t, 400, call{Policy: setting(t, "weir.cost", "-1")}); len(got.Traces) != 1 ||
		!strings.HasPrefix(got.Traces[0], "weir information: ") || !strings.Contains(got.Traces[0], "cost") {
		t.Errorf("the trace does not give Weir's reason: %+v", got)
	}
	g.refuses(t, 500, call{Policy: setting(t, "weir.attributes", `{}, "cost": 0, "x": {}`)})
	if got := g.answering(t, always(200)).refuses(t, 502, call{}); !strings.Contains(fmt.Sprint(got.Traces), noDecisionTrace) {
		t.Errorf("no alert would see this: %+v", got)
	}
}

// A wait longer than the gateway's timeout would fail open, so it must be refused instead.
func longQueue(t *testing.T, g gateway) {
	g, _ = g.withRules(t, `rules:
  - {name: slow, match: {path: /slow}, rate: 1/20s, burst: 1, queue: {max_wait: 25s, max_size: 10}}
  - {name: paced, match: {path: /paced}, rate: 1/3s, burst: 1, queue: {max_wait: 25s, max_size: 10}}`)
	g.expect(t, 200, call{Path: "/slow"})
	g.refuses(t, 429, call{Path: "/slow"})

	patient := call{Path: "/paced", Policy: setting(t, "weir.max_wait_ms", "10000", "weir.fail", "closed")}
	g.expect(t, 200, patient)
	g.expect(t, 200, patient)
}
