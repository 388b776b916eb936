// Package counters keeps counters in memory, up to a cap. At the cap it takes from the
// rule that holds the most keys, and drops those of them that are nearest to whole. So a
// flood of new keys lifts no limit that is in use, and leaves each smaller rule alone.
// Counters with credit are never dropped, and do not count towards the cap.
package counters

import (
	"math/bits"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	maxShards    = 64 // as many as fit the bit set that orders locking
	keysPerShard = 1024
	spareCells   = 16 // in each shard, so that a search always ends at a free cell
)

// DefaultMaxKeys is the usual cap on the counters that a process holds.
const DefaultMaxKeys = 1_000_000

// Table is a set of counters that is safe for concurrent use.
type Table struct {
	shards  []shard
	copies  bool
	onEvict atomic.Pointer[Evicted]
}

// Evicted takes over the Billing of a counter that was dropped with usage unfiled. It runs
// under a lock of the table, so it must not wait or use the table.
type Evicted = func(rule string, key store.Key, billing *meter.Billing)

// OnEvict sets who is told of such counters.
func (t *Table) OnEvict(evicted Evicted) { t.onEvict.Store(&evicted) }

// NewCache returns a table of copies, which drops those with credit too.
func NewCache(maxKeys int) *Table {
	t := New(maxKeys)
	t.copies = true
	return t
}

// New returns a table of at most maxKeys counters.
func New(maxKeys int) *Table {
	n := 1 << (bits.Len(uint(min(max(maxKeys/keysPerShard, 1), maxShards))) - 1)
	t := &Table{shards: make([]shard, n)}
	for i := range t.shards {
		t.shards[i] = shard{owner: t, cells: make([]cell, spareCells), maxKeys: max(maxKeys/n, 1), seed: newSeed(), places: map[string]uint16{}}
	}
	return t
}

// Apply runs the group atomically at the time now.
func (t *Table) Apply(g *store.Group, now int64) {
	var locked uint64
	for i := range g.Charges {
		locked |= 1 << t.index(g.Charges[i].Key)
	}
	for set := locked; set != 0; set &= set - 1 {
		t.shards[bits.TrailingZeros64(set)].Lock()
	}
	defer t.unlock(locked)
	states := t.load(g, make([]*meter.State, 0, 8), now)
	if g.IsFair() {
		t.runFair(g, states, now)
	} else {
		g.Run(states, now)
	}
	for i := range g.Charges {
		if c := &g.Charges[i]; g.Changes(c) {
			t.shardOf(c.Key).save(c, states[i], now)
		}
	}
	for i := range g.Charges {
		g.Charges[i].State = meter.State{} // its entries are the table's own
	}
}

// runFair runs the group with its marks, and saves those. Each lies in the shard of its counter.
func (t *Table) runFair(g *store.Group, states []*meter.State, now int64) {
	var first meter.State // most groups have one mark, which needs no allocation
	marks, used := make([]*meter.State, 0, 8), false
	for i := range g.Charges {
		var mark *meter.State
		if c := &g.Charges[i]; c.Fair {
			if mark = &first; used {
				mark = new(meter.State)
			}
			used = true
			t.shardOf(c.Mark).load(c.Mark, now, mark)
		}
		marks = append(marks, mark)
	}
	g.RunFair(states, marks, now)
	for i, mark := range marks {
		if c := &g.Charges[i]; mark != nil && mark.At != 0 && g.Changes(c) {
			t.shardOf(c.Mark).save(new(c.OnMark()), mark, now)
		}
	}
}

func (t *Table) unlock(set uint64) {
	for ; set != 0; set &= set - 1 {
		t.shards[bits.TrailingZeros64(set)].Unlock()
	}
}

// load reads each key's counter into the State of the first charge on it.
func (t *Table) load(g *store.Group, states []*meter.State, now int64) []*meter.State {
	onlyTakes := true
charges:
	for i := range g.Charges {
		c := &g.Charges[i]
		onlyTakes = onlyTakes && c.Op == meter.Take
		for j := 0; j < i && !onlyTakes; j++ {
			if g.Charges[j].Key == c.Key {
				states = append(states, states[j])
				continue charges
			}
		}
		t.shardOf(c.Key).load(c.Key, now, &c.State)
		states = append(states, &c.State)
	}
	return states
}

// Update replaces the counter of the charge's key with what change returns. A
// counter that the table lacks is given as the zero State.
func (t *Table) Update(c *store.Charge, now int64, change func(meter.State) meter.State) {
	s := t.shardOf(c.Key)
	s.Lock()
	defer s.Unlock()
	var state meter.State
	s.load(c.Key, now, &state)
	state = change(state)
	s.save(c, &state, now)
}

// Read returns a counter as it was last saved. Its entries are the table's own, so they
// are only to be read, and only until the key's next change.
func (t *Table) Read(key store.Key, now int64) (state meter.State) {
	s := t.shardOf(key)
	s.Lock()
	defer s.Unlock()
	s.load(key, now, &state)
	return state
}

// Holds reports whether the key has a counter that is not known to be whole.
func (t *Table) Holds(key store.Key, now int64) bool {
	s := t.shardOf(key)
	s.Lock()
	defer s.Unlock()
	return s.find(key).live(now)
}

// Len counts the keys held, with those that are whole again but not yet swept.
func (t *Table) Len() (n int) {
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		n += s.used
		s.Unlock()
	}
	return n
}

func (t *Table) index(key store.Key) int { return int(key[0]) & (len(t.shards) - 1) }

func (t *Table) shardOf(key store.Key) *shard { return &t.shards[t.index(key)] }
