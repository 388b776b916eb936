//go:build e2e

package apim

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/tests/rig"
)

const migration = "guides/from-apim.md"

// builtInPolicies runs the rules under each heading of that page.
func builtInPolicies(t *testing.T, g gateway) {
	for heading, run := range map[string]func(*testing.T, gateway, *rig.Service){
		"rate-limit": rateLimit, "rate-limit-by-key": rateLimitByKey, "quota": quota, "quota-by-key": quotaByKey,
		"Lifetime quotas": lifetimeQuota, "limit-concurrency": limitConcurrency, "llm-token-limit": llmTokenLimit,
	} {
		t.Run(heading, func(t *testing.T) {
			g, weir := g.withRules(t, rig.CodeBlocks(t, migration, heading, "yaml")[0])
			g.patient = true
			run(t, g, weir)
		})
	}
}

// admits expects n calls to reach the backend.
func (g gateway) admits(t *testing.T, n int, c call) {
	t.Helper()
	for i := range n {
		if got := g.try(t, c); got.Forwarded == nil || got.Invalid != "" {
			t.Fatalf("call %d of %d: %+v", i+1, n, got)
		}
	}
}

func renewsAt(t *testing.T, refusal outcome, want time.Time) {
	t.Helper()
	seconds, _ := strconv.Atoi(refusal.Headers["retry-after"])
	if got := time.Now().Add(time.Duration(seconds) * time.Second); got.Sub(want).Abs() > time.Minute {
		t.Errorf("it renews at %v, want %v", got.UTC(), want)
	}
}

func rateLimit(t *testing.T, g gateway, weir *rig.Service) {
	item := call{Product: "starter", Subscription: "ann"}
	g.admits(t, 10, item)
	g.refuses(t, 429, item)
	for i := range 11 { // the stand-in has only one operation
		if a := weir.Check(`{"attributes": {"product": "starter", "subscription": "ann", "api": "shop", "operation": "list"}}`); a.Allowed != (i < 10) {
			t.Fatalf("call %d of another operation: %s", i+1, a.Body)
		}
	}
	item.API = "news"
	g.admits(t, 10, item)
	g.refuses(t, 429, item)
	g.admits(t, 1, call{Product: "starter", Subscription: "ben"})
	g.admits(t, 11, call{Product: "starter"})
	g.admits(t, 11, call{Product: "unlimited", Subscription: "ann"})
}

func rateLimitByKey(t *testing.T, g gateway, _ *rig.Service) {
	g.admits(t, 6, call{Backend: backend{Status: 404}})
	g.admits(t, 5, call{})
	g.refuses(t, 429, call{})
	g.admits(t, 1, call{IP: "198.51.100.2"})
}

func quota(t *testing.T, g gateway, _ *rig.Service) {
	small := call{Policy: rig.CodeBlocks(t, migration, "quota", "xml")[1], Product: "starter", Subscription: "ann"}
	g.admits(t, 20, small)
	// The stand-in's subscriptions began at midnight ten days ago.
	renewsAt(t, g.refuses(t, 403, small), time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, 20))

	large := small
	large.Subscription, large.Headers, large.Backend.Headers = "ben", headers{"Content-Length": "102400"}, headers{"Content-Length": "921600"}
	g.admits(t, 4, large)
	g.refuses(t, 403, large)
	g.admits(t, 1, call{Policy: small.Policy})
}

func quotaByKey(t *testing.T, g gateway, _ *rig.Service) {
	g.admits(t, 6, call{User: "ann", Backend: backend{Status: 500}})
	g.admits(t, 2, call{User: "ann", Backend: backend{Status: 304}})
	g.admits(t, 3, call{User: "ann"})
	renewal := time.Date(2026, 1, 7, 9, 0, 0, 0, time.UTC)
	for renewal.Before(time.Now()) {
		renewal = renewal.AddDate(0, 0, 7)
	}
	renewsAt(t, g.refuses(t, 403, call{User: "ann"}), renewal)
	g.admits(t, 1, call{User: "ben"})
}

func lifetimeQuota(t *testing.T, g gateway, _ *rig.Service) {
	g.admits(t, 3, call{Subscription: "ann"})
	if got := g.refuses(t, 403, call{Subscription: "ann"}); got.Headers["retry-after"] != "" {
		t.Errorf("it renews: %+v", got)
	}
	g.admits(t, 1, call{Subscription: "ben"})
}

func limitConcurrency(t *testing.T, g gateway, weir *rig.Service) {
	const inFlight = `{"attributes": {"subscription": "ann"}}`
	weir.Check(inFlight)
	weir.Check(inFlight)
	g.admits(t, 4, call{Subscription: "ann"}) // each gives the third slot back
	weir.Check(inFlight)
	g.refuses(t, 429, call{Subscription: "ann"})
	g.admits(t, 1, call{Subscription: "ben"})
}

func llmTokenLimit(t *testing.T, g gateway, weir *rig.Service) {
	prompt := func(subscription string, status, used int) call {
		return call{
			Policy: example(t, "llm-tokens"), Subscription: subscription, Method: "POST", Body: `{"max_tokens": 2000}`,
			Backend: backend{Status: status, Headers: asJSON, Body: fmt.Sprintf(`{"usage": {"total_tokens": %d}}`, used)},
		}
	}
	g.admits(t, 3, prompt("ann", 500, 2000))
	g.admits(t, 3, prompt("ann", 200, 1000)) // the estimates alone would not fit
	g.refuses(t, 429, prompt("ann", 200, 1000))

	// One token is reserved, and the true count is a debt.
	first := weir.Check(`{"attributes": {"subscription": "ben"}, "costs": {"tokens": 1}}`)
	report, _ := json.Marshal(map[string]any{"ticket": first.Ticket, "status": 200, "costs": map[string]int{"tokens": 100_000}})
	if settled := weir.Do("POST", "/v1/report", string(report)); !strings.Contains(string(settled.Body), "true") {
		t.Fatalf("the report got %s", settled.Body)
	}
	year, month, _ := time.Now().UTC().Date()
	renewsAt(t, g.refuses(t, 403, prompt("ben", 200, 1)), time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC))
}
