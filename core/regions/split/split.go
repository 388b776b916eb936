// Package split keeps counters in several regions' stores, so that one limit holds across
// them all and most checks call only their own.
//
// Every key has a home region, by hash. Small limits, and all that are no plain token bucket or
// fixed window, are kept whole there. The others are split, as bounded counters are (Balegas et
// al., 2015): each region holds a share, and the shares never add up to more than the limit.
//
//   - A region's base is an even part that follows from the roster, the limit and the key, so a
//     new key needs no message. Its share is its base, plus what it has borrowed, less what it has
//     lent. A bucket's share also earns its part of the rate, so steady traffic needs no more moves.
//   - Only unspent units move. The giver's store writes a running total (meter.Loan), which is then
//     copied to the taker's. Anyone can repeat the copy, so a crash or a lost reply strands nothing.
//   - A check takes from its region's share, and borrows in the background when that runs low.
//     If the share has no room, it waits for an exchange with all regions, and is refused only if
//     their counts together leave none. One exchange serves all of an instance's checks on the key.
//     Checks that keep missing gather at home, since two large costs in two places would both fail.
//   - Credit is at home, and is spent once all shares are dry. So is whatever passes the limit.
//   - For periods over a minute, each region tells the others its count once a second (meter.Told).
//     That gives the whole limit's remaining, and shows a region in debt, which the others then cover.
//   - An edited limit, or a new region, can leave a region with more spent than it holds. So a
//     counter that was last settled under other terms takes nothing until such debts are covered.
//
// A region that does not answer keeps its share, and its checks go to another region's.
package split

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/counters"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// Options configure a Store. Only View is required.
type Options struct {
	View func() *regions.View
	// Instances counts those of this region alone, which share a limit of that scope in an outage.
	// Without it, the instances of all regions are taken to.
	Instances func() int
	MaxKeys   int          // of which it remembers something
	Clock     func() int64 // the engine's
	OnWait    func()       // told of each check that waited for another region; must be quick
}

// Store charges counters in the regions' stores.
type Store struct {
	options Options
	layouts layouts
	keys    keys
	flying  atomic.Int32 // exchanges that no check waits for
}

var errNoAddress = errors.New("this instance has no address for the region that holds the counter")

// New does no I/O. Run the Store's Tasks.
func New(o Options) *Store {
	if o.Clock == nil {
		o.Clock = store.Now
	}
	if o.OnWait == nil {
		o.OnWait = func() {}
	}
	s := &Store{options: o}
	s.keys.init(cmp.Or(o.MaxKeys, counters.DefaultMaxKeys) / 4)
	return s
}

// Apply implements store.Store. The groups' first calls keep their order. Those that need more go on side by side.
func (s *Store) Apply(ctx context.Context, groups []*store.Group) {
	v := s.options.View()
	if len(v.Members) == 1 && v.Regions[0] != nil {
		v.Regions[0].Fleet.Apply(ctx, groups)
		return
	}
	trips, first := make([]trip, len(groups)), calls{view: v}
	for i, g := range groups {
		if trips[i].begin(ctx, s, v, g); trips[i].leg != nil {
			first.add(trips[i].leg[0].at, &trips[i].sent)
		}
	}
	first.send(ctx)
	var rest sync.WaitGroup
	for i := range trips {
		if t := &trips[i]; i == len(trips)-1 || t.isOver() {
			t.finish()
		} else {
			rest.Go(t.finish)
		}
	}
	rest.Wait()
}

// Tasks tell the other regions of the keys that have changed.
func (s *Store) Tasks() []upkeep.Task {
	return []upkeep.Task{{Every: time.Second, Run: s.tell}}
}

// Leave tells the other regions what is still untold. Call it after the Tasks have stopped.
func (s *Store) Leave(ctx context.Context) {
	for s.flying.Load() > 0 && ctx.Err() == nil {
		time.Sleep(upkeep.Tick)
	}
	s.tell(ctx)
}

// calls are groups on their way to several regions.
type calls struct {
	view   *regions.View
	groups [regions.MaxMembers][]*store.Group
}

func (c *calls) add(region int, g *store.Group) { c.groups[region] = append(c.groups[region], g) }

// send calls the regions side by side.
func (c *calls) send(ctx context.Context) {
	var others sync.WaitGroup
	last := -1
	for id := range c.view.Members {
		if len(c.groups[id]) == 0 {
			continue
		} else if last >= 0 {
			v, region, groups := c.view, last, c.groups[last]
			others.Go(func() { send(ctx, v, region, groups...) })
		}
		last = id
	}
	if last >= 0 {
		send(ctx, c.view, last, c.groups[last]...)
	}
	others.Wait()
}

func send(ctx context.Context, v *regions.View, region int, groups ...*store.Group) {
	if r := v.Regions[region]; r != nil {
		r.Fleet.Apply(ctx, groups)
	} else {
		store.FailAll(groups, errNoAddress)
	}
}
