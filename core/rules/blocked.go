package rules

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// BlockRule is the rule in whose name a blocked address is refused.
const BlockRule = "blocked-addresses"

// blocklist is a block rule whose addresses are kept outside the set.
type blocklist struct {
	rule  *Rule
	lists func(address netip.Addr, now int64) bool
}

// Blocking returns a copy of the set that also blocks each ip that is listed at the time of its request.
func (s *Set) Blocking(lists func(address netip.Addr, now int64) bool) *Set {
	wider := *s
	wider.written, wider.Rules, wider.byName = s.Written(), slices.Clip(s.Rules), maps.Clone(s.byName)
	wider.blocked = &blocklist{wider.addBlockRule(BlockRule), lists}
	return &wider
}

// addBlockRule returns a rule to refuse in the name of. If the file has a rule of that name, the set does not
// grow: that one lends its place, and its response if it is a block too.
func (s *Set) addBlockRule(name string) *Rule {
	rule := &Rule{Name: name, Index: len(s.Rules), Action: Block, Mode: Enforce, set: s}
	if written := s.Rule(name); written == nil {
		s.Rules, s.byName[name] = append(s.Rules, rule), rule
	} else if rule.Index = written.Index; written.Action == Block {
		rule.Response = written.Response
	}
	return rule
}

func (b *blocklist) applies(m *Matches, now int64) bool {
	for _, a := range slices.Backward(m.given) {
		if strings.EqualFold(a.Name, "ip") {
			address, valid := ParseAddress(a.Value)
			return valid && (b.lists(address, now) || clientOf(address) != address && b.lists(clientOf(address), now))
		}
	}
	return false
}
