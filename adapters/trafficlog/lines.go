package trafficlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unsafe"

	"github.com/valyala/fastjson"

	"github.com/weir-limiter/weir/adapters/textfile"
)

const (
	maxPrefixWords = 10     // syslog's longest header has 7
	maxUnreadStart = 10_000 // lines, after which a file with no request is given up
	messageStart   = 160    // bytes, within which a message shows what it is
)

var (
	errLongLine    = errors.New("the line is over 1 MiB")
	errUnknownLine = errors.New("it is not a whole request in a known format")
	errNoRequest   = errors.New("the line is not a request")
)

// lineFiller fills cells from lines of any kind, since a container's output mixes them: JSON, plain text in one of
// the layouts, or words under a #Fields line. Syslog, Docker or Kubernetes may have put words of their own in front.
type lineFiller struct {
	reader  *Reader
	json    *jsonFiller
	wrapper fastjson.Parser
	wrapped bool // some line was
	layouts []*textFiller
	last    *textFiller // nil for JSON
	prefix  int         // the words in front of the last request
	fields  [][]*cell   // of the last #Fields line
}

// textFiller fills cells from the lines of one layout.
type textFiller struct {
	*reading
	layout
	values     []string
	extensions []*textFiller

	columns            [][]*cell // nil until a line fits
	method, path, took []*cell
	requestStep        int
}

func newLineFiller(r *Reader) *lineFiller {
	l := &lineFiller{reader: r, json: newJSONFiller(r)}
	for _, reading := range r.layouts {
		t := &textFiller{reading: reading, layout: newLayout(reading.layout)}
		t.values = make([]string, len(t.steps))
		t.requestStep = slices.IndexFunc(t.steps, func(s step) bool { return s.column == "request" })
		if t.extends == "" {
			l.layouts = append(l.layouts, t)
		}
		for _, base := range l.layouts {
			if base.name == t.extends {
				base.extensions = append(base.extensions, t)
			}
		}
	}
	return l
}

func (r *Reader) scanLines(in *bufio.Reader) error {
	filler, skippedBefore := newLineFiller(r), r.log.Skipped
	for number := 1; r.file.Requests > 0 || r.log.Skipped-skippedBefore < maxUnreadStart; number++ {
		line, err := in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			r.skip(number, 1, errLongLine)
			line, err = nil, textfile.DiscardLine(in)
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("line %d: %w", number, err)
		}
		// Files joined end to end keep their byte-order marks.
		if err := filler.take(number, view(bytes.TrimPrefix(line, []byte("\ufeff")))); err != nil {
			return err
		}
		if err != nil {
			break
		}
	}
	return nil
}

// view is good for as long as the bytes stay as they are.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (l *lineFiller) take(number int, line string) error {
	r := l.reader
	if line = strings.TrimSpace(l.unwrap(line)); line == "" {
		return nil
	}
	if names, found := strings.CutPrefix(line, "#Fields:"); found {
		l.setFields(names)
	}
	if line[0] == '#' {
		return nil
	}
	r.cells.clear()
	switch reading, err := l.fill(line); {
	case errors.Is(err, errNoRequest):
		r.leaveOut(number, "")
	case err != nil:
		r.skip(number, 1, err)
	default:
		return r.takeAs(reading, number)
	}
	return nil
}

// wrappers are the objects in which Docker and journald store a line: its field, and another that tells whose they are.
var wrappers = [][2]string{{"log", "stream"}, {"MESSAGE", "__REALTIME_TIMESTAMP"}}

// unwrap takes a line out of its wrapper. It spares a log that has shown to have none a second parse.
func (l *lineFiller) unwrap(line string) string {
	if !strings.HasPrefix(line, "{") || !l.wrapped && l.reader.file.Requests > 0 && !strings.HasPrefix(line, `{"log":`) {
		return line
	}
	stored, _ := l.wrapper.Parse(line) // a fault leaves no fields
	for _, w := range wrappers {
		if text := stored.GetStringBytes(w[0]); text != nil && (stored.Exists(w[1]) || stored.GetObject().Len() == 1) {
			l.wrapped = true
			return view(text)
		}
	}
	return line
}

func (l *lineFiller) fill(line string) (*reading, error) {
	switch {
	case line[0] == '{':
		return l.fillJSON(line)
	case l.fields != nil:
		return l.fillFields(line)
	}
	if reading := l.fillAs(l.last, skipWords(line, l.prefix)); reading != nil {
		return reading, nil
	}
	if reading := l.search(line); reading != nil {
		return reading, nil
	}
	start := line[:min(len(line), messageStart)]
	if l.reader.file.Requests == 0 {
		for _, miss := range nearMisses {
			if miss.line.MatchString(start) {
				l.reader.file.advice = miss.advice
			}
		}
	}
	if ownMessage.MatchString(start) {
		return nil, errNoRequest
	}
	return nil, errUnknownLine
}

// search tries each layout, and then JSON, behind every prefix.
func (l *lineFiller) search(line string) *reading {
	for _, t := range slices.Concat(l.layouts, []*textFiller{nil}) {
		for words, rest := 0, line; words <= maxPrefixWords && rest != ""; words, rest = words+1, skipWords(rest, 1) {
			if reading := l.fillAs(t, rest); reading != nil {
				l.last, l.prefix = t, words
				return reading
			}
		}
	}
	return nil
}

// fillAs returns nil unless the line is in that layout or, with none, is JSON.
func (l *lineFiller) fillAs(t *textFiller, line string) *reading {
	if t != nil {
		return t.fill(l.reader, line)
	}
	if !strings.HasPrefix(line, `{"`) {
		return nil
	}
	reading, _ := l.fillJSON(line)
	return reading
}

func skipWords(line string, count int) string {
	for range count {
		_, line, _ = strings.Cut(line, " ")
		line = strings.TrimLeft(line, " ")
	}
	return line
}

func (l *lineFiller) fillJSON(line string) (*reading, error) {
	l.reader.file.Format = "JSON Lines"
	if err := l.json.fill(line); err != nil {
		return nil, err
	}
	return l.reader.recognise(), nil
}

// setFields starts a table in the W3C's format. IIS starts another in the same file whenever it restarts.
func (l *lineFiller) setFields(names string) {
	l.fields = nil
	for name := range strings.FieldsSeq(names) {
		l.fields = append(l.fields, l.reader.offer(name))
	}
}

func (l *lineFiller) fillFields(line string) (*reading, error) {
	l.reader.file.Format = ""
	separator, count := " ", 0
	if strings.Contains(line, "\t") {
		separator = "\t"
	}
	for value := range strings.SplitSeq(line, separator) {
		if count < len(l.fields) && value != "-" {
			fill(l.fields[count], value)
		}
		count++
	}
	if count != len(l.fields) {
		return nil, fmt.Errorf("it has %d fields and the #Fields line has %d", count, len(l.fields))
	}
	return l.reader.recognise(), nil
}

func (t *textFiller) fill(r *Reader, line string) *reading {
	rest, ok := t.match(line, t.values)
	if !ok {
		return nil
	}
	if t.columns == nil {
		t.offer(r)
	}
	for i, value := range t.values {
		if value != "-" {
			fill(t.columns[i], value)
		}
	}
	// What a scanner sent may be no request line at all, and was still a request.
	if t.requestStep >= 0 {
		method, target, _ := splitRequest(t.values[t.requestStep])
		fill(t.method, method)
		fill(t.path, target)
	}
	if rest == "" || t.name != accessLog {
		return t.reading
	}
	for _, extension := range t.extensions {
		if reading := extension.fill(r, rest); reading != nil {
			return reading
		}
	}
	for word := range strings.SplitSeq(rest, " ") {
		if name, value, _ := strings.Cut(word, "="); name == "rt" || name == "request_time" {
			fill(t.took, value)
		}
	}
	return t.reading
}

func (t *textFiller) offer(r *Reader) {
	for _, s := range t.steps {
		t.columns = append(t.columns, r.offer(s.column))
	}
	if t.requestStep >= 0 {
		t.method, t.path = r.offer("method"), r.offer("path")
	}
	if t.name == accessLog { // which nginx's users extend as they like
		t.took = r.offer("request_time")
	}
}
