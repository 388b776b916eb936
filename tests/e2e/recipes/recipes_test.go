//go:build e2e

// Package recipes_test runs the rule files in infra/rules as docs/guides/recipes.md tells them.
package recipes_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/tests/rig"
)

const adminKey = "admin-key-of-the-recipes"

// recipe is a service on Redis with one of the rule files.
type recipe struct {
	*rig.Service
	t *testing.T
}

func serve(t *testing.T, file string) recipe {
	t.Parallel()
	return recipe{rig.Weir(t, "--store", rig.Redis(t).URL, "--store-timeout", "20s", "--admin-key", adminKey,
		"--rules", filepath.Join(rig.Root(t), "infra/rules", file)), t}
}

func (r recipe) get(query string) rig.Answer {
	r.t.Helper()
	return r.Check(asJSON(query))
}

// asJSON turns "a=1 b=2 | fields" into a check with those attributes and fields.
func asJSON(text string) string {
	attributes, fields, _ := strings.Cut(text, "|")
	var pairs []string
	for pair := range strings.FieldsSeq(attributes) {
		name, value, _ := strings.Cut(pair, "=")
		pairs = append(pairs, fmt.Sprintf("%q: %q", name, value))
	}
	return "{" + strings.TrimSuffix(`"attributes": {`+strings.Join(pairs, ",")+"},"+fields, ",") + "}"
}

func (r recipe) allowed(check string) rig.Answer {
	r.t.Helper()
	a := r.get(check)
	if !a.Allowed {
		r.t.Fatalf("%s: got %s", check, a.Body)
	}
	return a
}

func (r recipe) refused(check, rule string) rig.Answer {
	r.t.Helper()
	a := r.get(check)
	if a.Allowed || a.Rule != rule {
		r.t.Fatalf("%s: got %s, want a refusal by %s", check, a.Body, rule)
	}
	return a
}

func (r recipe) report(a rig.Answer, fields string) {
	r.t.Helper()
	if reply := r.Do(http.MethodPost, "/v1/report", fmt.Sprintf(`{"ticket": %q, %s}`, a.Ticket, fields)); string(reply.Body) != `{"settled":true}` {
		r.t.Fatalf("the report got %s", reply.Body)
	}
}

// drain sends n checks as fast as it can, and expects a bucket's worth to pass.
func (r recipe) drain(n int, burst, perSecond float64, check func(i int) string) {
	r.t.Helper()
	start, passed := time.Now(), 0
	for from := 0; from < n; from += 1000 {
		var checks []string
		for i := from; i < min(from+1000, n); i++ {
			checks = append(checks, asJSON(check(i)))
		}
		reply := r.Do(http.MethodPost, "/v1/check/batch", `{"checks": [`+strings.Join(checks, ",")+"]}")
		passed += strings.Count(string(reply.Body), `"allowed":true`)
	}
	if most := burst + perSecond*time.Since(start).Seconds(); float64(passed) < burst*0.8 || float64(passed) > most {
		r.t.Errorf("%d of %d passed, want %v to %v", passed, n, burst, most)
	}
}

func TestTheManualLinksToEachFileAndShowsNoOther(t *testing.T) {
	page := rig.Page(t, "guides/recipes.md")
	files, _ := filepath.Glob(filepath.Join(rig.Root(t), "infra/rules/*.*"))
	if len(files) == 0 {
		t.Fatal("found no files")
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		rig.Must(t, err)
		if !strings.Contains(page, "/infra/rules/"+filepath.Base(file)+")") {
			t.Errorf("docs/guides/recipes.md does not link to %s", file)
		}
		page = strings.Replace(page, "```yaml\n"+string(text)+"```", "", 1)
	}
	if _, rules, found := strings.Cut(page, "```yaml\n"); found {
		t.Errorf("docs/guides/recipes.md shows rules that are in no file: %.200s", rules)
	}
}

func TestSaaSPlans(t *testing.T) {
	r := serve(t, "saas-plans.yaml")
	r.drain(200, 20, 5, func(int) string { return "tenant=bursty plan=free" })

	renewal := time.Now().UTC().AddDate(0, 0, 10).Day()
	acme := fmt.Sprintf("tenant=acme billing_day=%d plan=", renewal)
	r.report(r.allowed(acme+`free | "ticket": true`), `"cost": 1000`)
	refusal := r.refused(acme+"free", "plan-quota")
	if days := refusal.RetryAfterMS / 86_400_000; days != 9 || !strings.Contains(string(refusal.Body), "Upgrade") {
		t.Errorf("over the quota, ten days before it renews: %s", refusal.Body)
	}
	rig.Eventually(t, "the upgrade", func() bool { return r.get(acme + `pro | "peek": true`).Allowed })
	if left := r.allowed(acme + "pro").Limits[1].Remaining; left != 1_000_000-1001 {
		t.Errorf("after the upgrade %d are left", left)
	}
}

func TestLLMTokens(t *testing.T) {
	r := serve(t, "llm-tokens.yaml")
	call := func(team string, tokens int) string {
		return fmt.Sprintf(`team=%s | "costs": {"tokens": %d}`, team, tokens)
	}
	first := r.allowed(call("search", 50_000))
	r.refused(call("search", 50_000), "team-tokens")
	r.report(first, `"costs": {"tokens": 10000}, "status": 200`)
	failed := r.allowed(call("search", 50_000))
	r.refused(call("support", 50_000), "provider-tokens")
	r.report(failed, `"status": 503`)
	r.allowed(call("support", 50_000))
}

func TestFailedLogins(t *testing.T) {
	r := serve(t, "failed-logins.yaml")
	login := func(account, ip string) string { return "method=POST path=/login account=" + account + " ip=" + ip }
	try := func(n int, check string, status int) {
		for range n {
			r.report(r.allowed(check), fmt.Sprint(`"status": `, status))
		}
	}
	alice := login("alice", "192.0.2.1")
	try(25, alice, 204)
	try(6, alice, 503)
	try(4, alice, 401)
	try(1, alice, 204)
	for _, wrongPassword := range []int{200, 302, 303, 401, 422} {
		try(1, alice, wrongPassword)
	}
	r.refused(login("ALICE", "192.0.2.2"), "account-failures")

	for i := range 20 {
		try(1, login("own", "192.0.2.3"), 204) // a success clears nothing of the address
		try(1, login(fmt.Sprint("guess", i), "192.0.2.3"), 401)
	}
	r.refused(login("bob", "192.0.2.3"), "address-failures")
	r.allowed(login("bob", "192.0.2.4"))
}

func TestPaymentProvider(t *testing.T) {
	r := serve(t, "payment-provider.yaml")
	start := time.Now()
	for i := range 50 {
		a := r.allowed(fmt.Sprintf(`provider=payments | "defer": %v`, i >= 10))
		if turn := time.Since(start) + time.Duration(a.DelayMS)*time.Millisecond; turn < time.Duration(i)*40*time.Millisecond {
			t.Fatalf("payment %d may go after %v", i, turn)
		}
	}
}

func TestHotRoute(t *testing.T) {
	r := serve(t, "hot-route.yaml")
	const product = "method=GET path=/api/v1/product/"
	r.drain(1000, 100, 10, func(i int) string { return fmt.Sprint(product, i, " ip=192.0.2.1") })
	r.drain(10_000, 2000, 2000, func(i int) string { return fmt.Sprintf("%shot ip=10.0.%d.%d", product, i/256, i%256) })
	r.allowed(product + "other ip=192.0.2.2")
}

// burst is that of the adaptive recipe, which follows its rate.
func (r recipe) burst() int64 { return r.get(`| "peek": true`).Limits[0].Limit }

func TestAdaptiveBackend(t *testing.T) {
	r := serve(t, "adaptive-backend.yaml")
	r.refused(`| "cost": 91`, "backend")
	r.allowed(`| "cost": 91, "priority": "high"`)
	rig.Eventually(t, "slow replies to cut the rate", func() bool {
		if a := r.get(""); a.Allowed {
			r.report(a, `"status": 200, "latency_ms": 900`)
		}
		return r.burst() == 10
	})
	if !strings.Contains(r.Output(), "is over 200") {
		t.Error("the cut was not logged with its reason")
	}
}
