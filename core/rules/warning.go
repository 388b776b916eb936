package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	maxWarnings = 100
	// maxCompared is how many overrides or exemptions each later one is compared with, which keeps the work linear.
	maxCompared = 32
)

// Warning is a part of a valid set that does nothing, or not what it seems to. It never stops the set
// from loading, since an earlier release may have accepted it and a fleet may depend on the rest.
type Warning struct {
	Fault
	Mistake bool `json:"-"`                 // nobody can have meant it, so no edit may add it
	Traffic bool `json:"traffic,omitempty"` // requests showed it, not the text
}

// Warnings lists them in line order.
func (s *Set) Warnings() []Warning { return s.warnings }

// Mistakes returns those that the set before it, which may be nil, did not have.
func (s *Set) Mistakes(before *Set) (mistakes Faults) {
	for _, w := range s.warnings {
		same := func(old Warning) bool { return old.Rule == w.Rule && old.Message == w.Message }
		// A list that is cut short cannot show that a mistake is new.
		if w.Mistake && (before == nil || len(before.warnings) < maxWarnings && !slices.ContainsFunc(before.warnings, same)) {
			mistakes = append(mistakes, w.Fault)
		}
	}
	return mistakes
}

func (c *compiler) warn(line int, mistake bool, message, mend string) {
	c.warnings = append(c.warnings, Warning{Fault: Fault{Line: line, Rule: c.rule, Message: message, Mend: mend}, Mistake: mistake})
}

// keepWarnings prefers mistakes where there are too many.
func (c *compiler) keepWarnings() {
	sure := slices.DeleteFunc(slices.Clone(c.warnings), func(w Warning) bool { return !w.Mistake })
	all := slices.Concat(sure, slices.DeleteFunc(c.warnings, func(w Warning) bool { return w.Mistake }))
	c.set.warnings = slices.Clone(all[:min(len(all), maxWarnings)])
	slices.SortStableFunc(c.set.warnings, func(a, b Warning) int { return a.Line - b.Line })
}

var (
	networkLike = regexp.MustCompile(`^(ip|client|remote_address)/|^[^/]+/\d+(/\d+)?$`)
	otherSyntax = regexp.MustCompile(`^[\^!<>~]|\$$|\\[.dw]|\[\w-\w|^\(.*\|.*\)$|^\.\*`)
	bareList    = regexp.MustCompile(`^[\w.*-]+((, ?|\|)[\w.*-]+)+$`)
	methods     = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT TRACE QUERY")
)

// checkName looks at an attribute's name in the field that it was read from.
func (c *compiler) checkName(f *Field, name string) {
	says := f.Name + " " + quote(name)
	listed := f.Name == "key" && !c.asSent || f.Name == "secret" || f.Name == "ignore_case" || f.Name == "accounts"
	switch _, part := parseKeyPart(name); {
	case strings.ContainsFunc(name, unicode.IsSpace) || listed && strings.ContainsAny(name, "+;|&"):
		c.warn(f.Line, listed, says+" is one attribute's name, which requests are unlikely to have", "put commas between names, as in [user, path]")
	case !networkLike.MatchString(name) || part.network && f.Name == "key":
	case f.Name == "key":
		c.warn(f.Line, true, says+" is no network, so all requests share one counter", "write ip/24, or ip/24/56 with an IPv4 length up to 32 and an IPv6 length up to 128")
	default:
		c.warn(f.Line, true, says+" has a length, which only key takes", "name the attribute alone, as in ip: 203.0.113.0/24")
	}
}

// checkValue looks for what another tool's syntax would mean, and is plain text here.
func (c *compiler) checkValue(f *Field) {
	text, form := f.Value.Text, c.formOf(f.Name)
	warn := func(problem, mend string) {
		c.warn(f.Line, false, fmt.Sprintf("%s %s %s", f.Name, quote(c.set.Show(f.Name, text)), problem), mend)
	}
	switch {
	case form == ipForm || strings.HasPrefix(text, DigestPrefix):
	case c.asSent: // a descriptor's value is any text that Envoy sends
	case otherSyntax.MatchString(text):
		warn("is compared as plain text", "use * for any text, a list for several values, and unless for all but some")
	case form == methodForm && !strings.Contains(text, "*") && !slices.Contains(methods, strings.ToUpper(text)):
		warn("is not a usual method", suggest(text, strings.Fields(strings.ToLower(strings.Join(methods, " ")))))
	case form == hostForm && withoutPort(text) != text && text[len(text)-1] != ']':
		warn("holds for every port", "leave the port out, and send it as an attribute if it matters")
	case bareList.MatchString(text):
		warn("is one value", "write several as a list, such as [a, b]")
	}
}

// checkRule finds the parts of a valid rule that cannot have an effect.
func (c *compiler) checkRule(d *draft) {
	for i := range d.unless {
		if cs := &d.unless[i]; cs.followFrom(&d.match) {
			// An oddly spelled path is still caught, and that may be the point.
			c.warn(d.Line, !cs.readsPath, "unless holds for all that the rule matches, so it never applies", "narrow unless, or write mode: off")
		} else if cs.exclude(&d.match) {
			c.warn(d.Line, false, "unless holds for nothing that the rule matches", "all of one entry's conditions must hold together: list alternatives as [{ a: x }, { b: y }]")
		}
	}
	if d.Base == nil {
		return
	}
	for i, o := range d.Overrides {
		c.checkOverride(d, o, d.Overrides[:min(i, maxCompared)])
	}
	if d.Ban != nil && len(d.Key) == 0 {
		c.warn(d.fields["ban"].Line, false, "ban has no key to go by, so one caller can shut out all that the rule matches", "add a key that names the caller, such as key: [ip]")
	}
	size := d.Base.Size
	switch kept := d.Reserved(size); {
	case size == 0:
	case d.Cost > size && d.Mode != Meter:
		c.warn(d.Line, false, fmt.Sprintf("cost is %d, and the limit holds %d, so no request fits", d.Cost, size), "lower cost, or raise the limit")
	case d.Reserve > 0 && max(d.Cost, 1) > size-kept && d.Mode != Meter:
		c.warn(d.Line, false, fmt.Sprintf("cost is %d, and reserve leaves %d of %d, so only requests of high priority fit", max(d.Cost, 1), size-kept, size), "lower cost or reserve, or raise the limit")
	case d.Reserve > 0 && kept == 0:
		c.warn(d.Line, false, fmt.Sprintf("reserve is less than 1 of %d, so nothing is kept", size), "raise it, or remove it")
	}
	for _, r := range d.RefundOn {
		if d.ResetOn.Has(r.From) && d.ResetOn.Has(r.To) {
			c.warn(d.Line, false, fmt.Sprintf("%d is in both refund_on and reset_on, so it resets", r.From), "remove it from one of them")
		}
	}
	if d.Mode == Meter && (d.Response != nil || d.Reserve > 0) {
		c.warn(d.Line, false, "response and reserve mean nothing with mode: meter, which refuses nothing", "remove them until the rule is enforced")
	}
}

func (c *compiler) checkOverride(d *draft, o *Override, earlier []*Override) {
	// One that ends is often a later thought, put in front of another.
	hides := func(first *Override) bool { return first.Until.IsZero() && first.match.followFrom(&o.match, &d.match) }
	line, says := d.fields["overrides"].Value.Items[o.Tier.Index-1].Line, fmt.Sprintf("an override of %s never applies, since ", d.Describe(o.Tier))
	switch i := slices.IndexFunc(earlier, hides); {
	case o.match.exclude(&d.match):
		c.warn(line, true, says+"the rule matches none of its requests", "widen the rule's match, or make it a rule of its own")
	case slices.ContainsFunc(d.unless, func(cs conditions) bool { return !cs.readsPath && cs.followFrom(&o.match) }):
		c.warn(line, true, says+"unless holds for all its requests", "remove one of them")
	case i >= 0:
		c.warn(line, !earlier[i].match.readsPath && !earlier[i].match.impliesHead(), says+"an earlier one takes all its requests", "put the narrower override first")
	}
}

// checkSet finds the rules and names that others make idle.
func (c *compiler) checkSet(o object) {
	var exemptions []*Rule
	for _, r := range c.set.Rules {
		if c.checkEntries(r); r.Action == Exempt && r.Mode == Enforce && len(r.unless) == 0 && len(exemptions) < maxCompared {
			exemptions = append(exemptions, r)
		}
	}
	for _, r := range c.set.Rules {
		covers := func(e *Rule) bool {
			return (e.Descriptor == nil || slices.Equal(e.Descriptor, r.Descriptor)) && e.match.followFrom(&r.match)
		}
		if i := slices.IndexFunc(exemptions, covers); i >= 0 && r.Base != nil && r.Mode != Off {
			c.rule = r.Name
			c.warn(r.Line, false, "the rule "+exemptions[i].Name+" exempts all that it matches", "narrow the exemption, or use unless in the rules that it is meant for")
		}
	}
	c.rule = ""
	for _, name := range sortedKeys(c.set.folded) {
		if !c.set.Reads(name) {
			c.warn(o["ignore_case"].Line, false, "ignore_case names "+quote(name)+", which no rule reads", "spell it as the rules do, or remove it")
		}
	}
}
