package meter

// exchange carries out a Move on a counter that has been advanced to now.
func (s *State) exchange(c *Charge, now int64) {
	l, m := c.Limit, c.Move
	before, doubtful := s.Held(l, now), s.Unsettled(l, now)
	sh := &Shares{Self: m.Self, Terms: l.Share.Terms}
	if s.Shares != nil {
		sh = s.Shares.clone()
	}
	if m.Settle {
		sh.Terms = l.Share.Terms
	} else if doubtful || sh.Terms != l.Share.Terms {
		sh.Terms = unsettled
	}
	for _, n := range m.Loans {
		if now < n.Until && (n.Owner == sh.Self || n.Borrower == sh.Self) {
			sh.Loans = MergeLoan(sh.Loans, n)
		}
	}
	for _, t := range m.Told {
		sh.Told = MergeTold(sh.Told, t, now)
	}
	if m.Lend {
		sh.lend(c, s.Used(l), now)
	}
	if (m.Mark || m.Price || m.Forgive) && l.Kernel == LedgerKernel && now < c.Entry {
		s.overdraft(sh, c, now)
	}
	s.Shares, s.Fair = sh.pruned(now), nil

	// The gap between At and now is part of a token, which a higher rate must not turn into several.
	if after := s.Held(l, now); after.Count > before.Count && s.At < now {
		gap, _ := mulDiv(now-s.At, before.Count, after.Count)
		s.At, s.Carry = now-gap, 0
	}
}

// lend first gives back what the other region lent. A bucket then lends only its own base, since
// what it has borrowed may end sooner, and gives the rest back to its owners.
func (sh *Shares) lend(c *Charge, used, now int64) {
	l, m := c.Limit, c.Move
	bucket := l.Kernel == BucketKernel
	room, base, idle := l.Size+sh.net(l, now)-used, l.Size, int64(0)
	var loan *Loan
	for i := range sh.Loans {
		switch n := &sh.Loans[i]; {
		case now >= n.Until:
		case n.Owner == sh.Self:
			if base -= n.Out(); n.Borrower == m.To && (bucket || n.Born == c.Entry) {
				loan = n
			}
		case now >= n.UsableUntil(l):
			idle += n.Out()
		}
	}
	sh.giveBack(room+idle, func(n *Loan) bool { return now < n.Until && now >= n.UsableUntil(l) })

	amount := c.Cost
	switch {
	case !m.Ahead:
	case used > 0:
		amount = max(amount, max(room-m.Room, 0)/2)
	default: // half stays, for its own next checks and for the loss of the other region
		amount = max(amount, max(room+1, 0)/2)
	}
	rest := sh.giveBack(min(amount, room-min(used, m.Keep)), func(n *Loan) bool { return n.Owner == m.To && now < n.UsableUntil(l) })
	own, born, until := rest, c.Entry, c.Entry
	if bucket {
		own, born, until = min(rest, max(base, 0)), now, now+2*l.Period+LoanSpan
		sh.giveBack(rest-own, func(n *Loan) bool { return now < n.UsableUntil(l) })
	}
	if loan != nil {
		loan.Lent, loan.Until = loan.Lent+own, max(loan.Until, until)
	} else if own > 0 && now < until {
		sh.Loans = append(sh.Loans, Loan{Owner: sh.Self, Borrower: m.To, Born: born, Until: until, Lent: own})
	}
}

// giveBack returns up to amount of the borrowed loans that are wanted, and says what is left of it.
func (sh *Shares) giveBack(amount int64, wanted func(*Loan) bool) (rest int64) {
	rest = max(amount, 0)
	for i := range sh.Loans {
		if n := &sh.Loans[i]; n.Borrower == sh.Self && wanted(n) {
			part := min(rest, n.Out())
			n.Back, rest = n.Back+part, rest-part
		}
	}
	return rest
}
