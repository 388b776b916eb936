package adaptive

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

const (
	visitsAtOnce = 32
	raceWait     = 10 * time.Millisecond
)

// Options configure a Pacer. All but Clock are required.
type Options struct {
	Documents documents.Client
	Rules     limiter.RuleSource
	Instances func() int // the size of the fleet
	OnStep    func(Step) // told of each change of rate, on the one instance that made it
	Clock     func() int64
}

// Step is a change of a rule's rate.
type Step struct {
	Rule     string
	From, To float64 // per second
	Reason   string
	Alone    error // the store's failure, if the step holds for this instance only
}

// Pacer implements limiter.Pacer for one instance of a fleet. Run its Task, and show it
// every decision.
type Pacer struct {
	options  Options
	paces    sync.Map // by rule name
	listed   atomic.Pointer[listing]
	caughtUp upkeep.Throttle // when a check last waited for a visit
	visiting chan struct{}
}

// listing is the adaptive rules of a set.
type listing struct {
	set   *rules.Set
	rules []*rules.Rule
}

// New returns a Pacer. It touches the store only for adaptive rules.
func New(options Options) *Pacer {
	if options.Clock == nil {
		options.Clock = store.Now
	}
	return &Pacer{options: options, visiting: make(chan struct{}, visitsAtOnce)}
}

// Limit implements limiter.Pacer.
func (p *Pacer) Limit(match *rules.Match) *meter.Limit {
	pace := p.paceOf(match.Rule)
	// A check's timeout is running, so all its rules together get only a part of it.
	now, timeout := p.options.Clock(), p.options.Documents.Timeout
	if pace.overdue(now) && p.caughtUp.Allow(now, timeout) {
		pace.tryVisit(context.Background(), match.Rule, timeout/4)
	}
	return pace.viewOf(match.Rule).limit(match)
}

// Record implements limiter.Pacer. Samples that were admitted before the last cut count
// too: they are the only word of a backlog.
func (p *Pacer) Record(rule *rules.Rule, sample limiter.Sample) {
	pace := p.paceOf(rule)
	now := p.options.Clock()
	if pace.note(now, func(t *tally) { t.addSample(rule.Adaptive, sample) }); pace.overdue(now) {
		pace.tryVisit(context.Background(), rule, p.options.Documents.Timeout)
	}
}

// Observe tallies a decision for the adaptive rules that it met.
func (p *Pacer) Observe(d *limiter.Decision) {
	for i := range d.Limits {
		if l := &d.Limits[i]; l.Rule.Adaptive != nil && !d.Peek {
			p.paceOf(l.Rule).note(p.options.Clock(), func(t *tally) { t.addDecision(l, d.Allowed) })
		}
	}
}

// Signal tells the fleet what monitoring says of an adaptive rule's backend, and
// returns the rate per second. The signals count when the current window ends.
func (p *Pacer) Signal(ctx context.Context, rule *rules.Rule, signals Signals) (rate float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 4*p.options.Documents.Timeout)
	defer cancel()
	pace := p.paceOf(rule)
	select {
	case pace.turn <- struct{}{}:
		defer func() { <-pace.turn }()
	case <-ctx.Done():
		return 0, store.ErrBusy
	}
	for {
		if err := pace.visit(ctx, rule, signals); !errors.Is(err, store.ErrConflict) || ctx.Err() != nil {
			return round(pace.viewOf(rule).perSecond()), err
		}
		time.Sleep(rand.N(raceWait))
	}
}

// Rates returns the rate per second of each adaptive rule, by name, as this instance last saw it.
func (p *Pacer) Rates() map[string]float64 {
	rates := map[string]float64{}
	for _, rule := range p.adaptiveRules() {
		rates[rule.Name] = p.paceOf(rule).viewOf(rule).perSecond()
	}
	return rates
}

// Task keeps this instance in step with the fleet.
func (p *Pacer) Task() upkeep.Task {
	return upkeep.Task{Every: upkeep.Tick, Run: func(ctx context.Context) {
		var visits sync.WaitGroup
		defer visits.Wait()
		now := p.options.Clock()
		for _, rule := range p.adaptiveRules() {
			if pace := p.paceOf(rule); pace.due(now) {
				p.visiting <- struct{}{}
				visits.Go(func() {
					pace.tryVisit(ctx, rule, p.options.Documents.Timeout)
					<-p.visiting
				})
			}
		}
	}}
}

func (p *Pacer) paceOf(rule *rules.Rule) *pace {
	found, ok := p.paces.Load(rule.Name)
	if !ok {
		found, _ = p.paces.LoadOrStore(rule.Name, newPace(&p.options, rule))
	}
	return found.(*pace)
}

// adaptiveRules lists those in force, and forgets the rest.
func (p *Pacer) adaptiveRules() []*rules.Rule {
	set, _ := p.options.Rules(p.options.Clock())
	if l := p.listed.Load(); l != nil && l.set == set {
		return l.rules
	}
	l := &listing{set: set}
	for _, rule := range set.Rules {
		if rule.Adaptive != nil && rule.Mode != rules.Off {
			l.rules = append(l.rules, rule)
		}
	}
	for name := range p.paces.Range {
		if rule := set.Rule(name.(string)); rule == nil || rule.Adaptive == nil {
			p.paces.Delete(name)
		}
	}
	p.listed.Store(l)
	return l.rules
}
