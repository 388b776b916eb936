package regions

import (
	"cmp"
	"slices"
)

// Roster lists every region that has been a member, in the order of joining. A member's
// place is its ID, which stored data may hold. Its JSON is a stored format.
type Roster struct {
	Members []Member `json:"members"`
}

// Member is one region's time in the roster, in Unix microseconds.
type Member struct {
	Name string `json:"name"`
	// Joined is 0 for a founder. Otherwise it was some seconds ahead when it was written,
	// so that every instance knows it before it counts.
	Joined  int64 `json:"joined,omitempty"`
	Retired int64 `json:"retired,omitempty"` // 0 if it is not
	// Released is when an operator gave its allowance to the others. Until then that is forfeited.
	Released int64 `json:"released,omitempty"`
}

// ID returns the place of the member of that name, or -1. A name is never used twice.
func (r Roster) ID(name string) int {
	return slices.IndexFunc(r.Members, func(m Member) bool { return m.Name == name })
}

// Leader is the ID of the longest-serving member that is not retired, or -1.
func (r Roster) Leader() int {
	return slices.IndexFunc(r.Members, func(m Member) bool { return m.Retired == 0 })
}

// Names lists the members that are not retired.
func (r Roster) Names() (names []string) {
	for _, m := range r.Members {
		if m.Retired == 0 {
			names = append(names, m.Name)
		}
	}
	return names
}

// RetiredAt is when the region of that name was retired, or 0.
func (r Roster) RetiredAt(name string) int64 {
	if id := r.ID(name); id >= 0 {
		return r.Members[id].Retired
	}
	return 0
}

// HoldsWholeLimits reports whether that member alone is home to the keys that are not split.
// Without it, the others have no allowance for them.
func (r Roster) HoldsWholeLimits(name string) bool {
	id := r.ID(name)
	return id >= 0 && id == r.Leader() && !slices.ContainsFunc(r.Members[id+1:], func(m Member) bool { return m.Joined == 0 && m.Retired == 0 })
}

// earlier is the first of two times, of which 0 is never.
func earlier(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// merged adds what the roster in the store of that name knows. It fails if the two have different pasts.
//
// Regions that are cut apart can retire each other. The earlier retirement stands, since
// nothing counts that a region did after it was retired.
func (r Roster) merged(other Roster, from string) (_ Roster, related bool) {
	members, silenced := slices.Clone(r.Members), r.RetiredAt(from)
	for id, m := range other.Members {
		if silenced != 0 && m.Retired >= silenced {
			m.Retired = 0
		}
		if m.Retired == 0 || silenced != 0 && m.Released >= silenced {
			m.Released = 0
		}
		switch {
		case id < len(members) && members[id].Name == m.Name && members[id].Joined == m.Joined:
			known := &members[id]
			known.Retired, known.Released = earlier(known.Retired, m.Retired), earlier(known.Released, m.Released)
		case silenced != 0:
		case id < len(members) || len(r.Members) > 0 && m.Joined == 0:
			return r, false
		default:
			members = append(members, m)
		}
	}
	return Roster{members}, true
}
