// Package formats_test opens the data that each release wrote. See tests/formats/README.md.
package formats_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/simstore"
)

const namespace = "default"

func TestSamples(t *testing.T) {
	if *newSample != "" {
		writeSample(t, filepath.Join("testdata", *newSample))
	}
	samples, err := os.ReadDir("testdata")
	must(t, err)
	for _, sample := range samples {
		if !sample.IsDir() {
			continue
		}
		dir := filepath.Join("testdata", sample.Name())
		t.Run(sample.Name()+"/memory", func(t *testing.T) {
			data := t.TempDir()
			must(t, os.CopyFS(data, os.DirFS(filepath.Join(dir, "memory", "namespace-"+namespace))))
			r := open(t, readJSON[facts](t, dir, "memory", "facts.json"), memory.New(100), memory.NewDocuments(data))
			r.expectRules()
		})
		for name, start := range sharedStores {
			t.Run(sample.Name()+"/"+name, func(t *testing.T) {
				items := readJSON[[]item](t, dir, name, "data.json")
				r := openShared(t, start(t), filepath.Join(dir, name), items)
				r.expectRules()
				r.expectRemaining("bucket 7, large 930000, fixed 7, sliding 7, log 7, slots 7, ")
				must(t, r.settle())
				r.expectRemaining("bucket 9, large 930000, fixed 9, sliding 9, log 9, slots 10, ")
			})
			t.Run(sample.Name()+"/"+name+" from a later release", func(t *testing.T) {
				testLater(t, start(t), filepath.Join(dir, name))
			})
		}
	}
}

// testLater raises every version in the sample, which also shows that everything has one.
func testLater(t *testing.T, s sharedStore, dir string) {
	items := readJSON[[]item](t, dir, "data.json")
	for i := range items {
		raiseVersion(t, &items[i])
	}
	r := openShared(t, s, dir, items)
	before := s.dump()
	if e := r.book.Current(); e.Problem == nil || e.Text != firstRules {
		t.Errorf("the rules were read: %s", e.Text)
	}
	_, err := r.book.Save(t.Context(), rulebook.Edit{Rewrite: func(*rulebook.Edition) (string, error) { return "rules: []", nil }})
	if !errors.Is(err, rulebook.ErrLocked) {
		t.Errorf("a save gave %v", err)
	}
	if err := r.settle(); !errors.Is(err, limiter.ErrBadTicket) {
		t.Errorf("the ticket secret was read: %v", err)
	}
	r.Engine = limiter.New(limiter.Options{Store: r.counters, Rules: limiter.Fixed(r.book.Current().Set), Namespace: namespace, Clock: r.Written.UnixMicro})
	if d := r.Ask(request(1)); !d.Degraded {
		t.Errorf("the counters were read: %+v", d.Limits)
	}
	if !reflect.DeepEqual(before, s.dump()) {
		t.Error("something was overwritten")
	}
}

func raiseVersion(t *testing.T, it *item) {
	if len(it.Body) == 0 {
		if len(it.State) == 0 || it.State[0] != 1 && it.State[0] != 2 {
			t.Fatalf("%s has no version", it.ID)
		}
		it.State[0] = 99
		return
	}
	text := it.Body
	unpacker, plain := gzip.NewReader(bytes.NewReader(text))
	if plain == nil {
		text, _ = io.ReadAll(unpacker)
	}
	rest, versioned := bytes.CutPrefix(text, []byte(`{"format":`))
	if !versioned {
		t.Fatalf("%s has no version: %.80s", it.ID, text)
	}
	if it.Body = slices.Concat([]byte(`{"format":99`), rest); plain == nil {
		var packed bytes.Buffer
		packer := gzip.NewWriter(&packed)
		_, err := packer.Write(it.Body)
		must(t, errors.Join(err, packer.Close()))
		it.Body = packed.Bytes()
	}
}

// reader is this release on a sample, at the moment that the sample was written.
type reader struct {
	simstore.Instance
	facts
	t        *testing.T
	book     *rulebook.Book
	counters store.Store
}

func openShared(t *testing.T, s sharedStore, dir string, items []item) *reader {
	for _, it := range items {
		s.put(it)
	}
	f := readJSON[facts](t, dir, "facts.json")
	backend, err := s.open(f.Written.UnixMicro)
	must(t, err)
	t.Cleanup(func() { backend.Close() })
	must(t, backend.Connect(t.Context()))
	return open(t, f, fleet.New(backend, fleet.Options{Namespace: namespace, Clock: f.Written.UnixMicro, Timeout: time.Minute}), backend)
}

func open(t *testing.T, f facts, counters store.Store, held store.Documents) *reader {
	client := documents.Client{Store: held, Timeout: time.Minute}
	book, err := rulebook.New(rulebook.Options{
		Documents: client, Compile: rulefile.Parse,
		OnChange: func(*rulebook.Edition) {}, OnProblem: func(error) {},
	}, []byte(firstRules))
	must(t, err)
	must(t, book.Refresh(t.Context()))
	r := &reader{facts: f, t: t, book: book, counters: counters}
	r.Engine = limiter.New(limiter.Options{
		Store: counters, Rules: limiter.Fixed(book.Current().Set), Namespace: namespace, Clock: f.Written.UnixMicro,
		Secrets: limiter.NewStoredSecret(client),
	})
	return r
}

func request(cost int64) *limiter.Request {
	return simstore.Request(cost, "user", "zoë", "ip", "2001:db8::1")
}

func (r *reader) expectRules() {
	e := r.book.Current()
	if e.Problem != nil || e.Version != 2 || len(e.Set.Rules) != 7 || len(e.History()) != 2 {
		r.t.Fatalf("got version %d with the history %v: %v", e.Version, e.History(), e.Problem)
	}
	for i, want := range []string{firstRules, secondRules} {
		revision, text, _ := r.book.At(e, i+1)
		if text != want || revision.Author != "operator" || revision.Note != fmt.Sprint("edit ", i+1) || r.Written.Sub(revision.Saved) > time.Minute {
			r.t.Errorf("got %+v with %s", revision, text)
		}
	}
}

func (r *reader) expectRemaining(want string) {
	r.t.Helper()
	d, got := r.Ask(request(0)), ""
	for _, l := range d.Limits {
		got += fmt.Sprintf("%s %d, ", l.Rule.Name, l.Remaining)
	}
	if got != want || d.Degraded {
		r.t.Errorf("got %sdegraded %t; want %s", got, d.Degraded, want)
	}
}

// settle reports that the sample's check cost 1.
func (r *reader) settle() error {
	return r.Report(r.t.Context(), &limiter.Report{Ticket: r.Ticket, Costs: limiter.Costs{Cost: new(int64(1))}})
}
