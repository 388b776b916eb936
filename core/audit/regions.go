package audit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/documents"
)

// Conflicting returns the entry for an edit of that time, in Unix microseconds, that is not in force. All who
// give the same time and subject make the same entry, which is listed once.
func Conflicting(at int64, subject, what string) Entry {
	sum := sha256.Sum256([]byte(subject))
	return Entry{ID: fmt.Sprintf("%014x%x", at, sum[:8]), Time: time.UnixMicro(at).UTC(), Author: "Weir", Action: Conflict, What: what}
}

// RecordConflicts logs entries that Conflicting made, and stores them as Record does.
func (t *Trail) RecordConflicts(ctx context.Context, entries []Entry) {
	if len(entries) == 0 {
		return
	}
	for _, e := range entries {
		t.usual.add(&e)
		t.usual.log.Warn("audit", e.attributes()...)
	}
	t.usual.flush(ctx)
}

// Gather brings in the other regions' latest entries, or says why some may be missing.
func (t *Trail) Gather(ctx context.Context) error { return t.topic.Pull(ctx) }

// copier gives a region's rings the entries that another's have.
func copier(from, to documents.Client) documents.Copy {
	usual, billing := newCopy(usualName, from, to), newCopy(billingName, from, to)
	return func(ctx context.Context, _ documents.Pass) error {
		var other error
		var copying sync.WaitGroup
		copying.Go(func() { other = billing.run(ctx) })
		err := usual.run(ctx)
		copying.Wait()
		return cmp.Or(err, other)
	}
}

type ringCopy struct {
	from, to tail
	has      map[string]bool // the IDs in to
	floor    string          // an ID below it may have been there, and have given way
	missing  []Entry
}

func newCopy(name string, from, to documents.Client) *ringCopy {
	return &ringCopy{from: tail{ring: newRing(name, from, nil)}, to: tail{ring: newRing(name, to, nil)}, has: map[string]bool{}}
}

func (c *ringCopy) run(ctx context.Context) error {
	offered, err := c.from.next(ctx)
	if c.missing = append(c.missing, offered...); err != nil || len(c.missing) == 0 {
		return err
	}
	if len(c.has) > 2*kept {
		c.has, c.to = map[string]bool{}, tail{ring: c.to.ring}
	}
	first := len(c.has) == 0
	held, err := c.to.next(ctx)
	if err != nil {
		return err
	}
	for i, e := range held {
		if c.has[e.ID] = true; first && len(held) >= kept && i < pageSize {
			c.floor = max(c.floor, e.ID)
		}
	}
	c.missing = slices.DeleteFunc(c.missing, func(e Entry) bool { return c.has[e.ID] || e.ID < c.floor })
	if err := c.to.append(ctx, c.missing, func(Entry) {}); err != nil {
		return err
	}
	c.missing = nil
	return nil
}

// tail follows what is appended to a ring.
type tail struct {
	*ring
	page, read int // the next entry's place
}

func (t *tail) next(ctx context.Context) (added []Entry, err error) {
	open, err := read(ctx, t.open)
	if err != nil {
		return nil, err
	}
	if open.Number < t.page || open.Number == t.page && len(open.Entries) < t.read { // the store has lost some
		t.page, t.read = 0, 0
	}
	closed, err := t.closedPages(ctx, max(t.page, open.Number-ringSize), open.Number)
	if err != nil {
		return nil, err
	}
	for _, p := range append(closed, open) {
		if p.Number == t.page {
			p.Entries = p.Entries[min(t.read, len(p.Entries)):]
		}
		added = append(added, p.Entries...)
	}
	for _, doc := range t.closed { // or each pair of regions would hold the whole trail twice
		doc.Forget()
	}
	t.page, t.read = open.Number, len(open.Entries)
	return added, nil
}
