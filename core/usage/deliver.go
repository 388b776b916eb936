package usage

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

const (
	giveUp    = 7 * meter.Day
	pollEvery = 5 * meter.Second // for what another instance has left
	// An instance takes on a few notices for a lease, and sends for only a part of it.
	noticesAtOnce = 32
	noticeLease   = 15 * meter.Second
	sendingTime   = 8 * time.Second
	// A receiver that fails is left alone, for twice as long each time.
	firstRest, longestRest = meter.Second, 16 * meter.Second
)

// Threshold says that a key has used a share of its limit. The Row is as it was then.
type Threshold struct {
	ID      string    `json:"id"` // the same each time that it is sent
	Percent float64   `json:"percent"`
	Time    time.Time `json:"time"`
	Row     Row       `json:"usage"`
}

// Receiver is where thresholds go.
type Receiver struct {
	ID string // the same on every instance, and no secret
	// Send tries once. If it fails, down says that the next one would fail too.
	Send func(context.Context, Threshold) (down bool, err error)
}

type receiver struct {
	Receiver
	rest, restUntil int64
}

// courier is this instance's part in emptying the outbox.
type courier struct {
	pending atomic.Bool // there is something new in it

	mu        sync.Mutex
	receivers []*receiver
	rules     ruleWatch
	warned    bool
	next      int64 // when to look again, or 0 for never
}

// SendTo names the receivers. Without any, this instance leaves thresholds to the others. Call it before the Tasks run.
func (k *Keeper) SendTo(receivers []Receiver) {
	for _, r := range receivers {
		k.courier.receivers = append(k.courier.receivers, &receiver{Receiver: r})
	}
}

// Deliver sends the thresholds that are due, if it is time to look for any.
func (k *Keeper) Deliver(ctx context.Context) {
	c := &k.courier
	if !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	began := store.Now()
	polls := len(c.receivers) > 0 && c.rules.any(k.Rules(), func(u *rules.Usage) bool { return len(u.Notify) > 0 })
	if polls && c.next == 0 {
		c.next = began
	}
	if k.Records.Down() || c.resting(began) || !c.pending.Swap(false) && (c.next == 0 || began < c.next) {
		return
	}
	left, err := k.emptyOutbox(ctx)
	k.trouble(ctx, "usage thresholds not read", err)
	switch now := store.Now(); {
	case left && len(c.receivers) > 0 || err != nil:
		c.next = now + min(max(meter.Second, 10*(now-began)), noticeLease) // a long outbox is not read over and over
	case polls:
		c.next = now + pollEvery
	default:
		c.next = 0
	}
}

// resting reports whether there are receivers, and all are being left alone.
func (c *courier) resting(now int64) bool {
	return len(c.receivers) > 0 && !slices.ContainsFunc(c.receivers, func(r *receiver) bool { return r.restUntil <= now })
}

// wants reports whether this instance can do something for the notice now.
func (c *courier) wants(n *notice, now int64) bool {
	able := func(r *receiver) bool { return r.restUntil <= now && !slices.Contains(n.Sent, r.ID) }
	return n.Due <= now && (n.expired(now) || c.delivered(n) || slices.ContainsFunc(c.receivers, able))
}

func (c *courier) delivered(n *notice) bool {
	return len(c.receivers) > 0 && !slices.ContainsFunc(c.receivers, func(r *receiver) bool { return !slices.Contains(n.Sent, r.ID) })
}

func (n *notice) expired(now int64) bool { return now-n.Threshold.Time.UnixMicro() > giveUp }

func (k *Keeper) emptyOutbox(ctx context.Context) (left bool, err error) {
	c := &k.courier
	for page, err := range pages(ctx, k, k.outbox()) {
		if err != nil {
			return true, err
		}
		page = slices.DeleteFunc(page, func(e documents.Entry[notice]) bool { return e.Value == nil })
		slices.SortFunc(page, func(a, b documents.Entry[notice]) int {
			return cmp.Or(a.Value.Threshold.Time.Compare(b.Value.Threshold.Time), cmp.Compare(a.Value.Threshold.Percent, b.Value.Threshold.Percent))
		})
		for piece := range slices.Chunk(page, noticesAtOnce) {
			left = k.carry(ctx, piece) < len(piece) || left
		}
		if len(c.receivers) == 0 && len(page) > 0 && !c.warned {
			c.warned = true
			k.Log.Warn("usage thresholds wait for an instance that has --alert-webhook")
		}
		if len(c.receivers) == 0 || c.resting(store.Now()) {
			break
		}
	}
	return left, nil
}

// carry takes on the notices that it can, sends them, and returns how many it has removed.
// A write that fails here only leads to another try once the lease has ended.
func (k *Keeper) carry(ctx context.Context, entries []documents.Entry[notice]) (removed int) {
	c, now := &k.courier, store.Now()
	entries = slices.DeleteFunc(slices.Clone(entries), func(e documents.Entry[notice]) bool { return !c.wants(e.Value, now) })
	for _, e := range entries {
		e.Value.Due = now + noticeLease
	}
	k.rewrite(ctx, entries)
	entries = slices.DeleteFunc(entries, func(e documents.Entry[notice]) bool { return e.Err != nil })
	others := k.agree(ctx, entries, true)

	results := make([][]result, len(c.receivers))
	var sending sync.WaitGroup
	for i, r := range c.receivers {
		sending.Go(func() { results[i] = k.send(ctx, r, entries, others) })
	}
	sending.Wait()

	now = store.Now()
	for i := range entries {
		n := entries[i].Value
		n.Due = now
		for at, r := range c.receivers {
			switch results[at][i] {
			case taken:
				n.Sent = append(n.Sent, r.ID)
			case refused: // the older it is, the less likely that another try helps
				n.Due = now + min(max((now-n.Threshold.Time.UnixMicro())/4, firstRest), time.Hour.Microseconds())
			}
		}
	}
	ours := slices.DeleteFunc(slices.Clone(entries), func(e documents.Entry[notice]) bool { return others[e.ID] })
	k.agree(context.WithoutCancel(ctx), ours, false)
	for i := range entries {
		n := entries[i].Value
		if done := c.delivered(n); done || n.expired(now) {
			if entries[i].Value, removed = nil, removed+1; !done && (len(c.receivers) > 0 || len(n.Sent) == 0) {
				k.Log.Error("usage threshold not delivered", "rule", n.Threshold.Row.Rule, "id", n.Threshold.ID, "cause", "no webhook took it in 7 days")
			}
		}
	}
	k.rewrite(context.WithoutCancel(ctx), entries) // at a stop too, or they would be sent again
	return removed
}

func (k *Keeper) rewrite(ctx context.Context, entries []documents.Entry[notice]) {
	ctx, cancel := k.bounded(ctx, len(entries))
	defer cancel()
	_ = k.outbox().Write(ctx, entries) // each has its error
}

type result int

const (
	untried result = iota
	taken
	refused
)

// send gives one receiver the notices in order, until it is down or the time is up. It leaves out the others'.
func (k *Keeper) send(ctx context.Context, r *receiver, entries []documents.Entry[notice], others map[string]bool) []result {
	results, stop := make([]result, len(entries)), store.Now()+sendingTime.Microseconds()
	for i, e := range entries {
		if now := store.Now(); now < r.restUntil || now > stop || ctx.Err() != nil {
			break
		} else if slices.Contains(e.Value.Sent, r.ID) || others[e.ID] {
			continue
		}
		down, err := r.Send(ctx, e.Value.Threshold)
		switch k.trouble(ctx, "usage threshold not delivered yet", err); {
		case err == nil:
			results[i], r.rest = taken, 0
		case down:
			r.rest = min(max(2*r.rest, firstRest), longestRest)
			r.restUntil = store.Now() + r.rest
		default:
			results[i] = refused
		}
	}
	return results
}
