package outage

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	maxDoubts    = 1 << 16 // past it, a group is left as the store has it
	doubtsAtOnce = 16
)

// doubts are the groups that were sent and never answered. Sending one again could charge
// twice, and dropping it would let a quota go over, so the store is asked what became of it.
type doubts struct {
	mu      sync.Mutex
	byGroup map[*store.Unsure]*doubt
}

type doubt struct {
	key  store.Key // one on its shard
	then []func(store.Inquiry)
}

// Doubt calls then, if set, once the store has said what became of the group that failed with err.
// If the store cannot be asked, it never does.
func (s *Stage) Doubt(err error, key store.Key, then func(store.Inquiry)) {
	group, unsure := errors.AsType[*store.Unsure](err)
	if !unsure || group.Ask == nil {
		return
	}
	ds := &s.doubts
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.byGroup[group] == nil {
		if len(ds.byGroup) >= maxDoubts {
			return
		} else if ds.byGroup == nil {
			ds.byGroup = map[*store.Unsure]*doubt{}
		}
		ds.byGroup[group] = &doubt{key: key}
	}
	if then != nil {
		ds.byGroup[group].then = append(ds.byGroup[group].then, then)
	}
}

// oweUnlessApplied watches a group that a share admitted. A report that the store refused was a duplicate.
func (s *Stage) oweUnlessApplied(g *store.Group, cause error) {
	sent := &store.Group{Charges: slices.Clone(g.Charges), Admitted: true, Now: g.Now}
	s.Doubt(cause, g.Charges[0].Key, func(i store.Inquiry) {
		if i.Fate == store.Lost || i.Fate == store.Refused && !isReport(sent) {
			s.debts.record(sent)
		}
	})
}

// refundIfApplied watches a check that was not admitted, so that its quotas do not count it. A bucket
// stays spent: it may have refilled since, and a refund would then admit too much.
func (s *Stage) refundIfApplied(g *store.Group, cause error) {
	back := &store.Group{Admitted: true}
	for _, c := range g.Charges {
		if c.Spends() && c.Cost > 0 && !c.Shadow && c.Limit.Kernel == meter.LedgerKernel && (c.Fallback.Quota || c.Limit.Prepaid) && !c.Fallback.Whole {
			back.Charges = append(back.Charges, c)
		}
	}
	if len(back.Charges) == 0 || isReport(g) { // a report's retry finds its marker
		return
	}
	s.Doubt(cause, g.Charges[0].Key, func(i store.Inquiry) {
		if i.Fate != store.Applied {
			return
		}
		for j := range back.Charges {
			c := &back.Charges[j]
			c.Outcome = meter.Outcome{Billed: c.Limit.Bills(), Entry: entryOf(c, i.At)}
			*c = c.Undo()
		}
		back.Now = i.At
		s.debts.record(back)
	})
}

func isReport(g *store.Group) bool {
	return slices.ContainsFunc(g.Charges, func(c store.Charge) bool { return c.Rule == store.Tickets })
}

func (ds *doubts) all() map[*store.Unsure]*doubt {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return maps.Clone(ds.byGroup)
}

// resolveDoubts asks the shards that answer, until one of them fails.
func (s *Stage) resolveDoubts(ctx context.Context) {
	asking, failed := errgroup.WithContext(ctx)
	asking.SetLimit(doubtsAtOnce)
	for group, d := range s.doubts.all() {
		if failed.Err() != nil || s.CauseAt(d.key) != nil {
			continue
		}
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, s.Timeout)
			defer cancel()
			answer, err := group.Ask(ctx)
			if err == nil {
				s.doubts.settle(group, answer)
			}
			return err
		})
	}
	_ = asking.Wait() // they stay, for the next try
}

// settle keeps the group listed until its consequences are debts, so that no moment looks free of both.
func (ds *doubts) settle(group *store.Unsure, answer store.Inquiry) {
	for {
		ds.mu.Lock()
		d := ds.byGroup[group]
		then := d.then
		if d.then = nil; len(then) == 0 {
			delete(ds.byGroup, group)
		}
		ds.mu.Unlock()
		if len(then) == 0 {
			return
		}
		for _, f := range then {
			f(answer)
		}
	}
}
