package partition

import (
	"slices"
	"sync"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// journey is the memory of one Apply, which the next uses again.
type journey struct {
	trips []*trip
	round []*store.Group
}

var journeys = sync.Pool{New: func() any { return new(journey) }}

func (j *journey) recycle() {
	for _, t := range j.trips {
		clear(t.legs)
		*t = trip{legs: t.legs[:0]}
	}
	j.trips = j.trips[:0]
	journeys.Put(j)
}

// trip is one group on its way through its partitions.
type trip struct {
	whole      *store.Group
	legs       []leg
	sideBySide bool
	stop       *leg // the first that was refused or failed
}

// leg is the part of a group that lies in one partition. If that is one charge, it is the group's own.
type leg struct {
	store.Group
	partition store.Key
	first     int   // the place of its first charge in the whole group
	others    []int // and those of the rest
	sent      bool
	undo      *store.Group
}

func (j *journey) newTrip(g *store.Group, partition func(store.Key) store.Key, sideBySide bool) *trip {
	n := len(j.trips)
	if j.trips = slices.Grow(j.trips, 1)[:n+1]; j.trips[n] == nil {
		j.trips[n] = new(trip)
	}
	t := j.trips[n]
	t.whole, t.sideBySide = g, sideBySide
	for i := range g.Charges {
		unanswered(&g.Charges[i])
		key, at := partition(g.Charges[i].Key), 0
		for at < len(t.legs) && t.legs[at].partition != key {
			at++
		}
		if at == len(t.legs) {
			t.legs = append(t.legs, leg{Group: store.Group{Peek: g.Peek, Began: g.Began, Charges: g.Charges[i : i+1 : i+1]}, partition: key, first: i})
		} else {
			l := &t.legs[at]
			l.Charges, l.others = append(l.Charges, g.Charges[i]), append(l.others, i)
		}
	}
	return t
}

// unanswered gives a charge what it reports if its leg is never answered.
func unanswered(c *store.Charge) { c.Outcome = meter.Outcome{Remaining: c.Limit.Size} }

// appendFirst appends the trip's first round.
func (t *trip) appendFirst(round []*store.Group) []*store.Group {
	if t.whole.Peek || t.sideBySide {
		return t.appendRest(round, t.whole.Peek)
	}
	return t.appendNext(round)
}

// appendNext appends what the trip has to send now that its last round is answered.
func (t *trip) appendNext(round []*store.Group) []*store.Group {
	if t.stop != nil || t.whole.Peek {
		return round
	}
	for i := range t.legs {
		t.legs[i].stopSparing()
	}
	for i := range t.legs {
		switch l := &t.legs[i]; {
		case !l.sent:
			l.sent = true
			return append(round, &l.Group)
		case !l.Admitted && !t.dispensable(l):
			return t.turnBack(round, l)
		}
	}
	return round
}

// stopSparing makes the leg's charges ordinary ones. If it was refused while they had to spare
// something, it must be sent again: the limit has less room than it seemed, but maybe enough.
func (l *leg) stopSparing() {
	for i := range l.Charges {
		c := &l.Charges[i]
		if c.Spare > 0 && !l.Admitted && l.Err == nil {
			l.sent = false
		}
		c.Spare = 0
	}
	for i := 0; !l.sent && i < len(l.Charges); i++ {
		unanswered(&l.Charges[i])
	}
}

// dispensable reports whether the group can be decided without the leg's answer. Shadows
// refuse nobody, so neither may trouble on their keys.
func (t *trip) dispensable(l *leg) bool {
	return l != &t.legs[0] && !slices.ContainsFunc(l.Charges, func(c store.Charge) bool { return !c.Shadow })
}

// turnBack gives back the legs that were taken. It looks at the later ones too, since a
// refusal must name the longest wait.
func (t *trip) turnBack(round []*store.Group, stop *leg) []*store.Group {
	t.stop = stop
	for i := range t.legs {
		if l := &t.legs[i]; l.Admitted {
			if undo := l.Undo(); len(undo.Charges) > 0 {
				l.undo, round = undo, append(round, undo)
			}
		}
	}
	if stop.Err != nil {
		return round
	}
	return t.appendRest(round, true)
}

func (t *trip) appendRest(round []*store.Group, peek bool) []*store.Group {
	for i := range t.legs {
		if l := &t.legs[i]; !l.sent {
			l.sent, l.Peek, round = true, peek, append(round, &l.Group)
		}
	}
	return round
}

// finish writes the legs' results into the whole group.
func (t *trip) finish() {
	g := t.whole
	g.Admitted, g.Degraded, g.Now, g.Err = true, false, 0, nil
	for i := range t.legs {
		l := &t.legs[i]
		if !l.sent {
			continue
		} else if l.Err == nil {
			l.copyResults(g)
		} else if unanswered(&g.Charges[l.first]); t.dispensable(l) {
			continue
		} else if l == t.stop || g.Peek {
			g.Err = l.Err
		}
		g.Admitted, g.Degraded, g.Now = g.Admitted && l.Admitted, g.Degraded || l.Degraded, max(g.Now, l.Now)
	}
}

// copyResults shows each of the leg's counters as the trip left it.
func (l *leg) copyResults(g *store.Group) {
	if l.undo != nil && l.undo.Err == nil {
		for i := range l.Charges {
			if j := slices.IndexFunc(l.undo.Charges, func(c store.Charge) bool { return c.Key == l.Charges[i].Key }); j >= 0 {
				l.Charges[i].Outcome = l.undo.Charges[j].Outcome
			}
		}
	}
	for i, place := range l.others {
		g.Charges[l.first], g.Charges[place] = l.Charges[0], l.Charges[i+1]
	}
}
