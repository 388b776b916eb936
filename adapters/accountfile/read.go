// Package accountfile reads, checks and writes many accounts at once, as CSV or JSON Lines.
// No fault repeats an account's value, which may be a secret.
package accountfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/textfile"
	"github.com/weir-limiter/weir/core/rules"
)

// maxFaults is how many are listed.
const maxFaults = 1000

// Row is one account of a file.
type Row struct {
	Line  int    `json:"line,omitempty"`
	Value string `json:"value"`
	rules.Account
	Columns Columns `json:"-"` // nil if the row is the whole account
}

// Bounds are the most that a file may hold. Zero is no bound.
type Bounds struct {
	Rows  int
	Bytes int64 // unpacked
}

// ErrTooLarge is the error of a file past its Bounds.
var ErrTooLarge = errors.New("there are too many accounts for one call")

type reader struct {
	attribute string
	bounds    Bounds
	rows      []Row
	faults    rules.Faults
	columns   Columns
	garbled   bool
}

// Read returns the accounts of an attribute that have a sound shape, and the faults of the others.
// It tells the format from the content.
func Read(raw io.Reader, attribute string, bounds Bounds) ([]Row, rules.Faults, error) {
	text, head, err := textfile.Open(raw)
	if err != nil {
		return nil, nil, err
	}
	r, rest := &reader{attribute: attribute, bounds: bounds}, &io.LimitedReader{R: text, N: cmp.Or(bounds.Bytes, 1<<62) + 1}
	in := bufio.NewReaderSize(rest, textfile.MaxLine)
	switch first, _, _ := strings.Cut(strings.TrimSpace(head), "\n"); {
	case first == "":
	case strings.Contains(head, "\x00"):
		r.fault(1, "this is not text", "save it as CSV or JSON Lines, in UTF-8 or in UTF-16 with a byte-order mark")
	case textfile.JSONDocumentStart.MatchString(strings.TrimSpace(first)):
		err = r.jsonDocument(in)
	case first[0] == '{':
		err = r.jsonLines(in)
	default:
		err = r.csv(in, head)
	}
	if rest.N == 0 || r.overflows() {
		err = ErrTooLarge
	}
	return r.rows, r.faults, err
}

func (r *reader) overflows() bool { return r.bounds.Rows > 0 && len(r.rows) > r.bounds.Rows }

func (r *reader) goesOn() bool { return len(r.faults) <= maxFaults && !r.overflows() }

func (r *reader) fault(line int, message, mend string) {
	r.faults = append(r.faults, rules.Fault{Line: line, Message: message, Mend: mend})
}

func (r *reader) add(line int, tree *rules.Node) {
	account, value, faults := rules.ReadAccount(tree)
	if r.faults = append(r.faults, onLine(line, faults)...); len(faults) == 0 {
		r.rows = append(r.rows, Row{line, value, account, r.columns})
	}
}

// isUTF8 has one fault for the whole file. Another encoding cannot be told for sure, and a wrong guess would misspell names.
func (r *reader) isUTF8(line int, text string) bool {
	valid := utf8.ValidString(text)
	if !valid && !r.garbled {
		r.garbled = true
		r.fault(line, "the file is not in UTF-8", `save it in that encoding, which Excel calls "CSV UTF-8"`)
	}
	return valid
}

func onLine(line int, faults rules.Faults) rules.Faults {
	for i := range faults {
		faults[i].Line = line
	}
	return faults
}

const jsonMend = `write one object a line, such as {"value": "acme", "attributes": {"plan": "pro"}}`

func (r *reader) jsonLines(in *bufio.Reader) error {
	for number := 1; r.goesOn(); number++ {
		line, err := in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			r.fault(number, "the line is over 1 MiB", jsonMend)
			line, err = nil, textfile.DiscardLine(in)
		}
		// Files joined end to end keep their byte-order marks.
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) > 0 {
			r.object(number, line)
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// jsonDocument reads an array of objects, or objects that span lines.
func (r *reader) jsonDocument(in io.Reader) error {
	text, err := io.ReadAll(in)
	objects, line, counted := json.NewDecoder(bytes.NewReader(text)), 1, 0
	lineAt := func(offset int) int {
		line, counted = line+bytes.Count(text[counted:offset], []byte("\n")), offset
		return line
	}
	inArray := bytes.HasPrefix(bytes.TrimSpace(text), []byte("["))
	if inArray {
		_, _ = objects.Token() // the bracket
	}
	for r.goesOn() && objects.More() {
		var object json.RawMessage
		if objects.Decode(&object) != nil {
			break
		}
		r.object(lineAt(int(objects.InputOffset())-len(object)), object)
	}
	end := int(objects.InputOffset())
	if rest := string(bytes.TrimSpace(text[end:])); r.goesOn() && (inArray && rest != "]" || !inArray && rest != "") {
		r.fault(lineAt(end), "from here on, this is not valid JSON", "check the commas, quotes and brackets")
	}
	return err
}

func (r *reader) object(line int, text []byte) {
	if text[0] != '{' || !json.Valid(text) {
		r.fault(line, "this is not one whole JSON object", jsonMend)
		return
	}
	if !r.isUTF8(line, string(text)) {
		return
	}
	tree, err := rulefile.Decode(text)
	if faults, invalid := errors.AsType[rules.Faults](err); invalid {
		r.faults = append(r.faults, onLine(line, faults)...)
		return
	}
	if table := (ColumnsLine{}); len(tree.Fields) == 1 && tree.Fields[0].Name == "columns" && json.Unmarshal(text, &table) == nil {
		r.columns = table.Columns
		return
	}
	// A part of a larger file says where each account came from.
	tree.Fields = slices.DeleteFunc(tree.Fields, func(f rules.Field) bool {
		given, _ := strconv.Atoi(f.Value.Text)
		if f.Name != "line" || given < 1 {
			return false
		}
		line = given
		return true
	})
	r.add(line, tree)
}

// InOrder sorts faults by line, and cuts a long list short.
func InOrder(faults rules.Faults) rules.Faults {
	slices.SortStableFunc(faults, func(a, b rules.Fault) int { return cmp.Compare(a.Line, b.Line) })
	if faults = slices.Compact(faults); len(faults) > maxFaults {
		more := rules.Fault{Line: faults[maxFaults].Line, Message: fmt.Sprintf("there are more than %d faults", maxFaults), Mend: "mend these to see the rest"}
		return append(faults[:maxFaults], more)
	}
	return faults
}
