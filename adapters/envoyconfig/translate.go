package envoyconfig

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/rules"
)

// Envoy ratelimit walks down its tree and never back. At each level an entry takes the exact value, or else
// the first wildcard that fits, or else the key with no value. In Weir every matching rule applies, so each
// limit becomes a rule whose unless lists the values that would have turned the walk elsewhere. A value that only
// changes its default's number becomes an override instead, which people can add and delete in one place.
//
// Its counter belongs to the domain, the entries and the unit, whichever limit matched. So each rule counts as its
// domain, with every entry in its key. A wildcard with share_threshold stands in for its entry's value, in counts_as.

// maxValues bounds the values and names in all rules, since each repeats those of the levels above it.
const maxValues = 1_000_000

type rule struct {
	from           *node
	name, fullName string
	descriptor     []string
	match, unless  []condition
	key, countsAs  []string
	replaces       []*rule
	overrides      []override
}

type override struct {
	match condition
	count int64
}

type condition struct {
	attribute string
	values    []string
}

// step is a descriptor on the way down, and the values that its siblings take from it.
type step struct {
	*node
	taken    []string
	adjusted []*node // the siblings that are its overrides
}

type translator struct {
	problems
	rules  []*rule
	byName map[string]*rule
	values int
}

func (t *translator) addDomain(domain *node) {
	first := len(t.rules)
	t.walk(domain, nil)
	named := map[string][]*rule{}
	for _, r := range t.rules[first:] {
		if l := r.from.limit; l.period != "" {
			named[l.name] = append(named[l.name], r)
		}
	}
	for _, r := range t.rules[first:] {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(r.from.limit.replaces))) {
			if t.fits(r.from, len(named[name])) {
				r.replaces = append(r.replaces, named[name]...)
			}
		}
	}
}

func (t *translator) walk(domain *node, way []step) {
	parent := domain
	if len(way) > 0 {
		if parent = way[len(way)-1].node; parent.limit != nil {
			t.addRule(domain, way)
		}
	}
	byKey := map[string][]*node{}
	for _, n := range parent.below {
		byKey[n.key] = append(byKey[n.key], n)
	}
	adjusted, folded := map[*node][]*node{}, map[*node]bool{}
	for key, siblings := range byKey {
		usual, overrides := overridesAmong(siblings)
		for _, n := range overrides {
			folded[n] = true
		}
		adjusted[usual], byKey[key] = overrides, slices.DeleteFunc(siblings, func(n *node) bool { return folded[n] })
	}
	for _, n := range parent.below {
		t.checkSpelling(n, byKey)
		if !n.hasLimits() || !t.fits(n, 1) || folded[n] {
			continue
		}
		if taken, reached := n.takenBy(byKey[n.key]); reached && t.fits(n, len(taken)) {
			t.walk(domain, append(way, step{n, taken, adjusted[n]}))
		}
	}
}

// overridesAmong returns the descriptor with no value, and the exact ones that differ from it only by their number.
func overridesAmong(siblings []*node) (usual *node, overrides []*node) {
	var wildcards []string
	for _, n := range siblings {
		if n.value == "" {
			usual = n
		} else if n.isWildcard() {
			wildcards = append(wildcards, n.value)
		}
	}
	if usual == nil || !usual.isPlain() {
		return nil, nil
	}
	for _, n := range siblings {
		if n != usual && !n.isWildcard() && n.isPlain() && n.limit.period == usual.limit.period && n.shadow == usual.shadow &&
			!slices.ContainsFunc(wildcards, func(w string) bool { return fitsWildcard(w, n.value) }) {
			overrides = append(overrides, n)
		}
	}
	return usual, overrides
}

// isPlain reports whether it is one limit above 0, which replaces none and cannot be replaced.
func (n *node) isPlain() bool {
	l := n.limit
	return l != nil && l.period != "" && l.count > 0 && l.name == "" && len(l.replaces) == 0 && len(n.below) == 0
}

// fits counts values, and says once that there are too many of those or of rules.
func (t *translator) fits(n *node, values int) bool {
	if t.values > maxValues {
		return false
	}
	if t.values += values; t.values > maxValues || len(t.rules) > rules.MaxRules {
		t.values = maxValues + 1
		t.add(n.at, "from here on the configs need more than a rule file's %d rules or %d values; keep limits for single customers in accounts", rules.MaxRules, maxValues)
	}
	return t.values <= maxValues
}

func (n *node) isWildcard() bool { return strings.Contains(n.value, "*") }

// takesAll is true of a key with no value, and of a value that is only stars.
func (n *node) takesAll() bool { return strings.Trim(n.value, "*") == "" }

func (n *node) hasLimits() bool {
	return n.limit != nil || slices.ContainsFunc(n.below, (*node).hasLimits)
}

// takenBy returns the values of the siblings that come before the node in a walk, and whether they leave it any.
func (n *node) takenBy(siblings []*node) (taken []string, reached bool) {
	if n.value != "" && !n.isWildcard() {
		return nil, true
	}
	passed := false
	for _, s := range siblings {
		switch {
		case s == n:
			passed = n.value != "" // a key with no value comes last, wherever it is written
		case s.value == "" || !mayOverlap(s.value, n.value):
		case !s.isWildcard():
			if n.value == "" || fitsWildcard(n.value, s.value) {
				taken = append(taken, literal(s.key, s.value))
			}
		case passed:
		case fitsWildcard(s.value, n.value):
			return nil, false
		default:
			taken = append(taken, s.value)
		}
	}
	return taken, true
}

// mayOverlap compares the text before the first stars.
func mayOverlap(a, b string) bool {
	a, _, _ = strings.Cut(a, "*")
	b, _, _ = strings.Cut(b, "*")
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

// fitsWildcard takes a star in the value as text. So if another wildcard fits, all that fit that one do too.
func fitsWildcard(wildcard, value string) bool {
	parts := strings.Split(wildcard, "*")
	rest, found := strings.CutPrefix(value, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if found {
			_, rest, found = strings.Cut(rest, part)
		}
	}
	return found && strings.HasSuffix(rest, parts[len(parts)-1])
}

// checkSpelling finds a key that a wildcard of a shorter key also catches, since Envoy ratelimit compares key_value as one text.
func (t *translator) checkSpelling(n *node, byKey map[string][]*node) {
	for i, letter := range n.key {
		if letter != '_' || n.value != "" && !n.isWildcard() {
			continue
		}
		for _, s := range byKey[n.key[:i]] {
			if s.isWildcard() && mayOverlap(s.value, n.key[i+1:]+"_"+n.value) {
				t.add(n.at, "Envoy ratelimit also gives entries of the key %q to the wildcard of %q at %s, and Weir never mixes keys; rename one of them", n.key, s.key, s.at)
				return
			}
		}
	}
}

func (t *translator) addRule(domain *node, way []step) {
	r := &rule{from: way[len(way)-1].node, match: []condition{{"domain", []string{literal("domain", domain.value)}}}, countsAs: []string{domain.value}}
	for _, s := range way {
		attribute := rules.EntryName(r.descriptor, s.key)
		r.descriptor = append(r.descriptor, s.key)
		switch {
		case s.takesAll():
		case s.isWildcard():
			r.match = append(r.match, condition{attribute, []string{s.value}})
		default:
			r.match = append(r.match, condition{attribute, []string{literal(s.key, s.value)}})
		}
		if s.shared {
			r.countsAs = append(r.countsAs, s.value)
		} else {
			r.key = append(r.key, attribute)
		}
		if len(s.taken) > 0 && t.fits(r.from, len(s.taken)) {
			r.unless = append(r.unless, condition{attribute, s.taken})
		}
	}
	for _, n := range way[len(way)-1].adjusted {
		r.overrides = append(r.overrides, override{condition{r.key[len(r.key)-1], []string{literal(n.key, n.value)}}, n.limit.count})
	}
	r.name, r.fullName = namesFor(domain, way)
	t.rules = append(t.rules, r)
}

// settleNames gives the full name to every rule whose short one another has too, so that their order does not matter.
func (t *translator) settleNames() {
	uses := map[string]int{rules.BlockRule: 1, rules.AccountBlockRule: 1}
	for _, r := range t.rules {
		uses[r.name]++
	}
	for _, r := range t.rules {
		if uses[r.name] > 1 {
			r.name = r.fullName
		}
		t.byName[r.name] = r
	}
}

// literal spells a value so that Weir compares it as it is, and a secret as its digest. Envoy sends a masked address only as a network's text, so that needs no care.
func literal(key, value string) string {
	_, notNetwork := netip.ParsePrefix(value)
	if notNetwork == nil && key != "masked_remote_address" || strings.HasPrefix(value, rules.DigestPrefix) || strings.ContainsAny(value, "*“‘„") ||
		new(rules.Set).IsSecret(key) {
		return rules.Digest(value)
	}
	return value
}

var (
	notInName = regexp.MustCompile(`[^a-z0-9_.]+`)
	blurred   = regexp.MustCompile(`[^a-z0-9_.*-]|^[-.]|--|[-.]$`) // what a name does not keep of a value
)

// namesFor takes the limit's own name, or spells the way to it. End users see names, so none holds a secret. Accounts
// and temporary overrides go by name, so one that another value could come to have is the full one, which ends in a hash.
func namesFor(domain *node, way []step) (name, full string) {
	const longest = 100
	parts, whole, enough := []string{domain.value}, []string{domain.value}, true
	for _, s := range way {
		whole, enough = append(whole, s.key, s.value), enough && (s.value == s.key || !blurred.MatchString(s.value))
		switch {
		case s.key == "generic_key" && s.value != "":
			parts = append(parts, s.value)
		case s.value == "" || s.value == s.key:
			parts = append(parts, s.key)
		case new(rules.Set).IsSecret(s.key):
			parts, enough = append(parts, s.key), false
		default:
			parts = append(parts, s.key+"-"+s.value)
		}
	}
	if own := way[len(way)-1].limit.name; own != "" {
		parts, enough = []string{own}, true
	}
	name = strings.Trim(notInName.ReplaceAllString(strings.ToLower(strings.ReplaceAll(strings.Join(parts, "."), "*", "-any")), "-"), "-.")
	sum := sha256.Sum256(rules.AppendIdentity(nil, nil, whole))
	if full = strings.TrimPrefix(fmt.Sprintf("%.*s-%x", longest, name, sum[:4]), "-"); !enough || name == "" || len(name) > longest {
		return full, full
	}
	return name, full
}
