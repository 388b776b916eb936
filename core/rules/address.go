package rules

import (
	"encoding/binary"
	"net/netip"
	"strings"
)

// subscriberBits is how much of an IPv6 address is counted: one subscriber holds a whole /64.
const subscriberBits = 64

// ip compares an address as its bits. Text that is no address fits no CIDR, and is counted as it is.
func (s *scratch) ip(text string) value {
	addr, bare := parseAddress(text)
	switch {
	case addr.IsValid():
		start := len(s.buf)
		if s.bits(addr); addr.Is6() && clientOf(addr).Is4() { // it fits the networks of both
			s.bits(clientOf(addr))
		}
		bits := s.since(start)
		return value{bits, s.subscriber(addr, bare)}
	case text == "":
		return value{}
	}
	return value{"?", text}
}

// client is any text, but one that is an address is counted like ip.
func (s *scratch) client(text string) value {
	addr, bare := parseAddress(text)
	if !addr.IsValid() {
		return value{text, text}
	}
	return value{s.canonical(addr, bare), s.subscriber(addr, bare)}
}

// parseAddress returns the address in text, if any, and its spelling without port, brackets or zone.
func parseAddress(text string) (netip.Addr, string) {
	// Most text that is no address fails here, before ParseAddr allocates its error.
	if text == "" || text[0] > 'f' {
		return netip.Addr{}, ""
	}
	text = withoutPort(strings.TrimSpace(text))
	dots, colons := 0, 0
	for i := range len(text) {
		c := text[i]
		if c == '%' && colons > 1 {
			text = text[:i]
			break
		}
		switch {
		case c == '.':
			dots++
		case c == ':':
			colons++
		case c-'0' > 9 && unhex(c) < 0:
			return netip.Addr{}, ""
		}
	}
	if dots != 3 && colons < 2 {
		return netip.Addr{}, ""
	}
	addr, _ := netip.ParseAddr(text)
	return addr.Unmap(), text
}

// withoutPort drops the port from host:port, and the brackets too from [host]:port.
func withoutPort(text string) string {
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		if host, _, closed := strings.Cut(inner, "]"); closed {
			return host
		}
	}
	if i := strings.IndexByte(text, ':'); i >= 0 && strings.Trim(text[i+1:], "0123456789") == "" {
		return text[:i]
	}
	return text
}

func (s *scratch) canonical(addr netip.Addr, bare string) string {
	if strings.IndexByte(bare, ':') < 0 {
		return bare // ParseAddr takes only one spelling of an IPv4 address
	}
	start := len(s.buf)
	s.buf = addr.AppendTo(s.buf)
	return s.since(start)
}

func (s *scratch) subscriber(addr netip.Addr, bare string) string {
	if addr = clientOf(addr); addr.Is4() {
		return s.canonical(addr, bare)
	}
	start := len(s.buf)
	s.buf = netip.PrefixFrom(addr, subscriberBits).Masked().AppendTo(s.buf)
	return s.since(start)
}

// clientOf returns the IPv4 client that an IPv6 address carries, or else the address. Behind a
// translator or a Teredo server all clients share one /64, and with 6to4 one client has 65,536.
func clientOf(addr netip.Addr) netip.Addr {
	if !addr.Is6() {
		return addr
	}
	b := addr.As16()
	high, middle := binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint32(b[8:])
	var tunnelled netip.Addr
	switch {
	case middle == 0 && (high == 0x64_ff9b<<32 || high>>16 == 0x64_ff9b_0001), // NAT64
		high == 0 && (middle == 0xffff<<16 || middle == 0 && b[12] != 0): // IPv4-translated and IPv4-compatible
		return netip.AddrFrom4([4]byte(b[12:]))
	case high>>48 == 0x2002: // 6to4
		tunnelled = netip.AddrFrom4([4]byte(b[2:]))
	case high>>32 == 0x2001_0000: // Teredo
		tunnelled = netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})
	}
	if tunnelled.IsGlobalUnicast() && !tunnelled.IsPrivate() { // an outsider must not pass for an insider
		return tunnelled
	}
	return addr
}

// ipv6Bits is the length of an IPv6 address as bits spells it.
const ipv6Bits = 1 + 128

// fromBits undoes bits. It gives the zero Addr for the ip that is no address.
func fromBits(bits string) netip.Addr {
	if len(bits) <= 32 {
		return netip.Addr{}
	}
	var octets [16]byte
	for i := range int(bits[0]) {
		octets[i/8] = octets[i/8]<<1 | bits[1+i]
	}
	addr, _ := netip.AddrFromSlice(octets[:bits[0]/8])
	return addr
}

// bits spells an address as its family and then a byte for each bit, so that a CIDR is a prefix of it.
func (s *scratch) bits(addr netip.Addr) string {
	start, octets := len(s.buf), addr.As16()
	s.buf = append(s.buf, byte(addr.BitLen()))
	for _, octet := range octets[len(octets)-addr.BitLen()/8:] {
		// The product holds eight shifted copies, which put each bit at the top of a byte of its own.
		s.buf = binary.LittleEndian.AppendUint64(s.buf, uint64(octet)*0x8040201008040201>>7&0x0101010101010101)
	}
	return s.since(start)
}

// ParseAddress reads an address as the ip attribute does: with or without a port, brackets or a zone.
func ParseAddress(text string) (netip.Addr, bool) {
	addr, _ := parseAddress(text)
	return addr, addr.IsValid()
}

func isAddress(counted string) bool {
	address, _, _ := strings.Cut(counted, "/")
	_, err := netip.ParseAddr(address)
	return err == nil
}
