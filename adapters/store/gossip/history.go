package gossip

import (
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	// historyLength is how many changes can be undone. One that belongs before them all is applied as if it came just before them.
	historyLength = 1 << 18
	// lateAfter is the age from which a change waits for the next tick, so that a long backlog
	// rewinds a hot key once in a tick and not once in a message.
	lateAfter = meter.Second
)

// step is a change that has been applied, with what it takes to undo it.
type step struct {
	*entry
	// undo is a bucket as it was, or the entries that the change took out of a ledger.
	undo meter.State
}

// undoOf returns the undo of a charge that is about to be applied to the state.
func undoOf(c *meter.Charge, state *meter.State) (undo meter.State) {
	switch {
	case c.Limit.Kernel == meter.BucketKernel || c.Op == meter.Reset:
		return state.Clone()
	case c.Op == meter.Give:
		if i := slices.IndexFunc(state.Entries, func(e meter.Entry) bool { return e.Expiry == c.Entry }); i >= 0 {
			undo.Sum = min(c.Cost, state.Entries[i].Amount)
			undo.Entries = []meter.Entry{{Expiry: c.Entry, Amount: undo.Sum}}
		}
	}
	return undo
}

func (e *entry) apply(state *meter.State, now int64) step {
	c := meter.Charge{Limit: e.limit, Op: e.op, Cost: e.cost, Entry: e.entry}
	s := step{e, undoOf(&c, state)}
	if e.limit.Kernel == meter.BucketKernel {
		now = e.at
	} else if e.op == meter.Owe {
		c.Op = meter.CatchUp // it counts in its own window or not at all
	}
	state.Advance(e.limit, now)
	before := state.Spent
	if state.Commit(&c, &meter.Outcome{}, now); e.ceiling > 0 {
		state.Spent = max(before, min(state.Spent, e.ceiling))
	}
	return s
}

func (s *step) revert(state *meter.State, now int64) {
	if s.limit.Kernel == meter.BucketKernel {
		*state = s.undo
		return
	}
	state.Commit(&meter.Charge{Limit: s.limit, Op: meter.Give, Cost: s.spent(), Entry: s.entry.entry}, &meter.Outcome{}, now)
	for _, e := range s.undo.Entries {
		state.Commit(&meter.Charge{Limit: s.limit, Op: meter.CatchUp, Cost: e.Amount, Entry: e.Expiry}, &meter.Outcome{}, now)
	}
}

// last returns the latest change to a key, or nil.
func (r *replica) last(key store.Key) *entry {
	if steps := r.history[key]; len(steps) > 0 {
		return steps[len(steps)-1].entry
	}
	return nil
}

// stampAfter returns the first stamp from a time on that follows a key's last change, if it has one.
func stampAfter(last *entry, at int64) int64 {
	if last != nil {
		return max(at, last.stamp+1)
	}
	return at
}

// remember adds a step that follows all others of its key.
func (r *replica) remember(s step) {
	r.history[s.key], r.arrived = append(r.history[s.key], s), append(r.arrived, s.entry)
}

// receive takes a peer's changes, which may belong before some that have been applied.
func (r *replica) receive(entries []*entry, now int64) {
	var fresh []*entry
	for _, e := range entries {
		switch {
		case e.limit == nil:
		case now-e.at > lateAfter:
			r.backlog = append(r.backlog, e)
		default:
			fresh = append(fresh, e)
		}
	}
	r.insert(fresh, now)
}

func (r *replica) applyBacklog(now int64) {
	r.insert(r.backlog, now)
	r.backlog = nil
}

// insert puts changes in their places among those of their keys.
func (r *replica) insert(entries []*entry, now int64) {
	r.arrived = append(r.arrived, entries...)
	slices.SortFunc(entries, func(a, b *entry) int {
		if a.key == b.key {
			return inOrder(a, b)
		}
		return slices.Compare(a.key[:], b.key[:])
	})
	for len(entries) > 0 {
		n := 1
		for n < len(entries) && entries[n].key == entries[0].key {
			n++
		}
		r.rewrite(entries[:n], now)
		entries = entries[n:]
	}
}

// rewrite undoes one key's steps back to where the first of the entries belongs, and applies all from there in order.
func (r *replica) rewrite(entries []*entry, now int64) {
	steps, newest := r.history[entries[0].key], entries[len(entries)-1]
	from, _ := slices.BinarySearchFunc(steps, entries[0], func(s step, e *entry) int { return inOrder(s.entry, e) })
	if from < len(steps) && inOrder(steps[len(steps)-1].entry, newest) > 0 {
		newest = steps[len(steps)-1].entry
	}
	// One step more, since the table may have forgotten a bucket that was not yet whole at that time.
	from = max(from-1, 0)
	r.update(newest.key, counter{newest.rule, newest.limit}, now, func(state meter.State) meter.State {
		undone := make([]*entry, len(steps)-from)
		for i := len(steps) - 1; i >= from; i-- {
			steps[i].revert(&state, now)
			undone[i-from] = steps[i].entry
		}
		for steps = steps[:from]; len(undone)+len(entries) > 0; {
			next := &undone
			if len(undone) == 0 || len(entries) > 0 && inOrder(entries[0], undone[0]) < 0 {
				next = &entries
			}
			steps, *next = append(steps, (*next)[0].apply(&state, now)), (*next)[1:]
		}
		return state
	})
	r.history[newest.key] = steps
}

// trim makes the oldest steps final.
func (r *replica) trim(now int64) {
	for len(r.arrived) > historyLength || len(r.arrived) > 0 && now-r.arrived[0].at > journalLife {
		e := r.arrived[0]
		r.arrived[0], r.arrived = nil, r.arrived[1:]
		steps := r.history[e.key]
		for ; len(steps) > 0 && inOrder(steps[0].entry, e) <= 0; steps = steps[1:] {
			r.final[steps[0].origin] = max(r.final[steps[0].origin], steps[0].place)
			steps[0] = step{}
		}
		if r.history[e.key] = steps; len(steps) == 0 {
			delete(r.history, e.key)
		}
	}
}

// after returns the changes in the history that lie past the given places in their journals.
func (r *replica) after(heard map[uint64]uint64) (entries []*entry) {
	for _, steps := range r.history {
		for _, s := range steps {
			if s.place > heard[s.origin] {
				entries = append(entries, s.entry)
			}
		}
	}
	return entries
}
