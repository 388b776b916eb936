package trafficlog

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// maxColumns caps the names kept for messages.
const maxColumns = 80

// The usual names of columns, the likeliest first, as loose spells them.
var (
	timeNames = []string{
		"timegenerated", "timestamp", "datetime", "timeiso8601", "timelocal", "eventtime", "starttime", "requesttimeepoch", "time", "ts",
		"timestampms", "timems", "tsms", "unixms", "epochms", "unixs", "unixtime", "unixtimestamp", "unix", "epoch", "msec",
		"timeutc", "timestamputc", "createdat", "receivedat", "requestedat", "date", "t",
	}
	statusNames  = []string{"status", "statuscode", "responsecode", "httpstatus"}
	latencyNames = []struct {
		name string
		unit time.Duration
	}{
		{"latencyms", time.Millisecond}, {"durationms", time.Millisecond}, {"totaltime", time.Millisecond},
		{"requesttime", time.Second}, {"latencys", time.Second}, {"durations", time.Second},
	}

	// Units are those that a time or a latency may be given in.
	Units = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}

	typeSuffix = regexp.MustCompile(`_[sdgbt]$`) // which the AzureDiagnostics table adds
	decoration = regexp.MustCompile(`(?i)[(\[](utc|gmt|local[^)\]]*)[)\]]|[^\pL\pN]`)
)

// loose drops what exports add to a name: "TimeGenerated [UTC]" is "timegenerated".
func loose(name string) string { return strings.ToLower(decoration.ReplaceAllString(name, "")) }

func exact(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// cell is a column that the reader wants, with its value on the current line.
type cell struct {
	text   string // good until the next line: clone it to keep it
	column string // as the current file spells it; "" until that file shows it
	seen   bool   // in any file
}

// cells connects the columns that a file has to the ones that are wanted.
type cells struct {
	offered                []*cell // by the current file
	exact, loosely, listed map[string]*cell
}

func (c *cells) want(name string) *cell { return c.register(c.exact, exact(name)) }

func (c *cells) wantLoosely(names ...string) []*cell {
	wanted := make([]*cell, len(names))
	for i, name := range names {
		wanted[i] = c.register(c.loosely, name)
	}
	return wanted
}

// wantListed takes the columns that a format lists.
func (c *cells) wantListed(columns string) (wanted []*cell) {
	for column := range strings.FieldsSeq(columns) {
		wanted = append(wanted, c.register(c.listed, loose(column)))
	}
	return wanted
}

func (c *cells) register(index map[string]*cell, name string) *cell {
	if index[name] == nil {
		index[name] = new(cell)
	}
	return index[name]
}

// matching returns the cells that a column fills.
func (c *cells) matching(column string) []*cell {
	found := []*cell{c.exact[exact(column)], c.loosely[loose(column)], c.listed[loose(typeSuffix.ReplaceAllString(column, ""))]}
	return slices.DeleteFunc(found, func(c *cell) bool { return c == nil })
}

func (c *cells) clear() {
	for _, cell := range c.offered {
		cell.text = ""
	}
}

// forget readies the cells for another file.
func (c *cells) forget() {
	for _, cell := range c.offered {
		cell.text, cell.column = "", ""
	}
	c.offered = nil
}

// fill lets no empty column undo another that fills the same cell.
func fill(cells []*cell, text string) {
	if text == "" {
		return
	}
	for _, cell := range cells {
		cell.text = text
	}
}

func firstFilled(cells []*cell) *cell {
	for _, cell := range cells {
		if cell.text != "" {
			return cell
		}
	}
	return nil
}

func firstText(cells []*cell) string {
	if cell := firstFilled(cells); cell != nil {
		return cell.text
	}
	return ""
}
