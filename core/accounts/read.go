package accounts

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

const (
	maxReaders = 16   // calls in flight; what is asked for meanwhile shares the next
	maxPerCall = 256  // accounts
	maxWaiting = 8192 // in each queue; a value past that stays unknown
	maxAlike   = 4096 // contents that are kept for sharing

	rereadAfter = 10 * time.Minute
	retryAfter  = 100 * time.Millisecond // of a read in the background that was not made
)

// reads are those that are waiting or in flight.
type reads struct {
	flights map[tag]*flight
	// Accounts that are known go first, so that a flood of made-up values cannot hold their changes up.
	known, others []*flight
	readers       int
}

// flight is the read of one account, which all who need it share.
type flight struct {
	key    key
	holder rules.Holder
	sentAt int64 // 0 while it waits
	// Since it was sent, some change that may concern it was announced, or one to this very account.
	mayBeStale, announced bool

	done   chan struct{}
	failed bool
	next   *flight // the read that follows one during which a change was announced
}

// Fetch implements limiter.Accounts. It takes half of the store's timeout at most, which leaves
// the counters enough of it for a failure of theirs to count.
func (d *Directory) Fetch(values []rules.Attribute, began int64) bool {
	left := d.options.Documents.Timeout/2 - time.Duration(store.Now()-began)*time.Microsecond
	if d.options.Records.Down() {
		return false
	}
	wanted := make([]flight, len(values))
	for i, v := range values {
		wanted[i].key, wanted[i].holder = keyOf(v.Name, v.Value), rules.HolderOf(v.Name, v.Value)
	}
	flights := make([]*flight, len(values))
	d.mu.Lock()
	for i, w := range wanted {
		// Another check's read may have ended since this one looked.
		if e := d.entries[tagOf(w.holder)]; e != nil && began < e.usableUntil.Load() {
			flights[i] = alreadyRead
		} else {
			flights[i] = d.ask(w.key, w.holder)
		}
	}
	d.startReaders()
	d.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), left)
	defer cancel()
	all := true
	for _, f := range flights {
		all = f != nil && f.await(ctx) && all
	}
	return all
}

// Read implements limiter.Accounts.
func (d *Directory) Read(ctx context.Context, set *rules.Set, holders []rules.Holder) (map[rules.Holder]*rules.Terms, error) {
	terms := map[rules.Holder]*rules.Terms{}
	var absent []rules.Holder
	for _, attribute := range set.AccountAttributes() {
		these := slices.DeleteFunc(slices.Clone(holders), func(h rules.Holder) bool { return h.Attribute != attribute })
		if len(these) == 0 {
			continue
		}
		ids := make([]string, len(these))
		for i, h := range these {
			ids[i] = idOf(h)
		}
		found, err := d.collection(attribute).Read(ctx, ids...)
		if err != nil {
			return nil, err
		}
		for i, e := range found {
			if live(e.Value) != nil {
				terms[these[i]], _ = set.Terms(these[i], new(e.Value.account()))
			} else if e.Err == nil {
				absent = append(absent, these[i])
			}
		}
	}
	if len(absent) == 0 {
		return terms, nil
	}
	// A store that has just come back may have come back empty.
	if err := d.Refresh(ctx); err != nil || d.Lost() {
		return terms, err
	}
	for _, h := range absent {
		terms[h] = nil
	}
	return terms, nil
}

// alreadyRead stands for a read that is not needed.
var alreadyRead = func() *flight {
	f := &flight{done: make(chan struct{})}
	close(f.done)
	return f
}()

func (f *flight) await(ctx context.Context) bool {
	select {
	case <-f.done:
		return !f.failed
	case <-ctx.Done():
		return false
	}
}

// reread starts a read that nobody waits for. Of many checks at once, one takes the lock.
func (d *Directory) reread(e *entry, now int64) {
	due, next := e.rereadAt.Load(), min(now+retryAfter.Microseconds(), e.usableUntil.Load())
	if now < due || next <= now || !e.rereadAt.CompareAndSwap(due, next) || d.options.Records.Down() {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.entries[tagOf(e.holder)] == e {
		d.ask(e.key, e.holder)
		d.startReaders()
	}
}

// ask returns nil if too many reads are waiting.
func (d *Directory) ask(k key, h rules.Holder) *flight {
	t, queue := tagOf(h), &d.others
	if e := d.entries[t]; e != nil && (e.content != nil || e.announced) {
		queue = &d.known
	}
	if d.flights[t] == nil && len(*queue) < maxWaiting {
		d.flights[t] = &flight{key: k, holder: h, done: make(chan struct{})}
		*queue = append(*queue, d.flights[t])
	}
	return d.flights[t]
}

func (d *Directory) startReaders() {
	for d.readers < maxReaders && len(d.known)+len(d.others) > 0 {
		d.readers++
		go d.read(d.nextCall())
	}
}

// nextCall takes waiting reads of one attribute.
func (d *Directory) nextCall() (call []*flight) {
	queue, now := &d.known, store.Now()
	if len(d.known) == 0 {
		queue = &d.others
	}
	attribute := (*queue)[0].holder.Attribute
	*queue = slices.DeleteFunc(*queue, func(f *flight) bool {
		if len(call) < maxPerCall && f.holder.Attribute == attribute {
			f.sentAt, call = now, append(call, f)
		}
		return f.sentAt != 0
	})
	return call
}

func (d *Directory) read(call []*flight) {
	ids := make([]string, len(call))
	for i, f := range call {
		ids[i] = idOf(f.holder)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*d.options.Documents.Timeout)
	defer cancel()
	found, err := d.collection(call[0].holder.Attribute).Read(ctx, ids...)
	if err != nil && !d.options.Records.Down() {
		d.warn(store.Now(), "accounts not read; their checks are degraded", "cause", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, f := range call {
		delete(d.flights, tagOf(f.holder))
		if f.failed = err != nil; !f.failed {
			d.remember(f, found[i])
		}
		close(f.done)
	}
	d.readers--
	d.startReaders()
}

func (d *Directory) remember(f *flight, found documents.Entry[record]) {
	t, now := tagOf(f.holder), store.Now()
	e, old := &entry{key: f.key, holder: f.holder, readAt: f.sentAt, unreadable: found.Err != nil}, d.entries[t]
	switch {
	case live(found.Value) != nil:
		e.content = d.contentOf(f.holder.Attribute, found.Value.account())
	case found.Err != nil:
		d.warn(now, "an account cannot be read; its checks are degraded", "cause", found.Err)
	case found.Value == nil && old != nil && !old.announced && now < d.lostUntil.Load(): // nobody deleted it
		e.content = old.content
	}
	e.rereadAt.Store(now + (rereadAfter + rand.N(rereadAfter/2)).Microseconds())
	if e.usableUntil.Store(never); f.mayBeStale {
		e.doubt(0)
	}
	home := &d.present
	if e.content == nil {
		home = &d.absent
	}
	if gone := home.put(e); gone != nil {
		delete(d.entries, tagOf(gone.holder))
	}
	if d.entries[t] = e; old != nil {
		old.leave()
	}
	if e.announced = f.announced; e.announced {
		f.next = d.ask(e.key, e.holder)
	}
}

// contentOf lets the many customers who only have a plan share its memory.
func (d *Directory) contentOf(attribute string, a rules.Account) *content {
	if len(a.Limits) > 0 {
		return &content{account: a}
	}
	says := fmt.Sprintf("%q %t %q", attribute, a.Blocked, a.Attributes)
	if d.alike[says] == nil {
		if len(d.alike) >= maxAlike {
			clear(d.alike)
		}
		d.alike[says] = &content{account: a}
	}
	return d.alike[says]
}

// doubt notes that the account may have changed, though not before that time.
func (e *entry) doubt(since int64) {
	e.usableUntil.Store(min(e.usableUntil.Load(), max(since, e.readAt)+documents.TrustFor.Microseconds()))
	if e.rereadAt.Store(0); e.place != nil {
		e.place.quietUntil.Store(0)
	}
}

// doubt takes note of changes that were made after that time. It returns the reads that it starts.
func (d *Directory) doubt(changed []tag, since int64) (started []*flight) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.Contains(changed, everything) {
		for _, e := range d.entries {
			e.doubt(since)
		}
		for _, f := range d.flights {
			f.mayBeStale = f.sentAt != 0
		}
	}
	for _, t := range changed {
		f := d.flights[t]
		if f != nil && f.sentAt != 0 {
			f.mayBeStale, f.announced = true, true
		}
		if e := d.entries[t]; e != nil {
			e.doubt(since)
			e.announced = true
			f = d.ask(e.key, e.holder)
		}
		if f != nil {
			started = append(started, f)
		}
	}
	d.startReaders()
	return started
}

// settle waits until the reads have found what the store held when they were asked for.
func (d *Directory) settle(ctx context.Context, flights []*flight) {
	ctx, cancel := context.WithTimeout(ctx, 2*d.options.Documents.Timeout)
	defer cancel()
	for _, f := range flights {
		for f != nil && f.await(ctx) {
			f = f.next
		}
	}
}
