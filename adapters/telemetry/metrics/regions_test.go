package metrics

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/weir-limiter/weir/core/regions"
)

type someRegions []regions.Health

func (s someRegions) Health() []regions.Health { return s }

func (someRegions) Difference() string { return "" }

func TestALostRegionIsDownAndARetiredOneIsGone(t *testing.T) {
	collector := Regions{someRegions{
		{Member: regions.Member{Name: "eu"}, State: regions.Recovering},
		{Member: regions.Member{Name: "us"}, State: regions.Down, Lag: 90 * time.Second},
		{Member: regions.Member{Name: "ap"}, State: regions.Retired},
	}, new(regions.Crossings)}
	want := `
# HELP weir_region_up 1 while this instance reaches a region's store.
# TYPE weir_region_up gauge
weir_region_up{region="eu"} 1
weir_region_up{region="us"} 0
# HELP weir_region_lag_seconds How old this region's copy of another's edits may be.
# TYPE weir_region_lag_seconds gauge
weir_region_lag_seconds{region="eu"} 0
weir_region_lag_seconds{region="us"} 90
`
	if err := testutil.CollectAndCompare(collector, strings.NewReader(want), "weir_region_up", "weir_region_lag_seconds"); err != nil {
		t.Error(err)
	}
}
