package rules

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
)

// keyPart is how one attribute of a key is counted.
type keyPart struct {
	slot      slot
	network   bool // by the networks of these lengths
	v4, v6    int
	headAsGet bool
}

var networkKey = regexp.MustCompile(`^([^/]+)/(\d{1,3})(?:/(\d{1,3}))?$`)

// key is read after the match.
func (c *compiler) key(d *draft) { d.Key, d.keyParts = c.readKey(d, d.fields["key"]) }

func (c *compiler) readKey(d *draft, f *Field) (names []string, parts []keyPart) {
	names = c.attributeNames(c.list(f, attributesMend), maxAttributes)
	for i, name := range names {
		attribute, part := parseKeyPart(name)
		if part.network {
			c.set.misreadField = "a network in its key"
		}
		part.slot, part.headAsGet = c.slot(attribute), attribute == "method" && d.match.impliesHead()
		names[i], parts = attribute, append(parts, part)
	}
	return names, parts
}

// parseKeyPart reads ip/24 or ip/24/56. Any other text is an attribute's name.
func parseKeyPart(text string) (attribute string, part keyPart) {
	found := networkKey.FindStringSubmatch(text)
	if found == nil {
		return text, part
	}
	v4, _ := strconv.Atoi(found[2])
	v6, err := strconv.Atoi(found[3])
	if err != nil {
		v6 = 2 * v4
	}
	if v4 > 32 || v6 > 128 || found[1] == "path" || found[1] == "method" {
		return text, part
	}
	return found[1], keyPart{network: true, v4: v4, v6: v6}
}

// spelledKey is the key with its networks' lengths.
func (r *Rule) spelledKey() []string {
	names := slices.Clone(r.Key)
	for i, part := range r.keyParts {
		if part.network {
			names[i] = fmt.Sprintf("%s/%d/%d", names[i], part.v4, part.v6)
		}
	}
	return names
}

// keyFixes reports whether all the requests of one counter have the same value of the attribute.
func (r *Rule) keyFixes(attribute string) bool {
	i := slices.Index(r.Key, attribute)
	return i >= 0 && !r.keyParts[i].network
}

// counted returns the part's value. Text that is no address is counted as it is, so a network can be looked up by its name.
func (p *keyPart) counted(m *Matches) string {
	v := m.values[p.slot]
	if p.headAsGet && v.counted == "HEAD" {
		return "GET"
	}
	if !p.network {
		return v.counted
	}
	var addr netip.Addr
	if m.set.slots.forms[p.slot] == ipForm {
		addr = fromBits(v.compared)
	} else {
		addr, _ = parseAddress(v.compared)
	}
	if !addr.IsValid() {
		return v.counted
	}
	length := p.v6
	if addr = clientOf(addr); addr.Is4() {
		length = p.v4
	}
	start := len(m.buf)
	m.buf = netip.PrefixFrom(addr, length).Masked().AppendTo(m.buf)
	return m.since(start)
}
