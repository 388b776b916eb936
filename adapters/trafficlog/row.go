package trafficlog

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/weir-limiter/weir/core/meter"
)

// take turns the cells into a request. It returns only what must stop the reading.
func (r *Reader) take(line int) error { return r.takeAs(r.recognise(), line) }

func (r *Reader) takeRow(line int) error {
	f := &r.file
	swapped, err := r.parseRow()
	if err != nil {
		if errors.As(err, new(fatal)) {
			return fmt.Errorf("line %d: %w", line, err)
		}
		r.skip(line, 1, err)
		return nil
	}
	if swapped != 0 && r.open.example == "" {
		r.open.setExample(r.file.Name, line, r.timeText(f.time), f.reading.fromAzure())
	}
	r.open.add(r.log.Len(), swapped)
	if f.Requests++; f.Requests == 1 {
		f.firstLine = line
	}
	if f.reading != r.plain && !slices.Contains(f.formats, f.reading) {
		f.formats = append(f.formats, f.reading)
	}
	r.checkValues(line)
	return r.store()
}

// checkValues looks for signs that a line or a column is not what it was taken for, and
// notes the first value in a file that an older character set spelled.
func (r *Reader) checkValues(line int) {
	bare := true
	for i, value := range r.row.Values {
		if value == "" {
			continue
		}
		bare = false
		if seen, fits := &r.file.looks[i], r.attributes[i].expected.fits; !seen.fitted {
			*seen = look{true, fits == nil || fits(value)}
		}
		if !r.file.notUTF8 && !utf8.ValidString(value) {
			r.file.notUTF8 = true
			r.note("%s: line %d: its %s is not UTF-8, so it equals no value in a rule. Save the log as UTF-8.", r.file.Name, line, r.attributes[i].name)
		}
	}
	if bare && r.file.reading == r.plain && firstText(r.levels) != "" {
		r.file.likeMessages++
	}
}

func (r *Reader) parseRow() (swapped int64, err error) {
	g := r.file.reading
	if r.row.At, swapped, err = r.parseTime(); err != nil {
		return 0, err
	}
	for i := range r.attributes {
		a := &r.attributes[i]
		if r.row.Values[i] = a.value(g.format, g.values[i]); len(r.row.Values[i]) > maxValue {
			return 0, fmt.Errorf("its %s is over 64 KiB", a.name)
		}
	}
	for i, cells := range r.amounts {
		if r.row.Amounts[i], err = r.sum(cells); err != nil {
			return 0, err
		}
	}
	if r.row.Latency, err = r.latency(); g.atEnd && r.row.Latency > 0 {
		r.row.At = arrival(r.row.At, r.row.Latency)
	}
	return swapped, err
}

// arrival keeps whole seconds whole: 3 ms off each would move nearly every request to the second before its own.
func arrival(end, latency int64) int64 {
	if end%meter.Second == 0 {
		latency = (latency + meter.Second/2) / meter.Second * meter.Second
	}
	return max(end-latency, 0)
}

// parseTime takes the format's column, or else keeps to one in a file: the likeliest one that the first readable line has.
func (r *Reader) parseTime() (at, swapped int64, err error) {
	f := &r.file
	column := cmp.Or(firstFilled(f.reading.times), f.time)
	if column == nil {
		if column = firstFilled(r.times); column == nil {
			return 0, 0, r.noTimeColumn(r.log.Columns)
		}
	}
	if f.time == nil {
		f.TimeColumn = column.column
		f.times.setNamedUnit(f.TimeColumn)
	}
	f.time = column
	text := r.timeText(f.time)
	if at, swapped, err = f.times.parse(text); err != nil {
		err = fmt.Errorf("%s %s %w", strings.ToValidUTF8(f.TimeColumn, "?"), quote(text), err)
		if f.Requests == 0 {
			f.time = nil
		}
	}
	return at, swapped, err
}

// timeText joins a bare time of day to the date column.
func (r *Reader) timeText(time *cell) string {
	if r.date.text != "" && time != r.date {
		if date, _ := splitClock(time.text); date == "" {
			return r.date.text + " " + time.text
		}
	}
	return time.text
}

func (r *Reader) noTimeColumn(columns []string) error {
	for _, cell := range r.times {
		if cell.column != "" {
			return fmt.Errorf("%s is empty", quote(cell.column))
		}
	}
	if r.options.Time != "" {
		return fmt.Errorf("found no column %s for --time among %s", quote(r.options.Time), strings.Join(columns, ", "))
	}
	return fmt.Errorf("found no time column among %s: name it with --time", strings.Join(columns, ", "))
}

func (r *Reader) sum(cells []*cell) (int64, error) {
	if firstText(cells) == "" {
		return Absent, nil
	}
	var total float64
	for _, cell := range cells {
		if cell.text == "" {
			continue
		}
		amount, err := parseAmount(cell.text, r.file.eitherMark)
		if err != nil {
			return 0, fmt.Errorf("%s %w", cell.column, err)
		}
		total += amount
	}
	return int64(math.Ceil(min(total, float64(meter.MaxSpent)))), nil
}

func (r *Reader) store() error {
	l := r.log
	l.times = append(l.times, r.row.At)
	for i, value := range r.row.Values {
		ref, err := l.texts.add(value)
		if err != nil {
			return err
		}
		l.values[i] = append(l.values[i], ref)
	}
	for i, amount := range r.row.Amounts {
		l.amounts[i] = append(l.amounts[i], amount)
	}
	if r.options.Outcomes {
		l.statuses, l.latencies = append(l.statuses, r.status()), append(l.latencies, r.row.Latency)
	}
	return nil
}

// status and latency are extras: a line without them is still a request.
func (r *Reader) status() int16 {
	if status, ok := parseDecimal(firstText(r.file.reading.statuses)); ok && status >= 100 && status < 600 {
		return int16(status)
	}
	return Absent
}

func (r *Reader) latency() (int64, error) {
	for _, source := range r.file.reading.latencies {
		if source.cells[0].text == "" {
			continue
		}
		if total, err := r.sumLatency(source); err == nil {
			return int64(math.Round(min(total/float64(time.Microsecond), float64(meter.MaxPeriod)))), nil
		} else if errors.As(err, new(fatal)) {
			return 0, fmt.Errorf("%s %w", source.cells[0].column, err)
		}
	}
	return Absent, nil
}

func (r *Reader) sumLatency(source latencySource) (nanoseconds float64, err error) {
	f := &r.file
	for _, cell := range source.cells {
		text, eitherMark := cell.text, f.eitherMark
		if strings.HasSuffix(text, "s") { // it names its own unit, as 12ms does
			if d, err := time.ParseDuration(strings.ReplaceAll(text, " ", "")); err == nil && d >= 0 {
				nanoseconds += float64(d)
				continue
			}
		}
		if source.unit == time.Second { // no request takes thousands, so any mark is the decimal one
			text, eitherMark = strings.Replace(text, ",", ".", 1), false
		}
		n, err := parseAmount(text, eitherMark)
		if err != nil {
			return 0, err
		}
		f.fractions, f.slow = f.fractions || n != math.Trunc(n), f.slow || n >= 100
		nanoseconds += n * float64(source.unit)
	}
	return nanoseconds, nil
}
