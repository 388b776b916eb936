package regions_test

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
)

func TestNoQuotaOrBalanceGoesOverInACut(t *testing.T) {
	for rule, c := range map[string]struct{ size, credit int64 }{
		monthly(25): {25, 0}, monthly(10): {10, 0}, monthly(1): {1, 0}, monthly(10, ", usage: true"): {10, 20},
		monthly(0): {0, 100}, monthly(40, ", reserve: 0.001"): {40, 0},
	} {
		t.Run(rule, func(t *testing.T) {
			for _, apart := range three {
				inWorld(t, 0, func(w *world) {
					w.found(2, three...)
					if c.credit > 0 {
						w.grant(w.in("us"), "pack", c.credit)
					}
					high := func(r *limiter.Request) { r.Priority = limiter.High }
					atOnce(6, 0, w.running()) // each has seen the counter
					time.Sleep(2 * time.Second)
					w.fail(nil, []string{apart})
					time.Sleep(10 * time.Second)
					all := atOnce(600, 1, w.running(), high)
					if all.admitted() > c.size+c.credit || all.reasons()[limiter.StoreUnavailable] > 0 {
						w.Errorf("with %s apart, the reasons are %v", apart, all.reasons())
					}
					w.fail(nil, nil)
					time.Sleep(10 * time.Second)
					w.expect("in all", all.admitted()+drain(w.in("eu"), high), c.size+c.credit)
				}, rule)
			}
		})
	}
}

func TestABalanceOutOfReachFollowsOnStoreFailure(t *testing.T) {
	for mode, want := range map[string]limiter.Reason{"local": limiter.StoreDegraded, "deny": limiter.StoreUnavailable, "allow": ""} {
		inWorld(t, 0, func(w *world) {
			w.found(1, "eu", "us")
			w.grant(w.in("us"), "pack", 100)
			w.fail(nil, []string{"us"})
			time.Sleep(10 * time.Second)
			all := atOnce(2, 1, w.running())
			if all.count(func(a answer) bool { return a.Degraded && a.Reason == want }) != 1 || all.admitted() == 0 {
				w.Errorf("under %s the reasons are %v", mode, all.reasons())
			}
		}, monthly(0, ", on_store_failure: ", mode))
	}
}

func TestALookUpInACutShowsWhatIsInReach(t *testing.T) {
	for _, rule := range []string{monthly(300), monthly(300, ", ban: {after: 5, for: 1min}")} {
		inWorld(t, 0, func(w *world) {
			w.found(1, three...)
			atOnce(30, 1, w.running())
			time.Sleep(2 * time.Second)
			w.fail(nil, []string{"us"})
			time.Sleep(10 * time.Second)
			w.expectUsed(30, 270)
			if l, _ := w.in("us").Inspect(w.Context(), w.in("us").Rules().Rules[0], ann); !l.Partial {
				w.Error("it does not say that it is partial")
			}
		}, rule)
	}
}

func TestAnswersAddUp(t *testing.T) {
	seeded(t, func(w *world) {
		w.found(2, three...)
		w.expect("remaining after a grant", w.grant(w.in("us"), "pack", 100).Remaining, 400)
		for _, a := range w.send(flow{perSecond: 400, lasts: 3 * time.Second, regions: three}) {
			if l := a.Limits[0]; !a.Allowed && (l.Remaining > 0 || l.Credit > 0) {
				w.Fatalf("a cost of 1 is refused with %d remaining and a credit of %d", l.Remaining, l.Credit)
			}
		}
	}, monthly(300))
	inWorld(t, 0, func(w *world) {
		w.found(1, three...)
		w.fail(nil, []string{"us"})
		time.Sleep(10 * time.Second)
		for used := int64(10); used <= 100; used += 10 {
			if l := w.in("us").ask(10).Limits[0]; l.Used != used || l.Remaining != 100-used {
				w.Errorf("in a cut, %d shows as %d used and %d left", used, l.Used, l.Remaining)
			}
		}
	}, monthly(100, ", usage: true, mode: meter"))
}

func TestOverageInACutEndsExact(t *testing.T) {
	metered := func(size int) string { return monthly(size, ", usage: true, mode: meter") }
	reset := func(w *world) {
		_, err := w.in("ap").Reset(w.Context(), w.in("ap").Rules().Rules[0], ann)
		w.must(err)
	}
	spend := func(w *world, units int) {
		atOnce(units/10, 10, w.running())
		time.Sleep(2 * time.Second)
	}
	for name, c := range map[string]struct {
		before, after    func(*world)
		eu, us, ap, over int64
	}{
		"both sides spend it all": {eu: 100, us: 100, over: 100},
		"all go far past it":      {eu: 150, us: 130, ap: 120, over: 300},
		"the others have enough":  {us: 80, ap: 10},
		"the others have some":    {eu: 50, us: 60, over: 10},
		"after a reset":           {before: func(w *world) { spend(w, 130); reset(w) }, eu: 100, us: 100, over: 130},
		"after a raise":           {before: func(w *world) { w.edit(metered(30)); spend(w, 50); w.edit(metered(100)); spend(w, 10) }, eu: 40, us: 40, over: 60},
		"after a lowering":        {before: func(w *world) { spend(w, 80); w.edit(metered(50)); spend(w, 10) }, eu: 20, us: 20, over: 50},
		"before a reset":          {after: reset, eu: 100, us: 100, over: 100},
		"before edits":            {after: func(w *world) { w.edit(metered(500)); spend(w, 30); w.edit(metered(20)); spend(w, 10) }, eu: 100, us: 100, over: 110},
	} {
		t.Run(name, func(t *testing.T) {
			for seed, apart := range three {
				inWorld(t, seed, func(w *world) {
					w.found(2, three...)
					if c.before != nil {
						c.before(w)
					}
					time.Sleep(2 * time.Second)
					w.fail(nil, []string{apart})
					time.Sleep(10 * time.Second)
					for region, units := range map[string]int64{"eu": c.eu, "us": c.us, "ap": c.ap} {
						atOnce(int(units/5), 5, w.running(region))
					}
					time.Sleep(3 * time.Second)
					w.fail(nil, nil)
					if time.Sleep(10 * time.Second); c.after != nil {
						c.after(w)
					}
					var over int64
					for _, part := range w.parts(w.in("us")).Billing.Windows {
						over += part.Over
					}
					w.expect("overage with "+apart+" apart", over, c.over)
				}, metered(100))
			}
		})
	}
}
