package stats

import (
	"context"
	"errors"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
)

const (
	historyName  = "stats-history"
	archiveAfter = 10 * time.Minute
)

// The documents are compressed, since Cosmos DB charges by the kilobyte. They last a day,
// and the margin in which instances move down from a later range of reports.
var kind = documents.Kind{Format: 1, Compressed: true, Life: 24*time.Hour + 2*moveAfter, Timeout: time.Second}

type stored[T any] struct {
	Content *T `json:"value"`
}

type document[T any] = documents.Document[stored[T]]

func open[T any](client documents.Client, name string) *document[T] {
	return documents.Open[stored[T]](client, kind, name)
}

func read[T any](ctx context.Context, client documents.Client, name string) (*document[T], error) {
	doc := open[T](client, name)
	_, err := doc.Read(ctx)
	return doc, err
}

// content is nil if there is no such document, or it is unreadable.
func content[T any](doc *document[T]) *T {
	if doc == nil || doc.Value == nil {
		return nil
	}
	return doc.Value.Content
}

// history is the document of the fleet's last day, less what is still in the reports.
type history struct {
	Day     timeline[sums] `json:"day"`
	Applied map[int]int64  `json:"marks"` // by report, the id of the last part that was added
}

func (h *history) has(number int, p historyPart) bool { return h != nil && h.Applied[number] >= p.ID }

// archive adds a report's part to the history, unless it is there.
func (a *Aggregator) archive(ctx context.Context, number int, p historyPart, now time.Time) error {
	doc, err := read[history](ctx, a.Documents, historyName)
	h := content(doc)
	if err != nil || h.has(number, p) {
		return err
	}
	if h == nil {
		h = &history{Applied: map[int]int64{}}
	}
	addToDay(&h.Day, p.Day, now)
	h.Applied[number] = p.ID
	return doc.Write(ctx, &stored[history]{h})
}

// Claim reports whether this instance is the first of the fleet to claim the named
// event after since. Of several that try together, one wins.
func (a *Aggregator) Claim(ctx context.Context, event string, since time.Time) (won bool, err error) {
	doc, err := read[time.Time](ctx, a.claims(), "claim-"+event)
	if last := content(doc); err != nil || last != nil && last.After(since) {
		return false, err
	}
	if err = doc.Write(ctx, &stored[time.Time]{new(wallClock())}); errors.Is(err, store.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}
