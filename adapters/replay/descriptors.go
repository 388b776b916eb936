package replay

import (
	"cmp"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

// envoy stands in for Envoy's actions, which a log does not show. Like those, it sends a
// descriptor when the request has a value for each key. The keys are those that the rules have.
type envoy struct {
	keys   [][]string
	domain string // for a log that gives none
}

func envoyFor(set *rules.Set) (e envoy) {
	e.keys, e.domain = set.Descriptors()
	return e
}

func (e *envoy) describe(check *limiter.Request) {
	check.Descriptors = check.Descriptors[:0]
	for _, keys := range e.keys {
		if d, whole := rules.DescriptorOf(keys, check.Attributes); whole && len(check.Descriptors) < rules.MaxViews {
			d.Domain = cmp.Or(d.Domain, e.domain)
			check.AddDescriptor(d)
		}
	}
}

// noteDescriptors says what was assumed, and returns whether that includes the domain.
func (in *input) noteDescriptors(set *rules.Set) (hasDomain bool) {
	e := envoyFor(set)
	if len(e.keys) > 0 {
		in.note("A log does not show Envoy's descriptors, so a request counts as sending each one for whose keys it has values.")
	}
	return e.domain != ""
}
