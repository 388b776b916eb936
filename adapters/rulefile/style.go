package rulefile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/weir-limiter/weir/core/rules"
)

// ruleLines writes the rule as a list item, in the style and with the comments of its old lines.
func ruleLines(oldLines []string, old, rule *rules.Node, indent string) ([]string, error) {
	if old == nil {
		return encodeLines(toYAML(List(rule)), indent)
	}
	return restyle(oldLines, List(old), List(rule), indent)
}

// rewrite is for a text whose rule cannot be edited apart from the rest.
func rewrite(text string, was, now *rules.Node) (string, error) {
	lines, err := restyle(strings.Split(strings.TrimSuffix(text, "\n"), "\n"), was, now, "")
	return strings.Join(lines, "\n") + "\n", err
}

// restyle makes lines that say was say now. It fails if they use an anchor that lies outside them.
func restyle(oldLines []string, was, now *rules.Node, indent string) ([]string, error) {
	var written yaml.Node
	if err := yaml.Unmarshal([]byte(strings.Join(oldLines, "\n")+"\n"), &written); err != nil || len(written.Content) == 0 {
		return nil, errLayout
	}
	mendAliases(&written, map[*yaml.Node]bool{})
	respaced, unwritable := encodeLines(&written, indent)
	written.Content[0] = keep(written.Content[0], was, toYAML(now), now)
	mendAliases(&written, map[*yaml.Node]bool{})
	lines, err := encodeLines(&written, indent)
	restoreSpacing(lines, respaced, oldLines)
	return lines, errors.Join(err, unwritable)
}

// mendAliases moves each anchor whose place an edit took to its first alias, so that all its users keep their meaning.
func mendAliases(y *yaml.Node, anchored map[*yaml.Node]bool) {
	if y.Anchor != "" {
		if anchored[y] = true; y.Kind == yaml.MappingNode && len(y.Content) > 0 && y.HeadComment == "" && y.Content[0].Column == y.Column {
			y.HeadComment, y.Content[0].HeadComment = y.Content[0].HeadComment, "" // the library gives the comment above "- &a" to the first field
		}
	}
	for i, child := range y.Content {
		switch {
		case child.Tag == "!!merge":
			child.Tag = "" // or the library spells the tag out
		case child.Kind == yaml.AliasNode && !anchored[child.Alias]:
			y.Content[i] = withoutComments(child.Alias, anchored)
			y.Content[i].HeadComment, y.Content[i].LineComment, y.Content[i].FootComment = child.HeadComment, child.LineComment, child.FootComment
		default:
			mendAliases(child, anchored)
		}
	}
}

// withoutComments copies a node, whose comments stay where it was. What is anchored already becomes an alias.
func withoutComments(y *yaml.Node, anchored map[*yaml.Node]bool) *yaml.Node {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	if anchored[y] {
		return &yaml.Node{Kind: yaml.AliasNode, Value: y.Anchor, Alias: y}
	}
	anchored[y] = y.Anchor != ""
	bare := &yaml.Node{Kind: y.Kind, Style: y.Style, Tag: y.Tag, Value: y.Value, Anchor: y.Anchor}
	for _, child := range y.Content {
		bare.Content = append(bare.Content, withoutComments(child, anchored))
	}
	return bare
}

func encodeLines(document *yaml.Node, indent string) (lines []string, err error) {
	text, err := encode(document)
	for line := range strings.Lines(string(text)) {
		lines = append(lines, strings.TrimRight(indent+line, " \n"))
	}
	return lines, err
}

// restoreSpacing undoes the encoder's own spacing on the lines that the edit left alone, and brings back
// the empty lines before them. respaced is what the encoder makes of the original lines.
func restoreSpacing(lines, respaced, original []string) {
	shapeOf := func(line string) string { return fmt.Sprint(indentOf(line), " ", strings.ReplaceAll(line, " ", "")) }
	byShape, asWritten, from := map[string][]string{}, map[string][]string{}, 0
	for i, line := range original {
		if !isBlank(line) {
			byShape[shapeOf(line)], from = append(byShape[shapeOf(line)], strings.Join(original[from:i+1], "\n")), i+1
		}
	}
	for _, line := range respaced {
		if shape := shapeOf(line); len(byShape[shape]) > 0 {
			asWritten[line], byShape[shape] = append(asWritten[line], byShape[shape][0]), byShape[shape][1:]
		}
	}
	for i, line := range lines {
		if spellings := asWritten[line]; len(spellings) > 0 {
			if lines[i], asWritten[line] = spellings[0], spellings[1:]; i > 0 && isBlank(lines[i-1]) { // the encoder has kept them
				lines[i] = lines[i][strings.LastIndexByte(lines[i], '\n')+1:]
			}
		}
	}
}

func isBlank(line string) bool { return strings.TrimSpace(line) == "" }

func indentOf(line string) int { return len(line) - len(strings.TrimLeft(line, " -")) }

// keep returns fresh, which says now, with all of written, which says was, that still holds.
func keep(written *yaml.Node, was *rules.Node, fresh *yaml.Node, now *rules.Node) *yaml.Node {
	if Same(was, now) {
		return written
	}
	fresh.HeadComment, fresh.LineComment, fresh.FootComment = written.HeadComment, written.LineComment, written.FootComment
	switch {
	case written.Kind != fresh.Kind:
	case now.Kind == rules.Map:
		fresh.Style = written.Style
		keepFields(written, was, fresh, now)
	case now.Kind == rules.List && len(written.Content) == len(was.Items):
		fresh.Style = written.Style
		keepItems(written, was, fresh, now)
	}
	return fresh
}

// keepFields pairs the fields by name. A << stays, unless a field is gone that it might bring back.
func keepFields(written *yaml.Node, was *rules.Node, fresh *yaml.Node, now *rules.Node) {
	places, merges := map[string]int{}, false
	for j := 0; j < len(written.Content); j += 2 {
		places[written.Content[j].Value] = j
	}
	var content []*yaml.Node
	if j, has := places["<<"]; has && !slices.ContainsFunc(was.Fields, func(f rules.Field) bool { return fieldIndex(now, f.Name) < 0 }) {
		content, merges = slices.Clone(written.Content[j:j+2]), true
	}
	for i, f := range now.Fields {
		if j, has := places[f.Name]; has {
			content = append(content, written.Content[j], keep(written.Content[j+1], Field(was, f.Name), fresh.Content[2*i+1], f.Value))
		} else if !merges || !Same(Field(was, f.Name), f.Value) {
			content = append(content, fresh.Content[2*i:2*i+2]...)
		}
	}
	// The << goes back to its place among the fields that were written.
	if merges {
		at := min(places["<<"], len(content)-2)
		content = slices.Concat(content[2:at+2], content[:2], content[at+2:])
	}
	fresh.Content = content
}

// keepItems pairs the items by place, or from both ends if some were added or removed.
func keepItems(written *yaml.Node, was *rules.Node, fresh *yaml.Node, now *rules.Node) {
	added := len(now.Items) - len(was.Items)
	for i, item := range now.Items {
		for _, j := range []int{i, i - added} {
			if j >= 0 && j < len(was.Items) && (added == 0 || Same(was.Items[j], item)) {
				fresh.Content[i] = keep(written.Content[j], was.Items[j], fresh.Content[i], item)
				break
			}
		}
	}
}
