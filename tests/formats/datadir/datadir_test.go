// Package datadir_test opens what an instance of a fleet left in its data folder. See tests/formats/README.md.
package datadir_test

import (
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/store/datadir"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/simstore"
)

var newSample = flag.String("write", "", "have this release write a sample to testdata/`NAME`")

const saved = `rules:
- {name: bucket, rate: 10/day, burst: 10}
- {name: fixed, algorithm: fixed_window, rate: 10/month}
- {name: log, algorithm: sliding_log, rate: 10/h}`

var down = simstore.Faults{Err: simstore.ErrDown, Hit: simstore.Everything}

// start runs a node on the folder. Samples are written and read on fake time, so in the same minute.
func start(t *testing.T, backend *simstore.Store, dir string) *node.Node {
	n, err := node.New(node.Options{
		Store: backend, Disk: datadir.Open(dir, backend), Rules: []byte("rules: []"), BuiltIn: true,
		Compile: rulefile.Parse, Log: slog.New(slog.DiscardHandler),
	})
	rig.Must(t, err)
	n.Start()
	t.Cleanup(func() { rig.Must(t, n.Stop(nil)) })
	return n
}

// A sample is from one of two instances, which admitted 3 in an outage and then stopped.
func write(t *testing.T, dir string) {
	rig.Must(t, os.Mkdir(dir, 0o755)) // a sample is never written again
	backend := simstore.New()
	n := start(t, backend, dir)
	start(t, backend, t.TempDir())
	_, err := n.Book.Save(t.Context(), rulebook.Edit{Rule: "bucket", Rewrite: func(*rulebook.Edition) (string, error) { return saved, nil }})
	rig.Must(t, err)
	time.Sleep(3 * time.Second)
	backend.Set(down)
	simstore.Instance{Engine: n.Engine}.Admits(3, simstore.Request(1))
}

func TestSamples(t *testing.T) {
	if *newSample != "" {
		synctest.Test(t, func(t *testing.T) { write(t, filepath.Join("testdata", *newSample)) })
	}
	samples, err := os.ReadDir("testdata")
	rig.Must(t, err)
	for _, sample := range samples {
		synctest.Test(t, func(t *testing.T) {
			dir, backend := t.TempDir(), simstore.New()
			rig.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", sample.Name()))))
			time.Sleep(5 * time.Second)
			backend.Set(down)
			n := start(t, backend, dir)
			if e := n.Book.Current(); e.Text != saved || e.Rule != "bucket" || n.Instances() != 2 {
				t.Errorf("%s: %d instances, and the rules %+v", sample.Name(), n.Instances(), e)
			}
			backend.Set(simstore.Faults{})
			time.Sleep(3 * time.Second)
			got := ""
			for _, l := range (simstore.Instance{Engine: start(t, backend, t.TempDir()).Engine}).Ask(simstore.Request(0)).Limits {
				got += fmt.Sprintf("%s %d, ", l.Rule.Name, l.Remaining)
			}
			if got != "bucket 7, fixed 7, log 7, " {
				t.Errorf("%s: the store has %s", sample.Name(), got)
			}
		})
	}
}
