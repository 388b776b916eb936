package trafficlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/weir-limiter/weir/adapters/textfile"
)

// envelopeStart matches Azure's exports: {"records": [...]} from a diagnostic setting, and {"tables": [...]} from a query.
var envelopeStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"(records|tables)"\s*:\s*\[`)

// document reads JSON that is not one object a line, a record at a time. Problems are numbered by record.
type document struct {
	*json.Decoder
	reader  *Reader
	filler  *jsonFiller
	records int
	record  json.RawMessage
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
	d := &document{Decoder: json.NewDecoder(in), reader: r, filler: newJSONFiller(r)}
	item := d.object
	if envelopeStart.Match(start) {
		item = d.envelope
	}
	var err error
	if bytes.HasPrefix(bytes.TrimSpace(start), []byte("[")) {
		err = d.each('[', item)
	} else {
		for err == nil && d.More() {
			err = item()
		}
	}
	if err != nil {
		return err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return errors.New("more follows the end of the JSON: give each document as a file of its own")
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
func (d *document) each(open json.Delim, item func() error) error {
	if token, err := d.Token(); err != nil {
		return d.invalid(err)
	} else if token != open {
		return d.invalid(fmt.Errorf("an export has %s there", open))
	}
	for d.More() {
		if err := item(); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return d.invalid(err)
}

// envelope reads an export, or one of its tables.
func (d *document) envelope() error {
	d.columns = nil
	return d.each('{', func() error {
		switch key, err := d.Token(); {
		case err != nil:
			return d.invalid(err)
		case key == "records":
			return d.each('[', d.object)
		case key == "tables":
			return d.each('[', d.envelope)
		case key == "columns":
			return d.each('[', d.column)
		case key == "rows" && d.columns == nil:
			return errors.New(`a table's "columns" must come before its "rows", as Azure writes them`)
		case key == "rows":
			return d.each('[', d.row)
		case key == "error":
			d.reader.note("%s: the query ended with an error, so rows may be missing. Export a shorter span.", d.reader.file.Name)
		}
		return d.invalid(d.Decode(&d.record))
	})
}

func (d *document) column() error {
	var column struct{ Name string }
	err := d.Decode(&column)
	d.columns = append(d.columns, d.reader.offer(column.Name))
	return d.invalid(err)
}

func (d *document) object() error { return d.take(d.filler.fill) }

func (d *document) row() error {
	return d.take(func(row string) error { return d.filler.fillRow(row, d.columns) })
}

func (d *document) take(fill func(string) error) error {
	if err := d.Decode(&d.record); err != nil {
		return d.invalid(err)
	}
	d.records++
	d.reader.cells.clear()
	if err := fill(view(d.record)); err != nil {
		d.reader.skip(d.records, 1, err)
		return nil
	}
	return d.reader.take(d.records)
}
