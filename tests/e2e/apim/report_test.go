//go:build e2e

package apim

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func reports(t *testing.T, g gateway) {
	g, _ = g.withRules(t, `rules:
  - {name: slot, match: {path: /export}, algorithm: concurrency, limit: 1, hold: 1h}
  - {name: paid, match: {path: /paid}, key: [client], rate: 1/day, burst: 1, refund_on: [5xx]}
  - {name: rows, match: {path: /rows}, rate: 1/day, burst: 10}`)
	down := backend{Failure: "BackendConnectionFailure"}

	if got := g.expect(t, 200, call{Path: "/export"}); got.Headers["x-weir-ticket"] != "" {
		t.Errorf("the caller was given the ticket: %+v", got)
	}
	g.expect(t, 500, call{Path: "/export", Backend: down})
	g.expect(t, 200, call{Path: "/export"})

	g.expect(t, 502, call{Path: "/paid", Backend: backend{Status: 502}})
	g.expect(t, 500, call{Path: "/paid", Backend: down})
	g.expect(t, 500, call{Path: "/paid", Backend: backend{Failure: "ClientConnectionFailure"}})
	g.refuses(t, 429, call{Path: "/paid"})

	trueCost := strings.Replace(setting(t, "weir.ticket", "true"), "<outbound>", `<outbound><set-variable name="weir.cost" value="10" />`, 1)
	g.expect(t, 200, call{Path: "/rows", Policy: trueCost})
	g.refuses(t, 429, call{Path: "/rows"})
}

func noRefundByATrick(t *testing.T, g gateway) {
	g, _ = g.withRules(t, `rules: [{name: two, key: [path], rate: 2/day, burst: 2, refund_on: [5xx], reset_on: [2xx]}]`)
	outbound := func(policy string) string {
		return strings.Replace(example(t, "per-subscription"), "<outbound>", "<outbound>"+policy, 1)
	}
	for path, test := range map[string]struct {
		call
		status int
	}{
		"/hang-up":        {call{Backend: backend{Failure: "ClientConnectionFailure"}}, 500},
		"/not-json":       {call{Backend: backend{Body: "a,b"}, Policy: outbound(`<set-body>@(context.Response.Body.As&lt;JObject>().ToString())</set-body>`)}, 500},
		"/wrong-password": {call{Policy: outbound(`<set-variable name="weir.result" value="401" />`)}, 200},
	} {
		test.Path = path
		g.expect(t, test.status, test.call)
		g.expect(t, test.status, test.call)
		if got := g.refuses(t, 429, test.call); got.Headers["access-control-allow-origin"] != "*" {
			t.Errorf("a browser could not read %+v", got)
		}
	}
}

func hiddenBansAndBalances(t *testing.T, g gateway) {
	g, _ = g.withRules(t, `rules:
  - {name: unseen, match: {path: /login}, rate: 1/h, burst: 1, charge_on: [401], ban: {for: 5h}, hidden: true}
  - {name: trial, match: {path: /trial}, algorithm: fixed_window, rate: 5/lifetime}
  - {name: prepaid, match: {path: /paid}, algorithm: fixed_window, rate: 0/month, response: {status: 402}}`)
	logins := []outcome{
		g.expect(t, 200, call{Path: "/login"}), g.expect(t, 401, call{Path: "/login", Backend: backend{Status: 401}}),
		g.refuses(t, 429, call{Path: "/login"}), g.refuses(t, 429, call{Path: "/login"}),
	}
	for _, got := range logins {
		if all := got.Body + fmt.Sprint(got.Headers); strings.Contains(all, "unseen") || strings.Contains(all, "ratelimit") {
			t.Errorf("a hidden rule shows: %+v", got)
		}
	}
	if got := logins[3]; !strings.Contains(got.Body, `"reason":"banned"`) || got.Headers["retry-after"] == "" {
		t.Errorf("a ban: %+v", got)
	}
	if got := g.refuses(t, 402, call{Path: "/paid"}); !strings.Contains(got.Body, `"reason":"insufficient_credit"`) || got.Headers["retry-after"] != "" {
		t.Errorf("an empty balance: %+v", got)
	}
	headers := g.expect(t, 200, call{Path: "/trial"}).Headers
	if _, resets := headers["x-ratelimit-reset"]; resets || headers["x-ratelimit-remaining"] != "4" {
		t.Errorf("a quota that never renews: %v", headers)
	}
}

func reportIsRetried(t *testing.T, g gateway) {
	var reports atomic.Int32
	g = g.answering(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/report" {
			reports.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("X-Weir-Decision", "allow")
		_, _ = w.Write([]byte(`{"ticket": "t"}`))
	})
	if got := g.expect(t, 200, call{Backend: backend{Body: "kept"}}); got.Body != "kept" || reports.Load() != 2 {
		t.Errorf("%d reports, %+v", reports.Load(), got)
	}
}
