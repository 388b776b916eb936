package embedded

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-limiter/weir/adapters/client"
	"github.com/weir-limiter/weir/adapters/inbound/answer"
	"github.com/weir-limiter/weir/adapters/wire"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

var (
	errClosed   = errors.New("weir: the Limiter is closed")
	errNegative = fmt.Errorf("%w: a cost must be 0 or more", client.ErrInvalid)
	errTooLarge = fmt.Errorf("%w: it may have at most %d attributes, as many costs, and %d KiB", client.ErrInvalid, wire.MaxAttributes, wire.MaxBody>>10)
)

// exchange is the memory that the engine works in.
type exchange struct {
	request  limiter.Request
	decision limiter.Decision
	cost     int64
	maxWait  time.Duration
	scratch  []byte
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

// Check implements client.Limiter. Trouble with the store is no error: each rule's
// on_store_failure decides then. StoreTimeout bounds a call to the store; the context does not.
func (l *Limiter) Check(ctx context.Context, r client.Request) (client.Decision, error) {
	if err := ctx.Err(); err != nil {
		return client.Decision{}, err
	} else if l.closed.Load() {
		return client.Decision{}, errClosed
	}
	x := exchanges.Get().(*exchange)
	defer exchanges.Put(x)
	if err := x.read(ctx, &r); err != nil {
		return client.Decision{}, err
	}
	l.node.Check(ctx, &x.request, &x.decision)
	d := decision(&x.decision, r.Limits)
	if r.HTTP {
		x.addHTTP(&d)
	}
	return d, nil
}

func (x *exchange) read(ctx context.Context, r *client.Request) error {
	priority, err := limiter.ParsePriority(string(r.Priority))
	if err != nil {
		return fmt.Errorf("%w: %w", client.ErrInvalid, err)
	}
	to := &x.request
	*to = limiter.Request{Attributes: to.Attributes[:0], Costs: to.Costs, Priority: priority, Peek: r.Peek, Record: r.Record, Ticket: r.Ticket}
	if len(r.Attributes) > wire.MaxAttributes {
		return errTooLarge
	}
	size := 0
	for name, value := range r.Attributes {
		to.Attributes, size = append(to.Attributes, rules.Attribute{Name: name, Value: value}), size+len(name)+len(value)
	}
	if size > wire.MaxBody {
		return errTooLarge
	}
	if patience, bounded := r.Patience(ctx); bounded {
		x.maxWait, to.MaxWait = patience, &x.maxWait
		to.Deadline, _ = ctx.Deadline()
	}
	if x.cost = r.Cost; x.cost == 0 {
		x.cost = 1
	}
	return setCosts(&to.Costs, &x.cost, r.Costs)
}

func setCosts(to *limiter.Costs, cost *int64, units map[string]int64) error {
	if to.Cost, to.Units = cost, to.Units[:0]; len(units) > wire.MaxAttributes {
		return errTooLarge
	}
	for unit, amount := range units {
		if amount < 0 {
			return errNegative
		}
		to.Units = append(to.Units, limiter.UnitCost{Unit: unit, Amount: amount})
	}
	if cost != nil && *cost < 0 {
		return errNegative
	}
	return nil
}

func decision(from *limiter.Decision, room []client.Limit) client.Decision {
	d := client.Decision{
		Allowed: from.Allowed, Reason: string(from.Reason), RetryAfter: from.RetryAfter,
		Degraded: from.Degraded, Waited: from.Waited, Ticket: from.Ticket, Limits: slices.Grow(room[:0], len(from.Limits)),
	}
	if !d.Allowed {
		d.Rule, d.ForSlot = from.Rule.PublicName(), from.Rule.Algorithm == rules.Concurrency
	}
	for i := range from.Limits {
		l := &from.Limits[i]
		if l.Rule.Hidden {
			continue
		}
		d.Limits = append(d.Limits, client.Limit{
			Rule: l.Rule.Name, Limit: l.Size, Remaining: l.Remaining, Reset: l.Reset, Shadow: l.Shadow, WouldRefuse: l.Shadow && l.Exceeded,
			Used: l.Used, Credit: l.Credit, Banned: l.Banned, Metered: l.Rule.Mode == rules.Meter,
		})
	}
	return d
}

func (x *exchange) addHTTP(d *client.Decision) {
	header := http.Header{}
	x.scratch = answer.Headers(x.scratch, &x.decision, func(name string, value []byte) {
		if name != "Cache-Control" && !strings.HasPrefix(name, "X-Weir-") {
			header.Set(name, string(value))
		}
	})
	if d.Header = header; !d.Allowed {
		d.Response.Status, d.Response.ContentType, x.scratch = answer.ForEndUser(x.scratch[:0], &x.decision)
		d.Response.Body = string(x.scratch)
	}
}

// Report implements client.Limiter.
func (l *Limiter) Report(ctx context.Context, r client.Report) error {
	report := limiter.Report{Ticket: r.Ticket, Status: r.Status}
	if err := setCosts(&report.Costs, r.Cost, r.Costs); err != nil {
		return err
	}
	if r.Latency > 0 {
		report.Latency = &r.Latency
	}
	switch err := l.node.Report(ctx, &report); {
	case err == nil || errors.Is(err, limiter.ErrDuplicate) || errors.Is(err, limiter.ErrExpired):
		return nil
	case errors.Is(err, limiter.ErrBadTicket):
		return fmt.Errorf("%w: %w", client.ErrInvalid, err)
	default:
		return fmt.Errorf("weir: %w", err)
	}
}
