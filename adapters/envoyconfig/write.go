package envoyconfig

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/core/rules"
)

// write puts each field on one line, and says above each rule where it came from.
func write(list []*rule) ([]byte, error) {
	items := &yaml.Node{Kind: yaml.SequenceNode}
	for _, r := range list {
		items.Content = append(items.Content, r.yaml())
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{scalar("rules"), items}}), encoder.Close())
	return out.Bytes(), err
}

func (r *rule) yaml() *yaml.Node {
	source := strconv.Quote(filepath.Base(r.from.at))
	y := &yaml.Node{Kind: yaml.MappingNode, HeadComment: source[1 : len(source)-1]}
	set := func(name string, value *yaml.Node) {
		if value.Kind == yaml.ScalarNode || len(value.Content) > 0 {
			y.Content = append(y.Content, scalar(name), value)
		}
	}
	set("name", scalar(r.name))
	set("descriptor", sequence(r.descriptor))
	set("match", mapping(r.match...))
	unless := sequence(nil)
	for _, c := range r.unless {
		unless.Content = append(unless.Content, mapping(c))
	}
	if len(r.unless) == 1 {
		unless = unless.Content[0]
	}
	if set("unless", unless); len(r.unless) > 0 {
		unless.LineComment = "keep in step with these values' own rules"
	}
	if l := r.from.limit; l.period == "" {
		set("action", scalar(string(rules.Exempt)))
	} else {
		set("key", sequence(r.key))
		set("counts_as", oneOrMore(r.countsAs))
		set("algorithm", scalar(string(rules.FixedWindow)))
		set("rate", scalar(fmt.Sprintf("%d/%s", l.count, l.period)))
		if r.from.shadow {
			set("mode", scalar(string(rules.Shadow)))
		}
	}
	overrides, replaces := &yaml.Node{Kind: yaml.SequenceNode}, sequence(nil)
	for _, o := range r.overrides {
		item := mapping(condition{"rate", []string{fmt.Sprintf("%d/%s", o.count, r.from.limit.period)}})
		item.Content = append([]*yaml.Node{scalar("match"), mapping(o.match)}, item.Content...)
		overrides.Content = append(overrides.Content, item)
	}
	for _, other := range r.replaces {
		replaces.Content = append(replaces.Content, scalar(other.name))
	}
	set("overrides", overrides)
	set("replaces", replaces)
	return y
}

func scalar(text string) *yaml.Node {
	y := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if text == "<<" { // the library would write it as a merge
		y.Style = yaml.DoubleQuotedStyle
	}
	return y
}

func sequence(texts []string) *yaml.Node {
	y := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, text := range texts {
		y.Content = append(y.Content, scalar(text))
	}
	return y
}

func oneOrMore(texts []string) *yaml.Node {
	if len(texts) == 1 {
		return scalar(texts[0])
	}
	return sequence(texts)
}

func mapping(conditions ...condition) *yaml.Node {
	y := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	for _, c := range conditions {
		y.Content = append(y.Content, scalar(c.attribute), oneOrMore(c.values))
	}
	return y
}
