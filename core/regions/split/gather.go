package split

import (
	"errors"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	// nearRounds is how many exchanges a cost that fits a base tries in its own region, before it gathers at home.
	nearRounds = 3
	maxRounds  = 10
	// patience is in store timeouts. A check starts no exchange after it.
	patience = 4
)

var errAway = errors.New("a region that holds part of the limit is out of reach")

// search is a step whose share had no room, or did not answer.
type search struct {
	*trip
	*step
	need   int64
	failed set
	// The store that last refused it, and what that showed.
	refusedAt int
	refusal   meter.Outcome
}

// gather decides a step with the help of the other regions.
func (t *trip) gather(st *step, failed set) {
	s := search{trip: t, step: st, need: max(st.Cost, 1), failed: failed, refusedAt: st.at, refusal: st.Outcome}
	s.run()
	t.judge(st)
}

func (s *search) run() {
	var p *picture
	near := s.at
	for round := 0; ; {
		if s.failed.has(near) {
			if near = s.nearest(s.failed); near < 0 {
				s.alone()
				return
			} else if p = nil; s.take(near, false) {
				return
			}
			continue
		}
		if p == nil {
			p = s.recall(&s.place, near)
		}
		if p != nil && s.conclude(p, near) {
			return
		} else if s.isLate(round, near) {
			s.giveUp(near)
			return
		}
		target := near
		if (round >= nearRounds || round > 0 && s.need > s.layout.low.Size || p != nil && s.roomIn(p, near) < s.need) && !s.failed.has(s.home) {
			target = s.home
		}
		round++
		if s.waited = true; s.peek {
			if p = s.readAll(s.ctx, s.place); p.answered.has(near) {
				s.look(p, near)
				return
			}
		} else {
			if p = s.borrow(s.ctx, &s.place, target, s.need, round > 1); target != near && p.answered.has(near) {
				s.remember(p, near)
			}
		}
		switch s.refusedAt = -1; {
		case errors.Is(p.parts[target].err, store.ErrBusy):
			s.giveUp(near)
			return
		case !p.answered.has(target):
			s.failed, p = s.failed|only(target), nil
		case p.layout.none != s.layout.none: // the flight was for a check under other numbers
			p = nil
		case p.roomAt(target) >= s.need && s.take(target, false):
			return
		}
	}
}

func (s *search) isLate(round, near int) bool {
	r := s.view.Regions[near]
	return round >= maxRounds || round > 0 && r != nil && s.options.Clock()-s.group.Began > patience*r.Fleet.Timeout().Microseconds()
}

// spentSince is what has been spent after the picture, in the region that last refused the step.
func (s *search) spentSince(p *picture) int64 {
	if !p.answered.has(s.refusedAt) {
		return 0
	}
	return s.refusal.Used - usage(&p.parts[s.refusedAt].told) + p.freed(s.refusedAt, s.age(p), false)
}

func (s *search) age(p *picture) int64 { return max(s.options.Clock()-p.heard, 0) }

func (s *search) roomIn(p *picture, near int) int64 {
	return p.roomFor(near, s.age(p), false) - s.spentSince(p)
}

// conclude decides the step if the picture shows that no exchange can help it, and reports whether it did.
func (s *search) conclude(p *picture, near int) bool {
	room := s.roomIn(p, near)
	if room >= s.need {
		return false
	}
	atHome := p.answered.has(s.home) && !s.failed.has(s.home)
	byCredit := atHome && max(room, 0)+p.balance() >= s.need
	// Overage is counted against the home's share, which is all that the others have not spent.
	past := s.Op == meter.Owe && atHome && p.roomIn(p.members()&^p.answered) == 0
	switch {
	case (byCredit || past) && !s.peek && min(p.roomIn(p.answered&^only(s.home)), room) > 0:
		return false // what is left of the allowance goes home first
	case past:
		s.owe(s.home, s.limit(s.home))
		return true
	case byCredit && s.take(s.home, true):
		return true
	case s.Op == meter.Owe:
		s.owe(near, s.whole)
		return true
	}
	s.refuse(p, room, near)
	return true
}

// look answers a step that spends nothing.
func (s *search) look(p *picture, near int) {
	room, credit := p.room(), int64(0)
	if p.answered.has(s.home) {
		credit = p.balance()
	}
	if s.Outcome, s.refusedAt = p.outcome(), -1; s.Op == meter.Take && max(room, 0)+credit < s.need {
		s.refuse(p, room, near)
	}
}

// take tries the step in one region, and reports whether that decided it.
func (s *search) take(region int, gathered bool) bool {
	c := s.chargeAt(s.step, region)
	c.Gathered = gathered
	switch g := s.call(region, c); {
	case errors.Is(g.Err, store.ErrBusy):
		s.giveUp(region)
		return true
	case g.Err != nil:
		s.failed |= only(region)
		return false
	}
	s.refusedAt, s.refusal = region, s.Outcome
	return s.Outcome.Verdict == meter.Fits
}

// call sends one charge for the step.
func (s *search) call(region int, c store.Charge) *store.Group {
	g := &store.Group{Began: s.options.Clock(), Peek: s.peek, Charges: []store.Charge{c}}
	if send(s.ctx, s.view, region, g); g.Err == nil {
		s.record(s.step, region, g, &g.Charges[0])
	} else {
		s.tellOnceKnown(s.step, region, g.Err)
	}
	return g
}

// asItIs is the step's own charge under that limit, for which the region's fleet answers in an outage.
func (s *search) asItIs(region int, l *meter.Limit) store.Charge {
	c := s.chargeAt(s.step, region)
	c.Charge, c.Fallback = s.Charge.Charge, s.Fallback
	c.Limit = l
	return c
}

// owe charges the step whether it fits or not. Under the whole limit, overage is judged by what the others have told.
func (s *search) owe(region int, l *meter.Limit) {
	if l == s.whole {
		s.markOverdraft(region)
	}
	c := s.asItIs(region, l)
	c.Op = meter.Owe
	if g := s.call(region, c); g.Err != nil {
		s.fail(g.Err, g.Degraded, s.step)
	}
}

func (s *search) giveUp(near int) {
	if s.Op == meter.Owe {
		s.owe(near, s.wholeOrShare(near))
	} else {
		s.fail(store.ErrBusy, false, s.step)
	}
}

func (s *search) wholeOrShare(region int) *meter.Limit {
	if s.whole.IsFixedWindow() {
		return s.whole
	}
	return s.limit(region)
}

// alone decides the step when no store answers, as an outage of one store would, from the region's share.
func (s *search) alone() {
	region := s.nearest(0)
	if g := s.call(region, s.asItIs(region, s.limit(region))); g.Err != nil {
		s.fail(g.Err, g.Degraded, s.step)
	} else if o := &s.Outcome; o.Verdict != meter.Fits {
		s.OverShare, o.Verdict, o.Wait = true, meter.Later, max(o.Wait, meter.Millisecond)
	}
}

// refuse answers a Take that the regions in reach have no room for.
func (s *search) refuse(p *picture, room int64, near int) {
	o, since, credit := p.outcome(), s.spentSince(p), p.balance()
	if s.refusedAt == s.home && s.refusal.Credit < o.Credit { // credit has been spent since
		o.Credit, credit = s.refusal.Credit, max(s.refusal.Credit, 0)
	}
	o.Verdict, o.Remaining, o.Used = meter.Later, max(room, 0)+credit, o.Used+since
	o.Wait = max(p.wait(near, s.need+since)-s.age(p), meter.Millisecond)
	s.Outcome, s.group.Now = o, max(s.group.Now, p.now)
	switch lost := p.lost() | s.failed; {
	case s.Wider && room == 0:
		s.Outcome.Verdict, s.Outcome.Wait = meter.Fits, 0
	case s.need > s.whole.Size+credit:
		s.Outcome.Verdict, s.Outcome.Wait = meter.Never, 0
	case lost != 0 && max(room+p.roomIn(p.lost()), 0)+credit >= s.need:
		s.fallBack(near)
	case max(room+p.roomIn(p.forfeited()), 0)+credit >= s.need:
		s.OverShare, s.group.Degraded = true, true
	}
}

// fallBack follows on_store_failure for a Take that a region out of reach may have room for.
func (s *search) fallBack(near int) {
	refusal, admitted := s.Outcome, s.Fallback.Mode == store.Allow
	s.group.Degraded = true
	if s.Fallback.Mode == store.Fail || s.Fallback.Mode == store.Deny {
		s.fail(errAway, true, s.step)
		return
	} else if extra := int64((s.Fallback.Factor - 1) * 1000); !admitted && extra > 0 {
		// What the factor adds to the region's base is a counter of its own.
		c := s.asItIs(near, new(s.layout.low.Scaled(extra, 1000)))
		c.Key[len(c.Key)-1]++
		c.Limit.Share, c.Limit.Retain, c.Opens, c.Fallback = meter.Share{}, 0, false, store.Fallback{}
		g := &store.Group{Began: s.options.Clock(), Peek: s.peek, Charges: []store.Charge{c}}
		send(s.ctx, s.view, near, g)
		if o := &g.Charges[0].Outcome; g.Err == nil && o.Verdict == meter.Later {
			refusal.Wait = min(refusal.Wait, o.Wait)
		}
		admitted = g.Err == nil && g.Charges[0].Outcome.Verdict == meter.Fits
	}
	if s.Outcome, s.OverShare = refusal, !admitted; !admitted {
		return
	}
	if s.Outcome.Verdict, s.Outcome.Wait = meter.Fits, 0; s.lasting {
		s.owe(near, s.wholeOrShare(near))
	}
}
