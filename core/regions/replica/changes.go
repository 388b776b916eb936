package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
)

// A store cannot write a record and its place in a list in one step. So the writer lists it first, and
// a copier may come too early. Each change is therefore copied twice: at once, and after recheckAfter.
// That also repairs a store that has lost its last few writes.
const (
	toCopy    = "copy-to/"
	toRecheck = "recheck-in/"

	recheckAfter = 10 * time.Second
	idsPerChange = 256 // ids are short, so these fit a record
	pageSize     = 1024
)

// change names records that another region needs. Its JSON is a stored format.
type change struct {
	In         string   `json:"in"`
	Until      int64    `json:"until,omitempty"`
	FromChecks bool     `json:"from_checks,omitempty"`
	IDs        []string `json:"ids"`
	Copied     int64    `json:"copied,omitempty"` // when, for the first time
}

func changesIn(records *documents.Records, list, to string) documents.Collection[change] {
	return documents.Collection[change]{Records: records, Format: format, Collection: store.Collection{Name: list + to, Bulk: true}}
}

func entriesFor(in store.Collection, ids []string, copied int64) (entries []documents.Entry[change]) {
	for piece := range slices.Chunk(ids, idsPerChange) {
		entries = append(entries, documents.Entry[change]{ID: rand.Text()[:16], Value: &change{in.Name, in.Until, in.FromChecks, piece, copied}})
	}
	return entries
}

// announcing is one store's records, with each write listed for the other regions.
type announcing struct {
	store.Records
	replica *Replica
	at      Member
}

func (r *Replica) announcing(at Member) store.Records { return announcing{at.Records.Store, r, at} }

func (a announcing) WriteRecords(ctx context.Context, in store.Collection, writes []store.Write) {
	var ids []string
	if a.replica.Several() && a.replica.kindOf(in.Name) != nil {
		for _, w := range writes {
			if len(w.Body) > 0 {
				ids = append(ids, w.ID)
			}
		}
	}
	began := store.Now()
	if err := a.list(ctx, in, ids); err != nil {
		if unsure, is := errors.AsType[*store.Unsure](err); is {
			err = unsure.Err // these writes were never sent
		}
		store.FailWrites(writes, err)
		return
	}
	if a.Records.WriteRecords(ctx, in, writes); since(began) > recheckAfter/2 { // after a freeze, both copies may have come too early
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
		defer cancel()
		if err := a.list(ctx, in, ids); err != nil {
			store.FailWrites(writes, &store.Unsure{Err: err})
		}
	}
}

func (a announcing) list(ctx context.Context, in store.Collection, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	members := a.replica.Members()
	failures := make([]error, len(members))
	var writing sync.WaitGroup
	for i, m := range members {
		if m.Name != a.at.Name {
			changes := changesIn(a.at.distant(), toCopy, m.Name)
			changes.Bulk = in.Bulk
			writing.Go(func() { failures[i] = changes.Write(ctx, entriesFor(in, ids, 0)) })
		}
	}
	writing.Wait()
	return cmp.Or(failures...)
}

// eachPage goes on after a page that fails, so that one collection holds up no other.
func eachPage(ctx context.Context, list documents.Collection[change], do func(context.Context, []documents.Entry[change]) error) (err error) {
	for cursor, more := "", true; more && ctx.Err() == nil; more = cursor != "" {
		bounded, cancel := context.WithTimeout(ctx, patience+stepTimeout/4)
		page, next, unread := list.Page(bounded, cursor, pageSize)
		if cancel(); unread != nil {
			return unread
		}
		page = slices.DeleteFunc(page, func(e documents.Entry[change]) bool { return e.Value == nil })
		if cursor = next; len(page) > 0 {
			err = cmp.Or(err, do(ctx, page))
		}
	}
	return cmp.Or(err, ctx.Err())
}

// batch is the changes of one collection.
type batch struct {
	in      store.Collection
	ids     []string
	entries []documents.Entry[change]
}

// copyPage calls done for each batch that it has copied.
func (r *Replica) copyPage(ctx context.Context, from, to Member, page []documents.Entry[change], news bool, done func(*batch) error) (err error) {
	batches := map[string]*batch{}
	for _, e := range page {
		b := cmp.Or(batches[e.Value.In], &batch{in: store.Collection{Name: e.Value.In, FromChecks: e.Value.FromChecks, Bulk: true}})
		b.in.Until, b.ids, b.entries = max(b.in.Until, e.Value.Until), append(b.ids, e.Value.IDs...), append(b.entries, e)
		batches[b.in.Name] = b
	}
	for _, b := range batches {
		slices.Sort(b.ids)
		b.ids = slices.Compact(b.ids)
		var failure error
		for piece := range slices.Chunk(b.ids, pageSize) {
			if failure == nil {
				failure = r.copyRecords(ctx, from, to, b.in, piece, news)
			}
		}
		if failure == nil {
			failure = done(b)
		}
		if failure != nil && !errors.Is(failure, store.ErrFull) {
			return failure
		}
		err = cmp.Or(err, failure)
	}
	return err
}

// copyListed copies all that both lists name, and leaves them to the copier. A change moves only from the first to the second.
func (r *Replica) copyListed(ctx context.Context, from, to Member) error {
	for _, list := range []string{toCopy, toRecheck} {
		err := eachPage(ctx, changesIn(from.distant(), list, to.Name), func(ctx context.Context, page []documents.Entry[change]) error {
			return r.copyPage(ctx, from, to, page, false, func(*batch) error { return nil })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Replica) copyChanges(ctx context.Context, w route) error {
	fresh, copied := changesIn(w.from.distant(), toCopy, w.to.Name), changesIn(w.from.distant(), toRecheck, w.to.Name)
	began := store.Now()
	if len(w.snapshot().Roots) == 0 { // no rule has had records, so the store need not allow them
		w.note(func(l *link) { l.Changes = began })
		return nil
	}
	err := eachPage(ctx, fresh, func(ctx context.Context, page []documents.Entry[change]) error {
		return r.copyPage(ctx, w.from, w.to, page, true, func(b *batch) error {
			if err := write(ctx, copied, entriesFor(b.in, b.ids, store.Now())); err != nil {
				return err
			}
			return remove(ctx, fresh, b.entries)
		})
	})
	if since(w.link().Rechecked) >= recheckAfter {
		err = cmp.Or(err, eachPage(ctx, copied, func(ctx context.Context, page []documents.Entry[change]) error {
			page = slices.DeleteFunc(page, func(e documents.Entry[change]) bool { return since(e.Value.Copied) < recheckAfter })
			return r.copyPage(ctx, w.from, w.to, page, false, func(b *batch) error { return remove(ctx, copied, b.entries) })
		}))
		if err == nil {
			w.note(func(l *link) { l.Rechecked = began })
		}
	}
	if err != nil {
		return fmt.Errorf("changed records: %w", err)
	}
	w.note(func(l *link) { l.Changes = began })
	return nil
}

func write(ctx context.Context, list documents.Collection[change], entries []documents.Entry[change]) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return list.Write(ctx, entries)
}

func remove(ctx context.Context, list documents.Collection[change], entries []documents.Entry[change]) error {
	for i := range entries {
		entries[i].Value = nil
	}
	if err := write(ctx, list, entries); !errors.Is(err, store.ErrConflict) { // another copier was first
		return err
	}
	return nil
}
