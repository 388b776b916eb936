package usage

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// The JSON of this file's types is a stored format. Times are Unix microseconds.
const format = 1

// The names of the collections.
const (
	recordsPrefix   = "usage/"
	cataloguePrefix = "usage-windows/"
	claimsPrefix    = "usage-claims/"
	choresName      = "usage-sweeps"
	outboxName      = "usage-thresholds"
)

// window names the collection of one rule's counters that end together.
type window struct {
	Rule string `json:"rule"`
	End  int64  `json:"end"`
}

// owner says whose usage a counter holds.
type owner struct {
	Key   map[string]string `json:"key"` // as it may be shown
	From  int64             `json:"from"`
	Scope string            `json:"scope,omitempty"`
	Unit  string            `json:"unit,omitempty"`
	// EachRegion says that every region has the whole limit for itself.
	EachRegion bool `json:"each_region,omitempty"`
}

// record is one counter's usage in one window. Its id is the counter's key.
type record struct {
	Owner *owner   `json:"of,omitempty"` // nil if the counter was evicted before it was indexed
	Parts []amount `json:"parts,omitempty"`
	Told  int64    `json:"told,omitempty"` // the highest share that has gone to the outbox
}

// amount is a copy of a meter.Window.
type amount struct {
	Born    int64 `json:"born"`
	Changed int64 `json:"changed"`
	Used    int64 `json:"used"`
	Credit  int64 `json:"credit,omitempty"`
	Over    int64 `json:"over,omitempty"`
	InUse   int64 `json:"in_use"`
	Size    int64 `json:"size"`
	// Regional says that it was counted beside other regions' parts, and knew of them.
	Regional bool `json:"regional,omitempty"`
}

func amountOf(w *meter.Window) amount {
	return amount{Born: w.Born, Changed: w.Changed, Used: w.Used, Credit: w.Credit, Over: w.Over, InUse: w.InUse, Size: w.Size}
}

// period is an entry of a rule's catalogue: some counters of that family have this window.
type period struct {
	From   int64    `json:"from"`
	End    int64    `json:"end"`
	Until  int64    `json:"until"`
	Zone   string   `json:"zone"`
	Family []byte   `json:"family"`
	Names  []string `json:"names"`            // of the key's attributes, in the rule's order
	Behind int64    `json:"behind,omitempty"` // until then, some instance has keys that are not on record yet
}

// chore is a window that is yet to be swept.
type chore struct {
	window
	Until  int64  `json:"until"`
	Due    int64  `json:"due"` // an instance that takes it on moves this ahead
	Cursor string `json:"cursor,omitempty"`
	Again  bool   `json:"again,omitempty"` // some counter has not settled
}

// notice is a threshold in the outbox.
type notice struct {
	Threshold Threshold `json:"threshold"`
	Due       int64     `json:"due"`            // an instance that takes it on moves this ahead
	Sent      []string  `json:"sent,omitempty"` // the receivers that have it
}

func collection[T any](k *Keeper, name string, until int64) documents.Collection[T] {
	return documents.Collection[T]{Records: k.Records, Format: format, Collection: store.Collection{Name: name, Until: until, Bulk: true}}
}

// bounded gives a step on that many records its time, so that a call that hangs does not
// hold the work up once the outage is over.
func (k *Keeper) bounded(ctx context.Context, records int) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, k.stepTime(records))
}

func (k *Keeper) stepTime(records int) time.Duration {
	step := max(4*k.Records.Timeout, 2*time.Second)
	if k.Traits.Metered { // it may throttle
		step += time.Duration(records) * 25 * time.Millisecond
	}
	return step
}

// pages is Collection.All with a bound on each page.
func pages[T any](ctx context.Context, k *Keeper, c documents.Collection[T]) iter.Seq2[[]documents.Entry[T], error] {
	return func(yield func([]documents.Entry[T], error) bool) {
		for cursor, more := "", true; more; {
			ctx, cancel := k.bounded(ctx, scanAtOnce)
			page, next, err := c.Page(ctx, cursor, scanAtOnce)
			cancel()
			cursor, more = next, yield(page, err) && next != ""
		}
	}
}

func (k *Keeper) records(w window, until int64) documents.Collection[record] {
	c := collection[record](k, recordsPrefix+w.id(), until)
	c.FromChecks = true
	return c
}

func (k *Keeper) catalogue(rule string, until int64) documents.Collection[period] {
	return collection[period](k, cataloguePrefix+rule, until)
}

func (k *Keeper) chores() documents.Collection[chore] { return collection[chore](k, choresName, 0) }

func (k *Keeper) outbox() documents.Collection[notice] {
	c := collection[notice](k, outboxName, store.Now()+2*giveUp)
	c.FromChecks = true
	return c
}

func (w window) id() string { return fmt.Sprintf("%s/%d", w.Rule, w.End) }

func (p *period) id() string { return fmt.Sprintf("%d-%d-%x", p.From, p.End, p.Family) }

func idOf(key store.Key) string { return hex.EncodeToString(key[:]) }

func keyOf(id string) (key store.Key, err error) {
	if len(id) != 2*len(key) {
		return key, fmt.Errorf("the id of a usage record is damaged, and %w", documents.ErrUnreadable)
	}
	_, err = hex.Decode(key[:], []byte(id))
	return key, err
}

// partsIn returns a copy of each part that the counter showed.
func (k *Keeper) partsIn(s sight) (parts []amount) {
	for i := range s.live {
		part := amountOf(&s.live[i])
		part.Regional = k.Replica.Several()
		parts = append(parts, part)
	}
	return parts
}

// with returns the parts with some more. Of two copies of a part, the later counts.
func with(parts, more []amount) []amount {
	parts = slices.Clone(parts)
	for _, part := range more {
		i, found := slices.BinarySearchFunc(parts, part.Born, func(a amount, born int64) int { return cmp.Compare(a.Born, born) })
		if !found {
			parts = slices.Insert(parts, i, part)
		} else if parts[i].Changed <= part.Changed {
			parts[i] = part
		}
	}
	return parts
}

// sum adds the parts up. Its Size is the latest of the parts that began while the window was open.
func sum(parts []amount, end int64) (total amount) {
	for i, p := range parts {
		if total.Used, total.Credit = total.Used+p.Used, total.Credit+p.Credit; i == 0 || p.Born < end && (!p.Regional || p.Changed >= total.Changed) {
			total.Size, total.Changed = p.Size, p.Changed
		}
		// A later part was counted as if the limit were whole, and had no overage for a refund to take.
		over, refunded := p.Over, max(p.Credit-p.Used, 0)
		if i > 0 && p.Born >= end {
			over = meter.Excess(p.InUse, total.InUse, total.Size)
		} else if i > 0 && !p.Regional {
			over = max(over, meter.Excess(p.InUse, total.InUse, total.Size))
		}
		total.Over, total.InUse = max(total.Over+over-refunded, 0), max(total.InUse+p.InUse-refunded, 0)
	}
	total.Used = max(total.Used, 0) // a refund whose charge was lost
	total.Credit = min(max(total.Credit, 0), total.Used)
	total.Over = min(total.Over, total.Used-total.Credit)
	return total
}

// total is the sum of the parts, and the share of the limit that is in use. Where each region has a limit of
// its own, the limits of those that were charged add up too, and the share is the fullest one's.
func (o *owner) total(parts []amount, end int64, s sight) (total amount, share int64) {
	total = sum(parts, end)
	if !o.EachRegion || len(parts) < 2 {
		return total, total.share(s.balance, s.now < end)
	}
	total.Size, share = 0, -1
	for i, p := range parts {
		if i == 0 || p.Born < end {
			total.Size, share = total.Size+p.Size, max(share, p.share(s.balance, s.now < end))
		}
	}
	return total, share
}
