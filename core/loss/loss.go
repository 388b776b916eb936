// Package loss notices when the store has lost its data, which an empty listing does not show.
//
// The fleet leaves a mark in the store, and each instance remembers it, also on its disk. One that
// finds the mark gone, or another in its place, writes that down for all, until an operator accepts it.
package loss

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

const (
	markName  = "mark"
	lookEvery = 10 * time.Second
)

var kind = documents.Kind{Format: 1}

// mark is a stored format.
type mark struct {
	ID       string `json:"id"`
	Lost     int64  `json:"lost,omitempty"` // when the last loss was found
	Accepted bool   `json:"accepted,omitempty"`
}

// after returns what the store should hold, given what it held before. Its own mark is zero if it has none.
func (m mark) after(seen mark) mark {
	switch {
	case seen.ID != "" && m.ID != seen.ID && m.Lost <= seen.Lost:
		// With the old id, a backup that is restored later ends the loss.
		return mark{ID: cmp.Or(m.ID, seen.ID), Lost: store.Now()}
	case m.ID == "":
		return mark{ID: rand.Text()}
	}
	return m
}

// later merges the marks of two regions: a loss in one is a loss for all.
func later(ours, theirs *mark) *mark {
	if theirs.Lost > ours.Lost || theirs.Lost == ours.Lost && theirs.Accepted && !ours.Accepted {
		return &mark{ours.ID, theirs.Lost, theirs.Accepted}
	}
	return ours
}

// Options configure a Watch. All but Copies and Replica are required.
type Options struct {
	Documents documents.Client
	Copies    documents.Copies
	Replica   *replica.Replica
	InUse     func() bool // whether the store has anything to lose
	Log       *slog.Logger
}

// Watch is one instance's view of the mark. It is safe for concurrent use.
type Watch struct {
	options Options
	topic   *replica.Topic
	since   atomic.Int64

	mu   sync.Mutex
	seen mark
}

// New reads the disk, but not the store.
func New(o Options) *Watch {
	topic := o.Replica.Share(markName, documents.Merging(kind, markName, later))
	return &Watch{options: o, topic: topic, seen: *cmp.Or(documents.LoadCopy[mark](o.Copies, kind, markName), new(mark))}
}

// Task calls the store only while it is in use.
func (w *Watch) Task() upkeep.Task {
	var looked int64
	return upkeep.Task{Every: time.Second, Run: func(ctx context.Context) {
		if now := store.Now(); now-looked >= lookEvery.Microseconds() && w.options.InUse() && w.Look(ctx) == nil {
			looked = now
		}
	}}
}

// Since returns when a loss was found that nobody has accepted, or the zero time.
func (w *Watch) Since() time.Time {
	if at := w.since.Load(); at != 0 {
		return time.UnixMicro(at).UTC()
	}
	return time.Time{}
}

// Look brings Since up to date.
func (w *Watch) Look(ctx context.Context) error {
	_, err := w.update(ctx, false)
	return err
}

// Accept ends the loss for the whole fleet, and reports whether there was one.
func (w *Watch) Accept(ctx context.Context) (bool, error) {
	_ = w.topic.Pull(ctx) // a region that is out of reach may have a later loss, which then stands
	lost, err := w.update(ctx, true)
	_ = w.topic.Push(ctx)
	return lost, err
}

// Report writes down that a region was retired, or found to have lost data, at that time, in Unix microseconds.
func (w *Watch) Report(ctx context.Context, at int64) error {
	for doc := documents.Open[mark](w.options.Documents, kind, markName); w.options.InUse(); {
		if _, err := doc.Read(ctx); err != nil || doc.Unreadable != nil {
			return err
		}
		stored := cmp.Or(doc.Value, &mark{ID: rand.Text()})
		if next := later(stored, &mark{Lost: at}); next == stored {
			break
		} else if err := doc.Write(ctx, next); err == nil {
			_ = w.topic.Push(ctx) // the copiers bring it to the rest
			break
		} else if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
	return nil
}

func (w *Watch) update(ctx context.Context, accept bool) (lost bool, err error) {
	if !w.options.InUse() {
		w.since.Store(0)
		return false, nil
	}
	for doc := documents.Open[mark](w.options.Documents, kind, markName); ; {
		w.mu.Lock()
		seen := w.seen
		w.mu.Unlock()
		if _, err := doc.Read(ctx); err != nil || doc.Unreadable != nil {
			return false, err
		}
		stored := *cmp.Or(doc.Value, new(mark))
		before := seen
		if stored.ID != "" && w.options.Replica.Several() { // each region's store may have a mark of its own
			before.ID = stored.ID
		}
		next := stored.after(before)
		if lost = next.Lost != 0 && !next.Accepted; lost && accept {
			next.Accepted = true
		}
		if next != stored {
			if err := doc.Write(ctx, &next); errors.Is(err, store.ErrConflict) {
				continue
			} else if err != nil {
				return false, err
			}
		}
		if w.replace(seen, next) || accept {
			return lost, nil
		}
	}
}

// replace fails if another call has seen something else meanwhile, which may be newer.
func (w *Watch) replace(seen, next mark) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen != seen && w.seen != next {
		return false
	} else if w.seen != next {
		w.seen = next
		documents.SaveCopy(w.options.Copies, kind, markName, &next)
	}
	if next.Accepted || next.Lost == 0 {
		w.since.Store(0)
	} else if w.since.Swap(next.Lost) != next.Lost {
		w.options.Log.Error("the store has lost its data: exports of accounts and usage fail until it is restored, or `weir accept-loss` is run")
	}
	return true
}
