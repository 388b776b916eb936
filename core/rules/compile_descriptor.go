package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/release"
)

// descriptor is read before any condition, since it changes how their values are compared.
func (c *compiler) descriptor(d *draft) {
	const mend = "list the keys of the descriptor's entries in order, such as [generic_key, user]"
	f := d.fields["descriptor"]
	if c.asSent = f != nil; f == nil {
		c.forbid(d.fields, "means nothing without descriptor", "add descriptor, or use unless in the other rule", "replaces")
		return
	}
	c.set.uses("descriptor", release.Third)
	items := c.list(f, mend)
	if f.Value.Kind == List && len(items) == 0 || len(items) > maxAttributes {
		c.fault(f.Line, fmt.Sprintf("descriptor has %d keys, and must have 1 to %d", len(items), maxAttributes), mend)
		return
	}
	for _, item := range items {
		if _, ok := read(c, item, mend, parseAttributeName); !ok {
			continue
		}
		key := strings.TrimSpace(item.Value.Text)
		name := folded(EntryName(d.Descriptor, key))
		if slices.Contains(d.entries, name) {
			c.wrong(item, "would be the attribute "+quote(name)+", as an earlier key is", "give one of them another descriptor_key")
		}
		d.Descriptor, d.entries = append(d.Descriptor, key), append(d.entries, name)
		c.slot(name)
	}
	if f := d.fields["replaces"]; f != nil {
		c.replacing = append(c.replacing, replacing{d.Rule, c.list(f, replacesMend)})
	}
}

func (c *compiler) countsAs(d *draft) {
	const mend = "give a name, such as the domain's, or a list of names"
	f := d.fields["counts_as"]
	if f == nil {
		return
	}
	if d.fields["descriptor"] == nil {
		c.forbid(d.fields, "means nothing without descriptor", "add descriptor, or use renamed_from to keep a rule's counters", "counts_as")
	}
	items := c.list(f, mend)
	if f.Value.Kind == List && len(items) == 0 {
		c.fault(f.Line, "counts_as is empty", mend)
	}
	for _, item := range items {
		if c.has(item, Scalar, mend) {
			d.CountsAs = append(d.CountsAs, item.Value.Text)
		}
	}
}

const replacesMend = "list the names of other rules that have a descriptor"

// replacing is a rule's replaces, which can be read only once all rules have their names.
type replacing struct {
	rule  *Rule
	names []*Field
}

func (c *compiler) readReplaces() {
	for _, by := range c.replacing {
		c.rule = by.rule.Name
		for _, f := range by.names {
			if !c.has(f, Scalar, replacesMend) {
				continue
			}
			if other := c.set.Rule(f.Value.Text); other == nil || other == by.rule || other.Descriptor == nil {
				c.wrong(f, "is no other rule with a descriptor", replacesMend)
			} else {
				by.rule.replaces = append(by.rule.replaces, other.Index)
			}
		}
	}
}

// checkEntries finds an attribute that a rule reads, and that its descriptor can never have.
func (c *compiler) checkEntries(r *Rule) {
	if r.Descriptor == nil {
		return
	}
	read, _ := r.Attributes()
	for _, name := range read {
		if name != "domain" && !slices.Contains(r.entries, name) && !c.set.accountMayGive(c.set.slots.byName[name]) {
			c.rule = r.Name
			c.warn(r.Line, true, "it reads "+quote(name)+", which is no entry of its descriptor",
				"add that key to descriptor, or read only domain and "+strings.Join(r.entries, ", "))
		}
	}
}

// formOf leaves a descriptor's entries as they were sent: Envoy gives no key a meaning.
func (c *compiler) formOf(name string) form { return c.set.formIn(c.asSent, name) }

func (s *Set) formIn(descriptor bool, name string) form {
	switch {
	case !descriptor:
		return s.formOf(name)
	case s.folded[name]:
		return foldedForm
	}
	return plainForm
}
