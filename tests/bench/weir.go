package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weir-limiter/weir/tests/rig"
)

var weir = subject{name: "weir", title: "Weir", start: startWeir}

const (
	userCheck    = `{"attributes":{"user":"` + user + `"}}`
	tenantCheck  = `{"attributes":{"user":"` + user + `","tenant":"` + tenant + `"}}`
	gatewayCheck = `{"attributes":{"user":"` + user + `","tenant":"acme","ip":"203.0.113.7","method":"GET","path":"/api/v1/product/7"}}`
	batchSize    = 100
	adminKey     = "benchmark-admin-key"
)

// Weir admits what no rule matches, so a right answer names the rule.
var (
	admittedAnswer = answer{status: 200, has: []string{`"allowed":true`, `"rule":"user"`}, lacks: []string{`"allowed":false`, `"degraded"`}}
	refusedAnswer  = answer{status: 429, has: []string{`"allowed":false`, `"reason":"rate_limited"`}, lacks: []string{`"degraded"`}}
	degradedAnswer = answer{status: 200, has: []string{`"allowed":true`, `"degraded":true`}}
)

// startWeir changes no setting that the workload does not need.
func startWeir(s *scope, c *cell, store backing) service {
	binary, addr := c.build, rig.Addr(s)
	if binary == "" {
		binary = rig.Build(s, "./functions/weir")
	}
	origin := "http://" + addr
	check := weirCall(origin, c.way)
	if c.sharedLimits {
		check.body, check.admitted.has = tenantCheck, append([]string{`"rule":"tenant"`, `"rule":"all"`}, check.admitted.has...)
	}
	args := []string{"serve", "--listen", addr, "--store", store.url, "--data-dir", s.TempDir(), "--rules", writeFile(s, "rules.yaml", c.rules())}
	switch {
	case c.way == byGRPC:
		rpc := rig.Addr(s)
		check, args = shouldRateLimit(rpc, c.perDay()), append(args, "--grpc-listen", rpc)
	case c.way == byAdmin:
		args = append(args, "--admin-key", adminKey)
	case c.store == noStore && c.keys >= 1_000_000:
		args = append(args, "--max-keys", fmt.Sprint(roomFor(c.keys)))
	}
	process := rig.Start(s, rig.Command{Path: binary, Args: args, Env: store.env})
	neverDegraded := func() error {
		return call{url: origin + "/metrics"}.expect(s.ctx, 0, answer{status: 200, has: []string{"\nweir_degraded_requests_total 0\n"}})
	}
	return service{Process: process, call: check, bulk: batch(origin, 1000), audit: neverDegraded}
}

func weirCall(origin string, w way) call {
	c := post(origin+"/v1/check", userCheck)
	c.admitted, c.refused = admittedAnswer, refusedAnswer
	switch w {
	case byGatewayPost:
		c.body = gatewayCheck
	case byGet:
		return call{url: origin + "/v1/check?user=" + user, admitted: admittedAnswer}
	case byBatch:
		return batch(origin, batchSize)
	case byForwardAuth:
		return call{url: origin + "/v1/auth", admitted: answer{status: 200, has: []string{"X-Weir-Decision: allow", `"user";`}}, headers: []string{
			"X-User-Id: " + user, "X-Forwarded-For: 203.0.113.7", "X-Forwarded-Method: GET", "X-Forwarded-Host: api.example.com", "X-Forwarded-Uri: /api/v1/product/7",
		}}
	case byCheckAndReport:
		c.body, c.settle = `{"ticket":true,`+userCheck[1:], true
		c.admitted.has = append([]string{"X-Weir-Ticket"}, c.admitted.has...)
	case byAdmin:
		return call{url: origin + "/v1/admin/rules", headers: []string{"X-Weir-Key: " + adminKey}, admitted: answer{status: 200, has: []string{"user"}}}
	}
	return c
}

func batch(origin string, size int) call {
	c := post(origin+"/v1/check/batch", `{"checks":[`+strings.Repeat(userCheck+",", size-1)+userCheck+`]}`)
	c.admitted = admittedAnswer
	return c
}

// rules is the workload's rule file.
func (w workload) rules() string {
	var file strings.Builder
	if w.accounts {
		file.WriteString("accounts: [user]\n")
	}
	key, count := "[user]", w.perDay()
	if strings.HasPrefix(w.feature, "fair") {
		key, count = "[]", ample
	}
	fmt.Fprintf(&file, "headers: {user: X-User-Id}\nrules:\n  - {name: user, key: %s, %s, %s}\n", key, w.limitOf(count), w.feature)
	if w.sharedLimits {
		fmt.Fprintf(&file, "  - {name: tenant, key: [tenant], %s}\n  - {name: all, %[1]s}\n", w.limitOf(ample))
	}
	for i, key := range []string{"[]", "[tenant]", "[ip]", "[method, path]"}[:w.extraRules] {
		fmt.Fprintf(&file, "  - {name: extra-%d, key: %s, rate: %d/day, burst: %[3]d}\n", i, key, ample)
	}
	for i := range w.idleRules {
		match := []string{`{tenant: tenant-%d}`, `{method: GET, path: "/api/v1/service-%d/{id}"}`}[i%2]
		fmt.Fprintf(&file, "  - {name: idle-%[1]d, key: [user], rate: 10/s, match: %s}\n", i, fmt.Sprintf(match, i))
	}
	return file.String()
}

// limitOf is a daily limit, in a form that admits the whole load under each algorithm.
func (w workload) limitOf(count int) string {
	algorithm, period := cmp.Or(w.algorithm, "token_bucket"), "day"
	if (algorithm == "sliding_log" || algorithm == "concurrency") && count > 10_000 {
		count, period = 10_000, "25ms" // these keep an entry a check, so a hot key's must expire fast
	}
	if w.longLog {
		period = "s"
	}
	switch algorithm {
	case "token_bucket":
		if w.lease {
			return fmt.Sprintf("rate: %d/day, burst: %[1]d, lease: true", count)
		}
		return fmt.Sprintf("rate: %d/day, burst: %[1]d", count)
	case "leaky_bucket":
		return fmt.Sprintf("algorithm: leaky_bucket, rate: %d/s, queue: {max_wait: 1s}", ample)
	case "concurrency":
		return fmt.Sprintf("algorithm: concurrency, limit: %d, hold: %s", count, strings.Replace(period, "day", "1h", 1))
	}
	return fmt.Sprintf("algorithm: %s, rate: %d/%s", algorithm, count, period)
}
