package audit_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
	"github.com/weir-limiter/weir/tests/simstore"
)

// unreliable is a stand-in for a store that can hang, and that loses the reply to every seventh write.
type unreliable struct {
	store.Documents
	hung   atomic.Bool
	writes atomic.Int64
}

func (u *unreliable) Get(ctx context.Context, name, have string) (store.Document, error) {
	if time.Sleep(time.Millisecond); u.hung.Load() {
		<-ctx.Done()
		return store.Document{}, ctx.Err()
	}
	return u.Documents.Get(ctx, name, have)
}

func (u *unreliable) Put(ctx context.Context, name string, doc store.Document, ttl time.Duration) (string, error) {
	time.Sleep(time.Millisecond)
	version, err := u.Documents.Put(ctx, name, doc, ttl)
	if u.writes.Add(1)%7 == 0 {
		return "", simstore.ErrDown
	}
	return version, err
}

func start(t *testing.T, shared store.Documents, log slog.Handler) *audit.Trail {
	trail := audit.New(documents.Client{Store: shared, Timeout: time.Second}, nil, slog.New(log))
	t.Cleanup(upkeep.Start(trail.Task()).Stop)
	return trail
}

func stored(t *testing.T, shared store.Documents) []audit.Entry {
	t.Helper()
	time.Sleep(time.Minute)
	entries, err := start(t, shared, slog.DiscardHandler).Entries(t.Context())
	if err != nil || !slices.IsSortedFunc(entries, func(a, b audit.Entry) int { return b.Time.Compare(a.Time) }) {
		t.Fatalf("out of order, or %v", err)
	}
	return entries
}

func TestConcurrentChangesAreEachThereOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := &unreliable{Documents: memory.NewDocuments("")}
		var editors sync.WaitGroup
		for range 3 {
			trail := start(t, shared, slog.DiscardHandler)
			for i := range 300 {
				editors.Go(func() {
					time.Sleep(time.Duration(i) * 20 * time.Millisecond)
					trail.Record(audit.Entry{What: fmt.Sprintf("%p %d", trail, i)})
				})
			}
		}
		editors.Wait()
		entries, distinct := stored(t, shared), map[string]bool{}
		for _, e := range entries {
			distinct[e.What] = true
		}
		if len(entries) != 900 || len(distinct) != 900 {
			t.Errorf("%d entries for %d of 900 changes", len(entries), len(distinct))
		}
	})
}

func TestAnOutageDelaysOneCallerAndTheTrailStaysCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, log := &unreliable{Documents: memory.NewDocuments("")}, new(bytes.Buffer)
		trail := start(t, shared, slog.NewJSONHandler(log, nil))
		for round, want := range []int{6000, 8000} {
			shared.hung.Store(true)
			began := time.Now()
			for i := range 6000 {
				trail.Record(audit.Entry{Author: "ann", Action: audit.Reset, What: fmt.Sprint(round, " ", i)})
			}
			if waited := time.Since(began); waited > 3*time.Second {
				t.Errorf("callers waited %v", waited)
			}
			shared.hung.Store(false)
			// Entries that were sent twice take room twice.
			if entries := stored(t, shared); len(entries) < want || len(entries) > 10_200 || entries[0].What != fmt.Sprint(round, " 5999") {
				t.Errorf("%d entries, of which the newest is %+v", len(entries), entries[0])
			}
		}
		if got := strings.Count(log.String(), `"author":"ann","action":"reset","what":"`); got != 12_000 {
			t.Errorf("%d are in the log", got)
		}
	})
}
