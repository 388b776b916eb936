package census

import (
	"context"
	"maps"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/store"
)

// An entry of the census has no room for a release, since older instances rely on its stamp and
// its amount. But an instance moves its entry on by whole cycles, so the entry keeps its place in the
// cycle. Before it takes a place, it leaves a mark in a second ledger, which expires as many
// microseconds after that place as its release's number. A stamped entry at a place without a
// mark is of the second release, whose instances pick a new one each time.

// markLife is a number of cycles. It is long, so that a settled fleet seldom calls that ledger.
const markLife = 60 * renewEach

func placeOf(expiry int64) int64 { return expiry % renewEach / stampBase }

func (c *Census) marksKey() store.Key {
	key := store.KeyOf([]byte("\x00releases\x00" + c.namespace))
	key[0] = c.key[0] // it answers whenever the census does
	return key
}

// mark makes sure that the entry's place is marked. An entry that is not held may mean that the marks are lost too.
func (c *Census) mark(ctx context.Context, entry int64, held bool) *store.Group {
	if held && c.marked > entry {
		return &store.Group{}
	}
	until := entry + markLife + int64(release.Current)
	marks := []meter.Charge{giveBack(c.marked), {Op: meter.CatchUp, Cost: 1, Entry: until}}
	if c.role != 0 {
		marks = append(marks, c.role.mark())
	}
	g := c.apply(ctx, c.marksKey(), marks...)
	if g.Err == nil {
		c.marked = until
		c.readRoles(&g.Charges[len(marks)-1])
	}
	return g
}

// Oldest is the oldest release that was listed at the last count, and no later than this one.
func (c *Census) Oldest() release.Number { return release.Number(c.oldest.Load()) }

// findOldest reads the marks when the places have changed. It does so after the entries, so that every entry's mark is there.
func (c *Census) findOldest(ctx context.Context, entries []meter.Entry) {
	places := map[int64]int64{}
	for _, e := range entries {
		places[placeOf(e.Expiry)] += e.Amount
	}
	oldest := release.Current
	switch {
	case c.earlier.Load() > 0:
		oldest, places = release.First, nil
	case maps.Equal(places, c.places) && c.Oldest() == oldest:
	case len(entries) == 1 && entries[0] == (meter.Entry{Expiry: c.entry, Amount: 1}):
	default:
		g := c.apply(ctx, c.marksKey(), meter.Charge{})
		if g.Err != nil {
			return
		}
		marked := map[int64]int64{}
		for _, m := range g.Charges[0].State.Entries {
			if place := placeOf(m.Expiry); m.Expiry < roleBase && places[place] > 0 {
				marked[place], oldest = marked[place]+m.Amount, min(oldest, release.Number(m.Expiry%stampBase-stamp))
			}
		}
		for place, instances := range places {
			if marked[place] < instances {
				oldest = release.Second
			}
		}
	}
	c.places = places
	c.oldest.Store(int64(oldest))
}
