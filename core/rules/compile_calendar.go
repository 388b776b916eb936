package rules

import (
	"errors"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/release"
)

// calendar returns nil for a window that the epoch aligns just as well.
func (c *compiler) calendar(d *draft) *calendar {
	o := d.fields
	if d.Algorithm != FixedWindow || d.Base == nil {
		return nil
	}
	if d.Base.Rate.calendar == lifetime {
		c.set.uses("a rate for a lifetime", release.Second)
		c.forbid(o, "means nothing to a limit that never renews", "remove it", "timezone", "anchor_day", "start")
		return nil
	}
	cal := &calendar{span: d.Base.Rate.calendar, period: d.Base.Rate.Period.Microseconds(), zone: time.UTC, anchor: 1}
	if cal.span == 0 {
		c.forbid(o, "needs a period of one day, week, month or year", "remove it, or write a rate such as 5000/day", "timezone")
	}
	if cal.span == year {
		c.set.uses("a rate by the year", release.Second)
		c.forbid(o, "needs a period of one week or month", "give the day on which the year begins with start, such as start: 2030-04-01", "anchor_day")
	} else if cal.span < week {
		c.forbid(o, "needs a period of one week or month", "remove it, or write a rate such as 10000/month", "anchor_day")
	}
	if zone, ok := read(c, o["timezone"], "use an IANA name, such as Europe/Paris or UTC", c.zone); ok {
		cal.zone = zone
	}
	if f := o["anchor_day"]; f != nil && strings.Trim(f.Value.Text, "0123456789+-. ") == "" {
		cal.anchor, _ = c.count(f, 1, int64(cal.span.days()))
	} else if name, ok := read(c, f, "give a day's number, or the attribute that holds one", parseAnchorAttribute); ok {
		cal.readAnchor, cal.slot = cal.dayNumber, c.slot(name)
	}
	if o["start"] != nil {
		c.start(o, cal)
	} else if cal.span <= day && cal.zone == time.UTC {
		return nil
	}
	return cal
}

func (c *compiler) start(o object, cal *calendar) {
	const mend = "write a date, a time such as 2030-01-31T18:00:00Z, or the attribute that holds one"
	f := o["start"]
	c.set.uses("start", release.Second)
	c.forbid(o, "does not work with start", "remove one of them", "anchor_day", "adaptive")
	switch text := strings.TrimSpace(f.Value.Text); {
	case cal.span == day:
		c.fault(f.Line, "start means nothing to a calendar day, which begins at midnight", "write the period as 24h, or remove start")
	case cal.period < time.Minute.Microseconds():
		c.fault(f.Line, "start needs a period of a minute or more", "remove it")
	case text != "" && text[0]-'0' < 10:
		if cal.anchor = cal.startAnchor(text); cal.anchor == noAnchor {
			c.wrong(f, "is not a date or a time", mend)
		}
	default:
		if name, ok := read(c, f, mend, parseAttributeName); ok {
			cal.readAnchor, cal.slot = cal.startAnchor, c.slot(name)
		}
	}
}

func parseAnchorAttribute(text string) (string, error) {
	for weekday := time.Sunday; weekday <= time.Saturday; weekday++ {
		if name := weekday.String(); strings.EqualFold(text, name) || strings.EqualFold(text, name[:3]) {
			return "", errors.New("is a day's name, where Monday is written 1 and Sunday 7")
		}
	}
	return parseAttributeName(text)
}

func (c *compiler) zone(name string) (*time.Location, error) {
	if c.zones[name] == nil {
		zone, err := time.LoadLocation(name)
		// Instances could disagree on what is local.
		if err != nil || name == "" || strings.HasPrefix(strings.ToLower(name), "local") {
			return nil, errors.New("is not a known time zone")
		}
		c.zones[name] = zone
	}
	return c.zones[name], nil
}
