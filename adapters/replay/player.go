package replay

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/adapters/trafficlog"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// unlimitedKeys is a cap that no log reaches, so no counter is dropped before it is whole.
const unlimitedKeys = math.MaxInt / 8

// player is a gateway that lives in the log's time: it checks each request, and
// reports how it ended when it ended.
type player struct {
	in      *input
	engine  *limiter.Engine
	now     int64
	pending events
	envoy   envoy

	untold []*call // in the log's order
	spare  *call
	slots
}

func newPlayer(in *input, set *rules.Set) *player {
	p := &player{in: in, envoy: envoyFor(set), slots: slots{map[store.Key][]*call{}, map[store.Key]int64{}}}
	o := limiter.Options{
		Store: unmarked{memory.New(unlimitedKeys)}, Rules: limiter.Fixed(set), Accounts: in.accountsUnder(set), Clock: func() int64 { return p.now },
	}
	p.warmUp(set, &o)
	p.engine = limiter.New(o)
	return p
}

// unmarked keeps no record of settled tickets: none is reported twice here, and a busy log would have millions.
type unmarked struct{ store.Store }

func (u unmarked) Apply(ctx context.Context, groups []*store.Group) {
	for _, g := range groups {
		g.Charges = slices.DeleteFunc(g.Charges, func(c store.Charge) bool { return c.Rule == store.Tickets })
	}
	u.Store.Apply(ctx, groups)
}

// call is one request of the log.
type call struct {
	check       limiter.Request
	d           limiter.Decision
	amounts     []int64 // that the check points to
	at, latency int64
	status      int

	waiting       bool
	counter, line store.Key // of the slot that it waits for
}

// play decides every request, and tells decided of each in the log's order, until that returns an error.
func (p *player) play(decided func(*limiter.Decision) error) error {
	played := 0
	for r := range p.in.log.Requests() {
		if played++; played%progressStep == 0 {
			p.in.progress.add(progressStep)
		}
		if err := p.runUntil(r.At); err != nil {
			return err
		}
		p.now = r.At
		c := p.newCall(r)
		p.untold = append(p.untold, c)
		p.try(c)
		if err := p.tell(decided); err != nil {
			return err
		}
	}
	if len(p.untold) > 0 {
		if err := p.runUntil(math.MaxInt64); err != nil {
			return err
		}
	}
	return p.tell(decided)
}

// try checks the call, which then goes, is refused, or waits for a slot.
func (p *player) try(c *call) {
	d := &c.d
	p.engine.Check(context.Background(), &c.check, d)
	if l, line := d.AwaitedSlot(c.waiting); l != nil {
		p.await(c, l, line)
	} else if c.waiting {
		p.endWait(c)
	}
	if d.Allowed && slices.ContainsFunc(d.Limits, func(l limiter.Limit) bool { return awaitsOutcome(l.Rule) }) {
		end := p.now + d.Delay.Microseconds() + c.latency
		heap.Push(&p.pending, event{at: end, ticket: d.Ticket, status: c.status})
		p.expectFreeSlots(d, end)
	}
	d.Ticket = "" // it is good nowhere else, and would make each run's output differ
}

// tell passes on the decisions that no earlier request is still waiting for.
func (p *player) tell(decided func(*limiter.Decision) error) error {
	n := 0
	for ; n < len(p.untold) && !p.untold[n].waiting; n++ {
		if err := decided(&p.untold[n].d); err != nil {
			return err
		}
		p.spare = p.untold[n]
	}
	if n == len(p.untold) {
		p.untold = p.untold[:0]
	} else {
		p.untold = p.untold[n:]
	}
	return nil
}

func (p *player) newCall(r *trafficlog.Request) *call {
	c := p.spare
	if p.spare = nil; c == nil {
		c = &call{check: limiter.Request{Defer: true, Attributes: make([]rules.Attribute, len(p.in.attributes))}}
		for i, name := range p.in.attributes {
			c.check.Attributes[i].Name = name
		}
	}
	c.at, c.latency, c.status, c.amounts = r.At, max(r.Latency, 0), max(r.Status, 0), append(c.amounts[:0], r.Amounts...)
	p.describe(&c.check, r.Values, c.amounts)
	return c
}

func (p *player) describe(check *limiter.Request, values []string, amounts []int64) {
	for i, value := range values {
		check.Attributes[i].Value = value
	}
	check.Cost, check.Units = nil, check.Units[:0]
	for _, c := range p.in.costs {
		switch amount := &amounts[c.amount]; {
		case *amount == trafficlog.Absent:
		case c.unit == "":
			check.Cost = amount
		default:
			check.Units = append(check.Units, limiter.UnitCost{Unit: c.unit, Amount: *amount})
		}
	}
	p.envoy.describe(check)
}

func (p *player) runUntil(now int64) error {
	for len(p.pending) > 0 && p.pending[0].at <= now {
		e := heap.Pop(&p.pending).(event)
		if p.now = e.at; e.run != nil {
			e.run()
			continue
		}
		// A request that outlasts its ticket stays charged, as it would live.
		if err := p.engine.Report(context.Background(), &limiter.Report{Ticket: e.ticket, Status: e.status}); err != nil && !errors.Is(err, limiter.ErrExpired) {
			return err
		}
	}
	return nil
}

// event is a report, or else something to run.
type event struct {
	at     int64
	ticket string
	status int
	run    func()
	order  int // among those at one time; reports come first
}

// events is a heap, soonest first.
type events []event

func (h events) Len() int { return len(h) }
func (h events) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].at, h[j].at), h[i].order-h[j].order) < 0
}
func (h events) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *events) Push(e any)   { *h = append(*h, e.(event)) }

func (h *events) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
