// Package usage_test opens the usage records, and the handover, that each release wrote. See tests/formats/README.md.
package usage_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/store/datadir"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/usage"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/simstore"
)

var newSample = flag.String("write", "", "have this release write a sample to testdata/`NAME`")

const rules = `rules:
- {name: plan, key: [tenant], algorithm: fixed_window, rate: 10/h, usage: {notify: [50%]}, overrides: [{match: {method: GET}, rate: 20/h}]}`

// Samples are written and read on fake time.
var begin = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// tapped notes the collections that are written.
type tapped struct {
	*simstore.Store
	written sync.Map
}

func (s *tapped) WriteRecords(ctx context.Context, in store.Collection, writes []store.Write) {
	s.written.Store(in.Name, in)
	s.Store.WriteRecords(ctx, in, writes)
}

type collection struct {
	Until      int64
	FromChecks bool
	Records    map[string]json.RawMessage
}

func start(t *testing.T, backend store.Backend, dir string, at time.Duration, receivers ...usage.Receiver) *node.Node {
	time.Sleep(time.Until(begin.Add(at)))
	n, err := node.New(node.Options{
		Store: backend, Disk: datadir.Open(filepath.Join(dir, "disk"), backend), Rules: []byte(rules), RuleFile: "rules.yaml", TicketKeys: []string{"a key"},
		Compile: rulefile.Parse, Log: slog.New(slog.DiscardHandler),
	})
	rig.Must(t, err)
	n.Usage.SendTo(receivers)
	n.Start()
	time.Sleep(10 * time.Second)
	return n
}

// A sample has a swept window, a threshold that is yet to be sent, the next window's sweep, and
// the handover of a key that was admitted in an outage.
func write(t *testing.T, dir string) {
	rig.Must(t, os.Mkdir(dir, 0o755)) // a sample is never written again
	backend := &tapped{Store: simstore.New()}
	spend := func(n *node.Node, cost int64, attributes ...string) {
		simstore.Instance{Engine: n.Engine}.Ask(simstore.Request(cost, attributes...))
	}
	n := start(t, backend, t.TempDir(), 0)
	spend(n, 6, "tenant", "zoë")
	spend(n, 2, "tenant", "zoë", "method", "GET")
	rig.Must(t, n.Stop(nil))
	n = start(t, backend, dir, 80*time.Minute)
	spend(n, 1, "tenant", "zoë")
	backend.Set(simstore.Faults{Err: simstore.ErrDown, Hit: simstore.Everything})
	spend(n, 3, "tenant", "late")
	rig.Must(t, n.Stop(nil))
	backend.Set(simstore.Faults{})

	sample := map[string]collection{}
	for _, written := range backend.written.Range {
		in := written.(store.Collection)
		sample[in.Name] = collection{in.Until, in.FromChecks, map[string]json.RawMessage{}}
		records, _, err := backend.ListRecords(t.Context(), in, "", 100)
		rig.Must(t, err)
		for _, r := range records {
			sample[in.Name].Records[r.ID] = r.Body
		}
	}
	text, err := json.MarshalIndent(sample, "", " ")
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(filepath.Join(dir, "records.json"), text, 0o644))
}

func load(t *testing.T, dir string) *simstore.Store {
	text, err := os.ReadFile(filepath.Join(dir, "records.json"))
	rig.Must(t, err)
	var sample map[string]collection
	rig.Must(t, json.Unmarshal(text, &sample))
	backend := simstore.New()
	for name, c := range sample {
		for id, body := range c.Records {
			writes := []store.Write{{Record: store.Record{ID: id, Document: store.Document{Body: body}}}}
			backend.WriteRecords(t.Context(), store.Collection{Name: name, Until: c.Until, FromChecks: c.FromChecks}, writes)
			rig.Must(t, writes[0].Err)
		}
	}
	return backend
}

func TestSamples(t *testing.T) {
	if *newSample != "" {
		synctest.Test(t, func(t *testing.T) { write(t, filepath.Join("testdata", *newSample)) })
	}
	samples, err := os.ReadDir("testdata")
	rig.Must(t, err)
	for _, sample := range samples {
		synctest.Test(t, func(t *testing.T) {
			dir, got := t.TempDir(), map[string]bool{}
			rig.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", sample.Name()))))
			backend := load(t, dir)
			n := start(t, backend, dir, 81*time.Minute, usage.Receiver{Send: func(_ context.Context, t usage.Threshold) (bool, error) {
				got[fmt.Sprint(t.Row.Key, t.Percent)] = true
				return false, nil
			}})
			listing, err := n.Usage.List(t.Context(), usage.Query{Rule: "plan", Since: begin})
			rig.Must(t, err)
			rows, err := listing.Next(t.Context(), 100)
			rig.Must(t, err)
			rig.Must(t, n.Stop(nil))
			for _, r := range rows {
				got[fmt.Sprintf("%v %s %d/%d %s", r.Key, r.From.Format("15:04"), r.Used, r.Limit, r.Scope)] = true
			}
			want := []string{"map[tenant:late] 01:00 3/10 ", "map[tenant:zoë] 00:00 2/20 method=GET", "map[tenant:zoë] 00:00 6/10 ", "map[tenant:zoë] 50"}
			if all := slices.Sorted(maps.Keys(got)); !slices.Equal(all, want) {
				t.Errorf("%s has %q", sample.Name(), all)
			}
		})
	}
}
