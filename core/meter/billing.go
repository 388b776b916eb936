package meter

import (
	"cmp"
	"slices"
)

const (
	// Settling is how long a closed window must go unchanged before it may leave its counter.
	// Its tickets have usually expired by then.
	Settling = 15 * 60 * Second
	// Forever is the Until of a credit that does not expire, and the KeptUntil of its counter.
	Forever = 1<<53 - 1
	// recentWindows bounds the windows that are there only for late reports. A short period would have thousands.
	recentWindows = 4
)

// Billing is what the counter of a fixed window holds once it keeps usage or has been given
// credit. The ledger's entries go on counting the window's own allowance.
//
// A cost is spent from the allowance, then from the credits, and then past the limit. A
// refund undoes the latest spending first, as if the request had never come. Overage is counted
// as it is spent, so that no later limit, reset or day of renewal reprices it.
type Billing struct {
	Windows   []Window // in order of End
	Credits   []Credit // in order of Until
	Overdrawn int64    // what a Prepaid limit has spent beyond its credits; the next one pays it
}

// Window is the usage of one window. A closed one stays until it has been copied and Filed. A
// charge that comes later still starts another with the same End, and the two add up.
type Window struct {
	End     int64
	Born    int64 // tells it from another with the same End
	Changed int64 // grows with each change of its amounts
	Used    int64 // all that was charged, less refunds; negative if a refund came before its charge
	Credit  int64 // the part of Used that credits paid
	Over    int64 // the part of Used that neither they nor the limit then in force covered
	Size    int64 // the limit at its last check
	Noted   int64 // the highest number that a Note gave it
	Kept    int64 // until when its usage is wanted, or 0 if no rule kept it

	InUse       int64 // the ledger's sum at its last change, which includes other windows if the day of renewal has moved
	SinceCredit int64 // what has been spent since a credit last paid
}

// Settled reports whether the window is closed, and has long been left alone.
func (w *Window) Settled(now int64) bool { return now >= w.settlesAt() }

func (w *Window) settlesAt() int64 { return max(w.End, w.Changed) + Settling }

// Clone returns a copy that shares nothing.
func (b *Billing) Clone() *Billing {
	if b == nil {
		return nil
	}
	return &Billing{slices.Clone(b.Windows), slices.Clone(b.Credits), b.Overdrawn}
}

// HasUsage reports whether it holds usage that has not been filed.
func (b *Billing) HasUsage() bool {
	return b != nil && slices.ContainsFunc(b.Windows, func(w Window) bool { return w.Kept > 0 })
}

// StartsBilling reports whether the charge gives Billing to a counter that has none.
func (c *Charge) StartsBilling() bool {
	return c.Op == Grant || c.Op.counts() && c.Limit.Bills() && !c.Legacy
}

// judgeWithCredit judges a Take that the window's own allowance has no room for.
func (s *State) judgeWithCredit(c *Charge, now int64) Outcome {
	need, size := max(c.Cost, 1), max(c.Limit.Size-c.Kept(), 0)
	if need <= max(size-s.Sum, 0)+s.Billing.Balance(s.At) {
		return Outcome{}
	}
	left := s.Sum
	for _, e := range s.Entries {
		if left -= e.Amount; need <= max(size-left, 0)+s.Billing.Balance(e.Expiry) {
			return Outcome{Verdict: Later, Wait: c.Limit.untilRenewal(e.Expiry-now, now)}
		}
	}
	return Outcome{Verdict: Never}
}

func (s *State) commitBilled(c *Charge, o *Outcome, now int64) {
	if s.Billing == nil {
		s.startBilling(c.Limit, now)
	}
	b := s.Billing
	switch i, found := b.find(c.Entry); c.Op {
	case Take, Owe, CatchUp:
		// Where no usage is kept, a true cost whose window is forgotten counts now, as on a plain counter.
		if o.Entry = c.Entry; c.isCheck() || c.Op == Owe && !found && c.Entry <= now && c.Limit.Retain == 0 {
			o.Entry = s.expiry(c.Limit, now)
		}
		s.spend(b.open(o.Entry, c.Limit, now), c, now)
	case Give:
		if o.Granted = c.Cost; c.Entry > 0 {
			s.takeBack(b.open(c.Entry, c.Limit, now), c, now)
		}
	case Reset:
		s.Sum, s.Entries = 0, nil
		for i, _ = b.find(now + 1); i < len(b.Windows); i++ {
			b.Windows[i].InUse = 0
		}
	case Grant:
		o.Granted = b.grant(c, now)
	case Revoke:
		o.Granted = b.revoke(c.Extra, now)
	case Note:
		if found {
			b.Windows[i].Noted = max(b.Windows[i].Noted, c.Extra)
		}
	case Filed:
		if found && b.Windows[i].Changed == c.Extra {
			b.Windows = slices.Delete(b.Windows, i, i+1)
		}
	}
	b.forgetCredits(now)
	if b.forgetWindows(now); len(b.Credits) == 0 && b.Overdrawn == 0 && !b.HasUsage() {
		s.Billing = nil
	}
}

// startBilling begins the usage with what the open window has spent.
func (s *State) startBilling(l *Limit, now int64) {
	s.Billing = &Billing{}
	var inUse int64
	for _, e := range s.Entries {
		w := s.Billing.open(e.Expiry, l, now)
		w.Used, w.Over, w.InUse = e.Amount, Excess(e.Amount, inUse, l.Size), inUse+e.Amount
		inUse = w.InUse
	}
}

func (b *Billing) find(end int64) (int, bool) {
	return slices.BinarySearchFunc(b.Windows, end, func(w Window, end int64) int { return cmp.Compare(w.End, end) })
}

// open returns the window that ends then, for a change.
func (b *Billing) open(end int64, l *Limit, now int64) *Window {
	i, found := b.find(end)
	if !found {
		b.Windows = slices.Insert(b.Windows, i, Window{End: end, Born: now, Size: l.Size + l.Share.Away})
	}
	w := &b.Windows[i]
	if w.Changed = max(now, w.Changed+1); l.Retain > 0 {
		w.Kept = max(w.Kept, end+l.Retain)
	}
	return w
}

// Excess is the part of a cost that does not fit a limit of which so much is in use.
func Excess(cost, inUse, size int64) int64 { return max(cost-max(size-inUse, 0), 0) }

func (s *State) spend(w *Window, c *Charge, now int64) {
	b, inUse, cost := s.Billing, w.InUse, min(c.Cost, MaxSpent-w.Used)
	if w.End > now {
		inUse = s.Sum
	}
	if c.isCheck() && !c.Guessed {
		w.Size = c.Limit.Size + c.Limit.Share.Away
	}
	size := w.Size - c.Limit.Share.Away
	if c.Op == CatchUp { // the limit may have been raised since the last check that the store saw
		size = max(size, c.Limit.Size)
	}
	due := max(cost+min(w.Used-w.Credit, 0), 0) // a refund that came early has paid the rest
	beyond := Excess(due, inUse, size-c.Kept())
	paid := b.draw(beyond, now)
	if c.Limit.Prepaid {
		b.Overdrawn, paid = min(b.Overdrawn+beyond-paid, MaxSpent), beyond
	}
	if w.SinceCredit = min(w.SinceCredit+due, MaxSpent); paid > 0 {
		w.SinceCredit = beyond - paid
	}
	w.Used, w.Credit, w.InUse = w.Used+cost, w.Credit+paid, min(inUse+due-paid, MaxSpent)
	w.Over = min(w.Over+Excess(due-paid, inUse, size), MaxSpent)
	if w.End > now {
		s.add(w.End, due-paid)
	}
}

func (s *State) takeBack(w *Window, c *Charge, now int64) {
	cost := min(c.Cost, MaxSpent+w.Used)
	recent := min(cost, w.SinceCredit)
	credit := min(cost-recent, max(w.Credit, 0))
	s.Billing.putBack(credit, now)
	if unknown := cost - max(w.Used, 0); c.Limit.Prepaid && unknown > 0 { // its window may have left the counter
		credit += s.Billing.putBack(min(unknown, cost-credit), now)
	}
	w.Used, w.Credit, w.SinceCredit = w.Used-cost, w.Credit-credit, w.SinceCredit-recent
	w.Over, w.InUse = max(w.Over-(cost-credit), 0), max(w.InUse-(cost-credit), 0)
	s.remove(w.End, cost-credit)
}

func (b *Billing) forgetWindows(now int64) {
	kept, old := b.Windows[:0], len(b.Windows)-recentWindows
	for i, w := range b.Windows {
		if now < max(w.Kept, w.settlesAt()) && (w.Kept > 0 || i >= old || w.End > now) {
			kept = append(kept, w)
		}
	}
	b.Windows = kept
}

// keptUntil is when nothing in it matters any more.
func (b *Billing) keptUntil() (until int64) {
	if b == nil {
		return 0
	} else if b.Overdrawn > 0 {
		return Forever
	}
	for i := range b.Windows {
		until = max(until, b.Windows[i].Kept, b.Windows[i].settlesAt())
	}
	for _, c := range b.Credits {
		if until = max(until, c.Forget); c.Left > 0 {
			until = max(until, c.Until)
		}
	}
	return until
}

// describeBilling adds usage and credit to what a charge found.
func (s *State) describeBilling(c *Charge, o *Outcome, now int64) {
	b := s.Billing
	o.Billed, o.Credit, o.Unfiled = true, b.Balance(now)-b.Overdrawn, false
	o.Remaining += max(o.Credit+b.Overdrawn, 0)
	var used int64
	for i := range b.Windows {
		if w := &b.Windows[i]; w.End > now && !w.superseded(c.Limit, now) {
			used += w.Used
		} else if w.Kept > 0 && w.Settled(now) {
			o.Unfiled = true
		}
	}
	o.Used = max(o.Used, used)
	end := cmp.Or(o.Entry, s.expiry(c.Limit, now))
	if c.Op == Give {
		end = c.Entry
	}
	if i, found := b.find(end); found {
		o.Window = new(b.Windows[i])
	}
	if c.Op == Read || c.Op == Grant || c.Op == Revoke || c.Op == Reset {
		o.Billing = b.Clone()
		for i, _ := b.find(now + 1); i < len(b.Windows); i++ { // another window's part may have left the ledger
			o.Billing.Windows[i].InUse = min(b.Windows[i].InUse, s.Sum)
		}
	}
}
