package trafficlog

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/adapters/textfile"
	"github.com/weir-limiter/weir/tests/e2e/replay/traffic"
)

func read(o Options, files ...string) (*Log, error) {
	r := NewReader(o)
	for i, text := range files {
		if err := r.Read(fmt.Sprint("log", i+1), strings.NewReader(text)); err != nil {
			return nil, err
		}
	}
	return r.Log()
}

func mustRead(t *testing.T, o Options, files ...string) *Log {
	t.Helper()
	log, err := read(o, files...)
	if err != nil {
		t.Fatal(err)
	}
	return log
}

// rows spells each request as its time, its values and its amounts.
func rows(log *Log) (all []string) {
	for r := range log.Requests() {
		row := append([]string{time.UnixMicro(r.At).UTC().Format("2006-01-02T15:04:05.999999")}, r.Values...)
		for _, amount := range r.Amounts {
			row = append(row, fmt.Sprint(amount))
		}
		all = append(all, strings.Join(row, "|"))
	}
	return all
}

func wantRows(t *testing.T, log *Log, want ...string) {
	t.Helper()
	if got := rows(log); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q\nproblems: %v", got, want, log.Problems)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want one with %q", err, part)
	}
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	w.Close()
	return b.String()
}

var clientAndTokens = Options{Attributes: []string{"client"}, Amounts: [][]string{{"tokens"}}}

func TestAFileAsPeopleSaveItReadsLikeTheCleanOne(t *testing.T) {
	const clean = "time,client,tokens\n2026-03-15T10:00:00Z,zoë,1200\n2026-03-15T10:00:01.5Z,bob,3\n"
	const lines = `{"time":"2026-03-15T10:00:00Z","client":"zo\u00eb","tokens":1200}` + "\n" + `{"tokens":"2.5","Client":"bob","time":1773568801.5}` + "\n"
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return text
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"BOM":              "\ufeff" + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE gzipped": gzipped(utf16(unicode.BigEndian)),
		"semicolons":       strings.ReplaceAll(clean, ",", ";"),
		"tabs":             strings.ReplaceAll(clean, ",", "\t"),
		"spaces":           strings.ReplaceAll(clean, ",", " , "),
		"title":            "Traffic, last week\n\n" + clean,
		"details":          "Date,2026-03-16,\nSource,gateway,\n" + clean,
		"sep line":         "sep=,\n" + clean,
		"empty rows":       strings.ReplaceAll(clean, "\n", "\n,,\n  \n\n"),
		"last separator":   strings.ReplaceAll(clean, "\n", ",\n"),
		"no last line end": strings.TrimSpace(clean),
		"joined files":     strings.Replace(clean, "1200\n", "1200\n\ufefftime,client,tokens\n", 1),
		"German":           "Tokens;\"Client\";Time (UTC)\n1.200,0;zoë;15.03.2026 10:00:00\n2,5;bob;15.03.2026 10:00:01,5\n",
		"American":         "Date,Time,Client,Tokens\n3/15/2026,10:00:00 AM,zoë,\"1,200\"\n3/15/2026,10:00:01.5 AM,bob,3.0\n",
		"JSON Lines":       lines,
		"JSON array":       "[\n" + strings.Replace(lines, "\n", ",\n", 1) + "]",
		"indented JSON":    strings.ReplaceAll(lines, "{", "{\n  "),
	} {
		t.Run(name, func(t *testing.T) {
			log := mustRead(t, clientAndTokens, text)
			wantRows(t, log, "2026-03-15T10:00:00|zoë|1200", "2026-03-15T10:00:01.5|bob|3")
			if log.Skipped > 0 || len(log.Notes) > 0 {
				t.Errorf("problems %v, notes %q", log.Problems, log.Notes)
			}
		})
	}
}

func TestWhatCannotBeReadIsAnErrorThatNamesTheCause(t *testing.T) {
	whole := gzipped("time,client,tokens\n" + strings.Repeat("1,a,1\n", 1e6))
	for text, want := range map[string]string{
		"":                                      "log1 holds no requests",
		"time,client,tokens\n":                  "log1 holds no requests",
		"when,client\n1,a\n":                    `no time column among "when", "client": name it with --time`,
		`{"entries":[{"time":1}]}`:              `no time column among "entries"`,
		`{"when":1}`:                            `no time column among "when"`,
		"time,client,tokens\nsoon,a,1\n":        `no line is readable as CSV: line 2: time "soon" is not a time`,
		"time,client\n1,a\n":                    `no column "tokens" to take a cost from; name one of "time", "client" with --cost`,
		"time,client,Client,tokens\n1,a,b,1\n":  `two columns are named "Client"`,
		"time;client;tokens\n1;a;1.200\n":       `line 2: tokens "1.200" could be 1.2 or 1200`,
		"time,client,tokens\n1.77357E+12,a,1\n": "rounded by a spreadsheet",
		"PK\x03\x04\x00\x00":                    "not text",
		`[{"time":1,"tokens":1}`:                "JSON",
		`[{"time":1,"tokens":1}] [{"time":2}]`:  "more follows",
		whole[:5]:                               "log1 is cut short",
		whole[:len(whole)-8] + "01234567":       "invalid checksum",
	} {
		_, err := read(clientAndTokens, text)
		wantError(t, err, want)
	}
	_, err := read(Options{Time: "arrived"}, "time,client\n1,a\n")
	wantError(t, err, `no column "arrived" for --time`)
}

func TestUnreadableLinesAreCountedAndTheFirstFewNumbered(t *testing.T) {
	csv := "Title\ntime,client,tokens\n1,a,1\n\nnever,a,1\n2,a\n3,a,NaN\n4,\"two\nlines\",1\n5,a,-1\n6,a,1,1\n7,a,x\n8,\"open,1\n9,a,1\n"
	log := mustRead(t, clientAndTokens, csv)
	var lines []int
	for _, p := range log.Problems {
		lines = append(lines, p.Line)
	}
	if log.Len() != 2 || log.Skipped != 8 || !slices.Equal(lines, []int{5, 6, 7, 10, 11}) {
		t.Errorf("%d read, %d skipped, %v", log.Len(), log.Skipped, log.Problems)
	}

	huge := func(n int) string { return `{"time":2,"client":"` + strings.Repeat("x", n) + `"}` + "\n" }
	log = mustRead(t, clientAndTokens, `{"time":1,"tokens":1}`+"\n"+huge(3*textfile.MaxLine)+huge(maxValue+1)+`{"time":3,"token":"s3cret`+"\n"+huge(maxValue))
	if log.Len() != 2 || log.Skipped != 3 || log.Problems[2].Line != 4 || strings.Contains(fmt.Sprint(log.Problems), "s3cret") {
		t.Errorf("%d read, %d skipped, %v", log.Len(), log.Skipped, log.Problems)
	}
}

func TestAmountsAreSummedThenRoundedUp(t *testing.T) {
	log := mustRead(t, Options{Amounts: [][]string{{"in", "out"}}}, "t,in,out\n1,0.5,0.25\n2,7,\n3,,\n4,1e3,1\n5,1e300,1\n")
	wantRows(t, log, "1970-01-01T00:00:01|1", "1970-01-01T00:00:02|7", "1970-01-01T00:00:03|-1", "1970-01-01T00:00:04|1001", "1970-01-01T00:00:05|1000000000000000")
	if got := log.WithAmount(0); got != 4 {
		t.Errorf("%d requests have the amount, want 4", got)
	}
}

func TestRequestsComeInOrderOfTimeThenOfReading(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type line struct{ second, id int }
		var lines []line
		files := make([]string, rapid.IntRange(1, 3).Draw(t, "files"))
		for i := range files {
			files[i] = "time,id\n"
			for _, second := range rapid.SliceOfN(rapid.IntRange(0, 5), 1, 40).Draw(t, "seconds") {
				files[i] += fmt.Sprintf("%d,%d\n", second, len(lines))
				lines = append(lines, line{second, len(lines)})
			}
		}
		slices.SortStableFunc(lines, func(a, b line) int { return a.second - b.second })
		var want []string
		for _, l := range lines {
			want = append(want, fmt.Sprintf("1970-01-01T00:00:%02d|%d", l.second, l.id))
		}
		if log, err := read(Options{Attributes: []string{"id"}}, files...); err != nil || !slices.Equal(rows(log), want) {
			t.Fatalf("error %v, or not in the order %q", err, want)
		}
	})
}

func TestPoolKeepsValuesAcrossChunksAndStoresRepeatsOnce(t *testing.T) {
	p := newPool()
	refs := map[string]uint32{}
	for i := range 100 {
		value := strings.Repeat(fmt.Sprint(i%10), maxValue-i)
		refs[value], _ = p.add(value)
		if again, _ := p.add(value); again != refs[value] {
			t.Fatalf("value %d was stored twice", i)
		}
	}
	for value, ref := range refs {
		if p.get(ref) != value {
			t.Fatalf("the value of %d bytes changed", len(value))
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"time,client,tokens\n3/5/26 1:00 PM,a,\"1,2\"\n", `[{"time":1e9,"a":{"b":1}}]`, combinedLine} {
		f.Add(seed)
	}
	for _, name := range slices.Sorted(maps.Keys(traffic.Proxies)) {
		f.Add(twoRequests(traffic.Proxies[name]))
	}
	f.Fuzz(func(t *testing.T, text string) {
		log, err := read(Options{Attributes: []string{"client", "path", "host"}, Outcomes: true}, text)
		if err != nil {
			return
		}
		var last int64
		for r := range log.Requests() {
			if r.At < last {
				t.Fatalf("%d follows %d", r.At, last)
			}
			last = r.At
		}
	})
}
