package usage

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// sweepLease is how long a sweep is left to the instance that last worked on it.
const sweepLease = 60 * meter.Second

// sweeper knows when to look for windows to sweep, so that an idle fleet does not poll.
type sweeper struct {
	next  atomic.Int64 // 0 for never
	rules ruleWatch
	begun bool
}

func (s *sweeper) lookBy(at int64) {
	for next := s.next.Load(); (next == 0 || at < next) && !s.next.CompareAndSwap(next, at); {
		next = s.next.Load()
	}
}

func (k *Keeper) bookSweep(ctx context.Context, w window, until int64) error {
	_, err := k.chores().Update(ctx, []string{w.id()}, func(_ int, c *chore) (*chore, error) {
		c = cmp.Or(c, &chore{window: w, Due: w.End + meter.Settling})
		c.Until = max(c.Until, until)
		return c, nil
	})
	return err
}

// sweep goes through each closed window once, for the keys that are never charged again. It
// frees their counters, and sends the thresholds that were missed.
func (k *Keeper) sweep(ctx context.Context) {
	s := &k.sweeper
	if !s.begun && s.rules.any(k.Rules(), func(*rules.Usage) bool { return true }) {
		s.begun = true
		s.lookBy(store.Now())
	}
	if next := s.next.Load(); next == 0 || store.Now() < next || k.Unsettled() != nil {
		return
	}
	s.next.Store(0)
	var failure error
	for page, err := range pages(ctx, k, k.chores()) {
		failure = cmp.Or(failure, err)
		for _, e := range page {
			if e.Value != nil && e.Value.Due <= store.Now() {
				failure = cmp.Or(failure, k.sweepWindow(ctx, &e))
			}
			if e.Value != nil {
				s.lookBy(e.Value.Due)
			}
		}
	}
	if failure != nil {
		s.next.Store(store.Now() + sweepLease)
		k.trouble(ctx, "usage not swept yet", failure)
	}
}

// sweepWindow saves its place after each page, so that another instance can go on from there.
func (k *Keeper) sweepWindow(ctx context.Context, e *documents.Entry[chore]) (err error) {
	c := e.Value
	save := func() error {
		ctx, cancel := k.bounded(ctx, 1)
		defer cancel()
		entries := []documents.Entry[chore]{{ID: e.ID, Value: e.Value, Version: e.Version}}
		err := k.chores().Write(ctx, entries)
		e.Version = entries[0].Version
		return err
	}
	for more := true; more && err == nil; more = c.Cursor != "" {
		c.Due = store.Now() + sweepLease
		if err = save(); errors.Is(err, store.ErrConflict) { // another instance has it
			return nil
		} else if err == nil {
			err = cmp.Or(k.Unsettled(), k.sweepPage(ctx, c))
		}
	}
	if err = cmp.Or(err, k.prune(ctx, c)); err != nil {
		return err
	}
	if c.Again {
		c.Again, c.Due = false, store.Now()+meter.Settling
	} else {
		e.Value = nil
	}
	k.courier.pending.Store(true) // even an instance with no receiver then drops what is too old
	return save()
}

func (k *Keeper) sweepPage(ctx context.Context, c *chore) error {
	listing, cancel := k.bounded(ctx, pieceJobs)
	defer cancel()
	page, next, err := k.records(c.window, c.Until).Page(listing, c.Cursor, pieceJobs)
	if errors.Is(err, store.ErrBadCursor) {
		c.Cursor = ""
	}
	var jobs []*job
	for _, e := range page {
		if key, bad := keyOf(e.ID); bad == nil && e.Err == nil {
			jobs = append(jobs, &job{Waiting: Waiting{window: c.window, Counter: key, Until: c.Until}})
		}
	}
	if err = cmp.Or(err, k.review(ctx, jobs)); err != nil {
		return err
	}
	c.Again = c.Again || slices.ContainsFunc(jobs, func(j *job) bool { return len(j.live) > 0 && !j.settled() })
	if err = firstError(slices.DeleteFunc(jobs, func(j *job) bool { return hopeless(j.err) })); err == nil {
		c.Cursor = next
	}
	return err
}

// prune takes the windows that are no longer kept out of the rule's catalogue.
func (k *Keeper) prune(ctx context.Context, c *chore) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	catalogue := k.catalogue(c.Rule, c.Until)
	for page, err := range pages(ctx, k, catalogue) {
		expired := slices.DeleteFunc(page, func(e documents.Entry[period]) bool { return e.Value == nil || e.Value.Until > store.Now() })
		for i := range expired {
			expired[i].Value = nil
		}
		if err = cmp.Or(err, catalogue.Write(ctx, expired)); err != nil && !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return nil
}
