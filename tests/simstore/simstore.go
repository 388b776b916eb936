// Package simstore is a stand-in for a shared store, for simulations under
// testing/synctest: the real kernels behind a network that a test controls.
package simstore

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// ErrDown is what a store that is switched off answers.
var ErrDown = errors.New("connection refused")

// Faults says how the store behaves. The zero value answers at once.
type Faults struct {
	RoundTrip   time.Duration
	Err         error   // answer with this, and apply nothing
	Hang        bool    // apply nothing, and never answer
	LoseReplies bool    // apply the call, and never answer
	Spared      float64 // the share of calls that these three leave alone
	Full        bool    // create no counter, and no record that is FromChecks
	Hit         Target
}

// Target is what the faults hit.
type Target int

// The targets.
const (
	Counters Target = iota
	FirstShard
	Documents // and records
	Records
	Everything
)

// Store implements store.Backend.
type Store struct {
	Sharded bool // every key is a partition
	Shards  byte // if over 1, that many fail apart
	Racing  bool // it has the traits of Cosmos DB
	*data

	faults   Faults
	failedAt time.Time // see Readable
}

// data is what all links to a store share. Its mutex guards their faults too.
type data struct {
	mu                       sync.Mutex
	documents                *memory.Documents
	records                  *memory.Records
	states                   map[store.Key]*meter.State
	calls, inFlight, busiest int
	recordCalls              int
}

// New returns an empty, healthy store.
func New() *Store {
	return &Store{data: &data{documents: memory.NewDocuments(""), records: memory.NewRecords(math.MaxInt), states: map[store.Key]*meter.State{}}}
}

// Link returns another way to the same data, with faults of its own.
func (s *Store) Link() *Store {
	return &Store{Sharded: s.Sharded, Shards: s.Shards, Racing: s.Racing, data: s.data}
}

// Set replaces the faults.
func (s *Store) Set(faults Faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = faults
}

// CutOff reports whether no call gets an answer.
func (s *Store) CutOff() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.faults
	return f.Hit == Everything && f.Spared == 0 && (f.Err != nil || f.Hang || f.LoseReplies)
}

// Readable is how long ago a call for a document or a record last met a fault.
func (s *Store) Readable() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.failedAt)
}

// Wipe forgets everything.
func (s *Store) Wipe() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.states)
	s.documents, s.records = memory.NewDocuments(""), memory.NewRecords(math.MaxInt)
}

// Calls returns how many calls for counters came since it was last called, and the most in flight at once.
func (s *Store) Calls() (calls, busiest int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls, busiest, s.calls, s.busiest = s.calls, s.busiest, 0, 0
	return calls, busiest
}

func (s *Store) count(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls, s.inFlight = s.calls+max(change, 0), s.inFlight+change
	s.busiest = max(s.busiest, s.inFlight)
}

// faultsOn returns those that meet one call on the target.
func (s *Store) faultsOn(target Target) Faults {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch f := s.faults; {
	case f.Hit == Counters && (target == Documents || target == Records):
		return Faults{}
	case f.Hit != target && f.Hit != Everything && f.Hit != Counters && (f.Hit != Documents || target != Records), rand.Float64() < f.Spared:
		return Faults{RoundTrip: f.RoundTrip}
	default:
		return f
	}
}

// send takes one call through the faults. If no answer comes, the store can be asked about it later.
func (s *Store) send(ctx context.Context, target Target, apply func(Faults)) error {
	faults, fate := s.faultsOn(target), store.Lost
	if (target == Documents || target == Records) && (faults.Err != nil || faults.Hang || faults.LoseReplies) {
		s.mu.Lock()
		s.failedAt = time.Now()
		s.mu.Unlock()
	}
	if faults.Err != nil {
		return faults.Err
	}
	if !faults.Hang && sleep(ctx, faults.RoundTrip/2) {
		apply(faults)
		if fate = store.Applied; !faults.LoseReplies && sleep(ctx, faults.RoundTrip/2) {
			return nil
		}
	}
	<-ctx.Done()
	return &store.Unsure{Err: ctx.Err(), Ask: func(ctx context.Context) (store.Inquiry, error) {
		return store.Inquiry{Fate: fate}, s.send(ctx, target, func(Faults) {})
	}}
}

// Apply implements store.Store.
func (s *Store) Apply(ctx context.Context, groups []*store.Group) {
	s.count(1)
	defer s.count(-1)
	onFirst := func(g *store.Group) bool { return s.Shard(g.Charges[0].Key[0]) == 0 }
	if s.Shards > 1 && slices.ContainsFunc(groups, func(g *store.Group) bool { return !onFirst(g) }) {
		var others sync.WaitGroup
		defer others.Wait()
		rest := slices.DeleteFunc(slices.Clone(groups), onFirst)
		others.Go(func() { s.apply(ctx, Counters, rest) })
		groups = slices.DeleteFunc(slices.Clone(groups), func(g *store.Group) bool { return !onFirst(g) })
	}
	if len(groups) > 0 {
		s.apply(ctx, FirstShard, groups)
	}
}

func (s *Store) apply(ctx context.Context, target Target, groups []*store.Group) {
	err := s.send(ctx, target, func(f Faults) { s.run(groups, f.Full) })
	call, unsure := errors.AsType[*store.Unsure](err)
	if !unsure {
		if err != nil {
			store.FailAll(groups, err)
		}
		return
	}
	for _, g := range groups {
		admitted, at := g.Admitted, g.Now
		g.Fail(&store.Unsure{Err: call.Err, Ask: func(ctx context.Context) (store.Inquiry, error) {
			answer, err := call.Ask(ctx)
			if answer.At = at; answer.Fate == store.Applied && !admitted {
				answer.Fate = store.Refused
			}
			return answer, err
		}})
	}
}

func (s *Store) run(groups []*store.Group, full bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range groups {
		if full && s.wouldCreate(g) {
			g.Fail(store.ErrFull)
			continue
		}
		var states []*meter.State
		for _, c := range g.Charges {
			if s.Partition(c.Key) != s.Partition(g.Charges[0].Key) {
				panic("simstore: a group spans partitions")
			}
			if s.states[c.Key] == nil {
				s.states[c.Key] = &meter.State{}
			}
			states = append(states, s.states[c.Key])
		}
		g.RunFair(states, g.Marks(s.mark), store.Now())
	}
	for _, g := range groups {
		for i := 0; i < len(g.Charges) && g.Err == nil; i++ {
			g.Charges[i].State = s.states[g.Charges[i].Key].Clone()
			if c := &g.Charges[i]; c.Fair {
				c.MarkState = new(s.mark(c.Mark).Clone())
			}
		}
	}
}

func (s *Store) mark(key store.Key) *meter.State {
	s.states[key] = cmp.Or(s.states[key], &meter.State{})
	return s.states[key]
}

func (s *Store) wouldCreate(g *store.Group) bool {
	var states []*meter.State
	for _, c := range g.Charges {
		states = append(states, new(cmp.Or(s.states[c.Key], &meter.State{}).Clone()))
	}
	g.Run(states, store.Now())
	return slices.ContainsFunc(g.Charges, func(c store.Charge) bool {
		held := s.states[c.Key]
		return c.Rule != "" && c.Rule != store.Tickets && g.Changes(&c) && (held == nil || held.Used(c.Limit) == 0)
	})
}

// Get implements store.Documents.
func (s *Store) Get(ctx context.Context, name, have string) (doc store.Document, err error) {
	if lost := s.send(ctx, Documents, func(Faults) { doc, err = s.held().Get(ctx, name, have) }); lost != nil {
		return store.Document{}, lost
	}
	return doc, err
}

// Put implements store.Documents.
func (s *Store) Put(ctx context.Context, name string, doc store.Document, ttl time.Duration) (version string, err error) {
	if lost := s.send(ctx, Documents, func(Faults) { version, err = s.held().Put(ctx, name, doc, ttl) }); lost != nil {
		return "", lost
	}
	return version, err
}

func (s *Store) held() *memory.Documents {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.documents
}

func sleep(ctx context.Context, span time.Duration) bool {
	if span == 0 {
		return true
	}
	select {
	case <-time.After(span):
		return true
	case <-ctx.Done():
		return false
	}
}

// Partition implements store.Backend.
func (s *Store) Partition(key store.Key) store.Key {
	if s.Sharded {
		return key
	}
	return store.Key{}
}

// Shard implements store.Backend.
func (s *Store) Shard(first byte) byte { return first % max(s.Shards, 1) }

// Traits implements store.Backend.
func (s *Store) Traits() store.Traits {
	if s.Racing {
		return store.Traits{Timeout: 750 * time.Millisecond, Races: true, Metered: true}
	}
	return store.Traits{Timeout: 250 * time.Millisecond, Volatile: true}
}

// Connect implements store.Backend.
func (s *Store) Connect(ctx context.Context) error { return s.send(ctx, Documents, func(Faults) {}) }

// Close implements store.Backend.
func (*Store) Close() error { return nil }
