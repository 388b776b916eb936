package rules

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Descriptor is one of the lists of entries that an Envoy call is made of.
type Descriptor struct {
	Domain     string
	Keys       []string    // as they were sent
	Attributes []Attribute // one for each key, named by EntryName, and then any that follow from those
	Limit      Rate        // its own, unless the Period is 0

	Hits, Refund int64 // what it spends, or gives back
	OwnHits      bool  // the amount is this descriptor's, not the call's
}

const (
	// MaxDescriptorKeys is the most that a rule's descriptor has.
	MaxDescriptorKeys = maxAttributes
	// sentLimitRule counts a descriptor's own limit where no rule's counter can. It is in no set, and its Index is below 0.
	sentLimitRule = "(descriptor-limit)"

	sentTier = -2 // the Index of the Tier of a descriptor's own limit
)

// EnvoyUnits are the periods of a descriptor's own limit, by their numbers in a call.
var EnvoyUnits = [...]time.Duration{0, time.Second, time.Minute, time.Hour, 24 * time.Hour, 30 * 24 * time.Hour, 365 * 24 * time.Hour, 7 * 24 * time.Hour}

// EntryName is the attribute that a key becomes after the earlier ones of its descriptor. A repeated
// key is numbered: generic_key, generic_key_2. The call's own domain counts as the first of that name.
func EntryName(earlier []string, key string) string {
	place := 1
	if len(key) == len("domain") && strings.EqualFold(key, "domain") {
		place++
	}
	for _, other := range earlier {
		if strings.EqualFold(other, key) {
			place++
		}
	}
	if place == 1 {
		return key
	}
	return key + "_" + strconv.Itoa(place)
}

// DescriptorOf makes the descriptor that has these keys from a request's attributes. It is whole if none has an empty value.
func DescriptorOf(keys []string, attributes []Attribute) (d Descriptor, whole bool) {
	valueOf := func(name string) string {
		for _, a := range slices.Backward(attributes) {
			if strings.EqualFold(a.Name, name) {
				return a.Value
			}
		}
		return ""
	}
	d, whole = Descriptor{Domain: valueOf("domain"), Keys: keys}, true
	for i, key := range keys {
		name := EntryName(keys[:i], key)
		d.Attributes = append(d.Attributes, Attribute{name, valueOf(name)})
		whole = whole && d.Attributes[i].Value != ""
	}
	return d, whole
}

// HasDescriptors reports whether some rule that is not off has a descriptor.
func (s *Set) HasDescriptors() bool { return len(s.byKeys) > 0 }

// MatchDescriptors is MatchViews for an Envoy call. A rule with a descriptor sees each that has its keys,
// and nothing else. The other rules see the views or, if there are none, the attributes.
func (s *Set) MatchDescriptors(m *Matches, descriptors []Descriptor, attributes []Attribute, views [][]Attribute, now int64) {
	m.load(s, nil)
	for i := range descriptors {
		if d := &descriptors[i]; s.HasDescriptors() || d.Limit.Period > 0 {
			known := len(m.List)
			s.addDescribed(m, d, now)
			m.merge(known, 1<<i)
		}
	}
	if len(m.List) > 1 {
		m.dropReplaced()
		m.joinShared()
	}
	switch {
	case len(views) > 0:
		s.addViews(m, views, now)
	case len(m.List) > 0:
		s.addView(m, attributes, 0, now)
	default:
		m.refill(attributes)
		s.addMatches(m, now)
	}
}

func (s *Set) addDescribed(m *Matches, d *Descriptor, now int64) {
	known, start := len(m.List), len(m.buf)
	m.buf = appendKeys(m.buf, d.Keys)
	among := s.byKeys[m.since(start)]
	if m.buf = m.buf[:start]; among != nil {
		m.refill(d.Attributes)
		if at, read := s.slots.byName["domain"]; read {
			m.put(at, d.Domain)
		}
		m.applyAccounts(now)
		for _, i := range among.candidates(&m.rules, m) {
			if r := s.Rules[i]; r.applies(m) {
				m.add(r, now)
			}
		}
	}
	exempts := func(found Match) bool { return found.Rule.Action == Exempt && found.Rule.Mode == Enforce }
	if d.Limit.Period > 0 {
		m.useSentLimit(known, d, now)
	} else if slices.ContainsFunc(m.List[known:], exempts) {
		m.dropFrom(known, func(found Match) bool { return found.Tier != nil })
	}
}

// appendKeys spells a list of keys as no other list is spelled.
func appendKeys(dst []byte, keys []string) []byte { return AppendIdentity(dst, nil, keys) }

func (m *Matches) dropFrom(first int, drop func(Match) bool) {
	m.List = m.List[:first+len(slices.DeleteFunc(m.List[first:], drop))]
}

// dropReplaced goes by all the rules that matched, so one that is replaced still replaces others.
// A descriptor's own limit has no part in this, whichever rule's counter it uses.
func (m *Matches) dropReplaced() {
	var room [16]int
	replaced := room[:0]
	sent := func(found Match) bool { return found.Tier != nil && found.Tier.Index == sentTier }
	for _, found := range m.List {
		if !sent(found) {
			replaced = append(replaced, found.Rule.replaces...)
		}
	}
	if len(replaced) > 0 {
		slices.Sort(replaced)
		m.dropFrom(0, func(found Match) bool {
			_, is := slices.BinarySearch(replaced, found.Rule.Index)
			return is && !sent(found)
		})
	}
}

// joinShared leaves one match for a counter that several rules have led to, so that it is charged once.
// That is the strictest, which refuses whatever the others would.
func (m *Matches) joinShared() {
	joined := false
	for i := range m.List {
		a := &m.List[i]
		for j := 0; j < i && a.Rule.CountsAs != nil && a.Views != 0; j++ {
			b := &m.List[j]
			if b.Rule == a.Rule || b.Rule.CountsAs == nil || b.Views == 0 || !m.sameCounter(i, j) {
				continue
			}
			if joined = true; a.strictness() > b.strictness() {
				a.Views, b.Views = a.Views|b.Views, 0
			} else {
				a.Views, b.Views = 0, a.Views|b.Views
			}
		}
	}
	if joined {
		m.dropFrom(0, func(found Match) bool { return found.Views == 0 })
	}
}

func (found *Match) strictness() int64 {
	if found.Rule.Mode != Enforce {
		return math.MinInt64
	}
	return -found.Limit.Size
}

// useSentLimit puts a descriptor's own limit in place of those that it has matched, from List[first] on. Blocks
// and meters stay. It takes over a counter of the same window, so that a change of limit keeps what was spent.
func (m *Matches) useSentLimit(first int, d *Descriptor, now int64) {
	i := slices.IndexFunc(m.List[first:], func(found Match) bool { return found.Rule.canCount(d.Limit) })
	var sent Match
	if i < 0 {
		sent = m.counterOf(d)
	} else if sent = m.List[first+i]; sent.Tier.ID == "" { // an operator's temporary override still wins
		r, tier := sent.Rule, &Tier{Index: sentTier, Rate: sent.Tier.Rate, Size: d.Limit.Count}
		tier.Rate.Count = tier.Size
		tier.finish(r, "")
		if tier.family, sent.Tier, sent.Limit = sent.Tier.family, tier, &tier.limit; r.calendar != nil {
			sent.Limit = r.calendar.limit(tier, m, now)
		}
	}
	m.dropFrom(first, func(found Match) bool { return found.Rule.Action != Block && found.Rule.Mode != Meter })
	m.List = append(m.List, sent)
}

// canCount reports whether the rule keeps a counter of that window for each descriptor by itself.
func (r *Rule) canCount(limit Rate) bool {
	if r.Algorithm != FixedWindow || r.Mode != Enforce || r.Unit != "" || r.Cost > 1 || r.Base.Rate.Period != limit.Period || limit.Count == 0 {
		return false
	}
	return !slices.ContainsFunc(r.entries, func(name string) bool { return !r.keyFixes(name) && r.onlyValue(name) == nil })
}

// onlyValue returns the one value that the rule's match lets an attribute have, or nil. A saved secret's is a digest.
func (r *Rule) onlyValue(attribute string) *pattern {
	for _, c := range r.match.all {
		if r.set.slots.names[c.slot] == attribute && len(c.patterns) == 1 && (c.patterns[0].isExact() || c.patterns[0].sum != nil) {
			return &c.patterns[0]
		}
	}
	return nil
}

// counterOf makes a rule for one descriptor's own limit, on the counter that an imported rule of that window
// has too. Observers may keep a rule's names, so those are copies.
func (m *Matches) counterOf(d *Descriptor) Match {
	r := &Rule{Name: sentLimitRule, Index: -1, Algorithm: FixedWindow, Action: Limit, Mode: Enforce, Cost: 1, CountsAs: []string{strings.Clone(d.Domain)}, set: m.set}
	r.Base, r.Descriptor = &Tier{Rate: d.Limit, Size: d.Limit.Count}, []string{}
	r.Fallback = r.usualFallback()
	found := Match{Rule: r, Tier: r.Base, Limit: &r.Base.limit, key: len(m.keys)}
	for i, a := range d.Attributes[:len(d.Keys)] {
		r.Descriptor, r.Key = append(r.Descriptor, strings.Clone(d.Keys[i])), append(r.Key, strings.Clone(folded(a.Name)))
		m.keys = append(m.keys, a.Value)
	}
	r.keyParts = make([]keyPart, len(r.Key))
	r.Base.finish(r, "")
	return found
}

// SentCounters lists in m the counters that a limit of its own would give the rule's descriptor, with
// these values. It lists none if the rule has no descriptor, or the values do not name one.
func (r *Rule) SentCounters(m *Matches, attributes []Attribute) {
	if m.load(r.set, nil); r.Descriptor == nil {
		return
	}
	if d, whole := DescriptorOf(r.Descriptor, r.withFixed(attributes)); whole {
		for _, period := range EnvoyUnits[1:] {
			d.Limit = Rate{Count: 1, Period: period}
			m.List = append(m.List, m.counterOf(&d))
		}
	}
}

// withFixed puts the values that a descriptor rule's match spells out before the attributes, so that a look-up need not give them.
func (r *Rule) withFixed(attributes []Attribute) []Attribute {
	if r.Descriptor == nil {
		return attributes
	}
	var fixed []Attribute
	for _, name := range append([]string{"domain"}, r.entries...) {
		if only := r.onlyValue(name); only != nil && only.isExact() {
			fixed = append(fixed, Attribute{name, only.parts[0]})
		}
	}
	return append(fixed, attributes...)
}

// Descriptors returns the lists of keys that the rules have, each once, and the domain that they all name, or "".
func (s *Set) Descriptors() (lists [][]string, domain string) {
	listed, domains := map[string]bool{}, map[string]bool{}
	for _, r := range s.Rules {
		if r.Descriptor == nil || r.Mode == Off {
			continue
		}
		if keys := string(appendKeys(nil, r.Descriptor)); !listed[keys] {
			listed[keys], lists = true, append(lists, r.Descriptor)
		}
		if named := r.onlyValue("domain"); named != nil && named.isExact() {
			domain = named.parts[0]
			domains[domain] = true
		}
	}
	if len(domains) > 1 {
		domain = ""
	}
	return lists, domain
}
