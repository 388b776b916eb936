package rules

import (
	"iter"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
)

// Match is a rule that applies to a request.
type Match struct {
	Rule  *Rule
	Tier  *Tier        // nil for block and exempt
	Limit *meter.Limit // nil for block and exempt
	Views uint64       // set by MatchViews and MatchDescriptors: bit i says that view or descriptor i led to this counter

	key int // where its key's values start in Matches.keys
}

// Matches is the result of matching a request, and the memory to match the next one
// in. The zero value is ready. Strings that it returns share memory with it or with
// the request: clone one to keep it past the next use of either.
type Matches struct {
	List []Match
	accountsFound

	set     *Set
	given   []Attribute
	values  []value // by slot
	present []slot  // the slots that were filled
	keys    []string
	scratch
	rules, overrides  []int32
	fitting, followed []int32 // ids of patterns: one condition's, and those of each level of an index
}

// Match finds the rules that apply to a request, in file order, leaving out those that
// are off. Attributes are raw: a name in any case, an empty value for an absent one,
// and the last of a repeated name counts. now is in Unix microseconds.
func (s *Set) Match(m *Matches, attributes []Attribute, now int64) {
	m.load(s, attributes)
	s.addMatches(m, now)
}

func (s *Set) addMatches(m *Matches, now int64) {
	m.applyAccounts(now)
	given := len(m.present)
	for _, i := range s.index.candidates(&m.rules, m) {
		if r := s.Rules[i]; r.applies(m) {
			m.add(r, now)
		}
		m.forget(given) // one rule's path params are not the next one's
	}
	if s.blocked != nil && s.blocked.applies(m, now) {
		m.add(s.blocked.rule, now)
	}
	if m.accountBlocked() {
		m.add(s.accounts.rule, now)
	}
}

// Counter is Match for this rule alone, whether or not its conditions hold: m.List[0]
// is the counter that the attributes name, at the tier that they select.
func (r *Rule) Counter(m *Matches, attributes []Attribute, now int64) {
	m.load(r.set, r.withFixed(attributes))
	m.applyAccounts(now)
	if len(r.match.all) > 0 {
		first := conditions{all: r.match.all[:1]}
		first.hold(m) // for the params, if a path was given
	}
	m.add(r, now)
}

func (m *Matches) load(s *Set, attributes []Attribute) {
	m.forget(0)
	if len(m.values) < len(s.slots.forms) {
		m.values = make([]value, len(s.slots.forms))
	}
	m.set, m.List, m.keys = s, m.List[:0], m.keys[:0]
	m.Unread, m.Unsure = m.Unread[:0], false
	m.reset()
	m.fill(attributes)
}

func (m *Matches) fill(attributes []Attribute) {
	m.given = attributes
	for i := range attributes {
		a := &attributes[i]
		if at, read := m.set.slots.find(a.Name, &m.scratch); read {
			m.put(at, a.Value)
		}
	}
}

func (m *Matches) put(at slot, raw string) {
	m.present = append(m.present, at)
	if f := m.set.slots.forms[at]; f == plainForm {
		m.values[at] = value{raw, raw}
	} else {
		m.values[at] = m.normalise(f, raw)
		if twins := m.set.slots.asSent; twins != nil {
			if twin, has := twins[at]; has {
				m.put(twin, raw)
			}
		}
	}
}

// forget empties all but the first n slots that were filled.
func (m *Matches) forget(n int) {
	for _, at := range m.present[n:] {
		m.values[at] = value{}
	}
	m.present = m.present[:n]
}

// applies reports whether the rule's conditions hold. An exemption or an unless does not count if it rests on
// a path that the backend may read otherwise than Weir does, or on an attribute that an unread account might replace.
func (r *Rule) applies(m *Matches) bool {
	switch {
	case m.spelling != plain && r.Action == Exempt && r.readsPath():
		return false
	case m.doubt && r.Action == Exempt && r.DependsOnAccount():
		return false
	case !r.match.hold(m):
		return false
	}
	for i := range r.unless {
		if cs := &r.unless[i]; !cs.doubtful(m) && cs.hold(m) {
			return false
		}
	}
	return true
}

func (r *Rule) readsPath() bool {
	return r.match.readsPath || slices.ContainsFunc(r.unless, func(cs conditions) bool { return cs.readsPath })
}

func (cs *conditions) doubtful(m *Matches) bool {
	return m.spelling == disguised && cs.readsPath || m.doubt && cs.readsAccount
}

func (m *Matches) add(r *Rule, now int64) {
	match := Match{Rule: r, Tier: r.Base, key: len(m.keys)}
	for i := range r.keyParts {
		if part := &r.keyParts[i]; part.network || part.headAsGet {
			m.keys = append(m.keys, part.counted(m))
		} else {
			m.keys = append(m.keys, m.values[part.slot].counted)
		}
	}
	for i := range r.fairParts {
		m.keys = append(m.keys, r.fairParts[i].counted(m))
	}
	if own := m.accountTier(r); own != nil && r.Base != nil || len(r.Overrides) > 0 {
		match.Tier = r.tier(m, own, now)
	}
	if r.calendar != nil {
		match.Limit = r.calendar.limit(match.Tier, m, now)
	} else if match.Tier != nil {
		match.Limit = &match.Tier.limit
	}
	m.List = append(m.List, match)
}

// tier is the first of: a temporary override, the account's own, the rule's overrides, the rule's.
func (r *Rule) tier(m *Matches, own *Tier, now int64) *Tier {
	if r.temporary != nil {
		if t := r.firstOverride(r.temporary, m, now); t != nil {
			return t
		}
	}
	if own != nil {
		return own
	}
	if t := r.firstOverride(r.overrides, m, now); t != nil {
		return t
	}
	return r.Base
}

func (r *Rule) firstOverride(among *index, m *Matches, now int64) *Tier {
	for _, i := range among.candidates(&m.overrides, m) {
		o := r.Overrides[i]
		unearned := o.generous && o.match.doubtful(m)
		if !o.expired(now) && !unearned && o.lacksAbsent(m) && o.match.hold(m) {
			return o.Tier
		}
	}
	return nil
}

func (m *Matches) key(i int) []string {
	match := &m.List[i]
	return m.keys[match.key:][:len(match.Rule.keyParts)]
}

// AppendKey appends the names and values of List[i]'s key. Secrets are not hidden: see Set.Show.
func (m *Matches) AppendKey(dst []Attribute, i int) []Attribute {
	for j, text := range m.key(i) {
		dst = append(dst, Attribute{m.List[i].Rule.Key[j], text})
	}
	return dst
}

// Present yields the attributes that rules read and the request has, itself or from an account.
func (m *Matches) Present() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, at := range m.present {
			if m.values[at].counted != "" && !yield(m.set.slots.names[at]) {
				return
			}
		}
	}
}

// Value returns an attribute that the call gave, as it is counted, or "".
func (m *Matches) Value(name string) string {
	if at, read := m.set.slots.find(name, &m.scratch); read {
		return m.values[at].counted
	}
	name = m.fold(name)
	for _, a := range slices.Backward(m.given) {
		if m.fold(a.Name) == name {
			return m.normalise(m.set.formOf(name), a.Value).counted
		}
	}
	return ""
}

// AppendCaller is AppendKey with the attributes of the rule's fair too.
func (m *Matches) AppendCaller(dst []Attribute, i int) []Attribute {
	dst, rule := m.AppendKey(dst, i), m.List[i].Rule
	for j, text := range m.sharer(i) {
		if !rule.keyFixes(rule.Fair[j]) {
			dst = append(dst, Attribute{rule.Fair[j], text})
		}
	}
	return dst
}

func (m *Matches) sharer(i int) []string {
	match := &m.List[i]
	return m.keys[match.key+len(match.Rule.keyParts):][:len(match.Rule.fairParts)]
}
