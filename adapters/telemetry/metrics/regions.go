package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-limiter/weir/core/regions"
)

var (
	regionUp      = describe("region_up", "1 while this instance reaches a region's store.", "region")
	regionTrip    = describe("region_round_trip_seconds", "The last read that a region's store answered.", "region")
	regionLag     = describe("region_lag_seconds", "How old this region's copy of another's edits may be.", "region")
	regionCalls   = describe("region_calls_total", "Calls to other regions' counters, upkeep included.")
	regionWaits   = describe("region_waits_total", "Checks that waited for another region.")
	regionsDiffer = describe("regions_differ", "1 while this instance's list of regions differs from the fleet's.")
)

// Regions collects the health of the regions that are not retired.
type Regions struct {
	regions.Reporter
	*regions.Crossings
}

// Describe implements prometheus.Collector.
func (Regions) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (r Regions) Collect(out chan<- prometheus.Metric) {
	s := scrape(out)
	for _, h := range r.Health() {
		if h.State != regions.Retired {
			s.flag(regionUp, h.State != regions.Down && h.State != regions.Unlisted, h.Name)
			s.gauge(regionTrip, h.RoundTrip.Seconds(), h.Name)
			s.gauge(regionLag, h.Lag.Seconds(), h.Name)
		}
	}
	s.counter(regionCalls, r.Calls.Load())
	s.counter(regionWaits, r.Waits.Load())
	s.flag(regionsDiffer, r.Difference() != "")
}
