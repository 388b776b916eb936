package alerts

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/stats"
)

const (
	// Without the store, instances cannot agree on who speaks. About this many do.
	speakers = 4
	// outageGap is the least time between an instance's alerts of an outage, so that a
	// flapping store floods no channel.
	outageGap = time.Minute
	// together is how far apart instances may notice the same outage.
	together = 10 * time.Second

	slowWindow   = 15 * time.Second
	slowMinCalls = 5
)

type outageWatch struct {
	began   time.Time // zero while the store is up
	offered time.Time // when this instance last took a turn at telling of an outage
	told    bool      // of this one, by some instance
}

// since is the time after which a claim tells of this outage, and not of a short one just before it.
func (o *outageWatch) since() time.Time {
	since, earlier := o.began.Add(-together), o.offered.Add(together)
	if o.offered.Before(o.began) && earlier.After(since) {
		return earlier
	}
	return since
}

type slowWatch struct {
	since time.Time
	calls stats.Distribution // as they stood then
	slow  bool
}

// inRegion names an event of this instance's own store, which another region's must not stand for.
func (w *Watcher) inRegion(event Event) string {
	return strings.TrimSuffix(string(event)+"."+w.Stats.Replica.Name(), ".")
}

// drawn lets every instance of a small fleet speak, and a few of a large one.
func (w *Watcher) drawn() bool { return rand.IntN(max(w.Instances(), 1)) < speakers }

func (w *Watcher) lookForOutage(ctx context.Context) {
	o, cause, at := &w.outage, w.Status().Outage, now()
	if cause != nil && o.began.IsZero() {
		o.began, o.told = at, false
	}
	switch {
	case cause != nil && !o.told && at.Sub(o.offered) >= outageGap:
		// One that is not drawn tries again after the gap, since it may be the only one cut off.
		since := o.since()
		o.offered = at
		won, err := w.Stats.Claim(ctx, w.inRegion(StoreDegraded), since)
		speak := won || err != nil && w.drawn()
		if o.told = speak || err == nil; speak {
			w.send(StoreDegraded, "", "The instance on %s cannot use its %s store, and answers as each rule's on_store_failure says. Cause: %v",
				w.Host, w.Store, cause)
		}
	case cause == nil && !o.began.IsZero():
		began := o.began
		if o.began = (time.Time{}); o.offered.Before(began) {
			return // it came and went within the gap
		}
		if won, err := w.Stats.Claim(ctx, w.inRegion(StoreRecovered), began); won || err != nil {
			w.send(StoreRecovered, "", "The instance on %s uses its %s store again, after %v.", w.Host, w.Store, at.Sub(began).Round(time.Second))
		}
	}
}

func (w *Watcher) lookForSlowness(ctx context.Context) {
	s := &w.slow
	if now().Sub(s.since) < slowWindow {
		return
	}
	all := w.Recorder.StoreTime.Read()
	calls := all.Since(s.calls)
	outage := !w.outage.began.IsZero() || w.outage.offered.After(s.since)
	if calls.Count < slowMinCalls && !outage {
		return
	}
	median, wasSlow := time.Duration(calls.Quantile(0.5))*time.Microsecond, s.slow
	*s = slowWatch{since: now(), calls: all, slow: median > w.SlowStore && !outage}
	if s.slow && !wasSlow && w.first(ctx, w.inRegion(StoreSlow)) {
		w.send(StoreSlow, "", "The median call from the instance on %s to its %s store takes about %v. The threshold is %v.",
			w.Host, w.Store, median.Round(time.Millisecond), w.SlowStore)
	}
}

func (w *Watcher) lookForLoss(ctx context.Context) {
	if w.LostSince == nil {
		return
	}
	since := w.LostSince()
	if since.IsZero() || since.Equal(w.lossTold) {
		return
	}
	w.lossTold = since
	if won, err := w.Stats.Claim(ctx, string(StoreLostData), since); !won && err == nil {
		return
	}
	if w.Regions != nil {
		w.send(StoreLostData, "", "A region was retired or its store lost data before %s, so exports of usage fail. The audit trail names it. "+
			"Look up each key that had credit, grant it again where it is missing, and then run weir accept-loss.", since.Format(time.RFC3339))
	} else {
		w.send(StoreLostData, "", "The %s store lost its accounts, credits and usage before %s, so their exports fail. Restore it from a backup. "+
			"Or import the accounts and give the credits again, and then run weir accept-loss.", w.Store, since.Format(time.RFC3339))
	}
}
