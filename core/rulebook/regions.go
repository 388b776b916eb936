package rulebook

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
)

// ErrApart reports that too few regions answered for an edit to be safe.
var ErrApart = errors.New("the regions are apart")

// newer merges two regions' histories. They differ in more than age only if the leader was lost with a save.
func (b *Book) newer(ours, theirs *history) *history {
	if ours.Version == theirs.Version && ours.isSameSave(theirs.Revision) {
		return ours
	}
	right := b.reconcile(ours, theirs)
	for right != ours && right != theirs && len(right.Past) > 0 {
		if body, _ := kind.Encode(right); len(body) <= store.MaxDocument {
			break
		}
		right.Past = right.Past[:len(right.Past)/2]
	}
	return right
}

// lead is the leading region's store, in which the saves of all regions take their turns.
type lead struct {
	documents.Client
	confirm func(context.Context) error
}

// reachLeader returns nil with one store.
func (b *Book) reachLeader(ctx context.Context) (*lead, error) {
	if !b.options.Replica.Several() {
		return nil, nil
	}
	client, confirm, err := b.topic.Lead(ctx)
	if errors.Is(err, documents.ErrUnreadable) {
		return nil, fmt.Errorf("%w: %w", ErrLocked, err)
	} else if err != nil {
		return nil, fmt.Errorf("%w, so nothing was saved: %w", ErrApart, err)
	}
	return &lead{client, confirm}, nil
}

// saveAt writes the next version at the leader, and takes it up once a majority of the regions have it.
func (b *Book) saveAt(ctx context.Context, leader *lead, base, next *Edition) (*Edition, error) {
	doc := documents.Open[history](leader.Client, kind, name)
	if err := documents.ReadAll(ctx, doc); err != nil {
		return nil, err
	} else if held := doc.Value; held == nil && base.Version > 0 || held != nil && (held.tag() != base.Tag || !held.isSameSave(base.Revision)) {
		return nil, store.ErrConflict
	}
	kept, err := write(ctx, doc, *next.history)
	if err == nil {
		if err = leader.confirm(ctx); errors.Is(err, store.ErrConflict) {
			err = errors.New(err.Error()) // the edit must not be made a second time
		}
	}
	if err != nil {
		return nil, err
	}
	saved := editionOf(kept, next.Set)
	_ = b.inTurn(ctx, func(context.Context) error { // the next Refresh would do the same
		if b.Current().Tag == base.Tag {
			b.publish(saved)
		}
		return nil
	})
	return saved, nil
}
