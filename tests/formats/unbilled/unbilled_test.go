// Package unbilled_test opens the folder and the ticket of a request whose account could not be read. See tests/formats/README.md.
package unbilled_test

import (
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/store/datadir"
	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/simstore"
)

var newSample = flag.String("write", "", "have this release write a sample to testdata/`NAME`")

const plans = `accounts: [api_key, tenant]
rules: [{name: quota, key: [tenant], algorithm: fixed_window, rate: 100/month, usage: true}]`

// start runs a node on the folder. Samples are written and read on fake time, so in the same minute.
func start(t *testing.T, backend *simstore.Store, dir string) (simstore.Instance, *node.Node) {
	n, err := node.New(node.Options{
		Store: backend, Disk: datadir.Open(dir, backend), Rules: []byte(plans), TicketKeys: []string{"sample"},
		Compile: rulefile.Parse, Log: slog.New(slog.DiscardHandler),
	})
	rig.Must(t, err)
	n.Start()
	t.Cleanup(func() { rig.Must(t, n.Stop(nil)) })
	return simstore.Instance{Engine: n.Engine}, n
}

// A sample is from an instance that started in an outage, admitted a cost of 3 and one of 4 with a ticket, and stopped.
func write(t *testing.T, dir string) {
	rig.Must(t, os.Mkdir(dir, 0o755)) // a sample is never written again
	backend := simstore.New()
	backend.Set(simstore.Faults{Err: simstore.ErrDown, Hit: simstore.Everything})
	i, _ := start(t, backend, dir)
	ticketed := simstore.Request(4, "api_key", "sample-key")
	ticketed.Ticket = true
	i.Ask(simstore.Request(3, "api_key", "sample-key"))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "ticket"), []byte(i.Ask(ticketed).Ticket), 0o644))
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
			backend := simstore.New()
			_, other := start(t, backend, t.TempDir())
			key := accounts.Saved{Holder: rules.HolderOf("api_key", "sample-key"), Account: rules.Account{Attributes: map[string]string{"tenant": "acme"}}}
			_, err = other.Accounts.Import(t.Context(), other.Rules(), []accounts.Saved{key})
			rig.Must(t, err)
			i, _ := start(t, backend, dir)
			time.Sleep(5 * time.Second)
			rig.Must(t, i.Report(t.Context(), &limiter.Report{Ticket: string(ticket), Costs: limiter.Costs{Cost: new(int64(10))}}))
			if used := i.Ask(simstore.Request(0, "tenant", "acme")).Limits[0].Used; used != 13 {
				t.Errorf("%s: the store has %d", sample.Name(), used)
			}
		})
	}
}
