package formats_test

import (
	"flag"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/regions/split"
	"github.com/weir-limiter/weir/tests/simstore"
)

var newSharesSample = flag.Bool("write-shares", false, "write the samples of counter format 7")

// The sample's regions are a Redis and a Cosmos DB. The first has spent 80 of a window's and of a
// bucket's 100, with the help of loans, and 3 of each of four limits of 5, which are kept at their homes.
func TestRegionsSharesAndHomes(t *testing.T) {
	view, clock := &regions.View{}, func() int64 { return 0 }
	var stores []sharedStore
	for _, name := range []string{"redis", "cosmos"} {
		s, r := sharedStores[name](t), &regions.Region{Name: name}
		r.Fleet, clock = s.stoppedFleet(t)
		stores, view.Members, view.Regions = append(stores, s), append(view.Members, regions.Member{Name: name}), append(view.Regions, r)
	}
	if !*newSharesSample {
		view.Here = 1
	}
	set := simstore.Rules(t, "name: window, match: {case: window}, algorithm: fixed_window, rate: 100/month, usage: true",
		"name: bucket, match: {case: bucket}, rate: 1/h, burst: 100", "name: small, match: {case: small}, key: [user], rate: 1/h, burst: 5")
	counters := split.New(split.Options{View: func() *regions.View { return view }, Clock: clock})
	engine := simstore.Instance{Engine: limiter.New(limiter.Options{Store: counters, Rules: limiter.Fixed(set), Clock: clock})}
	users, file := []string{"ann", "bob", "cy", "di"}, func(id int) string {
		return filepath.Join("testdata", "counter-7."+view.Members[id].Name+".json")
	}
	if *newSharesSample {
		engine.Ask(simstore.Request(80, "case", "window"))
		engine.Ask(simstore.Request(80, "case", "bucket"))
		for _, user := range users {
			engine.Ask(simstore.Request(3, "case", "small", "user", user))
		}
		for id, s := range stores {
			writeJSON(t, file(id), slices.DeleteFunc(s.dump(), func(it item) bool { return len(it.State) == 0 }))
		}
		return
	}
	for id, s := range stores {
		for _, it := range readJSON[[]item](t, file(id)) {
			s.put(it)
		}
	}
	for _, rule := range []string{"window", "bucket"} {
		if d := engine.Ask(simstore.Request(21, "case", rule)); d.Reason != limiter.RateLimited || d.Limits[0].Remaining != 20 {
			t.Errorf("%s: a cost of 21 got %q, and %+v", rule, d.Reason, d.Limits)
		}
		if !engine.Ask(simstore.Request(20, "case", rule)).Allowed {
			t.Errorf("%s: the last 20 were refused", rule)
		}
	}
	for _, user := range users {
		if admitted := engine.Admits(5, simstore.Request(1, "case", "small", "user", user)); admitted != 2 {
			t.Errorf("%s had %d left", user, admitted)
		}
	}
}
