// Package accounts_test opens the accounts that each release stored and exported. See tests/formats/README.md.
package accounts_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/weir-limiter/weir/adapters/accountfile"
	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
)

var newSample = flag.String("write", "", "have this release write a sample to testdata/`NAME`")

var (
	set, _  = rulefile.Parse([]byte("accounts: [tenant]\nrules: []"))
	tenants = store.Collection{Name: "accounts/tenant"}
	holder  = rules.HolderOf("tenant", "=Zoë")
	row     = accountfile.Row{Value: "=Zoë", Account: rules.Account{
		Attributes: map[string]string{"plan": "pro"}, Blocked: true,
		Limits: map[string]rules.Numbers{"api": {Rate: "5/s", Burst: new(int64(9))}, "jobs": {Limit: new(int64(0))}},
	}}
)

// open keeps the feed in the folder.
func open(dir string, records store.Records) *accounts.Directory {
	return accounts.New(accounts.Options{
		Records: &documents.Records{Store: records, Timeout: time.Minute}, Documents: documents.Client{Store: memory.NewDocuments(dir), Timeout: time.Minute},
		InUse: func() bool { return true }, Log: slog.New(slog.DiscardHandler),
	})
}

func write(t *testing.T, dir string) {
	rig.Must(t, os.Mkdir(dir, 0o755)) // a sample is never written again
	records := memory.NewRecords(10)
	_, err := open(dir, records).Import(t.Context(), set, []accounts.Saved{{Holder: holder, Value: row.Value, Account: row.Account}})
	rig.Must(t, err)
	page, _, err := records.ListRecords(t.Context(), tenants, "", 10)
	rig.Must(t, err)
	stored, _ := json.Marshal(map[string]json.RawMessage{page[0].ID: page[0].Body})
	rig.WriteFile(t, filepath.Join(dir, "records.json"), string(stored))
	var table, lines bytes.Buffer
	for _, w := range []accountfile.Writer{accountfile.NewCSV(&table), accountfile.NewJSONLines(&lines)} {
		rig.Must(t, errors.Join(w.Write(row), w.Close()))
	}
	rig.WriteFile(t, filepath.Join(dir, "export.csv"), table.String())
	rig.WriteFile(t, filepath.Join(dir, "export.jsonl"), lines.String())
}

func TestSamples(t *testing.T) {
	if *newSample != "" {
		write(t, filepath.Join("testdata", *newSample))
	}
	samples, err := os.ReadDir("testdata")
	rig.Must(t, err)
	for _, sample := range samples {
		dir, records := filepath.Join("testdata", sample.Name()), memory.NewRecords(10)
		file := func(name string) []byte {
			content, err := os.ReadFile(filepath.Join(dir, name))
			rig.Must(t, err)
			return content
		}
		var stored map[string]json.RawMessage
		rig.Must(t, json.Unmarshal(file("records.json"), &stored))
		for id, body := range stored {
			records.WriteRecords(t.Context(), tenants, []store.Write{{Record: store.Record{ID: id, Document: store.Document{Body: body}}}})
		}
		file("accounts") // the feed
		directory := open(dir, records)
		rig.Must(t, directory.Refresh(t.Context()))
		if got, err := directory.Get(t.Context(), holder); got == nil || got.Value != row.Value || !reflect.DeepEqual(got.Account, row.Account) {
			t.Errorf("%s has the account %+v: %v", sample.Name(), got, err)
		}
		for _, name := range []string{"export.csv", "export.jsonl"} {
			rows, faults, err := accountfile.Read(bytes.NewReader(file(name)), "tenant", accountfile.Bounds{})
			if len(rows) != 1 || rows[0].Value != row.Value || !reflect.DeepEqual(rows[0].Account, row.Account) {
				t.Errorf("%s/%s has %+v: %v %v", sample.Name(), name, rows, faults, err)
			}
		}
	}
}

func TestALaterAccountIsNeitherTakenForNoneNorOverwritten(t *testing.T) {
	records := memory.NewRecords(10)
	directory, list := open("", records), []accounts.Saved{{Holder: holder}}
	_, err := directory.Import(t.Context(), set, list)
	rig.Must(t, err)
	page, _, _ := records.ListRecords(t.Context(), tenants, "", 10)
	page[0].Body = []byte(`{"format":99}`)
	records.WriteRecords(t.Context(), tenants, []store.Write{{Record: page[0]}})

	directory.Fetch([]rules.Attribute{{Name: "tenant", Value: row.Value}}, store.Now())
	_, knowledge := directory.Find(set, "tenant", row.Value, store.Now())
	if _, err := directory.Import(t.Context(), set, list); !errors.Is(err, documents.ErrUnreadable) || knowledge != rules.Lost {
		t.Errorf("an import over it gave %v, and a check takes it for %v", err, knowledge)
	}
	rig.Must(t, directory.Discard(t.Context(), holder))
	if got, _ := directory.Get(t.Context(), holder); got != nil {
		t.Error("it cannot be deleted")
	}
}
