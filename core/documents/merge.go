package documents

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/weir-limiter/weir/core/store"
)

// Copy merges what one region's store has into another's. It can be repeated, and may remember
// what it has seen. It is not safe for concurrent use.
type Copy func(context.Context, Pass) error

// Copier makes the Copy for two stores. It does no I/O.
type Copier func(from, to Client) Copy

// Pass says what one call of a Copy is for.
type Pass struct {
	// Thorough asks for everything. Otherwise a caller waits, and the latest changes will do.
	Thorough bool
	// ApartSince is when the copying broke off, in Unix microseconds, or 0 if it has not.
	ApartSince int64
}

// Merging is the Copier of one document. merge changes neither copy, and returns ours if that lacks
// nothing. It is not called if there is no such document to merge into.
func Merging[T any](kind Kind, name string, merge func(ours, theirs *T) *T) Copier {
	return func(from, to Client) Copy {
		theirs, ours := Open[T](from, kind, name), Open[T](to, kind, name)
		return func(ctx context.Context, _ Pass) error {
			for {
				if err := ReadAll(ctx, theirs, ours); err != nil || theirs.Value == nil {
					return err
				}
				next := theirs.Value
				if ours.Value != nil {
					next = merge(ours.Value, next)
				}
				if next == ours.Value {
					return nil
				} else if err := ours.Write(ctx, next); !errors.Is(err, store.ErrConflict) || ctx.Err() != nil {
					return err
				}
			}
		}
	}
}

// ReadAll reads the documents side by side. An unreadable one is an error.
func ReadAll[T any](ctx context.Context, docs ...*Document[T]) error {
	failures := make([]error, len(docs))
	var reading sync.WaitGroup
	for i, d := range docs {
		reading.Go(func() {
			if _, failures[i] = d.Read(ctx); failures[i] == nil {
				failures[i] = d.Unreadable
			}
		})
	}
	reading.Wait()
	return errors.Join(failures...)
}

// CopyRecords merges records into the same collection of another store, and returns the ids of those
// that it may have changed. merge gets nil for a record that the other lacks, changes neither copy, and
// returns ours if that lacks nothing. before, if set, runs ahead of each write. Unreadable records are left alone.
func CopyRecords[T any](ctx context.Context, from Collection[T], into *Records, ids []string, merge func(id string, ours, theirs *T) *T, before func()) (changed []string, err error) {
	to := from
	to.Records = into
	for range maxAttempts {
		var theirs []Entry[T]
		var unread error
		var reading sync.WaitGroup
		reading.Go(func() { theirs, unread = from.Read(ctx, ids...) })
		ours, err := to.Read(ctx, ids...)
		if reading.Wait(); err != nil || unread != nil {
			return changed, errors.Join(err, unread)
		}
		var writes []Entry[T]
		for i, e := range ours {
			if theirs[i].Value == nil || e.Err != nil {
				continue
			} else if next := merge(e.ID, e.Value, theirs[i].Value); next != e.Value {
				writes, changed = append(writes, Entry[T]{ID: e.ID, Value: next, Version: e.Version}), append(changed, e.ID)
			}
		}
		if len(writes) > 0 && before != nil {
			before()
		}
		_ = to.Write(ctx, writes) // each has its error
		ids = nil
		for _, e := range writes {
			if errors.Is(e.Err, store.ErrConflict) {
				ids = append(ids, e.ID)
			} else if e.Err != nil && !errors.Is(e.Err, ErrRecordTooLarge) {
				return changed, e.Err
			}
		}
		if len(ids) == 0 {
			return slices.Compact(changed), nil
		}
	}
	return changed, store.ErrConflict
}
