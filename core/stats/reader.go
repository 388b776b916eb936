package stats

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-limiter/weir/core/documents"
)

const (
	readsAtOnce = 16
	// timePerReport spaces the readings of a large fleet, to 200 documents a second.
	timePerReport = 5 * time.Millisecond
)

// reader is the part of an Aggregator that reads the fleet's documents, and remembers them.
type reader struct {
	mu      sync.Mutex
	reports []*document[report]
	history *document[history]
	read    time.Time
	err     error
}

// snapshot is what a View is made from. It must not be changed.
type snapshot struct {
	reports []*report
	day     []timeline[sums] // to be added up
	partial string
}

func (a *Aggregator) readerOf(region string) *reader {
	r, _ := a.readers.LoadOrStore(region, new(reader))
	return r.(*reader)
}

// read reads a region's store, unless it has just done so or knows of an outage.
func (a *Aggregator) read(ctx context.Context, region string, client documents.Client, outage error) (f snapshot, _ error) {
	if outage != nil {
		return f, outage
	}
	r := a.readerOf(region)
	r.mu.Lock()
	defer r.mu.Unlock()
	if wallClock().Sub(r.read).Abs() >= max(a.every/2, time.Duration(len(r.reports))*timePerReport) {
		r.err = r.refresh(ctx, client)
		r.read = wallClock()
	}
	if r.err != nil {
		return f, r.err
	}
	archived := content(r.history)
	if archived != nil {
		f.day = append(f.day, archived.Day)
	}
	for number, doc := range r.reports {
		if s := content(doc); s != nil {
			f.reports = append(f.reports, s)
			for _, p := range s.Unarchived {
				if !archived.has(number, p) {
					f.day = append(f.day, p.Day)
				}
			}
		}
	}
	return f, nil
}

// refresh reads the history last, so that it holds any part that has left a report.
func (r *reader) refresh(ctx context.Context, client documents.Client) error {
	for start, end := range numberRanges {
		for number := len(r.reports); number < end; number++ {
			r.reports = append(r.reports, open[report](client, reportName(number)))
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(readsAtOnce)
		for number := start; number < end && ctx.Err() == nil; number++ {
			group.Go(func() error {
				_, err := r.reports[number].Read(ctx)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		if !slices.ContainsFunc(r.reports[start:end], func(d *document[report]) bool { return d.Value != nil || d.Unreadable != nil }) {
			r.reports = slices.Delete(r.reports, end, len(r.reports))
			break
		}
	}
	if r.history == nil {
		r.history = open[history](client, historyName)
	}
	_, err := r.history.Read(ctx)
	return err
}

func (a *Aggregator) ownSnapshot(status Status) snapshot {
	now := wallClock()
	var own delta
	a.mu.Lock()
	own.add(a.own, now)
	a.mu.Unlock()
	s := &report{activity: own.activity}
	a.describe(s, status, now, a.heartbeat)
	return snapshot{reports: []*report{s}, day: []timeline[sums]{own.day}}
}
