package rules

import (
	"cmp"
)

// pattern is one value of a condition, in normal form. Exact values, prefixes, values with
// stars, path templates and CIDRs (as prefixes of bits) all take this shape.
type pattern struct {
	parts   []string // literal text, with one path segment of any content between each two
	starred bool     // any text lies between them instead
	open    bool     // anything may follow
	network networkIn
	implied bool // nobody wrote it
	params  []source
	sum     *valueSum // of the one value that fits, in place of all the above
}

// networkIn says where a CIDR finds its address.
type networkIn uint8

const (
	inIP networkIn = iota + 1 // which is compared as bits already
	inText
)

// catalog finds the patterns that a value fits.
type catalog struct {
	texts    tree
	unusual  bool // there is more to search than texts
	ofIP     bool
	sums     map[valueSum]*int32
	networks *tree // those that are inText
	unsealed []*star
}

// id returns the place that holds a pattern's id, which is 0 for a new pattern.
func (c *catalog) id(p *pattern) *int32 {
	switch {
	case p.starred:
		t := c.texts.end(p.parts[:1])
		return ensureStar(&t.star, &c.unsealed).id(p.parts[1:], p.open, &c.unsealed)
	case p.network == inText:
		c.unusual, c.networks = true, cmp.Or(c.networks, new(tree))
		return c.networks.id(p)
	case p.sum == nil:
		c.ofIP = c.ofIP || p.network == inIP
		return c.texts.id(p)
	case c.sums == nil:
		c.unusual, c.sums = true, map[valueSum]*int32{}
	}
	if c.sums[*p.sum] == nil {
		c.sums[*p.sum] = new(int32)
	}
	return c.sums[*p.sum]
}

// seal follows the last id, and comes before any search.
func (c *catalog) seal() {
	for _, s := range c.unsealed {
		s.seal()
	}
	c.unsealed = nil
}

// hasMore reports whether findMore may add to what texts finds.
func (c *catalog) hasMore(v value) bool { return c.unusual || c.ofIP && len(v.compared) > ipv6Bits }

// findMore appends the ids of the value's digest, and of the networks that hold its address or the IPv4 address inside that.
func (c *catalog) findMore(ids []int32, v value, room *scratch) []int32 {
	if c.sums != nil {
		if id := c.sums[sumOf(v.counted)]; id != nil {
			ids = append(ids, *id)
		}
	}
	networks, bits := &c.texts, v.compared
	if c.networks != nil {
		start := len(room.buf)
		defer func() { room.buf = room.buf[:start] }()
		networks, bits = c.networks, room.ip(v.compared).compared
		ids = networks.find(ids, bits)
	} else if !c.ofIP {
		return ids
	}
	if len(bits) > ipv6Bits {
		ids = networks.find(ids, bits[ipv6Bits:])
	}
	return ids
}
