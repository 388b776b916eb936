// Package limiter is the engine: it turns a request into one group of charges, and
// the store's results into a decision. It also holds queued requests and settles tickets.
//
// A check runs through plan.go, the store and results.go. Some rules need more:
//
//	queue, hold      hold a request until the turn that it has booked
//	align            gives a request under several queues one turn in all
//	slots, slotline  hold a request until a slot of a concurrency limit is free
//	notices          tell other instances who waits for a slot here
//	gate, ban        refuse a key that is banned, or behind waiters, in the same store call
//	ticket, report   sign what a check charged, and correct it afterwards
//	unbilled         keeps what was spent while an account could not be read
package limiter

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// Options configure an Engine. Store and Rules are required.
type Options struct {
	Store     store.Store
	Rules     RuleSource
	Namespace string
	Clock     func() int64 // Unix microseconds; the default is the wall clock
	Secrets   Secrets      // sign tickets; by default they are good on this engine alone
	Pacer     Pacer        // without one, adaptive rules keep their rate
	Accounts  Accounts     // without them, no value has an account
	// MaxUnbilled caps the sums that wait for their accounts. Past it, requests that need another are refused.
	MaxUnbilled int
	// SlotPoll is how often a line of waiters looks for a slot that another instance has freed.
	SlotPoll time.Duration
	// CatchUp runs before each call. It may wait for the rules, and then says so.
	CatchUp func(now int64) (waited bool)
	// Upgrading reports whether instances of an earlier release may share the store. While
	// they do, counters keep the names and forms that those know.
	Upgrading func() bool
	// Observe sees each decision before the caller does. It must be quick, and keep nothing of it.
	Observe func(*Decision)
	// Reported sees the costs of each report that is settled, on the same terms.
	Reported func(*Costs)
	// Bill hears the results of a check, a batch or a report, before the caller does. It may wait.
	Bill func(context.Context, []Billed)
}

// RuleSource returns the rules in force, without waiting. They are provisional if the store
// that owns them has not answered yet.
type RuleSource func(now int64) (set *rules.Set, provisional bool)

// NoRules is what a RuleSource returns while it has none to judge by. Checks are then NotReady.
var NoRules, _ = rules.Compile(&rules.Node{Kind: rules.Map, Fields: []rules.Field{{Name: "rules", Value: &rules.Node{Kind: rules.List}}}})

// ErrNotReady is a report's error then.
var ErrNotReady = errors.New("this instance has not been able to read the saved rules yet")

// Fixed is a RuleSource that never changes.
func Fixed(set *rules.Set) RuleSource {
	return func(int64) (*rules.Set, bool) { return set, false }
}

// Pacer moves the limits of adaptive rules.
type Pacer interface {
	// Limit returns the limit to apply in place of the match's own.
	Limit(match *rules.Match) *meter.Limit
	// Record hears how a request that the rule admitted went.
	Record(rule *rules.Rule, sample Sample)
}

// Sample is what a report says of the backend.
type Sample struct {
	Latency *time.Duration // nil if not reported
	Status  int            // 0 if not reported
	Cost    int64          // what the rule was charged in the end
}

// Engine decides requests. It is safe for concurrent use.
type Engine struct {
	options Options
	prefix  []byte // of every counter's identity
	id      int64  // tells this engine's tickets from others'
	queue   queue

	unbilled  unbilled
	asksFirst sync.Map // by a rule's name, whether Envoy has been seen to ask it with a cost of 0

	longestHold atomic.Pointer[time.Duration]
}

// New returns an engine.
func New(options Options) *Engine {
	if options.Clock == nil {
		options.Clock = store.Now
	}
	if options.Upgrading == nil {
		options.Upgrading = func() bool { return false }
	}
	if options.Secrets == nil {
		options.Secrets = Keys(randomSecret())
	}
	options.SlotPoll = cmp.Or(options.SlotPoll, defaultSlotPoll)
	e := &Engine{options: options, id: randomID()}
	e.prefix = append(binary.AppendUvarint(nil, uint64(len(options.Namespace))+1), options.Namespace...)
	e.queue.init()
	e.unbilled.sums = map[likeness]*Unbilled{}
	return e
}

// begin returns the time at which a call starts: a wait for the rules is not taken from the store's.
func (e *Engine) begin() int64 {
	now := e.options.Clock()
	if e.options.CatchUp != nil && e.options.CatchUp(now) {
		return e.options.Clock()
	}
	return now
}

// Rules returns the rules in force.
func (e *Engine) Rules() *rules.Set {
	set, _ := e.options.Rules(e.begin())
	return set
}

// Check decides the request and writes the answer to d. It holds a queued request
// until its turn, or until ctx is done; it asks for ctx.Done only then.
func (e *Engine) Check(ctx context.Context, r *Request, d *Decision) {
	if e.decide(ctx, r, d); d.gated && !e.awaitSlot(ctx, r, d) {
		e.countStrikes(ctx, d)
	}
	if len(d.amounts) > 0 {
		e.settleAmounts(ctx, r, d)
	}
	e.conclude(ctx, r, d)
}

// decide asks the store once.
func (e *Engine) decide(ctx context.Context, r *Request, d *Decision) {
	now := e.begin()
	set, provisional := e.options.Rules(now)
	if e.plan(r, d, set, now, true); len(d.Matches.Unread) > 0 {
		e.readAccounts([]*Decision{d}, now, func(int) { e.plan(r, d, set, now, true) })
	}
	if e.setAside(r, d); r.OwnersOf != nil {
		d.planAmounts(r)
	}
	if d.Degraded = provisional; len(d.group.Charges) > 0 {
		e.options.Store.Apply(ctx, d.groups[:])
		e.alignTurns(ctx, d)
		e.billChecks(ctx, d)
		e.claimShares(d)
		d.readResults()
	}
}

// CheckAll decides each request on its own, in order, in as few store calls as it
// can. None is held, so only a deferred one may book a turn.
//
// agree, if given, bounds the work: it is told how many rules each request matches,
// and its error stops the call with nothing spent.
func (e *Engine) CheckAll(ctx context.Context, requests []*Request, decisions []*Decision, agree func(matches int) error) error {
	now := e.begin()
	set, provisional := e.options.Rules(now)
	decisions = decisions[:len(requests)]
	var refused error
	plan := func(i, agreed int) {
		if refused != nil {
			return
		}
		if e.plan(requests[i], decisions[i], set, now, requests[i].Defer); agree != nil {
			refused = agree(max(len(decisions[i].Matches.List)-agreed, 0))
		}
	}
	for i := range requests {
		if plan(i, 0); refused != nil {
			return refused
		}
	}
	if e.readAccounts(decisions, now, func(i int) { plan(i, len(decisions[i].Matches.List)) }); refused != nil {
		return refused
	}
	groups := make([]*store.Group, 0, len(requests))
	for i, d := range decisions {
		e.setAside(requests[i], d)
		if d.Degraded = provisional; len(d.group.Charges) > 0 {
			groups = append(groups, &d.group)
		}
	}
	if len(groups) > 0 {
		e.options.Store.Apply(ctx, groups)
		e.alignTurns(ctx, decisions...)
		e.billChecks(ctx, decisions...)
		e.claimShares(decisions...)
		for _, d := range decisions {
			if len(d.group.Charges) > 0 {
				d.readResults()
			}
		}
		e.countStrikes(ctx, decisions...)
	}
	for i, r := range requests {
		e.conclude(ctx, r, decisions[i])
	}
	return nil
}

// conclude completes a decision whose results have been read.
func (e *Engine) conclude(ctx context.Context, r *Request, d *Decision) {
	if d.Set == NoRules {
		d.refuse(NotReady, &rules.Rule{}, troubleRetry)
		return
	}
	if d.Matches.Unsure {
		d.doubt()
	}
	if d.Allowed && !r.Peek {
		if d.Delay > 0 && !r.Defer {
			e.hold(ctx, r, d)
		}
		if d.Allowed && d.unbilled != nil {
			e.unbilled.add(d.unbilled)
		}
		if d.Allowed && (r.Ticket || d.needsTicket()) {
			d.Ticket = e.issue(d)
		}
	}
	if e.options.Observe != nil {
		e.options.Observe(d)
	}
}

// keyOf names the counter of d.Matches.List[match].
func (e *Engine) keyOf(d *Decision, match int) store.Key {
	m := &d.Matches.List[match]
	if m.Tier != m.Rule.Base && e.options.Upgrading() {
		return e.keyAt(d, match, m.Rule.Base)
	}
	return e.keyAt(d, match, m.Tier)
}

func (e *Engine) keyAt(d *Decision, match int, tier *rules.Tier) store.Key {
	d.identity = d.Matches.AppendIdentityAt(append(d.identity[:0], e.prefix...), match, tier)
	return store.KeyOf(d.identity)
}
