package rules

import (
	"slices"
	"strings"
)

// These compare conditions by their text. They may miss a relation, but claim none that is not there.

// maxRelated is the longest list of patterns that is compared.
const maxRelated = 16

// followFrom reports whether the conditions hold for every request that meets all the given ones.
func (cs *conditions) followFrom(given ...*conditions) bool {
	for _, c := range cs.all {
		if !slices.ContainsFunc(given, func(g *conditions) bool { return slices.ContainsFunc(g.all, c.covers) }) {
			return false
		}
	}
	return true
}

// exclude reports whether no request meets both.
func (cs *conditions) exclude(others *conditions) bool {
	return slices.ContainsFunc(cs.all, func(c *condition) bool {
		return slices.ContainsFunc(others.all, func(other *condition) bool { return c.misses(other) || other.misses(c) })
	})
}

func (c *condition) covers(other *condition) bool {
	if c.slot != other.slot || len(other.patterns) > maxRelated {
		return false
	}
	return !slices.ContainsFunc(other.patterns, func(p pattern) bool {
		if p.implied || p.isExact() && c.takes(p.parts[0]) {
			return false
		}
		return !slices.ContainsFunc(c.patterns[:min(len(c.patterns), maxRelated)], p.within)
	})
}

// misses reports whether the other lists only values that do not fit.
func (c *condition) misses(other *condition) bool {
	return c.slot == other.slot && !c.catalog.unusual && len(other.patterns) <= maxRelated &&
		!slices.ContainsFunc(other.patterns, func(p pattern) bool { return !p.isExact() || c.takes(p.parts[0]) })
}

func (p *pattern) isExact() bool { return len(p.parts) == 1 && !p.open }

func (p *pattern) within(wide pattern) bool {
	switch prefix := len(wide.parts) == 1 && wide.open; {
	case prefix && wide.parts[0] == "":
		return true
	case p.sum != nil || wide.sum != nil:
		return p.sum != nil && wide.sum != nil && *p.sum == *wide.sum
	case p.network != wide.network:
		return false
	case prefix:
		return strings.HasPrefix(p.parts[0], wide.parts[0])
	}
	return p.starred == wide.starred && p.open == wide.open && slices.Equal(p.parts, wide.parts)
}
