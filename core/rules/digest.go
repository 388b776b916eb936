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
	secret := s.IsSecret(attribute) || s.inSecretPath(attribute, text) || attribute == "client" && s.IsSecret("ip") && isAddress(text)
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
			sum := sumOf(counted)
			digests = append(digests, DigestPrefix+hex.EncodeToString(sum[:]))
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

func (s *Set) isSecretParam(p source) bool { return s.IsSecret(s.slots.names[p.slot]) }
