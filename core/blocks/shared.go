package blocks

import (
	"context"
	"crypto/rand"
	"errors"
	mathrand "math/rand/v2"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
)

const (
	maxRecent   = 512 // entries in the head
	syncTimeout = 25 * time.Second
	racePause   = 10 * time.Millisecond
)

// shared is what an instance knows of the store's copy.
type shared struct {
	head   *documents.Document[head]
	base   string // the head's name for the base that the view holds
	synced int64  // when the view last had all that the store has

	unsaved     bool // the view may have entries that the store lacks
	incomplete  bool // the store has lost a part of the base
	unannounced bool // this instance has changed the base, and the head does not say so yet
	failing     bool
}

// Refresh takes up what other instances have changed, and gives the store back what it
// has lost. Call it at least once a second.
func (l *List) Refresh(ctx context.Context) error {
	return l.turn.Do(ctx, func() error { return l.refresh(ctx) })
}

func (l *List) refresh(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	err := l.pull(bounded)
	if err == nil {
		err = l.push(bounded)
	}
	if err != nil && !l.failing && ctx.Err() == nil {
		l.options.Log.Warn("blocks and overrides not in step with the store; the last good ones stay", "cause", err)
	}
	l.failing = err != nil
	l.saveCopy()
	return err
}

func (l *List) stored() head {
	if l.head.Value == nil {
		return head{}
	}
	return *l.head.Value
}

// pull merges the store's copy into the view.
func (l *List) pull(ctx context.Context) error {
	asked := store.Now()
	changed, err := l.head.Read(ctx)
	if err = errors.Join(err, l.head.Unreadable); err != nil {
		return err
	}
	answered, stored, v := store.Now(), l.stored(), l.view.Load()
	outdated := l.synced > 0 && asked-l.synced > remember.Microseconds() && l.head.Value != nil
	if outdated { // it may hold blocks whose end has been forgotten
		v = &view{indexOf(nil), indexOf(nil)}
	}
	if changed || outdated || stored.Base != l.base {
		v = &view{v.base, indexOf(merge(v.recent.table, stored.Recent).newsTo(v.base.table))}
		if outdated || stored.Base != l.base {
			if v, err = l.rebased(ctx, v, stored.Base); err != nil {
				return err
			}
		}
		l.publish(v)
		l.unsaved = true
	}
	l.synced = asked
	l.freshness.Confirm(asked + min(store.Now()-answered, time.Second.Microseconds())) // a longer time may have been a freeze
	return nil
}

// rebased returns the view on the store's base. What that lacks becomes recent.
func (l *List) rebased(ctx context.Context, v *view, name string) (_ *view, err error) {
	base, whole := table(nil), true
	if name != "" {
		if base, whole, err = visitParts(ctx, l.options.Store, nil); err != nil {
			return nil, err
		}
	}
	l.base, l.incomplete = name, !whole
	// A spent entry stays while the base has an older one, which would be back in force.
	var recent table
	now := store.Now()
	for e := range union(v.base.table, v.recent.table) {
		if old := base.find(e.subject); e.outweighs(old) && (old.at > 0 || e.keep > now) {
			recent = append(recent, e)
		}
	}
	return &view{indexOf(base), indexOf(recent)}, nil
}

// push gives the store all that the view has.
func (l *List) push(ctx context.Context) error {
	for l.unsaved {
		if len(l.view.Load().recent.table) > maxRecent || l.incomplete {
			if err := l.moveToBase(ctx); err != nil {
				return err
			}
		}
		next := head{Base: l.base, Recent: l.view.Load().recent.table}
		if l.unannounced {
			next.Base = rand.Text()
		} else if len(next.Recent.newsTo(l.stored().Recent)) == 0 {
			break
		}
		err := l.head.Write(ctx, &next)
		if err == nil {
			l.base, l.unannounced = next.Base, false
			break
		} else if errors.Is(err, store.ErrConflict) {
			time.Sleep(mathrand.N(racePause))
			err = errors.Join(ctx.Err(), l.pull(ctx))
		}
		if err != nil {
			return err
		}
	}
	l.unsaved = false
	return nil
}

func (l *List) moveToBase(ctx context.Context) error {
	v, now := l.view.Load(), store.Now()
	ours := split(merge(v.base.table, v.recent.table))
	base, _, err := visitParts(ctx, l.options.Store, func(i int, stored table) table { return needed(stored, ours[i], now) })
	if err == nil {
		l.publish(&view{indexOf(base), indexOf(nil)})
		l.incomplete, l.unannounced = false, true
	}
	return err
}
