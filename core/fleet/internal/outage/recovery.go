package outage

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// recovery is the mirror of an outage: a shard answers again, but until the whole fleet has
// paid its debts it shows more room than there is. Meanwhile a quota or a queue must fit this
// instance's share as well as the store. A shard that throttles is in the same state.
type recovery struct {
	recovering atomic.Bool
	throttled  atomic.Bool // a flood can cause that, so the shares are even ones

	mu      sync.Mutex
	trouble int64 // when the shard last failed a call
}

// noteTrouble makes a recovery start afresh. Only a grave failure begins one: a single late
// reply is no reason to hold a whole instance to its shares.
func (r *recovery) noteTrouble(now int64, grave bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.trouble = max(r.trouble+1, now); grave {
		r.recovering.Store(true)
	}
}

// Standing is where this instance stands with one shard.
type Standing struct {
	Shard      byte
	Down       bool  // its breaker is open
	Owed       bool  // this instance has debts there
	Recovering bool  // until Recovered is called
	Trouble    int64 // when it last failed a call
}

// Standings lists every shard of the store.
func (s *Stage) Standings() (all []Standing) {
	owed := s.owedShards()
	for first := range len(s.shards) {
		sh := s.shardOf(store.Key{byte(first)})
		if int(sh.id) == first {
			sh.mu.Lock()
			all = append(all, Standing{sh.id, sh.open.Load(), owed[first], sh.recovering.Load(), sh.trouble})
			sh.mu.Unlock()
		} else if merged := s.shards[first].Load(); merged != nil {
			merged.recovering.Store(false) // its keys have moved to another shard
		}
	}
	return all
}

// TroubleAt is when the key's shard last failed a call.
func (s *Stage) TroubleAt(key store.Key) int64 {
	sh := s.shardOf(key)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return sh.trouble
}

// Recovered ends a shard's recovery, unless it has failed again since it stood so.
func (s *Stage) Recovered(was Standing) {
	sh := s.shardOf(store.Key{was.Shard})
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.trouble == was.Trouble && !sh.open.Load() {
		sh.recovering.Store(false)
		sh.throttled.Store(false)
	}
}

// Recovering reports whether some shard is down or recovering.
func (s *Stage) Recovering() bool {
	for sh := range s.eachShard {
		if sh.recovering.Load() {
			return true
		}
	}
	return false
}

// reserve takes from this instance's shares the charges that must fit those as well as the
// store, and returns them, or nil if there are none. If they do not fit, it refuses the group.
func (s *Stage) reserve(sh *shard, g *store.Group) *store.Group {
	recovering, throttled := sh.recovering.Load(), sh.throttled.Load()
	if !recovering && !s.crowded.any() {
		return nil
	}
	bound := func(c store.Charge) bool {
		if c.Op != meter.Take || c.Shadow || c.Rule == store.Tickets || c.Fallback.Mode == store.Deny {
			return false
		}
		return recovering && lasts(&c) && c.Fallback.Mode == store.Local ||
			throttled && s.shares.table.Holds(c.Key, s.Seen.StoreTime()) || s.crowded.has(c.Key)
	}
	if !slices.ContainsFunc(g.Charges, bound) {
		return nil
	}
	local := &store.Group{Began: g.Began, Peek: g.Peek, Charges: slices.Clone(g.Charges)}
	for i, c := range local.Charges {
		if !bound(c) { // it is only looked at
			local.Charges[i].Charge = meter.Charge{Limit: c.Limit, Keep: c.Keep, Shadow: true}
		}
	}
	s.shares.run(local, s.evenly(g))
	for i := range g.Charges {
		c, answer := &g.Charges[i], &local.Charges[i]
		switch {
		case !local.Admitted && answer.Shadow:
			c.Outcome = meter.Outcome{Used: answer.Outcome.Used, Remaining: answer.Outcome.Remaining, Reset: answer.Outcome.Reset}
		case !local.Admitted:
			c.Outcome, c.OverShare = answer.Outcome, answer.OverShare
		case answer.Outcome.Wait > 0 && !answer.Shadow: // its turn at the store comes no sooner
			c.Entry = max(c.Entry, local.Now+answer.Outcome.Wait)
		}
	}
	g.Admitted, g.Degraded, g.Now, g.Err = false, true, local.Now, nil
	return local
}

// lasts reports whether going over the charge's limit would not soon be forgotten.
func lasts(c *store.Charge) bool { return c.Fallback.Quota || c.Limit.Queues() }

// evenly reports whether the group recovers from trouble that a flood can cause.
func (s *Stage) evenly(g *store.Group) bool {
	sh := s.shardOf(g.Charges[0].Key)
	return sh.throttled.Load() || !sh.recovering.Load()
}
