package alerts

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/stats"
	"github.com/weir-limiter/weir/core/upkeep"
)

const (
	lookEvery = 250 * time.Millisecond
	// quietFor is how long the fleet keeps from saying again anything but that the store is down or back.
	quietFor = 30 * time.Minute
	maxText  = 500 // characters
)

// Options configure a Watcher.
type Options struct {
	Stats     *stats.Aggregator
	Webhooks  []Webhook
	Log       *slog.Logger
	Namespace string
	LostSince func() time.Time // optional; see loss.Watch
	Regions   regions.Reporter // nil with one store
	SlowStore time.Duration    // the median call that counts as slow
	Surge     int64            // the fewest refusals in a minute that count as a surge
}

// Watcher looks for events, and sends each to every webhook.
type Watcher struct {
	Options
	stats.Source
	outboxes []*outbox

	mu           sync.Mutex
	claimed      map[string]time.Time // when this instance last tried to claim each event
	outage       outageWatch
	lossTold     time.Time
	troubles     map[string]*trouble // of the regions
	slow         slowWatch
	surge        surgeWatch
	full, denied tallyWatch
}

// New returns a Watcher. Run its Tasks.
func New(o Options) *Watcher {
	w := &Watcher{Options: o, Source: o.Stats.Source, claimed: map[string]time.Time{}, troubles: map[string]*trouble{}}
	w.slow.since = now()
	for i, webhook := range o.Webhooks {
		log := o.Log.With("webhook", i+1, "kind", webhook.kind)
		if webhook.retired() {
			log.Warn("this webhook is an Office 365 connector, which Microsoft is retiring: replace it with one from the Workflows app in Teams")
		}
		w.outboxes = append(w.outboxes, &outbox{webhook: webhook, log: log, waiting: make(chan Alert, maxWaiting)})
	}
	return w
}

// Tasks has one for each webhook, so that a slow one holds up no other.
func (w *Watcher) Tasks() []upkeep.Task {
	tasks := []upkeep.Task{{Every: lookEvery, Run: w.look}}
	for _, o := range w.outboxes {
		tasks = append(tasks, upkeep.Task{Every: lookEvery, Run: o.deliver})
	}
	return tasks
}

// Flush does the Tasks' work now.
func (w *Watcher) Flush(ctx context.Context) {
	w.look(ctx)
	var sending sync.WaitGroup
	for _, o := range w.outboxes {
		sending.Go(func() { o.deliver(ctx) })
	}
	sending.Wait()
}

func (w *Watcher) look(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lookForOutage(ctx)
	w.lookForLoss(ctx)
	w.lookAtRegions(ctx)
	w.lookForSlowness(ctx)
	w.lookForSurges(ctx)
	w.lookForFullStore(ctx)
	w.lookForDenials(ctx)
}

// first reports whether nobody in the fleet has told of the event within quietFor.
// Without the store, this instance goes by what it has told itself.
func (w *Watcher) first(ctx context.Context, event string) bool {
	at := now()
	for name, claimed := range w.claimed {
		if at.Sub(claimed) > quietFor {
			delete(w.claimed, name)
		}
	}
	if at.Sub(w.claimed[event]) < quietFor {
		return false
	}
	w.claimed[event] = at
	return w.speaks(ctx, event, at.Add(-quietFor))
}

// speaks reports whether it falls to this instance to tell of the event: it is the first to claim
// it since that time or, without the store, it is one of the few that are drawn.
func (w *Watcher) speaks(ctx context.Context, event string, since time.Time) bool {
	won, err := w.Stats.Claim(ctx, event, since)
	return won || err != nil && w.drawn()
}

func (w *Watcher) send(event Event, rule, format string, args ...any) {
	a := w.alert(event, rule, format, args...)
	for _, o := range w.outboxes {
		o.add(a)
	}
}

func (w *Watcher) alert(event Event, rule, format string, args ...any) Alert {
	text := []rune(strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "))
	if len(text) > maxText {
		text = append(text[:maxText], '…')
	}
	return Alert{
		Event: event, Title: fmt.Sprintf("Weir (%s): %s", w.Namespace, titles[event]), Text: string(text),
		Rule: rule, Namespace: w.Namespace, Instance: w.Stats.ID(), Time: now().UTC(),
	}
}
