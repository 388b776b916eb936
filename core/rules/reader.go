package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// compiler turns a tree into a Set. It records each fault and carries on, so that one
// run finds them all. This file has its readers of plain shapes and values; each takes
// an absent field for its zero value, without a fault.
type compiler struct {
	set      *Set
	faults   Faults
	warnings []Warning
	rule     string // the one being read
	zones    map[string]*time.Location

	secretPaths []pattern
	asSent      bool // the rule has a descriptor
	replacing   []replacing
}

func (c *compiler) fault(line int, message, mend string) {
	switch n := len(c.faults); {
	case n < maxFaults:
		c.faults = append(c.faults, Fault{Line: line, Rule: c.rule, Message: message, Mend: mend})
	case n == maxFaults:
		c.faults = append(c.faults, Fault{Line: line, Message: fmt.Sprintf("there are more than %d faults", maxFaults), Mend: "mend these to see the rest"})
	}
}

// wrong records that a field's text has a problem.
func (c *compiler) wrong(f *Field, problem any, mend string) {
	c.fault(f.Value.Line, fmt.Sprintf("%s %s %v", f.Name, quote(f.Value.Text), problem), mend)
}

// has reports whether a field is present and of the given kind.
func (c *compiler) has(f *Field, kind Kind, mend string) bool {
	if f != nil && f.Value.Kind != kind {
		c.fault(f.Line, fmt.Sprintf("%s is %v, and must be %v", f.Name, f.Value.Kind, kind), mend)
		return false
	}
	return f != nil
}

// object is a map whose field names are fixed.
type object map[string]*Field

// object returns a map's known fields, or nil if there is no map.
func (c *compiler) object(f *Field, known ...string) object {
	if f == nil || f.Value.Kind != Map {
		c.has(f, Map, "give it fields from "+strings.Join(known, ", "))
		return nil
	}
	o := make(object, len(f.Value.Fields))
	for i := range f.Value.Fields {
		field := &f.Value.Fields[i]
		switch first := o[field.Name]; {
		case !slices.Contains(known, field.Name):
			c.fault(field.Line, fmt.Sprintf("%s is not a field of %s", quote(field.Name), f.Name), suggest(field.Name, known))
		case first != nil:
			c.fault(field.Line, fmt.Sprintf("%s is given twice, first on line %d", field.Name, first.Line), "keep one")
		default:
			o[field.Name] = field
		}
	}
	return o
}

// forbid refuses those of the named fields that are present, and hides them from later readers.
func (c *compiler) forbid(o object, reason, mend string, names ...string) {
	for _, name := range names {
		if f := o[name]; f != nil {
			c.fault(f.Line, name+" "+reason, mend)
			delete(o, name)
		}
	}
}

// list returns each item of a list as a field of its own. A single value is a list of one.
func (c *compiler) list(f *Field, mend string) []*Field {
	if f != nil && f.Value.Kind == Scalar {
		return []*Field{f}
	}
	if !c.has(f, List, mend) {
		return nil
	}
	items := make([]*Field, len(f.Value.Items))
	for i, item := range f.Value.Items {
		items[i] = &Field{Name: f.Name, Line: item.Line, Value: item}
	}
	return items
}

// read parses a field's text, and reports whether it gave a value.
func read[T any](c *compiler, f *Field, mend string, parse func(string) (T, error)) (value T, ok bool) {
	if !c.has(f, Scalar, mend) {
		return value, false
	}
	parsed, err := parse(strings.TrimSpace(f.Value.Text))
	if err != nil {
		c.wrong(f, err, mend)
		return value, false
	}
	return parsed, true
}

// choice reads one of some words, the first of which is the default. It returns "" for any other.
func choice[T ~string](c *compiler, f *Field, options ...T) T {
	if f == nil {
		return options[0]
	}
	words := make([]string, len(options))
	for i, option := range options {
		words[i] = string(option)
	}
	word, _ := read(c, f, suggest(f.Value.Text, words), func(text string) (string, error) {
		if text = strings.ToLower(text); !slices.Contains(words, text) {
			return "", errors.New("is unknown")
		}
		return text, nil
	})
	return T(word)
}

func (c *compiler) count(f *Field, least, most int64) (int64, bool) {
	return read(c, f, fmt.Sprintf("give a whole number from %d to %d", least, most), func(text string) (int64, error) {
		n, err := ParseCount(text)
		if err == nil && (n < least || n > most) {
			err = errors.New("is out of range")
		}
		return n, err
	})
}

func (c *compiler) optionalCount(f *Field) *int64 {
	if count, ok := read(c, f, "give a whole number", ParseCount); ok {
		return &count
	}
	return nil
}

// positive reads a number above 0. A percentage is read as its fraction.
func (c *compiler) positive(f *Field, most float64, mend string) float64 {
	number, _ := read(c, f, mend, func(text string) (float64, error) {
		digits, percent := strings.CutSuffix(text, "%")
		n, err := parseNumber(strings.TrimSpace(digits))
		if percent {
			n /= 100
		}
		if err == nil && (n <= 0 || n > most) {
			err = errors.New("is out of range")
		}
		return n, err
	})
	return number
}

func (c *compiler) duration(f *Field) time.Duration {
	d, _ := read(c, f, "write a time such as 50ms, 60s, 15m, 1h or 1day", ParseDuration)
	return d
}

func (c *compiler) rate(f *Field) (Rate, bool) {
	return read(c, f, "write a whole count and a period, such as 10/s, 1/2s, 600/min, 5/15m or 5000/day", parseRate)
}
