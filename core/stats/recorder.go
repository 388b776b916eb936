package stats

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// Reasons lists the reasons for a refusal, the commonest first.
var Reasons = [...]limiter.Reason{
	limiter.RateLimited, limiter.Blocked, limiter.CostExceedsLimit, limiter.QueueFull,
	limiter.QueueTimeout, limiter.Busy, limiter.StoreUnavailable, limiter.StoreDegraded, limiter.NoCredit, limiter.Banned,
	limiter.FairShare,
}

// Recorder is an instance's one set of counters: the statistics, the metrics, the
// log of refusals and the alerts all read it. Its memory is bounded but for the rules.
type Recorder struct {
	CheckTime *Histogram // microseconds, without time in a queue; from the sample
	StoreTime *Histogram // microseconds, of each call that charged counters
	BatchSize *Histogram // requests in such a call
	// Of those calls, the ones that ended in an error.
	StoreFailed, StoreThrottled, StoreBusy atomic.Int64
	RefusedFor                             [len(Reasons)]atomic.Int64

	Denied    Tally // calls that were denied access, by reason
	StoreFull Tally // new keys that a full store had no room for, by rule

	refusals refusalList
	versions versions
	all      counters
	table    atomic.Pointer[table]
	mu       sync.Mutex
	byName   map[string]*counters
	sampler  sampler
}

// table finds the counters of a set's rules without a lock.
type table struct {
	set      *rules.Set
	counters []*counters // by Rule.Index
}

// versions remembers the version of each set of rules for as long as a check still uses it.
type versions struct {
	current func() *rulebook.Edition
	mu      sync.Mutex
	bySet   map[weak.Pointer[rules.Set]]Version
}

// Version names the rules that a decision was made by.
type Version struct{ Number, Checksum int64 }

func (v *versions) of(set *rules.Set) Version {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.bySet, func(set weak.Pointer[rules.Set], _ Version) bool { return set.Value() == nil })
	current := v.current()
	v.bySet[weak.Make(current.Set.Written())] = Version{int64(current.Version), int64(current.Checksum)}
	return v.bySet[weak.Make(set.Written())]
}

// NewRecorder returns a Recorder that has counted nothing. current gives the rules in force.
func NewRecorder(current func() *rulebook.Edition) *Recorder {
	times := []int64{10, 25, 50, 100, 250, 500, 1e3, 2500, 5e3, 10e3, 25e3, 50e3, 100e3, 150e3, 250e3, 500e3, 1e6}
	r := &Recorder{
		CheckTime: newHistogram(times...), StoreTime: newHistogram(times[3:]...),
		BatchSize: newHistogram(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024),
		byName:    map[string]*counters{},
		versions:  versions{current: current, bySet: map[weak.Pointer[rules.Set]]Version{}},
	}
	r.refusals = refusalList{
		version: r.RuleVersion, swept: wallClock(),
		keys: map[uint64]*refusedKey{}, rules: map[string]*allowance{}, values: map[uint64]int{}, variety: map[uint64]int{},
	}
	r.table.Store(&table{})
	return r
}

// Record counts a decision. It keeps nothing of it but copies.
func (r *Recorder) Record(d *limiter.Decision) {
	if d.Peek {
		return
	}
	if d.Allowed {
		r.countAllowed(d)
	} else {
		r.countRefused(d)
	}
	r.countLimits(d)
	r.all.addIf(d.Degraded, degraded)
	if weight := r.sampler.draw(); weight > 0 {
		r.CheckTime.observe(store.Now()-d.Began-d.Waited.Microseconds(), weight)
		r.sampler.add(d, weight)
	}
}

func (r *Recorder) countAllowed(d *limiter.Decision) {
	r.all.outcomes[allowed].Add(1)
	r.all.addIf(d.Waited > 0 || d.Delay > 0, queued)
	if d.Set.HasDescriptors() {
		r.countExemptDescriptors(d)
	}
	switch {
	case len(d.Matches.List) == 0:
		r.all.outcomes[unmatched].Add(1)
	case d.Rule != nil:
		c := r.countersOf(d.Set, d.Rule)
		c.outcomes[allowed].Add(1)
		c.outcomes[exempt].Add(1)
		r.all.outcomes[exempt].Add(1)
	case len(d.Limits) == 0: // the store gave no result, and no rule minded
		for i, m := range d.Matches.List {
			if m.Rule.Base != nil && (i == 0 || d.Matches.List[i-1].Rule != m.Rule) {
				r.countPassed(d, m.Rule, false)
			}
		}
	}
}

func (r *Recorder) countExemptDescriptors(d *limiter.Decision) {
	for _, m := range d.Matches.List {
		if m.Rule.Descriptor != nil && m.Rule.Action == rules.Exempt && m.Rule.Mode == rules.Enforce {
			c := r.countersOf(d.Set, m.Rule)
			c.outcomes[allowed].Add(1)
			c.outcomes[exempt].Add(1)
		}
	}
}

func (r *Recorder) countRefused(d *limiter.Decision) {
	reason := max(slices.Index(Reasons[:], d.Reason), 0)
	r.RefusedFor[reason].Add(1)
	r.all.outcomes[refused].Add(1)
	c := r.countersOf(d.Set, d.Rule)
	c.outcomes[refused].Add(1)
	c.addIf(d.Degraded, degraded)
	r.refusals.add(d, reason)
}

// countLimits counts a rule once, though a request with several views can meet several of its counters.
func (r *Recorder) countLimits(d *limiter.Decision) {
	var exceeded, waited, shadowed bool
	for i := range d.Limits {
		l := &d.Limits[i]
		exceeded, waited = exceeded || l.Exceeded, waited || l.Wait > 0
		if i+1 < len(d.Limits) && d.Limits[i+1].Rule == l.Rule {
			continue
		}
		if l.Shadow && exceeded {
			r.countersOf(d.Set, l.Rule).outcomes[wouldRefuse].Add(1)
			shadowed = true
		} else if d.Allowed {
			r.countPassed(d, l.Rule, waited && !l.Shadow)
		}
		exceeded, waited = false, false
	}
	r.all.addIf(shadowed, wouldRefuse)
}

func (r *Recorder) countPassed(d *limiter.Decision, rule *rules.Rule, waited bool) {
	c := r.countersOf(d.Set, rule)
	c.outcomes[allowed].Add(1)
	c.addIf(waited, queued)
	c.addIf(d.Degraded, degraded)
}

// countersOf is slow only between a change of rules and the next collection.
func (r *Recorder) countersOf(set *rules.Set, rule *rules.Rule) *counters {
	if t := r.table.Load(); t.set == set && rule.Index >= 0 {
		return t.counters[rule.Index]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.named(rule.Name)
}

func (r *Recorder) named(name string) *counters {
	c := r.byName[name]
	if c == nil {
		c = &counters{}
		r.byName[name] = c
	}
	return c
}

// RecordCall counts a call to the shared store.
func (r *Recorder) RecordCall(call fleet.Call) {
	r.StoreTime.observe(call.Took.Microseconds(), 1)
	r.BatchSize.observe(int64(call.Groups), 1)
	switch {
	case call.Err == nil:
	case errors.Is(call.Err, store.ErrThrottled):
		r.StoreThrottled.Add(1)
	case errors.Is(call.Err, store.ErrBusy):
		r.StoreBusy.Add(1)
	default:
		r.StoreFailed.Add(1)
	}
}

// RuleVersion returns the version of the rules that a decision was made by.
func (r *Recorder) RuleVersion(set *rules.Set) Version { return r.versions.of(set) }

// All counts each request since the start, once.
func (r *Recorder) All() Counts { return r.all.read().counts() }

// Rule counts the decisions of a rule of the set, since a rule of that name came into force.
func (r *Recorder) Rule(set *rules.Set, rule *rules.Rule) Counts {
	return r.countersOf(set, rule).read().counts()
}

// collect returns by rule what was counted since it was last called.
// It forgets the rules that are no longer in set.
func (r *Recorder) collect(set *rules.Set) map[string]sums {
	r.RuleVersion(set) // so that it is known to a request that is held past the next change
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.table.Load().set != set {
		t := &table{set: set}
		for _, rule := range set.Rules {
			t.counters = append(t.counters, r.named(rule.Name))
		}
		r.table.Store(t)
	}
	fresh := map[string]sums{}
	if s := r.all.collect(); s != (sums{}) {
		fresh[allRules] = s
	}
	for name, c := range r.byName {
		s := c.collect()
		if s != (sums{}) {
			fresh[name] = s
		}
		// A check may still hold the counters, so they get one more collection.
		wasDeleted := c.deleted
		if c.deleted = set.Rule(name) == nil; c.deleted && wasDeleted && s == (sums{}) {
			delete(r.byName, name)
		}
	}
	return fresh
}
