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
	sent       int  // legs sent so far
	stop       *leg // the first that was refused or failed
}

// leg is the part of a group that lies in one partition. If that is one charge, it is the group's own.
type leg struct {
	store.Group
	partition store.Key
	first     int   // the place of its first charge in the whole group
	others    []int // and those of the rest
	undo      *store.Group
}

func (j *journey) newTrip(g *store.Group, partition func(store.Key) store.Key) *trip {
	n := len(j.trips)
	if j.trips = slices.Grow(j.trips, 1)[:n+1]; j.trips[n] == nil {
		j.trips[n] = new(trip)
	}
	t := j.trips[n]
	t.whole = g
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

// appendNext appends what the trip has to send now that its last round is answered.
func (t *trip) appendNext(round []*store.Group) []*store.Group {
	if t.stop != nil {
		return round
	} else if t.whole.Peek || t.sideBySide && t.sent == 0 {
		return t.appendRest(round, t.whole.Peek)
	}
	for i := range t.sent {
		if l := &t.legs[i]; !l.Admitted && !t.dispensable(l) {
			return t.turnBack(round, l)
		}
	}
	if t.sent < len(t.legs) {
		t.sent++
		return append(round, &t.legs[t.sent-1].Group)
	}
	return round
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
	for i := range t.sent {
		if undo := t.legs[i].Undo(); len(undo.Charges) > 0 {
			t.legs[i].undo, round = undo, append(round, undo)
		}
	}
	if stop.Err != nil {
		return round
	}
	return t.appendRest(round, true)
}

func (t *trip) appendRest(round []*store.Group, peek bool) []*store.Group {
	for ; t.sent < len(t.legs); t.sent++ {
		t.legs[t.sent].Peek, round = peek, append(round, &t.legs[t.sent].Group)
	}
	return round
}

// finish writes the legs' results into the whole group.
func (t *trip) finish() {
	g := t.whole
	g.Admitted, g.Degraded, g.Now, g.Err = true, false, 0, nil
	for i := range t.sent {
		l := &t.legs[i]
		if l.Err == nil {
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
