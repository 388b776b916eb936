package fleet_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/simstore"
)

// forgetful loses the reply to every other call that gives something back.
type forgetful struct {
	*simstore.Store
	calls atomic.Int64
}

func (f *forgetful) Apply(ctx context.Context, groups []*store.Group) {
	f.Store.Apply(ctx, groups)
	if groups[0].Charges[0].Op == meter.Give && f.calls.Add(1)%2 == 1 {
		store.FailAll(groups, &store.Unsure{Err: simstore.ErrDown})
	}
}

func TestAnInstanceWhoseRepliesAreLostIsCountedOnce(t *testing.T) {
	simulate(t, "alone", func(t *testing.T, backend *simstore.Store) {
		lossy := &forgetful{Store: backend}
		instance := simstore.Instances(t, lossy, 1, "name: r, rate: 10/s")[0]
		for range 60 {
			time.Sleep(time.Second)
			equal(t, "instances", instance.Fleet.Instances(), 1)
		}
		equal(t, "renewed several times", lossy.calls.Load() > 6, true)
	})
}

func TestAnInstanceOfAnOlderReleaseIsKnownWhileItIsListed(t *testing.T) {
	// Their entries differ from this release's as these do: by the stamp, and by having no mark.
	for older, remainder := range map[release.Number]int64{release.First: 1234, release.Second: 2} {
		simulate(t, fmt.Sprint(older), func(t *testing.T, backend *simstore.Store) {
			equal(t, "before a count", fleet.New(backend, fleet.Options{}).Oldest(), release.Unknown)
			instances := simstore.Instances(t, backend, 3, "name: r, rate: 10/s")
			expect := func(want release.Number, seconds int) {
				t.Helper()
				time.Sleep(time.Second)
				for range seconds {
					time.Sleep(time.Second)
					for _, in := range instances {
						equal(t, "the oldest", in.Fleet.Oldest(), want)
					}
				}
			}
			expect(release.Current, 45)
			limit := meter.Log(meter.MaxCount, 30*meter.Second)
			entry := meter.Charge{Limit: &limit, Op: meter.CatchUp, Cost: 1, Entry: (store.Now()+20*meter.Second)/10_000*10_000 + remainder}
			backend.Apply(t.Context(), []*store.Group{{Charges: []store.Charge{{Key: store.KeyOf([]byte("\x00instances\x00")), Charge: entry}}}})
			expect(older, 18)
			time.Sleep(time.Second)
			expect(release.Current, 15)
		})
	}
}

func TestASettledFleetCallsTheStoreOnlyToCountItself(t *testing.T) {
	simulate(t, "for 5 minutes", func(t *testing.T, backend *simstore.Store) {
		instances := simstore.Instances(t, backend, 1, "name: r, rate: 10/s")
		time.Sleep(5 * time.Second)
		backend.Calls()
		time.Sleep(5 * time.Minute)
		calls, _ := backend.Calls()
		equal(t, "a count each second, and a renewal every ten", calls, 330)
		instances = append(instances, simstore.Instances(t, backend, 2, "name: r, rate: 10/s")...)
		for range 700 { // past the end of the first marks
			time.Sleep(time.Second)
			for _, in := range instances {
				equal(t, "the oldest", in.Fleet.Oldest(), release.Current)
			}
		}
	})
}
