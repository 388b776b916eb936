package main

import (
	"fmt"
	"math"
	"slices"
)

// target bounds a figure of Weir's cells: as a ratio to a reference, or else as it is.
type target struct {
	variant     string // the one cell that it is about; empty for all of Weir's
	metric      metric
	against     reference
	floor, goal float64 // what must hold and what is aimed at
}

// none stands for a bound that is not set.
var none = math.Inf(1)

// reference says which other cells a cell is measured against. The best of them counts.
type reference func(c, other *cell) bool

// bestPeer is the best of those that can be installed.
func bestPeer(_, other *cell) bool {
	return slices.Contains([]string{envoy.name, gubernator.name, redisRate.name}, other.subject.name)
}

func peer(s subject) reference {
	return func(_, other *cell) bool { return other.subject.name == s.name }
}

func sibling(variant string) reference {
	return func(c, other *cell) bool { return other.variant == variant && other.build == c.build }
}

// outcomes returns a row for each target and cell that the table has the figures for.
func (t *table) outcomes() (rows [][]string) {
	for _, goal := range t.targets {
		for _, c := range t.cells {
			if c.subject.name != weir.name || !c.has(goal.metric) || goal.variant != "" && goal.variant != c.variant {
				continue
			}
			if row := goal.outcome(c, t.cells); row != nil {
				rows = append(rows, append([]string{t.title, c.label(), goal.metric.title}, row...))
			}
		}
	}
	return rows
}

func (t target) outcome(c *cell, cells []*cell) []string {
	value := c.median(t.metric)
	result := t.metric.format(value)
	if t.against != nil {
		best := t.best(c, cells)
		if best == nil || best == c {
			return nil
		}
		value /= best.median(t.metric)
		result = fmt.Sprintf("%.3f × %s", value, best.label())
	}
	return []string{result, t.judge(value, t.floor), t.judge(value, t.goal)}
}

func (t target) best(c *cell, cells []*cell) (best *cell) {
	for _, other := range cells {
		if t.against(c, other) && (best == nil || t.metric.reaches(other.median(t.metric), best.median(t.metric))) {
			best = other
		}
	}
	return best
}

func (t target) judge(value, bound float64) string {
	if bound == none {
		return ""
	}
	sign, limit, verdict := "≤", t.metric.format(bound), "**missed**"
	if t.metric.more {
		sign = "≥"
	}
	if t.against != nil {
		limit = fmt.Sprintf("%.3g", bound)
	}
	if t.metric.reaches(value, bound) {
		verdict = "met"
	}
	return fmt.Sprintf("%s %s: %s", sign, limit, verdict)
}

// reaches reports whether value is at least as good as bound.
func (m metric) reaches(value, bound float64) bool {
	return value == bound || value > bound == m.more
}
