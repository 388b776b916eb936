package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"unsafe"
)

// DigestPrefix starts a value of a condition that stands for another: the one with that
// SHA-256, as it is counted. It lets rules name a secret without holding it.
const DigestPrefix = "digest:sha256:"

type valueSum = [sha256.Size]byte

func sumOf(counted string) valueSum {
	return sha256.Sum256(unsafe.Slice(unsafe.StringData(counted), len(counted)))
}

func spellDigest(sum valueSum) string { return DigestPrefix + hex.EncodeToString(sum[:]) }

// Digest returns what stands for a value, as it is counted, in a condition.
func Digest(value string) string { return spellDigest(sumOf(value)) }

// Exactly returns what to write in a temporary override's match for one part of a key, as it is counted, and for no other.
func (s *Set) Exactly(rule *Rule, part Attribute) string {
	_, notNetwork := netip.ParsePrefix(part.Value)
	form := s.formOf(part.Name)
	switch {
	case part.Value == "" || notNetwork == nil && (!rule.keyFixes(part.Name) || form == ipForm || form == clientForm && strings.Contains(part.Value, ":")):
		return part.Value
	case notNetwork == nil, strings.ContainsAny(part.Value, "*{}%"), strings.HasPrefix(part.Value, DigestPrefix), form == ipForm && !isAddress(part.Value):
		return Digest(part.Value) // written out, it would be a pattern or a fault
	}
	return part.Value
}

func digestPattern(text string) ([]pattern, *Fault) {
	sum, err := hex.DecodeString(strings.TrimPrefix(text, DigestPrefix))
	if err != nil || len(sum) != sha256.Size {
		return nil, &Fault{Message: "is not a whole digest", Mend: "follow " + DigestPrefix + " with all 64 hex digits of the value's SHA-256"}
	}
	return []pattern{{sum: (*valueSum)(sum)}}, nil
}

// Conceal returns what to write in a condition of the named rule in place of one value
// of a secret attribute, or of a path that holds one. It returns nil for any other, such as a prefix or a network.
func (s *Set) Conceal(rule, attribute, text string) []string {
	attribute = folded(attribute)
	r := s.Rule(rule)
	form := s.formIn(r != nil && r.Descriptor != nil, attribute)
	secret := s.IsSecret(attribute) || s.inSecretPath(attribute, text) || s.isSecretAddress(attribute, text)
	if !secret || strings.HasPrefix(text, DigestPrefix) || strings.Contains(text, "*") || form == pathForm && strings.Contains(text, "{") {
		return nil
	}
	if network, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
		if !network.IsSingleIP() && network.Bits() != subscriberBits {
			return nil
		}
		if form == ipForm {
			text = network.Addr().String()
		}
	}
	spellings := []string{text}
	if r != nil {
		if _, params := r.Attributes(); slices.Contains(params, attribute) {
			spellings = append(spellings, folded(text)) // a path gives its params in lower case
		}
	}
	var digests []string
	for _, spelling := range spellings {
		if counted := new(scratch).normalise(form, spelling).counted; counted != "" {
			digests = append(digests, spellDigest(sumOf(counted)))
		}
	}
	return slices.Compact(digests)
}

// SecretInPattern returns the name of a secret that a path with a * or a {name} spells out, or "". No digest can stand for such a path.
func (s *Set) SecretInPattern(attribute, text string) string {
	if !strings.ContainsAny(text, "*{") {
		return ""
	}
	literal := strings.TrimSuffix(text, "*")
	if template := s.secretTemplate(attribute, literal); template != nil {
		segments := strings.Split(literal, "/")
		for _, p := range template.params {
			if s.isSecretParam(p) && p.segment < len(segments) && !strings.HasPrefix(segments[p.segment], "{") {
				return s.slots.names[p.slot]
			}
		}
	}
	return ""
}
