package alerts

import (
	"context"
	"time"

	"github.com/weir-limiter/weir/core/regions"
)

// How long each must last to be told. Lists differ for as long as a rollout takes.
const (
	regionDownFor    = 5 * time.Second
	regionLag        = time.Minute
	regionsDifferFor = 10 * time.Minute
)

// trouble is a condition that holds.
type trouble struct {
	since time.Time
	due   bool // it has lasted long enough
	told  bool // by this instance
}

// lookAtRegions leaves the own region's store to lookForOutage.
func (w *Watcher) lookAtRegions(ctx context.Context) {
	if w.Regions == nil {
		return
	}
	for _, h := range w.Regions.Health() {
		down := string(RegionDown) + "." + h.Name
		if t := w.troubles[down]; t != nil && t.told && h.State != regions.Down && h.State != regions.Retired {
			w.send(RegionRecovered, "", "The instance on %s reaches the region %s again, after %v.", w.Host, h.Name, now().Sub(t.since).Round(time.Second))
		}
		if w.hasLasted(ctx, down, h.State == regions.Down && !h.Own, regionDownFor) {
			w.send(RegionDown, "", "The instance on %s cannot reach the region %s, and answers for its part of each limit as on_store_failure says. Cause: %v",
				w.Host, h.Name, h.Cause)
		}
		if w.hasLasted(ctx, string(RegionLagging)+"."+h.Name, h.State == regions.Up && h.Lag > regionLag, regionDownFor) {
			w.send(RegionLagging, "", "Edits made in the region %s in the last %v may not have reached the instance on %s.", h.Name, h.Lag.Round(time.Second), w.Host)
		}
	}
	if difference := w.Regions.Difference(); w.hasLasted(ctx, string(RegionsDiffer), difference != "", regionsDifferFor) {
		w.send(RegionsDiffer, "", "The instance on %s says: %s", w.Host, difference)
	}
}

// hasLasted reports, once, that a condition has held for that long, and that it is for this instance to tell.
func (w *Watcher) hasLasted(ctx context.Context, name string, holds bool, long time.Duration) bool {
	t := w.troubles[name]
	switch {
	case !holds:
		delete(w.troubles, name)
	case t == nil:
		w.troubles[name] = &trouble{since: now()}
	case !t.due && now().Sub(t.since) >= long:
		t.due, t.told = true, w.speaks(ctx, name, t.since.Add(-together))
		return t.told
	}
	return false
}
