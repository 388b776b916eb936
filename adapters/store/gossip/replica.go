package gossip

import (
	"cmp"
	"slices"

	"github.com/weir-limiter/weir/core/counters"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// replica is this node's copy of the fleet's counters, and of the latest changes to them.
type replica struct {
	table   *counters.Table
	maxKeys int
	keys    map[store.Key]counter // what the table holds, for a snapshot

	history map[store.Key][]step // each in order
	arrived []*entry             // the same changes, oldest arrival first
	final   map[uint64]uint64    // for each origin, the last place that has left the history
	backlog []*entry             // late changes, not applied yet
}

// counter says how to read a key's state.
type counter struct {
	rule  string
	limit *meter.Limit
}

func newReplica(maxKeys int) *replica {
	return &replica{
		table: counters.New(maxKeys), maxKeys: maxKeys, keys: map[store.Key]counter{},
		history: map[store.Key][]step{}, final: map[uint64]uint64{},
	}
}

func (r *replica) update(key store.Key, c counter, now int64, change func(meter.State) meter.State) {
	r.table.Update(&store.Charge{Key: key, Rule: c.rule, Charge: meter.Charge{Limit: c.limit}}, now, change)
	r.list(key, c, now)
}

// list notes a key. Past the cap it also drops those of a few others that the table has lost,
// which keeps the list within about a seventh over.
func (r *replica) list(key store.Key, c counter, now int64) {
	listed := len(r.keys)
	if r.keys[key] = c; len(r.keys) == listed || listed < r.maxKeys {
		return
	}
	sample := 8
	for other := range r.keys {
		if !r.table.Holds(other, now) {
			delete(r.keys, other)
		}
		if sample--; sample == 0 {
			return
		}
	}
}

func (r *replica) used(key store.Key, limit *meter.Limit, now int64) int64 {
	state := r.table.Read(key, now)
	state.Advance(limit, now)
	return state.Used(limit)
}

// keepHigher takes each of the other's counters of which more is used, with its history.
func (r *replica) keepHigher(other *replica, now int64) {
	for key, c := range other.keys {
		if other.used(key, c.limit, now) > r.used(key, c.limit, now) {
			r.update(key, c, now, func(meter.State) meter.State { return other.table.Read(key, now) })
			r.history[key] = other.history[key]
		}
	}
}

// listArrivals rebuilds r.arrived for a history that came from elsewhere.
func (r *replica) listArrivals() {
	r.arrived = r.after(nil)
	slices.SortFunc(r.arrived, func(a, b *entry) int { return cmp.Or(cmp.Compare(a.at, b.at), inOrder(a, b)) })
}

// export returns the counters that are in use and the history, in messages of a few megabytes at most.
func (r *replica) export(now int64) []*message {
	const partSize, partLimits = 1 << 20, 256
	var parts []*message
	size := 0
	// next returns the part that takes one more state.
	next := func(state []byte) *message {
		if size += changeSize + len(state); len(parts) == 0 || size > partSize || len(parts[len(parts)-1].Limits) == partLimits {
			parts, size = append(parts, &message{Now: now, Snapshot: &snapshot{}}), len(state)
		}
		return parts[len(parts)-1]
	}
	next(nil) // even with no counters
	for key, c := range r.keys {
		if r.used(key, c.limit, now) == 0 {
			delete(r.keys, key)
			continue
		}
		state := r.table.Read(key, now)
		encoded := state.Encode(nil)
		part := next(encoded)
		change := part.change(&entry{key: key, rule: c.rule, limit: c.limit, stamp: now})
		change.State = encoded
		part.Changes = append(part.Changes, change)
	}
	for _, steps := range r.history {
		for _, s := range steps {
			encoded := s.undo.Encode(nil)
			part := next(encoded)
			past := pastChange{part.change(s.entry), s.origin, s.place}
			past.Change.State = encoded
			part.Snapshot.History = append(part.Snapshot.History, past)
		}
	}
	return parts
}

// load reads one part of what export returned. The parts must come in order.
func (r *replica) load(m *message, now int64) error {
	read := func(c *change) (step, error) {
		state, err := meter.Decode(c.State)
		state.At = min(state.At, now)
		return step{m.entry(c, now), state}, err
	}
	for i := range m.Changes {
		s, err := read(&m.Changes[i])
		if err != nil {
			return err
		}
		r.update(s.key, counter{s.rule, s.limit}, now, func(meter.State) meter.State { return s.undo })
	}
	for _, past := range m.Snapshot.History {
		s, err := read(&past.Change)
		if err != nil {
			return err
		}
		s.origin, s.place = past.Origin, past.Place
		r.remember(s)
	}
	return nil
}
