package counters

import (
	"encoding/binary"
	"math"
	"math/bits"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// shard is an open-addressed table. A built-in map would take up to 130 bytes a
// key; this takes 60 to 90. Cells are freed only by rebuilding it.
type shard struct {
	sync.Mutex
	cells   []cell
	used    int
	maxKeys int
	seed    uint64 // keeps a caller from choosing keys that cluster

	owner    *Table
	credited int // the counters with credit at the last rebuild, which the cap leaves out

	tracked bool
	changed []store.Key // lasting counters that changed since Table.Changed last ran

	rules  []string
	places map[string]uint16 // in rules
	_      [56]byte          // keeps each lock on a cache line of its own
}

func newSeed() uint64 { return rand.Uint64() | 1 }

// find returns the key's cell, or the free one where it belongs.
func (s *shard) find(key store.Key) *cell {
	i, _ := bits.Mul64(binary.LittleEndian.Uint64(key[1:])*s.seed, uint64(len(s.cells)))
	for {
		if c := &s.cells[i]; c.fill == 0 || c.key == key {
			return c
		}
		if i++; i == uint64(len(s.cells)) {
			i = 0
		}
	}
}

func (s *shard) load(key store.Key, now int64, state *meter.State) {
	*state = meter.State{}
	if c := s.find(key); c.live(now) {
		c.read(state)
	}
}

func (s *shard) save(charge *store.Charge, state *meter.State, now int64) {
	l := charge.Limit
	c, used := s.find(charge.Key), state.Used(l)
	if c.fill == 0 {
		if used == 0 && state.Billing == nil && state.Shares == nil {
			return
		}
		c = s.insert(c, charge.Key, charge.Rule, now)
	}
	c.write(state)
	switch {
	case charge.Op.LacksLimit() && c.fill != 0:
	case l.Even && used > 0:
		c.fill = 1 + full // it admits nothing until all has drained
	default:
		c.fill = 1 + uint8(min(used*full/max(l.Size, 1), full))
	}
	c.expiry = uint32(min(state.KeptUntil(l)/meter.Second+1, never))
	if s.tracked && (c.flags&lasting != 0 || l.Lasting() || state.Billing != nil) {
		s.list(c)
	}
}

// insert gives a new key the free cell that find returned, or another if it must rebuild.
func (s *shard) insert(c *cell, key store.Key, rule string, now int64) *cell {
	if s.used >= min(s.maxKeys+s.credited, len(s.cells)*4/5) {
		s.rebuild(now)
		c = s.find(key)
	}
	s.used++
	c.key, c.rule = key, s.place(rule)
	return c
}

// place returns a rule's place in s.rules, adding it if need be.
func (s *shard) place(rule string) uint16 {
	place, known := s.places[rule]
	if !known && len(s.rules) <= math.MaxUint16 { // any more share the first place
		place, rule = uint16(len(s.rules)), strings.Clone(rule)
		s.rules, s.places[rule] = append(s.rules, rule), place
	}
	return place
}

func (s *shard) list(c *cell) {
	if c.flags&listed == 0 {
		s.changed = append(s.changed, c.key)
	}
	c.flags |= lasting | listed
}

// rebuild drops whole counters, and near the cap an eighth of the others, so that
// its cost is spread over many insertions.
func (s *shard) rebuild(now int64) {
	kept := s.cells[:0]
	for _, c := range s.cells {
		if c.live(now) {
			kept = append(kept, c)
		}
	}
	s.credited = toFront(kept, s.owner.mustKeep)
	if s.used-s.credited >= s.maxKeys && len(kept)-s.credited >= s.maxKeys-s.maxKeys/16 {
		kept = append(kept[:s.credited], s.evictUsageLast(kept[s.credited:], s.maxKeys*7/8, now)...)
		s.seed = newSeed() // ties went in the order of the old one, so what is left would cluster under it
	}
	s.cells, s.used = make([]cell, min(len(kept)*15/8, (s.maxKeys+s.credited)*4/3)+spareCells), len(kept)
	for _, c := range kept {
		*s.find(c.key) = c
	}
	if len(s.changed) > 2*(s.maxKeys+s.credited) { // nobody collects them, so forget the keys that are gone
		s.changed = nil
		for _, c := range kept {
			if c.flags&listed != 0 {
				s.changed = append(s.changed, c.key)
			}
		}
	}
}
