package alerts

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/stats"
)

const (
	// settleFor lets a tally grow before it is judged, so that the alert names the main cause and not the first.
	settleFor   = 2 * time.Second
	tallyWindow = 10 * time.Minute
	// fewestDenied is more than a mistyped key, and less than a quiet gateway sends.
	fewestDenied = 10
	namesTold    = 3
)

// tallyWatch notices when a tally has grown.
type tallyWatch struct {
	before map[string]int64
	began  time.Time // when it was first seen to differ from before
}

// grown returns the name that grew most and a list of the first few, once the tally has grown by least in a window.
func (w *tallyWatch) grown(tally *stats.Tally, least int64) (top, list string) {
	counts := tally.Read()
	if maps.Equal(counts, w.before) {
		return "", ""
	}
	if w.began.IsZero() {
		w.began = now()
	}
	growth, total, age := map[string]int64{}, int64(0), now().Sub(w.began).Abs()
	for name, count := range counts {
		if n := count - w.before[name]; n > 0 {
			growth[name], total = n, total+n
		}
	}
	if total < least || age < settleFor {
		if age > tallyWindow {
			*w = tallyWatch{before: counts}
		}
		return "", ""
	}
	*w = tallyWatch{before: counts}
	names := slices.SortedFunc(maps.Keys(growth), func(a, b string) int { return cmp.Or(cmp.Compare(growth[b], growth[a]), cmp.Compare(a, b)) })
	var parts []string
	for _, name := range names[:min(len(names), namesTold)] {
		parts = append(parts, fmt.Sprintf("%s (%d)", name, growth[name]))
	}
	return names[0], strings.Join(parts, ", ")
}

func (w *Watcher) lookForFullStore(ctx context.Context) {
	if rule, list := w.full.grown(&w.Recorder.StoreFull, 1); rule != "" && w.first(ctx, w.inRegion(StoreFull)) {
		w.send(StoreFull, rule, "The %s store has no room for new keys, so the instance on %s answers for them as on_store_failure says. "+
			"Keys that it holds stay exact. New keys by rule: %s.", w.Store, w.Host, list)
	}
}

func (w *Watcher) lookForDenials(ctx context.Context) {
	if reason, list := w.denied.grown(&w.Recorder.Denied, fewestDenied); reason != "" && w.first(ctx, string(AccessDenied)+"-"+reason) {
		w.send(AccessDenied, "", "The instance on %s has denied calls access: %s. A gateway that is denied gets no decision, "+
			"and may be letting everything through. The log's \"access denied\" lines name the routes and addresses.", w.Host, list)
	}
}
