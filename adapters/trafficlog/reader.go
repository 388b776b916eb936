package trafficlog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/rules"
)

const maxProblems = 5

// Options says what to keep of each line. Names ignore letter case.
type Options struct {
	Time       string            // the time column; by default, one with a usual name
	TimeUnit   time.Duration     // of times that are plain numbers; by default, their size or their column's name must show it
	DateOrder  DateOrder         // by default, the logs must show it
	Attributes []string          // the columns to keep as text
	Amounts    [][]string        // the sums of columns to keep as numbers
	Outcomes   bool              // keep the status and the latency
	Sources    map[string]string // the column for an attribute, "status" or "latency_" and one of Units, that has another name

	Proxies       rules.Proxies // to skip, from the right, in a list of addresses
	ChargeOptions bool          // keep OPTIONS requests, which are otherwise taken for free preflights
}

// Reader gathers one or more files into a Log.
type Reader struct {
	log   *Log
	cells cells
	dates dateParser
	open  openDates

	options Options
	sources map[string]string

	times, levels []*cell
	requestSigns  []*cell
	date          *cell
	attributes    []attribute
	method        attribute
	addresses     addresses
	preflights    int
	amounts       [][]*cell

	layouts, named []*reading // the formats of plain text, and those that name their columns
	plain          *reading   // for a line of no known format

	file file
	row  Request
}

// file is what is known of the file being read.
type file struct {
	File
	time         *cell // nil until a line has a readable time
	times        timeParser
	eitherMark   bool // its separator does not tell a decimal point from a decimal comma
	notUTF8      bool // and a note says so
	firstProblem string
	advice       string // for if it has no request
	list         string // a field that holds a list of objects

	reading   *reading   // of the current line
	formats   []*reading // that its requests have had
	firstLine int        // with a request
	mixed     bool       // its program also logs what is no request
	looks     []look     // for each attribute

	leftOut, firstLeftOut int
	likeMessages          int  // lines that were taken for requests all the same
	fractions, slow       bool // some latency was not a whole number; some was 100 or more
}

// look is whether an attribute has had a value, and one that is as expected.
type look struct{ filled, fitted bool }

// fatal is a fault that skipping its line would hide.
type fatal struct{ error }

// NewReader returns a Reader with nothing read.
func NewReader(o Options) *Reader {
	r := &Reader{
		log:     &Log{texts: newPool(), values: make([][]uint32, len(o.Attributes)), amounts: make([][]int64, len(o.Amounts))},
		cells:   cells{exact: map[string]*cell{}, loosely: map[string]*cell{}, listed: map[string]*cell{}},
		dates:   dateParser{order: o.DateOrder},
		row:     Request{Values: make([]string, len(o.Attributes)), Amounts: make([]int64, len(o.Amounts))},
		options: o,
		sources: map[string]string{},
	}
	r.levels, r.date = r.cells.wantLoosely("level", "severity"), r.cells.wantLoosely("date")[0]
	r.requestSigns = r.cells.wantLoosely(slices.Concat(statusNames, []string{"method", "path", "uri", "url", "request"})...)
	if o.Time != "" {
		r.times = r.cells.wantLoosely(loose(o.Time))
	} else {
		r.times = r.cells.wantLoosely(timeNames...)
	}
	for name, column := range o.Sources {
		r.sources[exact(name)] = exact(column)
	}
	r.addresses = addresses{proxies: o.Proxies, asked: r.sources["client"] == "forwarded_for"}
	r.method = r.newAttribute("method")
	for _, name := range o.Attributes {
		a := r.newAttribute(exact(name))
		r.attributes, r.log.Sources = append(r.attributes, a), append(r.log.Sources, a.column)
	}
	for _, columns := range o.Amounts {
		var sum []*cell
		for _, column := range columns {
			sum = append(sum, r.cells.want(column))
		}
		r.amounts = append(r.amounts, sum)
	}
	r.plain = r.newReading(new(format))
	for _, f := range formats {
		if f.layout != "" {
			r.layouts = append(r.layouts, r.newReading(f))
		} else {
			r.named = append(r.named, r.newReading(f))
		}
	}
	return r
}

func (r *Reader) newTimeParser() timeParser {
	return timeParser{dates: &r.dates, given: r.options.TimeUnit}
}

func (r *Reader) readFile(name string, in *wholeLines) error {
	r.file = file{File: File{Name: name}, times: r.newTimeParser(), looks: make([]look, len(r.attributes))}
	r.cells.forget()
	err := r.scan(in)
	if err != nil && (!in.cut || !errors.Is(err, io.ErrUnexpectedEOF)) {
		return err
	}
	if in.cut && r.file.Requests == 0 {
		return nil
	}
	return r.closeFile()
}

func (r *Reader) closeFile() error {
	f := &r.file
	if f.Requests == 0 {
		return r.closeEmptyFile()
	}
	r.describe()
	if err := r.checkTimeUnit(); err != nil {
		return err
	}
	for i, a := range r.attributes {
		if look := f.looks[i]; look.filled && !look.fitted {
			r.note("%s: no value of %s is %s. If another column holds that, give --attribute %s=COLUMN.", f.Name, quote(a.column), a.expected.what, a.name)
		}
	}
	if column := r.sources["latency_ms"]; column != "" && f.fractions && !f.slow {
		r.note("%s: %s was read as milliseconds, but its values are as small as seconds. If they are, give --attribute latency_s=%s.", f.Name, quote(column), column)
	}
	if !f.times.withSeconds {
		r.note("%s: the times have no seconds, so each minute's requests arrive at once and refusals are overstated. "+
			"A spreadsheet drops seconds unless the column's format shows them. If another column has the time of day, name it with --time.", f.Name)
	}
	r.log.Files = append(r.log.Files, f.File)
	return nil
}

func (r *Reader) closeEmptyFile() error {
	switch f := &r.file; {
	case f.firstProblem != "" && f.advice != "":
		return fmt.Errorf("no line is a request: %s", f.advice)
	case f.firstProblem != "" && f.list != "":
		return fmt.Errorf("%s. If the requests are the items of %s, take them out first, as jq -c '.NAME[]' does", f.firstProblem, quote(f.list))
	case f.firstProblem != "" && f.Format != "":
		return fmt.Errorf("no line is readable as %s: %s", f.Format, f.firstProblem)
	case f.firstProblem != "":
		return fmt.Errorf("no access log was found: %s. %s", f.firstProblem, whatIsRead)
	case f.leftOut > 0:
		r.note("%s has only %s: %s.", f.Name, linesThatAre(f.leftOut, "no request"), cmp.Or(f.advice, "give the access log, which a proxy may have to be told to write"))
	default:
		r.note("%s holds no requests.", f.Name)
	}
	return nil
}

// checkTimeUnit refuses to guess where a wrong unit would stretch the log a thousandfold, and refuse nothing.
func (r *Reader) checkTimeUnit() error {
	f := &r.file
	switch p := &f.times; {
	case p.inDoubt():
		return fmt.Errorf("%s is not a clock time, and its numbers run from %d to %d in a unit that it does not name: "+
			"give --time-unit s, ms, us or ns, or name another column with --time", quote(f.TimeColumn), p.least, p.most)
	case p.smallUnit == day:
		r.note("%s: the times were read as spreadsheet day numbers.", f.Name)
	case p.given == 0 && r.log.times[r.log.Len()-1] < earliestClock:
		r.note("%s: %s is not a clock time, and was read as time since the log began, in units of %v. If it is something else, give --time or --time-unit.",
			f.Name, quote(f.TimeColumn), cmp.Or(p.smallUnit, time.Second))
	}
	return nil
}

// Log ends the reading and puts the requests in order.
func (r *Reader) Log() (*Log, error) {
	if r.preflights > 0 {
		r.note("Left out %s, since a gateway lets a browser's preflights pass free. To count them, give --charge-options.", linesThatAre(r.preflights, "an OPTIONS request"))
	}
	if a := &r.addresses; len(a.proxies) > 0 && !a.listed {
		r.note("--trusted-proxies has no effect: no address was read from a list. If the log has X-Forwarded-For, give --attribute client=forwarded_for.")
	} else if a.likelyProxy != "" {
		r.note("Of a list of addresses, the last was taken for the client's, such as %s. If that is a proxy's, name it in --trusted-proxies.", a.likelyProxy)
	}
	if r.log.Len() == 0 {
		return nil, errors.New("nothing to replay: " + strings.TrimSuffix(strings.Join(r.log.Notes, " "), "."))
	}
	for _, name := range slices.Concat(r.options.Amounts...) {
		if !r.cells.want(name).seen {
			return nil, fmt.Errorf("the log has no column %s to take a cost from; name one of %s with --cost", quote(name), strings.Join(r.log.Columns, ", "))
		}
	}
	if err := r.open.resolve(r.log, r.dates.order); err != nil {
		return nil, err
	}
	r.dropMessageFiles()
	r.log.sort()
	return r.log, nil
}

// offer tells the reader of a column in the current file, and returns the cells to fill from it.
func (r *Reader) offer(column string) []*cell {
	if column = strings.Clone(strings.TrimSpace(column)); column == "" {
		return nil
	}
	if len(r.log.Columns) < maxColumns && !slices.Contains(r.log.Columns, quote(column)) {
		r.log.Columns = append(r.log.Columns, quote(column))
	}
	cells := r.cells.matching(column)
	for _, cell := range cells {
		if cell.column == "" {
			r.cells.offered = append(r.cells.offered, cell)
		}
		cell.column, cell.seen = column, true
	}
	return cells
}

// skip counts unreadable lines, from the one with that number on.
func (r *Reader) skip(line, count int, reason error) {
	r.log.Skipped += count
	if len(r.log.Problems) < maxProblems {
		r.log.Problems = append(r.log.Problems, Problem{r.file.Name, line, reason.Error()})
	}
	if r.file.firstProblem == "" {
		r.file.firstProblem = fmt.Sprintf("line %d: %v", line, reason)
	}
}

func (r *Reader) note(format string, args ...any) {
	r.log.Notes = append(r.log.Notes, fmt.Sprintf(format, args...))
}
