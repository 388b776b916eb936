// Package fleet stands between the engine and a backend that instances share, and always
// answers. A group of charges passes down one pipeline:
//
//	lease      answers a hot bucket from prepaid tokens
//	seen       refuses a flood from the states that the store last showed
//	partition  takes a group's partitions in turn, or at once while they have room, and gives back on a refusal
//	outage     answers for a shard that fails, from this instance's share, and pays it afterwards
//	batch      puts the groups that arrive together into one call
//
// Beside it, census counts the instances, and says when a recovery is over.
package fleet

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/counters"
	"github.com/weir-limiter/weir/core/fleet/internal/batch"
	"github.com/weir-limiter/weir/core/fleet/internal/census"
	"github.com/weir-limiter/weir/core/fleet/internal/lease"
	"github.com/weir-limiter/weir/core/fleet/internal/outage"
	"github.com/weir-limiter/weir/core/fleet/internal/partition"
	"github.com/weir-limiter/weir/core/fleet/internal/seen"
	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/store"
)

// Call describes one finished call to the backend.
type Call = batch.Call

// Options configure a Store. All are optional.
type Options struct {
	Namespace         string
	Timeout           time.Duration // the default is the backend's
	ExpectedInstances int           // the fleet's size until it has been counted
	MaxKeys           int
	InRegions         bool              // the backend is one of several
	Clock             func() int64      // the engine's
	OnCall            func(Call)        // told of each call to the backend
	OnOutage          func(cause error) // told when an outage starts, and with nil when it ends; must not block
	OnFull            func(rule string) // told of each check for whose counter the store had no room; must be quick
}

// Store is a shared backend that always answers.
type Store struct {
	store.Store // the pipeline's first stage
	options     Options
	traits      store.Traits
	leases      *lease.Stage
	outage      *outage.Stage
	direct      store.Store // the stage that calls the backend
	census      *census.Census
	counting    sync.Mutex
	counted     int64       // when the census last ran
	answered    atomic.Bool // the backend has, at least once
}

// New wraps the backend. Run its Tasks, or it never recovers from an outage.
func New(backend store.Backend, o Options) *Store {
	o.Timeout, o.MaxKeys = cmp.Or(o.Timeout, backend.Traits().Timeout), cmp.Or(o.MaxKeys, counters.DefaultMaxKeys)
	if o.Clock == nil {
		o.Clock = store.Now
	}
	if o.OnOutage == nil {
		o.OnOutage = func(error) {}
	}
	if o.OnFull == nil {
		o.OnFull = func(string) {}
	}
	s := &Store{options: o, traits: backend.Traits()}
	lastSeen := seen.New(o.MaxKeys/2, o.Clock)
	batched := batch.New(backend, batch.Options{Timeout: o.Timeout, Clock: o.Clock, Observe: s.observe})
	s.outage = outage.New(outage.Options{
		Next: batched, Backend: backend, Seen: lastSeen, Instances: s.Instances, Upgrading: s.Upgrading,
		MaxKeys: max(o.MaxKeys/4, 1), Timeout: o.Timeout, Clock: o.Clock, OnOutage: o.OnOutage, OnFull: o.OnFull,
	})
	reports := &partition.Reports{Doubt: s.outage.Doubt, Clock: o.Clock, StoreTime: lastSeen.StoreTime}
	partitions := &partition.Stage{Next: s.outage, PartitionOf: backend.Partition, Reports: reports}
	if !s.traits.Metered { // where a take that is given back is two more writes to pay for
		partitions.Room = &partition.Room{Instances: s.Instances, Left: func(c *store.Charge, began int64) int64 {
			if s.outage.Troubled(c.Key) {
				return 0
			}
			return lastSeen.Left(c, began)
		}}
	}
	s.leases = lease.New(&seen.Stage{Table: lastSeen, Next: partitions}, o.Clock)
	s.Store, s.census = s.leases, census.New(batched, o.Clock, o.Namespace, max(o.ExpectedInstances, 1))
	if s.direct = batched; !o.InRegions {
		s.census.Leaves(census.OnlyStore)
	}
	return s
}

func (s *Store) observe(call Call, groups []*store.Group) {
	if s.outage.ObserveCall(groups); !s.answered.Load() && !store.IsFailure(call.Err) {
		s.answered.Store(true)
	}
	if s.options.OnCall != nil {
		s.options.OnCall(call)
	}
}

// Doubt calls then once the backend has said what became of the group on that key which failed
// with err. It never does if err is no store.Unsure.
func (s *Store) Doubt(err error, key store.Key, then func(store.Inquiry)) {
	s.outage.Doubt(err, key, then)
}

// Timeout is how long a request waits for the backend.
func (s *Store) Timeout() time.Duration { return s.options.Timeout }

// Outage returns the failure that some shard is being spared for, or nil.
func (s *Store) Outage() error { return s.outage.Cause() }

// Degraded reports whether some shard is down, full or still recovering, or the backend has yet to answer.
func (s *Store) Degraded() bool {
	return !s.answered.Load() || s.outage.Recovering() || s.outage.Crowded()
}

// Instances is the size of the fleet, as last seen in the backend.
func (s *Store) Instances() int { return s.census.Count() }

// Counted reports whether Instances is more than a guess.
func (s *Store) Counted() bool { return s.census.Counted() }

// Upgrading reports whether instances of the first release share the backend.
func (s *Store) Upgrading() bool { return s.Oldest() == release.First }

// Oldest is the oldest release among the instances that share the backend, or Unknown until they are counted.
func (s *Store) Oldest() release.Number { return s.census.Oldest() }
