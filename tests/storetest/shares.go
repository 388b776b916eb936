package storetest

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// testRegionsAgainstKernels plays region 1 of three. The others' loans and figures are made up,
// near enough to its own that they merge, expire and are given back.
func testRegionsAgainstKernels(t *testing.T, subject Subject) {
	c := open(t, subject)
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t, c.neighbours(1))
		k, bucket, began := h.counters[0], h.chance(2), h.now
		period := h.number("period", meter.Second, meter.MaxPeriod, 10*meter.Second, 3600*meter.Second)
		k.limit = h.share(bucket, period)
		play := c.besideKernels(subject, h)
		for range c.calls() {
			h.now += h.number("pause", 0, 2*period+meter.LoanSpan, 0, 1, period/7, period/50)
			if h.chance(20) && !c.optimistic() {
				h.now -= h.number("step back", 0, period, 1, meter.Second)
			}
			if h.chance(8) {
				k.limit = h.share(bucket, period)
			}
			groups := make([]*store.Group, h.number("groups", 1, 6, 3, 1))
			for i := range groups {
				groups[i] = groupOf(k.key, h.shareCharge(k.limit, began))
				groups[i].Peek = h.chance(20) || groups[i].Charges[0].Op == meter.Read
			}
			if play(groups...); !bucket && h.chance(4) {
				for _, c := range h.overdraft(k.limit, began) {
					play(groupOf(k.key, c))
				}
			}
		}
	})
}

// testSparingBesideARegion has another region use so much that only credit could pay for the cost.
func testSparingBesideARegion(t *testing.T, subject Subject) {
	c, key, l := open(t, subject), newKey(), new(meter.FixedWindow(100, meter.Day))
	end := l.Expiry(Epoch)
	told := meter.Told{Peer: 2, At: Epoch, Keep: end, End: end, InUse: 95}
	c.apply(groupOf(key, meter.Charge{Limit: l, Op: meter.Exchange, Entry: end, Move: &meter.Move{Self: 1, Told: []meter.Told{told}}}))
	c.apply(groupOf(key, meter.Charge{Limit: l, Op: meter.Grant, Cost: 10, Entry: meter.Forever, Extra: 1}))

	sparing, ordinary := groupOf(key, meter.Charge{Limit: l, Cost: 10, Spare: 50}), groupOf(key, meter.Charge{Limit: l, Cost: 10})
	c.apply(sparing)
	c.apply(ordinary)
	if sparing.Err != nil || sparing.Admitted || !ordinary.Admitted {
		t.Fatalf("got %+v and then %+v, want the credit left to the second", sparing, ordinary)
	}
}

// share is a region's part of a limit, or now and then a whole one.
func (h *history) share(bucket bool, period int64) *meter.Limit {
	whole := h.number("whole", 1, meter.MaxCount, 100, 100, 30, 1000)
	l := meter.FixedWindow(whole, period)
	if bucket {
		l = meter.Limit{Size: whole, Count: whole, Period: period}
	} else if h.chance(2) {
		l.Retain = meter.Day
	}
	if h.chance(6) {
		return &l
	}
	l.Size, l.Share = h.number("base", 0, whole, whole/3, whole/3, 0), meter.Share{Whole: whole, Terms: whole + 1, Wary: bucket && h.chance(8)}
	if bucket {
		l.Count = max(l.Size, 1)
	}
	return &l
}

// overdraft is what a cut does to a window's share, which single charges seldom add up to.
func (h *history) overdraft(l *meter.Limit, began int64) []meter.Charge {
	whole, end := *l, l.Expiry(h.now)
	whole.Size, whole.Share = max(l.Share.Whole, l.Size), meter.Share{}
	between := h.shareCharge(l, began)
	if between.Op == meter.Read {
		between.Op = meter.Reset
	}
	return []meter.Charge{
		{Limit: l, Op: meter.Exchange, Entry: end, Move: &meter.Move{Self: 1, Settle: true, Mark: true}},
		{Limit: &whole, Op: meter.Owe, Cost: h.number("blind cost", 1, whole.Size, whole.Size)},
		between,
		{Limit: l, Op: meter.Exchange, Entry: end, Cost: h.number("forgiven", 0, whole.Size, 1, whole.Size), Move: &meter.Move{Self: 1, Price: true, Forgive: h.chance(2)}},
	}
}

func (h *history) shareCharge(l *meter.Limit, began int64) meter.Charge {
	whole, window := max(l.Share.Whole, l.Size), l.IsFixedWindow()
	amount := func(label string) int64 { return h.number(label, 0, whole, 1, whole/10, whole/3, 0) }
	ops := []meter.Op{meter.Take, meter.Exchange, meter.Take, meter.Exchange, meter.Give, meter.Owe, meter.CatchUp, meter.Exchange, meter.Read, meter.Reset}
	if window {
		ops = append(ops, meter.Grant, meter.Filed)
	}
	c := meter.Charge{Limit: l, Op: rapid.SampledFrom(ops).Draw(h.t, "op"), Cost: amount("cost"), Gathered: h.chance(4)}
	end := h.now + l.Period
	if window {
		end = l.Expiry(h.now - h.number("windows back", 0, 1, 0, 0)*l.Step)
	}
	switch plain := new(meter.FixedWindow(whole, l.Step)); {
	case c.Op == meter.Grant:
		c.Limit, c.Entry, c.Extra = plain, meter.Forever, h.now
	case c.Op == meter.Filed:
		c.Limit, c.Entry = plain, end
	case c.Op == meter.Exchange && (window || l.Share.Whole > 0):
		c.Entry, c.Move = end, h.move(l, began, end, amount)
	case c.Op == meter.Exchange:
		c.Op = meter.Take
	case window && c.Op != meter.Take && !h.chance(4):
		c.Entry = end
	}
	return h.maySpare(c)
}

func (h *history) move(l *meter.Limit, began, end int64, amount func(string) int64) *meter.Move {
	peer := func() uint8 { return uint8(2 * h.number("peer", 0, 1, 0, 1)) }
	m := &meter.Move{Self: 1, Settle: h.chance(2), Lend: h.chance(2), Ahead: h.chance(2), To: peer(), Room: amount("room"), Keep: amount("keep")}
	m.Mark, m.Price, m.Forgive = h.chance(3), h.chance(2), h.chance(4)
	for range h.number("loans", 0, 2, 1) {
		n := meter.Loan{Owner: peer(), Borrower: 1, Born: end, Until: end, Lent: amount("lent")}
		if n.Back = min(amount("back"), n.Lent); h.chance(4) {
			n.Owner, n.Borrower = 1, n.Owner
		}
		if !l.IsFixedWindow() {
			n.Born, n.Until = began, end+h.number("lasts", -l.Period, 2*l.Period, l.Period, 0, 1)
		}
		m.Loans = append(m.Loans, n)
	}
	for range h.number("told", 0, 2, 1) {
		m.Told = append(m.Told, meter.Told{
			Peer: peer(), At: h.now - h.number("age", 0, meter.Day, 0, meter.Second), Keep: end + l.Retain, End: end,
			InUse: amount("in use"), Born: min(l.Retain, began), Used: -amount("used"), Balance: amount("balance"),
		})
	}
	return m
}
