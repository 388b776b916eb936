// Package usage keeps what each key spent in each window, for billing.
//
// The counter is the only tally, but it knows its key only as a hash, and cannot be listed. So:
//
//   - Each rule and window end has a collection, with a record for each counter. The first
//     charge of a window writes the key's values there, before its caller is answered.
//   - A catalogue lists each rule's windows, so that they are found after the rule has changed.
//   - A window that has settled is copied to its record, and then dropped from the counter. A
//     later amendment starts another part in the counter. A figure is the sum of the parts.
//   - A threshold is put in an outbox, from which any instance delivers it.
//
// Every step can be repeated. Window.Noted only spares the repetition: it is 1 once the record
// exists, plus the highest share that has gone to the outbox.
//
// The types that this takes:
//
//	window  a rule and an end, which name a collection
//	period  a window's entry in the catalogue
//	place   a counter and an end
//	part    one run of charges at a place; amount is its copy in a record
//	sight   what a read of the counter showed of a place
//	job     a place whose record is yet to be brought up to date
//	chore   a window whose counters are yet to be copied and dropped
package usage

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// Options configure a Keeper. All but Replica are required.
type Options struct {
	Engine  *limiter.Engine
	Traits  store.Traits // zero for a store in this process
	Records *documents.Records
	Replica *replica.Replica
	Rules   func() *rules.Set
	// Unsettled returns why the counters may lack something that the fleet has admitted, or nil.
	Unsettled  func() error
	MaxWaiting int // keys whose records could not be written yet
	Log        *slog.Logger
}

// Keeper is one instance's part in keeping usage. It is safe for concurrent use.
type Keeper struct {
	Options
	intake  intake
	backlog backlog
	evicted evictions
	sweeper sweeper
	courier courier

	running atomic.Int32 // goroutines that no Task waits for
	warned  upkeep.Throttle
}

// New does no I/O. Run the Keeper's Tasks.
func New(o Options) *Keeper {
	k := &Keeper{Options: o}
	k.intake.claims = map[part]*claim{}
	k.backlog.waiting, k.backlog.unfiled = map[place]*job{}, map[store.Key]*job{}
	k.backlog.working = semaphore.NewWeighted(1)
	k.share()
	return k
}

// Tasks call the store only when there is work, or a rule notifies.
func (k *Keeper) Tasks() []upkeep.Task {
	const often = 250 * time.Millisecond
	return []upkeep.Task{
		{Every: time.Second, Run: func(context.Context) { k.intake.forget(store.Now()) }},
		{Every: often, Run: k.catchUp},
		{Every: time.Second, Run: k.sweep},
		{Every: often, Run: k.Deliver},
	}
}

func (k *Keeper) inBackground(work func()) {
	k.running.Add(1)
	go func() {
		defer k.running.Add(-1)
		work()
	}()
}

// trouble logs at most one line a minute. What failed is tried again.
func (k *Keeper) trouble(ctx context.Context, what string, cause error) {
	if cause != nil && ctx.Err() == nil && k.warned.Allow(store.Now(), time.Minute) {
		k.Log.Warn(what, "cause", cause)
	}
}

// termsOf returns how the rule of that name keeps usage now, or nil.
func (k *Keeper) termsOf(name string) *rules.Usage {
	if rule := k.Rules().Renamed(name); rule != nil {
		return rule.Usage
	}
	return nil
}

// namesOf returns the name that a rule's usage is kept under, and the one that it has now.
func (k *Keeper) namesOf(name string) (first, current string) {
	if rule := k.Rules().Renamed(name); rule != nil {
		return rule.FirstName(), rule.Name
	}
	return name, name
}

// ruleWatch remembers an answer about the rules until they change.
type ruleWatch struct {
	set   *rules.Set
	found bool
}

func (w *ruleWatch) any(set *rules.Set, has func(*rules.Usage) bool) bool {
	if w.set != set {
		w.set, w.found = set, false
		for _, rule := range set.Rules {
			w.found = w.found || rule.Usage != nil && has(rule.Usage)
		}
	}
	return w.found
}
