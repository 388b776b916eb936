package rules

import (
	"cmp"
	"slices"
)

// MaxViews is the most views that MatchViews takes.
const MaxViews = 64

// MatchViews is Match for a request that is described several ways, such as by
// Envoy's descriptors. A counter that more than one view leads to is listed once.
func (s *Set) MatchViews(m *Matches, views [][]Attribute, now int64) {
	m.load(s, nil)
	s.addViews(m, views, now)
}

func (s *Set) addViews(m *Matches, views [][]Attribute, now int64) {
	for i, attributes := range views {
		s.addView(m, attributes, 1<<i, now)
	}
}

func (s *Set) addView(m *Matches, attributes []Attribute, view uint64, now int64) {
	m.refill(attributes)
	known := len(m.List)
	s.addMatches(m, now)
	m.merge(known, view)
}

// refill changes the attributes, and keeps what has been matched.
func (m *Matches) refill(attributes []Attribute) {
	m.forget(0)
	m.path, m.spelling = "", plain
	m.fill(attributes)
}

// merge joins the matches from List[known] on, which one view found, with those before.
func (m *Matches) merge(known int, view uint64) {
	byRule := func(match Match, index int) int { return cmp.Compare(match.Rule.Index, index) }
	kept := known
	for i := known; i < len(m.List); i++ {
		rule := m.List[i].Rule
		same := func(j int) bool {
			return j < known && (m.List[j].Rule == rule || max(m.List[j].Rule.Index, rule.Index) < 0) // each sentLimitRule is made anew
		}
		j, _ := slices.BinarySearchFunc(m.List[:known], rule.Index, byRule)
		for same(j) && !m.sameCounter(i, j) {
			j++
		}
		if !same(j) {
			j, m.List[kept] = kept, m.List[i]
			kept++
		}
		m.List[j].Views |= view
	}
	m.List = m.List[:kept]
	slices.SortStableFunc(m.List, func(a, b Match) int { return byRule(a, b.Rule.Index) })
}

func (m *Matches) sameCounter(i, j int) bool {
	a, b := m.List[i].Tier, m.List[j].Tier
	return (a == b || a.family == b.family) && slices.Equal(m.key(i), m.key(j))
}
