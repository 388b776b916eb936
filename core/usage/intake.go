package usage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

const (
	maxWriters = 4 // batches on their way to the store
	// claimLife covers the replies, and the refusals from memory, that still show a window as it was before its Note.
	claimLife = meter.Second
)

// intake is the work that callers wait for. What arrives while the writers are busy goes in one batch.
type intake struct {
	mu      sync.Mutex
	claims  map[part]*claim
	next    *batch
	writers int
}

// part is one of a window's parts in its counter.
type part struct {
	place
	born int64
}

// claim says that a batch brings the part's Noted up to that.
type claim struct {
	noted int64
	batch *batch
}

type batch struct {
	jobs  []*job
	done  chan struct{}
	ended int64 // under the intake's mutex
}

// Charged is the engine's Bill. If a charge is the first of its window, or has crossed a threshold,
// it waits until the store has that on record, but not past the call's timeout.
func (k *Keeper) Charged(_ context.Context, charges []limiter.Billed) {
	var awaited []*batch
	for i := range charges {
		if b := k.charged(&charges[i]); b != nil && !slices.Contains(awaited, b) {
			awaited = append(awaited, b)
		}
	}
	if len(awaited) == 0 {
		return
	}
	k.startWriter()
	timeout := time.NewTimer(k.Records.Timeout - time.Duration(store.Now()-charges[0].Began)*time.Microsecond)
	defer timeout.Stop()
	for _, b := range awaited {
		select {
		case <-b.done:
		case <-timeout.C:
			return
		}
	}
}

// charged returns the batch that does what the charge calls for, if there is any.
func (k *Keeper) charged(c *limiter.Billed) *batch {
	o, terms := &c.Outcome, c.Rule.Usage
	if k.Records == nil || terms == nil {
		return nil
	}
	if o.Unfiled && c.Decision != nil {
		k.fileLater(c)
	}
	if c.Degraded {
		if c.Changed && c.End > 0 {
			k.later(c, c.End)
		}
		// A call that went unanswered as a window ended may have been applied in that window.
		if c.Changed && c.Decision != nil {
			if from := c.Decision.Matches.Windows(c.Match).Start(c.End); c.Now-(store.Now()-c.Began) < from {
				k.later(c, from)
			}
		}
		return nil
	}
	if o.Window == nil {
		return nil
	}
	w, end := o.Window, o.Window.End
	if w.Kept == 0 {
		return nil
	}
	share := amountOf(w).share(o.Credit, c.Now < end)
	need := 1 + reached(terms.Notify, share)
	if k.watch(c, share); w.Noted >= need {
		return nil
	}
	if !k.Records.Down() {
		if b, queued := k.enqueue(c, need); queued {
			return b
		}
	}
	k.later(c, end)
	return nil
}

func (k *Keeper) later(c *limiter.Billed, end int64) {
	k.keep(place{c.Key, end}, c.Decision != nil, func() Waiting { return k.waitingFor(c, end) })
}

// enqueue returns the batch that has the work, or nil if that is done. It does not queue without bound.
func (k *Keeper) enqueue(c *limiter.Billed, need int64) (_ *batch, queued bool) {
	in, w := &k.intake, *c.Outcome.Window
	at := part{place{c.Key, w.End}, w.Born}
	in.mu.Lock()
	defer in.mu.Unlock()
	if had := in.claims[at]; had != nil && had.noted >= need {
		if had.batch.ended != 0 {
			return nil, true
		}
		return had.batch, true
	}
	if in.next == nil {
		in.next = &batch{done: make(chan struct{})}
	} else if len(in.next.jobs) >= k.MaxWaiting {
		return nil, false
	}
	if c.Decision != nil { // a report may find no record, and must not keep a check from writing it
		in.claims[at] = &claim{need, in.next}
	}
	in.next.jobs = append(in.next.jobs, &job{Waiting: k.waitingFor(c, w.End), sight: sight{[]meter.Window{w}, c.Outcome.Credit, c.Now}, awaited: true})
	return in.next, true
}

func (k *Keeper) startWriter() {
	in := &k.intake
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.next != nil && in.writers < maxWriters {
		in.writers++
		k.inBackground(func() {
			for b := in.take(); b != nil; b = in.take() {
				k.writeBatch(b)
			}
		})
	}
}

// take returns the next batch, or else counts the writer out.
func (in *intake) take() (b *batch) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if b, in.next = in.next, nil; b == nil {
		in.writers--
	}
	return b
}

func (k *Keeper) writeBatch(b *batch) {
	jobs := latest(b.jobs)
	k.write(context.Background(), jobs)
	for _, j := range jobs {
		// A report that finds no record has a check before it whose record is yet to come.
		if j.err != nil && !hopeless(j.err) || j.err == nil && j.noted == 0 {
			k.keep(place{j.Counter, j.End}, j.Owner != nil, func() Waiting { return j.Waiting })
		}
	}
	k.trouble(context.Background(), "usage not written yet", firstError(jobs))
	close(b.done)
	k.intake.mu.Lock()
	b.jobs, b.ended = nil, store.Now()
	k.intake.mu.Unlock()
	k.inBackground(func() { _ = k.acknowledge(context.Background(), jobs) }) // if it fails, a later charge repeats all this
}

// latest leaves one job for each window of a counter: the one that has seen the most.
func latest(all []*job) (jobs []*job) {
	first := make(map[place]*job, len(all))
	for _, j := range all {
		had := first[place{j.Counter, j.End}]
		if had == nil {
			first[place{j.Counter, j.End}], jobs = j, append(jobs, j)
			continue
		}
		if had.Owner == nil {
			had.Waiting = j.Waiting
		}
		if j.live[0].Used > had.live[0].Used {
			had.sight = j.sight
		}
	}
	return jobs
}

func (in *intake) forget(now int64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	maps.DeleteFunc(in.claims, func(_ part, c *claim) bool { return c.batch.ended != 0 && now-c.batch.ended > claimLife })
}

func (k *Keeper) fileLater(c *limiter.Billed) {
	b := &k.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.unfiled[c.Key] == nil && len(b.unfiled) < maxUnfiled {
		b.unfiled[c.Key] = &job{Waiting: k.waitingFor(c, cmp.Or(c.Limit.Edges[1], c.Now)), windows: c.Decision.Matches.Windows(c.Match)}
	}
}

// waitingFor keeps nothing of the request, and none of its secrets.
func (k *Keeper) waitingFor(c *limiter.Billed, end int64) Waiting {
	w := Waiting{window: window{c.Rule.FirstName(), end}, Counter: c.Key, Until: end + c.Rule.Usage.Keep.Microseconds()}
	if c.Decision == nil {
		return w
	}
	m := &c.Decision.Matches
	tier := m.List[c.Match].Tier
	w.Zone, w.Family, w.Names = c.Rule.Zone().String(), tier.Family(), c.Rule.Key
	w.Owner = &owner{Key: map[string]string{}, From: m.Windows(c.Match).Start(end), Scope: shortened(c.Rule.Scope(tier), maxValue), Unit: c.Rule.Unit}
	w.Owner.EachRegion = c.Rule.Regions == store.EachRegion
	for _, a := range m.AppendKey(nil, c.Match) {
		if m.Show(a, c.Decision.Request.Views) != a.Value {
			w.Owner.Key[a.Name] = rules.Digest(a.Value)
		} else {
			w.Owner.Key[a.Name] = strings.Clone(shortened(a.Value, min(maxValue, maxKey/len(w.Names))))
		}
	}
	return w
}

// A value is kept whole if it can have an account, and a key fits a record even if JSON escapes each byte.
const maxValue, maxKey = 512, 2048

// shortened also tells apart the values that JSON would spell alike.
func shortened(value string, most int) string {
	valid := strings.ToValidUTF8(value[:min(len(value), most)], "")
	if valid == value {
		return value
	}
	return valid + "…" + rules.Digest(value)
}
