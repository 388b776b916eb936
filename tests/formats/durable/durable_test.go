// Package durable_test opens the counters that each format of memory:// kept. See tests/formats/README.md.
package durable_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/weir-limiter/weir/adapters/store/durable"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/simstore"
)

var newSample = flag.String("write", "", "have this release write a sample to testdata/`NAME`")

// open runs an engine on the folder. Samples are written and read on fake time, so at the same moment.
func open(t *testing.T, dir string) simstore.Instance {
	kept, err := durable.Open(durable.Options{Dir: dir, Name: "127.0.0.1:8080"})
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, kept.Close()) })
	return simstore.Instance{Engine: limiter.New(limiter.Options{
		Store: kept, Namespace: "default", Secrets: limiter.Keys("the-sample-api-key"), Rules: limiter.Fixed(simstore.Rules(t,
			"name: bucket, key: [user], rate: 10/day, burst: 10, refund_on: [5xx]",
			"name: fixed, key: [user], algorithm: fixed_window, rate: 10/month",
			"name: sliding, key: [user], algorithm: sliding_window, rate: 10/h",
			"name: log, key: [user], algorithm: sliding_log, rate: 10/h",
		)),
	})}
}

// A sample holds what two checks of cost 3 left behind, after one was reported to have cost 1.
func write(t *testing.T, dir string) {
	rig.Must(t, os.Mkdir(dir, 0o755)) // a sample is never written again
	weir := open(t, dir)
	weir.Ask(simstore.Request(3, "user", "zoë"))
	ticket := weir.Ask(simstore.Request(3, "user", "zoë")).Ticket
	rig.Must(t, weir.Report(t.Context(), &limiter.Report{Ticket: ticket, Costs: limiter.Costs{Cost: new(int64(1))}}))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "ticket"), []byte(ticket), 0o644))
}

func TestSamples(t *testing.T) {
	if *newSample != "" {
		synctest.Test(t, func(t *testing.T) { write(t, filepath.Join("testdata", *newSample)) })
	}
	samples, err := os.ReadDir("testdata")
	rig.Must(t, err)
	for _, sample := range samples {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			rig.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", sample.Name()))))
			ticket, err := os.ReadFile(filepath.Join(dir, "ticket"))
			rig.Must(t, err)
			weir, got := open(t, dir), ""
			for _, l := range weir.Ask(simstore.Request(0, "user", "zoë")).Limits {
				got += fmt.Sprintf("%s %d, ", l.Rule.Name, l.Remaining)
			}
			err = weir.Report(t.Context(), &limiter.Report{Ticket: string(ticket)})
			if got != "bucket 6, fixed 6, sliding 6, log 6, " || !errors.Is(err, limiter.ErrDuplicate) {
				t.Errorf("%s has %sand its settled ticket gets %v", sample.Name(), got, err)
			}
		})
	}
}
