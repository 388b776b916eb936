package storetest

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// billedLimit draws a fixed window that may keep usage, or be prepaid.
func (h *history) billedLimit(period int64) *meter.Limit {
	l := meter.FixedWindow(h.number("size", 0, meter.MaxCount, 10, 0, 100, 3), period)
	if l.Prepaid = l.Size == 0 && !h.chance(4); !h.chance(3) {
		l.Retain = h.number("retain", day, 3660*day, 400*day, day)
	}
	return &l
}

// billedCharge draws any operation on such a counter, in any order, however unlikely.
func (h *history) billedCharge(k *drawnCounter) meter.Charge {
	c := h.charge(k)
	if c.Legacy = h.chance(12); !h.chance(4) {
		c.Cost = h.number("small cost", 0, 30, 1, 5, 0, k.free, k.free+1)
	}
	c.Guessed = c.Spends() && h.chance(4)
	if c.Opens = c.Op == meter.Take && c.Cost == 0 && h.chance(2); !h.chance(3) {
		return h.maySpare(c)
	}
	op := rapid.SampledFrom([]meter.Op{meter.Grant, meter.Grant, meter.Filed, meter.Revoke, meter.Note, meter.Read}).Draw(h.t, "billing op")
	switch c = (meter.Charge{Limit: k.limit, Op: op, Extra: h.number("id", 0, meter.Forever, 1, 2, 3, 4)}); op {
	case meter.Grant:
		c.Cost = h.number("amount", 1, meter.MaxCount, 5, 20)
		c.Entry = min(h.now+h.number("good for", -second, meter.Forever, meter.Forever, k.limit.Step, second, 40*day), meter.Forever)
	case meter.Note, meter.Filed:
		if c.Entry = k.window.End; !h.chance(4) {
			c.Extra = k.window.Changed
		}
	}
	return c
}

// testBillingAgainstKernels mixes billed counters with a log, which a store may read in another way.
func testBillingAgainstKernels(t *testing.T, subject Subject) {
	c := open(t, subject)
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t, c.neighbours(2))
		period := rapid.SampledFrom([]int64{hour, second, 30 * day}).Draw(t, "period")
		play, k := c.besideKernels(subject, h), h.counters[0]
		k.limit = h.billedLimit(period)
		for _, other := range h.counters[1:] {
			other.limit = new(meter.Log(h.number("beside", 1, 100, 50, 100), minute))
		}
		for range 2 * c.calls() {
			h.now += h.number("pause", 0, 2*period, 0, 1, period, meter.Settling, 31*day, 0)
			if h.chance(20) {
				h.now -= second
			}
			if h.chance(8) {
				k.limit = h.billedLimit(period)
			} else if h.chance(6) { // the day of renewal moves, or is not given
				moved, end := *k.limit, h.now+h.number("left", 1, period, 1, period)
				moved.Step, moved.Edges = 0, [3]int64{h.number("known", 0, 1, 1, 0) * (end - period), end, end + period}
				k.limit = &moved
			}
			var groups []*store.Group
			for range h.number("groups", 1, 5, 1, 2) {
				groups = append(groups, groupOf(k.key, h.billedCharge(k)))
			}
			if h.chance(4) {
				groups = append(groups, h.call()...)
			}
			if play(groups...); h.chance(2) { // most calls only take, soon after the last
				h.now += h.number("short pause", 0, period, 0, 1, period/10)
				play(onlyTakes(h.call())...)
			}
		}
	})
}

// purse is the model of one billed counter. It shares no code with the kernels: it keeps a
// list of single units in the order spent, each with what paid for it, and counts them.
type purse struct {
	limit   *meter.Limit
	credits []modelCredit
	spent   []unit
}

type modelCredit struct{ until, amount int64 }

type unit struct {
	window int64
	payer  int  // a place in credits, or one of these
	over   bool // it was past the limit when it was spent
}

const (
	byAllowance = -1 - iota // or past the limit
	byNobodyYet             // a prepaid limit's overdraft
	forgiven                // by a reset
)

func (p *purse) count(match func(unit) bool) (n int64) {
	for _, u := range p.spent {
		if match(u) {
			n++
		}
	}
	return n
}

func (p *purse) left(credit int, now int64) int64 {
	if now >= p.credits[credit].until {
		return 0
	}
	return p.credits[credit].amount - p.count(func(u unit) bool { return u.payer == credit })
}

func (p *purse) balance(now int64) (sum int64) {
	for i := range p.credits {
		sum += p.left(i, now)
	}
	return sum
}

func (p *purse) allowance(window int64) int64 {
	return max(p.limit.Size-p.count(func(u unit) bool { return u.window == window && u.payer == byAllowance }), 0)
}

// soonest returns the credit with something left that expires first.
func (p *purse) soonest(now int64) (best int) {
	best = byNobodyYet
	for i, c := range p.credits {
		if p.left(i, now) > 0 && (best < 0 || c.until < p.credits[best].until) {
			best = i
		}
	}
	return best
}

func (p *purse) spend(window, cost, now int64) {
	for range cost {
		payer := p.soonest(now)
		if p.allowance(window) > 0 || payer < 0 && !p.limit.Prepaid {
			payer = byAllowance
		}
		p.spent = append(p.spent, unit{window, payer, payer == byAllowance && p.allowance(window) == 0})
	}
}

func (p *purse) grant(amount, until, now int64) {
	p.credits = append(p.credits, modelCredit{until, amount})
	for i, u := range p.spent {
		if u.payer == byNobodyYet {
			p.spent[i].payer = p.soonest(now)
		}
	}
}

// testBillingAgainstModel plays requests as the engine sends them: a check, and then perhaps its
// refund or its true cost, which may come after the window's end.
func testBillingAgainstModel(t *testing.T, subject Subject) {
	c := open(t, subject)
	rapid.Check(t, func(t *rapid.T) {
		h, key := newHistory(t, nil), newKey()
		l := meter.FixedWindow(h.number("size", 0, 20, 10, 0), hour)
		l.Retain, l.Prepaid = 400*day, l.Size == 0
		p := &purse{limit: &l}
		do := func(charge meter.Charge) meter.Outcome {
			charge.Limit = &l
			g := groupOf(key, charge)
			c.now.Store(h.now)
			if c.apply(g); g.Err != nil {
				t.Fatal(g.Err)
			}
			return g.Charges[0].Outcome
		}
		for step := range c.calls() {
			window, cost := expiryOf(&l, h.now), h.number("cost", 1, 12, 1, 4)
			switch rapid.IntRange(0, 7).Draw(t, "what") {
			case 0, 1:
				// Each expires on the hour, never between a charge and its refund.
				until := []int64{meter.Forever, window + hour, window + 2*hour}[rapid.IntRange(0, 2).Draw(t, "until")]
				do(meter.Charge{Op: meter.Grant, Cost: cost, Entry: until, Extra: int64(step)})
				do(meter.Charge{Op: meter.Grant, Cost: cost, Entry: until, Extra: int64(step)})
				p.grant(cost, until, h.now)
			case 2:
				do(meter.Charge{Op: meter.Reset})
				for i, u := range p.spent {
					if u.window == window && u.payer == byAllowance {
						p.spent[i].payer = forgiven
					}
				}
			default:
				p.request(h, window, cost, do)
			}
			p.compare(t, do(meter.Charge{Op: meter.Read}), h.now)
		}
	})
}

// refundsExactly reports whether a counter, which keeps totals, can tell what the next request is
// paid with. If not, a refund errs towards the customer: credit and overage before allowance, and the longest lived.
func (p *purse) refundsExactly(window, now int64) bool {
	next := p.soonest(now)
	return p.count(func(u unit) bool {
		paid := u.payer >= 0 || u.payer == byNobodyYet
		return (paid || u.over) && u.window == window && p.allowance(window) > 0 || u.payer >= 0 && next >= 0 && p.credits[u.payer].until > p.credits[next].until
	}) == 0
}

func (p *purse) request(h *history, window, cost int64, do func(meter.Charge) meter.Outcome) {
	check := meter.Charge{Cost: cost}
	if h.chance(5) {
		check.Op = meter.Owe
	}
	fits, before := check.Op == meter.Owe || cost <= p.allowance(window)+p.balance(h.now), slices.Clone(p.spent)
	exact := p.refundsExactly(window, h.now)
	o := do(check)
	if (o.Verdict == meter.Fits) != fits || fits && o.Entry != window {
		h.t.Fatalf("%+v: got %+v, want fits %v in the window %d", check, o, fits, window)
	}
	if fits {
		p.spend(window, cost, h.now)
	}
	refund := fits && exact && h.chance(3)
	if refund { // as if it had never come
		do(meter.Charge{Op: meter.Give, Cost: cost, Entry: window})
		p.spent = before
	}
	if h.chance(4) {
		h.now = window + h.number("late", 0, minute, 0)
	}
	if fits && !refund && h.chance(2) {
		more := h.number("more", 1, 12, 1, 6)
		do(meter.Charge{Op: meter.Owe, Cost: more, Entry: window})
		p.spend(window, more, h.now)
	}
}

func (p *purse) compare(t *rapid.T, o meter.Outcome, now int64) {
	open, overdrawn := expiryOf(p.limit, now), p.count(func(u unit) bool { return u.payer == byNobodyYet })
	if want := p.allowance(open) + p.balance(now); o.Remaining != want || o.Credit != p.balance(now)-overdrawn {
		t.Fatalf("got %+v, want %d remaining, a balance of %d and %d overdrawn", o, want, p.balance(now), overdrawn)
	}
	var total int64
	for i := 0; o.Billing != nil && i < len(o.Billing.Windows); i++ {
		w := o.Billing.Windows[i]
		used := p.count(func(u unit) bool { return u.window == w.End })
		credit := p.count(func(u unit) bool { return u.window == w.End && (u.payer >= 0 || u.payer == byNobodyYet) })
		over := p.count(func(u unit) bool { return u.window == w.End && u.over })
		if total += used; w.Used != used || w.Credit != credit || w.Over != over || w.End == open && o.Used != used {
			t.Fatalf("got %+v and %d used now, want %d used, %d of it credit and %d over", w, o.Used, used, credit, over)
		}
	}
	if total != int64(len(p.spent)) {
		t.Fatalf("the windows hold %d of the %d spent", total, len(p.spent))
	}
}

func keeping(size int64) meter.Limit {
	l := meter.FixedWindow(size, hour)
	l.Retain = 400 * day
	return l
}

// grants gives the credit whose ID is 1.
func (l *timeline) grants(amount, until int64) {
	l.charge(meter.Charge{Op: meter.Grant, Cost: amount, Entry: until, Extra: 1})
}

func (l *timeline) holds(want ...int64) []meter.Window {
	l.t.Helper()
	var windows []meter.Window
	if b := l.charge(meter.Charge{Op: meter.Read}).Billing; b != nil {
		windows = b.Windows
	}
	if !slices.EqualFunc(windows, want, func(w meter.Window, used int64) bool { return w.Used == used }) {
		l.t.Fatalf("got the windows %+v, want their usage to be %v", windows, want)
	}
	return windows
}

// leavesOver makes the charge, and compares its window's overage.
func (l *timeline) leavesOver(c meter.Charge, want int64) *meter.Window {
	l.t.Helper()
	w := l.charge(c).Window
	if w == nil || w.Over != want {
		l.t.Fatalf("got %+v, want %d over", w, want)
	}
	return w
}

var billingStories = map[string]func(*timeline){
	"a credit counts once, and outlives windows": func(l *timeline) {
		l.limit = meter.FixedWindow(10, hour)
		l.admits(4, 4)
		l.grants(5, meter.Forever)
		l.grants(5, meter.Forever)
		l.admits(8, 8)
		l.waits(4, hour, 12)
		l.expect(meter.Charge{Cost: 14}, meter.Never, 0, 12)
		l.at(3000*day).admits(14, 13)
		l.at(3040*day).admits(11, 10)
		l.holds() // it is a plain counter again
	},
	"a wait does not count on credit that will have expired": func(l *timeline) {
		l.limit = meter.FixedWindow(10, hour)
		l.grants(5, Epoch+minute)
		l.passes(10, 10)
		l.expect(meter.Charge{Cost: 12}, meter.Never, 0, 10)
		l.at(minute).waits(1, hour-minute, 10)
	},
	"a revoked credit is gone, and no refund or repeat brings it back": func(l *timeline) {
		l.limit = meter.FixedWindow(0, hour)
		l.limit.Prepaid = true
		l.grants(10, meter.Forever)
		spent := l.passes(3, 3)
		if o := l.charge(meter.Charge{Op: meter.Revoke, Extra: 1}); o.Granted != 7 || o.Remaining != 0 {
			l.t.Fatalf("got %+v, want 7 taken back", o)
		}
		l.does(meter.Give, 3, spent.Entry, 0)
		l.grants(10, meter.Forever)
		l.admits(1, 0)
	},
	"usage outlives the rule that kept it, until it is filed": func(l *timeline) {
		l.limit = keeping(10)
		l.passes(7, 7)
		l.limit = meter.FixedWindow(5, hour)
		if o := l.at(30*day).passes(1, 1); !o.Unfiled {
			l.t.Fatalf("got %+v, want a window that waits to be filed", o)
		}
		w := l.holds(7, 1)[0]
		l.charge(meter.Charge{Op: meter.Filed, Entry: w.End, Extra: w.Changed - 1})
		l.holds(7, 1)
		l.charge(meter.Charge{Op: meter.Filed, Entry: w.End, Extra: w.Changed})
		l.holds()
	},
	"no later limit or reset reprices overage": func(l *timeline) {
		for _, step := range []struct{ size, cost, over int64 }{{200, 150, 0}, {100, 1, 1}, {10, 0, 1}, {160, 12, 4}, {500, 0, 4}} {
			l.limit = keeping(step.size)
			l.leavesOver(meter.Charge{Op: meter.Owe, Cost: step.cost}, step.over)
		}
		l.leavesOver(meter.Charge{Op: meter.Reset}, 4)
		l.leavesOver(meter.Charge{Op: meter.Owe, Cost: 500}, 4)
		l.leavesOver(meter.Charge{Op: meter.Give, Cost: 3, Entry: Epoch + hour}, 1)
	},
	"a debt is covered by a limit that was raised before the outage": func(l *timeline) {
		l.limit = keeping(10)
		l.passes(10, 10)
		l.limit = keeping(100)
		l.leavesOver(meter.Charge{Op: meter.CatchUp, Cost: 95, Entry: Epoch + hour}, 5)
	},
	"a moved renewal gives no second allowance, and filing does not put it off": func(l *timeline) {
		l.limit = monthFrom(0, 400*day)
		l.passes(2, 2)
		l.limit = monthFrom(-29, 400*day)
		w := l.leavesOver(meter.Charge{Op: meter.Owe, Cost: 3}, 2)
		l.limit = meter.FixedWindow(0, day)
		l.at(day + hour).charge(meter.Charge{Op: meter.Filed, Entry: w.End, Extra: w.Changed})
		l.limit = monthFrom(1, 400*day)
		l.leavesOver(meter.Charge{Op: meter.Owe, Cost: 3}, 0)
	},
	"a check of 0 names the window that its true cost amends": func(l *timeline) {
		l.limit = keeping(10)
		o := l.at(hour-1).expect(meter.Charge{Opens: true}, meter.Fits, 0, 0)
		l.at(hour).does(meter.Owe, 25, o.Entry, 0)
		l.holds(25)
	},
	"a refund may come before its charge": func(l *timeline) {
		l.limit = keeping(10)
		l.does(meter.Give, 4, Epoch+hour, 0)
		l.does(meter.CatchUp, 9, Epoch+hour, 5)
		l.admits(6, 5)
	},
	"a prepaid refund returns credit after its window was filed": func(l *timeline) {
		l.limit = keeping(0)
		l.limit.Prepaid = true
		l.grants(10, meter.Forever)
		w := l.passes(6, 6).Window
		l.at(2 * hour).charge(meter.Charge{Op: meter.Filed, Entry: w.End, Extra: w.Changed})
		l.does(meter.Give, 6, w.End, 0)
		l.admits(11, 10)
	},
	"a short window with credit stays small": func(l *timeline) {
		l.limit = meter.FixedWindow(1, second)
		l.grants(100, meter.Forever)
		for i := range int64(8) {
			l.at(i*second).passes(2, 2)
		}
		l.holds(2, 2, 2, 2)
	},
	"nothing starts Billing for an earlier release to meet": func(l *timeline) {
		l.limit = keeping(10)
		l.expect(meter.Charge{Cost: 3, Legacy: true}, meter.Fits, 0, 3)
		l.holds()
		l.passes(1, 4)
		l.holds(4)
	},
}
