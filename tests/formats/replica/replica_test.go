// Package replica_test opens what each release stored in two regions that were apart. See tests/formats/README.md.
package replica_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/usage"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/simstore"
)

var newSample = flag.String("write", "", "have this release write a sample to testdata/`NAME`.json")

const ruleText = "accounts: [tenant]\nrules: [{name: quota, key: [tenant], algorithm: fixed_window, rate: 100/h, usage: {notify: [50%]}}]"

var names = []string{"eu", "us"}

// content is one store's. Its counters are left out.
type content struct {
	Documents map[string][]byte
	Records   map[string]map[string]json.RawMessage // by collection and id
}

type fleet struct {
	stores     map[string]*simstore.Store
	crossings  []*simstore.Store
	nodes      []*node.Node
	thresholds chan usage.Threshold
}

func newFleet() *fleet {
	return &fleet{stores: map[string]*simstore.Store{"eu": simstore.New(), "us": simstore.New()}, thresholds: make(chan usage.Threshold, 10)}
}

func (f *fleet) start(t *testing.T) {
	for _, own := range names {
		o := node.Options{Region: own, Rules: []byte(ruleText), Compile: rulefile.Parse, Merge: rulefile.Merge, TicketKeys: []string{"a key"}, Log: slog.New(slog.DiscardHandler)}
		for _, name := range names {
			link := f.stores[name].Link()
			if o.Regions = append(o.Regions, node.Region{Name: name, Store: link}); name != own {
				f.crossings = append(f.crossings, link)
			}
		}
		n, err := node.New(o)
		rig.Must(t, err)
		n.Usage.SendTo([]usage.Receiver{{ID: "one", Send: func(_ context.Context, t usage.Threshold) (bool, error) {
			f.thresholds <- t
			return false, nil
		}}})
		n.Start()
		t.Cleanup(func() { _ = n.Stop(nil) })
		f.nodes = append(f.nodes, n)
	}
	time.Sleep(30 * time.Second)
}

func save(t *testing.T, n *node.Node, tenant, plan string) {
	h := rules.HolderOf("tenant", tenant)
	_, err := n.Accounts.Change(t.Context(), n.Book.Current().Set, h, func(*accounts.Saved) (*accounts.Saved, error) {
		if plan == "" {
			return nil, nil
		}
		return &accounts.Saved{Holder: h, Value: tenant, Account: rules.Account{Attributes: map[string]string{"plan": plan}}}, nil
	})
	rig.Must(t, err)
	time.Sleep(time.Second)
}

func write(t *testing.T, path string) {
	f, end := newFleet(), time.Now().Add(time.Hour).UnixMicro()
	f.start(t)
	eu, us := f.nodes[0], f.nodes[1]
	var many []netip.Prefix
	for i := range 600 {
		many = append(many, netip.MustParsePrefix(fmt.Sprintf("10.0.%d.%d/32", i/256, i%256)))
	}
	_, err := eu.Blocks.Block(many, time.Time{})
	rig.Must(t, err)
	simstore.Instance{Engine: us.Engine}.Ask(simstore.Request(50, "tenant", "acme"))
	save(t, eu, "deleted", "free")
	time.Sleep(2 * time.Second)
	for _, link := range f.crossings {
		link.Set(simstore.Faults{Err: simstore.ErrDown, Hit: simstore.Everything})
	}
	save(t, us, "deleted", "")
	save(t, us, "both", "earlier")
	save(t, eu, "both", "later")

	documents := []string{"regions", "copying", "accounts", "mark", "blocks", "blocks.moving"}
	for i := range 32 {
		documents = append(documents, fmt.Sprint("blocks.", i))
	}
	sample := map[string]content{}
	for name, s := range f.stores {
		c := content{map[string][]byte{}, map[string]map[string]json.RawMessage{}}
		for _, name := range documents {
			if doc, _ := s.Get(t.Context(), name, ""); doc.Version != "" {
				c.Documents[name] = doc.Body
			}
		}
		for _, in := range []string{"accounts/tenant", "copy-to/eu", "copy-to/us", "recheck-in/eu", "recheck-in/us", fmt.Sprint("usage-claims/", end)} {
			page, _, _ := s.ListRecords(t.Context(), store.Collection{Name: in}, "", 100)
			c.Records[in] = map[string]json.RawMessage{}
			for _, r := range page {
				c.Records[in][r.ID] = r.Body
			}
		}
		sample[name] = c
	}
	text, _ := json.Marshal(sample)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) // a sample is never written again
	rig.Must(t, err)
	defer file.Close()
	_, err = file.Write(text)
	rig.Must(t, err)
}

func TestSamples(t *testing.T) {
	if *newSample != "" {
		synctest.Test(t, func(t *testing.T) { write(t, filepath.Join("testdata", *newSample+".json")) })
	}
	paths, _ := filepath.Glob("testdata/*.json")
	if len(paths) == 0 {
		t.Fatal("there is no sample")
	}
	for _, path := range paths {
		synctest.Test(t, func(t *testing.T) { open(t, path) })
	}
}

// open expects the regions to finish the copying that the cut held up.
func open(t *testing.T, path string) {
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	var sample map[string]content
	rig.Must(t, json.Unmarshal(text, &sample))
	f := newFleet()
	for name, c := range sample {
		for document, body := range c.Documents {
			_, err := f.stores[name].Put(t.Context(), document, store.Document{Body: body}, 0)
			rig.Must(t, err)
		}
		for in, records := range c.Records {
			for id, body := range records {
				f.stores[name].WriteRecords(t.Context(), store.Collection{Name: in}, []store.Write{{Record: store.Record{ID: id, Document: store.Document{Body: body}}}})
			}
		}
	}
	time.Sleep(time.Minute) // to after it was written
	f.start(t)
	for _, n := range f.nodes {
		page, _, err := n.Accounts.Page(t.Context(), "tenant", "", 10)
		rig.Must(t, err)
		entries, err := n.Audit.Entries(t.Context())
		rig.Must(t, err)
		if len(page) != 1 || page[0].Attributes["plan"] != "later" || len(slices.Collect(n.Blocks.All())) != 600 {
			t.Errorf("%s: there are the accounts %+v, or not all blocks", path, page)
		}
		if len(entries) != 1 || entries[0].Action != audit.Conflict || !strings.Contains(entries[0].What, "earlier") {
			t.Errorf("%s: the trail is %+v", path, entries)
		}
	}
	simstore.Instance{Engine: f.nodes[0].Engine}.Ask(simstore.Request(50, "tenant", "acme"))
	if time.Sleep(30 * time.Second); len(f.thresholds) > 0 {
		t.Errorf("%s: a threshold was sent again", path)
	}
}
