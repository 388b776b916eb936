package counters

import (
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// Record is a lasting counter with all that the table knows of it, for keeping elsewhere.
// One with nothing but a Key is a whole counter. The table's own entries are in State,
// so a function that is given a Record keeps no reference to them.
type Record struct {
	Key    store.Key
	Rule   string
	Fill   uint8  // the share of its limit in use, from 1 (none) to 255 (all)
	Expiry uint32 // the Unix second from which it is whole
	meter.State
}

// Track makes the table note each change to a counter whose limit is Lasting.
// It must be called before the table is shared.
func (t *Table) Track() {
	for i := range t.shards {
		t.shards[i].tracked = true
	}
}

// Changed visits the lasting counters that have changed since it last ran.
func (t *Table) Changed(visit func(*Record)) {
	var r Record
	for i := range t.shards {
		s := &t.shards[i]
		s.Lock()
		for _, key := range s.changed { // on its own, so that the cache misses overlap
			s.find(key).flags &^= listed
		}
		for _, key := range s.changed {
			r = s.record(key, s.find(key))
			visit(&r)
		}
		if len(s.changed) == 0 {
			s.changed = nil // the room that a flood took
		}
		s.changed = s.changed[:0]
		s.Unlock()
	}
}

// Parts is how many parts Lasting divides the table into.
func (t *Table) Parts() int { return len(t.shards) }

// Lasting visits the lasting counters of one part that are not whole.
func (t *Table) Lasting(part int, now int64, visit func(*Record)) {
	s := &t.shards[part]
	s.Lock()
	defer s.Unlock()
	var r Record
	for i := range s.cells {
		if c := &s.cells[i]; c.flags&lasting != 0 && c.live(now) {
			r = s.record(c.key, c)
			visit(&r)
		}
	}
}

// Restore replaces the key's counter with the lasting one that change returns.
func (t *Table) Restore(key store.Key, now int64, change func(held Record) Record) {
	s := t.shardOf(key)
	s.Lock()
	defer s.Unlock()
	c := s.find(key)
	r := change(s.record(key, c))
	next := cell{fill: max(r.Fill, 1), expiry: r.Expiry}
	if c.fill == 0 {
		if !next.live(now) {
			return
		}
		c = s.insert(c, key, r.Rule, now)
	}
	c.fill, c.expiry = next.fill, next.expiry
	c.write(&r.State)
	if c.flags |= lasting; s.tracked {
		s.list(c)
	}
}

func (s *shard) record(key store.Key, c *cell) Record {
	r := Record{Key: key}
	if c.fill != 0 {
		r.Rule, r.Fill, r.Expiry = s.rules[c.rule], c.fill, c.expiry
		c.read(&r.State)
	}
	return r
}
