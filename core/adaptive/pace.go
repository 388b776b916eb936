package adaptive

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

const (
	// How often an instance visits a rule's document.
	visitWithTraffic   = 190 * meter.Millisecond // so every fourth tick of the upkeep
	visitWithoutUpkeep = 500 * meter.Millisecond
	visitWhileMoved    = meter.Second
	visitAtRest        = 30 * meter.Second

	writeSpacing = 25 * meter.Millisecond // between a fleet's writes to one document, on average
	tallyLife    = 5 * meter.Second       // an older one was frozen, and tells of a state that has passed
	aloneAfter   = 3                      // failed visits in a row
)

var kind = documents.Kind{Format: 1, Life: rules.MaxWarmUp + 10*time.Minute} // a rule without its document is cold

// pace is one rule on this instance.
type pace struct {
	options *Options
	view    atomic.Pointer[view]
	visited atomic.Int64
	resting atomic.Bool
	failing atomic.Int64 // visits in a row

	mu      sync.Mutex
	unsent  tally
	touched int64 // when unsent last grew

	turn   chan struct{} // held for a visit; it guards the rest
	state  state
	stored *documents.Document[state]
	wrote  int64
}

func newPace(options *Options, rule *rules.Rule) *pace {
	p := &pace{options: options, state: state{Rate: 1, Burst: 1}, turn: make(chan struct{}, 1)}
	p.stored = documents.Open[state](options.Documents, kind, "adaptive."+rule.Name)
	rate, burst := p.state.inForce(rule, options.Clock())
	p.view.Store(newView(rule, rate, burst))
	return p
}

// note changes the tally that is yet to be sent.
func (p *pace) note(now int64, change func(*tally)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now-p.touched > tallyLife {
		p.unsent = tally{}
	}
	p.touched = now
	change(&p.unsent)
}

func (p *pace) takeUnsent(now int64) (t tally) {
	p.note(now, func(unsent *tally) { t, *unsent = *unsent, tally{} })
	return t
}

// viewOf returns the limits of the rule, which may have been edited since the last visit.
func (p *pace) viewOf(rule *rules.Rule) *view {
	v := p.view.Load()
	if v.rule == rule {
		return v
	}
	edited := newView(rule, v.rate, v.burst)
	p.view.CompareAndSwap(v, edited)
	return edited
}

// due reports whether the upkeep should visit the document.
func (p *pace) due(now int64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !p.unsent.empty():
		return p.unvisitedFor(visitWithTraffic, now)
	case p.resting.Load():
		return p.unvisitedFor(visitAtRest, now)
	}
	return p.unvisitedFor(visitWhileMoved, now)
}

// overdue reports whether a request should do the upkeep's work: the rule was idle
// here, or the process was frozen. No request waits for a store that is failing.
func (p *pace) overdue(now int64) bool {
	return p.unvisitedFor(visitWithoutUpkeep, now) && !p.stored.Down()
}

func (p *pace) unvisitedFor(span, now int64) bool {
	since := now - p.visited.Load()
	return since >= span || since <= -span // the clock was set back
}

// tryVisit is visit, unless one is under way. The Step of an instance that is left
// alone carries the error.
func (p *pace) tryVisit(ctx context.Context, rule *rules.Rule, timeout time.Duration) {
	select {
	case p.turn <- struct{}{}:
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		_ = p.visit(ctx, rule, nil)
		<-p.turn
	default:
	}
}

// visit reads the fleet's state, adds what this instance has seen, and takes a step if
// one is due. While the store fails, it does so on this instance's own copy.
func (p *pace) visit(ctx context.Context, rule *rules.Rule, signals Signals) error {
	began := p.options.Clock()
	err := p.read(ctx)
	if err == nil {
		err = p.write(ctx, rule, signals)
	}
	switch {
	case errors.Is(err, store.ErrConflict):
		began -= visitWithTraffic / 2 // come back sooner, and out of step with the winner
	case err == nil:
		p.failing.Store(0)
	case p.failing.Add(1) >= aloneAfter:
		now := p.options.Clock()
		t, next := p.takeUnsent(now), p.state
		t.Signals = signals
		p.stored.Forget()
		reason, _ := next.advance(rule, &t, now, true)
		p.adopt(rule, next, reason, err)
	}
	p.visited.Store(began)
	now := p.options.Clock()
	p.resting.Store(p.state.atRest(rule, now))
	rate, burst := p.state.inForce(rule, now)
	if v := p.view.Load(); v.rule != rule || v.rate != rate || v.burst != burst {
		p.view.Store(newView(rule, rate, burst))
	}
	return err
}

func (p *pace) read(ctx context.Context) error {
	inStep := p.stored.Value != nil
	changed, err := p.stored.Read(ctx)
	// After an outage the store is behind, and the first instance back refills it.
	if stored := p.stored.Value; changed && stored != nil && (inStep || p.state.Began-stored.Began <= 2*window) {
		p.state = *stored
	}
	return cmp.Or(err, p.stored.Unreadable)
}

func (p *pace) write(ctx context.Context, rule *rules.Rule, signals Signals) error {
	now := p.options.Clock()
	// A large fleet would spend its writes on lost races, so each instance saves more up.
	since, spacing := now-p.wrote, writeSpacing*int64(p.options.Instances())
	if signals == nil && since >= 0 && since < spacing-visitWithTraffic/2 {
		return nil
	}
	unsent := p.takeUnsent(now)
	t, next := unsent, p.state
	t.Signals = signals
	reason, changed := next.advance(rule, &t, now, false)
	if !changed {
		return nil
	}
	err := p.stored.Write(ctx, &next)
	if err == nil {
		p.wrote = now
		p.adopt(rule, next, reason, nil)
	} else {
		p.note(now, func(t *tally) { t.add(&unsent) })
	}
	return err
}

func (p *pace) adopt(rule *rules.Rule, next state, reason string, alone error) {
	if own := rule.Base.Rate.PerSecond(); reason != "" {
		p.options.OnStep(Step{Rule: rule.Name, From: round(p.state.Rate * own), To: round(next.Rate * own), Reason: reason, Alone: alone})
	}
	p.state = next
}
