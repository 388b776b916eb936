package regions_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
)

func without(name string) []string {
	return slices.DeleteFunc(slices.Clone(three), func(n string) bool { return n == name })
}

func (w *world) expectDecisions(all answers, mostSlow int) {
	w.Helper()
	reasons := all.reasons()
	if reasons[""]+reasons[limiter.RateLimited]+reasons[limiter.StoreDegraded] != len(all) {
		w.Errorf("the reasons are %v", reasons)
	}
	if slow := all.count(func(a answer) bool { return a.heard.Sub(a.asked) > 3*far }); slow > mostSlow {
		w.Errorf("%d of %d checks waited for the region that is away", slow, len(all))
	}
}

func TestLosingARegionNeverPassesAQuota(t *testing.T) {
	for _, lost := range three {
		t.Run(lost, func(t *testing.T) {
			seeded(t, func(w *world) {
				w.found(2, three...)
				before := w.send(flow{perSecond: 100, lasts: 5 * time.Second, regions: three}).admitted()
				w.fail([]string{lost}, nil) // its instances go on, with the others' stores
				all := w.send(flow{perSecond: 100, lasts: 40 * time.Second, regions: three})
				w.expectDecisions(all, len(all)/20)
				if sum := before + all.admitted(); sum > 3000 || sum < 2000 || all.reasons()[limiter.StoreDegraded] == 0 {
					w.Errorf("%d admitted of 3000, and the reasons are %v", sum, all.reasons())
				}
				w.fail(nil, nil)
				time.Sleep(10 * time.Second)
				w.expectShown(before+all.admitted(), 3000-before-all.admitted())
				w.expect("in all", before+all.admitted()+drain(w.in(lost)), 3000)
			}, monthly(3000))
		})
	}
}

func TestAShortLimitGoesOnAtTwiceTheSurvivorsShares(t *testing.T) {
	seeded(t, func(w *world) {
		w.found(1, three...)
		w.fail([]string{"eu"}, nil)
		w.send(flow{perSecond: 300, lasts: 5 * time.Second, regions: without("eu")})
		all := w.send(flow{perSecond: 300, lasts: 10 * time.Second, regions: without("eu")})
		if w.expectDecisions(all, 0); all.admitted() < 1150 || all.admitted() > 1250 {
			w.Errorf("%d admitted in 10 s", all.admitted())
		}
	}, "name: r, rate: 90/s")
}

func TestOnStoreFailureDecidesWhatALostRegionMayHaveRoomFor(t *testing.T) {
	for mode, want := range map[string]map[limiter.Reason]int{
		"local": {"": 60, limiter.StoreDegraded: 40}, "deny": {"": 60, limiter.StoreUnavailable: 40}, "allow": {"": 100},
	} {
		inWorld(t, 0, func(w *world) {
			w.found(1, three...)
			w.fail([]string{"eu"}, nil)
			time.Sleep(10 * time.Second)
			got := atOnce(100, 1, w.running("us")).reasons()
			if fmt.Sprint(got) != fmt.Sprint(want) {
				w.Errorf("under %s the reasons are %v", mode, got)
			}
			w.fail(nil, nil)
			time.Sleep(10 * time.Second)
			w.expectUsed(int64(got[""]), max(90-int64(got[""]), 0))
			w.expect("what is left", drain(w.in("eu")), max(90-int64(got[""]), 0))
		}, monthly(90, ", on_store_failure: ", mode))
	}
}

func TestCountsEndExactAfterACut(t *testing.T) {
	seeded(t, func(w *world) {
		w.found(2, three...)
		all := w.send(flow{perSecond: 100, lasts: 8 * time.Second, regions: []string{"us", "us", "ap"}})
		w.fail(nil, []string{three[w.random.IntN(3)]})
		apart := w.send(flow{perSecond: 100, lasts: 20 * time.Second, regions: []string{"eu", "eu", "eu", "us", "ap"}})
		w.expectDecisions(apart, len(apart)/20)
		w.fail(nil, nil)
		time.Sleep(5 * time.Second)
		sum := all.admitted() + apart.admitted()
		w.expectShown(sum, 3000-sum)
		w.expect("in all", sum+atOnce(2000, 1, w.running()).admitted(), 3000)
	}, monthly(3000, ", usage: true"))
}

func TestAJoinAddsNoAllowanceAndLosesNoCount(t *testing.T) {
	for _, rule := range []string{monthly(1000), monthly(1000, ", usage: true"), "name: quota, key: [user], rate: 10/day, burst: 1000"} {
		seeded(t, func(w *world) {
			single := w.start("eu")
			time.Sleep(5 * time.Second)
			ticket := single.ask(50, withTicket).Ticket
			w.expect("with one store", atOnce(750, 1, w.running()).admitted(), 750)
			w.start("eu", "eu", "us")
			w.start("us", "eu", "us")
			w.stop(single)
			for w.in("us").Regions.View().Here < 0 {
				time.Sleep(time.Second)
			}
			time.Sleep(30 * time.Second)
			w.must(w.in("us").Report(w.Context(), &limiter.Report{Ticket: ticket, Costs: limiter.Costs{Cost: new(int64)}}))
			w.expectUsed(750, 250)
			all := w.send(flow{perSecond: 50, lasts: 4 * time.Second, regions: []string{"us"}})
			if waited := all.count(answer.waited); waited > 30 {
				w.Errorf("%d of %d checks in the new region waited", waited, len(all))
			}
			w.expect("after the join", all.admitted()+atOnce(1000, 1, w.running()).admitted(), 250)
		}, rule)
	}
}

func TestRetiringALostRegionAddsNoAllowance(t *testing.T) {
	for rule, size := range map[string]int64{monthly(300, ", usage: true"): 300, monthly(12): 12, "name: quota, key: [user], algorithm: sliding_log, rate: 12/day": 12, "name: quota, key: [user], rate: 300/day, burst: 300": 300} {
		inWorld(t, 0, func(w *world) {
			w.found(1, three...)
			keys, spent := []string{"ann", "bob", "cy", "di", "ed", "flo", "gus", "hal"}, map[string]int64{}
			for _, key := range keys {
				spent[key] = atOnce(int(size/4), 1, w.running("eu"), user(key)).admitted()
			}
			time.Sleep(2 * time.Second)
			w.crash(w.in("eu"))
			w.fail([]string{"eu"}, nil)
			time.Sleep(time.Minute)
			_, err := w.in("us").Regions.Retire(w.Context(), "eu")
			w.must(err)
			time.Sleep(time.Minute)
			var left int64
			for _, key := range keys {
				all := atOnce(int(size), 1, w.running(), user(key))
				if left += all.admitted(); spent[key]+all.admitted() > size || all.reasons()[limiter.RateLimited]+all.reasons()[limiter.StoreDegraded] != len(all)-int(all.admitted()) {
					w.Errorf("under %q, %s had %d and then %v", rule, key, spent[key], all.reasons())
				}
			}
			if left == 0 {
				w.Errorf("under %q, the survivors admit nothing", rule)
			}
			if size == 300 && w.in("us").Rules().Rules[0].Usage != nil {
				l, err := w.in("us").Inspect(w.Context(), w.in("us").Rules().Rules[0], ann)
				w.must(err)
				w.expect("usage with the retired region's", w.usage(w.in("ap")).Used, l.Used)
				w.expect("ann's checks", l.Used-spent["ann"], left/int64(len(keys)))
			}
			for _, i := range w.running() { // without them, days pass quickly
				w.stop(i)
			}
			time.Sleep(32 * 24 * time.Hour)
			w.found(1, without("eu")...)
			for _, key := range keys {
				w.expect("a period later", atOnce(2*int(size), 1, w.running(), user(key)).admitted(), size)
			}
		}, rule)
	}
}
