package rules

import (
	"cmp"
	"slices"
)

// index narrows a list of rules, or of overrides, to the few that a request might
// match. Each is filed under its most selective condition, and where that still
// leaves many in one place, they are filed again under their next.
type index struct {
	always   []int32 // candidates whatever the request holds
	branches []*branch
	// bySlot takes the branches of attributes that no path gives, once there are many of them.
	bySlot map[slot]*branch
}

// branch files entries by one attribute. A pattern's id is its place in next, from 1.
type branch struct {
	source
	catalog *catalog
	next    []*index
}

// entry is a rule or override on its way into an index.
type entry struct {
	id     int32
	unused []*condition
	copies int // how many places it is filed in so far
}

const (
	fewEntries   = 2  // entries that are quicker to try than to index
	maxLevels    = 4  // conditions of one entry that are indexed
	manyBranches = 4  // more are quicker to look up than to go through
	maxCopies    = 16 // keeps two long lists in one rule from being multiplied out
)

func newIndex(entries []entry) *index {
	x := new(index)
	var crowds crowds
	if len(entries) > fewEntries {
		crowds = countCrowds(entries)
	}
	catalogs, filed := map[source]*catalog{}, map[source][][]entry{}
	for _, e := range entries {
		ranked := crowds.mostSelective(e)
		if len(ranked) == 0 {
			x.always = append(x.always, e.id)
			continue
		}
		c := ranked[0]
		e.unused, e.copies = ranked[1:], max(e.copies, 1)*len(c.patterns)
		if catalogs[c.source] == nil {
			catalogs[c.source] = new(catalog)
		}
		filed[c.source] = fileUnder(catalogs[c.source], filed[c.source], e, c)
	}
	for from, t := range catalogs {
		t.seal()
		b := &branch{source: from, catalog: t}
		for _, group := range filed[from] {
			b.next = append(b.next, newIndex(group))
		}
		x.add(b, len(catalogs) > manyBranches)
	}
	return x
}

func (x *index) add(b *branch, oneOfMany bool) {
	if !oneOfMany || b.segment > 0 {
		x.branches = append(x.branches, b)
		return
	}
	if x.bySlot == nil {
		x.bySlot = map[slot]*branch{}
	}
	x.bySlot[b.slot] = b
}

// fileUnder adds an entry to the group of each pattern of one of its conditions.
func fileUnder(t *catalog, groups [][]entry, e entry, c *condition) [][]entry {
	for i := range c.patterns {
		id := t.id(&c.patterns[i])
		if *id == 0 {
			groups = append(groups, nil)
			*id = int32(len(groups))
		}
		if group := groups[*id-1]; len(group) == 0 || group[len(group)-1].id != e.id { // a list may repeat a value
			groups[*id-1] = append(group, e)
		}
	}
	return groups
}

// crowds has, for each condition, how many entries share its most common pattern.
type crowds map[*condition]int32

func countCrowds(entries []entry) crowds {
	counts := map[source]*catalog{} // with counts in place of ids
	each := func(visit func(c *condition, count *int32)) {
		for _, e := range entries {
			for _, c := range e.unused {
				if e.copies > 1 && len(c.patterns) > 1 && e.copies*len(c.patterns) > maxCopies {
					continue
				}
				if counts[c.source] == nil {
					counts[c.source] = new(catalog)
				}
				for i := range c.patterns {
					visit(c, counts[c.source].id(&c.patterns[i]))
				}
			}
		}
	}
	result := crowds{}
	each(func(_ *condition, count *int32) { *count++ })
	each(func(c *condition, count *int32) { result[c] = max(result[c], *count) })
	return result
}

// mostSelective returns the conditions to file an entry under, the best first.
func (cr crowds) mostSelective(e entry) []*condition {
	var ranked []*condition
	for _, c := range e.unused {
		if cr[c] > 0 {
			ranked = append(ranked, c)
		}
	}
	slices.SortStableFunc(ranked, func(a, b *condition) int {
		return cmp.Or(cmp.Compare(cr[a], cr[b]), cmp.Compare(len(a.patterns), len(b.patterns)))
	})
	return ranked[:min(len(ranked), maxLevels)]
}

// candidates returns the ids of the entries that might match, in order, using room's memory.
func (x *index) candidates(room *[]int32, m *Matches) []int32 {
	if x.branches == nil && x.bySlot == nil {
		return x.always
	}
	*room = x.collect((*room)[:0], m)
	if len(*room) <= max(1, len(x.always)) {
		return *room
	}
	slices.Sort(*room)
	return slices.Compact(*room)
}

func (x *index) collect(ids []int32, m *Matches) []int32 {
	ids = append(ids, x.always...)
	for _, b := range x.branches {
		ids = b.collect(ids, m)
	}
	if x.bySlot != nil {
		for _, at := range m.present {
			if b := x.bySlot[at]; b != nil {
				ids = b.collect(ids, m)
			}
		}
	}
	return ids
}

func (b *branch) collect(ids []int32, m *Matches) []int32 {
	v := m.values[b.slot]
	if v.compared == "" && b.segment > 0 {
		v = m.normalise(m.set.slots.forms[b.slot], m.segment(b.segment))
	}
	if v.compared == "" {
		return ids
	}
	start := len(m.followed)
	m.followed = b.catalog.texts.find(m.followed, v.compared)
	if b.catalog.hasMore(v) {
		m.followed = b.catalog.findMore(m.followed, v, &m.scratch)
	}
	for _, id := range m.followed[start:] {
		ids = b.next[id-1].collect(ids, m)
	}
	m.followed = m.followed[:start]
	return ids
}
