package regions_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/tests/simstore"
)

var spreads = map[string][]string{
	"spread": three, "in one region": {"us"}, "mostly in one": {"ap", "ap", "ap", "eu", "us"},
}

// expectBound holds every interval to burst + rate × T. A check counts if it lay wholly inside.
func (w *world) expectBound(all answers, burst int64, perSecond float64) {
	w.Helper()
	admitted := slices.DeleteFunc(slices.Clone(all), func(a answer) bool { return !a.Allowed })
	slices.SortFunc(admitted, func(a, b answer) int { return a.heard.Compare(b.heard) })
	for _, first := range admitted {
		var sum int64
		for _, a := range admitted {
			if a.asked.Before(first.asked) {
				continue
			}
			if sum += a.cost; float64(sum) > float64(burst)+perSecond*a.heard.Sub(first.asked).Seconds()+1e-6 {
				w.Fatalf("%d admitted in %v", sum, a.heard.Sub(first.asked))
			}
		}
	}
}

// ideal is what one bucket would admit of the same checks.
func (all answers) ideal(burst int64, perSecond float64) (admitted int64) {
	level, at := float64(burst), all[0].asked
	for _, a := range all {
		if level, at = min(level+perSecond*a.asked.Sub(at).Seconds(), float64(burst)), a.asked; level >= float64(a.cost) {
			level, admitted = level-float64(a.cost), admitted+a.cost
		}
	}
	return admitted
}

func TestAnOverloadedBucketAdmitsWhatOneWould(t *testing.T) {
	for name, regions := range spreads {
		for _, f := range []flow{{perSecond: 120}, {perSecond: 300}, {perSecond: 60, mostCost: 6}} {
			t.Run(fmt.Sprint(name, " ", f.perSecond), func(t *testing.T) {
				seeded(t, func(w *world) {
					w.found(2, three...)
					all := w.send(flow{f.perSecond, 20 * time.Second, regions, f.mostCost})
					w.expectBound(all, 100, 100)
					got, ideal := all.admitted(), all.ideal(100, 100)
					if w.Logf("%.1f%% of the ideal, %d of %d waited, %v", 100*float64(got)/float64(ideal), all.count(answer.waited), len(all), all.reasons()); got*100 < ideal*98 {
						w.Errorf("%d admitted, where one bucket admits %d", got, ideal)
					}
				}, "name: r, rate: 100/s")
			})
		}
	}
}

func TestUnderTheLimitFewChecksWait(t *testing.T) {
	for name, regions := range spreads {
		for rule, f := range map[string]flow{
			"name: r, rate: 100/s": {perSecond: 80, lasts: 40 * time.Second},
			monthly(10000):         {perSecond: 100, lasts: 90 * time.Second},
			"name: r, rate: 1000/min, algorithm: fixed_window": {perSecond: 14, lasts: 180 * time.Second},
			"name: r, rate: 100/s, algorithm: fixed_window":    {perSecond: 61, lasts: 20 * time.Second},
		} {
			t.Run(fmt.Sprint(name, " ", f.perSecond), func(t *testing.T) {
				seeded(t, func(w *world) {
					w.found(2, three...)
					all := w.send(flow{perSecond: f.perSecond, lasts: f.lasts, regions: regions})
					waited, refused := all.count(answer.waited), len(all)-int(all.admitted())
					if w.Logf("%d of %d waited", waited, len(all)); waited*100 > len(all) || refused > 0 {
						w.Errorf("of %d checks, %d waited and %d were refused", len(all), waited, refused)
					}
				}, rule)
			})
		}
	}
}

// harass makes replies between regions late or loses them, and crashes instances, until the function that it returns is called.
func (w *world) harass() (end func()) {
	var running sync.WaitGroup
	done, random := make(chan struct{}), w.fork()
	running.Go(func() {
		for {
			i := w.running()[random.IntN(len(w.running()))]
			to := three[random.IntN(3)]
			switch kind := random.IntN(8); {
			case kind == 0:
				w.start(i.region, three...)
				w.crash(i)
			case to == i.region:
			case kind < 4:
				i.links[to].Set(simstore.Faults{RoundTrip: far, LoseReplies: true, Spared: 0.5})
			case kind < 6:
				i.links[to].Set(simstore.Faults{RoundTrip: time.Duration(random.IntN(900)) * time.Millisecond})
			default:
				w.mend(i)
			}
			select {
			case <-done:
				return
			case <-time.After(time.Duration(random.IntN(400)) * time.Millisecond):
			}
		}
	})
	return func() {
		close(done)
		running.Wait()
		w.fail(nil, nil)
		time.Sleep(10 * time.Second)
	}
}

// survived leaves out the checks that an instance decided as it crashed, which no caller heard.
func (all answers) survived() answers {
	return slices.DeleteFunc(all, func(a answer) bool { return a.by.gone && !a.heard.Before(a.by.goneAt) })
}

func TestLostRepliesAndCrashesNeverPassTheBound(t *testing.T) {
	seeded(t, func(w *world) {
		w.found(2, three...)
		end := w.harass()
		var all answers
		for range 12 {
			regions := []string{three[w.random.IntN(3)], three[w.random.IntN(3)]}
			all = append(all, w.send(flow{perSecond: 10 + 150*w.random.Float64(), lasts: 2 * time.Second, regions: regions, mostCost: 1 + w.random.Int64N(3)*w.random.Int64N(40)})...)
			time.Sleep(time.Duration(w.random.IntN(3)*w.random.IntN(2)) * 30500 * time.Millisecond) // to where loans end
		}
		end()
		w.expectBound(all.survived(), 100, 100)
		if a := w.in("us").ask(100); !a.Allowed {
			w.Errorf("the whole burst is %q afterwards", a.Reason)
		}
	}, "name: r, rate: 100/s, fallback_factor: 1")
}

func TestLostRepliesAndCrashesStrandNoQuota(t *testing.T) {
	seeded(t, func(w *world) {
		w.found(2, three...)
		end := w.harass()
		var all answers
		for range 8 {
			regions := []string{three[w.random.IntN(3)], three[w.random.IntN(3)]}
			all = append(all, w.send(flow{perSecond: 40, lasts: time.Second, regions: regions, mostCost: 1 + w.random.Int64N(30)})...)
		}
		end()
		l, err := w.in("eu").Inspect(w.Context(), w.in("eu").Rules().Rules[0], ann)
		w.must(err)
		// A check that was charged as its instance crashed, or whose reply was lost, may have been heard by nobody.
		heard := all.survived()
		unsure := int64(len(all)-len(heard)+heard.count(func(a answer) bool { return a.heard.Sub(a.asked) >= 500*time.Millisecond })) * 30
		if admitted := heard.admitted(); l.Used < admitted || l.Used > admitted+unsure {
			w.Errorf("%d were admitted, and %d are counted", admitted, l.Used)
		}
		w.expect("what could still be taken", drain(w.in("ap")), 3000-l.Used)
	}, monthly(3000))
}

// A loan that cannot be renewed goes back to its owner without a message, so its borrower must stop in time.
func TestALoanThatEndsInACutIsNotSpentTwice(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.found(1, three...)
		const keys = 8
		key := func(k int) func(*limiter.Request) { return user(fmt.Sprint(k)) }
		var borrowers sync.WaitGroup
		for k := range keys {
			borrowers.Go(func() {
				time.Sleep(time.Duration(k) * 300 * time.Millisecond)
				w.expect("the whole burst", answers{w.in("us").ask(100, key(k))}.admitted(), 100)
			})
		}
		began := time.Now()
		borrowers.Wait()
		w.fail(nil, []string{"us"})
		time.Sleep(time.Until(began.Add(62 * time.Second)))
		var all [keys]answers
		for k := range keys {
			borrowers.Go(func() {
				for _, name := range []string{"us", "eu", "ap", "eu", "ap"} {
					all[k] = append(all[k], atOnce(100, 1, w.running(name), key(k))...)
				}
			})
		}
		borrowers.Wait()
		for k := range keys {
			w.expectBound(all[k], 100, 100)
		}
	}, "name: r, key: [user], rate: 100/s, fallback_factor: 1")
}
