package outage

import (
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// WindowDebt is what one window of a billed counter is owed, or with no End a reset. Unlike
// other debts it does not lapse, and no reset cancels it. Its JSON is a stored format.
type WindowDebt struct {
	End    int64       `json:"end,omitempty"`
	Amount int64       `json:"amount,omitempty"` // charges less refunds
	Limit  meter.Limit `json:"limit"`
}

// windowDebts are in the order to pay them in.
type windowDebts []WindowDebt

func (ws *windowDebts) addCharge(c *store.Charge) {
	switch {
	case c.Op == meter.Reset:
		ws.add(WindowDebt{Limit: *c.Limit})
	case c.Op != meter.Give:
		ws.add(WindowDebt{c.Outcome.Entry, c.Cost, *c.Limit})
	case c.Entry > 0:
		ws.add(WindowDebt{c.Entry, -c.Cost, *c.Limit})
	}
}

// add sums what a window is owed between two resets. Past maxEntries, it lets resets go.
func (ws *windowDebts) add(w WindowDebt) {
	for i := len(*ws) - 1; i >= 0 && (*ws)[i].End != 0; i-- {
		if held := &(*ws)[i]; held.End == w.End {
			held.Amount = min(max(held.Amount+w.Amount, -meter.MaxSpent), meter.MaxSpent)
			return
		}
	}
	if n := len(*ws); w.End != 0 || n == 0 || n < maxEntries && (*ws)[n-1].End != 0 {
		*ws = append(*ws, w)
	}
}

func (w WindowDebt) charge() meter.Charge {
	c := meter.Charge{Limit: &w.Limit, Op: meter.CatchUp, Cost: w.Amount, Entry: w.End}
	if w.End == 0 {
		c.Op = meter.Reset
	} else if w.Amount < 0 {
		c.Op, c.Cost = meter.Give, -w.Amount
	}
	return c
}

// sum is what they charge to the windows that end after that time.
func (ws windowDebts) sum(after int64) (sum int64) {
	for _, w := range ws {
		if w.End > after {
			sum += max(w.Amount, 0)
		}
	}
	return sum
}

// bills reports whether the charge's counter keeps usage, or was last seen with credit.
func (s *shares) bills(c *store.Charge, now int64) bool {
	return c.Limit.Bills() || c.Limit.IsFixedWindow() && s.seen.State(c, now).Billing != nil
}

// mayHoldCredit reports whether a quota could have credit that this instance knows nothing of.
func (s *shares) mayHoldCredit(c *store.Charge, now int64) bool {
	return c.Limit.IsFixedWindow() && (c.Fallback.Quota || c.Limit.Prepaid) && s.seen.State(c, now).At == 0
}

// noteWindow names the window that a billed charge belongs to, whatever its share made of it.
func noteWindow(c *store.Charge, now int64) {
	if c.Outcome.Billed = true; c.Spends() {
		c.Outcome.Entry = entryOf(c, now)
	}
}

// entryOf is the expiry of the entry that a ledger adds the charge to.
func entryOf(c *store.Charge, now int64) int64 {
	if c.Op == meter.Owe && c.Entry > 0 {
		return c.Entry
	}
	return c.Limit.Expiry(now)
}

// shareCredit gives the share's counter num/den of each credit last seen, less what it has spent
// of that. Credit does not come back with a new window, so the kernel must count it here too.
func (s *shares) shareCredit(c *store.Charge, shown *meter.Billing, num, den, now int64) {
	if shown == nil || len(shown.Credits) == 0 {
		return
	}
	s.table.Update(c, now, func(local meter.State) meter.State {
		var left, shared int64
		credits := slices.Clone(shown.Credits)
		for i := range credits {
			k := &credits[i]
			left += k.Spendable(now)
			k.Amount = left/den*num + left%den*num/den - shared // of the running sum, so that rounding loses least
			k.Left, k.Forget, shared = k.Amount, now+meter.CreditMemory, shared+k.Amount
			if held := local.Billing.Credit(k.ID); held != nil {
				k.Left = min(k.Left, held.Left)
			}
		}
		if local.Billing == nil {
			local.Billing = &meter.Billing{}
		}
		local.Billing.Credits = credits
		return local
	})
}

// renewCredit forgets what the shares have spent of credits that the store has just shown exactly.
// A balance has no window's end that would do so.
func (s *shares) renewCredit(g *store.Group) {
	for i := range g.Charges {
		if c := &g.Charges[i]; c.Outcome.Credit > 0 && s.table.Holds(c.Key, g.Now) {
			s.table.Update(c, g.Now, func(local meter.State) meter.State {
				local.Billing = nil
				return local
			})
		}
	}
}
