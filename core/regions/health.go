package regions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

// State is how a region stands, as one instance sees it.
type State string

// The states.
const (
	Up         State = "up"
	Down       State = "down"
	Recovering State = "recovering" // it answers, and has yet to be charged with what was admitted without it
	Joining    State = "joining"
	Unlisted   State = "unlisted" // a member that this instance has no address for
	Retired    State = "retired"
)

// Health is one region's.
type Health struct {
	Member
	State     State
	Own       bool
	Cause     error         // why it is Down
	RoundTrip time.Duration // of the last read that it answered
	Lag       time.Duration // see Options
}

// Crossings counts what an instance has asked of other regions.
type Crossings struct {
	Calls atomic.Int64 // to their counters, upkeep included
	Waits atomic.Int64 // checks that waited for one
}

// Reporter is the part of a Watch that monitoring needs.
type Reporter interface {
	Health() []Health
	Difference() string
}

// Health lists the members, and then the regions that wait to join.
func (w *Watch) Health() []Health {
	all, v := w.health(), w.View()
	for i := range all {
		if h, id := &all[i], v.ID(all[i].Name); id >= 0 && !v.Provisional && !h.Own && h.State != Retired && w.options.Lag != nil {
			h.Lag = w.options.Lag(id)
		}
	}
	return all
}

func (w *Watch) health() (all []Health) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var members []Member
	if v := w.View(); !v.Provisional {
		members = slices.Clone(v.Members)
	}
	known := len(members)
	for _, name := range w.newcomers(Roster{members}) {
		members = append(members, Member{Name: name})
	}
	for id, m := range members {
		h, l := Health{Member: m, State: Up, Own: m.Name == w.options.Own}, w.find(m.Name)
		if l != nil && m.Retired == 0 {
			h.Cause, h.RoundTrip = cmp.Or(l.Fleet.Outage(), l.err), l.roundTrip
		}
		switch {
		case m.Retired != 0:
			h.State = Retired
		case l == nil:
			h.State = Unlisted
		case h.Cause != nil:
			h.State = Down
		case id >= known || m.Joined > store.Now():
			h.State = Joining
		case l.Fleet.Degraded():
			h.State = Recovering
		}
		all = append(all, h)
	}
	return all
}

// Difference says how this instance's list differs from the roster, and what follows from that, or is "".
func (w *Watch) Difference() string {
	v, listed := w.View(), w.names()
	missing := slices.DeleteFunc(v.Names(), func(name string) bool { return slices.Contains(listed, name) })
	newcomers := w.newcomers(v.Roster)
	switch used := w.usedStores(); {
	case v.Provisional && len(used) > 1:
		return "The regions are not founded: " + whyNotFounded(used) + "."
	case v.Provisional:
		return "The regions are not founded yet, which needs every listed store to answer."
	case len(missing) > 0:
		return fmt.Sprintf("This instance does not list %s, so it answers as if that region were lost. Give every instance the same list.", strings.Join(missing, ", "))
	case len(newcomers) > 0 && len(v.Members)+len(newcomers) > MaxMembers:
		return fmt.Sprintf("%s cannot join: a fleet has at most %d regions in its life, the retired ones included.", strings.Join(newcomers, ", "), MaxMembers)
	case len(newcomers) > 0 && len(used) > 0:
		return fmt.Sprintf("The region %s cannot join: its store has been in use, or is a copy of one, so its counts would be billed twice. Give it an empty store.", strings.Join(used, ", "))
	case len(newcomers) > 0:
		return fmt.Sprintf("The region %s joins once every store answers and every instance has the same list. Until then the limits stay with %s.",
			strings.Join(newcomers, ", "), strings.Join(v.Names(), ", "))
	}
	return ""
}

func whyNotFounded(used []string) string {
	return fmt.Sprintf("the stores of %s have each been in use, or one is a copy, so their counts would be billed twice; keep one, and give the other regions empty stores", strings.Join(used, " and "))
}

func (w *Watch) logDifference() {
	switch difference := w.Difference(); difference {
	case w.differs:
	case "":
		w.differs = ""
		w.options.Log.Info("the list of regions agrees with the fleet's")
	default:
		w.differs = difference
		w.options.Log.Warn("the list of regions differs from the fleet's", "cause", difference)
	}
}
