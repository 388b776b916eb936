package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// Topic is some documents that all regions share. It is nil with one store, and its methods then do nothing.
type Topic struct {
	replica *Replica
	name    string
	copier  documents.Copier

	mu    sync.Mutex
	pairs map[[2]int]*pair // by the IDs that it copies from and to
}

type pair struct {
	born  [2]int64
	begun atomic.Int64 // calls of copy

	turn upkeep.Turn // guards the rest
	copy documents.Copy
	done int64 // the last of those that succeeded
}

// Share names a topic, or returns the one of that name. Any instance can be a copier, so all must name the same.
func (r *Replica) Share(name string, copier documents.Copier) *Topic {
	if r == nil {
		return nil
	} else if i := slices.IndexFunc(r.topics, func(t *Topic) bool { return t.name == name }); i >= 0 {
		return r.topics[i]
	}
	t := &Topic{replica: r, name: name, copier: copier, pairs: map[[2]int]*pair{}}
	r.topics = append(r.topics, t)
	return t
}

func (t *Topic) copy(ctx context.Context, from, to Member, pass documents.Pass) error {
	ids, born := [2]int{from.ID, to.ID}, [2]int64{from.state.Born, to.state.Born}
	t.mu.Lock()
	p := t.pairs[ids]
	if p == nil || p.born != born { // what it remembers of a store that has lost data is wrong
		p = &pair{born: born, turn: upkeep.NewTurn(), copy: t.copier(from.Documents, to.Documents)}
		t.pairs[ids] = p
	}
	t.mu.Unlock()
	if to.state.lagBehind(from.Name) > 0 {
		pass.ApartSince = to.state.From[from.Name].through()
	}
	before := p.begun.Load()
	return p.turn.Do(ctx, func() (err error) {
		if p.done <= before || pass.Thorough { // callers who arrive during one copy share the next
			number := p.begun.Add(1)
			if err = p.copy(ctx, pass); err == nil {
				p.done = number
			}
		}
		return err
	})
}

func (r *Replica) copyDocuments(ctx context.Context, w route) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	began, failures := store.Now(), make([]error, len(r.topics))
	var copying sync.WaitGroup
	for i, t := range r.topics {
		copying.Go(func() { failures[i] = t.copy(ctx, w.from, w.to, documents.Pass{Thorough: true}) })
	}
	copying.Wait()
	var err error
	for _, failure := range failures {
		// One document that cannot be read is its own package's to tell of, and must not pass for a cut.
		if !errors.Is(failure, documents.ErrUnreadable) {
			err = cmp.Or(err, failure)
		}
	}
	if err == nil {
		w.note(func(l *link) { l.Documents = began })
	}
	return err
}

// Pull brings the home the latest changes of the regions in reach. It fails unless that is all of them.
func (t *Topic) Pull(ctx context.Context) error {
	if t == nil || !t.replica.Several() {
		return nil
	}
	return cmp.Or(t.gather(ctx, t.replica.Home())...)
}

// Push gives the home's latest changes to the regions in reach. It fails unless that is all of them. The copiers do the rest.
func (t *Topic) Push(ctx context.Context) error {
	if t == nil || !t.replica.Several() {
		return nil
	}
	return cmp.Or(t.scatter(ctx, t.replica.Home())...)
}

func (t *Topic) gather(ctx context.Context, to Member) []error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, failures := t.replica.withEach(to, func(from Member) error { return t.copy(ctx, from, to, documents.Pass{}) })
	return failures
}

func (t *Topic) scatter(ctx context.Context, from Member) []error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, failures := t.replica.withEach(from, func(to Member) error { return t.copy(ctx, from, to, documents.Pass{}) })
	return failures
}

// Lead is for a topic whose edits must follow one another. It returns the leader's store, once that and
// a majority of the regions have the newest copy. Call confirm after writing there: it succeeds once a
// majority have the write, so that any later majority finds it.
func (t *Topic) Lead(ctx context.Context) (leader documents.Client, confirm func(context.Context) error, err error) {
	m := t.replica.Members()[0]
	if m.Away != nil {
		return leader, nil, fmt.Errorf("the leading region must take part, unless it is retired, and %w", m.Away)
	}
	confirm = func(ctx context.Context) error { return byMajority(t.scatter(ctx, m)) }
	if err = byMajority(t.gather(ctx, m)); err == nil {
		err = confirm(ctx)
	}
	return m.Documents, confirm, err
}

// byMajority takes the results of all regions but the leader.
func byMajority(failures []error) error {
	all := len(failures) + 1
	failed := slices.DeleteFunc(failures, func(err error) bool { return err == nil })
	if need := all/2 + 1; all-len(failed) < need {
		return fmt.Errorf("%d of the %d regions must take part, and %w", need, all, failed[0])
	}
	return nil
}
