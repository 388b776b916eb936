package limiter

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// Report says how an admitted request went. Its costs are totals: one that is left
// out keeps the estimate.
type Report struct {
	Ticket string
	Costs
	Status  int // the backend's, or 0
	Latency *time.Duration
}

// Why a genuine ticket was not settled. Any other error of Report but ErrBadTicket
// is the store's, and the report may be sent again.
var (
	ErrDuplicate = errors.New("the ticket was settled before")
	ErrExpired   = errors.New("the ticket has expired")
)

// A marker outlives its ticket by enough to cover the clocks of a fleet.
const markerMargin = 60 * meter.Second

var usualMarker = meter.Bucket(1, ticketLife.Microseconds()+markerMargin, 1)

// Report settles a ticket, once, whichever instance issued it.
func (e *Engine) Report(ctx context.Context, r *Report) error {
	now := e.begin()
	t, err := e.open(r.Ticket)
	if err != nil {
		return err
	}
	if now >= t.expires {
		return ErrExpired
	}
	set, _ := e.options.Rules(now)
	if set == NoRules {
		return ErrNotReady
	}
	if err := e.addUnbilledItems(ctx, set, t, r); err != nil {
		return err
	} else if t.unbilled != nil {
		now = e.options.Clock() // the read is not taken from the store's time
	}
	// During an outage, only the instance that charged its own share can tell whether the ticket was settled.
	g := &store.Group{Began: now, Charges: []store.Charge{e.marker(t, t.localTo == e.id)}}
	for i := range t.items {
		it := &t.items[i]
		rule := set.Renamed(it.rule)
		if rule == nil || rule.Base == nil {
			continue
		}
		if change, needed := it.settlement(rule, r); needed {
			change.Fair = it.mark != store.Key{} && e.isFair(rule)
			e.setReserve(&change, rule, High) // the ticket does not say whether it borrowed
			change.Legacy = change.Legacy || change.Limit.Bills() && e.options.Upgrading()
			g.Charges = append(g.Charges, store.Charge{
				Key: it.key, Mark: it.mark, Charge: change, Rule: rule.Name, Fallback: rule.Fallback, Scope: rule.Regions, Region: it.region,
			})
		}
	}
	e.options.Store.Apply(ctx, []*store.Group{g})
	switch {
	case g.Err != nil:
		return g.Err
	case !g.Admitted:
		return ErrDuplicate
	}
	for i := range t.items {
		if rule := set.Renamed(t.items[i].rule); rule != nil && rule.QueuesForSlots() {
			e.queue.slotFreed(t.items[i].key)
		}
	}
	e.billReport(ctx, set, g)
	e.pardon(ctx, set, t, r, now)
	if e.sample(set, t, r); e.options.Reported != nil {
		e.options.Reported(&r.Costs)
	}
	return nil
}

// marker is a charge that fits once in the ticket's life.
func (e *Engine) marker(t *ticket, local bool) store.Charge {
	identity := append(slices.Clone(e.prefix), "ticket"...)
	identity = binary.AppendVarint(binary.AppendVarint(identity, t.id[0]), t.id[1])
	c := store.Charge{Key: store.KeyOf(identity), Rule: store.Tickets, Charge: meter.Charge{Limit: &usualMarker, Cost: 1}}
	if life := t.expires - t.issued + markerMargin; life > usualMarker.Period {
		c.Limit = new(meter.Bucket(1, life, 1))
	}
	if len(t.items) > 0 { // so that most reports are one step in one region
		c.Region = t.items[0].region
	}
	if local {
		c.Fallback = store.Fallback{Mode: store.Local, Factor: 1}
	}
	return c
}

// settlement is the charge that turns what the check spent into what the report says.
func (it *item) settlement(rule *rules.Rule, r *Report) (c meter.Charge, needed bool) {
	it.limit.Leased, it.limit.Even, it.limit.MaxTurns = rule.Lease, rule.Algorithm == rules.LeakyBucket, 0
	if rule.BooksTurns() {
		it.limit.MaxTurns, it.limit.LongestWait = rule.Queue.MaxSize, rule.Queue.MaxWait.Microseconds()
	}
	rule.Bill(&it.limit)
	// Any charge also refills a bucket, which must not happen at a rate that is gone.
	c = meter.Charge{Limit: rule.Current(&it.limit), Entry: it.entry}
	if it.own {
		c.Limit = &it.limit
	}
	switch total := it.total(rule, r); {
	case rule.ResetOn.Has(r.Status):
		c.Op = meter.Reset
	case total < it.cost:
		c.Op, c.Cost, c.Extra = meter.Give, it.cost-total, total
	case total > it.cost:
		c.Op, c.Cost = meter.Owe, total-it.cost
	default:
		return c, false
	}
	return c, true
}

// total is what the rule should have been charged in the end.
func (it *item) total(rule *rules.Rule, r *Report) int64 {
	if rule.Algorithm == rules.Concurrency || rule.Refunds(r.Status) {
		return 0
	}
	if reported, given := r.of(rule.Unit); given {
		return rule.Charge(reported)
	}
	return it.cost
}

func (e *Engine) sample(set *rules.Set, t *ticket, r *Report) {
	for i := range t.items {
		it := &t.items[i]
		if rule := set.Renamed(it.rule); rule != nil && rule.Adaptive != nil && e.options.Pacer != nil {
			e.options.Pacer.Record(rule, Sample{r.Latency, r.Status, it.total(rule, r)})
		}
	}
}
