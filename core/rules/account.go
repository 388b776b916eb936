package rules

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxAccountText   = 512 // bytes of a value
	maxAccountLimits = 64
	accountTier      = -1 // the Index of an account's Tier
)

// Account is what is on record for one value of an attribute.
type Account struct {
	Attributes map[string]string  `json:"attributes,omitempty"`
	Limits     map[string]Numbers `json:"limits,omitempty"` // by rule
	Blocked    bool               `json:"blocked,omitempty"`
}

// Numbers are an account's own for one rule, as an override has them.
type Numbers struct {
	Rate  string `json:"rate,omitempty"`
	Burst *int64 `json:"burst,omitempty"`
	Limit *int64 `json:"limit,omitempty"`
}

// Holder is whose account it is.
type Holder struct {
	Attribute string
	Sum       valueSum // of the value as it is counted
}

// HolderOf names the account of a value that is in normal form.
func HolderOf(attribute, counted string) Holder { return Holder{attribute, sumOf(counted)} }

// Digest spells the value without giving it away.
func (h Holder) Digest() string { return spellDigest(h.Sum) }

// Holder reads a value, or a digest of one. It also returns the value in normal form, unless
// that must not be kept or is not known. A fault never repeats the value.
func (s *Set) Holder(attribute, text string) (h Holder, value string, fault *Fault) {
	h.Attribute = attribute
	if strings.HasPrefix(text, DigestPrefix) {
		found, fault := digestPattern(text)
		if fault != nil {
			return h, "", &Fault{Message: "the value " + fault.Message, Mend: fault.Mend}
		}
		h.Sum = *found[0].sum
		return h, "", nil
	}
	value = s.Normal(attribute, text)
	secret := s.HidesHolder(attribute, value)
	switch problem := textProblem(value); {
	case value == "":
		return h, "", &Fault{Message: "the value is missing", Mend: "give the " + attribute + " whose account this is"}
	case IsFingerprint(value):
		return h, "", &Fault{Message: "the value is a fingerprint, which names no account", Mend: "give the " + attribute + " itself, or its whole digest"}
	case problem != "" && (!secret || len(value) <= maxAccountText):
		return h, "", &Fault{Message: "the value " + problem, Mend: textMend}
	case secret:
		return HolderOf(attribute, value), "", nil
	}
	return HolderOf(attribute, value), value, nil
}

// HidesHolder reports whether an account's value is a secret.
func (s *Set) HidesHolder(attribute, value string) bool {
	return s.Show(attribute, value) != value || s.isSecretAddress(attribute, value)
}

const textMend = "write it as requests carry it, in UTF-8"

func textProblem(text string) string {
	switch {
	case len(text) > maxAccountText:
		return fmt.Sprintf("is over %d bytes", maxAccountText)
	case !utf8.ValidString(text) || strings.ContainsRune(text, utf8.RuneError):
		return "is not UTF-8 text"
	case strings.ContainsFunc(text, unicode.IsControl):
		return "holds a control character"
	case strings.TrimSpace(text) != text:
		return "starts or ends with a space"
	}
	return ""
}

// Terms are an account as one set of rules applies it. They never change.
type Terms struct {
	serial  uint64 // of the set
	blocked bool
	values  []slotValue
	tiers   []ruleTier
}

type slotValue struct {
	slot slot
	value
}

type ruleTier struct {
	rule int
	tier *Tier
}

// For reports whether the terms were made for that set.
func (t *Terms) For(s *Set) bool { return t.serial == s.accounts.serial }

// Terms compiles an account of one of AccountAttributes. What has a fault is left out, and the
// rest holds: an edit of the rules may have made a part of it invalid.
func (s *Set) Terms(h Holder, a *Account) (*Terms, Faults) {
	t, c := &Terms{serial: s.accounts.serial, blocked: a.Blocked}, &compiler{set: s}
	if len(a.Attributes) > maxAttributes || len(a.Limits) > maxAccountLimits {
		c.fault(0, fmt.Sprintf("an account has at most %d attributes and %d limits", maxAttributes, maxAccountLimits), "remove some")
	}
	for _, name := range sortedKeys(a.Attributes) {
		text := a.Attributes[name]
		if at, read := s.slots.byName[name]; !read {
			c.mayGive(h.Attribute, name, asOneLine.Replace(text))
		} else if c.mayGive(h.Attribute, name, text) {
			c.checkExpected(at, text)
			t.values = append(t.values, slotValue{at, new(scratch).normalise(s.slots.forms[at], text)})
		}
	}
	for _, name := range sortedKeys(a.Limits) {
		if tier := c.accountTier(h, name, a.Limits[name]); tier == nil {
			continue
		} else if r := s.Renamed(name); r.Name == name { // it wins over one under a former name
			t.tiers = slices.Insert(t.tiers, 0, ruleTier{r.Index, tier})
		} else {
			t.tiers = append(t.tiers, ruleTier{r.Index, tier})
		}
	}
	return t, c.faults
}

func (c *compiler) mayGive(holder, name, text string) bool {
	order, before := c.set.accounts.names, len(c.faults)
	refuse := func(problem, mend string) { c.fault(0, "the attribute "+quote(name)+" "+problem, mend) }
	switch normal, err := parseAttributeName(name); {
	case err != nil || normal != name:
		refuse("is not a usable name", "write a name such as plan, in lower case")
	case describesRequest(name):
		refuse("describes a request, so no account can give it", "name it otherwise")
	case slices.Contains(order[:slices.Index(order, holder)+1], name):
		refuse("is looked up no later than "+holder+", so this account cannot give it", "remove it, or list "+holder+" before it in accounts:")
	case c.set.HidesHolder(name, text):
		refuse("is secret, so its value cannot be stored", "remove it, or name it otherwise")
	case textProblem(text) != "":
		refuse("has a value that "+textProblem(text), textMend)
	}
	return len(c.faults) == before
}

func (c *compiler) accountTier(h Holder, name string, n Numbers) *Tier {
	r, before := c.set.Renamed(name), len(c.faults)
	if c.rule = ""; r == nil {
		var names []string
		for _, other := range c.set.Rules[:min(len(c.set.Rules), 20)] {
			if other.Base != nil {
				names = append(names, other.Name)
			}
		}
		c.fault(0, "there is no rule "+quote(name)+" to give a limit for", suggest(name, names))
		return nil
	}
	if c.rule = name; r.Base == nil {
		c.fault(0, fmt.Sprintf("it has action: %s, which counts nothing", r.Action), "remove the account's limit")
		return nil
	}
	d, o := &draft{Rule: r}, object{}
	for _, f := range n.fields() {
		o[f.Name] = &f
	}
	c.forbidUnused(o, r.Algorithm)
	tier := c.tier(d, o, 0, accountTier)
	if tier == nil || len(c.faults) > before {
		return nil
	}
	// As with an override, a bucket that others may share is kept apart. Windows and slots follow the customer.
	var scope string
	if r.Algorithm.isBucket() && !r.keyFixes(h.Attribute) {
		scope = fmt.Sprintf("account %q %x", h.Attribute, h.Sum)
	}
	tier.finish(r, scope)
	return tier
}

// fields are the numbers as a rule file has them.
func (n Numbers) fields() (fields []Field) {
	add := func(name, text string) { fields = append(fields, Field{Name: name, Value: scalar(text)}) }
	if n.Rate != "" {
		add("rate", n.Rate)
	}
	if n.Burst != nil {
		add("burst", strconv.FormatInt(*n.Burst, 10))
	}
	if n.Limit != nil {
		add("limit", strconv.FormatInt(*n.Limit, 10))
	}
	return fields
}

// ReadAccount checks the shape of an account's tree. Set.Terms checks what it says.
// value is the text of its "value" field, if it has one.
func ReadAccount(root *Node) (a Account, value string, faults Faults) {
	c := new(compiler)
	// The last four are what the admin API adds, so that its answer can be edited and sent back.
	o := c.object(&Field{Name: "an account", Line: root.Line, Value: root}, "value", "attributes", "limits", "blocked", "attribute", "problems", "unread", "rules")
	maps.DeleteFunc(o, func(_ string, f *Field) bool { return f.Value.Kind == Null })
	if c.has(o["value"], Scalar, "put it in quotes") {
		value = o["value"].Value.Text
	}
	a.Blocked = choice(c, o["blocked"], "false", "true") == "true"
	for _, f := range c.byAttribute(o["attributes"], `write {"plan": "pro"}`) {
		if f.Value.Kind != Null && c.has(f, Scalar, "give it one value") && f.Value.Text != "" {
			a.Attributes = with(a.Attributes, f.Name, f.Value.Text)
		}
	}
	if c.has(o["limits"], Map, `write {"quota": {"rate": "50000/month"}}`) {
		for _, f := range o["limits"].Value.Fields {
			name := strings.ToLower(f.Name)
			if _, twice := a.Limits[name]; twice {
				c.fault(f.Line, "the limit for "+quote(name)+" is given twice", "keep one")
			}
			a.Limits = with(a.Limits, name, c.numbers(&Field{Name: "the limit for " + quote(name), Line: f.Line, Value: f.Value}))
		}
	}
	return a, value, c.faults
}

func (c *compiler) numbers(f *Field) Numbers {
	o := c.object(f, "rate", "burst", "limit")
	rate, _ := read(c, o["rate"], "write a rate such as 10/s", func(text string) (string, error) { return text, nil })
	return Numbers{rate, c.optionalCount(o["burst"]), c.optionalCount(o["limit"])}
}
