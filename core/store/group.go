package store

import "github.com/weir-limiter/weir/core/meter"

// Group is a set of charges that happen together or not at all.
type Group struct {
	// Charges are in the order to take them in: most specific key first. Two Takes
	// never share a key.
	Charges []Charge
	Peek    bool  // judge the charges and change nothing
	Began   int64 // the caller's clock when it asked; timeouts count from here

	Admitted bool  // every Take that is not a shadow fits
	Degraded bool  // answered without the shared store
	Now      int64 // the store's clock when it decided
	Err      error // if set, the results mean nothing
}

// Charge is one operation on one key, with its result.
type Charge struct {
	Key Key
	// Mark, of a Fair charge, names the key's mark on the counter. It has the first byte of Key, and
	// lies in the same partition. Two Fair charges of a group never share a Key.
	Mark Key
	meter.Charge
	Fallback Fallback
	Rule     string // whose counter it is, or Tickets
	Scope    Scope
	// Region is 1 plus the ID of the region that was charged, or 0 with one store. A charge that
	// amends another names it.
	Region uint8
	// Wider says that Limit has room for one more than the rule's, so that a cost of 0 is refused only past that.
	Wider bool

	Outcome meter.Outcome
	// OverShare says that only this instance's share refused the charge: the limit itself may have room.
	OverShare bool
	// State is the counter as a Backend's call left it. Its entries are shared: read only.
	State meter.State
	// MarkState is the same for the mark.
	MarkState *meter.State
	// ExactUntil is set if the backend showed only the front of a long log. The entry with this
	// expiry then stands for all the others, which end no later. A wait that ends before it is
	// exact, and any other may be too long.
	ExactUntil int64
}

// Scope says where a counter is kept if there are several regions.
type Scope uint8

// The scopes.
const (
	AtHome     Scope = iota // whole, in one region that its key picks
	Shared                  // in shares, if the limit is large enough
	EachRegion              // whole in each region
)

// Tickets is the Rule of the counters that record which tickets were settled. No rule can have this name.
const Tickets = "(tickets)"

// Fallback says what a charge does while the shared store fails.
type Fallback struct {
	Mode   FailureMode
	Factor float64 // under Local, an instance admits Factor/instances of the limit
	// Quota says that the limit's period is over a minute, so that going over it is not soon forgotten.
	Quota bool
	// Whole says that the counter is no allowance to share out: under Local, an instance goes by all of it.
	Whole bool
}

// FailureMode is a rule's on_store_failure.
type FailureMode uint8

// The failure modes. Fail passes the store's error on. Under the others, a charge that is no
// Take is kept, and sent when the store is back.
const (
	Fail FailureMode = iota
	Local
	Allow
	Deny
)

// Run applies the group to its counters, states[i] being that of Charges[i]. It
// is the one step that every store makes atomic. It reports whether the states
// need saving; if not, their entries were not written to.
func (g *Group) Run(states []*meter.State, now int64) (changed bool) {
	return g.RunFair(states, nil, now)
}

// RunFair is Run for any group. If it IsFair, marks[i] is the mark of Charges[i], or nil if that has none.
func (g *Group) RunFair(states, marks []*meter.State, now int64) (changed bool) {
	g.Admitted, g.Degraded, g.Now, g.Err = true, false, now, nil
	for i := range g.Charges {
		c := &g.Charges[i]
		if marks == nil { // spares a copy of the outcome
			c.Outcome = states[i].Judge(&c.Charge, now)
		} else {
			c.Outcome = states[i].JudgeFair(&c.Charge, marks[i], now)
		}
		if c.Outcome.Verdict != meter.Fits && !c.Shadow {
			g.Admitted = false
		}
	}
	for i := range g.Charges {
		c := &g.Charges[i]
		var mark *meter.State
		if marks != nil {
			mark = marks[i]
		}
		if g.Changes(c) {
			states[i].CommitFair(&c.Charge, &c.Outcome, mark, now)
			changed = true
		}
		states[i].DescribeFair(&c.Charge, &c.Outcome, mark, now)
	}
	return changed
}

// IsFair reports whether some charge of the group has a mark.
func (g *Group) IsFair() bool {
	for i := range g.Charges {
		if g.Charges[i].Fair {
			return true
		}
	}
	return false
}

// Marks returns what RunFair takes, with each mark as find gives it.
func (g *Group) Marks(find func(Key) *meter.State) []*meter.State {
	if !g.IsFair() {
		return nil
	}
	marks := make([]*meter.State, len(g.Charges))
	for i := range g.Charges {
		if c := &g.Charges[i]; c.Fair {
			marks[i] = find(c.Mark)
		}
	}
	return marks
}

// OnMark returns a charge that stands for c's mark, where a table wants one to keep a state by.
func (c *Charge) OnMark() Charge {
	return Charge{Key: c.Mark, Rule: c.Rule, Charge: meter.Charge{Limit: c.Limit.MarkLimit()}}
}

// Changes reports whether a charge of this group, once judged, alters its counter.
func (g *Group) Changes(c *Charge) bool {
	return g.Admitted && !g.Peek && c.Outcome.Verdict == meter.Fits && c.Op != meter.Read && (c.Op != meter.Take || c.Cost > 0 || c.Opens)
}

// Fail gives the group an error.
func (g *Group) Fail(err error) { g.Admitted, g.Degraded, g.Err = false, false, err }

// FailAll gives each group the same error.
func FailAll(groups []*Group, err error) {
	for _, g := range groups {
		g.Fail(err)
	}
}

// Undo returns the group that gives back the Takes and Owes that this one applied.
func (g *Group) Undo() *Group {
	back := &Group{Began: g.Began}
	for i := range g.Charges {
		if c := &g.Charges[i]; c.Spends() && g.Changes(c) {
			back.Charges = append(back.Charges, c.Undo())
		}
	}
	return back
}

// Undo returns the charge that gives back a Take or an Owe that was applied.
func (c *Charge) Undo() Charge {
	back := *c
	back.Op, back.Entry, back.Shadow, back.Opens = meter.Give, c.Outcome.Entry, false, false
	return back
}

// Seen reports whether State holds what a backend had.
func (c *Charge) Seen() bool { return c.State.At != 0 }
