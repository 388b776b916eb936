package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Temporary is an override that is kept outside the rules. Its JSON is its stored form.
type Temporary struct {
	Rule  string              `json:"rule"`
	Match map[string][]string `json:"match"` // "" alone stands for a request without the attribute
	Rate  string              `json:"rate,omitempty"`
	Burst *int64              `json:"burst,omitempty"`
	Limit *int64              `json:"limit,omitempty"`
	Until time.Time           `json:"until"`

	// ID follows from all the rest, so a call can be repeated, and a twin in the rules has the same. Seal sets it.
	ID string `json:"-"`
}

// Seal sets the ID, and returns the stored form.
func (t *Temporary) Seal() string {
	text, _ := json.Marshal(t) // only a year past 9999 fails, which nothing parses
	t.ID = idOf(text)
	return string(text)
}

// OpenTemporary reads what Seal gave.
func OpenTemporary(text string) (*Temporary, error) {
	t := &Temporary{ID: idOf([]byte(text))}
	return t, json.Unmarshal([]byte(text), t)
}

func idOf(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// ReadTemporary reads an override as a rule file has it. Whether it suits the rule, Overriding tells. The error is always Faults.
func ReadTemporary(rule string, n *Node) (*Temporary, error) {
	c, t := new(compiler), &Temporary{Rule: rule, Match: map[string][]string{}}
	o := c.object(&Field{Name: "an override", Line: n.Line, Value: n}, overrideFields...)
	for _, condition := range c.byAttribute(o["match"], conditionsMend) {
		values := []string{}
		for _, item := range c.list(condition, conditionsMend) {
			if c.has(item, Scalar, conditionsMend) {
				values = append(values, item.Value.Text)
			}
		}
		t.Match[condition.Name] = values
	}
	if _, valid := c.rate(o["rate"]); valid {
		t.Rate = strings.TrimSpace(o["rate"].Value.Text)
	}
	t.Burst, t.Limit = c.optionalCount(o["burst"]), c.optionalCount(o["limit"])
	t.Until, _ = read(c, o["until"], untilMend, ParseTime)
	if t.Until = t.Until.UTC(); t.Until.Year() > 9999 {
		c.wrong(o["until"], "is past the year 9999", untilMend)
	}
	if len(c.faults) > 0 {
		return nil, c.faults
	}
	t.Seal()
	return t, nil
}

// Node is the override as a rule file has it.
func (t *Temporary) Node() *Node {
	match := &Node{Kind: Map}
	for _, name := range slices.Sorted(maps.Keys(t.Match)) {
		values := &Node{Kind: List}
		for _, text := range t.Match[name] {
			values.Items = append(values.Items, scalar(text))
		}
		if len(values.Items) == 1 {
			values = values.Items[0]
		}
		match.Fields = append(match.Fields, Field{Name: name, Value: values})
	}
	fields := append([]Field{{Name: "match", Value: match}}, Numbers{t.Rate, t.Burst, t.Limit}.fields()...)
	return &Node{Kind: Map, Fields: append(fields, Field{Name: "until", Value: scalar(t.Until.Format(time.RFC3339Nano))})}
}

// Overriding returns a copy of the set in which these come, in their order, before each rule's own overrides.
// Those that do not suit their rule are left out, and unfit says why.
func (s *Set) Overriding(list []*Temporary) (_ *Set, unfit map[*Temporary]string) {
	if len(list) == 0 {
		return s, nil
	}
	wider := *s
	wider.written, wider.Rules, wider.byName = s.Written(), slices.Clone(s.Rules), maps.Clone(s.byName)
	wider.slots.byName, wider.slots.names, wider.slots.forms = maps.Clone(s.slots.byName), slices.Clip(s.slots.names), slices.Clip(s.slots.forms)
	wider.slots.asSent = maps.Clone(s.slots.asSent)
	c, unfit, added := &compiler{set: &wider}, map[*Temporary]string{}, map[*Rule][]entry{}
	for _, t := range list {
		r := wider.Renamed(t.Rule)
		if r == nil || r.Base == nil {
			unfit[t] = fmt.Sprintf("no rule named %s counts requests", quote(t.Rule))
			continue
		}
		if r.set != &wider {
			r = new(*r)
			r.set, r.Overrides, wider.Rules[r.Index], wider.byName[r.Name] = &wider, slices.Clip(r.Overrides), r, r
		}
		c.faults, c.asSent = nil, r.Descriptor != nil
		o := c.temporary(r, t)
		if len(c.faults) > 0 {
			unfit[t] = c.faults[0].Message + "; " + c.faults[0].Mend
			continue
		}
		c.coverHead(&o.match)
		o.Tier.ID = t.ID
		c.noteAccount(&o.match)
		r.finishOverride(o)
		added[r], r.Overrides = append(added[r], entry{id: int32(len(r.Overrides)), unused: o.match.all}), append(r.Overrides, o)
	}
	for r, entries := range added {
		r.temporary = newIndex(entries)
	}
	if len(wider.slots.names) > len(s.slots.names) { // accounts may give these attributes too
		wider.accounts.serial = serials.Add(1)
	}
	return &wider, unfit
}

func (c *compiler) temporary(r *Rule, t *Temporary) *Override {
	present, absent := *t, []slot(nil)
	present.Match = make(map[string][]string, len(t.Match))
	for name, values := range t.Match {
		if slices.Equal(values, []string{""}) {
			absent = append(absent, c.slot(name))
		} else {
			present.Match[name] = values
		}
	}
	o := c.override(&draft{Rule: r}, present.Node(), len(r.Overrides)+1)
	o.absent = absent
	return o
}

// Written returns the set as its text has it, without the blocks and overrides that are kept beside it.
func (s *Set) Written() *Set { return cmp.Or(s.written, s) }

// Undecided follows Counter. It returns the attributes that were not given, and could have chosen other numbers.
func (m *Matches) Undecided(now int64) (names []string) {
	chosen := m.List[0]
	overrides := chosen.Rule.Overrides
	if first := slices.IndexFunc(overrides, func(o *Override) bool { return o.Tier.ID != "" }); first > 0 {
		overrides = slices.Concat(overrides[first:], overrides[:first])
	}
	for _, o := range overrides {
		if o.Tier == chosen.Tier || o.Tier.ID == "" && chosen.Tier.OfAccount() {
			break
		}
		known, possible := len(names), !o.expired(now) && o.lacksAbsent(m)
		for _, c := range o.match.all {
			name := m.set.slots.names[c.slot]
			if m.values[c.slot].compared != "" || slices.ContainsFunc(m.given, func(a Attribute) bool { return strings.EqualFold(a.Name, name) }) {
				possible = possible && c.fit(m) != nil
			} else if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		if !possible {
			names = names[:known]
		}
	}
	slices.Sort(names)
	return names
}
