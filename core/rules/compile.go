package rules

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weir-limiter/weir/core/release"
)

// MaxRules is the most rules that a set may hold.
const MaxRules = 10_000

const (
	formatVersion    = "1"
	maxAttributes    = 64 // in one key or one match: a check carries no more
	maxFaults        = 1000
	maxAttributeName = 128
	maxRouteName     = 1024
)

var (
	ruleName   = regexp.MustCompile(`^[a-z0-9._-]{1,128}$`)
	headerName = regexp.MustCompile("^[a-zA-Z0-9!#$%&'*+.^_`|~-]+$")
)

// Compile checks a rule file's tree and builds its Set. The error is always Faults.
func Compile(root *Node) (*Set, error) {
	s := &Set{byName: map[string]*Rule{}, slots: slots{byName: map[string]slot{}}}
	c := &compiler{set: s, zones: map[string]*time.Location{}}
	file := &Field{Name: "the file", Line: root.Line, Value: root}
	if c.has(file, Map, "start it with rules: and list the rules below that") {
		c.file(file)
	}
	if len(c.faults) > 0 {
		slices.SortStableFunc(c.faults, func(a, b Fault) int { return cmp.Compare(a.Line, b.Line) })
		return nil, c.faults
	}
	if c.secretPaths != nil {
		s.secretPaths = newCondition(source{}, c.secretPaths)
	}
	c.keepWarnings()
	s.buildIndexes()
	return s, nil
}

func (c *compiler) file(f *Field) {
	o := c.object(f, "version", "headers", "ignore_case", "secret", "accounts", "rules")
	read(c, o["version"], "write version: "+formatVersion+", or leave it out", func(text string) (string, error) {
		if text != formatVersion {
			return "", errors.New("is not a format that this Weir reads")
		}
		return text, nil
	})
	c.set.folded = c.attributeSet(o["ignore_case"])
	c.set.secret = c.attributeSet(o["secret"])
	c.headers(o["headers"])

	const mend = "list the rules under rules:, or write rules: [] for none"
	switch rules := o["rules"]; {
	case rules == nil:
		c.fault(f.Line, "the file has no rules list", mend)
	case !c.has(rules, List, mend):
	case len(rules.Value.Items) > MaxRules:
		c.fault(rules.Line, fmt.Sprintf("there are %d rules, and the most is %d", len(rules.Value.Items), MaxRules),
			"join rules that differ only in a value, with a list, a key or overrides")
	default:
		c.rules(rules.Value.Items)
		c.checkFormerNames()
		c.readReplaces()
	}
	if c.accounts(o["accounts"]); len(c.faults) == 0 {
		c.checkSet(o)
	}
}

func (c *compiler) rules(items []*Node) {
	lines := map[string]int{}
	for i, item := range items {
		r := &Rule{Index: i, Name: nameIn(item), set: c.set}
		c.rule = cmp.Or(r.Name, fmt.Sprintf("#%d", i+1))
		if first, taken := lines[c.rule]; taken {
			c.fault(item.Line, fmt.Sprintf("the rule on line %d has the same name", first), "rename one of them")
		} else {
			lines[c.rule] = item.Line
		}
		c.readRule(r, item)
		c.set.Rules, c.set.byName[r.Name] = append(c.set.Rules, r), r
	}
	c.asSent = false
}

// nameIn returns a rule's name if it has a valid one, for its faults to go by.
func nameIn(rule *Node) string {
	for _, f := range rule.Fields {
		// A name of dots alone could not stand in a URL.
		if name := f.Value.Text; f.Name == "name" && ruleName.MatchString(name) && strings.Trim(name, ".") != "" {
			return name
		}
	}
	return ""
}

func (c *compiler) headers(f *Field) {
	const mend = "write attribute: Header-Name, such as user: X-User-Id"
	for _, field := range c.byAttribute(f, mend) {
		name, _ := read(c, field, mend, func(text string) (string, error) {
			if !headerName.MatchString(text) {
				return "", errors.New("is not a header's name")
			}
			return text, nil
		})
		c.set.Headers = append(c.set.Headers, Header{Attribute: field.Name, Name: name})
		if soundsSecret(folded(name)) || c.set.IsSecret(field.Name) { // under either name
			c.set.secret[field.Name], c.set.secret[folded(name)] = true, true
		}
	}
}

// byAttribute returns the fields of a map from attribute names, with those in normal form.
func (c *compiler) byAttribute(f *Field, mend string) []*Field {
	if !c.has(f, Map, mend) {
		return nil
	}
	var fields []*Field
	names := make([]*Field, len(f.Value.Fields))
	for i, field := range f.Value.Fields {
		names[i] = &Field{Name: f.Name, Line: field.Line, Value: &Node{Kind: Scalar, Line: field.Line, Text: field.Name}}
	}
	for i, name := range c.attributeNames(names, maxAttributes) {
		if name != "" {
			fields = append(fields, &Field{Name: name, Line: names[i].Line, Value: f.Value.Fields[i].Value})
		}
	}
	return fields
}

const attributesMend = "list attribute names, such as [user, path]"

func (c *compiler) attributeSet(f *Field) map[string]bool {
	set := map[string]bool{}
	for _, name := range c.attributeNames(c.list(f, attributesMend), MaxRules) {
		set[name] = true
	}
	return set
}

// attributeNames reads distinct attribute names, giving "" for each that is faulty.
func (c *compiler) attributeNames(items []*Field, most int) []string {
	if len(items) > most {
		c.fault(items[most].Line, fmt.Sprintf("%s has more than %d attributes", items[most].Name, most), "remove some")
		return nil
	}
	var names []string
	seen := map[string]bool{}
	for _, item := range items {
		name, ok := read(c, item, attributesMend, parseAttributeName)
		if ok && seen[name] {
			c.wrong(item, "is given twice", "keep one: attribute names ignore letter case")
			name = ""
		}
		if c.checkName(item, name); isRouteName(name) && c.set != nil && !c.asSent {
			c.set.uses("an attribute named after a route", release.Third)
		}
		seen[name] = true
		names = append(names, name)
	}
	return names
}

func parseAttributeName(text string) (string, error) {
	unusual := len(text) > maxAttributeName || strings.Contains(text, "*")
	if text == "" || unusual && !isRouteName(text) || strings.ContainsAny(text, ",{}[]") || strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New("is not a usable name")
	}
	if inCurlyQuotes(text) {
		return "", errors.New("is in curly quotes, which would be part of the name")
	}
	return folded(text), nil
}

// isRouteName finds a name that is too long or has a *, but is allowed: Envoy Gateway names a key after a route and its host.
func isRouteName(text string) bool {
	return strings.Count(text, "/") > 1 && len(text) <= maxRouteName && (len(text) > maxAttributeName || strings.Contains(text, "*"))
}

// inCurlyQuotes finds text that a word processor or a chat has quoted, and YAML takes for unquoted.
func inCurlyQuotes(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	last, _ := utf8.DecodeLastRuneInString(text)
	return strings.ContainsRune("“‘„", first) && strings.ContainsRune("”’“", last)
}

// slot returns an attribute's slot, and gives it one if it has none.
func (c *compiler) slot(name string) slot {
	if name == "" { // a faulty one
		return 0
	}
	at, known := c.set.slots.byName[name]
	if !known {
		at = c.set.slots.add(name, c.set.formOf(name))
	}
	if f := c.formOf(name); f != c.set.slots.forms[at] {
		return c.set.slots.twin(at, f)
	}
	return at
}

func (s *Set) buildIndexes() {
	var rules []entry
	byKeys := map[string][]entry{}
	for i, r := range s.Rules {
		if r.Mode != Off && r != s.accounts.rule {
			known := slices.DeleteFunc(slices.Clone(r.match.all), func(c *condition) bool { return c.segment == severalSegments })
			if e, keys := (entry{id: int32(i), unused: known}), string(appendKeys(nil, r.Descriptor)); keys == "" {
				rules = append(rules, e)
			} else {
				byKeys[keys] = append(byKeys[keys], e)
			}
		}
		overrides := make([]entry, len(r.Overrides))
		for j, o := range r.Overrides {
			overrides[j] = entry{id: int32(j), unused: o.match.all}
		}
		r.overrides = newIndex(overrides)
	}
	s.index = newIndex(rules)
	for keys, entries := range byKeys {
		s.byKeys = with(s.byKeys, keys, newIndex(entries))
	}
}
