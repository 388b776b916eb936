// Package accounts keeps what is on record for each customer, and has it ready for checks.
//
// An account is a record in the store, named by a digest of its value. An instance reads one
// when a check first needs it, and remembers it, or that there is none, in a capped table.
//
// Whoever saves an account then names it in one document, the feed, which every instance polls.
// A change that a poll finds was announced after the poll before it. So the old account may be
// used for a little under 2 s from that earlier poll, while it is read again in the background,
// and only after that does a check wait. An import, or a feed that has moved on too far, puts
// all accounts in such doubt, and each is read again when it is next used. In case a writer died
// before it could announce, an account in use is also read again every 10 to 15 minutes.
package accounts

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/upkeep"
)

// Options configure a Directory. With one store, Replica is nil, and the fields after it are not needed.
type Options struct {
	Records   *documents.Records
	Documents documents.Client
	InUse     func() bool // whether the rules have accounts
	Log       *slog.Logger

	Replica    *replica.Replica
	Rules      func() *rules.Set
	OnConflict func(context.Context, []audit.Entry)
}

// Directory is one instance's way to the accounts. It is safe for concurrent use.
type Directory struct {
	options         Options
	present, absent table        // apart, so that made-up values push no account out
	lostUntil       atomic.Int64 // see feed.Lost
	warned          upkeep.Throttle
	follower
	*announcer
	feeds feeds

	mu      sync.Mutex // guards the rest, and changes to the tables
	entries map[tag]*entry
	alike   map[string]*content
	reads
}

// New does no I/O.
func New(o Options) *Directory {
	d := &Directory{options: o, entries: map[tag]*entry{}, alike: map[string]*content{}}
	d.present.size, d.absent.size, d.flights = maxAccounts/ways, maxAbsences/ways, map[tag]*flight{}
	d.openFeed()
	d.share()
	return d
}

// Find implements rules.Accounts. For a known value it takes no lock and allocates nothing.
func (d *Directory) Find(set *rules.Set, attribute, value string, now int64) (*rules.Terms, rules.Knowledge) {
	key := keyOf(attribute, value)
	p := d.present.find(key)
	if p != nil {
		if terms := p.quiet(key, now).termsFor(set); terms != nil {
			return terms, rules.Current
		}
	}
	e := p.entryOf(key)
	if e == nil {
		if e = d.absent.find(key).entryOf(key); e == nil {
			return nil, rules.Unknown
		}
	}
	knowledge := rules.Current
	if now >= e.rereadAt.Load() {
		if d.reread(e, now); now >= e.usableUntil.Load() {
			knowledge = rules.Outdated
		}
	}
	switch {
	case e.content != nil:
		return d.termsOf(e, set, now), knowledge
	case !e.unreadable && e.readAt <= d.vouchedUntil.Load() && now >= d.lostUntil.Load():
		return nil, knowledge
	case knowledge == rules.Current:
		return nil, rules.Lost
	}
	return nil, rules.Unknown
}

// termsFor returns nil unless the account was last compiled for that set.
func (c *content) termsFor(set *rules.Set) *rules.Terms {
	if c != nil {
		if terms := c.terms.Load(); terms != nil && terms.For(set) {
			return terms
		}
	}
	return nil
}

func (d *Directory) termsOf(e *entry, set *rules.Set, now int64) *rules.Terms {
	if terms := e.termsFor(set); terms != nil {
		return terms
	}
	terms, faults := set.Terms(e.holder, &e.account)
	if e.terms.Store(terms); len(faults) > 0 {
		d.warn(now, "a part of an account does not fit the rules, and is left out; list accounts with problems=true to see all",
			"attribute", e.holder.Attribute, "rule", faults[0].Rule, "cause", faults[0].Message)
	}
	return terms
}

// warn logs once a minute at most.
func (d *Directory) warn(now int64, message string, details ...any) {
	if d.warned.Allow(now, time.Minute) {
		d.options.Log.Warn(message, details...)
	}
}

const never = math.MaxInt64
