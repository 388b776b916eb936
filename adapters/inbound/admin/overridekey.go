package admin

import (
	"maps"
	"slices"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/rules"
)

// match returns the conditions that hold for this key and no other.
func (k *namedKey) match() *rules.Node {
	match := &rules.Node{Kind: rules.Map}
	for _, part := range k.matches.AppendKey(nil, 0) {
		match = rulefile.With(match, part.Name, rulefile.Scalar(k.set.Exactly(k.rule, part)))
	}
	return match
}

// withKeyAsMatch turns an override's "key", which names a counter as a look-up does, into its match.
func (a *api) withKeyAsMatch(override *rules.Node) (*rules.Node, error) {
	key := rulefile.Field(override, "key")
	if key.Kind == rules.Null {
		return override, nil
	} else if key.Kind != rules.Map || rulefile.Field(override, "match").Kind != rules.Null {
		return nil, malformed(`give either "match", or "key" with the attributes of one counter, as in "key": {"tenant": "acme"}`)
	}
	var attributes []rules.Attribute
	for _, f := range key.Fields {
		if f.Value.Kind != rules.Scalar {
			return nil, malformed(`in "key", %.60q must have one value`, f.Name)
		}
		attributes = append(attributes, rules.Attribute{Name: f.Name, Value: f.Value.Text})
	}
	k, err := a.locate(a.Book.Current().Set, rulefile.Field(override, "rule").Text, attributes)
	if err != nil {
		return nil, err
	}
	return rulefile.With(rulefile.With(override, "key", new(rules.Node)), "match", k.match()), nil
}

// endOfOwnOverride returns the zero time unless the temporary override is for this key alone.
func (a *api) endOfOwnOverride(k *namedKey, id string) time.Time {
	concealed, _ := conceal(k.set, k.rule.Name, nil, rulefile.With(new(rules.Node), "match", k.match())) // locate has refused fingerprints
	own, err := rules.ReadTemporary(k.rule.Name, concealed)
	if err == nil {
		for _, given := range a.Blocks.Overrides(k.set.Written()) {
			if given.ID == id && maps.EqualFunc(given.Match, own.Match, slices.Equal) {
				return given.Until
			}
		}
	}
	return time.Time{}
}
