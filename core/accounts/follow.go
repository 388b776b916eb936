package accounts

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// follower is an instance's place in the feed.
type follower struct {
	fresh documents.Freshness
	// vouchedUntil is how late a read may be and yet show that a value has no account. Only the feed
	// tells that from a store that has come back empty.
	vouchedUntil atomic.Int64

	following     upkeep.Turn // held while the feed is read; it guards the rest
	followed      *documents.Document[feed]
	seen          feed
	seenAt        int64
	rereading     []*flight // what the last changes have started
	failing, lost bool
}

func (d *Directory) openFeed() {
	d.followed, d.following = documents.Open[feed](d.options.Documents, feedKind, feedName), upkeep.NewTurn()
	d.announcer = newAnnouncer(d.options.Documents)
	d.fresh = documents.Freshness{Refresh: d.Refresh, Down: d.followed.Down, Patience: d.options.Documents.Timeout}
}

// CatchUp waits for the feed if this instance has not read it lately, as after a freeze.
func (d *Directory) CatchUp(now int64) (waited bool) {
	return d.options.InUse() && d.fresh.CatchUp(now)
}

// Refresh hears of other instances' changes. Call it at least once a second.
func (d *Directory) Refresh(ctx context.Context) error {
	_, err := d.follow(ctx)
	return err
}

// Sync is Refresh for a caller who may have just made a change through another instance.
func (d *Directory) Sync(ctx context.Context) error {
	flights, err := d.follow(ctx)
	d.settle(ctx, flights)
	return err
}

// Lost reports whether the store has come back without its accounts, and none were imported since.
func (d *Directory) Lost() bool { return store.Now() < d.lostUntil.Load() }

func (d *Directory) follow(ctx context.Context) (rereading []*flight, err error) {
	if !d.options.InUse() {
		return nil, nil
	}
	err = d.following.Do(ctx, func() error {
		asked := store.Now()
		_, err := d.followed.Read(ctx)
		if err == nil && d.seen.ID != "" && cmp.Or(d.followed.Value, new(feed)).ID != d.seen.ID && d.options.Replica.Several() {
			d.options.Replica.LookAgain(ctx) // if this store has lost the accounts, another region's has them
			_, err = d.followed.Read(ctx)
		}
		if err = errors.Join(err, d.followed.Unreadable); err == nil {
			d.takeUp(ctx, *cmp.Or(d.followed.Value, new(feed)))
			d.seenAt, rereading = asked, d.rereading
		} else if !d.failing && ctx.Err() == nil {
			d.options.Log.Warn("changes to accounts not read; those that are known stay", "cause", err)
		}
		if d.failing = err != nil; !d.failing || d.followed.Unreadable != nil { // waiting would not help that
			d.vouchedUntil.Store(asked + documents.TrustFor.Microseconds())
			d.fresh.Confirm(asked)
		}
		return err
	})
	return rereading, err
}

func (d *Directory) takeUp(ctx context.Context, latest feed) {
	switch {
	case latest.Lost > 0:
		d.lostUntil.Store(latest.Lost + lostFor.Microseconds())
	case latest.Imported:
		d.lostUntil.Store(0)
	case d.seen.ID == latest.ID:
	case latest.ID != "" && d.options.Replica.AtWholeHome(): // each region's feed has its own ID
		d.lostUntil.Store(0)
	case d.seen.ID != "" && !d.hasMovedFrom(ctx, d.seen):
		d.lostUntil.Store(store.Now() + lostFor.Microseconds())
		d.followedFeed().queue(news{lost: true})
	}
	changed := latest.since(d.seen)
	if lost := d.Lost(); lost && !d.lost {
		d.options.Log.Error("the store has lost the accounts: import them again. Until then, or for a day, those that this instance knows stay in force, and checks of all other values are degraded")
	} else if !lost && d.lost {
		changed = []tag{everything}
	}
	if d.seen, d.lost = latest, d.Lost(); len(changed) > 0 {
		d.rereading = d.doubt(changed, d.seenAt)
	}
}
