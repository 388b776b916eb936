package limiter

import (
	"context"
	"math/bits"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// Envoy has no reports. What a request really cost comes as another call, whose answer nobody reads,
// and nothing in that call says so. But it always follows a check with a cost of 0, so such a check
// leaves a note beside the counter. While the note is there, any instance takes a cost for finished work.

// askedLimit keeps such a note for one to two hours.
var askedLimit = meter.Limit{Kernel: meter.LedgerKernel, Size: meter.MaxCount, Step: time.Hour.Microseconds(), Tail: time.Hour.Microseconds()}

// maxRefundCalls is enough to go through all the cells of a sliding window.
const maxRefundCalls = 64

// amount is what an Envoy call may still have to do to a limit once it is decided.
type amount struct {
	limit  int
	refund int64
	note   int  // the place in the group of the look at its note, or 0
	wider  bool // it was judged with room for one more
}

// AddDescriptor adds one that spends the request's own cost.
func (r *Request) AddDescriptor(d rules.Descriptor) {
	if d.Hits = 1; r.Cost != nil {
		d.Hits, _ = r.of("")
	}
	r.Descriptors = append(r.Descriptors, d)
}

// hitsOf is the sum of the hits of the descriptors that have these bits.
func (r *Request) hitsOf(descriptors uint64) (sum int64) {
	for ; descriptors != 0; descriptors &= descriptors - 1 {
		sum += r.Descriptors[bits.TrailingZeros64(descriptors)].Hits
	}
	return min(sum, meter.MaxSpent)
}

// likeEnvoys reports whether the counter works as Envoy ratelimit's do: a cost of 0 is refused only past the limit.
func likeEnvoys(rule *rules.Rule, l *meter.Limit) bool {
	return rule.Descriptor != nil && rule.Algorithm == rules.FixedWindow && !l.Bills()
}

// planAmounts prepares the group for refunds, and for amounts that are sent after the response.
func (d *Decision) planAmounts(r *Request) {
	special := false
	for i := range r.Descriptors {
		special = special || r.Descriptors[i].OwnHits || r.Descriptors[i].Refund > 0
	}
	for i := range d.Limits {
		l := &d.Limits[i]
		if !special && l.Rule.Descriptor == nil || l.charge < 0 || l.Rule.Unit != "" || l.Rule.Algorithm == rules.Concurrency {
			continue
		}
		a, own := amount{limit: i}, false
		for owners := r.OwnersOf(&d.Matches.List[l.Match]); owners != 0; owners &= owners - 1 {
			sent := &r.Descriptors[bits.TrailingZeros64(owners)]
			if own = own || sent.OwnHits; l.Rule.Descriptor != nil {
				a.refund = min(a.refund+sent.Refund, meter.MaxSpent)
			} else {
				a.refund = max(a.refund, sent.Refund)
			}
		}
		switch c := &d.group.Charges[l.charge]; {
		case a.refund > 0 && c.Cost == 0:
			c.Op = meter.Owe // which nothing refuses
		case own:
			if a.wider = c.Cost == 0 && likeEnvoys(l.Rule, c.Limit); a.wider {
				c.Limit = new(*c.Limit)
				c.Limit.Size, c.Wider = c.Limit.Size+1, true
			}
			note := gate(keyBeside(c.Key, "asked"), &askedLimit, l.Rule.Name+" (asked)", l.Rule.Regions)
			if note.Shadow = true; c.Cost == 0 {
				note.Cost = 1
			}
			a.note, d.group.Charges = len(d.group.Charges), append(d.group.Charges, note)
		}
		d.amounts = append(d.amounts, a)
	}
}

// settleAmounts gives the refunds, and charges what was refused and counts all the same.
func (e *Engine) settleAmounts(ctx context.Context, r *Request, d *Decision) {
	if d.group.Err != nil {
		return
	}
	ctx = context.WithoutCancel(ctx) // Envoy need not wait for the answer
	var owed []store.Charge
	var limits []*Limit
	done := false
	for _, a := range d.amounts {
		l := &d.Limits[a.limit]
		c := d.group.Charges[l.charge]
		if a.wider {
			l.Remaining = max(l.Remaining-1, 0)
		}
		if l.Exceeded && l.Rule.Descriptor != nil {
			l.Spared = r.spared(d.Matches.List[l.Match].Views, l)
		}
		if a.refund > 0 {
			e.refund(ctx, d, l, l.Rule.Charge(a.refund))
		}
		late := a.note > 0 && e.comesLate(d, l.Rule, &c, &d.group.Charges[a.note])
		switch o := &c.Outcome; {
		case c.Cost == 0 || d.group.Changes(&c):
			continue
		case late:
			if done = true; c.Limit.Kernel == meter.BucketKernel { // a window forgives at its end, and a bucket after one more burst
				c.Cost = min(c.Cost, 2*c.Limit.Size-o.Used)
			}
		// A refusal counts, as in Envoy ratelimit, only on a shared counter, which no edit can turn into usage.
		// Once it is past the limit, more would matter only if that were raised, and a flood would reach the store.
		case o.Verdict == meter.Fits || o.Used > l.Size || o.Billed || c.OverShare || l.Rule.CountsAs == nil:
			continue
		}
		if c.Op, c.Entry, c.Shadow, c.MaxWait = meter.Owe, recordedUntil(l.Rule, c.Limit, d.Began), false, 0; c.Cost > 0 {
			owed, limits = append(owed, c), append(limits, l)
		}
	}
	if len(owed) > 0 {
		e.amend(ctx, d, limits, owed)
	}
	if done && !d.Allowed && d.unbilled != nil {
		e.unbilled.add(d.unbilled)
	}
}

// comesLate reports whether the charge is for work that is done. Without the store, a note that another
// instance left cannot be seen, so this one goes by how the rule's amounts have come so far.
func (e *Engine) comesLate(d *Decision, rule *rules.Rule, c, note *store.Charge) bool {
	noted := note.Outcome.Used > 0 || c.Cost == 0
	asks, known := e.asksFirst.Load(rule.Name)
	switch {
	case noted && asks != true, !known && !d.group.Degraded:
		e.asksFirst.Store(rule.Name, noted)
	case !noted && d.group.Degraded:
		return asks == true || !known && likeEnvoys(rule, c.Limit)
	}
	return noted
}

// spared returns those of a refused counter's descriptors that fit, taken in their order.
func (r *Request) spared(descriptors uint64, l *Limit) (fit uint64) {
	for left := descriptors; left != 0 && l.Used <= l.Size; left &= left - 1 {
		next := fit | left&-left
		if l.Rule.Charge(r.hitsOf(next)) > l.Remaining {
			return fit
		}
		fit = next
	}
	return 0 // something else than the amounts has refused it
}

// refund names no charge, so a ledger gives its newest entries back first.
func (e *Engine) refund(ctx context.Context, d *Decision, l *Limit, amount int64) {
	g, c := &d.group, d.group.Charges[l.charge]
	if c.Outcome.Billed || c.Limit.Bills() { // such a counter would keep the rest for a charge that is yet to come
		amount = min(amount, c.Outcome.Used)
	}
	for calls := 0; calls < maxRefundCalls && amount > 0; calls++ {
		c.Op, c.Cost, c.Entry, c.Shadow, c.Opens, c.MaxWait = meter.Give, amount, 0, false, false, 0
		slides := c.Limit.Kernel == meter.LedgerKernel && !c.Limit.IsFixedWindow()
		if slides {
			c.Entry = g.Now + c.Outcome.Reset
		} else if c.Limit.IsFixedWindow() {
			c.Entry = c.Limit.Expiry(g.Now)
		}
		g = e.amend(ctx, d, []*Limit{l}, []store.Charge{c})
		c = g.Charges[0]
		if amount -= c.Outcome.Granted; !slides || g.Err != nil || c.Outcome.Granted == 0 || c.Outcome.Used == 0 {
			return
		}
	}
}

// amend makes one charge that nothing refuses to each of the limits, and shows the results in them.
func (e *Engine) amend(ctx context.Context, d *Decision, limits []*Limit, charges []store.Charge) *store.Group {
	g := &store.Group{Began: d.Began, Charges: charges}
	if e.options.Store.Apply(ctx, []*store.Group{g}); g.Err != nil {
		return g
	}
	var bills []Billed
	for i, l := range limits {
		c := &g.Charges[i]
		if l.Used, l.Credit = c.Outcome.Used, c.Outcome.Credit; l.Banned == 0 {
			l.Remaining, l.Reset = c.Outcome.Remaining, duration(c.Outcome.Reset)
		}
		if isBilled(l.Rule, c) && !l.onGuessKey {
			b := billed(l.Rule, g, c)
			b.Decision, b.Match = d, l.Match
			bills = append(bills, b)
		}
	}
	if len(bills) > 0 && e.options.Bill != nil {
		e.options.Bill(ctx, bills)
	}
	return g
}
