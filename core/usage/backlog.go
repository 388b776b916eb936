package usage

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	pieceJobs  = 256
	maxUnfiled = 10_000 // past it, a key waits for its next charge or the sweep
	// quiet is how long after its last degraded charge a key is looked at for the last time. A single
	// failed call starts no recovery, and by then the fleet knows what became of it.
	quiet = 2 * meter.Second
)

// place is one window of one counter.
type place struct {
	counter store.Key
	end     int64
}

// backlog is the work that no caller waits for.
type backlog struct {
	mu      sync.Mutex
	waiting map[place]*job     // admitted without the store, or not written
	unfiled map[store.Key]*job // counters that hold a settled window
	dropped int

	working *semaphore.Weighted // held across store calls
	full    bool                // under that: the store had no room for the last records
	retryAt int64
}

// keep adds what build returns to the waiting list, unless that has the place already.
func (k *Keeper) keep(at place, hasOwner bool, build func() Waiting) {
	b := &k.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	j := b.waiting[at]
	if j == nil && len(b.waiting) >= k.MaxWaiting {
		b.dropped++
		return
	} else if j == nil || j.Owner == nil && hasOwner {
		j = &job{Waiting: build()}
		b.waiting[at] = j
	}
	j.touched = max(store.Now(), j.touched+1)
}

// Inherit takes on what an earlier process could not do.
func (k *Keeper) Inherit(all []Waiting) {
	for _, w := range all {
		k.keep(place{w.Counter, w.End}, w.Owner != nil, func() Waiting { return w })
	}
}

// Leave does what it can, and returns the rest, with how many of those have no record yet.
// Call it after the Tasks have stopped and the debts are paid.
func (k *Keeper) Leave(ctx context.Context) (left []Waiting, unindexed int) {
	for k.running.Load() > 0 && ctx.Err() == nil { // a WaitGroup would forbid a check that comes late
		time.Sleep(time.Millisecond)
	}
	k.trouble(ctx, "usage not written", cmp.Or(k.copyEvicted(ctx), k.work(ctx, 0)))
	b := &k.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range b.waiting {
		if left = append(left, j.Waiting); j.Owner != nil && !j.indexed {
			unindexed++
		}
	}
	return left, unindexed
}

func (k *Keeper) catchUp(ctx context.Context) {
	b := &k.backlog
	if store.Now() < b.retryAt {
		return
	}
	if err := errors.Join(k.copyEvicted(ctx), k.work(ctx, quiet), k.file(ctx)); err != nil {
		b.retryAt = store.Now() + meter.Second
		k.trouble(ctx, "usage not written yet", err)
	}
	b.mu.Lock()
	dropped := b.dropped
	b.dropped = 0
	b.mu.Unlock()
	if dropped > 0 {
		b.retryAt = store.Now() + meter.Second
		k.Log.Error("usage may be missing from exports: too many keys wait for the store", "charges", dropped)
	}
}

// work writes the waiting records as soon as the store answers. Once the fleet has paid its
// debts, and the key has been left alone for that long, it looks for thresholds, and is done.
func (k *Keeper) work(ctx context.Context, alone int64) error {
	if k.Records.Down() {
		return nil
	}
	if err := k.index(ctx); err != nil && !errors.Is(err, store.ErrFull) || k.Unsettled() != nil {
		return err
	}
	now := store.Now()
	return k.onWaiting(ctx, func(j *job) bool { return j.indexed && (alone == 0 || now-j.touched >= alone) },
		func(piece []*job) error { return k.review(ctx, piece) },
		func(j *job, touched int64) {
			if at := (place{j.Counter, j.End}); j.touched == touched && k.backlog.waiting[at] == j {
				delete(k.backlog.waiting, at)
			}
		})
}

// index writes the records that are waiting. If that takes more than a step, or the store
// has no room, it tells the other instances through the catalogue.
func (k *Keeper) index(ctx context.Context) error {
	write := func(piece []*job) error {
		for _, j := range piece {
			j.behind = len(piece) == pieceJobs || k.backlog.full
		}
		k.write(ctx, piece)
		k.backlog.full = errors.Is(firstError(piece), store.ErrFull)
		return nil
	}
	return k.onWaiting(ctx, func(j *job) bool { return !j.indexed }, write, func(j *job, _ int64) { j.indexed = true })
}

// lacks reports whether a key of one of the rule's windows that pass is still without its record.
func (k *Keeper) lacks(rule string, passes func(from, end int64) bool) bool {
	b := &k.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range b.waiting {
		if !j.indexed && j.Owner != nil && j.Rule == rule && passes(j.Owner.From, j.End) {
			return true
		}
	}
	return false
}

// onWaiting runs do on copies of the chosen jobs, until a piece fails. It calls done, under the
// mutex, for each job that need not be tried again, with its touched from when it was chosen.
func (k *Keeper) onWaiting(ctx context.Context, chosen func(*job) bool, do func([]*job) error, done func(j *job, touched int64)) (err error) {
	b := &k.backlog
	if err := b.working.Acquire(ctx, 1); err != nil {
		return err
	}
	defer b.working.Release(1)
	var originals, copies []*job
	b.mu.Lock()
	for _, j := range b.waiting {
		if chosen(j) {
			originals, copies = append(originals, j), append(copies, &job{Waiting: j.Waiting, touched: j.touched})
		}
	}
	b.mu.Unlock()
	for piece := range slices.Chunk(copies, pieceJobs) {
		if err := do(piece); err != nil {
			return err
		}
		b.mu.Lock()
		for i, j := range piece {
			if j.err == nil || hopeless(j.err) {
				done(originals[i], j.touched)
			} else {
				err = j.err
			}
		}
		b.mu.Unlock()
		if originals = originals[len(piece):]; err != nil {
			return err
		}
		k.trouble(ctx, "usage not written", firstError(piece))
	}
	return nil
}

// file copies the settled windows that charges have come upon. What fails shows again at the next charge.
func (k *Keeper) file(ctx context.Context) error {
	b := &k.backlog
	b.mu.Lock()
	counters := slices.Collect(maps.Values(b.unfiled))
	b.mu.Unlock()
	if len(counters) == 0 {
		return nil
	}
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, c := range counters {
			delete(b.unfiled, c.Counter)
		}
	}()
	for piece := range slices.Chunk(counters, pieceJobs) {
		reads, err := k.read(ctx, countersOf(piece))
		if err != nil {
			return err
		}
		var jobs []*job
		for i, c := range piece {
			jobs = c.appendSettled(jobs, reads[i])
		}
		k.write(ctx, jobs)
		if err := cmp.Or(k.acknowledge(ctx, jobs), firstError(jobs)); err != nil {
			return err
		}
	}
	return nil
}

// appendSettled appends a job like this one for each settled window of its counter. One that
// was indexed has its owner already, from the rule as it then was.
func (j *job) appendSettled(jobs []*job, read limiter.Visit) []*job {
	billing := read.Billing
	for i := 0; billing != nil && i < len(billing.Windows); i++ {
		w := &billing.Windows[i]
		if s := sightOf(read, w.End); s.live[0].Born == w.Born && s.settled() && w.Kept > read.Now {
			settled, owner := &job{Waiting: j.Waiting, sight: s}, *j.Owner
			settled.End, settled.Until, settled.Owner, owner.From = w.End, w.Kept, &owner, j.windows.Start(w.End)
			if s.has(func(w meter.Window) bool { return w.Noted > 0 }) {
				settled.Owner = nil
			}
			jobs = append(jobs, settled)
		}
	}
	return jobs
}

// evictions are the windows of counters that a store in this process had no room for.
type evictions struct {
	mu      sync.Mutex
	jobs    []*job
	count   atomic.Int64 // of all there have been
	copying sync.Mutex
}

// Evicted keeps the usage of a counter that is being dropped. It is quick, and calls no store.
func (k *Keeper) Evicted(rule string, key store.Key, billing *meter.Billing) {
	rule, _ = k.namesOf(rule)
	e := &k.evicted
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, w := range billing.Windows {
		if w.Kept == 0 { // it has credit, but keeps no usage
			continue
		} else if e.count.Add(1); len(e.jobs) < k.MaxWaiting {
			e.jobs = append(e.jobs, &job{Waiting: Waiting{window: window{rule, w.End}, Counter: key, Until: w.Kept}, sight: sight{live: []meter.Window{w}, now: store.Now()}, evicted: true})
		} else {
			k.trouble(context.Background(), "usage lost", errors.New("too many counters are evicted: raise --max-keys"))
		}
	}
}

func (e *evictions) holds(w window) bool {
	e.copying.Lock()
	defer e.copying.Unlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.ContainsFunc(e.jobs, func(j *job) bool { return j.window == w })
}

func (k *Keeper) copyEvicted(ctx context.Context) error {
	e := &k.evicted
	e.copying.Lock()
	defer e.copying.Unlock()
	e.mu.Lock()
	jobs := e.jobs
	e.jobs = nil
	e.mu.Unlock()
	k.write(ctx, jobs)
	failed := slices.DeleteFunc(jobs, func(j *job) bool { return j.err == nil || hopeless(j.err) })
	e.mu.Lock()
	defer e.mu.Unlock()
	e.jobs = append(e.jobs, failed...)
	return firstError(failed)
}
