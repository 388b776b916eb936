package regions

import "slices"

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
}

// ActiveAt reports whether it had joined by then, and was not yet retired.
func (m Member) ActiveAt(moment int64) bool {
	return m.Joined <= moment && (m.Retired == 0 || moment < m.Retired)
}

// ID returns the place of the member of that name, or -1. A name is never used twice.
func (r Roster) ID(name string) int {
	return slices.IndexFunc(r.Members, func(m Member) bool { return m.Name == name })
}

// Leader is the ID of the longest-serving member that is not retired, or -1.
func (r Roster) Leader() int {
	return slices.IndexFunc(r.Members, func(m Member) bool { return m.Retired == 0 })
}
