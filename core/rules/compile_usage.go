package rules

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/release"
)

const (
	defaultKeep   = 400 * 24 * time.Hour
	maxKeepDays   = 3660
	maxThresholds = 10
	maxThreshold  = 10_000 // percent
)

// Usage says how a rule keeps each key's totals.
type Usage struct {
	Keep   time.Duration // from a window's end
	Notify []int64       // percentages of the limit, rising
}

func (c *compiler) usage(d *draft) *Usage {
	f := d.fields["usage"]
	if f != nil {
		c.set.uses("usage", release.Second)
	}
	if f == nil || f.Value.Kind == Scalar && choice(c, f, "false", "true") != "true" {
		return nil
	}
	if d.Base != nil && d.Base.Rate.Period < time.Hour {
		c.fault(f.Line, "usage needs a period of an hour or more", "remove it, or write a rate such as 10000/month")
	}
	if d.fields["adaptive"] != nil {
		c.fault(f.Line, "usage does not work with adaptive", "remove one of them")
	}
	c.forbid(d.fields, "does not work with usage, since its counters hold refused amounts too", "remove counts_as, which gives the rule counters of its own", "counts_as")
	u := &Usage{Keep: defaultKeep}
	if f.Value.Kind == Scalar {
		return u
	}
	o := c.object(f, "keep", "notify")
	if keep, ok := read(c, o["keep"], "write a time from 1day to 3660day, such as 400day", parseKeep); ok {
		u.Keep = keep
	}
	const mend = "list whole percentages of the limit, such as [80%, 100%]"
	for _, item := range c.list(o["notify"], mend) {
		if percent, ok := read(c, item, mend, parseThreshold); ok {
			u.Notify = append(u.Notify, percent)
		}
	}
	slices.Sort(u.Notify)
	if u.Notify = slices.Compact(u.Notify); len(u.Notify) > maxThresholds {
		c.fault(o["notify"].Line, "notify has more than 10 thresholds", "list fewer")
	}
	return u
}

func parseKeep(text string) (time.Duration, error) {
	keep, err := parseDurationUpTo(text, maxKeepDays)
	if err == nil && keep < time.Duration(day) {
		err = errors.New("is under a day")
	}
	return keep, err
}

func parseThreshold(text string) (int64, error) {
	digits, isPercent := strings.CutSuffix(text, "%")
	percent, err := ParseCount(strings.TrimSpace(digits))
	switch {
	case !isPercent:
		err = errors.New("is not a percentage")
	case err == nil && (percent < 1 || percent > maxThreshold):
		err = errors.New("is not from 1% to 10000%")
	}
	return percent, err
}

// checkMeter refuses what only a rule that refuses has a use for.
func (c *compiler) checkMeter(d *draft) {
	if d.Mode != Meter {
		return
	}
	c.set.uses("mode: meter", release.Second)
	if f := d.fields["mode"]; d.Action != Limit {
		c.fault(f.Line, "mode: meter means nothing with action: "+string(d.Action), "remove one of them")
	} else if d.Algorithm == SlidingLog || d.Algorithm == Concurrency {
		c.fault(f.Line, "mode: meter does not work with "+string(d.Algorithm)+", which would keep an entry for every request", "use algorithm: fixed_window or sliding_window")
	}
	c.forbid(d.fields, "means nothing with mode: meter, which refuses nothing", "remove it, or remove mode", "queue", "lease", "adaptive", "ban")
}
