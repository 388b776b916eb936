//go:build e2e

package admin_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/tests/rig"
)

func from(s *rig.Service, address string) rig.Answer {
	return s.Check(`{"peek": true, "attributes": {"ip": "` + address + `"}}`)
}

// pages follows a listing to its end.
func pages[T any](t *testing.T, s *rig.Service, request string) (all []T) {
	t.Helper()
	for after := ""; ; {
		var page struct {
			Blocks, Entries, Overrides []T
			Next                       string
		}
		rig.Must(t, json.Unmarshal(expect(t, call(s, request+"&after="+url.QueryEscape(after), ""), 200).Body, &page))
		if all, after = slices.Concat(all, page.Blocks, page.Entries, page.Overrides), page.Next; after == "" {
			return all
		}
	}
}

func blocks(t *testing.T, s *rig.Service, query string) (addresses []string) {
	t.Helper()
	for _, b := range pages[struct{ IP string }](t, s, "GET blocks?"+query) {
		addresses = append(addresses, b.IP)
	}
	return addresses
}

func many(n int) string {
	list := make([]string, n)
	for i := range list {
		scattered := uint32(i) * 2654435761 // odd, so the low 24 bits are all distinct
		list[i] = fmt.Sprintf(`"10.%d.%d.%d"`, byte(scattered>>16), byte(scattered>>8), byte(scattered))
	}
	return `{"ip": [` + strings.Join(list, ",") + "]}"
}

func TestBlocksAreDataBesideTheRules(t *testing.T) {
	s := weir(t)
	const written = "  - {name: blocked-addresses, action: block, match: {ip: [198.51.100.1, 203.0.113.7]}}\n  - {name: friends, action: exempt}\n"
	expect(t, call(s, "POST block", `{"ip": ["::ffff:203.0.113.7", "192.0.2.0/24", "2001:DB8::/32"]}`), 200, `"version":0`, `"changed":3`)
	expect(t, from(s, "192.0.2.9:4000").Reply, 403, `"reason":"blocked","rule":"blocked-addresses"`)
	s.Check(`{"attributes": {"ip": "192.0.2.9"}}`)
	for _, request := range []string{"GET refusals", "GET stats"} {
		rig.Eventually(t, request+" to show it", func() bool { return strings.Contains(string(call(s, request, "").Body), `"rule":"blocked-addresses"`) })
	}
	expect(t, s.Do("GET", "/metrics", ""), 200, `rule="blocked-addresses"`)

	expect(t, call(s, "PUT rules", limit(5)+written), 200, `"version":1`)
	expect(t, call(s, "POST block", `{"ip": "192.0.2.0/24", "for": "1s"}`), 200, `"version":1`, `"changed":0`)
	expect(t, call(s, "POST block", `{"ip": "198.51.100.2", "for": "1s"}`), 200, `"changed":1`)
	rig.Eventually(t, "the block to end", func() bool { return from(s, "198.51.100.2").Allowed })
	s.Restart()
	expect(t, from(s, "2001:db8::1").Reply, 403)
	expect(t, s.Do("GET", "/metrics", ""), 200)
	for query, want := range map[string]string{"limit=1": "[192.0.2.0/24 198.51.100.1 203.0.113.7 2001:db8::/32]", "ip=192.0.2.9": "[192.0.2.0/24]"} {
		if got := fmt.Sprint(blocks(t, s, query)); got != want {
			t.Errorf("%s lists %s", query, got)
		}
	}

	expect(t, call(s, "POST unblock", `{"ip": "192.0.2.9"}`), 404)
	expect(t, call(s, "POST unblock", `{"ip": "192.0.2.0/24"}`), 200, `"version":1`)
	expect(t, call(s, "POST unblock", `{"ip": "203.0.113.7"}`), 200, `"version":2`, `"changed":1`) // it is in both
	for address, want := range map[string]int{"192.0.2.9": 200, "203.0.113.7": 200, "198.51.100.1": 403} {
		expect(t, from(s, address).Reply, want)
	}
}

// A slow machine cannot fail this: what counts is when a check that got through was sent.
func TestABlockBindsRunningFrozenAndNewInstances(t *testing.T) {
	onSharedStores(t, func(t *testing.T, url string) {
		instances := fleet(t, url)
		editor, running, frozen := instances[0], instances[1], instances[2]
		frozen.Signal(syscall.SIGSTOP)
		expect(t, call(editor, "POST block", many(1000)), 200)
		for saved, sent := time.Now(), time.Duration(0); from(running, "10.0.0.0").Allowed; sent = time.Since(saved) {
			if time.Sleep(10 * time.Millisecond); sent > 2*time.Second {
				t.Fatalf("a check sent %v after the block got through", sent)
			}
		}
		time.AfterFunc(2*time.Second, func() { frozen.Signal(syscall.SIGCONT) })
		expect(t, from(frozen, "10.0.0.0").Reply, 403)
		expect(t, from(weir(t, "--store", url), "10.0.0.0").Reply, 403)
	})
}

func TestBlocksOutliveRedisAndEveryInstance(t *testing.T) {
	redis := rig.Redis(t)
	s := weir(t, "--store", redis.URL)
	expect(t, call(s, "PUT rules", limit(5)), 200)
	expect(t, call(s, "POST block", many(1000)), 200)
	expect(t, call(s, "POST block", `{"ip": "203.0.113.7"}`), 200)
	redis.Kill()
	s.Restart()
	expect(t, from(s, "10.0.0.0").Reply, 403)
	expect(t, call(s, "POST block", `{"ip": "203.0.113.8"}`), 503, "nothing was saved")

	s.Kill()
	redis.Restart()
	newcomer := weir(t, "--store", redis.URL)
	expect(t, call(newcomer, "POST block", `{"ip": "203.0.113.9"}`), 200)
	s.Restart()
	rig.Eventually(t, "both to have it all", func() bool { return len(blocks(t, s, "")) == 1002 && len(blocks(t, newcomer, "")) == 1002 })
}

// The times are logged and not judged, since the machine may be busy. core/blocks bounds the work.
func TestThirtyBlocksAtOnceOnALongList(t *testing.T) {
	s := weir(t, "--store", rig.Redis(t).URL)
	began := time.Now()
	expect(t, call(s, "POST block", many(100_000)), 200, `"changed":100000`)
	memory := func() float64 { return s.Metrics()["process_resident_memory_bytes"] / (1 << 20) }
	loaded, before, took := time.Since(began), memory(), make([]time.Duration, 30)
	var editors sync.WaitGroup
	for i := range took {
		editors.Go(func() {
			began := time.Now()
			call(s, "POST block", fmt.Sprintf(`{"ip": "203.0.113.%d"}`, i))
			took[i] = time.Since(began)
		})
	}
	editors.Wait()
	after := memory()
	t.Logf("the list took %v; 30 blocks at once took from %v to %v; memory went from %.0f to %.0f MiB", loaded, slices.Min(took), slices.Max(took), before, after)
	if expect(t, call(s, "GET blocks", ""), 200, `"total":100030`); before == 0 || after-before > 64 {
		t.Error("they took too much memory")
	}
}

func TestBlocksAndOverridesAcrossAnUpgradeAndARollback(t *testing.T) {
	const a, b, c, byHand = "203.0.113.1", "203.0.113.2", "203.0.113.3", "198.51.100.0/24"
	url := rig.Redis(t).URL
	old := rig.Serve(t, rig.Release(t, release.First), nil, "--admin-key", adminKey, "--store", url, "--store-timeout", "5s")
	expect(t, call(old, "PUT rules", limit(5)), 200)
	expect(t, call(old, "POST block", `{"ip": "`+a+`"}`), 200, `"version":2`)
	expect(t, call(old, "POST block?note=scraper", `{"ip": "`+c+`"}`), 200)
	s := weir(t, "--store", url)
	expect(t, call(s, "POST block?note=mixed", `{"ip": "`+b+`"}`), 200, `"version":4`)
	given := override(t, s, `"match": {}, "rate": "7/h", "for": "1h"`)
	rig.Eventually(t, "the override to bind the old instance", func() bool { return enforced(old) == 7 })
	old.Signal(syscall.SIGTERM)
	expect(t, call(s, "DELETE overrides/"+given, ""), 200, `"version":6`)
	expect(t, call(s, "POST unblock?note=forgiven", `{"ip": "`+a+`"}`), 200)
	expect(t, call(s, "PATCH rules/api", "rate: 9/h"), 200)
	expect(t, call(s, "PATCH rules/blocked-addresses", "match: {ip: ["+b+", "+c+", "+byHand+"]}"), 200)
	for _, step := range [][3]string{
		{"POST rollback", `{"version": 2}`, b + " " + c}, {"POST rollback", `{"version": 1}`, b + " " + c},
		{"PUT rules", limit(5), b}, {"POST rollback", `{"version": 5}`, b + " " + c},
	} {
		expect(t, call(s, step[0], step[1]), 200)
		if expectLimit(t, s, 5); strings.Join(blocks(t, s, ""), " ") != step[2] || !from(s, a).Allowed || from(s, b).Allowed {
			t.Fatalf("after %s %s, the blocks are %s", step[0], step[1], blocks(t, s, ""))
		}
	}
}
