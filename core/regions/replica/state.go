package replica

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/store"
)

// The JSON of this file's types is a stored format. Times are Unix microseconds.
const (
	stateName = "copying"
	format    = 1
)

var stateKind = documents.Kind{Format: format}

// state is the document in which a store's copier says how far it has come. The zero value stands for none.
type state struct {
	age
	Emptied bool `json:"emptied,omitempty"` // it was born of a store that had no such document, or one from a backup
	Whole   bool `json:"whole,omitempty"`   // it has been filled since it was born

	Copier string `json:"copier"`
	Rank   int    `json:"rank"` // the copier's; one with a higher rank takes over
	At     int64  `json:"at"`   // of the last beat

	Roots []string        `json:"roots,omitempty"` // see Records; every one that a copier has known
	From  map[string]link `json:"from,omitempty"`  // by region
}

// age only grows, unless the store loses data. It is then born again.
type age struct {
	Born int64 `json:"born"`
	Beat int64 `json:"beat"` // counts the writes since
}

func (a age) compare(b age) int {
	return cmp.Or(cmp.Compare(a.Born, b.Born), cmp.Compare(a.Beat, b.Beat))
}

// farBehind reports whether a store has gone back further than a restart or a failover takes it.
// Those lose up to 2 s of writes, and a beat takes most of a second.
func (a age) farBehind(known age) bool { return a.Born != known.Born || known.Beat-a.Beat > 3 }

func higher(a, b age) age {
	if a.compare(b) < 0 {
		return b
	}
	return a
}

// link is what a store has of another.
type link struct {
	age // the other's
	// All that the other held at these times has been copied.
	Documents int64 `json:"documents,omitempty"`
	Changes   int64 `json:"changes,omitempty"`
	Rechecked int64 `json:"rechecked,omitempty"` // see toRecheck

	Closed  bool     `json:"closed,omitempty"` // the other is retired, and that has been seen to
	Filled  int64    `json:"filled,omitempty"` // the era of the last fill that was finished
	Filling progress `json:"filling,omitzero"`
}

// progress is where a fill stands. Its slice is never changed in place.
type progress struct {
	Era        int64    `json:"era"`
	Done       []string `json:"done,omitempty"` // roots
	Root       string   `json:"root,omitempty"`
	Collection string   `json:"collection,omitempty"`
	Cursor     string   `json:"cursor,omitempty"`
}

func (l link) through() int64 { return min(l.Documents, l.Changes) }

func (s *state) clone() *state {
	next := *s
	next.From = map[string]link{}
	maps.Copy(next.From, s.From)
	return &next
}

func (s *state) addRoots(more []string) {
	s.Roots = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Roots, more))))
}

func (s *state) lagBehind(region string) time.Duration {
	if lag := since(cmp.Or(s.From[region].through(), s.Born)); s.Born != 0 && lag > inStep {
		return lag
	}
	return 0
}

// era changes whenever a store may have records that no list of changes names for this one. After a
// retirement or a loss, those are the ones that reached only some regions.
func (s *state) era(roster regions.Roster) int64 {
	era, now := s.Born, store.Now()
	for _, m := range roster.Members {
		if era += m.Retired; m.Retired == 0 && m.Joined <= now {
			era += m.Joined + s.From[m.Name].Born
		}
	}
	return era
}
