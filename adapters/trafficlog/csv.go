package trafficlog

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/weir-limiter/weir/adapters/textfile"
)

// csvHeader is a line that names a time column.
type csvHeader struct {
	index     int // of the line, from 0
	separator rune
	names     []string
	time      int
}

func (r *Reader) findHeader(line string, index int) *csvHeader {
	names, separator := textfile.WidestSplit(line)
	places := map[*cell]int{}
	for i, name := range names {
		places[r.cells.loosely[loose(name)]] = i
	}
	for _, wanted := range r.times {
		if time, found := places[wanted]; found {
			return &csvHeader{index, separator, names, time}
		}
	}
	return nil
}

// fits reports whether the line looks like a row under this header.
func (h *csvHeader) fits(line string) bool {
	fields := textfile.Split(line, h.separator)
	return len(fields) > h.time && strings.ContainsAny(fields[h.time], "0123456789") && textfile.CheckWidth(fields, h.names) == nil
}

// likelyColumns returns the fields of the first of the widest lines, for a message.
func likelyColumns(lines []string) (columns []string) {
	for _, line := range lines[:min(len(lines), 10)] {
		if fields, _ := textfile.WidestSplit(line); len(fields) > len(columns) {
			columns = fields
		}
	}
	for i, column := range columns {
		columns[i] = quote(column)
	}
	return columns[:min(len(columns), maxColumns)]
}

func (r *Reader) scanCSV(in *bufio.Reader, h *csvHeader) error {
	r.file.Format, r.file.eitherMark = "CSV", h.separator != ','
	columns, err := r.offerHeader(h)
	if err != nil {
		return err
	}
	above := h.index + 1
	if err := textfile.DiscardLines(in, above); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	rows := textfile.NewCSVReader(in, h.separator)
	for {
		fields, err := rows.Read()
		if err == nil {
			line, _ := rows.FieldPos(0)
			err = r.takeFields(above+line, fields, h, columns)
		} else if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			r.skip(above+broken.StartLine, broken.Line-broken.StartLine+1, textfile.QuoteProblem(broken, above))
			continue
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (r *Reader) offerHeader(h *csvHeader) ([][]*cell, error) {
	columns := make([][]*cell, len(h.names))
	for i, name := range h.names {
		for _, cell := range []*cell{r.cells.exact[exact(name)], r.cells.loosely[loose(name)]} {
			if cell != nil && exact(cell.column) == exact(name) && cell.column != "" {
				return nil, fmt.Errorf("line %d: two columns are named %s: rename one", h.index+1, quote(name))
			}
		}
		columns[i] = r.offer(name)
	}
	return columns, nil
}

func (r *Reader) takeFields(line int, fields []string, h *csvHeader, columns [][]*cell) error {
	// Files joined end to end repeat their header.
	if textfile.IsBlank(fields) || len(fields) == len(h.names) && strings.TrimPrefix(fields[h.time], "\ufeff") == h.names[h.time] {
		return nil
	}
	if err := textfile.CheckWidth(fields, h.names); err != nil {
		r.skip(line, 1+strings.Count(strings.Join(fields, ""), "\n"), err)
		return nil
	}
	r.cells.clear()
	for i, cells := range columns[:min(len(columns), len(fields))] {
		if len(cells) > 0 {
			fill(cells, strings.TrimSpace(fields[i]))
		}
	}
	return r.take(line)
}
