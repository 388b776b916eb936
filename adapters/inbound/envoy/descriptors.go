package envoy

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

// describe turns the call into one check, so that it spends on all its limits or on none.
func (x *exchange) describe() {
	r := &x.request
	*r = limiter.Request{Attributes: r.Attributes[:0], Views: r.Views[:0], Costs: limiter.Costs{Cost: &x.descriptors[0].Hits}}
	if x.ownersOf == nil {
		x.ownersOf = x.owners
	}
	r.Descriptors, r.OwnersOf = x.descriptors, x.ownersOf
	x.addAddress("ip")
	x.addAddress("client")
	agree := true
	for i := range x.descriptors {
		d := &x.descriptors[i]
		for _, a := range d.Attributes {
			if earlier := find(r.Attributes, a.Name); earlier == nil {
				r.Attributes = append(r.Attributes, a)
			} else if earlier.Value != a.Value {
				agree = false
			}
		}
		if d.Hits != *r.Cost && r.CostOf == nil {
			r.CostOf = x.costOf
		}
	}
	// The last of a repeated name counts, so no entry can change the domain.
	domain := rules.Attribute{Name: "domain", Value: x.domain}
	if agree {
		r.Attributes = append(r.Attributes, domain)
		return
	}
	// Each descriptor sees its own values, and the others' for the keys that it lacks.
	r.Views = slices.Grow(r.Views, len(x.descriptors))[:len(x.descriptors)]
	for i, view := range r.Views {
		r.Views[i] = append(append(append(view[:0], r.Attributes...), x.descriptors[i].Attributes...), domain)
	}
}

// addAddress gives Envoy's remote_address one of Weir's names for it, unless an entry has that name.
func (c *call) addAddress(name string) {
	for i := range c.descriptors {
		if has(&c.descriptors[i], name) {
			return
		}
	}
	for i := range c.descriptors {
		d := &c.descriptors[i]
		if address := find(d.Attributes, "remote_address"); address != nil {
			d.Attributes = append(d.Attributes, rules.Attribute{Name: name, Value: address.Value})
		}
	}
}

// owners returns a bit for each descriptor that a counter belongs to. If its rule names none,
// they are those with the most attributes that the rule reads and, of them, the fewest entries.
func (x *exchange) owners(m *rules.Match) (owners uint64) {
	if len(x.descriptors) == 1 {
		return 1
	} else if m.Rule.Descriptor != nil {
		return m.Views
	}
	names, best := x.reads.of(x.decision.Set, m.Rule), 0
	for i := range x.descriptors {
		if m.Views != 0 && m.Views>>i&1 == 0 {
			continue
		}
		d, fit := &x.descriptors[i], 0
		for _, name := range names {
			if has(d, name) {
				fit += MaxEntries + 1
			}
		}
		if fit = max(fit-len(d.Keys), 0); fit > best {
			owners, best = 0, fit
		}
		if fit == best {
			owners |= 1 << i
		}
	}
	return owners
}

// costOf charges a counter once, however many descriptors it belongs to.
func (x *exchange) costOf(m *rules.Match) (cost int64) {
	for owners := x.owners(m); owners != 0; owners &= owners - 1 {
		cost = max(cost, x.descriptors[bits.TrailingZeros64(owners)].Hits)
	}
	return cost
}

// reads remembers the attributes that each rule of the latest set reads.
type reads struct{ latest atomic.Pointer[setReads] }

type setReads struct {
	set    *rules.Set
	byRule sync.Map
}

func (r *reads) of(set *rules.Set, rule *rules.Rule) []string {
	latest := r.latest.Load()
	if latest == nil || latest.set != set {
		latest = &setReads{set: set}
		r.latest.Store(latest)
	}
	if names, known := latest.byRule.Load(rule); known {
		return names.([]string)
	}
	names, _ := rule.Attributes()
	latest.byRule.Store(rule, names)
	return names
}
