// Package batch is group commit: what arrives while a call to the backend is in flight goes
// in the next one. It also gives each call its deadline, and tells this instance's own backlog,
// which must refuse, from a failure of the store, which may loosen a limit.
//
// Its times are parts of the store timeout T, so that one setting moves them all:
//
//   - A call gets what is left of its oldest group's T. With under T/16 it is not sent: it
//     would only time out, and might spend for a request that is answered without it.
//   - After T/16 a waiting call goes beside those in flight, which bounds them to about 16.
//   - A timeout counts against the store only if the call had T/2, and was noticed within
//     T/2 of falling due. Otherwise this process was too busy, or frozen.
//   - A call of over T/8 is slow: eight partitions in a row would not fit in T.
//   - A backend that takes turns on a key may pause a lane for T/3, which leaves over T/2 for the call.
package batch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

// MaxCharges is the most in one call, unless a single group has more.
const MaxCharges = 1024

const (
	maxBacklog  = 1 << 16 // charges waiting or in flight; more are refused as busy
	maxInFlight = 4096    // charges in flight on a lane; more would only queue in the server
	crowd       = 2048    // a backlog that can by itself make a call late
	maxRacing   = 128     // calls in flight to a backend whose calls race

	// grace is how far past its timeout a request may be answered. It lets a call
	// that had to wait a moment keep the whole timeout.
	grace = 25 * time.Millisecond
)

// Options configure a Stage.
type Options struct {
	Timeout time.Duration
	Clock   func() int64               // the one that Group.Began is read from
	Observe func(Call, []*store.Group) // told of each call that was sent
}

// Call describes one finished call to the backend.
type Call struct {
	Groups int
	Took   time.Duration
	Err    error // a failure of the store before any other error
}

// Stage batches calls to a backend. Each group must lie in one partition.
type Stage struct {
	backend store.Backend
	options Options
	serial  bool // a lane for each partition, with one call in flight
	racing  chan struct{}
	health  health

	mu      sync.Mutex
	lanes   map[store.Key]*lane
	backlog int
}

// New wraps the backend.
func New(backend store.Backend, options Options) *Stage {
	s := &Stage{
		backend: backend, options: options, serial: backend.Traits().Races,
		racing: make(chan struct{}, maxRacing), lanes: map[store.Key]*lane{},
	}
	if s.health.timeout = options.Timeout; s.serial {
		s.health.doubt = 3 * time.Second // the fleet's census comes by within this
	}
	return s
}

// Apply implements store.Store. A caller cannot leave early, since others share its
// call: the timeout bounds the wait instead.
func (s *Stage) Apply(_ context.Context, groups []*store.Group) {
	if s.serial && len(groups) > 1 {
		s.applyByPartition(groups)
		return
	}
	for len(groups) > 0 {
		n, charges := 1, len(groups[0].Charges)
		for ; n < len(groups) && charges+len(groups[n].Charges) <= MaxCharges; n++ {
			charges += len(groups[n].Charges)
		}
		s.submit(groups[:n], charges)
		groups = groups[n:]
	}
}

func (s *Stage) applyByPartition(groups []*store.Group) {
	partitions := map[store.Key][]*store.Group{}
	for _, g := range groups {
		key := s.laneKey(g)
		partitions[key] = append(partitions[key], g)
	}
	var wg sync.WaitGroup
	for _, groups := range partitions {
		charges := 0
		for _, g := range groups {
			charges += len(g.Charges)
		}
		wg.Go(func() { s.submit(groups, charges) })
	}
	wg.Wait()
}

func (s *Stage) laneKey(g *store.Group) store.Key {
	if !s.serial {
		return store.Key{}
	}
	return s.backend.Partition(g.Charges[0].Key)
}

// submit returns when the groups have their results.
func (s *Stage) submit(groups []*store.Group, charges int) {
	key := s.laneKey(groups[0])
	s.mu.Lock()
	if s.backlog >= maxBacklog {
		s.mu.Unlock()
		store.FailAll(groups, store.ErrBusy)
		return
	}
	s.backlog += charges
	l := s.lanes[key]
	if l == nil {
		l = &lane{stage: s, key: key}
		s.lanes[key] = l
	}
	if idle := l.calls == 0 && len(l.waiting) == 0; !idle || l.shared {
		done, filled := l.enqueue(groups, charges)
		s.mu.Unlock()
		if idle || filled {
			go l.gather()
		}
		<-done
		return
	}
	// An idle lane is run by the caller, which saves two goroutine switches.
	c := &call{groups: groups, charges: charges}
	l.start(c)
	s.mu.Unlock()
	if next := l.run(c); next != nil {
		go l.drain(next)
	}
}

// send makes one call within what is left of its oldest group's time.
func (s *Stage) send(c *call) Call {
	groups := c.groups
	oldest := groups[0].Began
	for _, g := range groups {
		oldest = min(oldest, g.Began)
	}
	timeout := s.options.Timeout
	deadline := time.Now().Add(min(timeout, timeout+grace-time.Duration(s.options.Clock()-oldest)*time.Microsecond))
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()

	if s.serial {
		select {
		case s.racing <- struct{}{}:
			defer func() { <-s.racing }()
		case <-ctx.Done():
		}
	}
	start := time.Now()
	allowed := deadline.Sub(start)
	if allowed < timeout/16 || c.crowded && allowed < timeout/2 {
		err := s.health.blame(c.crowded)
		store.FailAll(groups, err)
		return Call{Err: err}
	}
	s.backend.Apply(ctx, groups)
	return s.judge(c, start, allowed)
}

// judge sums a call up. Running out of time proves nothing of the store unless it had
// a fair share of it, and a timeout noticed long after it fell due means that this
// process was starved or frozen.
func (s *Stage) judge(c *call, start time.Time, allowed time.Duration) Call {
	result, half := Call{Groups: len(c.groups), Took: time.Since(start)}, s.options.Timeout/2
	var tooLate error
	if result.Took >= allowed {
		if crowded := c.crowded || s.floodedWithKeys(); allowed < half || result.Took > allowed+half || crowded && s.health.answeredLately() {
			tooLate = s.health.blame(crowded)
		}
	}
	for _, g := range c.groups {
		if tooLate != nil && store.IsFailure(g.Err) {
			if unsure, is := errors.AsType[*store.Unsure](g.Err); is {
				unsure.Err = tooLate
			} else {
				g.Err = tooLate
			}
		}
		if g.Err != nil && !store.IsFailure(result.Err) {
			result.Err = g.Err
		}
	}
	if store.IsFailure(tooLate) && result.Err != nil {
		return result // it adds nothing to what is known
	}
	s.health.add(result, start.Add(result.Took))
	s.options.Observe(result, c.groups)
	return result
}

// floodedWithKeys reports whether a flood of keys has arrived, which also slows calls that left before it.
func (s *Stage) floodedWithKeys() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.lanes) > crowd
}
