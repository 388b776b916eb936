package rulebook

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

const (
	saveTimeout = 15 * time.Second
	racePause   = 50 * time.Millisecond
)

// Why a save can fail, apart from ErrTooLarge, ErrApart and the errors of Compile and Rewrite.
var (
	ErrLocked = errors.New("the rules cannot be edited here")
	ErrStore  = errors.New("the store did not answer")
)

// Edit is a change to the rules.
type Edit struct {
	Author, Note string
	Rule         string // the one that it changes, unless it replaces the whole set
	// Rewrite returns the new text. It is called again whenever another editor saves first.
	Rewrite func(current *Edition) (string, error)
}

// Save applies the edit to the latest rules. When it returns, the store has them and this
// instance enforces them. An edit that changes nothing makes no new version.
func (b *Book) Save(ctx context.Context, edit Edit) (*Edition, error) {
	if b.options.File != "" {
		return nil, fmt.Errorf("%w: the file %s owns them. Edit that file, or start Weir without --rules", ErrLocked, b.options.File)
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	for {
		leader, err := b.reachLeader(ctx)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(ctx.Err(), b.Refresh(ctx)); err != nil {
			return nil, fmt.Errorf("%w, so nothing was saved: %w", ErrStore, err)
		}
		if saved, err := b.saveOver(ctx, leader, b.Current(), edit); !errors.Is(err, store.ErrConflict) {
			return saved, err
		}
		time.Sleep(rand.N(racePause))
	}
}

func (b *Book) saveOver(ctx context.Context, leader *lead, base *Edition, edit Edit) (*Edition, error) {
	if errors.Is(base.Problem, documents.ErrUnreadable) {
		return nil, fmt.Errorf("%w: %w", ErrLocked, base.Problem)
	}
	text, err := edit.Rewrite(base)
	if err != nil {
		return nil, err
	}
	set, err := b.options.Compile([]byte(text))
	if err != nil || text == base.Text && base.Version > 0 {
		return base, err
	}
	next := base.history.followedBy(text, Revision{Saved: now(), Author: edit.Author, Note: edit.Note, Rule: edit.Rule})
	var saved *Edition
	if leader != nil {
		saved, err = b.saveAt(ctx, leader, base, editionOf(next, set))
	} else {
		saved, err = b.saveHere(ctx, base, editionOf(next, set))
	}
	if err == nil {
		time.Sleep(b.options.Spread)
	} else if !errors.Is(err, store.ErrConflict) && !errors.Is(err, ErrTooLarge) {
		err = fmt.Errorf("%w, so the edit may or may not have been saved; see the history: %w", ErrStore, err)
	}
	return saved, err
}

func (b *Book) saveHere(ctx context.Context, base, next *Edition) (saved *Edition, err error) {
	err = b.inTurn(ctx, func(ctx context.Context) error {
		if b.Current().Tag != base.Tag {
			return store.ErrConflict
		}
		kept, err := write(ctx, b.stored, *next.history)
		if err == nil {
			saved = editionOf(kept, next.Set)
			b.publish(saved)
		}
		return err
	})
	return saved, err
}

// Compile returns the rules that the text would put in force.
func (b *Book) Compile(text string) (*rules.Set, error) { return b.options.Compile([]byte(text)) }
