package meter

import "slices"

// Share makes a Limit one region's part of a larger one: see package split. Its Size is then the
// region's base, and a bucket refills its share once in each Period. Its JSON is a stored format.
type Share struct {
	Whole int64 // the size of the whole limit, or 0 if this is no share
	Terms int64 // over 1; it changes with the whole size, and with the regions that share it
	Wary  bool  // a counter that has no Shares is not settled either
	Away  int64 `json:"-"` // set by the kernels: the part of the whole that is not here
}

// Shares is what one region's counter knows of the others. It is replaced, never changed.
type Shares struct {
	Self  uint8
	Terms int64 // under which no region was last known to be in debt
	Until int64 // nothing in it matters after this
	Loans []Loan
	Told  []Told
}

// unsettled is the Terms of a counter that has heard of more than one.
const unsettled = 1

// Loan is a part of a limit that one region lets another use. Both keep a copy, whose numbers
// only grow: the owner raises Lent and Until, and the borrower Back.
type Loan struct {
	Owner, Borrower uint8
	Born, Until     int64 // of a window's loan, both are the window's end
	Lent, Back      int64
}

// Told is what another region's counter held at one moment.
type Told struct {
	Peer          uint8
	At, Keep      int64 // when it was so, and until when it is wanted
	End, InUse    int64 // when a window ends or a bucket is whole, and how much was in use
	Born, Changed int64 // these and the next four are those of its Window, if it had one
	Used, Credit  int64
	Over, Size    int64
	Balance       int64 // of its credits
}

// Move is what an Exchange brings to a counter, and asks of it. It can be repeated.
type Move struct {
	Self  uint8
	Loans []Loan
	Told  []Told
	// Settle says that no region is in debt under the limit's terms, or none can pay.
	Settle bool
	// Mark begins an overdraft of the window that ends at Entry, and Price ends it: see overdraft.go.
	Mark, Price bool
	// Forgive, in their place, lowers that window's overage by up to Cost, as far as loans have paid the counter's debt.
	Forgive bool

	// Lend hands up to Cost unspent units to the region To, and renews its loan. A window's
	// loan ends at Entry. Ahead adds a fair part of the rest, given that To has Room left.
	// The counter keeps as many as it has in use, up to Keep.
	Lend, Ahead bool
	To          uint8
	Room, Keep  int64
}

const (
	// LoanSpan is how long a bucket's loan lasts, beside twice the bucket's refill time.
	LoanSpan = 60 * Second
	// loanMemory keeps what was given back of a bucket's loan, for as long as another clock may think that it runs.
	loanMemory = 5 * Second
	// maxTold bounds the figures of closed windows that nobody files.
	maxTold = 64
)

// Out is what the borrower has of it.
func (n *Loan) Out() int64 { return n.Lent - n.Back }

// UsableUntil is one refill time before the end of a bucket's loan, so that it returns full without a message.
func (n *Loan) UsableUntil(l *Limit) int64 {
	if l.Kernel == BucketKernel {
		return n.Until - l.Period
	}
	return n.Until
}

func (n *Loan) keptUntil() int64 {
	if n.Born == n.Until {
		return n.Until
	}
	return n.Until + loanMemory
}

// MergeLoan adds a copy of a loan to the list, which it may write to.
func MergeLoan(loans []Loan, n Loan) []Loan {
	for i := range loans {
		if had := &loans[i]; had.Owner == n.Owner && had.Borrower == n.Borrower && had.Born == n.Born {
			had.Until, had.Lent, had.Back = max(had.Until, n.Until), max(had.Lent, n.Lent), max(had.Back, n.Back)
			return loans
		}
	}
	return append(loans, n)
}

// MergeTold adds a figure to the list, which it may write to. Of each region, it keeps the
// latest, and the last of each closed window that kept usage.
func MergeTold(list []Told, t Told, now int64) []Told {
	rival := func(had Told) bool { return had.Peer == t.Peer && (had.End == t.End || had.End > now || had.Born == 0) }
	if slices.ContainsFunc(list, func(had Told) bool { return rival(had) && had.At > t.At }) {
		return list
	}
	list = append(slices.DeleteFunc(list, rival), t)
	return list[max(len(list)-maxTold, 0):]
}

// net is what the loans add to the base.
func (sh *Shares) net(l *Limit, now int64) (net int64) {
	for i := range sh.Loans {
		if n := &sh.Loans[i]; n.Owner == sh.Self && now < n.Until {
			net -= n.Out()
		} else if n.Borrower == sh.Self && now < n.UsableUntil(l) {
			net += n.Out()
		}
	}
	return net
}

// elsewhere is what the other regions have told of the window that closed then, or with 0 of the open one.
func (sh *Shares) elsewhere(closed, now int64) (inUse int64) {
	for i := range sh.Told {
		if t := &sh.Told[i]; t.End == closed || closed == 0 && t.End > now {
			inUse += t.InUse
		}
	}
	return inUse
}

func (sh *Shares) keptUntil() int64 {
	if sh == nil {
		return 0
	}
	return sh.Until
}

// Unsettled reports whether some region may have spent more than it holds under the limit's terms.
// The counter then takes nothing until a Move has settled it.
func (s *State) Unsettled(l *Limit, now int64) bool {
	if s.Shares.keptUntil() <= now {
		return l.Share.Wary
	}
	return l.Share.Whole > 0 && s.Shares.Terms != l.Share.Terms
}

// Held returns the limit as this counter holds it now, which is no share any more.
func (s *State) Held(l *Limit, now int64) Limit { return s.held(&Charge{Limit: l}, now) }

// held gives a share its loans. A window that is not split, and a charge that no share admitted,
// go by the whole less what the other regions have told.
func (s *State) held(c *Charge, now int64) Limit {
	l, sh := *c.Limit, s.Shares
	if sh.keptUntil() <= now {
		sh = &Shares{}
	}
	var closed int64
	if c.Op == Owe && c.Entry <= now {
		closed = c.Entry
	}
	whole, size := max(l.Share.Whole, l.Size), l.Size
	if l.Kernel == LedgerKernel && (l.Share.Whole == 0 || c.Op == CatchUp || closed > 0) {
		size = whole - sh.elsewhere(closed, now)
	} else if l.Share.Whole > 0 {
		size += sh.net(&l, now)
	}
	if l.Size = min(max(size, 0), whole); l.Kernel == BucketKernel && l.Share.Whole > 0 {
		l.Count = max(l.Size, 1)
	}
	l.Share = Share{Away: whole - l.Size}
	return l
}

func (s *State) isShared(l *Limit) bool { return s.Shares != nil || l.Share.Whole > 0 }

// onShare runs a step of the kernels on the limit that the counter holds, with the Shares out of its sight.
func (s *State) onShare(c *Charge, now int64, step func(*Charge)) {
	held, sh := *c, s.Shares
	held.Limit = new(s.held(c, now))
	s.Shares = nil
	step(&held)
	s.Shares = sh
}

// judgeShare lets a Take on a share have only the share's own room: credit waits until all shares are Gathered.
func (s *State) judgeShare(c *Charge, now int64) (o Outcome) {
	if s.Shares.keptUntil() <= now {
		s.Shares = nil
	}
	l, need, doubtful := c.Limit, max(c.Cost, 1), s.Unsettled(c.Limit, now)
	s.onShare(c, now, func(held *Charge) {
		o = s.Judge(held, now)
		short := c.Op == Take && l.Share.Whole > 0 && !c.Gathered && (doubtful || s.Used(l)+need > held.Limit.Size)
		if short && o.Verdict == Fits || o.Verdict == Never && need <= max(l.Share.Whole, l.Size)-c.Kept() {
			if o = (Outcome{Verdict: Later, Wait: l.Period}); l.Kernel == LedgerKernel {
				o.Wait = l.untilRenewal(s.expiry(l, now)-now, now)
			}
		}
	})
	return o
}

func (s *State) commitShare(c *Charge, o *Outcome, now int64) {
	if c.Op == Exchange {
		s.exchange(c, now)
		return
	}
	s.onShare(c, now, func(held *Charge) { s.Commit(held, o, now) })
	switch {
	case s.Shares == nil:
	case c.Limit.Kernel == BucketKernel && c.Limit.Share.Whole == 0: // the bucket is no longer split
		s.Shares = nil
	case c.Op == Reset && slices.ContainsFunc(s.Shares.Loans, isMark):
		sh := s.Shares.clone()
		sh.Loans = slices.DeleteFunc(sh.Loans, isMark)
		s.Shares = sh.pruned(now)
	case c.Op == Filed:
		sh := s.Shares.clone()
		sh.Told = slices.DeleteFunc(sh.Told, func(t Told) bool { return t.End == c.Entry })
		s.Shares = sh.pruned(now)
	}
}

func (s *State) describeShare(c *Charge, o *Outcome, now int64) {
	s.onShare(c, now, func(held *Charge) { s.Describe(held, o, now) })
}

func (sh *Shares) clone() *Shares {
	clone := *sh
	clone.Loans, clone.Told = slices.Clone(sh.Loans), slices.Clone(sh.Told)
	return &clone
}

// pruned drops what no longer matters, and returns nil if that is all.
func (sh *Shares) pruned(now int64) *Shares {
	sh.Loans = slices.DeleteFunc(sh.Loans, func(n Loan) bool { return n.keptUntil() <= now })
	sh.Told = slices.DeleteFunc(sh.Told, func(t Told) bool { return t.Keep <= now })
	sh.Until = 0
	for i := range sh.Loans {
		sh.Until = max(sh.Until, sh.Loans[i].keptUntil())
	}
	for i := range sh.Told {
		sh.Until = max(sh.Until, sh.Told[i].Keep)
	}
	if sh.Until == 0 {
		return nil
	}
	return sh
}
