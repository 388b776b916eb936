package split

import (
	"context"
	"errors"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/store"
)

// trip is one group on its way through the regions. It takes them in turn, and gives back on a refusal.
type trip struct {
	*Store
	ctx     context.Context
	group   *store.Group
	steps   []step
	pending []*step
	leg     []*step     // those in sent
	sent    store.Group // the last call
	peek    bool        // the group only looks, or has been refused
	waited  bool        // for another region
	one     struct {    // spares the usual group its allocations
		step    [1]step
		pending [1]*step
		charge  [1]store.Charge
	}
}

// step is one charge of a trip.
type step struct {
	*store.Charge
	place
	way   way
	at    int           // the region to try it in
	taken *store.Charge // as it was sent, if a refusal must give it back
}

type way uint8

const (
	direct     way = iota // to one region, whose fleet answers for it in an outage
	onShare               // to a share, which may have to gather first
	everywhere            // to all regions
	nowhere               // its region has been retired
)

// begin routes the charges, and makes the first leg if that can go with those of other groups.
func (t *trip) begin(ctx context.Context, s *Store, v *regions.View, g *store.Group) {
	t.Store, t.ctx, t.group, t.peek = s, ctx, g, g.Peek
	g.Admitted, g.Degraded, g.Now, g.Err = true, false, 0, nil
	t.steps, t.pending, t.sent.Charges = t.one.step[:], t.one.pending[:0], t.one.charge[:0]
	if len(g.Charges) != 1 {
		t.steps = make([]step, len(g.Charges))
	}
	for i := range g.Charges {
		st, c := &t.steps[i], &g.Charges[i]
		c.Outcome, c.OverShare, c.State = meter.Outcome{Remaining: c.Limit.Size}, false, meter.State{}
		st.Charge, st.place = c, s.placeOf(v, c, g.Began)
		if st.route(g); st.way == onShare && t.steps[0].Rule == store.Tickets {
			st.joinMarker(t.steps[0].at)
		}
		t.pending = append(t.pending, st)
	}
	if !slices.ContainsFunc(t.pending, (*step).mayUndoExcess) {
		t.nextLeg(g.Began)
	}
}

func (st *step) route(g *store.Group) {
	named, windowed := int(st.Region)-1, st.layout != nil && st.whole.IsFixedWindow()
	if st.at = st.home; st.Scope == store.EachRegion || st.layout != nil {
		st.at = st.nearest(0)
	}
	switch op := st.Op; {
	case st.Rule == store.Tickets:
		if st.active.has(named) {
			st.at = named
		}
	case op == meter.Give && named >= 0 && named < len(st.view.Members) && st.view.Members[named].Retired != 0, op == meter.Take && st.forfeitUntil > 0:
		st.way = nowhere
	case op == meter.Give && named < 0 && st.Scope != store.EachRegion, op == meter.Grant || op == meter.Revoke:
		if st.Scope != store.EachRegion {
			st.at = st.home
		}
	case op == meter.Owe && windowed && st.Entry != 0 && st.Entry <= g.Began && st.whole.Bills():
		st.at = st.home // its window has closed
	case op == meter.Owe && windowed && st.Cost > 0:
		st.way = onShare
	case op == meter.Give || op == meter.Owe:
		if st.active.has(named) {
			st.at = named
		}
	case st.Scope == store.EachRegion && op != meter.Reset:
	case op.LacksLimit():
		st.way = everywhere
	case op == meter.Reset && (st.Scope == store.Shared || st.lasting || st.Scope == store.EachRegion && st.Fallback.Mode == store.Fail), op == meter.Take && st.layout != nil && g.Peek && st.Fallback.Mode == store.Fail:
		st.way = everywhere
	case op == meter.Take && st.layout != nil:
		st.way = onShare
	}
}

// joinMarker sends a report's true cost with its marker, so that a crash cannot come between the two.
// In an outage there it goes apart, since a share's failure would fail the marker too.
func (st *step) joinMarker(region int) {
	if r := st.view.Regions[region]; r != nil && r.Fleet.Outage() == nil {
		st.at = region
	} else if other := st.nearest(only(region)); other >= 0 {
		st.at = other
	}
}

// nextLeg takes the first pending step, and those that can go in one group with it.
//
// A share's failure is no reason to fall back, so such steps go apart from others. But a ticket's
// marker goes with all that it can, so that a report is settled whole or not at all.
func (t *trip) nextLeg(began int64) {
	if t.leg = nil; len(t.pending) == 0 || t.pending[0].way > onShare {
		return
	}
	first, n := t.pending[0], 1
	for i := 1; i < len(t.pending); i++ {
		if st := t.pending[i]; st.at == first.at && (st.way == first.way || st.way == onShare && first.Rule == store.Tickets) {
			copy(t.pending[n+1:i+1], t.pending[n:i])
			t.pending[n], n = st, n+1
		}
	}
	t.leg, t.pending = t.pending[:n:n], t.pending[n:]
	t.sent = store.Group{Peek: t.peek, Began: began, Charges: t.sent.Charges[:0]}
	for _, st := range t.leg {
		t.sent.Charges = append(t.sent.Charges, t.chargeAt(st, st.at))
	}
}

// chargeAt is the step's charge for that region's store.
func (t *trip) chargeAt(st *step, region int) store.Charge {
	c := store.Charge{Key: st.Key, Mark: st.Mark, Charge: st.Charge.Charge, Fallback: st.Fallback, Rule: st.Rule}
	c.Limit, t.waited = st.limit(region), t.waited || region != st.view.Here
	switch {
	case st.way == onShare:
		if c.Fallback = (store.Fallback{Quota: st.lasting}); c.Op == meter.Owe { // it goes past the limit only when all shares are dry
			c.Op, c.Guessed, c.Entry = meter.Take, c.Guessed || c.Entry != 0, 0
		}
	case st.needsHome():
		c.Fallback.Mode = store.Deny
	case c.Op == meter.Grant || c.Op == meter.Revoke:
		c.Limit = st.whole
	case st.Scope == store.EachRegion && t.options.Instances != nil && region == st.view.Here:
		c.Fallback.Factor *= max(float64(st.view.Own.Fleet.Instances())/float64(max(t.options.Instances(), 1)), 1)
	}
	return c
}

// isOver reports whether the first call has left nothing to wait for.
func (t *trip) isOver() bool {
	return t.leg != nil && len(t.pending) == 0 && t.sent.Admitted &&
		!slices.ContainsFunc(t.sent.Charges, func(c store.Charge) bool { return c.Outcome.Verdict != meter.Fits })
}

// finish runs the rest of the trip, once its first leg, if it has one, has been sent.
func (t *trip) finish() {
	if t.leg == nil {
		t.undoExcessFirst()
	} else {
		t.readLeg()
	}
	for len(t.pending) > 0 && t.group.Err == nil {
		if t.nextLeg(t.options.Clock()); t.leg != nil {
			send(t.ctx, t.leg[0].view, t.leg[0].at, &t.sent)
			t.readLeg()
			continue
		}
		st := t.pending[0]
		if t.pending = t.pending[1:]; st.way == everywhere {
			t.visitAll(st)
		} else if st.Op == meter.Take {
			t.withhold(st, st.forfeitUntil-t.group.Began)
		}
	}
	for i := range t.steps {
		if st := &t.steps[i]; st.Wider && st.layout != nil && st.Outcome.Verdict == meter.Fits {
			st.Outcome.Remaining++
		}
	}
	if t.group.Now == 0 {
		t.group.Now = t.options.Clock()
	}
	if !t.group.Admitted {
		t.giveBack()
	}
	if t.waited && len(t.steps) > 0 && t.steps[0].Spends() && t.steps[0].Rule != store.Tickets {
		t.options.OnWait()
	}
}

func (t *trip) readLeg() {
	leg, sent := t.leg, &t.sent
	marked := leg[0].Rule == store.Tickets
	if err := sent.Err; err != nil {
		t.unanswered(err)
		return
	}
	var short, rest []*step
	for i, st := range leg {
		if t.record(st, st.at, sent, &sent.Charges[i]); st.Outcome.Verdict == meter.Fits {
			if !sent.Admitted {
				rest = append(rest, st)
			}
		} else if st.way == onShare {
			short = append(short, st)
		} else {
			t.judge(st)
		}
	}
	if marked && !sent.Admitted && !t.peek && len(short) > 0 { // nothing is owed before the marker is set
		t.pending = append(rest, t.pending...)
		t.nextLeg(t.options.Clock())
		send(t.ctx, leg[0].view, leg[0].at, &t.sent)
		t.readLeg()
		rest = nil
	}
	for _, st := range short {
		if t.group.Err == nil && (!marked || !t.peek) {
			t.gather(st, 0)
		}
	}
	if !t.peek {
		t.pending = append(rest, t.pending...)
	}
}

// unanswered goes on after a leg that failed.
func (t *trip) unanswered(err error) {
	leg, busy := t.leg, errors.Is(err, store.ErrBusy)
	for _, st := range leg {
		t.tellOnceKnown(st, st.at, err)
	}
	switch home := slices.IndexFunc(leg, (*step).needsHome); {
	case leg[0].way == onShare && (!busy || !slices.ContainsFunc(leg, func(st *step) bool { return st.Op == meter.Take })):
		for _, st := range leg {
			t.gather(st, only(st.at))
		}
	case !busy && home >= 0:
		t.withhold(leg[home], meter.Second)
	case !busy && t.group.Peek && leg[0] != &t.steps[0] && leg[0].Fallback.Mode == store.Fail: // a look-up does without its ban
		t.group.Degraded = true
	default:
		t.fail(err, t.sent.Degraded, leg...)
	}
}

// tellOnceKnown has the other regions told of a count that an unanswered call may have changed,
// after the region's fleet has asked about that call and put the count right.
func (t *trip) tellOnceKnown(st *step, region int, err error) {
	if r := st.view.Regions[region]; r != nil && st.lasting && store.MayHaveApplied(err) {
		s, p, refund := t.Store, st.place, st.Undo()
		r.Fleet.Doubt(err, p.key, func(i store.Inquiry) {
			if i.Fate != store.Applied {
				refund.Cost = 0
			}
			s.charged(&p, region, &refund, 0)
		})
	}
}

// record gives the step the result of a charge in that region.
func (t *trip) record(st *step, region int, g *store.Group, c *store.Charge) {
	t.group.Now, t.group.Degraded = max(t.group.Now, g.Now), t.group.Degraded || g.Degraded
	if st.at, st.Region = region, uint8(region+1); c.Outcome.Verdict == meter.Fits || st.way != onShare {
		st.widen(c, region, g.Now)
	}
	st.Outcome, st.OverShare, st.State, st.MarkState, st.ExactUntil = c.Outcome, c.OverShare, c.State, c.MarkState, c.ExactUntil
	if !g.Changes(c) {
		if c.Op == meter.Take && g.Admitted { // so that a caller who only looks hears of the other regions too
			t.charged(&st.place, region, &store.Charge{}, g.Now)
		}
		return
	}
	if c.Spends() && len(t.steps) > 1 && (len(t.pending) > 0 || len(t.leg) < len(t.steps) || g != &t.sent) {
		st.taken = new(c.Undo())
	} else if !c.Spends() && st.layout != nil {
		t.forget(&st.place)
	}
	t.charged(&st.place, region, c, g.Now)
}

// judge refuses the group if the step's last verdict does. The rest of the trip then only looks, to find the longest wait.
func (t *trip) judge(st *step) {
	if st.Outcome.Verdict != meter.Fits && !st.Shadow {
		t.group.Admitted, t.peek = false, true
		if st.Rule == store.Tickets {
			t.pending = nil
		}
	}
}

// withhold refuses a Take that might fit, if its counter could be asked.
func (t *trip) withhold(st *step, wait int64) {
	st.Outcome, st.OverShare, t.group.Degraded = meter.Outcome{Verdict: meter.Later, Wait: wait, Reset: wait}, true, true
	t.judge(st)
}

// needsHome reports whether the step is a Take of a whole quota or a balance. Those are never guessed
// at, since the other side of a cut goes on spending them.
func (st *step) needsHome() bool {
	return st.way == direct && st.Op == meter.Take && !st.Shadow && st.Fallback.Mode == store.Local && st.active.count() > 1 &&
		(st.lasting && st.Fallback.Factor <= 1 || st.whole.Prepaid && st.Scope != store.EachRegion)
}

// fail ends the trip, unless the group can be decided without the steps.
func (t *trip) fail(err error, degraded bool, steps ...*step) {
	needed := slices.ContainsFunc(steps, func(st *step) bool {
		return !st.Shadow && (st.Fallback.Mode != store.Allow || !errors.Is(err, errNoAddress))
	})
	if needed && t.group.Admitted {
		t.group.Fail(err)
		t.group.Degraded = degraded
		return
	}
	for _, st := range steps {
		st.Outcome = meter.Outcome{Remaining: st.whole.Size}
	}
}

// giveBack undoes what the trip has spent.
func (t *trip) giveBack() {
	back, now := calls{view: t.steps[0].view}, t.options.Clock()
	groups := make([]*store.Group, len(t.steps))
	for i := range t.steps {
		if st := &t.steps[i]; st.taken != nil {
			st.taken.Fallback = st.Fallback
			groups[i] = &store.Group{Began: now, Charges: []store.Charge{*st.taken}}
			back.add(st.at, groups[i])
		}
	}
	back.send(context.WithoutCancel(t.ctx))
	for i, g := range groups {
		if st := &t.steps[i]; g != nil && g.Err == nil {
			t.record(st, st.at, g, &g.Charges[0])
		}
	}
}
