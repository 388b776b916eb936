package rules

import (
	"strings"
	"time"
	_ "time/tzdata" // Functions, Lambda and bare containers have no zone files

	"github.com/weir-limiter/weir/core/meter"
)

// calendar places the windows of a fixed_window rule that has a start, or whose period is a day, week, month or year.
//
// An anchor says where windows begin, from 1: the day of a week (1 is Monday) or of a month, the day of a
// year of twelve 31-day months, or the microsecond of any other period, counted from the epoch.
type calendar struct {
	span   span // 0 if the period is not the calendar's
	period int64
	zone   *time.Location
	anchor int64
	// readAnchor is set if the attribute in slot gives each request's anchor.
	readAnchor func(text string) int64
	slot       slot
}

// noAnchor is the anchor of a request that gives none. It counts in the window that is open, or else as anchor 1 does.
const noAnchor = 0

func (s span) days() int {
	if s == month {
		return 31
	}
	return int(s / day)
}

// cached is how many anchors, from 0, have their window remembered by each tier.
func (c *calendar) cached() int {
	if c.readAnchor != nil && c.span != year {
		return c.span.days() + 1
	}
	return 1
}

// limit returns the tier's limit for the window that holds now.
func (c *calendar) limit(t *Tier, m *Matches, now int64) *meter.Limit {
	anchor, place := c.anchor, int64(0)
	if c.readAnchor != nil {
		anchor = c.readAnchor(m.values[c.slot].counted)
		place = anchor
	}
	if place >= int64(len(t.current)) {
		return &c.window(t, anchor, now).limit
	}
	w := t.current[place].Load()
	if w == nil || now < w.start || now >= w.limit.Edges[1] {
		w = c.window(t, anchor, now)
		t.current[place].Store(w)
	}
	return &w.limit
}

type placedLimit struct {
	start int64
	limit meter.Limit
}

func (c *calendar) window(t *Tier, anchor, now int64) *placedLimit {
	edges := c.edges(max(anchor, 1), now)
	w := &placedLimit{edges[0], meter.CalendarWindow(t.Size, edges[0], edges[1], edges[2])}
	w.limit.Retain, w.limit.Prepaid = t.limit.Retain, t.limit.Prepaid
	if anchor == noAnchor {
		w.limit.Edges[0] = 0
	}
	return w
}

// edges returns the start and end of the window that holds now, and the end of the next.
func (c *calendar) edges(anchor, now int64) [3]int64 {
	if c.span == 0 {
		start := now - (now-anchor+1+c.period)%c.period
		return [3]int64{start, start + c.period, start + 2*c.period}
	}
	local := time.UnixMicro(now).In(c.zone)
	start := func(n int) int64 { return c.start(local, int(anchor), n) }
	n := 1
	for start(n) > now {
		n--
	}
	edges := [3]int64{start(n), start(n + 1), start(n + 2)}
	if edges[2] == edges[1] { // the zone skipped a day, as Samoa did in 2011
		edges[2] = start(n + 3)
	}
	return edges
}

// dayNumber reads the number of a day of the week or month.
func (c *calendar) dayNumber(text string) int64 {
	n, text := 0, strings.TrimSuffix(text, ".0") // as some languages write a number
	for i := range len(text) {
		digit := int(text[i] - '0')
		if n = n*10 + digit; digit > 9 || n > c.span.days() {
			return noAnchor
		}
	}
	return int64(n)
}

// startAnchor reads a moment at which a window begins.
func (c *calendar) startAnchor(text string) int64 {
	t, valid := parseMoment(strings.TrimSpace(text), c.zone)
	switch t = t.In(c.zone); {
	case !valid:
		return noAnchor
	case c.span == week:
		return int64(t.Weekday()+6)%7 + 1
	case c.span == month:
		return int64(t.Day())
	case c.span == year:
		return int64(t.Month()-1)*31 + int64(t.Day())
	}
	return (t.UnixMicro()%c.period+c.period)%c.period + 1
}

// UnreadAnchor returns the request's value of the rule's Anchor, if it has one that places no window.
func (m *Matches) UnreadAnchor(r *Rule) string {
	if c := r.calendar; c != nil && c.readAnchor != nil {
		if text := m.values[c.slot].counted; c.readAnchor(text) == noAnchor {
			return text
		}
	}
	return ""
}

// start is when a window starts in the nth day, week, month or year after the one that holds local.
func (c *calendar) start(local time.Time, anchor, n int) int64 {
	y, m, d := local.Date()
	switch c.span {
	case week:
		sinceMonday := (int(local.Weekday()) + 6) % 7
		d += 7*n - sinceMonday + anchor - 1
	case year:
		y, m, anchor, n = y+n, time.Month((anchor-1)/31+1), (anchor-1)%31+1, 0
		fallthrough
	case month:
		m += time.Month(n)
		d = min(anchor, time.Date(y, m+1, 0, 0, 0, 0, 0, time.UTC).Day())
	default:
		d += n
	}
	midnight := time.Date(y, m, d, 0, 0, 0, 0, c.zone)
	if midnight.Day() != time.Date(y, m, d, 0, 0, 0, 0, time.UTC).Day() {
		// The clocks skipped midnight, so the day starts at the jump.
		if _, jump := midnight.ZoneBounds(); midnight.Hour() > 12 {
			midnight = jump
		}
	}
	return midnight.UnixMicro()
}
