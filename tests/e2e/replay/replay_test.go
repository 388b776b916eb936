//go:build e2e

package replay

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

// sample is a copy of the sample folder, to run commands in.
type sample struct {
	*testing.T
	dir string
}

func newSample(t *testing.T) sample {
	s := sample{t, t.TempDir()}
	rig.Must(s, os.CopyFS(s.dir, os.DirFS(filepath.Join(rig.Root(t), "infra/rules/replay"))))
	return s
}

func (s sample) read(name string) string {
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	rig.Must(s, err)
	return string(text)
}

func (s sample) write(name, text string) {
	rig.WriteFile(s, filepath.Join(s.dir, name), text)
}

func (s sample) weir(args, stdin string) (stdout, stderr string, err error) {
	var problems strings.Builder
	command := exec.Command(rig.Build(s, "./functions/weir"), strings.Fields(args)...)
	command.Dir, command.Stdin, command.Stderr = s.dir, strings.NewReader(stdin), &problems
	out, err := command.Output()
	return string(out), problems.String(), err
}

func TestTheManualsCommandsPrintWhatItShows(t *testing.T) {
	s := newSample(t)
	manual, err := os.ReadFile(filepath.Join(rig.Root(t), "docs/guides/replay.md"))
	rig.Must(s, err)
	examples := regexp.MustCompile("(?s)```console\n\\$ weir ([^\n]*)\n(?:\\.\\.\\.\n)?(.*?)(?:\\.\\.\\.\n)?```").FindAllStringSubmatch(string(manual), -1)
	if len(examples) < 3 {
		t.Fatalf("found %d examples", len(examples))
	}
	for _, example := range examples {
		if stdout, stderr, err := s.weir(example[1], ""); err != nil || stderr != "" || !strings.Contains(stdout, example[2]) {
			t.Errorf("weir %s: %v\n%s%s", example[1], err, stdout, stderr)
		}
	}
	page := s.read("report.html")
	if strings.Count(page, "<svg") != 4 || !strings.Contains(page, `<rect class="refused"`) || regexp.MustCompile(`src=|href=|url\(|<script|ZgotmplZ`).MatchString(page) {
		t.Error("want two charts for each rule file, in a page that loads nothing")
	}
}

func TestTheSampleIsGeneratedAndEveryFormatOfItCountsAlike(t *testing.T) {
	s := newSample(t)
	generate := func(args ...string) string {
		log, err := exec.Command(rig.Build(t, "./tests/e2e/replay/generate"), args...).Output()
		rig.Must(s, err)
		return string(log)
	}
	if generate() != s.read("access.log") {
		t.Error("access.log is not what its generator prints")
	}
	fromCSV, _, err := s.weir("replay --rules guess.yaml --decisions", generate("-format", "csv"))
	rig.Must(s, err)
	if strings.Count(fromCSV, "\n") != 2000 || !strings.Contains(fromCSV, `"delay_ms"`) {
		t.Error("want 2,000 decisions from CSV, some of them queued")
	}
	for _, format := range []string{"jsonl", "apim-csv", "apim-jsonl"} {
		if got, _, err := s.weir("replay --rules guess.yaml --decisions", generate("-format", format)); err != nil || got != fromCSV {
			t.Errorf("%s: error %v, or other decisions than from CSV", format, err)
		}
	}
}

func TestAFileAndGzippedStandardInputAreMerged(t *testing.T) {
	s := newSample(t)
	lines := strings.SplitAfter(s.read("access.log"), "\n")
	s.write("later.log", strings.Join(lines[900:], "")+"not a request\n")
	var earlier bytes.Buffer
	packer := gzip.NewWriter(&earlier)
	_, err := io.WriteString(packer, strings.Join(lines[:900], ""))
	rig.Must(s, err)
	rig.Must(s, packer.Close())

	stdout, stderr, err := s.weir("replay --rules guess.yaml --json later.log -", earlier.String())
	rig.Must(s, err)
	type counts struct{ Requests, Allowed, Refused, Skipped int }
	var got counts
	rig.Must(s, json.Unmarshal([]byte(stdout), &got))
	if got != (counts{2000, 1682, 318, 1}) || !strings.Contains(stderr, "later.log: line 1101") {
		t.Errorf("%+v\n%s", got, stderr)
	}
}

func TestTheUnitOfTimesIsAskedForAndThenUsed(t *testing.T) {
	s := newSample(t)
	s.write("rules.yaml", "rules: [{name: all, algorithm: sliding_log, rate: 1/s}]")
	const trace = "timestamp\n0\n500\n3540000\n"
	if _, stderr, err := s.weir("replay --rules rules.yaml", trace); err == nil || !strings.Contains(stderr, "--time-unit") {
		t.Errorf("error %v: %s", err, stderr)
	}
	if stdout, _, err := s.weir("replay --rules rules.yaml --time-unit ms", trace); err != nil || !strings.Contains(stdout, "00:59:00") || !strings.Contains(stdout, "33.33%") {
		t.Errorf("error %v: %s", err, stdout)
	}
}

func TestDecisionsAreTheServicesOwnAnswers(t *testing.T) {
	s := newSample(t)
	s.write("rules.yaml", "rules: [{name: closed, match: {client: a}, rate: 0/s}, {name: trial, match: {client: b}, rate: 0/s, mode: shadow}, {name: bots, match: {client: c}, action: block}]")
	addr := rig.Addr(t)
	rig.Start(t, rig.Command{
		Path:  rig.Build(t, "./functions/weir"),
		Args:  []string{"serve", "--listen", addr, "--rules", filepath.Join(s.dir, "rules.yaml"), "--data-dir", s.dir},
		Ready: func() bool { return rig.Listening(addr) },
	})
	log, live := "time,client\n", ""
	for _, client := range []string{"a", "b", "c", "d"} {
		log += "2026-03-16T09:00:00Z," + client + "\n"
		response, err := http.Get("http://" + addr + "/v1/check?client=" + client)
		rig.Must(s, err)
		body, err := io.ReadAll(response.Body)
		rig.Must(s, err)
		rig.Must(s, response.Body.Close())
		live += strings.TrimSpace(string(body)) + "\n"
	}
	if replayed, _, err := s.weir("replay --rules rules.yaml --decisions", log); err != nil || replayed != live || !strings.Contains(live, `"would_refuse":true`) {
		t.Errorf("error %v\nreplayed:\n%slive:\n%s", err, replayed, live)
	}
}

func TestMistakesFailWithTheirCauseAndHarmNothing(t *testing.T) {
	s := newSample(t)
	log := s.read("access.log")
	for args, want := range map[string]string{
		"--html access.log access.log":          "ending in .html",
		"missing.log":                           "missing.log",
		"guess.yaml":                            "no access log",
		"--json --decisions access.log":         "can't be used together",
		"--rules shadow.yaml --decisions -":     "one rule file",
		"--suggest orders --max-refused 5 -":    "such as 0.1%",
		"--attribute client=session access.log": `keyed on "client"`,
		"--time-unit days access.log":           "ms",
		"--date-order ymd access.log":           "dmy",
	} {
		if stdout, stderr, err := s.weir("replay --rules guess.yaml "+args, ""); err == nil || strings.Contains(stdout, "REFUSED") || !strings.Contains(stderr, want) {
			t.Errorf("%s: error %v, want %q in: %s", args, err, want, stderr)
		}
	}
	if s.read("access.log") != log {
		t.Error("the log was changed")
	}
}
