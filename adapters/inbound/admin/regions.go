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
			Joined: moment(h.Joined), Retired: moment(h.Retired),
		}
		if h.Cause != nil {
			r.Cause = h.Cause.Error()
		}
		list.Regions = append(list.Regions, r)
	}
	list.Problem = a.Regions.Difference()
	return reply(ctx, list)
}

func (a *api) retireRegion(ctx *fasthttp.RequestCtx) error {
	var body struct{ Region string }
	if err := readJSON(ctx, &body, `{"region": "us"}`); err != nil {
		return err
	} else if a.Regions == nil {
		return fail(fasthttp.StatusConflict, "this fleet has one store, and no regions")
	}
	a.latest()
	name := strings.ToLower(strings.TrimSpace(body.Region))
	retired, err := a.Regions.Retire(context.Background(), name)
	status := fasthttp.StatusServiceUnavailable
	switch {
	case err == nil:
		if retired {
			a.record(ctx, audit.Entry{Action: audit.Retire, What: "Retire the region " + name})
		}
		return reply(ctx, map[string]bool{"retired": retired})
	case errors.Is(err, regions.ErrNoSuchRegion):
		status = fasthttp.StatusNotFound
	case errors.Is(err, regions.ErrAnswers), errors.Is(err, regions.ErrUnlisted), errors.Is(err, regions.ErrGuest):
		status = fasthttp.StatusConflict
	}
	return fail(status, "%.40q cannot be retired: %w", name, err)
}
