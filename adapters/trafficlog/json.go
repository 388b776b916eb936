package trafficlog

import (
	"errors"
	"fmt"
	"strings"

	"github.com/valyala/fastjson"
)

const maxRememberedFields = 4096

var errNotObject = errors.New("it is not one whole JSON object")

// jsonFiller fills cells from objects. A nested field is named by its path, as in
// "user.id", except that Azure's "properties" adds nothing to a name.
type jsonFiller struct {
	reader *Reader
	parser fastjson.Parser
	known  map[string]*jsonField
	last   *jsonField
	path   []byte
	digits []byte // of the current line's numbers
}

// jsonField is a path that the file has shown.
type jsonField struct {
	path  string
	cells []*cell
	next  *jsonField // what followed it last time
}

func newJSONFiller(r *Reader) *jsonFiller {
	return &jsonFiller{reader: r, known: map[string]*jsonField{}, last: new(jsonField)}
}

func (j *jsonFiller) parse(text string) (*fastjson.Value, error) {
	j.digits = j.digits[:0]
	return j.parser.Parse(text)
}

// fillRow fills the cells of a table's columns from an array.
func (j *jsonFiller) fillRow(row string, columns [][]*cell) error {
	value, _ := j.parse(row) // a fault leaves no values
	values := value.GetArray()
	if len(values) != len(columns) {
		return fmt.Errorf("it has %d values and the table has %d columns", len(values), len(columns))
	}
	for i, cells := range columns {
		if len(cells) > 0 {
			j.fillCells(cells, values[i])
		}
	}
	return nil
}

func (j *jsonFiller) fill(line string) error {
	value, err := j.parse(strings.TrimSuffix(line, ","))
	if err != nil || value.Type() != fastjson.TypeObject {
		return errNotObject // the parser's own message quotes the line, which may hold secrets
	}
	j.visit(value.GetObject(), 0)
	return nil
}

// visit fills the cells of an object whose own path is j.path[:depth].
func (j *jsonFiller) visit(object *fastjson.Object, depth int) {
	object.Visit(func(key []byte, value *fastjson.Value) {
		path := key
		if depth > 0 {
			j.path = append(j.path[:depth], key...)
			path = j.path
		}
		// Unlike Type, GetObject does not unescape a string, which few fields need.
		switch inner := value.GetObject(); {
		case inner == nil:
			if cells := j.field(path).cells; len(cells) > 0 {
				j.fillCells(cells, value)
			} else if f := &j.reader.file; f.Requests == 0 && value.GetObject("0") != nil {
				f.list = string(path)
			}
		case string(path) == "properties":
			j.visit(inner, 0)
		default:
			j.path = append(append(j.path[:depth], key...), '.')
			j.visit(inner, len(j.path))
		}
	})
}

// field seldom needs the map, since a log's objects tend to list their fields in one order.
func (j *jsonFiller) field(path []byte) *jsonField {
	field := j.last.next
	if field == nil || field.path != string(path) {
		field = j.lookUp(path)
		j.last.next = field
	}
	j.last = field
	return field
}

func (j *jsonFiller) lookUp(path []byte) *jsonField {
	field := j.known[string(path)]
	if field == nil {
		if len(j.known) == maxRememberedFields {
			clear(j.known)
		}
		field = &jsonField{path: string(path)}
		field.cells = j.reader.offer(strings.ToValidUTF8(field.path, "?"))
		j.known[field.path] = field
	}
	return field
}

func (j *jsonFiller) fillCells(cells []*cell, value *fastjson.Value) {
	switch value.Type() {
	case fastjson.TypeNull, fastjson.TypeObject:
	case fastjson.TypeArray: // as Caddy logs a header
		if items := value.GetArray(); len(items) == 1 {
			j.fillCells(cells, items[0])
		}
	case fastjson.TypeString:
		fill(cells, view(value.GetStringBytes())) // the parser's, until its next line
	default:
		start := len(j.digits)
		j.digits = value.MarshalTo(j.digits)
		fill(cells, view(j.digits[start:]))
	}
}
