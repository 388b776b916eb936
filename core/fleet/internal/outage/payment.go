package outage

import (
	"cmp"
	"context"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// PayDebts charges the store with what was admitted without it, in instalments of that many
// charges. A key that is used again is paid then, without waiting for this.
//
// Each instalment has a whole timeout. A call ends when its oldest group's time does, so
// a payment that had waited behind the others would fail the checks that share its call.
func (s *Stage) PayDebts(ctx context.Context, instalment int) {
	s.resolveDoubts(ctx)
	s.payOff(ctx, &s.debts, instalment)
}

// RetryWaiting is PayDebts for the debts that the store could not take when it was last asked.
func (s *Stage) RetryWaiting(ctx context.Context, instalment int) {
	s.payOff(ctx, &s.waiting, instalment)
	s.crowded.sweep(&s.waiting, s.Clock())
}

func (s *Stage) payOff(ctx context.Context, list *debts, instalment int) {
	for paid := true; paid && ctx.Err() == nil; {
		due := list.takeInstalment(instalment, func(key store.Key) bool { return s.CauseAt(key) == nil })
		paid = len(due) > 0 && s.pay(ctx, due, s.Clock(), nil)
	}
}

// keepEarlyRefunds keeps what a group's refunds found nothing to return of, since some of
// the key's charges may still be another instance's debts. It reports whether there was any.
func (s *Stage) keepEarlyRefunds(g *store.Group, patientUntil int64) (kept bool) {
	patientUntil = cmp.Or(patientUntil, g.Now+refundPatience)
	for i := range g.Charges {
		c := &g.Charges[i]
		if c.Op != meter.Give || c.Limit.Kernel != meter.LedgerKernel || c.Outcome.Granted == c.Cost || !g.Changes(c) {
			continue
		}
		if g.Now < min(c.Entry, patientUntil) {
			kept = true
			s.waiting.change(c.Key, c.Rule, c.Limit, func(d *debt) {
				d.refund(c.Cost-c.Outcome.Granted, c.Entry)
				d.patientUntil = max(d.patientUntil, patientUntil)
			})
		}
	}
	return kept
}

// pay sends the debts ahead of the groups, and reports whether the store took them all.
func (s *Stage) pay(ctx context.Context, due []*debt, began int64, groups []*store.Group) (paid bool) {
	if len(due) == 0 {
		s.Next.Apply(ctx, groups)
		return true
	}
	payments := make([]*store.Group, len(due))
	for i, d := range due {
		payments[i] = &store.Group{Began: began, Charges: d.charges(s.Seen.StoreTime())}
		for j := range payments[i].Charges {
			c := &payments[i].Charges[j]
			c.Legacy = c.Limit.Bills() && s.Upgrading()
		}
	}
	s.Next.Apply(ctx, slices.DeleteFunc(slices.Concat(payments, groups), func(g *store.Group) bool { return len(g.Charges) == 0 }))
	paid = true
	for i, d := range due {
		if payment := payments[i]; len(payment.Charges) > 0 {
			s.Seen.Record(payment)
			s.keepIfUnpaid(d, payment)
			paid = !s.keepEarlyRefunds(payment, d.patientUntil) && payment.Err == nil && paid
		}
		d.list.unpaid[d.key[0]].Add(-1)
	}
	return paid
}

func (s *Stage) keepIfUnpaid(d *debt, payment *store.Group) {
	if payment.Err == nil {
		return
	}
	if !store.MayHaveApplied(payment.Err) {
		s.debtsAfter(payment.Err).restore(d)
	}
	s.Doubt(payment.Err, d.key, func(i store.Inquiry) {
		if i.Fate == store.Lost || i.Fate == store.Refused {
			s.debts.restore(d)
		}
	})
}

// mayOwe is false only if the store has heard all that this instance did on the key.
func (s *Stage) mayOwe(key store.Key) bool {
	return s.debts.unpaid[key[0]].Load() > 0 || s.waiting.unpaid[key[0]].Load() > 0
}

func (s *Stage) owedShards() (owed [256]bool) {
	for _, d := range s.doubts.all() { // first, since a doubt turns into a debt
		owed[s.Backend.Shard(d.key[0])] = true
	}
	for first := range owed {
		if s.debts.unpaid[first].Load() > 0 {
			owed[s.Backend.Shard(byte(first))] = true
		}
	}
	return owed
}
