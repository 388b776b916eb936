package regions

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

const (
	documentName = "regions"
	lookEvery    = time.Second
)

var kind = documents.Kind{Format: 1}

// stored is the document in each region's store, and a stored format. Before the founding it has no members.
type stored struct {
	Region string `json:"region"`         // whose store this is
	Used   bool   `json:"used,omitempty"` // by a fleet with no regions, before this was first written
	Roster
	ID     string              `json:"id,omitempty"`     // tells this store from another, and from itself after it was emptied
	Others map[string]sighting `json:"others,omitempty"` // by region
}

// Options configure a Watch. All but Copies and Lag are required.
type Options struct {
	Regions []*Region // as the settings list them; New completes their Documents
	Own     string
	Copies  documents.Copies
	Log     *slog.Logger
	// OnStop is told, once, why this instance must decide nothing more.
	OnStop func(error)
	// Lag is how old the own region's copy of a member's edits may be.
	Lag func(id int) time.Duration
}

// Watch keeps an instance's View current, and does its part in keeping the roster. It is safe for concurrent use.
type Watch struct {
	options    Options
	listed     []*listed // the own region first
	view       atomic.Pointer[View]
	fresh      documents.Freshness
	neighbours *fleet.Subset

	changing chan struct{} // held while this instance changes the roster; it guards the next two
	differs  string        // as last logged
	allAgree int64         // since when every instance has had the same list, while a region waits to join

	mu      sync.Mutex
	roster  Roster
	copied  Roster // from the disk; it stands in while no store shows one
	stopped error
}

// listed is a region in the settings. The Watch's mutex guards what was last seen of it.
type listed struct {
	*Region
	ungated documents.Client
	alike   *fleet.Subset // the instances with the same list

	seen        *stored // nil if the store has none, or has not answered yet
	used, fresh bool    // what a newcomer's store has shown itself to be
	answered    bool    // the last read
	emptied     int64   // when its document was last found gone
	err         error
	roundTrip   time.Duration
}

// New reads the disk, but no store.
func New(o Options) *Watch {
	w := &Watch{options: o, changing: make(chan struct{}, 1)}
	list := strings.Join(slices.Sorted(slices.Values(w.names())), ",")
	for _, r := range o.Regions {
		l := &listed{Region: r, ungated: r.Documents, alike: r.Fleet.Subset("list " + list)}
		if r.Documents.Store = (gate{r.Documents.Store, w, l}); r.Name == o.Own {
			w.listed = slices.Insert(w.listed, 0, l)
		} else {
			w.listed = append(w.listed, l)
		}
	}
	own := w.listed[0]
	w.neighbours = own.Fleet.Subset("region")
	w.fresh = documents.Freshness{Patience: own.Documents.Timeout, Refresh: func(ctx context.Context) error { return w.read(ctx, own) }, Down: func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return !own.answered || own.Fleet.Outage() != nil
	}}
	if copied := documents.LoadCopy[Roster](o.Copies, kind, documentName); copied != nil {
		w.copied = *copied
	}
	w.publish()
	return w
}

// View is never nil.
func (w *Watch) View() *View { return w.view.Load() }

// Neighbours is the number of instances in the own region.
func (w *Watch) Neighbours() int { return w.neighbours.Count() }

// CatchUp waits for the roster if this process has been frozen.
func (w *Watch) CatchUp(now int64) (waited bool) { return w.fresh.CatchUp(now) }

// Tasks has one for each store, so that one that hangs holds up no other.
func (w *Watch) Tasks() []upkeep.Task {
	tasks := []upkeep.Task{{Every: lookEvery, Run: w.settle}, {Every: 2 * time.Second, Run: w.neighbours.Update}}
	for _, l := range w.listed {
		tasks = append(tasks, upkeep.Task{Every: lookEvery, Run: func(ctx context.Context) { _ = w.read(ctx, l) }}) // Health has the error
	}
	return tasks
}

// ReadFirst gets the roster, or founds it. connect must return once the region's store has been tried and counted.
func (w *Watch) ReadFirst(ctx context.Context, connect func(*Region)) {
	const patience = time.Second // for the others, when the own store has shown the roster
	var reads sync.WaitGroup
	own, all := w.listed[0], make(chan struct{})
	for _, l := range w.listed[1:] {
		reads.Go(func() { connect(l.Region); _ = w.read(ctx, l) })
	}
	go func() { reads.Wait(); close(all) }()
	connect(own.Region)
	w.neighbours.Update(ctx)
	if _ = w.read(ctx, own); w.View().Provisional {
		<-all
		w.settle(ctx)
		w.refuseToStart()
		return
	}
	select {
	case <-all:
	case <-time.After(patience):
	}
}

// Leave takes this instance out of its counts.
func (w *Watch) Leave(ctx context.Context) {
	var leaving sync.WaitGroup
	leaving.Go(func() { w.neighbours.Leave(ctx) })
	for _, l := range w.listed {
		leaving.Go(func() { l.alike.Leave(ctx) })
	}
	leaving.Wait()
}

func (w *Watch) names() (names []string) {
	for _, r := range w.options.Regions {
		names = append(names, r.Name)
	}
	return names
}

func (w *Watch) find(name string) *listed {
	if i := slices.IndexFunc(w.listed, func(l *listed) bool { return l.Name == name }); i >= 0 {
		return w.listed[i]
	}
	return nil
}

func (w *Watch) read(ctx context.Context, l *listed) error { return w.update(ctx, l, nil) }

// update reads a store's document, and writes what change returns for it, unless that is nil.
func (w *Watch) update(ctx context.Context, l *listed, change func(stored) *stored) error {
	for doc := documents.Open[stored](l.ungated, kind, documentName); ; {
		began := store.Now()
		_, err := doc.Read(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err = w.learn(l, doc.Value, errors.Join(err, doc.Unreadable), began); err != nil || change == nil {
			return err
		}
		next := &stored{Region: l.Name}
		if doc.Value != nil {
			next = doc.Value
		}
		if next = change(*next); next == nil {
			return nil
		}
		if next.ID = cmp.Or(next.ID, rand.Text()[:10]); len(next.Members) > 1 {
			err = l.Fleet.MarkAsRegion(ctx)
		}
		if began = store.Now(); err == nil {
			err = doc.Write(ctx, next)
		}
		if err == nil {
			return w.learn(l, next, nil, began)
		} else if !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// learn takes in what a store showed. It returns the store's error, or why this instance has stopped.
func (w *Watch) learn(l *listed, seen *stored, err error, began int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.answered, l.err = err == nil, err; err != nil {
		w.publish()
		return err
	}
	if l.seen != nil && seen == nil {
		l.emptied = store.Now()
	}
	if l.seen, l.roundTrip = seen, time.Duration(store.Now()-began)*time.Microsecond; seen != nil {
		merged, related := w.roster.merged(seen.Roster, l.Name)
		switch {
		case w.roster.RetiredAt(l.Name) != 0 && seen.Region != l.Name: // its address may have gone to a new region
		case seen.Region != l.Name:
			w.stop(fmt.Errorf("the store that the settings give for the region %s is that of the region %s", l.Name, seen.Region))
		case !related:
			w.stop(fmt.Errorf("the store of the region %s belongs to another fleet, of the regions %s", l.Name, strings.Join(seen.Names(), ", ")))
		case !slices.Equal(merged.Members, w.roster.Members):
			w.roster = merged
			w.options.Log.Info("regions changed", "members", merged.Names())
			documents.SaveCopy(w.options.Copies, kind, documentName, &merged)
		}
	}
	if w.publish(); l == w.listed[0] {
		w.fresh.Confirm(began)
	}
	return w.stopped
}

func (w *Watch) stop(cause error) {
	if w.stopped == nil {
		w.stopped = cause
		w.options.OnStop(cause)
	}
}

// publish replaces the View if it has changed.
func (w *Watch) publish() {
	v := &View{Roster: w.roster, Own: w.listed[0].Region}
	if len(v.Members) == 0 {
		v.Roster = w.copied
	}
	if v.Provisional = len(v.Members) == 0; v.Provisional {
		v.Roster = w.founders()
	}
	if v.Here = v.ID(v.Own.Name); w.roster.RetiredAt(v.Own.Name) != 0 {
		w.stop(fmt.Errorf("the region %s is retired; to use its place again, give it an empty store and a new name", v.Own.Name))
	}
	v.Regions = make([]*Region, len(v.Members))
	for id, m := range v.Members {
		if l := w.find(m.Name); l != nil && m.Retired == 0 {
			v.Regions[id] = l.Region
		}
	}
	if old := w.view.Load(); old == nil || old.Provisional != v.Provisional || !slices.Equal(old.Members, v.Members) {
		w.view.Store(v)
	}
}
