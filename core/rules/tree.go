package rules

import (
	"slices"
	"strings"
)

// tree is a radix tree of patterns. A search costs the length of the text, however
// many patterns there are.
type tree struct {
	label    string
	firsts   []byte // the first byte of each child's label
	children []*tree
	segment  *tree // where the text goes on after any one path segment
	star     *star // and after any text
	// The ids, above 0, of the patterns that end here.
	exact, open int32
}

func (t *tree) id(p *pattern) *int32 {
	if t = t.end(p.parts); p.open {
		return &t.open
	}
	return &t.exact
}

// end returns the node at which a pattern's parts end.
func (t *tree) end(parts []string) *tree {
	if t.label == "" && len(t.children) == 0 && t.segment == nil && t.star == nil && t.exact == 0 && t.open == 0 {
		t.label = parts[0]
	}
	t = t.grow(parts[0])
	for _, part := range parts[1:] {
		if t.segment == nil {
			t.segment = &tree{label: part}
		}
		t = t.segment.grow(part)
	}
	return t
}

// grow returns the node at which text ends, counting from the start of t's label.
func (t *tree) grow(text string) *tree {
	for {
		n := 0
		for n < len(text) && n < len(t.label) && text[n] == t.label[n] {
			n++
		}
		if n < len(t.label) {
			rest := *t
			rest.label = t.label[n:]
			*t = tree{label: t.label[:n], firsts: []byte{rest.label[0]}, children: []*tree{&rest}}
		}
		if text = text[n:]; text == "" {
			return t
		}
		i := slices.Index(t.firsts, text[0])
		if i < 0 {
			i = len(t.firsts)
			t.firsts, t.children = append(t.firsts, text[0]), append(t.children, &tree{label: text})
		}
		t = t.children[i]
	}
}

// find appends the ids of the patterns that text fits.
func (t *tree) find(ids []int32, text string) []int32 {
	// A child is reached by its first byte, so that byte needs no second look.
	for known := 0; ; known = 1 {
		if len(t.label) > known && !strings.HasPrefix(text, t.label) {
			return ids
		}
		text = text[len(t.label):]
		if t.open != 0 {
			ids = append(ids, t.open)
		}
		if text == "" {
			if t.exact != 0 {
				ids = append(ids, t.exact)
			}
			return ids
		}
		if t.star != nil {
			ids = t.star.find(ids, text)
		}
		if t.segment != nil {
			ids = t.segment.find(ids, text[segmentEnd(text):])
		}
		i := slices.Index(t.firsts, text[0])
		if i < 0 {
			return ids
		}
		t = t.children[i]
	}
}

func segmentEnd(text string) int {
	if i := strings.IndexByte(text, '/'); i >= 0 {
		return i
	}
	return len(text)
}
