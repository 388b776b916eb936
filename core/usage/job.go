package usage

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// Waiting is a counter's window whose record is yet to be brought up to date, in the form
// that outlives a process. Its JSON is a stored format.
type Waiting struct {
	window
	Counter store.Key `json:"counter"`
	Until   int64     `json:"until"`
	// Without an Owner, as after a report, the record must exist already.
	Owner  *owner   `json:"owner,omitempty"`
	Zone   string   `json:"zone,omitempty"`
	Family []byte   `json:"family,omitempty"`
	Names  []string `json:"names,omitempty"`
}

// job is the work on one counter's window.
type job struct {
	Waiting
	sight
	behind  bool          // more records are waiting than this step will write
	awaited bool          // by a caller
	evicted bool          // live is all that is left of the counter
	windows rules.Windows // for a job that is yet to learn which windows it is about

	noted int64 // what the counter may be told afterwards, or 0 if the record has no owner
	err   error

	touched int64 // in the backlog, under its mutex: when the key was last charged without the store
	indexed bool
}

// recordsOf returns the ids of the records of one window's jobs, and how long they are wanted.
func recordsOf(jobs []*job) (ids []string, until int64) {
	for _, j := range jobs {
		ids, until = append(ids, idOf(j.Counter)), max(until, j.Until)
	}
	return ids, until
}

func countersOf(jobs []*job) []store.Key {
	keys := make([]store.Key, len(jobs))
	for i, j := range jobs {
		keys[i] = j.Counter
	}
	return keys
}

// firstError returns that of the first job that failed.
func firstError(jobs []*job) (err error) {
	for _, j := range jobs {
		err = cmp.Or(err, j.err)
	}
	return err
}

// hopeless reports whether trying again cannot help.
func hopeless(err error) bool {
	return errors.Is(err, documents.ErrUnreadable) || errors.Is(err, documents.ErrRecordTooLarge)
}

// review reads the jobs' counters, and does whatever they show is left to do.
func (k *Keeper) review(ctx context.Context, jobs []*job) error {
	reads, err := k.read(ctx, countersOf(jobs))
	if err != nil {
		return err
	}
	for i, j := range jobs {
		j.sight = sightOf(reads[i], j.End)
	}
	k.write(ctx, jobs)
	return k.acknowledge(ctx, jobs)
}

// acknowledge tells the counters what has been written.
func (k *Keeper) acknowledge(ctx context.Context, jobs []*job) error {
	if err := k.spreadSettled(ctx, jobs); err != nil {
		return err
	}
	var visits []limiter.Visit
	for _, j := range jobs {
		switch {
		case j.err != nil:
		case j.settled():
			for _, part := range j.live {
				visits = append(visits, limiter.Visit{Key: j.Counter, Op: meter.Filed, End: j.End, Extra: part.Changed})
			}
		case j.has(func(w meter.Window) bool { return w.Noted < j.noted }):
			visits = append(visits, limiter.Visit{Key: j.Counter, Op: meter.Note, End: j.End, Extra: j.noted})
		}
	}
	return k.visit(ctx, visits)
}

// write brings the records, the catalogue and the outbox up to date, and gives each job its result.
func (k *Keeper) write(ctx context.Context, jobs []*job) {
	if len(jobs) == 0 {
		return
	}
	ctx, cancel := k.bounded(ctx, len(jobs))
	defer cancel()
	byWindow := map[window][]*job{}
	for _, j := range jobs {
		byWindow[j.window] = append(byWindow[j.window], j)
	}
	var writing sync.WaitGroup
	for w, jobs := range byWindow {
		writing.Go(func() {
			listed := make(chan error)
			go func() { listed <- k.list(ctx, w, jobs) }()
			k.writeRecords(ctx, w, jobs)
			err := <-listed
			for _, j := range jobs {
				j.err = cmp.Or(j.err, err)
			}
		})
	}
	writing.Wait()
}

func (k *Keeper) writeRecords(ctx context.Context, w window, jobs []*job) {
	ids, until := recordsOf(jobs)
	records := k.records(w, until)
	records.Bulk = !jobs[0].awaited
	entries, _ := records.Update(ctx, ids, func(i int, r *record) (*record, error) { // each has its error
		j := jobs[i]
		copied := j.evicted || j.settled()
		if r == nil && (j.Owner != nil || copied) {
			r = &record{}
		} else if r == nil {
			return nil, nil
		}
		if r.Owner = cmp.Or(r.Owner, j.Owner); copied {
			r.Parts = with(r.Parts, k.partsIn(j.sight))
		}
		return r, nil
	})

	var notify []int64
	if terms := k.termsOf(w.Rule); terms != nil {
		notify = terms.Notify
	}
	var telling []*job
	var notices []documents.Entry[notice]
	for i, e := range entries {
		j := jobs[i]
		if j.noted, j.err = 0, e.Err; e.Err == nil && e.Value != nil && e.Value.Owner != nil {
			crossed := k.cross(j, e.Value, notify)
			if notices = append(notices, crossed...); len(crossed) > 0 {
				telling = append(telling, j)
			}
		}
	}
	if len(telling) > 0 {
		k.tell(ctx, records, telling, notices)
	}
}

// cross returns the thresholds that the window has reached, and its record has not told of.
func (k *Keeper) cross(j *job, r *record, notify []int64) (notices []documents.Entry[notice]) {
	total, share := r.Owner.total(with(r.Parts, k.partsIn(j.sight)), j.End, j.sight)
	j.noted = 1 + max(r.Told, reached(notify, share))
	for _, p := range notify {
		if t := p * onePercent; r.Told < t && t <= share {
			id := sha256.Sum256(fmt.Appendf(nil, "%x %d %d", j.Counter, j.End, t))
			n := &notice{Threshold: Threshold{
				ID: hex.EncodeToString(id[:16]), Percent: percent(t), Time: moment(store.Now()), Row: k.rowOf(j.window, j.Counter, r.Owner, total, share, j.sight),
			}}
			notices = append(notices, documents.Entry[notice]{ID: n.Threshold.ID, Value: n})
		}
	}
	return notices
}

// tell puts the notices in the outbox, and then says so in the records.
func (k *Keeper) tell(ctx context.Context, records documents.Collection[record], jobs []*job, notices []documents.Entry[notice]) {
	outbox := k.outbox()
	outbox.Bulk = records.Bulk
	_ = outbox.Write(ctx, notices) // each has its error
	k.courier.pending.Store(true)
	var err error
	for _, n := range notices {
		if !errors.Is(n.Err, store.ErrConflict) { // then it is there already
			err = cmp.Or(err, n.Err)
		}
	}
	if err == nil {
		ids, _ := recordsOf(jobs)
		_, err = records.Update(ctx, ids, func(i int, r *record) (*record, error) {
			if r != nil {
				r.Told = max(r.Told, jobs[i].noted-1)
			}
			return r, nil
		})
	}
	for _, j := range jobs {
		j.err = err
	}
}

// list makes sure that the catalogue has the jobs' windows. It asks the store each time, which may have lost them.
func (k *Keeper) list(ctx context.Context, w window, jobs []*job) error {
	var ids []string
	var periods []period
	var until int64
	for _, j := range jobs {
		if j.Owner == nil {
			continue
		}
		until = max(until, j.Until)
		if !slices.ContainsFunc(periods, func(p period) bool { return p.From == j.Owner.From && slices.Equal(p.Family, j.Family) }) {
			p := period{From: j.Owner.From, End: w.End, Zone: j.Zone, Family: j.Family, Names: j.Names}
			ids, periods = append(ids, p.id()), append(periods, p)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	k.sweeper.lookBy(w.End + meter.Settling)
	// The sweep is booked first, so that whoever finds the entry can count on both.
	book := sync.OnceValue(func() error { return k.bookSweep(ctx, w, until) })
	catalogue := k.catalogue(w.Rule, until)
	catalogue.Bulk = !jobs[0].awaited
	_, err := catalogue.Update(ctx, ids, func(i int, old *period) (*period, error) {
		p, err := cmp.Or(old, new(periods[i])), error(nil)
		if now, step := store.Now(), k.stepTime(pieceJobs).Microseconds(); jobs[0].behind && p.Behind < now+2*step {
			p.Behind = now + 3*step
		}
		if p.Until < until {
			p.Until, err = until, book()
		}
		return p, err
	})
	return err
}
