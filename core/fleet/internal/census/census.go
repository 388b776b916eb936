// Package census counts a fleet's instances, and finds out when they have all paid their
// debts. It does both on ordinary ledgers, so every store can.
package census

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	presence  = 30 * meter.Second // how long an instance that stops renewing is still listed
	renewEach = presence / 3
	// silence is how long an instance is waited for after an outage, which may have outlasted every entry.
	silence = presence + renewEach

	// An entry's expiry leaves this remainder. Those of the first release are random, which tells them apart.
	stampBase, stamp = 10_000, 2
)

// Census keeps one entry for each instance. Only Count, Counted and Oldest are safe for concurrent use.
type Census struct {
	store     store.Store
	clock     func() int64
	namespace string
	key       store.Key
	limit     meter.Limit
	count     atomic.Int64
	counted   atomic.Bool
	earlier   atomic.Int64 // of the count, the instances of the first release
	oldest    atomic.Int64 // a release.Number
	roles     atomic.Int64 // a bit for each Role
	role      Role         // that it leaves, or 0

	entry, next int64           // this instance's expiry, and the one that it is moving to
	unsure      bool            // a move to next was sent and not answered
	marked      int64           // the expiry of this instance's mark
	places      map[int64]int64 // how many entries each had, when the oldest release was last found
	listed      []meter.Entry   // as last read
	holdUntil   int64           // a count that is lower for no known reason is not believed before this
	rolls       [256]rollCall   // by shard
}

// New returns a census that gives the expected count until it has made one.
func New(s store.Store, clock func() int64, namespace string, expected int) *Census {
	c := &Census{store: s, clock: clock, namespace: namespace, key: store.KeyOf([]byte("\x00instances\x00" + namespace)), limit: meter.Log(meter.MaxCount, presence)}
	c.count.Store(int64(expected))
	return c
}

// Resume goes on from an earlier process's count, and from its entry if it could not take that out.
func (c *Census) Resume(count int, entry int64) {
	if c.entry = entry; count > 0 {
		c.count.Store(int64(count))
		c.counted.Store(true)
	}
}

// Entry is this instance's, or 0 if it is not listed.
func (c *Census) Entry() int64 { return c.entry }

// Key is where the instances are listed.
func (c *Census) Key() store.Key { return c.key }

// Count is the size of the fleet. It errs on the high side, which makes shares smaller.
func (c *Census) Count() int { return int(c.count.Load()) }

// Counted reports whether Count is more than a guess.
func (c *Census) Counted() bool { return c.counted.Load() }

// Hold keeps the count from falling while the instances find their way back to a store that failed then.
func (c *Census) Hold(failed int64) {
	if c.Counted() {
		c.holdUntil = max(c.holdUntil, failed+silence)
	}
}

// Update counts the fleet, and keeps this instance listed.
func (c *Census) Update(ctx context.Context, now int64) {
	g := c.apply(ctx, c.key, meter.Charge{}) // a take of nothing only reads
	held := lists(g.Charges[0].State.Entries, c.entry)
	if g.Err == nil && (c.entry-g.Now <= presence-renewEach || !held) {
		g = c.renew(ctx, g.Now, g.Charges[0].State.Entries, held)
	}
	if g.Err != nil {
		return
	}
	entries := g.Charges[len(g.Charges)-1].State.Entries
	n, count := max(sum(entries, all), 1), c.count.Load()
	if held { // the store has kept its data, so an entry that went before its time is an instance that left
		count -= max(sum(c.listed, func(e meter.Entry) bool { return e.Expiry > g.Now })-n, 0)
	}
	// A store that came back empty shows too few, and too few would make every share too large.
	if n >= count || now >= c.holdUntil {
		count, c.holdUntil = n, max(c.holdUntil, now+renewEach)
	}
	c.count.Store(count)
	c.earlier.Store(sum(entries, func(e meter.Entry) bool { return e.Expiry%stampBase != stamp }))
	c.findOldest(ctx, entries)
	c.counted.Store(true)
	c.listed = entries
}

// renew moves this instance's entry on. It names the new one itself, and after a lost reply
// gives that back first, so that trying again does not count the instance twice.
func (c *Census) renew(ctx context.Context, storeNow int64, taken []meter.Entry, held bool) *store.Group {
	marked := c.marked
	if c.next <= storeNow {
		if c.next = c.entry + (storeNow+presence-c.entry)/renewEach*renewEach; !held {
			c.next = freePlace(storeNow, taken)
		}
		if g := c.mark(ctx, c.next, held); g.Err != nil {
			c.next = 0
			return g
		}
	}
	charges := []meter.Charge{giveBack(c.entry), {Op: meter.CatchUp, Cost: 1, Entry: c.next}}
	if c.unsure {
		charges = slices.Insert(charges, 0, giveBack(c.next))
	}
	g := c.apply(ctx, c.key, charges...)
	if c.unsure = c.unsure || store.MayHaveApplied(g.Err); g.Err == nil {
		c.entry, c.next, c.unsure = c.next, 0, false
		// The old entry was gone, so the store may have lost the mark too, since that was last looked at.
		if g.Charges[len(charges)-2].Outcome.Granted == 0 && c.marked == marked && c.mark(ctx, c.entry, false).Err != nil {
			c.marked = 0
		}
	}
	return g
}

// freePlace returns the expiry of a new entry, at a place that no other has, unless nearly all are taken.
func freePlace(storeNow int64, taken []meter.Entry) int64 {
	places := map[int64]bool{}
	for _, e := range taken {
		places[placeOf(e.Expiry)] = true
	}
	expiry := (storeNow+presence-rand.Int64N(meter.Second))/stampBase*stampBase + stamp
	for places[placeOf(expiry)] && expiry > storeNow+presence-renewEach {
		expiry -= stampBase
	}
	return expiry
}

// Leave takes this instance off the list, and out of the roll calls that it has answered.
func (c *Census) Leave(ctx context.Context, now int64) {
	for shard, r := range c.rolls {
		if r.answered > 0 && now < r.answeredAt+rollLife {
			c.apply(ctx, c.rollKey(byte(shard)), giveBack(r.answered))
		}
	}
	if c.entry != 0 && c.apply(ctx, c.key, giveBack(c.entry)).Err == nil {
		c.entry = 0
		c.apply(ctx, c.marksKey(), giveBack(c.marked)) // or an older instance could pass for it, at its place
	}
}

func (c *Census) apply(ctx context.Context, key store.Key, charges ...meter.Charge) *store.Group {
	g := c.group(key, charges...)
	c.store.Apply(ctx, []*store.Group{g})
	return g
}

// group has a whole timeout of its own, or it would cut short the checks that share its call.
func (c *Census) group(key store.Key, charges ...meter.Charge) *store.Group {
	g := &store.Group{Began: c.clock()}
	for _, charge := range charges {
		charge.Limit = &c.limit
		g.Charges = append(g.Charges, store.Charge{Key: key, Charge: charge})
	}
	return g
}

func giveBack(entry int64) meter.Charge { return meter.Charge{Op: meter.Give, Cost: 1, Entry: entry} }

func lists(entries []meter.Entry, expiry int64) bool {
	return slices.ContainsFunc(entries, func(e meter.Entry) bool { return e.Expiry == expiry })
}

func all(meter.Entry) bool { return true }

func sum(entries []meter.Entry, counts func(meter.Entry) bool) (n int64) {
	for _, e := range entries {
		if counts(e) {
			n += e.Amount
		}
	}
	return n
}
