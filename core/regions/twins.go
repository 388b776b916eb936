package regions

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// Instances whose settings give two stores for one region would each give out its share. So each
// instance writes in the other regions' stores which store it finds under a name. A store that is
// emptied or replaced changes that note once, but two live ones change it back and forth.
const (
	maxTurns   = 4
	disputeFor = 30 * meter.Second // a change after a longer rest starts a new count
)

// sighting is such a note, and a stored format.
type sighting struct {
	Store    string `json:"store"`
	At       int64  `json:"at"`
	Turns    int    `json:"turns,omitempty"`    // how often it has changed without a rest
	Intruder string `json:"intruder,omitempty"` // the store that it changed to first
}

func (s sighting) changedTo(id string, now int64) sighting {
	switch {
	case s.Store == "":
		return sighting{Store: id, At: now}
	case s.Turns == 0 || now-s.At > disputeFor:
		return sighting{id, now, 1, id}
	}
	return sighting{id, now, s.Turns + 1, s.Intruder}
}

func (s sighting) excludes(id string, now int64) bool {
	return s.Turns >= maxTurns && s.Intruder == id && now-s.At <= disputeFor
}

// compareStores keeps the notes, and stops this instance if it has the second store of a region.
func (w *Watch) compareStores(ctx context.Context) {
	members := w.where(func(l *listed) bool {
		return l.seen != nil && l.seen.ID != "" && slices.Contains(w.roster.Names(), l.Name)
	})
	each(members, func(witness *listed) {
		if len(w.disputed(witness, members)) == 0 {
			return
		}
		_ = w.update(ctx, witness, func(s stored) *stored {
			// What this instance saw before it read the note may be long out of date.
			each(w.disputed(witness, members), func(l *listed) { _ = w.read(ctx, l) })
			found := w.disputed(witness, members)
			if len(found) == 0 || ctx.Err() != nil {
				return nil
			}
			notes := map[string]sighting{}
			maps.Copy(notes, s.Others)
			for _, l := range found {
				if id := w.storeOf(l); id != "" && id != notes[l.Name].Store {
					notes[l.Name] = notes[l.Name].changedTo(id, store.Now())
				}
			}
			s.Others = notes
			return &s
		})
	})
}

// disputed returns the members whose stores are not those that the witness has noted.
func (w *Watch) disputed(witness *listed, members []*listed) []*listed {
	return w.where(func(l *listed) bool {
		if l == witness || l.seen == nil || witness.seen == nil || !slices.Contains(members, l) {
			return false
		}
		note := witness.seen.Others[l.Name]
		if note.excludes(l.seen.ID, store.Now()) {
			w.stop(fmt.Errorf("the settings give another store for the region %s than the one that its fleet is using: "+
				"give every instance the same address and database", l.Name))
		}
		return w.stopped == nil && note.Store != l.seen.ID
	})
}

func (w *Watch) storeOf(l *listed) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.seen == nil {
		return ""
	}
	return l.seen.ID
}
