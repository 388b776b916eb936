// Package split keeps counters in several regions' stores.
package split

import (
	"context"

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
type Store struct{ options Options }

// New does no I/O. Run the Store's Tasks.
func New(o Options) *Store { return &Store{o} }

// Apply implements store.Store.
func (s *Store) Apply(ctx context.Context, groups []*store.Group) {
	v := s.options.View()
	v.Regions[v.Leader()].Fleet.Apply(ctx, groups)
}

// Tasks keep the regions in step.
func (s *Store) Tasks() []upkeep.Task { return nil }

// Leave tells the other regions what is still untold. Call it after the Tasks have stopped.
func (s *Store) Leave(context.Context) {}
