package regions_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
)

var tenants = []string{"ann", "bob", "cy", "di", "ed", "flo", "gus", "hal"}

// lose ends a region once it has told its counts.
func (w *world) lose(name string) {
	time.Sleep(2 * time.Second)
	for _, i := range w.running(name) {
		w.crash(i)
	}
	w.fail([]string{name}, nil)
	time.Sleep(10 * time.Second)
}

func (w *world) retire(name string, release bool) {
	w.Helper()
	survivor := w.running()[0]
	_, err := survivor.Regions.Retire(w.Context(), name)
	if w.must(err); release {
		_, err = survivor.Regions.Release(w.Context(), name)
	}
	w.must(err)
	time.Sleep(15 * time.Second)
}

func TestAForfeitIsNoSpentQuotaAndCanBeReleased(t *testing.T) {
	for rule, c := range map[string]struct{ size, spent int64 }{
		monthly(300, ", usage: true"): {300, 30}, monthly(300): {300, 170}, monthly(2): {2, 1},
		"name: quota, key: [user], algorithm: fixed_window, rate: 300/lifetime": {300, 30},
		"name: quota, key: [user], rate: 10/day, burst: 300":                    {300, 30},
		"name: quota, key: [user], algorithm: sliding_log, rate: 12/day":        {12, 0},
	} {
		t.Run(rule, func(t *testing.T) {
			seeded(t, func(w *world) {
				w.found(1, three...)
				for _, key := range tenants {
					w.expect("before", atOnce(int(c.spent), 1, w.running("eu"), user(key)).admitted(), c.spent)
				}
				w.lose("eu")
				w.retire("eu", false)
				had, withheld := map[string]int64{}, 0
				for _, key := range tenants {
					all := atOnce(int(c.size), 1, w.running(), user(key))
					if had[key] = c.spent + all.admitted(); had[key] < c.size {
						if withheld++; all.reasons()[limiter.RateLimited] > 0 {
							w.Errorf("%s has had %d, and the reasons are %v", key, had[key], all.reasons())
						}
					}
				}
				if withheld == 0 {
					w.Error("nothing was forfeited")
				}
				w.retire("eu", true)
				for _, key := range append(tenants, "new") {
					all := atOnce(2*int(c.size), 1, w.running(), user(key))
					if w.expect(key+" in all", had[key]+all.admitted(), c.size); all.reasons()[limiter.StoreDegraded] > 0 {
						w.Errorf("after the release, the reasons are %v", all.reasons())
					}
				}
			}, rule)
		})
	}
}

func TestAFleetMovesToAnotherRegion(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		single := w.start("eu")
		time.Sleep(5 * time.Second)
		w.start("eu", "eu", "us")
		us := w.start("us", "eu", "us")
		w.stop(single)
		time.Sleep(2 * time.Minute)
		w.expect("before", atOnce(120, 1, w.running("eu")).admitted(), 120)
		w.lose("eu")
		w.retire("eu", true)
		w.expectUsed(120, 380)
		w.expect("a new key's first check shows", us.ask(1, user("bob")).Limits[0].Remaining, 499)
		w.expect("the rest of it", drain(us, user("bob")), 499)
		w.expect("the rest of the old key", drain(us), 380)
	}, "name: quota, key: [user], algorithm: fixed_window, rate: 500/lifetime")
}

func TestWhatARetiredNewcomerHadBorrowedIsForfeitedAndCanBeReleased(t *testing.T) {
	for _, founders := range [][]string{{"eu"}, {"eu", "us"}} {
		inWorld(t, 0, func(w *world) {
			w.found(1, founders...)
			old, all := w.running(), append(slices.Clone(founders), "ap")
			for _, name := range all {
				w.start(name, all...)
			}
			for _, i := range old {
				w.stop(i)
			}
			time.Sleep(2 * time.Minute)
			w.expect("before", atOnce(30, 1, w.running("ap")).admitted(), 30)
			w.lose("ap")
			w.retire("ap", false)
			forfeited := atOnce(300, 1, w.running())
			if reasons := forfeited.reasons(); reasons[limiter.RateLimited] > 0 || reasons[limiter.StoreDegraded] == 0 {
				w.Errorf("the reasons are %v", reasons)
			}
			w.retire("ap", true)
			w.expect("in all", 30+forfeited.admitted()+drain(w.in("eu")), 300)
			time.Sleep(2 * time.Second)
			w.expectUsed(300, 0)
		}, monthly(300, ", usage: true"))
	}
}

func (w *world) grant(i *instance, id string, amount int64) limiter.Limit {
	w.Helper()
	l, _, err := i.Grant(w.Context(), i.Rules().Rules[0], ann, limiter.Credit{ID: id, Amount: amount})
	w.must(err)
	return l
}

func TestARetiredHomesCreditIsNotShown(t *testing.T) {
	var losses int
	for _, lost := range three { // one is the key's home
		inWorld(t, 0, func(w *world) {
			w.found(1, three...)
			i := w.in(without(lost)[0])
			w.grant(i, "first", 90)
			w.lose(lost)
			w.retire(lost, false)
			kept := i.ask(0).Limits[0].Credit
			if kept == 0 {
				losses++
			}
			w.expectUsed(0, kept)
			w.expect("shown after a grant", w.grant(i, "second", 100).Credit, kept+100)
			w.expect("spent", drain(i), kept+100)
		}, monthly(0))
	}
	if losses != 1 {
		t.Errorf("%d regions lost the credit", losses)
	}
}
