// Package admin_test opens the blocks, the overrides and the audit trail that each release wrote. See tests/formats/README.md.
package admin_test

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/blocks"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/simstore"
)

var newSample = flag.String("write", "", "have this release write a sample to testdata/`NAME`")

var (
	quiet = slog.New(slog.DiscardHandler)
	end   = time.Date(2000, 1, 2, 0, 0, 0, 0, time.UTC) // a day after fake time starts
	// Entries of the sample are this one, with another Version each.
	entry = audit.Entry{Author: "zoë", Claimed: "on call", Action: audit.Save, Rule: "api", What: "Edit api", Note: "née", Unsure: true}
)

func client(dir string) documents.Client {
	return documents.Client{Store: memory.NewDocuments(dir), Timeout: time.Minute}
}

func openBlocks(t *testing.T, shared documents.Client, copies store.Documents) *blocks.List {
	return blocks.New(blocks.Options{Store: shared, Log: quiet, Copies: documents.Copies{Store: copies, OnError: func(err error) { t.Error(err) }}})
}

// write makes enough entries to fill a base and a page.
func write(t *testing.T, dir string) {
	rig.Must(t, os.Mkdir(dir, 0o755)) // a sample is never written again
	shared, networks := client(filepath.Join(dir, "store")), make([]netip.Prefix, 600)
	for i := range networks {
		networks[i] = netip.MustParsePrefix(fmt.Sprintf("10.0.%d.%d/32", i/256, i%256))
	}
	list, trail := openBlocks(t, shared, memory.NewDocuments(filepath.Join(dir, "copy"))), audit.New(shared, nil, quiet)
	_, first := list.Block(networks, time.Time{})
	_, second := list.Block([]netip.Prefix{netip.MustParsePrefix("2001:db8::/32")}, end)
	_, third := list.Unblock(networks[:1])
	rig.Must(t, errors.Join(first, second, third))
	for e := entry; e.Version < 201; trail.Record(e) {
		e.Version++
	}
}

func TestSamples(t *testing.T) {
	if *newSample != "" {
		synctest.Test(t, func(t *testing.T) { write(t, filepath.Join("testdata", *newSample)) })
	}
	samples, err := os.ReadDir("testdata")
	rig.Must(t, err)
	for _, sample := range samples {
		dir := t.TempDir()
		rig.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", sample.Name()))))
		synctest.Test(t, func(t *testing.T) {
			shared := client(filepath.Join(dir, "store"))
			stored, copied := openBlocks(t, shared, nil), openBlocks(t, client(""), memory.NewDocuments(filepath.Join(dir, "copy")))
			rig.Must(t, stored.Refresh(t.Context()))
			for _, list := range []*blocks.List{stored, copied} {
				all := slices.Collect(list.All())
				if len(all) != 600 || all[0].Network.String() != "10.0.0.1/32" || !all[0].Until.IsZero() || all[599].Network.String() != "2001:db8::/32" || all[599].Until != end {
					t.Errorf("%s has the blocks %v", sample.Name(), all)
				}
			}
			entries, err := audit.New(shared, nil, quiet).Entries(t.Context())
			if err != nil || len(entries) != 201 {
				t.Fatalf("%s has %d entries: %v", sample.Name(), len(entries), err)
			}
			for i, got := range entries {
				want := entry
				if want.ID, want.Time, want.Version = got.ID, got.Time, 201-i; got != want || got.Time.Year() != 2000 {
					t.Fatalf("%s has the entry %+v", sample.Name(), got)
				}
			}
		})
	}
}

func TestALaterTrailIsNeitherReadNorOverwritten(t *testing.T) {
	shared := client("")
	later := documents.Open[audit.Entry](shared, documents.Kind{Format: 99, Compressed: true}, "audit")
	rig.Must(t, later.Write(t.Context(), &entry))
	trail := audit.New(shared, nil, quiet)
	trail.Record(entry)
	_, err := trail.Entries(t.Context())
	if changed, _ := later.Read(t.Context()); changed || !errors.Is(err, documents.ErrUnreadable) {
		t.Errorf("overwritten: %v; read: %v", changed, err)
	}
}

func TestOverrideSamples(t *testing.T) {
	sample := func(tenant int) *rules.Temporary {
		return &rules.Temporary{Rule: "api", Match: map[string][]string{"tenant": {fmt.Sprint("zoë-", tenant)}}, Rate: "9/s", Burst: new(int64(20)), Until: end}
	}
	if *newSample != "" {
		synctest.Test(t, func(t *testing.T) {
			dir := filepath.Join("overrides", *newSample)
			rig.Must(t, os.Mkdir(dir, 0o755))
			list := openBlocks(t, client(dir), nil)
			_, given := list.Override([]*rules.Temporary{sample(3), sample(1), sample(2)})
			_, ended := list.End(sample(1))
			rig.Must(t, errors.Join(given, ended))
		})
	}
	samples, err := os.ReadDir("overrides")
	rig.Must(t, err)
	for _, folder := range samples {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			rig.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join("overrides", folder.Name()))))
			list := openBlocks(t, client(dir), nil)
			rig.Must(t, list.Refresh(t.Context()))
			got := list.Overrides(simstore.Rules(t, "name: api, key: [tenant], rate: 1/s"))
			if len(got) != 2 || got[0].Seal() != sample(3).Seal() || got[1].Seal() != sample(2).Seal() || got[0].Unfit != "" {
				t.Fatalf("%s has the overrides %+v", folder.Name(), got)
			}
			if ended, err := list.End(sample(2)); ended != 1 {
				t.Errorf("an override of %s cannot be ended: %v", folder.Name(), err)
			}
		})
	}
}
