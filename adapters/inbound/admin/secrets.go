package admin

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/rules"
)

var digest = regexp.MustCompile(rules.DigestPrefix + `[0-9a-fA-F]{64}`)

// refuseFingerprint fails for what Weir shows in place of a secret, since that is nobody's value.
func refuseFingerprint(set *rules.Set, attribute, value string) error {
	if rules.IsFingerprint(value) && (set.IsSecret(attribute) || strings.EqualFold(attribute, "path") || strings.EqualFold(attribute, "client") && set.IsSecret("ip")) {
		return malformed("%q is a fingerprint, which names no counter: give the value of %s itself", value, attribute)
	}
	return nil
}

// valuesOf returns the one value of a condition, or its list.
func valuesOf(condition *rules.Node) []*rules.Node {
	if condition.Kind == rules.Scalar {
		return []*rules.Node{condition}
	}
	return condition.Items
}

type replacer = func(attribute string, value *rules.Node) []*rules.Node

// mapValues returns a rule or an override with each value of its conditions replaced.
func mapValues(n *rules.Node, replace replacer) *rules.Node {
	mapped := *n
	mapped.Fields = slices.Clone(n.Fields)
	for i, f := range n.Fields {
		switch f.Name {
		case "overrides":
			mapped.Fields[i].Value = mapItems(f.Value, mapValues, replace)
		case "match", "unless":
			mapped.Fields[i].Value = mapConditions(f.Value, replace)
		}
	}
	return &mapped
}

// mapConditions takes a map of conditions, or a list of them, as unless may be.
func mapConditions(n *rules.Node, replace replacer) *rules.Node {
	mapped := mapItems(n, mapConditions, replace)
	mapped.Fields = slices.Clone(n.Fields)
	for i, condition := range n.Fields {
		var values []*rules.Node
		for _, v := range valuesOf(condition.Value) {
			values = append(values, replace(condition.Name, v)...)
		}
		if condition.Value.Kind == rules.Scalar && len(values) == 1 {
			mapped.Fields[i].Value = values[0]
		} else if len(values) > 0 {
			mapped.Fields[i].Value = rulefile.List(values...)
		}
	}
	return mapped
}

func mapItems(n *rules.Node, each func(*rules.Node, replacer) *rules.Node, replace replacer) *rules.Node {
	mapped := *n
	mapped.Items = slices.Clone(n.Items)
	for i, item := range n.Items {
		mapped.Items[i] = each(item, replace)
	}
	return &mapped
}

// conceal returns a rule or an override with digests in place of its secret values. Those that
// the old one has stay as they are: the history holds them already, and counters may be named by them.
func conceal(set *rules.Set, rule string, old, now *rules.Node) (_ *rules.Node, err error) {
	known := map[rules.Attribute]bool{}
	if old != nil {
		mapValues(old, func(attribute string, value *rules.Node) []*rules.Node {
			known[rules.Attribute{Name: attribute, Value: value.Text}] = true
			return nil
		})
	}
	concealed := mapValues(now, func(attribute string, value *rules.Node) (values []*rules.Node) {
		if known[rules.Attribute{Name: attribute, Value: value.Text}] {
			return []*rules.Node{value}
		}
		err = cmp.Or(err, refuseFingerprint(set, attribute, value.Text))
		for _, text := range set.Conceal(rule, attribute, value.Text) {
			values = append(values, rulefile.Scalar(text))
		}
		if values == nil {
			return []*rules.Node{value}
		}
		return values
	})
	return concealed, err
}

// showValue spells a value of a condition for the audit trail.
func showValue(set *rules.Set, attribute, value string) string {
	if fingerprint := rules.FingerprintOfDigest(value); fingerprint != "" {
		return fingerprint
	} else if strings.EqualFold(attribute, "path") && strings.ContainsAny(value, "*{") && set.SecretInPattern(attribute, value) == "" {
		return value
	}
	return set.Show(attribute, value)
}

// checkDigests keeps new digests from an earlier release, which would take them for plain values.
func (a *api) checkDigests(old, now string) error {
	if !a.Upgrading() {
		return nil
	}
	known := digest.FindAllString(old, -1)
	slices.Sort(known)
	for _, text := range digest.FindAllString(now, -1) {
		if _, found := slices.BinarySearch(known, text); !found {
			return notWhileUpgrading("a match on a secret value, which is saved as a digest,")
		}
	}
	return nil
}
