// Package audit keeps a trail of who changed what: in the log, and its latest part in the store.
//
// Entries are appended to one document, the open page. A full page is copied to one of a ring of
// documents before the next is opened, so a write stays small and the oldest entries give way.
package audit

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// maxWhat bounds an entry, and so a page.
const maxWhat = 2000

// Action is a kind of change.
type Action string

// The actions.
const (
	Save        Action = "save"
	Rollback    Action = "rollback"
	File        Action = "file"
	Block       Action = "block"
	Unblock     Action = "unblock"
	Override    Action = "override"
	EndOverride Action = "end_override"
	Reset       Action = "reset"
	Credit      Action = "credit"
	Signal      Action = "signal"
	Account     Action = "account"
	Retire      Action = "retire"
	// Conflict is an edit that gave way to one from another region, or may have been lost with its own.
	Conflict Action = "conflict"
)

// Actions lists them all.
var Actions = []Action{Save, Rollback, File, Block, Unblock, Override, EndOverride, Reset, Credit, Signal, Account, Retire, Conflict}

// Entry is one change. It holds secrets only as fingerprints.
type Entry struct {
	ID      string    `json:"id"` // in the order of time
	Time    time.Time `json:"time"`
	Author  string    `json:"author"`            // who signed in, or the rule file
	Claimed string    `json:"claimed,omitempty"` // whom that caller said it acts for
	Region  string    `json:"region,omitempty"`  // where it was asked for, if there are several
	Action  Action    `json:"action"`
	Rule    string    `json:"rule,omitempty"`
	Version int       `json:"version,omitempty"` // of the rules, if it made one
	What    string    `json:"what"`
	Note    string    `json:"note,omitempty"`
	Unsure  bool      `json:"unsure,omitempty"` // the store did not say whether it took the change
}

// Trail is safe for concurrent use. What a billing system changes all day has a ring of its own, so
// that it pushes no other entry out, and holds none up.
type Trail struct {
	usual, billing *ring
	region         string
	topic          *replica.Topic
}

const usualName, billingName = "audit", "audit-billing"

// New does no I/O, and nor does the trail until it is used. regions is nil with one store.
func New(client documents.Client, regions *replica.Replica, log *slog.Logger) *Trail {
	return &Trail{newRing(usualName, client, log), newRing(billingName, client, log), regions.Name(), regions.Share(usualName, copier)}
}

// Record gives the entry its ID and Time, and logs it. It waits for the store, since a serverless
// process may never run again, but only while that answers: Task saves the rest later.
func (t *Trail) Record(e Entry) {
	if e.Region = t.region; e.Action == Account || e.Action == Credit {
		t.billing.record(e)
	} else {
		t.usual.record(e)
	}
}

// Task saves the entries that the store did not take at once.
func (t *Trail) Task() upkeep.Task { return upkeep.Task{Every: time.Second, Run: t.Flush} }

// Flush tries to save every entry so far.
func (t *Trail) Flush(ctx context.Context) {
	t.usual.flush(ctx)
	t.billing.flush(ctx)
}

// Entries returns all that the store holds, and those that this instance has yet to save, newest first.
func (t *Trail) Entries(ctx context.Context) ([]Entry, error) {
	entries, err := t.usual.entries(ctx)
	billing, billingErr := t.billing.entries(ctx)
	entries = append(entries, billing...)
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(b.ID, a.ID) })
	return slices.CompactFunc(entries, func(a, b Entry) bool { return a.ID == b.ID }), cmp.Or(err, billingErr)
}

type ring struct {
	client documents.Client
	log    *slog.Logger

	mu      sync.Mutex
	unsaved []Entry
	last    int64 // the time of the latest entry
	failing bool

	turn   upkeep.Turn // guards the rest
	open   *documents.Document[page]
	closed [ringSize]*documents.Document[page]
}

func newRing(name string, client documents.Client, log *slog.Logger) *ring {
	t := &ring{client: client, log: log, turn: upkeep.NewTurn(), open: documents.Open[page](client, kind, name)}
	for i := range t.closed {
		t.closed[i] = documents.Open[page](client, kind, fmt.Sprint(name, ".", i))
	}
	return t
}

// add queues the entry, and completes it. It reports whether the store is failing.
func (t *ring) add(e *Entry) bool {
	if len(e.What) > maxWhat {
		e.What = strings.ToValidUTF8(e.What[:maxWhat], "") + "…"
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if e.Action != Conflict {
		t.last = max(store.Now(), t.last+1)
		e.ID, e.Time = fmt.Sprintf("%014x%s", t.last, strings.ToLower(rand.Text()[:8])), time.UnixMicro(t.last).UTC()
	}
	t.unsaved = append(t.unsaved[max(len(t.unsaved)-kept+1, 0):], *e)
	return t.failing
}

func (t *ring) record(e Entry) {
	failing := t.add(&e)
	t.log.Info("audit", e.attributes()...)
	if !failing {
		ctx, cancel := context.WithTimeout(context.Background(), max(t.client.Timeout, patience))
		defer cancel()
		t.flush(ctx)
	}
}

func (e *Entry) attributes() []any {
	var given []any
	for _, a := range []slog.Attr{
		slog.String("id", e.ID), slog.String("author", e.Author), slog.String("claimed", e.Claimed), slog.String("region", e.Region), slog.String("action", string(e.Action)),
		slog.String("rule", e.Rule), slog.Int("version", e.Version), slog.String("what", e.What), slog.String("note", e.Note), slog.Bool("unsure", e.Unsure),
	} {
		if v := a.Value.Any(); v != "" && v != int64(0) && v != false {
			given = append(given, a)
		}
	}
	return given
}

func (t *ring) flush(ctx context.Context) {
	if len(t.pending()) == 0 {
		return
	}
	err := t.turn.Do(ctx, func() error { return t.append(ctx, t.pending(), t.saved) })
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil && !t.failing {
		t.log.Warn("audit entries not stored yet", "entries", len(t.unsaved), "cause", err)
	}
	t.failing = err != nil && len(t.unsaved) > 0
}

func (t *ring) pending() []Entry {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.unsaved)
}

// saved drops the pending entries up to that one.
func (t *ring) saved(last Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unsaved = t.unsaved[slices.IndexFunc(t.unsaved, func(e Entry) bool { return e.ID == last.ID })+1:]
}
