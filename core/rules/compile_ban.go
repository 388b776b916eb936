package rules

import (
	"cmp"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/release"
)

// Ban shuts out a key that keeps being refused.
type Ban struct {
	After int64 // refusals within the rule's period
	For   time.Duration

	Term    meter.Limit // is full while the key is banned
	Strikes meter.Limit // holds the refusals before the one that bans
	// Label stands for the rule's name on both, so that at a cap on keys they and the
	// rule's own counters do not push each other out.
	Label string

	family family
}

func (c *compiler) ban(d *draft) *Ban {
	f := d.fields["ban"]
	o := c.object(f, "after", "for")
	if o == nil {
		return nil
	}
	c.set.uses("ban", release.Second)
	after, _ := c.count(o["after"], 1, MaxEntries)
	b := &Ban{After: cmp.Or(after, 1), For: c.duration(o["for"]), Label: d.Name + " (bans)"}
	switch {
	case o["for"] == nil:
		c.fault(f.Line, "ban does not say for how long", "add a time, such as for: 1h")
	case d.Lease:
		c.fault(f.Line, "ban does not work with lease, whose checks do not ask the store", "remove one of them")
	case d.fields["fair"] != nil:
		c.fault(f.Line, "ban does not work with fair, where it would shut out all who share the limit", "put it on a rule whose key is the caller")
	case d.Base != nil:
		b.family = d.banFamily()
		b.Term, b.Strikes = meter.Log(1, b.For.Microseconds()), meter.Log(b.After-1, d.Base.Rate.Period.Microseconds())
	}
	return b
}
