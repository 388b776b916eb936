package alerts

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/core/regions"
)

type twoRegions struct {
	other      regions.Health
	difference string
}

func (r *twoRegions) Health() []regions.Health {
	r.other.Name = "us"
	return []regions.Health{{Member: regions.Member{Name: "eu"}, Own: true, State: regions.Up}, r.other}
}

func (r *twoRegions) Difference() string { return r.difference }

func TestTroubleBetweenRegionsIsToldOnceItHasLasted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, world := newFleet(t, 3), &twoRegions{other: regions.Health{State: regions.Up}}
		for _, w := range f.watchers {
			w.Regions = world
		}
		f.expect(time.Minute)
		for range 2 {
			world.other = regions.Health{State: regions.Down, Cause: errors.New("i/o timeout"), Lag: time.Hour}
			f.expect(3 * time.Second)
			if a := f.expect(time.Minute, RegionDown)[0]; !strings.Contains(a.Text, "region us") || !strings.Contains(a.Text, "i/o timeout") {
				t.Errorf("the alert is %+v", a)
			}
			world.other = regions.Health{State: regions.Up}
			f.expect(time.Minute, RegionRecovered)
		}
		world.other.Lag, world.difference = 2*time.Minute, "It does not list ap."
		f.expect(9*time.Minute, RegionLagging)
		f.expect(time.Hour, RegionsDiffer)
	})
}
