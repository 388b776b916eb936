package rules

import (
	"slices"

	"github.com/weir-limiter/weir/core/release"
)

// fair reads the attributes whose values share the rule's limit evenly.
func (c *compiler) fair(d *draft) {
	f := d.fields["fair"]
	if f == nil {
		return
	}
	faults := len(c.faults)
	names, parts := c.readKey(d, f)
	switch {
	case len(c.faults) > faults:
	case len(names) == 0:
		c.fault(f.Line, "fair is empty", "name the attributes whose values share the limit, such as fair: [team]")
	case len(names) == 1 && slices.Contains([]string{"true", "false", "yes", "no", "on", "off"}, names[0]):
		c.fault(f.Line, "fair is not a switch", "name the attributes whose values share the limit, such as fair: [team]")
	case !slices.ContainsFunc(names, func(name string) bool { return !d.keyFixes(name) }):
		c.fault(f.Line, "fair names only what is in key, so each value has a limit of its own and shares nothing", "remove it from key, or remove fair")
	case d.Lease:
		c.fault(f.Line, "fair does not work with lease, which hands out tokens before it is known who asks", "remove one of them")
	case d.Mode == Meter:
		c.fault(f.Line, "fair means nothing with mode: meter, which refuses nobody", "remove one of them")
	}
	d.Fair, d.fairParts = names, parts
	c.set.uses("fair", release.Second)
}
