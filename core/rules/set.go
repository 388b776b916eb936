// Package rules is the rule model: it checks a rule file's tree, compiles it into
// an immutable Set, and finds the rules and counters that a request falls under.
package rules

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/release"
)

// Set is a valid list of rules, ready to match. It never changes.
type Set struct {
	Rules   []*Rule
	Headers []Header

	accounts    accounts
	newFields   [release.Current + 1]string // by the release that first reads them
	rereadField string                      // one that the first release accepts, and reads otherwise
	renamed     map[string]string           // from a former name
	warnings    []Warning
	byName      map[string]*Rule
	secret      map[string]bool
	secretPaths *condition      // the templates that have a secret param, or nil
	folded      map[string]bool // ignore_case
	slots       slots
	written     *Set              // nil unless the set comes from Blocking or Overriding
	index       *index            // of the rules with no descriptor
	byKeys      map[string]*index // of the others
	blocked     *blocklist        // nil unless the set comes from Blocking
}

// Attribute is one fact about a request.
type Attribute struct{ Name, Value string }

// Header is a request header that forward-auth turns into an attribute.
type Header struct{ Attribute, Name string }

// Rule returns the rule of that name, or nil.
func (s *Set) Rule(name string) *Rule { return s.byName[name] }

// uses notes a field of the rules, with the release that first reads it.
func (s *Set) uses(field string, since release.Number) { s.newFields[since] = field }

// NewField names one that the rules use and that release cannot read as this one does, or is "".
func (s *Set) NewField(oldest release.Number) string { return s.NewFieldSince(&Set{}, oldest) }

// NewFieldSince is NewField, but for one that the first release accepts, and that the old set has already.
func (s *Set) NewFieldSince(old *Set, oldest release.Number) string {
	field := cmp.Or(s.newFields[oldest+1:]...)
	if field == "" && oldest <= release.First && old.rereadField == "" {
		return s.rereadField
	}
	return field
}

// IsSecret reports whether an attribute's values must not be shown.
func (s *Set) IsSecret(attribute string) bool {
	attribute = folded(attribute)
	return s.secret[attribute] || soundsSecret(attribute)
}

// Show returns an attribute's value as it may be logged or displayed: itself or, if
// it is secret or holds a secret, a fingerprint.
func (s *Set) Show(attribute, value string) string {
	if value == "" || !s.IsSecret(attribute) && !s.inSecretPath(attribute, value) {
		return value
	}
	sum := sha256.Sum256([]byte(value))
	return "sha256:" + hex.EncodeToString(sum[:6])
}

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

// Reads reports whether some rule uses the attribute.
func (s *Set) Reads(attribute string) bool {
	_, read := s.slots.byName[folded(attribute)]
	return read
}

// Knows reports whether the file names the attribute anywhere, or gateways send it unasked.
func (s *Set) Knows(attribute string) bool {
	attribute = folded(attribute)
	return s.Reads(attribute) || s.secret[attribute] || s.formOf(attribute) != plainForm ||
		slices.ContainsFunc(s.Headers, func(h Header) bool { return h.Attribute == attribute })
}

func soundsSecret(name string) bool {
	return slices.ContainsFunc([]string{"key", "token", "secret", "password", "authorization", "cookie"},
		func(word string) bool { return strings.Contains(name, word) })
}
