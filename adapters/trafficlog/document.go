package trafficlog

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/weir-limiter/weir/adapters/textfile"
)

// envelopeStart matches Azure's exports: {"records": [...]} from a diagnostic setting, and {"tables": [...]} from a query.
var envelopeStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"(records|tables)"\s*:\s*\[`)

// document reads JSON that is not one object a line, a record at a time. Problems are numbered by record.
type document struct {
	splitter
	reader  *Reader
	filler  *jsonFiller
	records int
	columns [][]*cell // of the current table
}

// scanDocument reads an array of objects, or objects that follow each other.
func (r *Reader) scanDocument(in *bufio.Reader, linesAbove int) error {
	r.file.Format = "JSON"
	if err := textfile.DiscardLines(in, linesAbove); err != nil {
		return err
	}
	_, _ = in.Peek(1) // fills the buffer
	start, _ := in.Peek(in.Buffered())
	d := &document{splitter: splitter{in: in}, reader: r, filler: newJSONFiller(r)}
	item := d.object
	if envelopeStart.Match(start) {
		item = d.envelope
	}
	first, err := d.peek()
	if first == '[' {
		err = d.each("[]", item)
	}
	for next := first; err == nil && next == '{'; next, _ = d.peek() {
		err = item()
	}
	if err != nil {
		return err
	}
	if _, err = d.peek(); err == nil {
		return errors.New("more follows the end of the JSON: give each document as a file of its own")
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (d *document) invalid(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("the JSON is not valid at record %d: %w", d.records+1, err)
}

// each calls item for everything in the array or object that comes next.
func (d *document) each(brackets string, item func() error) error {
	if err := d.expect(brackets[0]); err != nil || d.accept(brackets[1]) {
		return d.invalid(err)
	}
	for more := true; more; more = d.accept(',') {
		if err := item(); err != nil {
			return err
		}
	}
	return d.invalid(d.expect(brackets[1]))
}

// envelope reads an export, or one of its tables.
func (d *document) envelope() error {
	d.columns = nil
	var early string // rows that came before their columns
	err := d.each("{}", func() error {
		key, err := d.value()
		if err == nil {
			err = d.expect(':')
		}
		switch key = strings.Trim(strings.TrimSpace(key), `"`); {
		case err != nil:
			return d.invalid(err)
		case key == "records":
			return d.each("[]", d.object)
		case key == "tables":
			return d.each("[]", d.envelope)
		case key == "columns":
			return d.each("[]", d.column)
		case key == "rows" && d.columns == nil:
			early, err = d.value()
			early = strings.Clone(early)
			return d.invalid(err)
		case key == "rows":
			return d.each("[]", d.row)
		case key == "error":
			d.reader.note("%s: the query ended with an error, so rows may be missing. Export a shorter span.", d.reader.file.Name)
		}
		_, err = d.value()
		return d.invalid(err)
	})
	if err != nil || early == "" {
		return err
	}
	defer func(stream *bufio.Reader) { d.in = stream }(d.in)
	d.in = bufio.NewReader(strings.NewReader(early))
	return d.each("[]", d.row)
}

func (d *document) column() error {
	var column struct{ Name string }
	text, err := d.value()
	if err == nil {
		err = json.Unmarshal([]byte(text), &column)
	}
	d.columns = append(d.columns, d.reader.offer(column.Name))
	return d.invalid(err)
}

func (d *document) object() error {
	d.reader.cells.clear()
	// The bound keeps a wrong guess cheap.
	record := d.likelyObject(2 * len(d.text))
	if record == nil || d.filler.fill(view(record)) != nil {
		return d.take(d.filler.fill)
	}
	_, _ = d.in.Discard(len(record)) // it is in the buffer
	d.records++
	return d.reader.take(d.records)
}

func (d *document) row() error {
	return d.take(func(row string) error { return d.filler.fillRow(row, d.columns) })
}

func (d *document) take(fill func(string) error) error {
	record, err := d.value()
	if err != nil {
		return d.invalid(err)
	}
	d.records++
	d.reader.cells.clear()
	if err := fill(record); err != nil {
		d.reader.skip(d.records, 1, err)
		return nil
	}
	return d.reader.take(d.records)
}
