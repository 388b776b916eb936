package split

import (
	"cmp"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// visitAll runs a step that reads or changes the counter in every region.
func (t *trip) visitAll(st *step) {
	if st.Op == meter.Take || st.Op == meter.Read {
		t.inspect(st)
		return
	}
	if st.Op == meter.Reset && st.layout != nil && st.whole.Bills() { // it would wipe out an overdraft that is not yet priced
		t.tellOf(t.ctx, []*move{{picture: t.newPicture(st.place), target: st.nearest(0)}})
	}
	all, now := calls{view: st.view}, t.options.Clock()
	for id := range st.active.all {
		all.add(id, &store.Group{Began: now, Charges: []store.Charge{t.chargeAt(st, id)}})
	}
	all.send(t.ctx)
	var failed set
	for id := range st.active.all {
		if g := all.groups[id][0]; g.Err != nil {
			failed |= only(id)
		} else if st.Op == meter.Reset {
			t.charged(&st.place, id, &g.Charges[0], g.Now)
		}
	}
	needed := st.needed()
	if st.Op == meter.Note && failed != st.active { // it only spares work
		needed = 0
	}
	for id := range (failed & needed).all {
		t.fail(all.groups[id][0].Err, all.groups[id][0].Degraded, st)
		return
	}
	shown := st.home
	if failed.has(shown) || st.Scope == store.EachRegion {
		shown = st.nearest(failed)
	}
	g := all.groups[shown][0]
	st.Outcome, t.group.Now, t.group.Degraded = g.Charges[0].Outcome, max(t.group.Now, g.Now), t.group.Degraded || g.Degraded
	if st.Op == meter.Reset && st.layout != nil {
		t.forget(&st.place)
		if p := t.readAll(t.ctx, st.place); p.lost() == 0 {
			whole := p.outcome()
			st.Outcome.Used, st.Outcome.Remaining = whole.Used, whole.Remaining
		}
	}
}

// needed are the regions without which a visit would be wrong. Usage's visits name no rule, and may find a part anywhere.
func (st *step) needed() set {
	if st.layout == nil && st.Rule != "" && st.Scope != store.EachRegion {
		return only(st.home)
	}
	return st.active
}

// inspect shows the whole counter. Each region's usage is a Window of its own.
func (t *trip) inspect(st *step) {
	p := t.readAll(t.ctx, st.place)
	for id := range (p.lost() & st.needed()).all {
		// A look-up makes do with what the others hold, or were told. Usage must be whole.
		if t.group.Degraded = true; st.Rule == "" || p.answered == 0 || st.layout == nil && !st.lasting {
			t.fail(p.parts[id].err, false, st)
			return
		}
	}
	st.Outcome, t.group.Now = p.outcome(), max(t.group.Now, p.now)
	if need := max(st.Cost, 1); st.Op == meter.Take && p.room() < need {
		st.Outcome.Verdict, st.Outcome.Wait = meter.Later, p.wait(st.at, need)
		t.judge(st)
	}
	var whole meter.Billing
	var retired []meter.Told
	for id := range p.answered.all {
		state := p.parts[id].state
		if sh := state.Shares; sh != nil {
			for _, told := range sh.Told {
				if told.Born != 0 && int(told.Peer) < len(p.view.Members) && p.view.Members[told.Peer].Retired != 0 {
					retired = meter.MergeTold(retired, told, p.now)
				}
			}
		}
		var o meter.Outcome
		if state.Describe(&meter.Charge{Limit: p.limit(id), Op: meter.Read}, &o, p.now); o.Billing == nil {
			continue
		}
		for _, w := range o.Billing.Windows {
			w.Born += int64(id) // two regions' windows can begin in one microsecond
			whole.Windows = append(whole.Windows, w)
		}
		whole.Credits, whole.Overdrawn = append(whole.Credits, o.Billing.Credits...), whole.Overdrawn+o.Billing.Overdrawn
		st.Outcome.Unfiled, st.Outcome.Billing = st.Outcome.Unfiled || o.Unfiled, &whole
	}
	for _, r := range retired {
		st.Outcome.Billing, whole.Windows = &whole, append(whole.Windows, meter.Window{
			End: r.End, Born: r.Born + int64(r.Peer), Changed: r.Changed, Used: r.Used, Credit: r.Credit, Over: r.Over, Size: r.Size, Kept: r.Keep, InUse: r.InUse,
		})
	}
	slices.SortStableFunc(whole.Windows, func(a, b meter.Window) int { return cmp.Compare(a.End, b.End) })
}
