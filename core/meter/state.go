package meter

import "slices"

// State is one counter. The zero value is a whole one. It holds amounts, not
// shares of a limit, so it stays true when a rule's numbers change.
type State struct {
	Spent int64 // tokens out of a bucket
	At    int64 // a bucket refills from here; a ledger was last charged here. It does not follow a clock back.
	Carry int64 // earned before At, in 1/Period of a token
	// Ledger is a ledger's entries, or a bucket's leases or booked turns.
	Ledger
}

// Advance brings the counter up to now.
func (s *State) Advance(l *Limit, now int64) {
	now = max(now, s.At)
	if l.Kernel == BucketKernel {
		s.refill(l, now)
		return
	}
	s.expire(now)
	if s.Billing != nil && s.Billing.keptUntil() <= now { // so that it does not matter when a store deletes it
		s.Billing = nil
	}
	s.renew(l, now)
	s.At = now
}

// Judge advances the counter and says whether the charge fits. It spends nothing
// and never writes to the entries.
func (s *State) Judge(c *Charge, now int64) Outcome {
	if s.isShared(c.Limit) {
		return s.judgeShare(c, now)
	}
	l, charged := c.Limit, s.At
	s.Advance(l, now)
	if c.Op.LacksLimit() && s.Sum > 0 && l.Kernel == LedgerKernel { // these may not know the day of renewal, which the next check must still see pass
		s.At = charged
	}
	if c.Op != Take {
		return Outcome{}
	}
	room := c.Room()
	level := room - max(c.Cost, 1)
	switch {
	case s.Billing != nil && s.Sum > level && c.Spare == 0:
		return s.judgeWithCredit(c, now)
	case room == 0:
		return Outcome{Verdict: Never}
	case l.Queues():
		return s.judgeTurn(c, now)
	case s.Used(l) <= level:
		return Outcome{}
	case l.Kernel == LedgerKernel:
		return Outcome{Verdict: Later, Wait: l.untilRenewal(s.freedAt(s.Sum-level)-now, now)}
	}
	return judgeWait(c, s.freeAt(l, level)-now, s.Sum)
}

// Commit carries out a charge that Judge found to fit, at the same now.
func (s *State) Commit(c *Charge, o *Outcome, now int64) {
	if s.isShared(c.Limit) || c.Op == Exchange {
		s.commitShare(c, o, now)
		return
	}
	now, s.Fair = max(now, s.At), nil
	switch {
	case c.Limit.Queues():
		s.commitQueue(c, o, now)
	case c.Limit.Kernel == BucketKernel:
		s.commitBucket(c, o, now)
	case s.Billing != nil || c.StartsBilling():
		s.commitBilled(c, o, now)
	default:
		s.commitLedger(c, o, now)
	}
}

func (s *State) commitBucket(c *Charge, o *Outcome, now int64) {
	l := c.Limit
	switch c.Op {
	case Take:
		s.Spent += c.Cost
	case Give:
		s.remove(c.Entry, 1)
		s.unspend(l, c.Cost, now)
	case Owe:
		s.Spent = min(s.Spent+c.Cost, MaxSpent)
	case CatchUp:
		s.Spent = max(s.Spent, min(s.Spent+c.Cost, l.Size))
	case Reset:
		if !l.Leased {
			s.Ledger = Ledger{}
		}
		s.unspend(l, s.Spent, now)
	case Lease:
		o.Granted = max(0, min(c.Cost, l.Size-s.Spent, c.Extra-s.Sum))
		o.Entry = now + LeaseLife
		s.Spent += o.Granted
		s.add(o.Entry, o.Granted)
	case Release:
		s.unspend(l, min(s.remove(c.Entry, c.Cost), c.Extra), now)
	}
}

func (s *State) commitLedger(c *Charge, o *Outcome, now int64) {
	switch {
	case !c.Op.counts() && c.Op != Reset: // the counter has no Billing to change
	case c.Op == Give:
		o.Granted = s.remove(c.Entry, c.Cost)
	case c.Op == Reset:
		s.Ledger = Ledger{}
	case c.Op != Take && c.Entry > now:
		o.Entry = c.Entry
		s.add(o.Entry, c.Cost)
	case c.Op == Take || c.Op == Owe:
		o.Entry = s.expiry(c.Limit, now)
		s.add(o.Entry, c.Cost)
	}
}

// Describe fills in what the counter holds now.
func (s *State) Describe(c *Charge, o *Outcome, now int64) {
	if s.isShared(c.Limit) {
		s.describeShare(c, o, now)
		return
	}
	l := c.Limit
	o.Used = s.Used(l)
	o.Remaining = max(0, l.Size-c.Kept()-o.Used)
	if l.Even && o.Used > 0 {
		o.Remaining = 0
	}
	if l.Queues() && s.Sum > 0 {
		o.Remaining = max(o.Remaining, s.spare(c, max(now, s.At)))
	}
	o.Reset = 0
	if o.Used > 0 {
		o.Reset = l.untilRenewal(s.WholeAt(l)-now, now)
	}
	if s.Billing != nil {
		s.describeBilling(c, o, max(now, s.At))
	}
}

// Used is how much of the limit's size is in use.
func (s *State) Used(l *Limit) int64 {
	if l.Kernel == BucketKernel {
		return s.Spent
	}
	return s.Sum
}

// KeptUntil is when the counter, left alone, may be forgotten.
func (s *State) KeptUntil(l *Limit) int64 {
	return max(s.WholeAt(l), s.Billing.keptUntil(), s.Shares.keptUntil())
}

// WholeAt is when all of the limit's size is free again, if the counter is left alone.
func (s *State) WholeAt(l *Limit) int64 {
	if l.Kernel == BucketKernel {
		return s.freeAt(l, 0)
	}
	return max(s.At, s.lastExpiry())
}

// Clone returns a copy that shares no entries.
func (s *State) Clone() State {
	clone := *s
	clone.Entries, clone.Billing = slices.Clone(s.Entries), s.Billing.Clone()
	return clone
}

// Scaled returns the counter with its amounts multiplied by num/den, rounded down.
// A bucket's leases and turns are left out.
func (s *State) Scaled(l *Limit, num, den int64) State {
	scaled := State{At: s.At}
	if l.Kernel == BucketKernel {
		scaled.Spent, _ = mulDiv(s.Spent, num, den)
		return scaled
	}
	var sum int64
	for _, e := range s.Entries {
		sum += e.Amount
		total, _ := mulDiv(sum, num, den)
		scaled.add(e.Expiry, total-scaled.Sum)
	}
	return scaled
}
