package rulebook

import (
	"cmp"
	"context"
	"errors"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
)

var errJustBack = errors.New("it has only just come back, and has no rules yet")

// Refresh takes up what other instances have saved. Call it at least once a second.
func (b *Book) Refresh(ctx context.Context) error {
	if b.options.File != "" {
		return nil
	}
	return b.inTurn(ctx, func(ctx context.Context) error {
		asked := store.Now()
		changed, err := b.stored.Read(ctx)
		if err != nil {
			b.failed = now()
			return err
		}
		answered, absent := store.Now(), b.stored.Value == nil && b.stored.Unreadable == nil
		// A store that has just come back may be waiting for the other instances to refill it.
		if absent && b.state.Load().source == Initial && now().Sub(b.failed) < 3*b.options.Spread {
			return errJustBack
		}
		if changed || absent {
			err = b.takeUp(ctx)
		}
		b.fresh.Confirm(asked + store.Now() - answered) // the time spent compiling is not the store's
		return err
	})
}

func (b *Book) inTurn(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, kind.Timeout)
	defer cancel()
	return b.turn.Do(ctx, func() error { return call(ctx) })
}

// takeUp puts the store's document in force, or mends it if the store has lost a save.
func (b *Book) takeUp(ctx context.Context) (err error) {
	ours, stored := *b.Current(), cmp.Or(b.stored.Value, new(history))
	if b.stored.Unreadable != nil {
		ours.Problem = b.stored.Unreadable
		b.publish(&ours)
		return nil
	} else if b.stored.Value == nil && ours.Version == 0 {
		stored = ours.history
	}
	right := b.reconcile(stored, ours.history)
	if right != stored {
		if right, err = write(ctx, b.stored, *right); err != nil {
			b.stored.Forget() // so that the next read tries again
			return b.retryIfOutrun(ctx, err)
		}
	}
	next := editionOf(right, ours.Set)
	if next.Text != ours.Text || ours.Problem != nil {
		if next.Set, next.Problem = b.options.Compile([]byte(next.Text)); next.Problem != nil {
			next.Set = ours.Set
		}
	}
	b.publish(next)
	return nil
}

func (b *Book) retryIfOutrun(ctx context.Context, err error) error {
	if !errors.Is(err, store.ErrConflict) {
		return err
	}
	if _, err := b.stored.Read(ctx); err != nil || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	return b.takeUp(ctx)
}

// write stores the history with as much of its past as fits, and returns that.
func write(ctx context.Context, doc *documents.Document[history], h history) (*history, error) {
	for ; ; h.Past = h.Past[:len(h.Past)/2] {
		if err := doc.Write(ctx, &h); !errors.Is(err, ErrTooLarge) || len(h.Past) == 0 {
			return &h, err
		}
	}
}
