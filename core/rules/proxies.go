package rules

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Proxies are the networks whose word on a client's address is believed.
type Proxies []netip.Prefix

// ParseProxies reads addresses and CIDRs.
func ParseProxies(texts []string) (proxies Proxies, err error) {
	for _, text := range texts {
		text = strings.TrimSpace(text)
		network, err := netip.ParsePrefix(text)
		if address, notOne := netip.ParseAddr(text); notOne == nil {
			network = netip.PrefixFrom(address, address.BitLen())
		} else if err != nil {
			return nil, fmt.Errorf("%q is not an address or a CIDR such as 10.0.0.0/8", text)
		}
		proxies = append(proxies, network)
	}
	return proxies, nil
}

// Client finds the rightmost entry of an X-Forwarded-For that is none of the proxies: all to
// its left is the client's own word. If there is none, it returns the leftmost and false.
func (p Proxies) Client(list string) (entry string, found bool) {
	for list != "" {
		comma := strings.LastIndexByte(list, ',')
		if next := strings.TrimSpace(list[comma+1:]); next != "" {
			if entry = next; !p.have(entry) {
				return entry, true
			}
		}
		list = list[:max(comma, 0)]
	}
	return entry, false
}

func (p Proxies) have(entry string) bool {
	if len(p) == 0 {
		return false
	}
	address, ok := ParseAddress(entry)
	return ok && slices.ContainsFunc(p, func(network netip.Prefix) bool { return network.Contains(address) })
}
