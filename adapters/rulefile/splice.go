package rulefile

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/rules"
)

// EditRule gives change the named rule, or nil if there is none, and puts what it
// returns in its place; nil removes it. The rest of the text stays as it was written or, where
// anchors or brackets tie it to that rule, keeps its comments. JSON becomes YAML.
func EditRule(text, name string, change func(rule *rules.Node) (*rules.Node, error)) (string, error) {
	root, err := Decode([]byte(text))
	if err != nil {
		return "", err
	}
	items := Field(root, "rules").Items
	from, to := len(items), len(items)
	var old *rules.Node
	if i := ruleIndex(root, name); i >= 0 {
		from, to, old = i, i+1, items[i]
	}
	rule, err := change(old)
	if err != nil || rule == old || rule != nil && old != nil && Same(rule, old) {
		return text, err
	}
	items = slices.Delete(slices.Clone(items), from, to)
	if rule != nil {
		items = slices.Insert(items, from, rule)
	}
	wanted := With(root, "rules", List(items...))
	isRight := func(edited string, err error) bool {
		got, unreadable := Decode([]byte(edited))
		return err == nil && unreadable == nil && Same(got, wanted)
	}
	if spliced, err := splice(text, root, old, rule); isRight(spliced, err) {
		return spliced, nil
	}
	if strings.ContainsAny(text, "#&") && !json.Valid([]byte(text)) {
		if rewritten, err := rewrite(text, root, wanted); isRight(rewritten, err) {
			return rewritten, nil
		}
	}
	whole, err := EncodeYAML(wanted)
	return string(whole), err
}

var (
	errLayout = errors.New("the rules are not a YAML list with a dash for each")
	dashLine  = regexp.MustCompile(`^( *)-(\s|$)`)
	rulesLine = regexp.MustCompile(`rules:( *\[ *\])?`)
)

// splice replaces only the old rule's lines, or adds lines after the last rule's.
func splice(text string, root, old, rule *rules.Node) (_ string, err error) {
	at := fieldIndex(root, "rules")
	if at < 0 {
		return "", errLayout
	}
	list, lines := root.Fields[at], strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	items := list.Value.Items
	start, end, indent := list.Line, list.Line, "  "
	switch {
	case old != nil:
		start, end, indent, err = extent(lines, old)
	case len(items) > 0:
		_, end, indent, err = extent(lines, items[len(items)-1])
		start = end
	}
	if err != nil || list.Line > len(lines) {
		return "", errLayout
	}
	var written []string
	opening := "rules:"
	if rule != nil {
		written, err = ruleLines(lines[start:end], old, rule, indent)
	} else if len(items) == 1 {
		opening = "rules: []"
	}
	lines[list.Line-1] = rulesLine.ReplaceAllString(lines[list.Line-1], opening)
	return strings.Join(slices.Replace(lines, start, end, written...), "\n") + "\n", err
}

// extent returns the lines from a rule's dash to the last one indented under it.
func extent(lines []string, rule *rules.Node) (start, end int, indent string, err error) {
	for start = min(rule.Line, len(lines)) - 1; start >= 0 && !dashLine.MatchString(lines[start]); {
		start--
	}
	if start < 0 {
		return 0, 0, "", errLayout
	}
	indent, end = dashLine.FindStringSubmatch(lines[start])[1], start+1
	for i := end; i < len(lines); i++ {
		switch content := strings.TrimSpace(lines[i]); {
		case content == "":
		case strings.HasPrefix(lines[i], indent+" "):
			end = i + 1
		case content[0] != '#':
			return start, end, indent, nil
		}
	}
	return start, end, indent, nil
}
