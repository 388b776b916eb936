// Package rules is the rule model: it checks a rule file's tree, compiles it into
// an immutable Set, and finds the rules and counters that a request falls under.
package rules

import (
	"cmp"
	"slices"

	"github.com/weir-limiter/weir/core/release"
)

// Set is a valid list of rules, ready to match. It never changes.
type Set struct {
	Rules   []*Rule
	Headers []Header

	accounts     accounts
	newFields    [release.Current + 1]string // by the release that first reads them
	misreadField string                      // one that the first release accepts, and reads otherwise
	renamed      map[string]string           // from a former name
	warnings     []Warning
	byName       map[string]*Rule
	secret       map[string]bool
	secretPaths  *condition      // the templates that have a secret param, or nil
	folded       map[string]bool // ignore_case
	slots        slots
	written      *Set              // nil unless the set comes from Blocking or Overriding
	index        *index            // of the rules with no descriptor
	byKeys       map[string]*index // of the others
	blocked      *blocklist        // nil unless the set comes from Blocking
}

// Attribute is one fact about a request.
type Attribute struct{ Name, Value string }

// Header is a request header that forward-auth turns into an attribute.
type Header struct{ Attribute, Name string }

// Rule returns the rule of that name, or nil.
func (s *Set) Rule(name string) *Rule { return s.byName[name] }

// uses notes a field of the rules, with the release that first reads it.
func (s *Set) uses(field string, since release.Number) { s.newFields[since] = field }

// NewFieldSince names a field of the rules that the oldest release cannot read as this one does, or is "".
// One that the first release accepts and reads otherwise counts only if the old set had none such.
func (s *Set) NewFieldSince(old *Set, oldest release.Number) string {
	field := cmp.Or(s.newFields[oldest+1:]...)
	if field == "" && oldest <= release.First && old.misreadField == "" {
		return s.misreadField
	}
	return field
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
