// Package blocks keeps the blocked addresses and the temporary overrides, as data beside the rules.
//
// The list has one entry for each network or override: the latest word on it, which starts or ends it.
// Two copies merge by keeping the later entry, in any order. So instances can write at once,
// and any of them can refill a store that has lost its data without undoing what others did.
//
// In the store, the newest few hundred entries are in one small document, the head, which
// instances poll. A change costs one read and one write of it, however long the list is. When
// the head is full, its entries move to the base: 32 documents that are read only after such a move.
package blocks

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// Options configure a List.
type Options struct {
	Store  documents.Client
	Copies documents.Copies
	Log    *slog.Logger
	// Rules, if set, gives the rules in force, so that no check has to wait while new overrides are compiled.
	Rules func() *rules.Set
	// Replica is nil with one store. Otherwise Rules and OnConflict are required.
	Replica    *replica.Replica
	OnConflict func(context.Context, []audit.Entry)
}

// List is one instance's copy of the blocks and overrides. It is safe for concurrent use.
type List struct {
	options Options
	view    atomic.Pointer[view]

	deriving sync.Mutex
	derived  atomic.Pointer[derived]

	freshness documents.Freshness
	topic     *replica.Topic

	mu      sync.Mutex
	changes []*change // that wait for the turn

	turn upkeep.Turn // guards the rest
	shared
	copied copied
}

// New returns the list as the disk has it. It does not ask the store.
func New(options Options) *List {
	l := &List{options: options, turn: upkeep.NewTurn()}
	l.head = documents.Open[head](options.Store, kind, headName)
	l.freshness = documents.Freshness{Refresh: l.Refresh, Down: l.head.Down, Patience: options.Store.Timeout}
	l.view.Store(&view{indexOf(nil), indexOf(nil)})
	l.derived.Store(&derived{given: new(given)})
	l.topic = options.Replica.Share(headName, l.copier)
	l.loadCopy()
	return l
}

// CatchUp waits for the store if the list is too old to judge by, as after a freeze.
func (l *List) CatchUp(now int64) (waited bool) { return l.freshness.CatchUp(now) }

// derived is what a set of rules becomes under the overrides, and under the blocks too.
type derived struct {
	from                 *rules.Set
	given                *given
	overridden, blocking *rules.Set
	unfit                map[*rules.Temporary]string
	earlier              *derived // of the set before, which is in force while this one is prepared
}

// Over returns the rules to judge a request by: the set itself, unless some block or override is in force.
func (l *List) Over(set *rules.Set, now int64) *rules.Set {
	v, d := l.view.Load(), l.derived.Load()
	blocked := now < max(v.base.ends, v.recent.ends)
	if !blocked && now >= d.given.ends {
		return set
	}
	if d = l.derivedFrom(set, d); blocked {
		return d.blocking
	}
	return d.overridden
}

// Prepare compiles the overrides for a set that is about to come into force, so that no check waits for that.
func (l *List) Prepare(set *rules.Set) {
	if store.Now() < l.derived.Load().given.ends {
		l.derive(set, nil)
	}
}

func (l *List) derivedFrom(set *rules.Set, latest *derived) *derived {
	switch {
	case latest.from == set:
		return latest
	case latest.earlier != nil && latest.earlier.from == set:
		return latest.earlier
	}
	return l.derive(set, nil)
}

// derive replaces the set or the overrides. What is nil stays.
func (l *List) derive(set *rules.Set, g *given) *derived {
	l.deriving.Lock()
	defer l.deriving.Unlock()
	last := l.derived.Load()
	d := &derived{from: cmp.Or(set, last.from), given: cmp.Or(g, last.given)}
	if d.from == last.from && d.given == last.given {
		return last
	}
	if d.given == last.given && len(d.given.list) > 0 {
		d.earlier = new(*last)
		d.earlier.earlier = nil
	}
	if d.from != nil {
		d.overridden, d.unfit = d.from.Overriding(d.given.list)
		d.blocking = d.overridden.Blocking(l.blocks)
	}
	l.derived.Store(d)
	return d
}

// publish puts the view in force.
func (l *List) publish(v *view) {
	l.view.Store(v)
	if g := l.derived.Load().given.followedBy(v); g != nil {
		var set *rules.Set
		if l.options.Rules != nil {
			set = l.options.Rules()
		}
		l.derive(set, g)
	}
}

func (l *List) blocks(address netip.Addr, now int64) bool {
	v := l.view.Load()
	return v.recent.blocks(address, now, v.base.table) || v.base.blocks(address, now, v.recent.table)
}

// Block is a network that is blocked.
type Block struct {
	Network      netip.Prefix
	Since, Until time.Time // Until is zero if it does not end
}

// All yields the blocks that this instance enforces, in the order of Compare.
func (l *List) All() iter.Seq[Block] {
	v, now := l.view.Load(), store.Now()
	return func(yield func(Block) bool) {
		for e := range union(v.base.table, v.recent.table) {
			b := Block{Network: e.network, Since: time.UnixMicro(e.at).UTC()}
			if e.until != forever {
				b.Until = time.UnixMicro(e.until).UTC()
			}
			if !e.isOverride() && now < e.until && !yield(b) {
				return
			}
		}
	}
}
