package accounts

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// longestRest bounds the pause between an instance's writes.
const longestRest = 100 * time.Millisecond

// announcer writes to the feed. What is saved during one write shares the next.
type announcer struct {
	pendingMu sync.Mutex
	pending   news
	queued    int64

	writing   upkeep.Turn // held during a write; it guards the rest
	written   *documents.Document[feed]
	told      int64 // how much of the news that was queued
	restUntil time.Time
}

func newAnnouncer(client documents.Client) *announcer {
	return &announcer{writing: upkeep.NewTurn(), written: documents.Open[feed](client, feedKind, feedName)}
}

// queue returns the number of the news.
func (a *announcer) queue(n news) int64 {
	a.pendingMu.Lock()
	defer a.pendingMu.Unlock()
	a.pending.add(n)
	a.queued++
	return a.queued
}

// Announce writes what this instance has yet to tell the others. A save does that itself: call
// this every second for what a failure has left. With nothing to tell, it makes no call.
func (d *Directory) Announce(ctx context.Context) error {
	err := d.announce(ctx, d.queue(news{}))
	if d.options.Replica.Several() {
		d.retell(ctx)
	}
	return err
}

// announce returns once the feed has the news of that number.
func (a *announcer) announce(ctx context.Context, number int64) error {
	ctx, cancel := context.WithTimeout(ctx, feedKind.Timeout)
	defer cancel()
	return a.writing.Do(ctx, func() error {
		if a.told >= number {
			return nil
		}
		time.Sleep(time.Until(a.restUntil))
		a.pendingMu.Lock()
		n, upTo := a.pending, a.queued
		a.pending = news{}
		a.pendingMu.Unlock()
		if len(n.changed) > 0 || n.lost {
			if err := a.write(ctx, n); err != nil {
				a.queue(n)
				return err
			}
		}
		a.told = upTo
		return nil
	})
}

// write earns a rest of a few times its length. A busy instance would otherwise win every race.
func (a *announcer) write(ctx context.Context, n news) error {
	for {
		began := time.Now()
		if _, err := a.written.Read(ctx); err != nil {
			return err
		}
		err := a.written.Write(ctx, cmp.Or(a.written.Value, new(feed)).with(n, store.Now()))
		took := min(time.Since(began), longestRest/3)
		if !errors.Is(err, store.ErrConflict) || ctx.Err() != nil {
			a.restUntil = time.Now().Add(3 * took)
			return err
		}
		time.Sleep(rand.N(took + 1))
	}
}
