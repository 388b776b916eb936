package trafficlog

import (
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/weir-limiter/weir/adapters/textfile"
)

const headLines = 200 // a CSV header must show within these

// requestEnd shows that no header is to come, so that a caller cannot write one into a URL.
var requestEnd = regexp.MustCompile(`HTTP/\d(\.\d)?"`)

// scan tells from the file's first lines whether it is CSV, a JSON document or lines that each stand alone, and reads all of it.
func (r *Reader) scan(raw io.Reader) error {
	in, head, err := textfile.Open(raw)
	if err != nil {
		return err
	}
	lines := strings.SplitN(head, "\n", headLines+1)
	lines = lines[:min(len(lines), headLines)]
	var header *csvHeader
	for i, line := range lines {
		line = strings.TrimSpace(line)
		if header != nil && header.fits(lines[i]) {
			break
		}
		switch {
		case textfile.JSONDocumentStart.MatchString(line), envelopeStart.MatchString(line):
			return r.scanDocument(in, i)
		case strings.HasPrefix(line, "{"), strings.HasPrefix(line, "#Fields:"):
			return r.scanLines(in)
		}
		if header == nil && requestEnd.MatchString(line) {
			break
		}
		// A later header wins: the earlier one was a line of details above the table.
		if found := r.findHeader(lines[i], i); found != nil {
			header = found
		}
	}
	if header != nil {
		return r.scanCSV(in, header)
	}
	// A log that was truncated while it was being written has zeros too, but also whole lines.
	err = r.scanLines(in)
	switch columns := likelyColumns(lines); {
	case err != nil || r.file.Requests > 0 || r.file.Format != "":
	case strings.Contains(head, "\x00"):
		return errors.New("this is not text: unpack it, or save it as CSV, in UTF-8 or in UTF-16 with a byte-order mark, plain or gzipped")
	case r.file.firstProblem != "" && r.file.advice == "" && looksLikeHeader(columns):
		return r.noTimeColumn(columns)
	}
	return err
}

// looksLikeHeader tells names from the pieces of a log's line, which may hold secrets and would not help.
func looksLikeHeader(quoted []string) bool {
	return len(quoted) > 0 && !strings.ContainsAny(strings.Join(quoted, ""), ":=?")
}
