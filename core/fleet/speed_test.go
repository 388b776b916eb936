package fleet_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/tests/simstore"
)

func TestChecksShareCalls(t *testing.T) {
	for name, c := range map[string]struct {
		racing                    bool
		checks, mostCalls, atOnce int
	}{
		"a few wait for the call in flight": {false, 30, 2, 1},
		"many go beside it":                 {false, 1000, 3, 2},
		"unless the two would race":         {true, 1000, 2, 1},
	} {
		simulate(t, name, func(t *testing.T, backend *simstore.Store) {
			backend.Sharded, backend.Racing = c.racing, c.racing
			instance := start(t, backend, 1, "name: r, rate: 20/h, burst: 20")[0]
			backend.Set(simstore.Faults{RoundTrip: 5 * time.Millisecond})
			var admitted atomic.Int64
			var wg sync.WaitGroup
			for range c.checks {
				wg.Go(func() { admitted.Add(int64(instance.Admits(1, request(1)))) })
			}
			wg.Wait()
			equal(t, "admitted", admitted.Load(), 20)
			calls, busiest := backend.Calls()
			equal(t, fmt.Sprint(calls, " calls are few"), calls <= c.mostCalls, true)
			equal(t, "calls at once", busiest, c.atOnce)
		})
	}
}

func TestAFarStoreGetsSeveralCallsAtOnce(t *testing.T) {
	simulate(t, "4 ms away", func(t *testing.T, backend *simstore.Store) {
		backend.Set(simstore.Faults{RoundTrip: 4 * time.Millisecond})
		instance := start(t, backend, 1, "name: r, rate: 100000/s")[0]
		var wg sync.WaitGroup
		for range 1000 {
			wg.Go(func() {
				began := time.Now()
				if instance.Ask(request(1)); time.Since(began) > 5*time.Millisecond {
					t.Errorf("a check took %v", time.Since(began))
				}
			})
			time.Sleep(100 * time.Microsecond)
		}
		wg.Wait()
		_, busiest := backend.Calls()
		equal(t, "calls at once", busiest >= 4 && busiest <= 5, true)
	})
}

func TestRefusalNotes(t *testing.T) {
	const rule = "name: r, rate: 10/day, burst: 10, refund_on: [500]"
	simulate(t, "answer a flood", func(t *testing.T, backend *simstore.Store) {
		instance := start(t, backend, 1, rule)[0]
		equal(t, "admitted", instance.Admits(10_000, request(1)), 10)
		calls, _ := backend.Calls()
		equal(t, "calls", calls, 11)
	})
	simulate(t, "yield to a refund", func(t *testing.T, backend *simstore.Store) {
		instances := start(t, backend, 2, rule)
		here, elsewhere := instances[0], instances[1]
		ticket := here.Ask(request(10)).Ticket
		equal(t, "drained", here.Admits(2, request(1))+elsewhere.Admits(2, request(1)), 0)
		time.Sleep(time.Millisecond)
		equal(t, "report", here.Report(context.Background(), &limiter.Report{Ticket: ticket, Status: 500}), nil)
		equal(t, "here, at once", here.Admits(1, request(1)), 1)
		time.Sleep(249 * time.Millisecond)
		equal(t, "elsewhere, within 250 ms", elsewhere.Admits(1, request(1)), 1)
	})
	simulate(t, "give a wait that is enough", func(t *testing.T, backend *simstore.Store) {
		instance := start(t, backend, 1, "name: r, rate: 5/s, burst: 1")[0]
		backend.Set(simstore.Faults{RoundTrip: 20 * time.Millisecond})
		instance.Admits(2, request(1))
		wait := instance.Ask(request(1)).RetryAfter
		backend.Set(healthy)
		time.Sleep(wait)
		equal(t, "admitted", instance.Admits(1, request(1)), 1)
	})
}

func TestAnAbuserCostsOthersNothingAcrossPartitions(t *testing.T) {
	simulate(t, "tenant and user", func(t *testing.T, backend *simstore.Store) {
		backend.Sharded = true
		instance := start(t, backend, 1, "name: all, rate: 50/day, burst: 50", "name: user, key: [user], rate: 5/day, burst: 5")[0]
		backend.Set(simstore.Faults{RoundTrip: 2 * time.Millisecond})
		var abuser, others atomic.Int64
		var wg sync.WaitGroup
		for i := range 2000 {
			wg.Go(func() { abuser.Add(int64(instance.Admits(1, request(1, "user", "abuser")))) })
			if i < 45 {
				wg.Go(func() { others.Add(int64(instance.Admits(1, request(1, "user", fmt.Sprint(i))))) })
			}
		}
		wg.Wait()
		equal(t, "the abuser", abuser.Load(), 5)
		equal(t, "the others", others.Load(), 45)

		d := instance.Ask(request(1, "user", "late"))
		equal(t, "refused by", d.Rule.Name, "all")
		equal(t, "given back", d.Limits[1].Remaining, 5)
	})
}

func TestLimitsAreTakenSideBySideWhileTheyHaveRoom(t *testing.T) {
	simulate(t, "three limits", func(t *testing.T, backend *simstore.Store) {
		const roundTrip = 2 * time.Millisecond
		backend.Sharded = true
		instances := start(t, backend, 2, "name: user, key: [user], rate: 5/day, burst: 5",
			"name: tenant, key: [tenant], algorithm: fixed_window, rate: 100/day", "name: all, rate: 1000/day, burst: 1000")
		backend.Set(simstore.Faults{RoundTrip: roundTrip})
		ask := func(instance int, user string) (d *limiter.Decision, roundTrips int) {
			began := time.Now()
			d = instances[instance].Ask(request(1, "user", user, "tenant", "acme"))
			return d, int(time.Since(began) / roundTrip)
		}
		for range 5 {
			_, trips := ask(0, "abuser")
			equal(t, "round trips with room", trips, 1)
		}
		d, _ := ask(1, "abuser") // it has not seen that the user has nothing left
		equal(t, "refused by", d.Rule.Name, "user")
		equal(t, "given back to the tenant", d.Limits[1].Remaining, 95)
		equal(t, "given back to all", d.Limits[2].Remaining, 995)

		for i := range 94 {
			ask(0, fmt.Sprint(i))
		}
		d, trips := ask(0, "last")
		equal(t, "the last is admitted", d.Allowed, true)
		equal(t, "round trips for the last", trips, 3)
	})
}

// No instance has seen the abusers' limits, which are spent, so all their requests seem to fit.
func TestDoomedRequestsLeaveHalfOfASharedLimit(t *testing.T) {
	simulate(t, "many abusers", func(t *testing.T, backend *simstore.Store) {
		backend.Sharded = true
		const user = "name: user, key: [user], rate: 1/day, burst: 1"
		for i, earlier := 0, simstore.Instances(t, backend, 1, user)[0]; i < 400; i++ {
			earlier.Ask(request(1, "user", fmt.Sprint("abuser", i)))
		}
		instances := start(t, backend, 3, user, "name: all, rate: 100/day, burst: 100")
		backend.Set(simstore.Faults{RoundTrip: 2 * time.Millisecond})
		var others atomic.Int64
		var wg sync.WaitGroup
		for i := range 400 {
			wg.Go(func() { instances[i%3].Ask(request(1, "user", fmt.Sprint("abuser", i))) })
		}
		synctest.Wait()
		for i := range 50 {
			wg.Go(func() { others.Add(int64(instances[0].Admits(1, request(1, "user", fmt.Sprint(i))))) })
		}
		wg.Wait()
		equal(t, "the others", others.Load(), 50)
		time.Sleep(time.Second)
		equal(t, "left afterwards", instances[1].Ask(request(1, "user", "late")).Limits[1].Remaining, 49)
	})
}

// The instance last saw the shared limit with ample room, or never, and another has since spent nearly all.
func TestDoomedRequestsHoldNothingOfALimitThatOthersHaveSpent(t *testing.T) {
	for name, shared := range map[string]string{"quota": "algorithm: fixed_window, rate: 115/month", "bucket": "rate: 115/day, burst: 115"} {
		for looks := range 2 {
			simulate(t, fmt.Sprint(name, " seen ", looks, " times"), func(t *testing.T, backend *simstore.Store) {
				backend.Sharded = true
				instances := start(t, backend, 3, "name: user, key: [user], rate: 100/day, burst: 100", "name: all, "+shared)
				instances[0].Admits(looks, request(1, "user", "early"))
				instances[1].Ask(request(100, "user", "abuser"))
				backend.Set(simstore.Faults{RoundTrip: 2 * time.Millisecond})
				var others atomic.Int64
				var wg sync.WaitGroup
				for range 22 {
					wg.Go(func() { instances[0].Ask(request(1, "user", "abuser")) })
				}
				synctest.Wait()
				for i := range 15 - looks {
					wg.Go(func() { others.Add(int64(instances[i%2*2].Admits(1, request(1, "user", fmt.Sprint(i))))) })
				}
				wg.Wait()
				equal(t, "the others", others.Load(), int64(15-looks))
				equal(t, "one more", instances[1].Admits(1, request(1, "user", "late")), 0)
			})
		}
	}
}
