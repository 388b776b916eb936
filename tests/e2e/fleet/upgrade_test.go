//go:build e2e

package fleet_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/tests/rig"
)

func TestARollingUpgradeAdmitsExactlyTheLimit(t *testing.T) {
	t.Parallel()
	const rules = `rules:
- {name: bucket, match: {case: bucket}, key: [client], rate: 1/day, burst: 100}
- {name: plan, match: {case: plan}, key: [client], rate: 1/day, burst: 1, overrides: [{match: {case: plan}, burst: 100}]}
- {name: fixed, match: {case: fixed}, key: [client], algorithm: fixed_window, rate: 100/366day, refund_on: [500]}
- {name: log, match: {case: log}, key: [client], algorithm: sliding_log, rate: 100/h}
- {name: slots, match: {case: slots}, key: [client], algorithm: concurrency, limit: 100, hold: 1h}
- {name: paced, match: {case: paced}, key: [client], algorithm: leaky_bucket, rate: 1/min, queue: {max_wait: 1h, max_size: 9}}`
	released, args := rig.Release(t, release.First), append([]string{"--store", rig.Redis(t).URL, "--admin-key", adminKey}, patient...)
	f := fleet{rig.Serve(t, released, nil, args...), rig.Serve(t, released, nil, args...)}
	admin(t, f[0], http.MethodPut, "rules", rules)
	rig.Eventually(t, "the rules to spread", func() bool { return f[1].Check(peek("log", "")).Limits[0].Rule == "log" })
	expectCount(t, "before the upgrade", f.admits(40, check("fixed", "early")), 40)
	ticket := f[0].Check(check("fixed", "early")).Ticket

	for round := range f {
		old := f[round]
		f = append(f, rig.Weir(t, args...))
		for _, rule := range []string{"bucket", "plan", "fixed", "log", "slots"} {
			expectCount(t, rule, f[round:].admitsAtOnce(t, 300, check(rule, strconv.Itoa(round))), 100)
		}
		expectCount(t, "turns", f[round:].admits(30, `{"defer": true, `+check("paced", strconv.Itoa(round))[1:]), 10)
		admin(t, f[len(f)-1], http.MethodPost, "block", `{"ip": "203.0.113.`+strconv.Itoa(round)+`"}`)
		rig.Eventually(t, "the block to bind the old instance", func() bool {
			return old.Check(`{"attributes": {"ip": "203.0.113.`+strconv.Itoa(round)+`"}}`).Status == http.StatusForbidden
		})
		for route, body := range map[string]string{
			"PATCH rules/fixed": "usage: true", "PUT rules": "accounts: [client]\n" + rules,
			"POST credits": `{"rule": "fixed", "attributes": {"client": "early"}, "amount": 5, "id": "1"}`,
		} {
			method, path, _ := strings.Cut(route, " ")
			if reply := f[len(f)-1].Do(method, "/v1/admin/"+path, body, "X-Weir-Key", adminKey); reply.Status != http.StatusConflict || !strings.Contains(string(reply.Body), "release") {
				t.Errorf("%s beside an old instance: %d %s", route, reply.Status, reply.Body)
			}
		}
		old.Signal(syscall.SIGTERM)
		expectCount(t, "the exit code", old.Wait(), 0)
	}

	f = f[2:]
	if reply := f[0].Do(http.MethodPost, "/v1/report", `{"status": 500, "ticket": "`+ticket+`"}`); !strings.Contains(string(reply.Body), `"settled":true`) {
		t.Errorf("the old instance's ticket got %s", reply.Body)
	}
	expectCount(t, "after the upgrade", f.admitsAtOnce(t, 100, check("fixed", "early")), 60)
}

func TestAnUpgradeThatBringsUsageDegradesNoCheckAndLosesNoCount(t *testing.T) {
	t.Parallel()
	const rule = "rules: [{name: quota, key: [client], algorithm: fixed_window, rate: 100/366day%s}]"
	args := append([]string{"--store", rig.Redis(t).URL, "--admin-key", adminKey}, patient...)
	withFile := func(text string) []string {
		file := filepath.Join(t.TempDir(), "rules.yaml")
		rig.Must(t, os.WriteFile(file, []byte(text), 0o600))
		return append([]string{"--rules", file}, args...)
	}
	old := rig.Serve(t, rig.Release(t, release.First), nil, withFile(fmt.Sprintf(rule, ""))...)
	expectCount(t, "before the upgrade", fleet{old}.admitsAtOnce(t, 10, check("", "acme")), 10)
	upgraded := rig.Weir(t, withFile("accounts: [client]\n"+fmt.Sprintf(rule, ", usage: true"))...)
	fleet{old, upgraded}.awaitCensus(t)
	expectCount(t, "side by side", fleet{old, upgraded}.admitsAtOnce(t, 40, check("", "acme")), 40)
	old.Signal(syscall.SIGTERM)
	old.Wait()
	fleet{upgraded}.awaitCensus(t)
	expectCount(t, "after the upgrade", fleet{upgraded}.admitsAtOnce(t, 80, check("", "acme")), 50)
	if reply := upgraded.Do(http.MethodGet, "/v1/admin/usage?rule=quota", "", "X-Weir-Key", adminKey); !strings.Contains(string(reply.Body), `"used":100`) {
		t.Errorf("the usage: %s", reply.Body)
	}
}

func TestThreeLimitsStayExactBesideEachRelease(t *testing.T) {
	t.Parallel()
	const rules = `rules:
- {name: client, key: [client], rate: 1/day, burst: 100}
- {name: case, key: [case], algorithm: fixed_window, rate: 150/366day}
- {name: all, algorithm: sliding_window, rate: 1000/h}`
	for number, commit := range rig.Releases {
		released := rig.Release(t, number)
		for name, b := range map[string]backend{"server": {url: rig.Redis(t).URL}, "cluster": clusterBackend(rig.RedisCluster(t))} {
			t.Run(commit+" on a "+name, func(t *testing.T) {
				file := filepath.Join(t.TempDir(), "rules.yaml")
				rig.WriteFile(t, file, rules)
				args := append([]string{"--store", b.url, "--rules", file}, patient...)
				f := fleet{rig.Serve(t, released, b.env, args...), rig.WeirWithEnv(t, b.env, args...)}
				expectCount(t, "under the client's limit", f.admitsAtOnce(t, 300, check("shared", "abuser")), 100)
				expectCount(t, "under the shared one", f.admits(80, check("shared", "other")), 50)
				for _, s := range f {
					expectCount(t, "left of all", int(s.Check(peek("new", "new")).Limits[2].Remaining), 850)
				}
			})
		}
	}
}
