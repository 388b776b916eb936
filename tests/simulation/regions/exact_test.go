package regions_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

func monthly(size int, more ...any) string {
	return fmt.Sprintf("name: quota, key: [user], algorithm: fixed_window, rate: %d/month", size) + fmt.Sprint(more...)
}

var hundreds = map[string]string{
	"window": monthly(100),
	"billed": monthly(100, ", usage: true"),
	"bucket": "name: quota, key: [user], rate: 100/day, burst: 100",
	"log":    "name: quota, key: [user], algorithm: sliding_log, rate: 100/day",
	"slots":  "name: quota, key: [user], algorithm: concurrency, limit: 100, hold: 10min",
}

func TestParallelChecksAdmitExactlyTheLimit(t *testing.T) {
	for name, rule := range hundreds {
		t.Run(name, func(t *testing.T) {
			seeded(t, func(w *world) {
				w.found(2, three...)
				for k, instances := range [][]*instance{w.running(), w.running("eu"), w.running("ap")[:1], w.running("us", "ap")} {
					all := atOnce(1000, 1, instances, user(fmt.Sprint("user ", k, w.random.Int())))
					if got := all.reasons(); got[""] != 100 || got[limiter.RateLimited] != 900 {
						w.Errorf("case %d: the reasons are %v", k, got)
					}
				}
			}, rule)
		})
	}
}

func TestOfTwoLargeCostsExactlyOnePasses(t *testing.T) {
	for _, name := range []string{"window", "billed", "bucket"} {
		t.Run(name, func(t *testing.T) {
			seeded(t, func(w *world) {
				w.found(1, three...)
				for k := range 12 {
					key := user(fmt.Sprint("user ", k, w.random.Int()))
					all := atOnce(2, 90, []*instance{w.in(three[k%3]), w.in(three[(k+1)%3])}, key)
					if got := all.reasons(); got[""] != 1 || got[limiter.RateLimited] != 1 {
						w.Errorf("the reasons are %v", got)
					}
					w.expect("then two of 9 admit", atOnce(2, 9, w.running("us", "ap"), key).admitted(), 9)
					w.expect("what was left", drain(w.in("eu"), key), 1)
				}
				if a := w.in("eu").ask(101); a.Reason != limiter.CostExceedsLimit {
					w.Errorf("a cost over the limit is %q", a.Reason)
				}
			}, hundreds[name])
		})
	}
}

func TestALimitOfOneAdmitsOne(t *testing.T) {
	for _, rule := range []string{monthly(1), "name: quota, key: [user], rate: 1/day, burst: 1"} {
		seeded(t, func(w *world) {
			w.found(1, three...)
			for k := range 6 {
				w.expect("admitted", atOnce(30, 1, w.running(), user(fmt.Sprint(k))).admitted(), 1)
			}
		}, rule)
	}
}

func TestARefusalByOneLimitSpendsNothingOfTheOthers(t *testing.T) {
	seeded(t, func(w *world) {
		w.found(1, three...)
		w.expect("admitted", w.send(flow{perSecond: 50, lasts: 5 * time.Second, regions: three}).admitted(), 40)
		time.Sleep(2 * time.Second)
		w.expectUsed(40, 960)
	}, monthly(1000), "name: log, algorithm: sliding_log, rate: 70/day", "name: bucket, rate: 40/day, burst: 40")
}

func TestRemainingIsTheWholeLimitsWithinTwoSeconds(t *testing.T) {
	seeded(t, func(w *world) {
		w.found(2, three...)
		var used int64
		for _, regions := range [][]string{{"us"}, three, {"ap", "ap", "eu"}} {
			used += w.send(flow{perSecond: 100, lasts: 3 * time.Second, regions: regions, mostCost: 15}).admitted()
			time.Sleep(2 * time.Second)
			w.expectShown(used, 10000-used)
			w.expectUsed(used, 10000-used)
		}
		_, err := w.in("us").Reset(w.Context(), w.in("us").Rules().Rules[0], ann)
		w.must(err)
		time.Sleep(2 * time.Second)
		w.expectShown(0, 10000)
		w.expect("after a reset", drain(w.in("ap")), 10000)
	}, monthly(10000))
}

func TestAnEditedLimitBindsEverywhere(t *testing.T) {
	for _, c := range []struct{ from, spent, to int }{
		{1000, 600, 700}, {1000, 600, 500}, {1000, 600, 2000}, {1000, 200, 250}, {1000, 12, 20}, {20, 15, 40}, {5, 5, 1000},
	} {
		for kind, rule := range map[string]func(int) string{
			"window": func(size int) string { return monthly(size) },
			"bucket": func(size int) string { return fmt.Sprintf("name: quota, key: [user], rate: 10/day, burst: %d", size) },
		} {
			if kind == "bucket" && min(c.from, c.to) < 30 { // a bucket that moves to or from its home is not told
				continue
			}
			t.Run(fmt.Sprint(kind, c), func(t *testing.T) {
				seeded(t, func(w *world) {
					w.found(1, three...)
					w.expect("before", atOnce(c.spent, 1, w.running(three[w.random.IntN(3)])).admitted(), int64(c.spent))
					time.Sleep(2 * time.Second)
					w.edit(rule(c.to))
					w.expect("after", atOnce(1500, 1, w.running()).admitted(), int64(max(c.to-c.spent, 0)))
				}, rule(c.from))
			})
		}
	}
}

func TestAScopeOfRegionGivesEachTheWholeLimit(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.found(2, three...)
		all := atOnce(1200, 1, w.running())
		w.expect("admitted", all.admitted(), 300)
		w.expect("waited", int64(all.count(answer.waited)), 0)
		w.fail([]string{"us"}, nil)
		w.expect("without its store", atOnce(400, 1, w.running("us"), user("bob")).admitted(), 100)
	}, monthly(100, ", scope: region"))
}

func TestRetryAfterIsTrue(t *testing.T) {
	for rule, size := range map[string]int{"name: r, rate: 100/s": 100, "name: r, rate: 5/s, burst: 60": 60, "name: r, rate: 60/10s, algorithm: fixed_window": 60} {
		seeded(t, func(w *world) {
			w.found(1, three...)
			for range 20 {
				atOnce(w.random.IntN(2*size), 1, w.running(three[w.random.IntN(3)], three[w.random.IntN(3)]))
				time.Sleep(350 * time.Millisecond) // a refusal goes by what the other regions held a moment before
				i, cost := w.in(three[w.random.IntN(3)]), 1+w.random.Int64N(int64(size))
				if a := i.ask(cost); !a.Allowed {
					time.Sleep(a.RetryAfter)
					if again := i.ask(cost); !again.Allowed {
						w.Errorf("a cost of %d was told %v, and then %q for %v", cost, a.RetryAfter, again.Reason, again.RetryAfter)
					}
				}
			}
		}, rule)
	}
}

func TestPeeksAndShadowsSeeTheWholeLimit(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.found(1, three...)
		peek := func(r *limiter.Request) { r.Peek = true }
		w.expect("a peek at all of it", answers{w.in("eu").ask(100, peek)}.admitted(), 100)
		all := atOnce(100, 1, w.running("us"))
		w.expect("admitted", all.admitted(), 100)
		w.expect("what the shadow would refuse", int64(all.count(func(a answer) bool { return a.Limits[1].Exceeded })), 40)
		time.Sleep(time.Second)
		if a := w.in("ap").ask(1, peek); a.Reason != limiter.RateLimited || a.Limits[0].Used != 100 {
			w.Errorf("a peek at a spent limit is %q, with %+v", a.Reason, a.Limits[0])
		}
	}, monthly(100), "name: trial, algorithm: fixed_window, rate: 60/month, mode: shadow")
}

func TestAFloodElsewhereDoesNotShutARegionOut(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.found(1, three...)
		w.send(flow{perSecond: 200, lasts: 5 * time.Second, regions: []string{"us"}})
		all := w.send(flow{perSecond: 200, lasts: 20 * time.Second, regions: []string{"us", "us", "us", "us", "us", "us", "us", "us", "us", "eu"}})
		asked := all.count(func(a answer) bool { return a.by.region == "eu" })
		got := all.count(func(a answer) bool { return a.by.region == "eu" && a.Allowed })
		if w.Logf("%d of %d", got, asked); got < asked/4 { // one bucket would admit half
			w.Errorf("the quiet region got %d of %d", got, asked)
		}
	}, "name: r, rate: 100/s")
}

// Envoy asks with no hits before it knows the cost, and that passes until the limit is exceeded.
func TestAnEnvoyCallOfNoHitsPassesAtTheLimit(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.found(1, three...)
		hits := func(name string, n int64) answer {
			return w.in(name).ask(1, func(r *limiter.Request) {
				r.Descriptors = []rules.Descriptor{{Keys: []string{"user"}, Attributes: ann, Hits: n, OwnHits: true}}
				r.OwnersOf = func(*rules.Match) uint64 { return 1 }
			})
		}
		hits("us", 40)
		time.Sleep(2 * time.Second)
		if a := hits("eu", 0); !a.Allowed || a.Limits[0].Remaining != 60 {
			w.Errorf("under the limit: %q, with %+v", a.Reason, a.Limits[0])
		}
		if hits("ap", 60); !hits("eu", 0).Allowed {
			w.Error("it is refused at the limit")
		}
		hits("us", 5)
		time.Sleep(2 * time.Second)
		if a := hits("eu", 0); a.Allowed || a.Limits[0].Used != 105 {
			w.Errorf("past the limit: %q, with %+v", a.Reason, a.Limits[0])
		}
	}, "name: r, descriptor: [user], algorithm: fixed_window, rate: 100/day")
}
