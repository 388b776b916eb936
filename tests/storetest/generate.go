package storetest

import (
	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// lastMoment ends a history's time, well before waits reach meter.Horizon.
const lastMoment = Epoch + 20*meter.MaxPeriod

// history draws calls on a few counters. It learns from their results, so that
// it can name live entries and land on the very microsecond that a wait ends.
type history struct {
	t        *rapid.T
	now      int64
	counters []*drawnCounter
	marks    []*drawnCounter // of fair charges
	waits    []int64         // of the last call
	simple   bool            // queues only grow, so that they have no gaps or loans
}

type drawnCounter struct {
	key     store.Key
	limit   *meter.Limit
	entries []int64
	free    int64        // what remained after the last charge
	window  meter.Window // one that a charge showed
}

func newHistory(t *rapid.T, keys []store.Key) *history {
	h := &history{t: t, now: Epoch + rapid.Int64Range(0, meter.Day).Draw(t, "start")}
	for _, key := range keys {
		h.counters = append(h.counters, &drawnCounter{key: key, limit: h.limit(h.chance(2))})
	}
	return h
}

func (h *history) chance(oneIn int) bool {
	return rapid.IntRange(1, oneIn).Draw(h.t, "chance") == oneIn
}

// number is one of the likely values, or any from least to most.
func (h *history) number(label string, least, most int64, likely ...int64) int64 {
	n := rapid.OneOf(
		rapid.SampledFrom(likely), rapid.SampledFrom(likely),
		rapid.Int64Range(least, most),
		rapid.Map(rapid.Int64Range(least, most), func(n int64) int64 { return most - n }),
	).Draw(h.t, label)
	return min(max(n, least), most)
}

func (h *history) count(label string) int64 {
	return h.number(label, 0, meter.MaxCount, 3, 10, 1, 100, 7, 1001, 65_535, 65_537, 300_000, meter.MaxCount-1, meter.MaxCount, 0)
}

func (h *history) period() int64 {
	return h.number("period", meter.Millisecond, meter.MaxPeriod,
		meter.Second, 1300*meter.Millisecond, 60*meter.Second, meter.Millisecond, meter.Day, meter.MaxPeriod-1, meter.MaxPeriod)
}

func (h *history) limit(bucket bool) *meter.Limit {
	size, period := h.count("size"), h.period()
	if !bucket {
		start := h.now - h.number("into the window", -meter.Second, period, 0, period-1)
		return &[]meter.Limit{
			meter.Log(size, period),
			meter.SlidingWindow(size, period),
			meter.FixedWindow(size, period),
			meter.CalendarWindow(size, start, start+period, start+2*period),
		}[rapid.IntRange(0, 3).Draw(h.t, "ledger")]
	}
	l := meter.Bucket(h.count("count"), period, size)
	if l.Leased = h.chance(3); !l.Leased {
		l.Even, l.MaxTurns = h.chance(3), h.number("turns", 0, 1000, 3, 1, 1000)
	}
	return &l
}

// wait moves the time on.
func (h *history) wait() {
	spans := []int64{0, 1, 100 * meter.Millisecond, meter.LeaseLife}
	for _, wait := range h.waits {
		if wait > 0 && wait <= 2*meter.MaxPeriod {
			spans = append(spans, wait, wait-1, wait/3)
		}
	}
	span := rapid.SampledFrom(spans).Draw(h.t, "pause")
	if h.chance(8) {
		span = h.number("long pause", 0, 2*meter.MaxPeriod, meter.Second, meter.Day)
	}
	h.now = min(h.now+span, lastMoment)
}

// call draws the groups of one Apply.
func (h *history) call() []*store.Group {
	groups := make([]*store.Group, h.number("groups", 1, 8, 1, 2, 3))
	for i := range groups {
		g := &store.Group{Peek: h.chance(12)}
		order := rapid.Permutation(h.counters).Draw(h.t, "counters")
		for _, k := range order[:rapid.IntRange(1, len(order)).Draw(h.t, "charges")] {
			c := h.charge(k)
			g.Charges = append(g.Charges, store.Charge{Key: k.key, Charge: c})
			if c.Op == meter.Release && h.chance(2) {
				renewal := meter.Charge{Limit: k.limit, Op: meter.Lease, Cost: c.Cost, Extra: k.limit.Size}
				g.Charges = append(g.Charges, store.Charge{Key: k.key, Charge: renewal})
			}
		}
		groups[i] = g
	}
	return groups
}

func (h *history) charge(k *drawnCounter) meter.Charge {
	l := k.limit
	ops := []meter.Op{meter.Take, meter.Take, meter.Take, meter.Give, meter.Take, meter.Owe, meter.Take, meter.CatchUp, meter.Reset}
	if l.Queues() && h.simple {
		ops = []meter.Op{meter.Take, meter.Take, meter.Owe, meter.Take, meter.CatchUp}
	}
	if l.Leased {
		ops = append([]meter.Op{meter.Lease, meter.Release}, ops...)
	}
	c := meter.Charge{Limit: l, Op: rapid.SampledFrom(ops).Draw(h.t, "op")}
	c.Cost = h.number("cost", 0, l.Size+1, 1, l.Size/3, k.free, 2, k.free+1, l.Size, 0)
	if h.chance(30) {
		c.Cost = h.number("huge cost", 0, meter.MaxSpent, meter.MaxCount, meter.MaxSpent)
	}
	if l.Queues() && !h.simple {
		c.Urgent, c.Legacy, c.Keep = h.chance(4), h.chance(12), h.number("reserve", 0, l.Size, 0, l.Size/5)
		if c.Op == meter.Take && h.chance(4) {
			c.Entry = h.now + h.number("not before", 0, meter.MaxPeriod, append([]int64{meter.Second}, h.waits...)...)
		}
		if c.Op == meter.Give && h.chance(4) {
			c.Extra = h.number("kept", 0, l.Size, 1)
		}
	}
	if c.Op == meter.Take {
		c.Shadow = h.chance(8)
		if h.chance(6) {
			c.Keep = h.number("keep", 0, l.Size, l.Size/5, 1)
		}
		if l.Kernel == meter.BucketKernel && !l.Leased && h.chance(2) {
			c.MaxWait = h.number("max wait", 0, meter.MaxPeriod, append([]int64{meter.Day, meter.Second}, h.waits...)...)
		}
		return h.maySpare(c)
	}
	if len(k.entries) > 0 && (!l.Leased || c.Op == meter.Release) && !h.chance(5) {
		c.Entry = k.entries[len(k.entries)-1-rapid.IntRange(0, len(k.entries)-1).Draw(h.t, "entry")]
	}
	if c.Op == meter.Lease || c.Op == meter.Release {
		c.Extra = h.number("extra", 0, l.Size, l.Size, l.Size/10, c.Cost/2)
	}
	return c
}

func (h *history) learn(groups []*store.Group) {
	h.waits = nil
	for _, g := range groups {
		for _, c := range g.Charges {
			h.waits = append(h.waits, c.Outcome.Wait, c.Outcome.Reset)
			for _, k := range h.counters {
				if k.key != c.Key {
					continue
				}
				if w := c.Outcome.Window; w != nil && (k.window.End >= w.End || k.window.End == 0 || h.chance(3)) {
					k.window = *w
				}
				if k.free = c.Outcome.Remaining; c.Outcome.Entry > 0 {
					k.entries = append(k.entries, c.Outcome.Entry)
				}
			}
		}
	}
}

// maySpare has some plain takes spare a part of what they could leave.
func (h *history) maySpare(c meter.Charge) meter.Charge {
	c.Spare = 0
	if most := c.Limit.Size - c.Keep - max(c.Cost, 1); c.IsPlainTake() && !c.Gathered && most > 0 && h.chance(6) {
		c.Spare = h.number("spare", 0, most, most/2, 1)
	}
	return c
}
