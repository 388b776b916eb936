package rules

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// shortestEmbedded is the length from which a secret is looked for inside other values.
// It is that of the shortest address. Shorter text would be found by chance.
const shortestEmbedded = 7

// Show is Set.Show for a value of the request that was matched. It also hides a secret
// that the request repeats under another name, as gateways give the address as both ip
// and client. views are those given to MatchViews, or nil.
func (m *Matches) Show(a Attribute, views [][]Attribute) string {
	name := a.Name
	if a.Value != "" && !m.set.IsSecret(name) {
		name = m.secretIn(a, views)
	}
	if name == "" {
		return a.Value
	}
	return m.set.Show(name, a.Value)
}

// secretIn returns a name under which Set.Show hides the value, if that gives a secret away, or "".
func (m *Matches) secretIn(a Attribute, views [][]Attribute) string {
	if a.Name == "client" && m.set.IsSecret("ip") && isAddress(a.Value) {
		return "ip"
	}
	if name := m.secretAmong(m.given, a); name != "" {
		return name
	}
	for _, view := range views {
		if name := m.secretAmong(view, a); name != "" {
			return name
		}
	}
	if m.set.inSecretPath(a.Name, a.Value) {
		return a.Name
	}
	return ""
}

// secretAmong compares the values both as they were sent and as they are counted.
func (m *Matches) secretAmong(given []Attribute, a Attribute) string {
	for _, secret := range given {
		name := m.fold(secret.Name)
		if secret.Value == "" || !m.set.IsSecret(name) {
			continue
		}
		sentWithIt := func(sent Attribute) bool {
			return strings.EqualFold(sent.Name, a.Name) && holds(sent.Value, secret.Value)
		}
		if holds(a.Value, m.normalise(m.set.formOf(name), secret.Value).counted) || slices.ContainsFunc(given, sentWithIt) {
			return name
		}
	}
	return ""
}

func holds(value, secret string) bool {
	return strings.EqualFold(value, secret) || len(secret) >= shortestEmbedded && strings.Contains(value, secret)
}

func isAddress(counted string) bool {
	address, _, _ := strings.Cut(counted, "/")
	_, err := netip.ParseAddr(address)
	return err == nil
}

// Describe spells the rule's limit at one of its tiers, or its action if it has no limit.
func (r *Rule) Describe(t *Tier) string {
	switch {
	case t == nil:
		return string(r.Action)
	case r.Algorithm == TokenBucket:
		return fmt.Sprintf("%v, burst %d", t.Rate, t.Size)
	case r.Algorithm == Concurrency:
		return t.Rate.String()
	}
	return fmt.Sprintf("%v, %s", t.Rate, r.Algorithm)
}

// Name is "base" for a rule's own numbers, "override 2" for those of its second override, "account", "descriptor", or "temporary" with an ID.
func (t *Tier) Name() string {
	switch {
	case t.ID != "":
		return "temporary " + t.ID
	case t.Index == 0:
		return "base"
	case t.Index == sentTier:
		return "descriptor"
	case t.OfAccount():
		return "account"
	}
	return fmt.Sprint("override ", t.Index)
}
