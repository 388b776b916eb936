package replica

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

const (
	beatEvery = time.Second - 2*upkeep.Tick
	// A copier that has been silent for this long is replaced by one of its rank, or after twice as long by any.
	silence = 2500 * time.Millisecond
)

var errUnlisted = errors.New("this instance has no address for it")

// watch is what an instance knows of one store's state.
type watch struct {
	seen     atomic.Pointer[sighting]
	wasWhole atomic.Bool
	term     atomic.Pointer[term] // while this instance is the copier

	turn    upkeep.Turn // guards the rest
	doc     *documents.Document[state]
	age     age   // the highest that it has shown
	movedAt int64 // when that last grew, by this instance's clock
}

type sighting struct {
	state *state // the last that was read
	err   error  // of the last read
}

func newWatch() *watch {
	w := &watch{turn: upkeep.NewTurn()}
	w.seen.Store(&sighting{state: new(state)})
	return w
}

// LookFirst finds the home. It waits for other regions only if the own store cannot be that.
func (r *Replica) LookFirst(ctx context.Context) {
	if !r.Several() {
		return
	}
	own, isMember := r.member(r.Name())
	if isMember {
		r.look(ctx, own, nil)
	}
	if own, _ = r.member(r.Name()); !isMember || own.Away != nil || !own.state.Whole {
		r.lookAround(ctx, own)
	}
}

func (r *Replica) lookAround(ctx context.Context, but Member) {
	var looking sync.WaitGroup
	for _, m := range r.Members() {
		if m.Backend != nil && m.Region != but.Region {
			looking.Go(func() { r.look(ctx, m, nil) })
		}
	}
	looking.Wait()
}

// LookAgain is for a caller who finds that the home is not as it was. The home may be another afterwards.
func (r *Replica) LookAgain(ctx context.Context) { r.look(ctx, r.Home(), nil) }

// look reads a store's state. then, if set, gets it in the same turn, with the highest age that anyone has seen.
func (r *Replica) look(ctx context.Context, m Member, then func(w *watch, stored *state, known age)) {
	w := r.watches[m.Name]
	_ = w.turn.Do(ctx, func() error { // the sighting has the error
		known := w.age
		for _, other := range r.Members() {
			known = higher(known, other.state.From[m.Name].age)
		}
		if w.doc == nil {
			w.doc = documents.Open[state](m.Documents, stateKind, stateName)
		}
		_, err := w.doc.Read(ctx)
		if err != nil {
			if w.doc.Down() && ctx.Err() == nil { // and not just this process frozen
				w.seen.Store(&sighting{w.seen.Load().state, err})
			}
			return nil
		}
		stored := cmp.Or(w.doc.Value, new(state))
		if stored.compare(known) < 0 && stored.Whole {
			stored = stored.clone()
			stored.Whole = false
		}
		if w.show(stored); then != nil && w.doc.Unreadable == nil {
			then(w, stored, known)
		}
		return nil
	})
}

func (w *watch) show(s *state) {
	if w.seen.Store(&sighting{state: s}); s.Whole {
		w.wasWhole.Store(true)
	}
	if s.compare(w.age) > 0 {
		w.age, w.movedAt = s.age, store.Now()
	}
}

// attend looks at a store, and beats there if this instance is its copier, or should be.
func (r *Replica) attend(ctx context.Context, name string) {
	m, isMember := r.member(name)
	if !isMember || !r.Several() {
		r.watches[name].endTerm()
		return
	}
	r.look(ctx, m, func(w *watch, stored *state, known age) {
		// A copier whose clock is ahead is still found silent by this instance's own.
		rank, quiet := r.rankFor(name), max(since(stored.At), since(w.movedAt))
		t := w.term.Load()
		switch {
		case stored.Born == 0 || stored.compare(known) < 0:
			born := age{Born: max(store.Now(), known.Born+1)}
			t = w.startTerm(&state{age: born, Emptied: stored.Born == 0 || stored.farBehind(known), Roots: stored.Roots})
		case stored.Copier == r.id && t != nil && t.snapshot().Born == stored.Born:
			if quiet < beatEvery && stored.Whole {
				return
			}
		case rank > stored.Rank, rank == stored.Rank && quiet > silence, quiet > 2*silence:
			t = w.startTerm(stored)
		default:
			w.endTerm()
			return
		}
		next := t.change(func(s *state) {
			s.Copier, s.Rank, s.At, s.Beat = r.id, rank, store.Now(), max(s.Beat, stored.Beat)+1
			r.review(s, name)
		})
		if w.doc.Write(ctx, next) == nil { // the next look shows what became of any other
			w.show(next)
			t.confirmed.Store(store.Now())
		}
	})
}

// rankFor is highest for an instance that reaches the most stores, and among those for one in that region.
// So a third region carries the copies between two that are cut from each other.
func (r *Replica) rankFor(name string) (rank int) {
	for _, m := range r.Members() {
		if m.Away == nil {
			rank += 2
		}
	}
	if name == r.Name() {
		rank++
	}
	return rank
}

// review brings what a state says of the other stores up to date.
func (r *Replica) review(s *state, name string) {
	roots, era := r.rootsOf(r.options.Rules()), s.era(r.options.View().Roster)
	fromAll, fromWhole := true, false
	for _, m := range r.Members() {
		if l := s.From[m.Name]; m.Name != name {
			if roots = append(roots, m.state.Roots...); l.Born == m.state.Born {
				l.age = higher(l.age, m.state.age)
				s.From[m.Name] = l
			}
			filled := l.Filled == era && l.through() != 0
			fromAll, fromWhole = fromAll && filled, fromWhole || filled && m.state.Whole && l.Born == m.state.Born
		}
	}
	s.addRoots(roots)
	s.Whole = s.Whole || fromAll || fromWhole
}

// term is an instance's time as the copier of one store. Two at once would only do the same work twice.
type term struct {
	ended     atomic.Bool
	confirmed atomic.Int64 // when the store last took its beat
	warned    upkeep.Throttle

	mu   sync.Mutex
	next *state // what the next beat writes; it is replaced, never changed
}

func (w *watch) startTerm(from *state) *term {
	w.endTerm()
	t := &term{next: from}
	w.term.Store(t)
	return t
}

func (w *watch) endTerm() {
	if t := w.term.Swap(nil); t != nil {
		t.ended.Store(true)
	}
}

func (t *term) snapshot() *state {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.next
}

func (t *term) change(edit func(*state)) *state {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.next = t.next.clone()
	edit(t.next)
	return t.next
}

// route is a copier's work from one store to another.
type route struct {
	*term
	from, to Member
}

func (w route) link() link { return w.snapshot().From[w.from.Name] }

func (w route) note(edit func(*link)) {
	w.change(func(s *state) {
		l := s.From[w.from.Name]
		edit(&l)
		s.From[w.from.Name] = l
	})
}

// asCopier returns a task that does the work while this instance is the copier, and reaches both stores.
func (r *Replica) asCopier(from, to string, work func(context.Context, route) error) func(context.Context) {
	return func(ctx context.Context) {
		t := r.watches[to].term.Load()
		if t == nil || since(t.confirmed.Load()) > 2*silence {
			return
		}
		source, isSource := r.member(from)
		target, isTarget := r.member(to)
		if isSource && isTarget && source.Away == nil && target.Away == nil && source.state.Born != 0 {
			r.trouble(ctx, t, work(ctx, route{t, source, target}), "from", from, "to", to)
		}
	}
}

// trouble logs at most one line a minute. What failed is tried again.
func (r *Replica) trouble(ctx context.Context, t *term, cause error, details ...any) {
	if cause != nil && ctx.Err() == nil && t.warned.Allow(store.Now(), time.Minute) {
		r.options.Log.Warn("not copied between regions yet", append(details, "cause", cause)...)
	}
}
