package census

import (
	"context"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/store"
)

// An entry of the census has no room for a release, since older instances rely on its stamp
// and its amount. So before an instance makes an entry, it leaves a mark in a second ledger, which
// expires as many microseconds after the entry as its release's number. A stamped entry
// without a mark is of the second release.

func (c *Census) marksKey() store.Key {
	key := store.KeyOf([]byte("\x00releases\x00" + c.namespace))
	key[0] = c.key[0] // it answers whenever the census does
	return key
}

func (c *Census) mark(ctx context.Context, entry int64) *store.Group {
	marks := []meter.Charge{{Op: meter.CatchUp, Cost: 1, Entry: entry + int64(release.Current)}}
	if c.role != 0 {
		marks = append(marks, c.role.mark())
	}
	g := c.apply(ctx, c.marksKey(), marks...)
	if g.Err == nil {
		c.readRoles(&g.Charges[len(marks)-1])
	}
	return g
}

// Oldest is the oldest release that was listed at the last count, and no later than this one.
func (c *Census) Oldest() release.Number { return release.Number(c.oldest.Load()) }

// findOldest reads the marks after the entries, so that every entry's mark is there.
func (c *Census) findOldest(ctx context.Context, entries []meter.Entry) {
	if c.earlier.Load() > 0 {
		c.oldest.Store(int64(release.First))
		return
	}
	oldest := release.Current
	if alone := len(entries) == 1 && entries[0] == (meter.Entry{Expiry: c.entry, Amount: 1}); !alone {
		g := c.apply(ctx, c.marksKey(), meter.Charge{})
		if c.unread = g.Err != nil; c.unread {
			return
		}
		marked, releases := map[int64]int64{}, map[int64]release.Number{}
		for _, m := range g.Charges[0].State.Entries {
			entry := m.Expiry - m.Expiry%stampBase + stamp
			if marked[entry] += m.Amount; releases[entry] == release.Unknown {
				releases[entry] = release.Number(m.Expiry - entry)
			}
		}
		for _, e := range entries {
			switch {
			case e.Expiry <= g.Now: // it has ended since, and so has its mark
			case marked[e.Expiry] < e.Amount:
				oldest = release.Second
			default:
				oldest = min(oldest, releases[e.Expiry])
			}
		}
	}
	c.oldest.Store(int64(oldest))
}
