// Package seen is the one table of counters as the store last showed them. A flood is
// refused from it without a call, and an outage starts from it.
package seen

import (
	"sync/atomic"

	"github.com/weir-limiter/weir/core/counters"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// Table is safe for concurrent use.
type Table struct {
	clock  func() int64
	states *counters.Table
	offset atomic.Int64 // the store's clock less ours
	refusals
}

// New returns a table of at most maxKeys. The clock is the one that Group.Began is read from.
func New(maxKeys int, clock func() int64) *Table {
	return &Table{clock: clock, states: counters.NewCache(maxKeys)}
}

// StoreTime is the store's clock, as near as its replies have shown.
func (t *Table) StoreTime() int64 { return t.clock() + t.offset.Load() }

// State returns the charge's counter as last seen. Its entries are shared: read only.
func (t *Table) State(c *store.Charge, now int64) meter.State { return t.states.Read(c.Key, now) }

// Left is how much the charge may take of its counter as last seen, by the clock of Group.Began.
func (t *Table) Left(c *store.Charge, began int64) int64 {
	now := began + t.offset.Load()
	state := t.states.Read(c.Key, now)
	state.Advance(c.Limit, now)
	return c.Room() - state.Used(c.Limit)
}

// mark returns a copy of the charge's mark as last seen, or nil if it has none.
func (t *Table) mark(c *store.Charge, now int64) *meter.State {
	if !c.Fair {
		return nil
	}
	return new(t.states.Read(c.Mark, now))
}

// Forget drops the charge's counter.
func (t *Table) Forget(c *store.Charge, now int64) {
	t.states.Update(c, now, func(meter.State) meter.State { return meter.State{} })
}

// Record takes in what the store said to a group.
func (t *Table) Record(g *store.Group) {
	if g.Err == nil {
		t.followClock(g)
	}
	for i := range g.Charges {
		c := &g.Charges[i]
		latest := t.noteReply(g, c)
		if g.Err != nil || !c.Seen() {
			continue
		}
		if mark := c.MarkState; mark != nil && mark.At != 0 {
			t.states.Update(new(c.OnMark()), g.Now, func(held meter.State) meter.State {
				if held.At > mark.At && !latest {
					return held
				}
				return *mark
			})
		}
		t.states.Update(c, g.Now, func(held meter.State) meter.State {
			overtaken := held.At > c.State.At || held.At == c.State.At && held.Used(c.Limit) > c.State.Used(c.Limit)
			if overtaken && !latest {
				return held
			}
			return c.State
		})
	}
}

// followClock moves the offset only as far as the reply proves: the store decided at
// some moment between the asking and now. A slow call thus never puts the local
// counters' clock forward, which would refill them.
func (t *Table) followClock(g *store.Group) {
	const tolerance = 10 * meter.Millisecond // spares most requests a look at the clock
	offset, most := t.offset.Load(), g.Now-g.Began
	if offset > most+tolerance {
		t.offset.Store(most)
	} else if offset < most-tolerance {
		if least := g.Now - t.clock(); offset < least {
			t.offset.Store(least)
		}
	}
}
