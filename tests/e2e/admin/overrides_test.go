//go:build e2e

package admin_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

// override gives the rule api one, and returns its id.
func override(t *testing.T, s *rig.Service, fields string) string {
	t.Helper()
	var answer struct{ IDs []string }
	rig.Must(t, json.Unmarshal(expect(t, call(s, "POST override", `{"rule": "api", `+fields+`}`), 200).Body, &answer))
	return answer.IDs[0]
}

type listedOverride struct{ ID, Rate string }

func overrides(t *testing.T, s *rig.Service, query string) []listedOverride {
	t.Helper()
	return pages[listedOverride](t, s, "GET overrides?"+query)
}

func limitOf(s *rig.Service, client string) int64 {
	return s.Check(`{"peek": true, "attributes": {"client": "` + client + `"}}`).Limits[0].Limit
}

// manyOverrides gives the client cN the limit 100+N.
func manyOverrides(n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf(`{"rule": "api", "match": {"client": "c%d"}, "rate": "%d/h", "for": "1h"}`, i, 100+i)
	}
	return "[" + strings.Join(list, ",\n") + "]"
}

func TestOverridesAreDataBesideTheRules(t *testing.T) {
	onSharedStores(t, func(t *testing.T, url string) {
		s, other := weir(t, "--store", url), weir(t, "--store", url)
		becomes := func(want int64) {
			t.Helper()
			rig.Eventually(t, fmt.Sprint("the limit ", want), func() bool { return limitOf(s, "acme") == want && limitOf(other, "acme") == want })
		}
		expect(t, call(s, "PUT rules", limit(5)), 200)
		lasting := override(t, s, `"match": {"client": "acme"}, "rate": "50/h", "until": "2099-01-01"`)
		becomes(50)
		override(t, other, `"match": {"client": "acme"}, "rate": "9/h", "for": "2s"`)
		if limitOf(other, "acme") != 9 && len(overrides(t, other, "")) == 2 { // on a busy machine it may have ended
			t.Error("the later override does not come first")
		}
		becomes(50)
		expect(t, call(s, "PUT rules", limit(6)), 200, `"version":2`)
		expect(t, call(s, "POST rollback", `{"version": 1}`), 200)
		expect(t, call(other, "POST key", `{"rule": "api", "attributes": {"client": "acme"}}`), 200, `"override_id":"`+lasting+`","limit":50`)

		expect(t, call(s, "PATCH rules/api", "rate: 5/min"), 200)
		expect(t, call(other, "GET overrides", ""), 200, `"until":"2099-01-01T00:00:00Z"`, "has another period")
		becomes(5)
		expect(t, call(s, "PUT rules", limit(5)), 200)
		becomes(50)
		expect(t, call(other, "DELETE overrides/"+lasting+"?note=done", ""), 200, `"version":5`)
		expect(t, call(s, "DELETE overrides/"+lasting, ""), 404)
		becomes(5)
		expect(t, call(s, "GET audit?action=end_override", ""), 200, lasting+" of api to rate 50/h for client=acme", `"note":"done"`)
	})
}

func TestOverridesBesideAFileOutliveRedisAndEveryInstance(t *testing.T) {
	redis, file := rig.Redis(t), rig.RuleFile(t, strings.Replace(limit(5), "}", ", overrides: [{match: {client: c7}, rate: 8/h, until: 2099-01-01}]}", 1))
	s := weir(t, "--store", redis.URL, "--rules", file)
	expect(t, call(s, "POST override", manyOverrides(3000)), 200)
	all := overrides(t, s, "limit=700")
	if len(all) != 3001 || all[0].Rate != "100/h" || all[3000].Rate != "8/h" || len(trail(t, s, "text=and+2990+more")) != 1 {
		t.Fatalf("%d are listed, from %v", len(all), all[0])
	}
	expect(t, call(s, "DELETE overrides/"+all[3000].ID, ""), 409, "owns them")
	expect(t, call(s, "DELETE overrides/"+overrides(t, s, "value=c7")[0].ID, ""), 200)
	redis.Kill()
	s.Restart()
	if limitOf(s, "c2999") != 3099 || limitOf(s, "c7") != 8 {
		t.Errorf("without the store, the limits are %d and %d", limitOf(s, "c2999"), limitOf(s, "c7"))
	}
	expect(t, call(s, "POST override", manyOverrides(1)), 503, "nothing was saved")
	redis.Restart()
	newcomer := weir(t, "--store", redis.URL, "--rules", file)
	rig.Eventually(t, "the store to be refilled", func() bool {
		return limitOf(newcomer, "c2999") == 3099 && len(overrides(t, newcomer, "limit=1000")) == 3000
	})
}

func TestALookUpSaysWhatTheLimitDependsOn(t *testing.T) {
	s := weir(t)
	expect(t, call(s, "PUT rules", `rules: [{name: api, key: [client], rate: 5/s, overrides: [
  {match: {client: other, region: eu}, rate: 6/s}, {match: {tier: old}, rate: 7/s, until: 2020-01-01}, {match: {plan: pro}, rate: 50/s}, {match: {method: PUT}, rate: 2/s}]}]`), 200)
	look := func(attributes, says string) {
		t.Helper()
		expect(t, call(s, "POST key", `{"rule": "api", "attributes": {"client": "acme"`+attributes+`}}`), 200, says)
	}
	look("", `"depends_on":["method","plan"]`)
	look(`, "plan": "pro"`, `"limit":50,"remaining":50,"reset_ms":0,"used":0,"rate":"50/s"`)
	look(`, "plan": "", "method": "GET"`, `"limit":5,"remaining":5,"reset_ms":0,"used":0,"rate":"5/s"`)
	override(t, s, `"match": {"client": "acme"}, "rate": "9/s", "for": "1h"`)
	look("", `"limit":9,"remaining":9,"reset_ms":0,"used":0,"rate":"9/s"`)
	override(t, s, `"match": {"host": "shop"}, "rate": "3/s", "for": "1h"`)
	look("", `"depends_on":["host"]`)
}
