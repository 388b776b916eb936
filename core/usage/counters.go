package usage

import (
	"context"
	"errors"
	"slices"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// visit goes to the counters in pieces that hold up no check, and stops at one that fails.
func (k *Keeper) visit(ctx context.Context, visits []limiter.Visit) error {
	const tries = 4
	size := 256
	if k.Traits.Races { // each key is a call of its own
		size = 16
	}
	for piece := range slices.Chunk(visits, size) {
		for try := 1; ; try++ {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			k.Engine.Visit(ctx, piece)
			failed := slices.IndexFunc(piece, func(v limiter.Visit) bool { return v.Err != nil })
			if failed < 0 {
				break
			} else if piece = piece[failed:]; try == tries || !errors.Is(piece[0].Err, store.ErrBusy) {
				return piece[0].Err
			}
		}
	}
	return nil
}

func (k *Keeper) read(ctx context.Context, counters []store.Key) ([]limiter.Visit, error) {
	reads := make([]limiter.Visit, len(counters))
	for i, key := range counters {
		reads[i] = limiter.Visit{Key: key, Op: meter.Read}
	}
	return reads, k.visit(ctx, reads)
}

// sight is what a counter showed of one window.
type sight struct {
	live    []meter.Window // one part for each region that has charged it, or none if it does not hold that window
	balance int64
	now     int64 // by the store's clock
}

func sightOf(read limiter.Visit, end int64) sight {
	s := sight{now: read.Now}
	if b := read.Billing; b != nil {
		s.balance = b.Balance(read.Now) - b.Overdrawn
		s.live = slices.DeleteFunc(slices.Clone(b.Windows), func(w meter.Window) bool { return w.End != end })
	}
	return s
}

func (s sight) has(is func(meter.Window) bool) bool { return slices.ContainsFunc(s.live, is) }

func (s sight) settled() bool {
	return len(s.live) > 0 && !s.has(func(w meter.Window) bool { return !w.Settled(s.now) })
}
