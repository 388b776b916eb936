package limiter

import (
	"context"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// maxRounds bounds the rebooking of a request. One round is usual.
const maxRounds = 32

// alignment is a request under several queues, on its way to one turn in all of them.
type alignment struct {
	d        *Decision
	bookings []booking
	patience int64 // the longest of the queues': one that waits for another is not what holds the request
}

type booking struct {
	*store.Charge
	turn  int64        // on the store's clock
	again *store.Group // the new booking, in a round that moves this one
}

// alignTurns gives each admitted request the same turn in all its queues, or refuses it. Each queue
// has booked its first free turn. In rounds, all but the latest are given back and booked again, no
// earlier than that. The keys need not share a partition, and other requests fill the gaps.
func (e *Engine) alignTurns(ctx context.Context, decisions ...*Decision) {
	var pending []*alignment
	for _, d := range decisions {
		if len(d.group.Charges) > 1 {
			if a := newAlignment(d); a != nil {
				pending = append(pending, a)
			}
		}
	}
	if len(pending) == 0 {
		return
	}
	for round := 0; len(pending) > 0; round++ {
		var gives, takes []*store.Group
		pending = slices.DeleteFunc(pending, func(a *alignment) bool {
			if a.agreed() {
				return true
			}
			if round == maxRounds {
				e.abandon(a)
				a.d.group.Fail(store.ErrBusy)
				return true
			}
			gives, takes = a.appendMoves(gives, takes)
			return false
		})
		e.applyAndShortenWaits(context.WithoutCancel(ctx), gives, decisions)
		e.applyAndShortenWaits(ctx, takes, decisions)
		pending = slices.DeleteFunc(pending, func(a *alignment) bool {
			booked := a.readMoves()
			if !booked {
				e.abandon(a)
			}
			return !booked
		})
	}
}

// applyAndShortenWaits calls the store, and takes the time that this took off the waits that were already known.
func (e *Engine) applyAndShortenWaits(ctx context.Context, groups []*store.Group, waiting []*Decision) {
	if len(groups) == 0 {
		return
	}
	began := e.options.Clock()
	for _, g := range groups {
		g.Began = began
	}
	e.options.Store.Apply(ctx, groups)
	took := max(e.options.Clock()-began, 0)
	for _, d := range waiting {
		for i := range d.group.Charges {
			if o := &d.group.Charges[i].Outcome; o.Verdict == meter.Fits {
				o.Wait = max(o.Wait-took, 0)
			}
		}
	}
}

// newAlignment returns nil unless the request waits, and is in several queues.
func newAlignment(d *Decision) *alignment {
	g, queues, waits := &d.group, 0, false
	for i := range g.Charges {
		if c := &g.Charges[i]; d.inQueue(c) {
			queues, waits = queues+1, waits || c.Outcome.Wait > 0
		}
	}
	if queues < 2 || !waits {
		return nil
	}
	a := &alignment{d: d}
	for i := range g.Charges {
		if c := &g.Charges[i]; d.inQueue(c) {
			a.bookings, a.patience = append(a.bookings, booking{Charge: c, turn: g.Now + c.Outcome.Wait}), max(a.patience, c.MaxWait)
		}
	}
	return a
}

// inQueue reports whether the charge took a place in a queue that the request must keep to.
func (d *Decision) inQueue(c *store.Charge) bool {
	return c.MaxWait > 0 && !c.Shadow && d.group.Changes(c)
}

// latest is the turn that the others must move to, or 0 if that has come.
func (a *alignment) latest() (turn int64) {
	for _, b := range a.bookings {
		if b.Outcome.Wait > 0 {
			turn = max(turn, b.turn)
		}
	}
	return turn
}

func (a *alignment) agreed() bool {
	latest := a.latest()
	return !slices.ContainsFunc(a.bookings, func(b booking) bool { return b.turn < latest })
}

// appendMoves has a group for each key, so that each turn is told by its own store's clock.
func (a *alignment) appendMoves(gives, takes []*store.Group) (_, _ []*store.Group) {
	latest := a.latest()
	for i := range a.bookings {
		b := &a.bookings[i]
		if b.again = nil; b.turn < latest {
			take := store.Charge{Key: b.Key, Mark: b.Mark, Charge: b.Charge.Charge, Fallback: b.Fallback, Rule: b.Rule, Scope: b.Scope}
			take.Entry, take.MaxWait = latest, a.patience
			b.again = &store.Group{Charges: []store.Charge{take}}
			gives, takes = append(gives, &store.Group{Charges: []store.Charge{b.Undo()}}), append(takes, b.again)
		}
	}
	return gives, takes
}

// readMoves copies the new bookings into the request's group, and reports whether all were made.
func (a *alignment) readMoves() (booked bool) {
	g := &a.d.group
	booked = true
	for i := range a.bookings {
		b := &a.bookings[i]
		if b.again == nil {
			continue
		}
		moved := &b.again.Charges[0]
		b.Entry, b.Outcome, b.OverShare, b.Region = moved.Entry, moved.Outcome, moved.OverShare, moved.Region
		g.Degraded = g.Degraded || b.again.Degraded
		b.turn, booked = b.again.Now+b.Outcome.Wait, booked && b.again.Admitted
		if b.again.Err != nil {
			b.Outcome.Verdict, g.Err = meter.Later, b.again.Err
		}
	}
	return booked
}

// abandon gives back all that the request still has, and marks it refused.
func (e *Engine) abandon(a *alignment) {
	var back []store.Charge
	g := &a.d.group
	for i := range g.Charges {
		if c := &g.Charges[i]; g.Changes(c) {
			back = append(back, c.Undo())
		}
	}
	g.Admitted = false
	e.giveBack(back)
}
