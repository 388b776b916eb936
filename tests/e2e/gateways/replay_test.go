//go:build e2e

package gateways_test

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/adapters/replay"
	"github.com/weir-limiter/weir/adapters/trafficlog"
	"github.com/weir-limiter/weir/tests/rig"
)

// toDefaultLog turns the log settings of a shipped config into the gateway's own default.
var toDefaultLog = map[string]struct{ file, shipped, plain string }{
	"nginx":   {"nginx.conf", `access_log access\.log \w+;`, "access_log access.log;"},
	"caddy":   {"Caddyfile", `(?s)\tlog \{.*?\n\t\}`, "\tlog"},
	"haproxy": {"haproxy.cfg", `log-format .*`, "option httplog"},
	"traefik": {"traefik.yml", `format: json`, "format: common"},
}

func TestAGatewaysOwnLogReplaysToWhatWasSent(t *testing.T) {
	onEach(t, func(t *testing.T, g gateway) {
		t.Run("shipped", func(t *testing.T) { replayOwnLog(t, g) })
		t.Run("default", func(t *testing.T) {
			change := toDefaultLog[g.name]
			config, err := os.ReadFile(filepath.Join(rig.Root(t), "infra/gateways", g.name, change.file))
			rig.Must(t, err)
			shipped := regexp.MustCompile(change.shipped).FindString(string(config))
			if shipped == "" {
				t.Fatalf("%s has nothing like %s", change.file, change.shipped)
			}
			replayOwnLog(t, g, [2]string{shipped, change.plain})
		})
	})
}

func replayOwnLog(t *testing.T, g gateway, edits ...[2]string) {
	const rules = `rules:
  - {name: reads, match: {method: GET, path: /orders/*, ip: 127.0.0.1}, key: [client], algorithm: sliding_log, rate: 3/h}
  - {name: writes, match: {method: POST, path: /orders}, key: [client], algorithm: sliding_log, rate: 1/h}
`
	s, began := g.start(t, startWeir(t, rules).Addr, edits...), time.Now()
	for _, status := range []int{200, 200, 200, 429, 429} {
		s.expect("a read", s.get(`/orders/7?q=a,time,b`, `User-Agent: odd "agent" [1]`), status)
	}
	for _, status := range []int{200, 429} {
		s.expect("a write", s.send("POST", "/orders", "{}"), status)
	}
	s.expect("a page", s.get("/about"), http.StatusOK)
	took := time.Since(began)

	// All that the gateway wrote, with its own messages. It logs a request after it has answered.
	var log string
	var result *replay.Result
	probes := func() int { return strings.Count(log, "/ready") } // of the test's wait for Traefik
	rig.Eventually(t, "the log to have every request", func() bool {
		log = s.log()
		result, _ = replay.Run(&replay.Options{RuleFiles: []string{rig.RuleFile(t, rules)}, Logs: []string{"-"}, Stdin: strings.NewReader(log)})
		return result != nil && result.Traffic.Requests >= 8+probes()
	})
	v := result.Verdicts[0]
	got := [...]int{result.Traffic.Requests - probes(), result.Traffic.Skipped, v.Rules[0].Matched, v.Rules[0].Refused, v.Rules[1].Matched, v.Rules[1].Refused}
	if got != [...]int{8, 0, 5, 2, 2, 1} || v.Rules[0].Hardest[0].Key["client"] != "127.0.0.1" {
		t.Errorf("requests, unreadable lines, and each rule's matches and refusals: %v\n%q\n%s", got, result.Traffic.Warnings(), log)
	}

	reader := trafficlog.NewReader(trafficlog.Options{Outcomes: true})
	rig.Must(t, reader.Read("log", strings.NewReader(log)))
	read, err := reader.Log()
	rig.Must(t, err)
	refused := 0
	for r := range read.Requests() {
		if r.Status == http.StatusTooManyRequests {
			refused++
			// nginx's own format has no latency.
			if latency := time.Duration(r.Latency) * time.Microsecond; g.name != "nginx" && (latency < 0 || latency > took+time.Second) {
				t.Errorf("a latency of %v, where all requests took %v", latency, took)
			}
		}
	}
	if refused != 3 {
		t.Errorf("the log has %d refusals, want 3", refused)
	}
}
