package stats

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

const collectEvery = 250 * time.Millisecond

// Source is what an instance knows of itself. Statistics, metrics and alerts all read it.
type Source struct {
	Recorder             *Recorder
	Rules                func() *rulebook.Edition
	Status               func() Status
	Instances            func() int     // the fleet's size
	RequestUnits         func() float64 // nil unless the store charges for each call
	Store, Host, Version string
}

// Options configure an Aggregator.
type Options struct {
	Source
	Documents documents.Client // of this instance's region
	Replica   *replica.Replica // nil with one store
	// OnRefusals is given each refusal once: in the Count of a listed one, or in a count by rule. It must not block.
	OnRefusals func(listed []Refusal, unlisted map[string]int64)
	// OnTrouble is told when reports stop reaching the store.
	OnTrouble func(error)
}

// Status is where an instance stands now.
type Status struct {
	RuleVersion int64
	Outage      error              // why it does without the store, or nil
	Waiting     map[string]int     // by rule
	Rates       map[string]float64 // of adaptive rules, per second
}

// Aggregator shares an instance's statistics with the fleet, and reads the fleet's.
type Aggregator struct {
	Options
	instance Instance
	// A report is made this often while something changes, and at least every heartbeat.
	every, heartbeat time.Duration

	collecting sync.Mutex
	collected  time.Time

	mu           sync.Mutex
	own          delta // all that this instance counted, for when the store is down
	pending      delta // what is yet to be sent
	latency      [2]Distribution
	latencySince time.Time // when latency[1] was read; latency[0] is a minute older

	writer  writer
	readers sync.Map // of *reader, by region
}

// NewAggregator returns an Aggregator. Run its Tasks.
func NewAggregator(o Options) *Aggregator {
	a := &Aggregator{Options: o, every: time.Second, heartbeat: 5 * time.Second}
	if o.RequestUnits != nil {
		a.every, a.heartbeat = 5*time.Second, time.Minute
	}
	a.instance = Instance{ID: strings.ToLower(rand.Text()[:10]), Host: o.Host, Region: o.Replica.Name(), Version: o.Version, Started: wallClock()}
	return a
}

// ID tells this instance from all others, and from its own next start.
func (a *Aggregator) ID() string { return a.instance.ID }

// Tasks collect from the Recorder and report to the store.
func (a *Aggregator) Tasks() []upkeep.Task {
	return []upkeep.Task{
		{Every: collectEvery, Run: func(context.Context) { a.Collect() }},
		{Every: a.every, Run: a.Report},
	}
}

// Collect takes what the Recorder has counted, and hands on its refusals. It does no I/O.
func (a *Aggregator) Collect() { a.collect(false) }

func (a *Aggregator) collect(last bool) {
	set := a.Rules().Set
	a.collecting.Lock()
	defer a.collecting.Unlock()
	now := wallClock()
	counts, keys := a.Recorder.collect(set), a.Recorder.sampler.collect()
	listed, unlisted := a.Recorder.refusals.collect(now, last)
	for i := range listed {
		listed[i].Instance, listed[i].Region = a.instance.ID, a.instance.Region
	}
	a.OnRefusals(listed, unlisted)

	// Counts belong to the step in which their interval began, unless the process was
	// frozen since: then they are of the request that woke it.
	began := a.collected
	if a.collected = now; now.Sub(began).Abs() > 8*collectEvery {
		began = now
	}
	fresh := delta{activity: activity{Refusals: listed}}
	fresh.Live.addStep(liveGrid.floor(began), counts)
	fresh.day.addStep(historyGrid.floor(began), counts)
	fresh.Keys.addStep(keysGrid.floor(began), bestKeys(keys, keysPerStage/2))

	a.mu.Lock()
	defer a.mu.Unlock()
	if !fresh.empty() {
		a.own.add(fresh, now)
		a.pending.add(fresh, now)
	}
	if now.Sub(a.latencySince) >= time.Minute {
		a.latency, a.latencySince = [2]Distribution{a.latency[1], a.Recorder.StoreTime.Read()}, now
	}
}

// Leave reports for the last time, and releases the report. Call it after the Tasks have stopped.
func (a *Aggregator) Leave(ctx context.Context) error {
	a.collect(true)
	a.writer.mu.Lock()
	defer a.writer.mu.Unlock()
	status := a.Status()
	if status.Outage != nil {
		return status.Outage
	}
	return a.sendAll(ctx, status, 0)
}

// describe writes this instance's state into a report, and reserves that for the time of hold.
func (a *Aggregator) describe(s *report, status Status, now time.Time, hold time.Duration) {
	s.Instance, s.Until, s.Waiting, s.Rates = a.instance, now.Add(hold), status.Waiting, status.Rates
	s.Instance.RuleVersion, s.Instance.Seen, s.Instance.Breaker = status.RuleVersion, now, "closed"
	if status.Outage != nil {
		s.Instance.Breaker = "open"
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if calls := a.Recorder.StoreTime.Read().Since(a.latency[0]); calls.Count > 0 {
		milliseconds := func(q float64) float64 { return float64(int64(calls.Quantile(q))) / 1000 }
		s.Instance.StoreLatency = &Latency{Calls: calls.Count, P50: milliseconds(0.5), P99: milliseconds(0.99)}
	}
}

// wallClock has no monotonic reading, which can stall while a process is frozen.
func wallClock() time.Time { return time.UnixMicro(store.Now()).UTC() }
