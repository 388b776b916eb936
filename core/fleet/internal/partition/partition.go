// Package partition charges a group whose keys lie in several partitions: it takes them
// in order and gives back on a refusal. It takes them side by side only while all have Room,
// or one abuser's doomed requests could hold the last tokens of a limit that everyone shares.
package partition

import (
	"context"
	"slices"

	"github.com/weir-limiter/weir/core/store"
)

// Stage hands the next one only groups that lie in one partition.
type Stage struct {
	Next        store.Store
	PartitionOf func(store.Key) store.Key
	// Reports, if set, completes the reports that fail at their markers.
	Reports *Reports
	Room    *Room // optional
}

// Apply implements store.Store.
func (s *Stage) Apply(ctx context.Context, groups []*store.Group) {
	if !slices.ContainsFunc(groups, s.isSpread) {
		s.Next.Apply(ctx, groups)
		return
	}
	j := journeys.Get().(*journey)
	defer j.recycle()
	round := j.round
	for _, g := range groups {
		if s.isSpread(g) {
			sideBySide := s.Room != nil && !g.Peek && s.Room.claim(g)
			round = j.newTrip(g, s.PartitionOf, sideBySide).appendFirst(round)
		} else {
			round = append(round, g)
		}
	}
	for len(round) > 0 {
		s.Next.Apply(ctx, round)
		clear(round)
		round = round[:0]
		for _, t := range j.trips {
			round = t.appendNext(round)
		}
	}
	j.round = round
	for _, t := range j.trips {
		if t.sideBySide {
			s.Room.release(t.whole.Charges)
		}
		if t.finish(); s.Reports != nil && t.stop == &t.legs[0] && t.stop.Charges[0].Rule == store.Tickets {
			s.settleLater(t)
		}
	}
}

func (s *Stage) isSpread(g *store.Group) bool {
	for i := 1; i < len(g.Charges); i++ {
		if s.PartitionOf(g.Charges[i].Key) != s.PartitionOf(g.Charges[0].Key) {
			return true
		}
	}
	return false
}
