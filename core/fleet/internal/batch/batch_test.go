package batch

import (
	"context"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

// racing is a stand-in for a backend with one partition, whose calls race.
type racing struct {
	store.Backend
	onApply func()
}

func (racing) Traits() store.Traits                     { return store.Traits{Races: true} }
func (racing) Partition(store.Key) store.Key            { return store.Key{} }
func (r *racing) Apply(context.Context, []*store.Group) { r.onApply() }

func TestTheBacklogOfAPartitionCountsCharges(t *testing.T) {
	backend, backlog := &racing{}, 0
	s := New(backend, Options{Timeout: time.Hour, Clock: store.Now, Observe: func(Call, []*store.Group) {}})
	backend.onApply = func() { backlog = s.backlog }
	s.Apply(t.Context(), []*store.Group{{Began: store.Now(), Charges: make([]store.Charge, 3)}, {Began: store.Now(), Charges: make([]store.Charge, 2)}})
	if backlog != 5 || s.backlog != 0 {
		t.Errorf("the backlog is %d during the call and %d after it, want 5 and 0", backlog, s.backlog)
	}
}
