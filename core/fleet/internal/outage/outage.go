// Package outage answers from this instance's share of each limit while a shard of the
// store fails, and charges the store with what it admitted afterwards.
//
// A shard is in one of three states. While it is healthy, groups pass through. While its
// breaker is open, they are decided on the shares and become debts. While it recovers, they
// must fit both, until package census has seen the whole fleet's debts paid.
package outage

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/counters"
	"github.com/weir-limiter/weir/core/fleet/internal/partition"
	"github.com/weir-limiter/weir/core/fleet/internal/seen"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// Options configure a Stage. All are required.
type Options struct {
	Next      store.Store
	Backend   store.Backend // for its shards, and for probes, which wait behind no other call
	Seen      *seen.Table
	Instances func() int  // the size of the fleet
	Upgrading func() bool // whether an earlier release is in it
	MaxKeys   int
	Timeout   time.Duration     // of a call that does not go through Next
	Clock     func() int64      // the one that Group.Began is read from
	OnOutage  func(cause error) // told when the first breaker opens, and with nil when the last closes
	OnFull    func(rule string) // told of each charge whose counter the store had no room for
}

// Stage passes groups on to the store, and answers those that it fails. Each must lie in one partition.
type Stage struct {
	Options
	shards [256]atomic.Pointer[shard]
	open   atomic.Int32 // breakers
	races  bool
	shares shares
	debts  debts
	// waiting are the debts that the store cannot take yet: it has no room for the key, or lacks
	// the charge that a refund returns. They hold up no recovery.
	waiting debts
	doubts  doubts
	crowded crowdedOut
}

// New returns a Stage. Call Probe and PayDebts regularly.
func New(o Options) *Stage {
	return &Stage{
		Options: o, races: o.Backend.Traits().Races, debts: debts{max: o.MaxKeys}, waiting: debts{max: o.MaxKeys},
		shares: shares{table: counters.NewCache(o.MaxKeys), seen: o.Seen, instances: o.Instances}, crowded: crowdedOut{max: o.MaxKeys},
	}
}

// Apply implements store.Store. A group keeps its error if it has a Take that the store was
// only too busy for, or a charge that does not fall back.
func (s *Stage) Apply(ctx context.Context, groups []*store.Group) {
	asked, reserved := s.screen(groups)
	if len(asked) > 0 {
		s.pay(ctx, append(s.debts.takeFor(asked), s.waiting.takeFor(asked)...), asked[0].Began, asked)
	}
	var mixed []*store.Group
	for _, g := range asked {
		s.Seen.Record(g)
		if reservation := reserved[g]; reservation != nil {
			if g.Degraded = true; !g.Admitted {
				s.shares.undo(reservation, s.evenly(g))
			}
		}
		switch {
		case g.Err == nil:
			s.shares.repeatChanges(g, s.mayOwe)
			if s.keepEarlyRefunds(g, 0); !g.Degraded && !s.shardOf(g.Charges[0].Key).recovering.Load() {
				s.shares.renewCredit(g)
			}
		case errors.Is(g.Err, store.ErrFull) && slices.ContainsFunc(g.Charges, func(c store.Charge) bool { return c.Key != g.Charges[0].Key }):
			mixed = append(mixed, g)
		default:
			s.answerLocally(g)
		}
	}
	if len(mixed) > 0 { // key by key, so that those that the store does hold stay exact
		(&partition.Stage{Next: s, PartitionOf: func(key store.Key) store.Key { return key }}).Apply(ctx, mixed)
	}
}

// Troubled reports whether a share may have a say on the key.
func (s *Stage) Troubled(key store.Key) bool {
	return s.shardOf(key).recovering.Load() || s.crowded.any()
}

// screen answers the groups that must not go to the store, and returns the rest, with what
// it has reserved for them on this instance's shares.
func (s *Stage) screen(groups []*store.Group) (asked []*store.Group, reserved map[*store.Group]*store.Group) {
	if !slices.ContainsFunc(groups, func(g *store.Group) bool { return s.Troubled(g.Charges[0].Key) }) {
		return groups, nil
	}
	for _, g := range groups {
		sh := s.shardOf(g.Charges[0].Key)
		if cause := sh.cause(); cause != nil {
			g.Fail(cause)
			s.answerLocally(g)
		} else if reservation := s.reserve(sh, g); reservation == nil {
			asked = append(asked, g)
		} else if reservation.Admitted {
			if reserved == nil {
				reserved = map[*store.Group]*store.Group{}
			}
			asked, reserved[g] = append(asked, g), reservation
		}
	}
	return asked, reserved
}

// answerLocally decides a group that the store failed, and owes the store what it changes.
func (s *Stage) answerLocally(g *store.Group) {
	cause := g.Err
	busy, full := errors.Is(cause, store.ErrBusy), errors.Is(cause, store.ErrFull)
	if g.Degraded = !busy; full {
		s.OnFull(g.Charges[0].Rule)
	}
	if !slices.ContainsFunc(g.Charges, func(c store.Charge) bool {
		return c.Fallback.Mode == store.Fail || c.Op == meter.Take && (busy || c.Fallback.Mode == store.Deny && !c.Shadow)
	}) {
		s.shares.run(g, full || errors.Is(cause, store.ErrThrottled))
		if c := &g.Charges[0]; full && g.Changes(c) && lasts(c) {
			s.crowded.add(c.Key, s.Clock())
		}
		g.Degraded = true
	}
	switch {
	case g.Peek:
	case !store.MayHaveApplied(cause) || startsBan(g):
		s.debtsAfter(cause).record(g)
	case g.Admitted:
		s.oweUnlessApplied(g, cause)
	default:
		s.refundIfApplied(g, cause)
	}
}

// startsBan reports whether the group shuts a gate that must last. That does no harm twice, and
// while the store was asked about it, the key's checks would pass.
func startsBan(g *store.Group) bool {
	c := &g.Charges[0]
	return c.Fallback.Whole && c.Fallback.Quota && c.Op == meter.Take && c.Cost > 0
}

func (s *Stage) debtsAfter(cause error) *debts {
	if errors.Is(cause, store.ErrFull) {
		return &s.waiting
	}
	return &s.debts
}
