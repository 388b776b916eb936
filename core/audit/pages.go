package audit

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
)

const (
	pageSize = 200
	ringSize = 50
	kept     = pageSize * ringSize // entries that the store holds at least, and that an instance holds for it at most

	patience  = 2 * time.Second // of a caller, for its entry to be stored
	racePause = 10 * time.Millisecond
)

var kind = documents.Kind{Format: 1, Compressed: true, Timeout: 5 * time.Second}

type page struct {
	Number  int     `json:"number"`
	Entries []Entry `json:"entries"`
}

// read returns an empty page if the document does not exist.
func read(ctx context.Context, doc *documents.Document[page]) (page, error) {
	if _, err := doc.Read(ctx); err != nil || doc.Value == nil {
		return page{}, errors.Join(err, doc.Unreadable)
	}
	return *doc.Value, nil
}

// append tells stored of the last entry of each write. One whose reply was lost is appended again, and listed once.
func (t *ring) append(ctx context.Context, pending []Entry, stored func(Entry)) error {
	for len(pending) > 0 {
		next, err := read(ctx, t.open)
		if err == nil && len(next.Entries) >= pageSize {
			err = t.close(ctx, next)
			next = page{Number: next.Number + 1}
		}
		fit := min(len(pending), pageSize-len(next.Entries))
		if err == nil {
			next.Entries = slices.Concat(next.Entries, pending[:fit])
			err = t.open.Write(ctx, &next)
		}
		switch {
		case err == nil:
			stored(pending[fit-1])
			pending = pending[fit:]
		case errors.Is(err, store.ErrConflict) && ctx.Err() == nil:
			time.Sleep(rand.N(racePause))
		default:
			return err
		}
	}
	return nil
}

// close copies a full page to the ring. Nothing is added to such a page, so all who copy it write the same.
func (t *ring) close(ctx context.Context, full page) error {
	doc := t.closed[uint(full.Number)%ringSize]
	there, err := read(ctx, doc)
	if err != nil || slices.Equal(there.Entries, full.Entries) {
		return err
	}
	return doc.Write(ctx, &full)
}

func (t *ring) entries(ctx context.Context) ([]Entry, error) {
	entries := slices.Clone(t.pending())
	err := t.turn.Do(ctx, func() error {
		open, err := read(ctx, t.open)
		closed, unread := t.closedPages(ctx, max(open.Number-ringSize, 0), open.Number)
		for _, p := range append(closed, open) {
			entries = append(entries, p.Entries...)
		}
		return cmp.Or(unread, err)
	})
	return entries, err
}

// closedPages reads those with numbers from first to before end, side by side.
func (t *ring) closedPages(ctx context.Context, first, end int) ([]page, error) {
	pages := make([]page, max(end-first, 0))
	failures := make([]error, len(pages))
	var readers sync.WaitGroup
	for i := range pages {
		readers.Go(func() { pages[i], failures[i] = read(ctx, t.closed[uint(first+i)%ringSize]) })
	}
	readers.Wait()
	return pages, cmp.Or(failures...)
}
