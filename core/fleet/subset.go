package fleet

import (
	"context"
	"sync"

	"github.com/weir-limiter/weir/core/fleet/internal/census"
	"github.com/weir-limiter/weir/core/release"
)

// Subset counts some of a fleet's instances, such as those of one region.
type Subset struct {
	store  *Store
	mu     sync.Mutex // whoever finds it held leaves the work to the holder
	census *census.Census
}

// Subset returns the count of the instances that give the same label, and Update it.
func (s *Store) Subset(label string) *Subset {
	return &Subset{store: s, census: census.New(s.direct, s.options.Clock, s.options.Namespace+"\x00"+label, max(s.options.ExpectedInstances, 1))}
}

// Update counts them, and keeps this instance among them. Call it every second or two.
func (c *Subset) Update(ctx context.Context) {
	if !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	key, outage := c.census.Key(), c.store.outage
	if outage.Recovering() {
		c.census.Hold(outage.TroubleAt(key))
	}
	if outage.CauseAt(key) == nil {
		c.census.Update(ctx, c.store.options.Clock())
	}
}

// Leave takes this instance out of the count.
func (c *Subset) Leave(ctx context.Context) {
	if !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	if c.store.outage.CauseAt(c.census.Key()) == nil {
		c.census.Leave(ctx, c.store.options.Clock())
	}
}

// Count errs on the high side.
func (c *Subset) Count() int { return c.census.Count() }

// IsAll reports whether every instance of the fleet is known to be in it.
func (c *Subset) IsAll() bool {
	return c.census.Counted() && c.store.Counted() && c.Count() >= c.store.Instances()
}

// WasOnlyStore reports whether a fleet with no regions has used the backend. It needs Counted.
func (s *Store) WasOnlyStore() bool {
	return s.census.Had(census.OnlyStore) || s.Oldest() < release.Third
}

// MarkAsRegion lets every instance know that the backend is one of several regions' stores.
func (s *Store) MarkAsRegion(ctx context.Context) error {
	return s.census.Record(ctx, census.RegionStore)
}

// IsRegion reports whether the backend has been marked as one.
func (s *Store) IsRegion() bool { return s.census.Had(census.RegionStore) }
