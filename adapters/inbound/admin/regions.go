package admin

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/regions"
)

// RegionList is the regions as one instance sees them. With one store, it has none.
type RegionList struct {
	Regions []Region `json:"regions"`
	Problem string   `json:"problem,omitempty"`
}

// Region is one of them.
type Region struct {
	Name        string        `json:"name"`
	State       regions.State `json:"state"`
	Own         bool          `json:"own"`
	Cause       string        `json:"cause,omitempty"`
	RoundTripMS int64         `json:"round_trip_ms"`
	LagMS       int64         `json:"lag_ms"`
	Joined      time.Time     `json:"joined,omitzero"`
	Retired     time.Time     `json:"retired,omitzero"`
	Released    time.Time     `json:"released,omitzero"`
}

func (a *api) listRegions(ctx *fasthttp.RequestCtx) error {
	list := RegionList{Regions: []Region{}}
	if a.Regions == nil {
		return reply(ctx, list)
	}
	a.latest()
	moment := func(micros int64) (t time.Time) {
		if micros != 0 {
			t = time.UnixMicro(micros).UTC().Truncate(time.Second)
		}
		return t
	}
	for _, h := range a.Regions.Health() {
		r := Region{
			Name: h.Name, State: h.State, Own: h.Own, RoundTripMS: h.RoundTrip.Milliseconds(), LagMS: h.Lag.Milliseconds(),
			Joined: moment(h.Joined), Retired: moment(h.Retired), Released: moment(h.Released),
		}
		if h.Cause != nil {
			r.Cause = h.Cause.Error()
		}
		list.Regions = append(list.Regions, r)
	}
	list.Problem = a.Regions.Difference()
	return reply(ctx, list)
}

// Retirement says what a call to retire a region has changed, and what that costs.
type Retirement struct {
	Retired  bool   `json:"retired"`
	Released bool   `json:"released"`
	Cost     string `json:"cost"`
}

const (
	costOfForfeit = "Its part of every quota is forfeited until the window ends, and of a lifetime quota for good. " +
		"To give that to the other regions, retire it with --release (\"release\": true)."
	costOfRelease = "The other regions hold the whole of every limit, so a quota can go over by what this one had used and not told them."
	costOfLoss    = " The usage that only it knew is gone, so exports of usage fail until `weir accept-loss` is run. So is the credit of keys whose home it was. " + regrant
)

func (a *api) retireRegion(ctx *fasthttp.RequestCtx) error {
	var body struct {
		Region           string
		Release, Forfeit bool
	}
	if err := readJSON(ctx, &body, `{"region": "us"}`); err != nil {
		return err
	} else if a.Regions == nil {
		return fail(fasthttp.StatusConflict, "this fleet has one store, and no regions")
	} else if body.Release && body.Forfeit {
		return fail(fasthttp.StatusBadRequest, "choose release or forfeit, not both")
	}
	a.latest()
	name := strings.ToLower(strings.TrimSpace(body.Region))
	if v := a.Regions.View(); !body.Release && !body.Forfeit && len(v.Names()) > 1 && v.HoldsWholeLimits(name) {
		return fail(fasthttp.StatusConflict, "the region %s holds whole limits of which the other regions have no part, so choose what becomes of them. "+
			`With --forfeit ("forfeit": true) they are refused until their windows end, and lifetime quotas for good. `+
			`With --release ("release": true) they go on, and can go over by what it had used and not told the others`, name)
	}
	var done Retirement
	var err error
	if done.Retired, err = a.Regions.Retire(context.Background(), name); done.Retired {
		a.record(ctx, audit.Entry{Action: audit.Retire, What: "Retire the region " + name})
		_ = a.Loss.Report(context.Background(), a.Regions.View().RetiredAt(name)) // the copiers do so too, some seconds later
	}
	if err == nil && body.Release {
		if done.Released, err = a.Regions.Release(context.Background(), name); done.Released {
			a.record(ctx, audit.Entry{Action: audit.Retire, What: "Release the allowance of the region " + name})
		}
	}
	status := fasthttp.StatusServiceUnavailable
	switch {
	case err == nil:
		done.Cost = costOfForfeit
		if v := a.Regions.View(); v.Members[v.ID(name)].Released != 0 {
			done.Cost = costOfRelease
		}
		if done.Retired {
			done.Cost += costOfLoss
		}
		return reply(ctx, done)
	case errors.Is(err, regions.ErrNoSuchRegion):
		status = fasthttp.StatusNotFound
	case errors.Is(err, regions.ErrAnswers), errors.Is(err, regions.ErrUnlisted), errors.Is(err, regions.ErrGuest):
		status = fasthttp.StatusConflict
	}
	return fail(status, "%.40q cannot be retired: %w", name, err)
}
