package rules

import (
	"fmt"
	"strings"
)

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

// Scope spells the requests that the tier counts apart from the rule's others, or is empty.
func (r *Rule) Scope(t *Tier) string {
	for _, o := range r.Overrides {
		if o.Tier.family == t.family {
			return strings.NewReplacer(`["`, "", `"]`, "", `" "`, "|").Replace(o.scope)
		}
	}
	return ""
}
