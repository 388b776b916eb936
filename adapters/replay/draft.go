package replay

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/rules"
)

// numbers are what a suggestion chooses: the count in a rule's rate (or its
// concurrency limit), and a token bucket's burst.
type numbers struct{ count, burst int64 }

// draft is a rule file in which one rule's numbers are open.
type draft struct {
	rule       *rules.Rule
	root, list *rules.Node
}

func newDraft(file ruleFile, rule *rules.Rule) (*draft, error) {
	root, err := rulefile.Decode(file.text)
	if err != nil {
		return nil, err
	}
	d := &draft{rule, root, root.Fields[slices.IndexFunc(root.Fields, named("rules"))].Value}
	for _, i := range file.off {
		d.setMode(i, rules.Off)
	}
	return d, nil
}

func (d *draft) setMode(i int, mode rules.Mode) {
	d.list.Items[i] = with(d.list.Items[i], "mode", scalar(fmt.Sprint(mode)))
}

func (d *draft) rate(n numbers) string {
	rate := d.rule.Base.Rate
	rate.Count = n.count
	return rate.String()
}

func (d *draft) ruleWith(n numbers) *rules.Node {
	rule := d.list.Items[d.rule.Index]
	switch d.rule.Algorithm {
	case rules.Concurrency:
		return with(rule, "limit", scalar(strconv.FormatInt(n.count, 10)))
	case rules.TokenBucket:
		return with(with(rule, "rate", scalar(d.rate(n))), "burst", scalar(strconv.FormatInt(n.burst, 10)))
	}
	return with(rule, "rate", scalar(d.rate(n)))
}

// compile leaves out the rule's adaptive range, which a replay does not use and a trial rate may lie outside.
func (d *draft) compile(n numbers) (*rules.Set, error) {
	rule := d.ruleWith(n)
	rule.Fields = slices.DeleteFunc(rule.Fields, named("adaptive"))
	list := &rules.Node{Kind: rules.List, Items: slices.Clone(d.list.Items)}
	list.Items[d.rule.Index] = rule
	return rules.Compile(with(d.root, "rules", list))
}

// yaml returns the rule as an entry of a rules list.
func (d *draft) yaml(n numbers) (string, error) {
	text, err := rulefile.EncodeYAML(&rules.Node{Kind: rules.List, Items: []*rules.Node{d.ruleWith(n)}})
	return string(text), err
}

// enforced compiles the file with no rule left as a shadow.
func enforced(file ruleFile) (*rules.Set, error) {
	d, err := newDraft(file, nil)
	if err != nil {
		return nil, err
	}
	for _, rule := range file.set.Rules {
		if rule.Mode == rules.Shadow {
			d.setMode(rule.Index, rules.Enforce)
		}
	}
	return rules.Compile(d.root)
}

func scalar(text string) *rules.Node { return &rules.Node{Kind: rules.Scalar, Text: text} }

func named(name string) func(rules.Field) bool {
	return func(f rules.Field) bool { return f.Name == name }
}

// with returns a copy of the map in which the field has that value.
func with(node *rules.Node, name string, value *rules.Node) *rules.Node {
	changed := &rules.Node{Kind: rules.Map, Fields: slices.Clone(node.Fields)}
	if i := slices.IndexFunc(node.Fields, named(name)); i >= 0 {
		changed.Fields[i].Value = value
	} else {
		changed.Fields = append(changed.Fields, rules.Field{Name: name, Value: value})
	}
	return changed
}
