package redis

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/core/store"
)

// fullFor is how long calls stay ready for a full server after it was last found so.
// Its memory hovers around the limit, and a call that is not ready takes two round trips.
const fullFor = time.Minute

// movingFor is how long a node gets a script for each hash tag after one of its slots was found
// moving. Only such a script is redirected.
const movingFor = 2 * time.Second

// Apply implements store.Store, with one round trip to each node.
func (s *Store) Apply(ctx context.Context, groups []*store.Group) {
	l, err := s.connect(ctx, false)
	if err != nil {
		store.FailAll(groups, err)
		return
	}
	s.apply(ctx, l, groups, l.spreads)
}

// apply makes one script for each partition or, if it may spread, for each node.
func (s *Store) apply(ctx context.Context, l *layout, groups []*store.Group, spread bool) {
	var byTag [len(tags)]*call
	for _, g := range groups {
		var tag byte
		if l.kind != single {
			tag = tagOf(g.Charges[0].Key)
		}
		place := tag
		if spread && !lately(&l.byTag[tag].movedAt, movingFor) {
			place = l.shards[tag]
		}
		if byTag[place] == nil {
			byTag[place] = newCall(tag, l.kind == proxied)
		}
		c := byTag[place]
		if c.add(g); tag != c.tag {
			c.tag, c.spread = place, true
		}
	}
	// Nodes are called side by side, so that a dead one delays no other. The last needs no goroutine.
	var others *sync.WaitGroup
	for rest := byTag[:]; ; {
		n, calls := nextNode(l, rest)
		if len(calls) == 0 {
			break
		}
		if byTag == [len(tags)]*call{} {
			s.run(ctx, l, n, calls)
			break
		}
		if others == nil {
			others = new(sync.WaitGroup)
		}
		others.Go(func() { s.run(ctx, l, n, calls) })
	}
	if others != nil {
		others.Wait()
	}
}

// lately reports whether the time, which is 0 for never, is within that span.
func lately(at *atomic.Int64, span time.Duration) bool {
	t := at.Load()
	return t != 0 && store.Now()-t < span.Microseconds()
}

// nextNode takes the calls for one node out of byTag.
func nextNode(l *layout, byTag []*call) (n *node, calls []*call) {
	for tag, c := range byTag {
		if c != nil && (n == nil || n == l.byTag[tag]) {
			n, calls, byTag[tag] = l.byTag[tag], append(calls, c), nil
		}
	}
	return n, calls
}

// run sends a node its calls, and settles their groups.
func (s *Store) run(ctx context.Context, l *layout, n *node, calls []*call) {
	growStack(0)
	var (
		when moment
		err  error
	)
	if s.options.Clock != nil {
		when = moment{s.options.Clock(), true}
	} else if l.noScriptTime {
		if when.now, err = n.now(ctx); err != nil {
			s.doubt()
		}
	}
	full := lately(&n.fullAt, fullFor)
	requests := make([]*request, len(calls))
	for i, c := range calls {
		if c.wantsReceipt {
			c.receipt = s.receipts.take(c.tag)
		}
		c.mayBeFull = c.mayBeFull || full
		c.prepare(when)
		if requests[i] = &c.request; err != nil {
			c.err = unsent{err}
		}
	}
	if err == nil {
		s.send(ctx, n, requests)
	}
	var again []*call
	for _, c := range calls {
		switch {
		case !s.settle(n, c):
			again = append(again, c)
			continue
		case c.spread && says(c.err, notLocal):
			n.movedAt.Store(store.Now())
			s.doubt()
			s.apply(ctx, l, c.groups, false)
		}
		c.recycle()
	}
	if len(again) > 0 {
		s.run(ctx, l, n, again)
	}
}

// growStack makes room at once for the deep calls of go-redis. Most calls run on a new
// goroutine, whose stack would otherwise be copied twice, with all their frames on it.
//
//go:noinline
func growStack(i int) byte {
	var frame [10 << 10]byte
	return frame[i]
}

// settle gives a call's groups their results. It returns false for a call
// that applied nothing, and has been changed so that it may pass.
func (s *Store) settle(n *node, c *call) bool {
	err, receipt := c.err, c.receipt
	if c.receipt = nil; err == nil {
		if err = c.replay(); c.full {
			n.fullAt.Store(store.Now())
		}
	}
	if err != nil && mayHaveRun(err) {
		s.failUnsure(c.groups, err, receipt)
		return true
	}
	if receipt != nil {
		s.receipts.give(receipt)
	}
	switch {
	case err == nil:
	case isOutOfMemory(err) && !c.mayBeFull:
		c.mayBeFull = true
		return false
	case goredis.IsTryAgainError(err) && receipt != nil: // a moving slot has the receipt and the counters on different nodes
		c.wantsReceipt = false
		return false
	default:
		store.FailAll(c.groups, err)
	}
	return true
}
