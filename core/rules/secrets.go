package rules

import (
	"encoding/hex"
	"slices"
	"strings"
)

// IsSecret reports whether an attribute's values must not be shown.
func (s *Set) IsSecret(attribute string) bool {
	attribute = folded(attribute)
	return s.secret[attribute] || soundsSecret(attribute)
}

func soundsSecret(name string) bool {
	return slices.ContainsFunc([]string{"key", "token", "secret", "password", "authorization", "cookie"},
		func(word string) bool { return strings.Contains(name, word) })
}

// Show returns an attribute's value as it may be logged or displayed: itself or, if
// it is secret or holds a secret, a fingerprint.
func (s *Set) Show(attribute, value string) string {
	if value == "" || !s.IsSecret(attribute) && !s.inSecretPath(attribute, value) {
		return value
	}
	return Fingerprint(value)
}

const fingerprintPrefix, fingerprintBytes = "sha256:", 6

// Fingerprint is what is shown in place of a secret: the start of its SHA-256.
func Fingerprint(value string) string { return spellFingerprint(sumOf(value)) }

// Fingerprint is that of the holder's value.
func (h Holder) Fingerprint() string { return spellFingerprint(h.Sum) }

func spellFingerprint(sum valueSum) string {
	return fingerprintPrefix + hex.EncodeToString(sum[:fingerprintBytes])
}

// FingerprintOfDigest returns the fingerprint of the value that a digest stands for, or "" if the text is no digest.
func FingerprintOfDigest(text string) string {
	if !strings.HasPrefix(text, DigestPrefix) {
		return ""
	}
	digest, fault := digestPattern(text)
	if fault != nil {
		return ""
	}
	return spellFingerprint(*digest[0].sum)
}

// IsFingerprint reports whether the text has the form of one.
func IsFingerprint(text string) bool {
	digits, found := strings.CutPrefix(text, fingerprintPrefix)
	return found && len(digits) == 2*fingerprintBytes && strings.Trim(digits, "0123456789abcdef") == ""
}

// isSecretAddress finds a secret ip under the name client, as gateways give it too.
func (s *Set) isSecretAddress(attribute, value string) bool {
	return attribute == "client" && s.IsSecret("ip") && isAddress(value)
}

func (s *Set) isSecretParam(p source) bool { return s.IsSecret(s.slots.names[p.slot]) }

// inSecretPath reports whether the value is a path from which some rule's template would take a secret.
func (s *Set) inSecretPath(attribute, value string) bool {
	return s.secretTemplate(attribute, value) != nil
}

func (s *Set) secretTemplate(attribute, value string) *pattern {
	if s.secretPaths == nil || !strings.EqualFold(attribute, "path") {
		return nil
	}
	path, _ := new(scratch).normalPath(value)
	if ids := s.secretPaths.catalog.texts.find(nil, path); len(ids) > 0 {
		return &s.secretPaths.patterns[ids[0]-1]
	}
	return nil
}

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
	if m.set.isSecretAddress(a.Name, a.Value) {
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
			return strings.EqualFold(sent.Name, a.Name) && reveals(sent.Value, secret.Value)
		}
		if reveals(a.Value, m.normalise(m.set.formOf(name), secret.Value).counted) || slices.ContainsFunc(given, sentWithIt) {
			return name
		}
	}
	return ""
}

func reveals(value, secret string) bool {
	return strings.EqualFold(value, secret) || len(secret) >= shortestEmbedded && strings.Contains(value, secret)
}
