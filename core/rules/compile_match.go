package rules

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/release"
)

const (
	maxPathSegments = 64
	maxStars        = 16  // in one value
	maxStarredText  = 512 // bytes of a value with a * before its end
	maxUnless       = 64
)

const conditionsMend = "write attribute: value, such as { method: GET }"

var severalPaths = regexp.MustCompile(`, */`)

// conditions reads a match or an unless. Only in a rule's own match do templates give params.
func (c *compiler) conditions(d *draft, f *Field, givesParams bool) conditions {
	fields := c.byAttribute(f, conditionsMend)
	if i := slices.IndexFunc(fields, func(f *Field) bool { return f.Name == "path" }); i > 0 {
		fields[0], fields[i] = fields[i], fields[0]
	}
	var cs conditions
	for _, field := range fields {
		at := c.slot(field.Name)
		segment, isParam := d.params[at]
		patterns := c.patterns(field, isParam)
		for _, p := range patterns {
			if slices.ContainsFunc(p.params, c.set.isSecretParam) {
				c.secretPaths = append(c.secretPaths, p)
			}
		}
		if givesParams {
			d.learnParams(patterns)
		} else {
			segment = 0 // by then the params are bound, and are attributes like any other
			for i := range patterns {
				patterns[i].params = nil
			}
		}
		cs.all = append(cs.all, newCondition(source{at, segment}, patterns))
		cs.readsPath = cs.readsPath || c.formOf(field.Name) == pathForm || isParam
	}
	return cs
}

// unless reads one map of conditions, or a list of them.
func (c *compiler) unless(d *draft) (list []conditions) {
	f := d.fields["unless"]
	if f == nil {
		return nil
	}
	items := []*Field{f}
	if f.Value.Kind == List && len(f.Value.Items) > 0 {
		c.set.uses("a list for unless", release.Second)
		items = c.list(f, "")
	}
	if len(items) > maxUnless {
		c.fault(f.Line, fmt.Sprintf("unless has more than %d entries", maxUnless), "list the values of one attribute in one entry")
		return nil
	}
	for _, item := range items {
		if v := item.Value; v.Kind >= List && len(v.Fields)+len(v.Items) == 0 {
			c.fault(item.Line, "unless is empty", "give it a condition, or remove it")
		} else {
			list = append(list, c.conditions(d, item, false))
		}
	}
	return list
}

// coverHead makes a match on GET hold for HEAD too, since servers run the same handler for both.
func (c *compiler) coverHead(cs *conditions) {
	for i, on := range cs.all {
		if c.set.slots.forms[on.slot] == methodForm && on.takes("GET") && !on.takes("HEAD") {
			cs.all[i] = newCondition(on.source, append(on.patterns, pattern{parts: []string{"HEAD"}, implied: true}))
		}
	}
}

func (cs *conditions) impliesHead() bool {
	return slices.ContainsFunc(cs.all, func(on *condition) bool { return len(on.patterns) > 0 && on.patterns[len(on.patterns)-1].implied })
}

func (cs *conditions) namesHead() bool {
	return slices.ContainsFunc(cs.all, func(on *condition) bool {
		return slices.ContainsFunc(on.patterns, func(p pattern) bool { return slices.Equal(p.parts, []string{"HEAD"}) })
	})
}

func (d *draft) learnParams(templates []pattern) {
	for _, template := range templates {
		for _, p := range template.params {
			if known, seen := d.params[p.slot]; seen && known != p.segment {
				p.segment = severalSegments
			}
			d.params[p.slot] = p.segment
		}
	}
}

// patterns reads the values of one condition. Its faults never repeat a secret's value.
func (c *compiler) patterns(f *Field, isParam bool) []pattern {
	const mend = `give a value, a list of values, a pattern with *, or "*" for any`
	items := c.list(f, mend)
	if f.Value.Kind == List && len(items) == 0 {
		c.fault(f.Line, f.Name+" has an empty list, which nothing matches", mend)
	}
	var patterns []pattern
	for _, item := range items {
		if !c.has(item, Scalar, mend) {
			continue
		}
		text := item.Value.Text
		c.checkValue(item)
		found, problem := c.pattern(f.Name, text)
		if problem != nil {
			c.fault(item.Line, fmt.Sprintf("%s %s %s", f.Name, quote(c.set.Show(f.Name, text)), problem.Message), problem.Mend)
		}
		patterns = append(patterns, found...)
		if lower := folded(text); isParam && lower != text { // a path gives its params in lower case
			found, _ = c.pattern(f.Name, lower)
			patterns = append(patterns, found...)
		}
	}
	return patterns
}

func (c *compiler) pattern(attribute, text string) ([]pattern, *Fault) {
	literal, open := strings.CutSuffix(text, "*")
	form := c.formOf(attribute)
	switch {
	case text == "*":
		return []pattern{{parts: []string{""}, open: true}}, nil
	case strings.HasPrefix(text, DigestPrefix):
		return digestPattern(text)
	case inCurlyQuotes(text):
		return nil, &Fault{Message: "is in curly quotes, which would be part of the value", Mend: "use straight quotes"}
	case form == methodForm && strings.ContainsAny(text, ",| "):
		return nil, &Fault{Message: "is not one method", Mend: "write several as a list, such as [GET, POST]"}
	case form == hostForm && strings.ContainsAny(text, ",| /"):
		return nil, &Fault{Message: "is not one host's name", Mend: "leave out any scheme and path, and write several as a list, such as [a.example, b.example]"}
	case form == ipForm:
		return networkPattern(strings.TrimSpace(text))
	case form == pathForm:
		return c.pathPatterns(literal, open)
	case strings.Contains(literal, "*"):
		return c.starPattern(form, text)
	}
	if _, err := netip.ParsePrefix(text); err == nil && form != methodForm {
		return c.networkInText(attribute, text)
	}
	// A prefix keeps its end: a final dot or digit there is no trailing dot or port.
	if open && form == hostForm || open && form == foldedClientForm {
		form = foldedForm
	} else if open && form == clientForm {
		form = plainForm
	}
	if literal = new(scratch).normalise(form, literal).compared; literal == "" {
		return nil, &Fault{Message: "is empty, which no attribute is", Mend: `to match its absence, write unless with "*"`}
	}
	return []pattern{{parts: []string{literal}, open: open}}, nil
}

func (c *compiler) starPattern(f form, text string) ([]pattern, *Fault) {
	if strings.Count(text, "*") > maxStars || len(text) > maxStarredText {
		return nil, &Fault{Message: fmt.Sprintf("has over %d stars, or over %d bytes", maxStars, maxStarredText), Mend: "shorten it"}
	}
	c.set.uses("a * before the end of a value", release.Second)
	switch f {
	case clientForm:
		f = plainForm
	case foldedClientForm:
		f = foldedForm
	}
	first, rest, _ := strings.Cut(new(scratch).normalise(f, text).compared, "*")
	parts := slices.AppendSeq([]string{first}, strings.FieldsFuncSeq(rest, func(r rune) bool { return r == '*' }))
	return []pattern{{parts: parts, starred: len(parts) > 1, open: rest == "" || strings.HasSuffix(rest, "*")}}, nil
}

// networkInText is a CIDR for another attribute than ip. It also fits its own text, as Envoy's masked_remote_address sends it.
func (c *compiler) networkInText(attribute, text string) ([]pattern, *Fault) {
	if c.set.misreadField = "a network for another attribute than ip"; attribute == "client" {
		c.set.uses(c.set.misreadField, release.Second)
	}
	found, fault := networkPattern(text)
	if fault != nil && attribute == "client" && !c.asSent {
		return nil, fault
	}
	for i := range found {
		found[i].network = inText
	}
	return append(found, pattern{parts: []string{new(scratch).normalise(c.formOf(attribute), text).compared}}), nil
}

func networkPattern(text string) ([]pattern, *Fault) {
	network, err := netip.ParsePrefix(text)
	if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
		network, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return nil, &Fault{Message: "is not an address or a CIDR", Mend: "write one such as 203.0.113.7 or 203.0.113.0/24"}
	}
	if network != network.Masked() {
		return nil, &Fault{Message: "has bits set past its length", Mend: fmt.Sprintf("write %v for the network, or %v for the one address", network.Masked(), network.Addr())}
	}
	addr, length := network.Addr().Unmap(), network.Bits()
	length -= network.Addr().BitLen() - addr.BitLen()
	return []pattern{{parts: []string{new(scratch).bits(addr)[:1+length]}, open: true, network: inIP}}, nil
}

func (c *compiler) pathPatterns(text string, open bool) ([]pattern, *Fault) {
	switch {
	case !strings.HasPrefix(text, "/"):
		return nil, &Fault{Message: "does not start with /", Mend: "write it from the root, such as /api/*"}
	case severalPaths.MatchString(text):
		return nil, &Fault{Message: "looks like several paths", Mend: "write them as a list, such as [/a, /b], or a real comma as %2C"}
	case strings.ContainsAny(text, "?#;"):
		return nil, &Fault{Message: "has a ?, # or ; part, which is never compared", Mend: "remove that part, and send what it holds as an attribute"}
	case strings.Contains(text, "*"):
		return nil, &Fault{Message: "has a * before its end", Mend: "write {name} for one segment, or end with /* for all below"}
	case open && strings.HasSuffix(text, "}"):
		return nil, &Fault{Message: "has a * after what must be one whole {name} segment", Mend: "end it with /* for all below"}
	case strings.Contains(text, "/:"):
		return nil, &Fault{Message: "has a segment that starts with a colon", Mend: "write {id} for a parameter, or %3A for a real colon"}
	case strings.Count(text, "/") > maxPathSegments:
		return nil, &Fault{Message: fmt.Sprintf("has more than %d segments", maxPathSegments), Mend: "end it earlier, with /*"}
	case text == "/":
		return []pattern{{parts: []string{"/"}, open: open}}, nil
	}
	text, folder := strings.CutSuffix(text, "/")
	p, err := c.template(text)
	if err != nil {
		return nil, &Fault{Message: err.Error(), Mend: "write plain segments and {name} segments, such as /users/{id}/orders"}
	}
	if !open || !folder {
		p.open = open
		return []pattern{p}, nil
	}
	below := pattern{parts: slices.Clone(p.parts), open: true, params: p.params}
	below.parts[len(below.parts)-1] += "/"
	return []pattern{p, below}, nil
}

func (c *compiler) template(text string) (pattern, error) {
	p := pattern{parts: []string{""}}
	for i, segment := range strings.Split(text[1:], "/") {
		last := &p.parts[len(p.parts)-1]
		if !strings.ContainsAny(segment, "{}") {
			normal, _ := new(scratch).normalPath("/" + segment)
			if normal == "/" || strings.Count(normal, "/") > 1 {
				return p, errors.New("has an empty segment, a dot segment or a hidden slash")
			}
			*last += normal
			continue
		}
		inner, opened := strings.CutPrefix(segment, "{")
		inner, closed := strings.CutSuffix(inner, "}")
		name, err := parseAttributeName(strings.TrimSpace(inner))
		if !opened || !closed || err != nil || strings.Contains(name, ":") {
			return p, errors.New("has braces that are not one whole {name} segment")
		}
		at := c.slot(name)
		if name == "path" || slices.ContainsFunc(p.params, func(other source) bool { return other.slot == at }) {
			return p, fmt.Errorf("gives {%s} a second meaning", name)
		}
		*last += "/"
		p.parts, p.params = append(p.parts, ""), append(p.params, source{slot: at, segment: i + 1})
	}
	return p, nil
}
