package meter

import "slices"

// A region that cannot reach the others counts overage by what they last told, and so misses what
// they have spent since. It therefore marks where it stood. Once the regions have pooled their unspent
// units again, all the debt that it has run up since the mark is overage, and no more. A reset drops the mark.

// nobody is both ends of the Loan that stores a mark. Its Born is the limit's Terms, its Until the
// window's end, its Lent the window's overage then, and its Back the debt.
const nobody = 255

func isMark(n Loan) bool { return n.Owner == nobody }

// Overdraws reports whether the counter has a mark under the limit's terms.
func (s *State) Overdraws(l *Limit, now int64) bool {
	return s.Shares != nil && slices.ContainsFunc(s.Shares.Loans, func(n Loan) bool {
		return isMark(n) && n.Born == l.Share.Terms && now < n.Until
	})
}

// overdraft carries out a Move's Mark, Price and Forgive. A mark from under other terms prices nothing.
func (s *State) overdraft(sh *Shares, c *Charge, now int64) {
	l, w := c.Limit, &Window{}
	if s.Billing != nil {
		if i, found := s.Billing.find(c.Entry); found {
			w = &s.Billing.Windows[i]
		}
	}
	debt := max(s.Sum-max(l.Size+sh.net(l, now), 0), 0)
	if c.Move.Forgive {
		w.reprice(max(min(debt, w.Over), w.Over-c.Cost), now)
		return
	}
	mark := Loan{Owner: nobody, Borrower: nobody, Born: l.Share.Terms, Until: c.Entry, Lent: w.Over, Back: debt}
	for _, n := range sh.Loans {
		if isMark(n) && n.Born == mark.Born && n.Until == mark.Until {
			mark = n
		}
	}
	sh.Loans = slices.DeleteFunc(sh.Loans, isMark)
	if c.Move.Mark {
		sh.Loans = append(sh.Loans, mark)
	} else if sh.Terms == l.Share.Terms {
		w.reprice(min(max(mark.Lent+debt-mark.Back, 0), MaxSpent), now)
	}
}

func (w *Window) reprice(over, now int64) {
	if over != w.Over {
		w.Over, w.Changed = over, max(now, w.Changed+1)
	}
}
