package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/store"
)

// Restart says that an edit leaves some of a rule's counters behind.
type Restart struct {
	Rule    string `json:"rule"`
	Message string `json:"message"`
	// If the edit looks like a rename, giving the rule RenamedTo this RenamedFrom keeps the counters.
	RenamedTo   string   `json:"renamed_to,omitempty"`
	RenamedFrom []string `json:"renamed_from,omitempty"`
	Credit      bool     `json:"credit,omitempty"` // set by whoever knows that one of the Families has some
	Asks        bool     `json:"asks,omitempty"`   // so much is lost that the editor should agree first

	Removed  bool     `json:"-"` // nothing takes the counters' place, so only their credit is a loss
	Families [][]byte `json:"-"` // that could hold credit
}

// shape is what two rules must share, beside their key, to share counters.
type shape struct {
	algorithm Algorithm
	period    string
}

func (r *Rule) shape() shape { return shape{r.Algorithm, r.spelledPeriod()} }

// RestartsFrom lists what the set, in place of the old one, would restart.
func (s *Set) RestartsFrom(old *Set) (list []Restart) {
	has, had := s.families(), old.families()
	added := map[shape][]*Rule{}
	for _, r := range s.Rules {
		if r.Base != nil && !had[r.Base.family] && old.Rule(r.Name) == nil && len(r.RenamedFrom) == 0 {
			added[r.shape()] = append(added[r.shape()], r)
		}
	}
	for _, r := range old.Rules {
		if r.Base == nil {
			continue
		}
		restart, heir := Restart{Rule: r.Name}, s.Renamed(r.Name)
		gone := slices.DeleteFunc(r.Scopes(), func(t *Tier) bool { return has[t.family] })
		isNew := func(o *Override) bool { return !had[o.Tier.family] && o.Until.IsZero() }
		switch recounted := s.recounted(old, r.Key); {
		case r.CountsAs != nil && heir != nil && heir.Base != nil && heir.Base.family != r.Base.family: // though other rules may keep the old counters
			restart.Message = "its " + r.changeIn(heir) + " changes, so every key starts from nothing"
		case has[r.Base.family] && recounted != "":
			restart.Message, gone = recounted, r.Scopes()
		case has[r.Base.family] && heir != nil && slices.ContainsFunc(heir.Overrides, isNew) && (len(gone) > 0 || r.Algorithm.isWindow()):
			restart.Message = "an override that has counters of its own is new or has other conditions, so the requests under it start from nothing"
		case len(gone) == 0:
			continue
		case has[r.Base.family]:
			restart.Message, restart.Removed = "an override that has counters of its own is removed", true
		case heir != nil && heir.Base != nil:
			restart.Message = "its " + r.changeIn(heir) + " changes, so every key starts from nothing"
		case heir == nil && len(added[r.shape()]) > 0:
			restart.guessRename(r, added[r.shape()])
		default:
			restart.Message, restart.Removed = "it is removed", true
		}
		restart.Asks = !restart.Removed && r.Mode != Off && r.isLasting()
		for _, t := range gone {
			if r.Algorithm == FixedWindow {
				restart.Families = append(restart.Families, t.Family())
			}
		}
		list = append(list, restart)
	}
	return append(list, s.strandedAccounts(old)...)
}

func (s *Set) families() map[family]bool {
	all := map[family]bool{}
	for _, r := range s.Rules {
		if r.Base != nil {
			for _, t := range r.Scopes() {
				all[t.family] = true
			}
		}
	}
	return all
}

func (r *Rule) changeIn(next *Rule) string {
	switch {
	case r.Algorithm != next.Algorithm:
		return "algorithm"
	case r.shape() != next.shape():
		return "period"
	case !slices.Equal(r.spelledKey(), next.spelledKey()):
		return "key"
	case r.Regions != next.Regions && (r.Regions == store.EachRegion || next.Regions == store.EachRegion):
		return "scope"
	case !slices.Equal(r.CountsAs, next.CountsAs):
		return "counts_as"
	case r.CountsAs != nil:
		return "descriptor"
	}
	return "first name in renamed_from"
}

// guessRename names an heir only if there is just one that could keep the counters.
func (restart *Restart) guessRename(r *Rule, alike []*Rule) {
	const few = 16 // keeps a rename of thousands from comparing each with each
	restart.Message = "it is removed, and any rule that takes its place starts from nothing"
	var heirs []string
	for _, other := range alike[:min(len(alike), few)] {
		if r.CountsAs == nil && other.CountsAs == nil && slices.Equal(r.spelledKey(), other.spelledKey()) {
			heirs = append(heirs, other.Name)
		}
	}
	if len(heirs) == 0 {
		return
	}
	former := slices.Clone(r.RenamedFrom)
	if !slices.Contains(former, r.Name) {
		former = append(former, r.Name)
	}
	whom := "its new name"
	if len(heirs) == 1 && len(alike) <= few {
		restart.RenamedTo, restart.RenamedFrom, whom = heirs[0], former, heirs[0]
	}
	restart.Message = fmt.Sprintf("under %s every key starts from nothing, unless that rule has renamed_from: [%s]", whom, strings.Join(former, ", "))
}

// Text spells it for a person.
func (restart Restart) Text() string { return "rule " + restart.Rule + ": " + restart.Message }
