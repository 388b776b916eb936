//go:build e2e

package regions_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/tests/rig"
)

const (
	counterKey   = "the-counters-own-key"
	counterRules = `rules:
  - {name: window, match: {case: window}, key: [user], algorithm: fixed_window, rate: 100/year}
  - {name: bucket, match: {case: bucket}, key: [user], rate: 1/day, burst: 100}
  - {name: log, match: {case: log}, key: [user], algorithm: sliding_log, rate: 100/day}
  - {name: one, match: {case: one}, key: [user], algorithm: fixed_window, rate: 1/year}
  - {name: quota, match: {case: quota}, key: [user], algorithm: fixed_window, rate: 600/year}
  - {name: second, match: {case: second}, key: [user], rate: 100/s}
`
)

func counterFleet(t *testing.T, timeout string) (w *rig.World, services []*rig.Service) {
	w = rig.Regions(t, "eu", "us", "ap")
	for _, name := range w.Names {
		services = append(services, w.Weir(name, "--rules", rig.RuleFile(t, counterRules), "--admin-key", counterKey, "--store-timeout", timeout))
	}
	return w, services
}

func counterCheck(s *rig.Service, rule, user string, cost int) rig.Answer {
	return s.Check(fmt.Sprintf(`{"attributes": {"case": %q, "user": %q}, "cost": %d, "ticket": true}`, rule, user, cost))
}

// counterBurst sends n checks, that many at a time, to the services in turn. It counts the reasons, with "" for those admitted.
func counterBurst(n, atOnce int, rule, user string, cost int, services ...*rig.Service) map[string]int {
	var (
		mu      sync.Mutex
		senders sync.WaitGroup
		next    atomic.Int64
	)
	reasons := map[string]int{}
	for range atOnce {
		senders.Go(func() {
			for k := int(next.Add(1)); k <= n; k = int(next.Add(1)) {
				a := counterCheck(services[k%len(services)], rule, user, cost)
				mu.Lock()
				reasons[a.Reason]++
				mu.Unlock()
			}
		})
	}
	senders.Wait()
	return reasons
}

func awaitRemaining(t *testing.T, rule, user string, want int, services ...*rig.Service) {
	t.Helper()
	for _, s := range services {
		rig.Eventually(t, fmt.Sprint(want, " remaining"), func() bool {
			a := counterCheck(s, rule, user, 0)
			return len(a.Limits) == 1 && a.Limits[0].Remaining == int64(want) && !a.Degraded
		})
	}
}

func TestCountersAreExactAcrossRegions(t *testing.T) {
	t.Parallel()
	_, all := counterFleet(t, "5s") // so that a busy machine does not look like a store that is down
	expect := func(what string, reasons map[string]int, admitted, refused int) {
		t.Helper()
		if reasons[""] != admitted || reasons["rate_limited"] != refused {
			t.Errorf("%s: the reasons are %v", what, reasons)
		}
	}
	for _, rule := range []string{"window", "bucket", "log"} {
		expect(rule+" in all regions", counterBurst(1000, 1000, rule, "all", 1, all...), 100, 900)
		expect(rule+" in one region", counterBurst(1000, 1000, rule, "one", 1, all[1]), 100, 900)
		for k := range 3 {
			expect(rule+" at a cost of 90", counterBurst(2, 2, rule, fmt.Sprint(k), 90, all[k], all[(k+1)%3]), 1, 1)
		}
	}
	expect("a limit of 1", counterBurst(30, 30, "one", "ann", 1, all...), 1, 29)

	t.Log("a ticket is settled in any region, once")
	refund := fmt.Sprintf(`{"ticket": %q, "cost": 10}`, counterCheck(all[0], "quota", "ann", 500).Ticket)
	awaitRemaining(t, "quota", "ann", 100, all...)
	first, second := all[1].Do("POST", "/v1/report", refund), all[2].Do("POST", "/v1/report", refund)
	if string(first.Body) == string(second.Body) {
		t.Errorf("both reports got %d %s", first.Status, first.Body)
	}
	awaitRemaining(t, "quota", "ann", 590, all...)

	t.Log("credit is spent after the allowance of all regions")
	credit, _ := json.Marshal(map[string]any{"rule": "window", "attributes": map[string]string{"user": "bob"}, "amount": 50, "id": "pack"})
	if reply := all[2].Do("POST", "/v1/admin/credits", string(credit), "X-Weir-Key", counterKey); reply.Status/100 != 2 {
		t.Fatalf("the credit got %d %s", reply.Status, reply.Body)
	}
	awaitRemaining(t, "window", "bob", 150, all...)
	expect("with credit", counterBurst(400, 100, "window", "bob", 1, all...), 150, 250)

	t.Log("an overloaded bucket keeps its bound")
	began, admitted := time.Now(), 0
	for time.Since(began) < 3*time.Second {
		admitted += counterBurst(150, 30, "second", "ann", 1, all...)[""]
	}
	if most := 100 + 100*time.Since(began).Seconds(); float64(admitted) > most || admitted <= 100 {
		t.Errorf("%d were admitted, and the bound is %.0f", admitted, most)
	}
}

func TestALoweredLimitBindsInEveryRegion(t *testing.T) {
	t.Parallel()
	_, all := counterFleet(t, "5s")
	if reasons := counterBurst(400, 20, "quota", "ann", 1, all[0]); reasons[""] != 400 {
		t.Fatalf("the reasons are %v", reasons)
	}
	awaitRemaining(t, "quota", "ann", 200, all...)
	const lower = `{"rule": "quota", "match": {"user": "ann"}, "rate": "450/year", "for": "1h"}`
	if reply := all[1].Do("POST", "/v1/admin/override", lower, "X-Weir-Key", counterKey); reply.Status/100 != 2 {
		t.Fatalf("the override got %d %s", reply.Status, reply.Body)
	}
	for _, s := range all {
		rig.Eventually(t, "the lower limit", func() bool {
			a := s.Check(`{"attributes": {"case": "quota", "user": "ann"}, "peek": true}`)
			return a.Limits[0].Limit == 450
		})
	}
	if reasons := counterBurst(300, 100, "quota", "ann", 1, all...); reasons[""] != 50 {
		t.Errorf("the reasons are %v", reasons)
	}
}

func expectCounterDecisions(t *testing.T, reasons map[string]int, n int) {
	t.Helper()
	if reasons[""]+reasons["rate_limited"]+reasons["store_degraded"] != n {
		t.Errorf("the reasons are %v", reasons)
	}
}

func TestLosingTheFirstRegionNeverPassesAQuota(t *testing.T) {
	t.Parallel()
	w, all := counterFleet(t, "2s")
	before := counterBurst(150, 10, "quota", "ann", 1, all...)[""]
	w.Redis["eu"].Kill()
	reasons := counterBurst(900, 30, "quota", "ann", 1, all...) // its instance goes on, with the others' stores
	if expectCounterDecisions(t, reasons, 900); before+reasons[""] > 600 || reasons[""] < 250 || reasons["store_degraded"] == 0 {
		t.Errorf("%d were admitted, and then the reasons are %v", before, reasons)
	}
}

func TestCountsEndExactAfterACut(t *testing.T) {
	t.Parallel()
	w, all := counterFleet(t, "2s")
	admitted := counterBurst(150, 10, "quota", "ann", 1, all...)[""]
	w.CutOff("us")
	reasons := counterBurst(400, 30, "quota", "ann", 1, all[1], all[1], all[1], all[0])
	expectCounterDecisions(t, reasons, 400)
	if admitted += reasons[""]; reasons["store_degraded"] == 0 {
		t.Errorf("the region that was cut off had room for all: %v", reasons)
	}
	w.Heal()
	for _, s := range all {
		rig.Eventually(t, "every region in reach", func() bool {
			reply, err := s.Try("GET", "/readyz", "")
			return err == nil && !strings.Contains(string(reply.Body), `"degraded":true`)
		})
	}
	awaitRemaining(t, "quota", "ann", 600-admitted, all...)
	if reasons := counterBurst(600, 100, "quota", "ann", 1, all...); admitted+reasons[""] != 600 {
		t.Errorf("%d were admitted, and then the reasons are %v", admitted, reasons)
	}
}

// Cosmos DB is the rig's stand-in, and the regions are no distance apart.
func TestRegionsMayMixStores(t *testing.T) {
	t.Parallel()
	list := fmt.Sprintf("WEIR_REGIONS=eu=%s,us=%s,ap=%s", rig.Redis(t).URL, rig.PlainRedisCluster(t).URL, rig.Cosmos(t).URL)
	var all []*rig.Service
	for _, name := range []string{"eu", "us", "ap"} {
		all = append(all, rig.WeirWithEnv(t, []string{list, "WEIR_REGION=" + name}, "--rules", rig.RuleFile(t, counterRules), "--store-timeout", "10s"))
		awaitRemaining(t, "quota", "nobody", 600, all...)
	}
	for _, rule := range []string{"window", "bucket"} {
		for k, services := range [][]*rig.Service{all, all[1:2], all[2:]} {
			if reasons := counterBurst(300, 50, rule, fmt.Sprint(k), 1, services...); reasons[""] != 100 || reasons["rate_limited"] != 200 {
				t.Errorf("%s, case %d: the reasons are %v", rule, k, reasons)
			}
		}
	}
}
