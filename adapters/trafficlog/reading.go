package trafficlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// reading is a format with the cells that its columns fill.
type reading struct {
	*format
	is, unless conditions
	charged    []conditions // any one shows an OPTIONS request to be no preflight
	times      []*cell
	statuses   []*cell
	latencies  []latencySource
	values     [][]*cell // for each attribute
	methods    []*cell   // nil if OPTIONS is a request like any other
	atEnd      bool
}

// latencySource is a column, or several to add up.
type latencySource struct {
	cells []*cell
	unit  time.Duration
}

// conditions must all hold, each in one of its ways. They are written with spaces between them, and | between the ways:
// "a" holds if the line fills that column, "!a" if not, "a=b" if the value starts so, and "a?" if the file has the column.
type conditions [][]condition

type condition struct {
	cell           *cell
	start          string
	empty, offered bool
}

func (c *cells) conditions(text string) (all conditions) {
	for word := range strings.FieldsSeq(text) {
		var ways []condition
		for way := range strings.SplitSeq(word, "|") {
			column, start, _ := strings.Cut(way, "=")
			ways = append(ways, condition{c.wantListed(column)[0], start, way[0] == '!', strings.HasSuffix(way, "?")})
		}
		all = append(all, ways)
	}
	return all
}

func (all conditions) hold() bool {
	for _, ways := range all {
		if !slices.ContainsFunc(ways, condition.holds) {
			return false
		}
	}
	return len(all) > 0
}

func (c condition) holds() bool {
	switch text := c.cell.text; {
	case c.offered:
		return c.cell.column != ""
	case c.start != "":
		return len(text) >= len(c.start) && strings.EqualFold(text[:len(c.start)], c.start)
	default:
		return (text == "" || text == "-") == c.empty
	}
}

// newReading lets the options' columns win over the format's.
func (r *Reader) newReading(f *format) *reading {
	g := &reading{format: f, is: r.cells.conditions(f.is), unless: r.cells.conditions(f.unless)}
	switch {
	case f.layout != "": // the time has no name there, so whatever --time says of other files, this is it
		g.times, g.atEnd = r.cells.wantListed(cmp.Or(f.time, "time")), f.timedAtEnd
	case r.options.Time == "":
		g.times, g.atEnd = r.cells.wantListed(f.time), f.timedAtEnd
	}
	for _, a := range r.attributes {
		g.values = append(g.values, r.attributeCells(f, a))
	}
	if !r.options.ChargeOptions && !f.chargesPreflights {
		g.methods = r.attributeCells(f, r.method)
		for _, text := range f.noPreflight {
			g.charged = append(g.charged, r.cells.conditions(text))
		}
	}
	if column := r.sources["status"]; column != "" {
		g.statuses = []*cell{r.cells.want(column)}
	} else if r.options.Outcomes {
		g.statuses = append(r.cells.wantListed(f.status), r.cells.wantLoosely(statusNames...)...)
	}
	if r.options.Outcomes || g.atEnd {
		g.latencies = r.latencySources(f)
	}
	return g
}

// attributeCells puts a column of the attribute's own name first, unless the format gives it another place.
func (r *Reader) attributeCells(f *format, a attribute) []*cell {
	columns := f.attributes[a.column]
	switch {
	case isIP(a.column) && f.name != "":
		columns = cmp.Or(f.attributes["ip"], f.attributes["client"], "client")
	case a.column == "remote_address":
		columns = "ip client remote_addr"
	}
	if a.column == a.name && slices.Contains(strings.Fields(columns), a.column) {
		return r.cells.wantListed(columns)
	}
	return append([]*cell{r.cells.want(a.column)}, r.cells.wantListed(columns)...)
}

func (r *Reader) latencySources(f *format) (sources []latencySource) {
	for name, unit := range Units {
		if column := r.sources["latency_"+name]; column != "" {
			return []latencySource{{[]*cell{r.cells.want(column)}, unit}}
		}
	}
	for _, column := range latencyNames {
		sources = append(sources, latencySource{r.cells.wantLoosely(column.name), column.unit})
	}
	if f.latency != "" {
		sources = append(sources, latencySource{r.cells.wantListed(strings.ReplaceAll(f.latency, "+", " ")), f.unit})
	}
	return sources
}

// recognise tells the format of a line that names its columns.
func (r *Reader) recognise() *reading {
	for _, g := range r.named {
		if g.is.hold() {
			return g
		}
	}
	return r.plain
}

// takeAs takes the line unless it is one that the program wrote beside its requests.
func (r *Reader) takeAs(g *reading, line int) error {
	f := &r.file
	if g != r.plain && !g.onlyRequests && !f.mixed {
		f.mixed = true
		r.dropPlainRows()
	}
	if g.advice != "" || g == r.plain && f.mixed || g.unless.hold() {
		r.leaveOut(line, g.advice)
		return nil
	}
	if g.isPreflight() {
		r.preflights++
		return nil
	}
	f.reading = g
	return r.takeRow(line)
}

// isPreflight takes any OPTIONS request for one, unless its line shows otherwise.
func (g *reading) isPreflight() bool {
	method, _, _ := strings.Cut(firstText(g.methods), " ")
	return strings.EqualFold(method, "OPTIONS") && !slices.ContainsFunc(g.charged, conditions.hold)
}

func (r *Reader) leaveOut(line int, advice string) {
	f := &r.file
	if f.leftOut++; f.firstLeftOut == 0 {
		f.firstLeftOut = line
	}
	f.advice = cmp.Or(f.advice, advice)
}

// dropPlainRows takes back what came before the file showed whose log it is: a proxy starts with messages of its own.
func (r *Reader) dropPlainRows() {
	f := &r.file
	if f.Requests == 0 || len(f.formats) > 0 {
		return
	}
	r.log.deleteRows(r.log.Len()-f.Requests, r.log.Len())
	r.open.runs = slices.DeleteFunc(r.open.runs, func(run dateRun) bool { return run.from >= r.log.Len() })
	f.leftOut, f.firstLeftOut = f.leftOut+f.Requests, min(f.firstLine, cmp.Or(f.firstLeftOut, f.firstLine))
	f.Requests, f.time, f.times, f.likeMessages = 0, nil, r.newTimeParser(), 0
}

// dropMessageFiles does the same for a proxy that writes its messages to a file of their own. Alone,
// such a file could be an app's log of requests, so it takes a proxy's log beside it to tell.
func (r *Reader) dropMessageFiles() {
	l := r.log
	if !slices.ContainsFunc(l.Files, func(f File) bool { return f.fromProxy }) {
		return
	}
	row := 0
	for _, f := range l.Files {
		if f.onlyMessages {
			l.deleteRows(row, row+f.Requests)
			r.note("%s: left out %s, with a level and none of the rules' attributes.", f.Name, linesThatAre(f.Requests, "like a message"))
		} else {
			row += f.Requests
		}
	}
	l.Files = slices.DeleteFunc(l.Files, func(f File) bool { return f.onlyMessages })
}

// describe names the file's format, and notes what it held beside requests.
func (r *Reader) describe() {
	f := &r.file
	var names []string
	for _, g := range f.formats {
		r.log.NoAddress = cmp.Or(r.log.NoAddress, g.noAddress)
		if !slices.Contains(names, g.name) {
			names = append(names, g.name)
		}
	}
	if len(names) > 1 {
		r.note("%s mixes formats: %s. A request that is in two of them counts twice.", f.Name, strings.Join(names, ", "))
	}
	if f.Format != "" && (len(names) == 0 || f.formats[0].layout == "") {
		names = slices.Insert(names, 0, f.Format)
	}
	f.Format = cmp.Or(strings.Join(names, ", "), "W3C log")
	f.fromProxy = len(f.formats) > 0
	f.onlyMessages = f.likeMessages == f.Requests && !slices.ContainsFunc(r.requestSigns, func(c *cell) bool { return c.column != "" })
	if f.leftOut > 0 {
		r.note("%s: left out %s, such as the proxy's own messages, starting with line %d.", f.Name, linesThatAre(f.leftOut, "no request"), f.firstLeftOut)
	}
	if f.likeMessages > 0 && f.likeMessages < f.Requests {
		r.note("%s: counted %s, with a level and none of the rules' attributes. Take out any that are no requests.", f.Name, linesThatAre(f.likeMessages, "like a message"))
	}
}

func linesThatAre(count int, what string) string {
	if count == 1 {
		return "1 line that is " + what
	}
	return fmt.Sprintf("%d lines that are %ss", count, strings.TrimPrefix(strings.Replace(what, " a ", " ", 1), "an "))
}
