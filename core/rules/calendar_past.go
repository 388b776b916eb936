package rules

import (
	"time"

	"github.com/weir-limiter/weir/core/meter"
)

// Windows places the windows of one counter of a fixed_window rule, past ones too.
type Windows struct {
	limit    *meter.Limit
	calendar *calendar
}

// Windows returns those of List[i]. It keeps nothing of the request.
func (m *Matches) Windows(i int) Windows { return Windows{m.List[i].Limit, m.List[i].Rule.calendar} }

// Start returns when the window that ends then began.
func (w Windows) Start(end int64) int64 {
	c, edges := w.calendar, w.limit.Edges
	switch {
	case c == nil:
		return end - w.limit.Step
	case c.span == 0:
		return end - c.period
	case end == edges[1] && edges[0] != 0:
		return edges[0]
	}
	anchor := int64(c.span.days()) // a short month moves one edge, but never two in a row
	if c.span == year {
		anchor = int64(time.UnixMicro(edges[1]).In(c.zone).Month()) * 31
	}
	for ; anchor > 1; anchor-- {
		if e := c.edges(anchor, edges[1]-1); e[1] == edges[1] && e[2] == edges[2] && (e[0] == edges[0] || edges[0] == 0) {
			break
		}
	}
	return c.edges(anchor, end-1)[0]
}

// Zone is where the rule's days begin.
func (r *Rule) Zone() *time.Location {
	if r.calendar == nil {
		return time.UTC
	}
	return r.calendar.zone
}
