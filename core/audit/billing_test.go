package audit

import (
	"log/slog"
	"testing"
	"time"

	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/documents"
)

func TestChangesToAccountsPushNoOtherEntryOut(t *testing.T) {
	trail := New(documents.Client{Store: memory.NewDocuments(""), Timeout: time.Minute}, nil, slog.New(slog.DiscardHandler))
	trail.Record(Entry{Action: Save})
	for range 12 {
		for range 1000 {
			trail.billing.failing = true // so that they are written together
			trail.Record(Entry{Action: Account})
		}
		trail.Flush(t.Context())
	}
	entries, err := trail.Entries(t.Context())
	if n := len(entries); err != nil || n <= kept || n > kept+pageSize+1 || entries[n-1].Action != Save {
		t.Errorf("%d entries are left, without the rules' one: %v", n, err)
	}
}
