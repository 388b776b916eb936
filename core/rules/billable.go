package rules

import (
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/meter"
)

// Billable is what a request may owe, whatever its unread accounts turn out to say.
type Billable struct {
	Rules []*Rule
	// Views hold all that is needed to match those rules again, unless they read a Secret.
	Views  [][]Kept
	Secret bool
}

// Kept is an attribute that may be written down.
type Kept struct {
	Name   string `json:"name"`
	Value  []byte `json:"value"`
	Digest bool   `json:"digest,omitempty"` // the Value is that of a secret, and only finds its account
}

// Billable finds the billed rules that could apply to a request. An account can give any rule a
// limit, so all of them depend on it.
func (s *Set) Billable(views [][]Attribute, descriptors []Descriptor, record bool) (b Billable) {
	m := new(Matches)
	var read []string
	for _, r := range s.Rules {
		billed := r.Bills() || r.mayHoldCredit(record)
		if !billed && (r.Action != Exempt || !r.DependsOnAccount()) || r.Mode == Off {
			continue
		}
		if r.Descriptor != nil && !slices.ContainsFunc(descriptors, func(d Descriptor) bool { return slices.Equal(d.Keys, r.Descriptor) }) {
			continue
		}
		if slices.ContainsFunc(views, func(view []Attribute) bool { m.load(s, view); return r.mayApply(m) }) {
			names, _ := r.Attributes()
			if read = append(read, names...); billed {
				b.Rules = append(b.Rules, r)
			}
		}
	}
	if len(b.Rules) == 0 {
		return b
	}
	views = withoutQueries(views)
	for _, view := range views {
		var kept []Kept
		m.load(s, view)
		for _, a := range slices.Backward(view) { // the last of a repeated name counts
			at, known := s.slots.find(a.Name, &m.scratch)
			if !known || slices.ContainsFunc(kept, func(k Kept) bool { return k.Name == s.slots.names[at] }) {
				continue
			}
			name, counted := s.slots.names[at], m.values[at].counted
			isRead, secret := slices.Contains(read, name), s.HidesHolder(name, counted) || m.Show(Attribute{name, counted}, views) != counted
			switch {
			case !isRead && !slices.Contains(s.accounts.names, name):
			case secret:
				b.Secret = b.Secret || isRead
				kept = append(kept, Kept{name, []byte(HolderOf(name, counted).Digest()), true})
			default:
				kept = append(kept, Kept{name, []byte(a.Value), false})
			}
		}
		slices.SortFunc(kept, func(x, y Kept) int { return strings.Compare(x.Name, y.Name) })
		b.Views = append(b.Views, kept)
	}
	return b
}

// withoutQueries drops the part of a path that no rule reads, and that may hold a secret.
func withoutQueries(views [][]Attribute) (cut [][]Attribute) {
	for _, view := range views {
		view = slices.Clone(view)
		for i := range view {
			if a := &view[i]; strings.EqualFold(a.Name, "path") {
				a.Value, _, _ = strings.Cut(a.Value, "?")
			}
		}
		cut = append(cut, view)
	}
	return cut
}

// Bills reports whether the rule keeps usage or a prepaid balance.
func (r *Rule) Bills() bool {
	return r.MayPrepay() && r.Base != nil &&
		(r.Usage != nil || r.Base.Size == 0 || slices.ContainsFunc(r.Overrides, func(o *Override) bool { return o.Tier.Size == 0 }))
}

// MayPrepay reports whether a limit of 0 is a prepaid balance. On a counter that rules share, it is a limit like any other.
func (r *Rule) MayPrepay() bool { return r.Algorithm == FixedWindow && r.CountsAs == nil }

// mayHoldCredit reports whether it is a customer's quota or, for recorded work, which goes past any limit, anyone's.
func (r *Rule) mayHoldCredit(record bool) bool {
	return r.Algorithm == FixedWindow && r.Base != nil && r.Base.Rate.Period >= time.Hour && (record || slices.ContainsFunc(r.set.accounts.names, r.keyFixes))
}

// mayApply looks only at the conditions in which no account has a say.
func (r *Rule) mayApply(m *Matches) bool {
	fails := func(c *condition) bool { return !r.set.accountMayGive(c.slot) && c.fit(m) == nil }
	spares := func(cs conditions) bool { return !cs.readsAccount && !cs.doubtful(m) && cs.hold(m) }
	return !slices.ContainsFunc(r.match.all, fails) && !slices.ContainsFunc(r.unless, spares)
}

// Grain is a span, in microseconds, on whose multiples all the rule's windows begin.
func (r *Rule) Grain() int64 {
	const quarter = 15 * time.Minute // every zone's offset is a multiple
	if c := r.calendar; c == nil && r.Base.Rate.Period%quarter == 0 || c != nil && c.span != 0 {
		return quarter.Microseconds()
	}
	return time.Second.Microseconds()
}

// Bill marks a limit of this rule as one that keeps usage, or has only credits.
func (r *Rule) Bill(l *meter.Limit) {
	if r.Algorithm != FixedWindow || !l.IsFixedWindow() { // a ticket's may be from before an edit
		return
	}
	if l.Prepaid = l.Size == 0 && r.Mode != Meter && r.MayPrepay(); r.Usage != nil {
		l.Retain = r.Usage.Keep.Microseconds()
	}
}
