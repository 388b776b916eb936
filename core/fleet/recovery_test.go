package fleet_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/simstore"
)

// apart starts instances that each have their own way to the store.
func apart(t *testing.T, backend *simstore.Store, n int, rules ...string) (instances []simstore.Instance, links []*simstore.Store) {
	for range n {
		links = append(links, backend.Link())
		instances = append(instances, simstore.Instances(t, links[len(links)-1], 1, rules...)...)
	}
	time.Sleep(3 * time.Second)
	return instances, links
}

func TestAnInstanceKeepsToItsShareUntilTheOthersHavePaid(t *testing.T) {
	for _, algorithm := range hourly {
		simulate(t, algorithm, func(t *testing.T, backend *simstore.Store) {
			instances, links := apart(t, backend, 3, "name: r, rate: 300/day, algorithm: "+algorithm)
			for _, link := range links {
				link.Set(down)
			}
			time.Sleep(3 * time.Second)
			equal(t, "during the outage", instances[1].Admits(200, request(1))+instances[2].Admits(50, request(1)), 150)
			links[0].Set(healthy)
			time.Sleep(20 * time.Second)
			equal(t, "on the first that is back", instances[0].Admits(200, request(1)), 100)
			links[1].Set(healthy)
			links[2].Set(healthy)
			time.Sleep(5 * time.Second)
			equal(t, "degraded", instances[0].Fleet.Degraded(), false)
			equal(t, "once all have paid", instances[0].Admits(200, request(1)), 50)
		})
	}
}

func TestAnInstanceThatStaysSilentIsWaitedFor40Seconds(t *testing.T) {
	simulate(t, "one of two", func(t *testing.T, backend *simstore.Store) {
		instances, links := apart(t, backend, 2, "name: r, rate: 1/s")
		links[0].Set(down)
		links[1].Set(down)
		time.Sleep(time.Minute)
		links[0].Set(healthy)
		time.Sleep(38 * time.Second)
		equal(t, "degraded after 38 s", instances[0].Fleet.Degraded(), true)
		time.Sleep(4 * time.Second)
		equal(t, "degraded after 42 s", instances[0].Fleet.Degraded(), false)
	})
}

func TestAShareThatRefusesSaysSo(t *testing.T) {
	simulate(t, "a month's quota", func(t *testing.T, backend *simstore.Store) {
		instance := start(t, backend, 3, "name: r, key: [user], rate: 300/month, algorithm: fixed_window")[0]
		instance.Admits(300, request(1, "user", "spent"))
		backend.Set(down)
		equal(t, "admitted", instance.Admits(101, request(1)), 100)
		d := instance.Ask(request(1))
		equal(t, "reason", d.Reason, limiter.StoreDegraded)
		equal(t, "retry", d.RetryAfter, 5*time.Second)
		d = instance.Ask(request(1, "user", "spent"))
		equal(t, "the reason for a quota that is spent", d.Reason, limiter.RateLimited)
		equal(t, "its retry is next month", d.RetryAfter > 30*24*time.Hour, true)
	})
}

func TestAnUntouchedShareOfAShortLimitAdmitsOneLargeCost(t *testing.T) {
	simulate(t, "20 instances", func(t *testing.T, backend *simstore.Store) {
		instance := start(t, backend, 20,
			"name: minute, match: {on: minute}, rate: 300000/min, algorithm: sliding_window",
			"name: bucket, match: {on: bucket}, rate: 300000/min, burst: 300000",
			"name: hour, match: {on: hour}, rate: 300000/h, algorithm: sliding_window")[0]
		backend.Set(down)
		for on, want := range map[string]int{"minute": 1, "bucket": 1, "hour": 0} {
			equal(t, on, instance.Admits(3, request(50_000, "on", on)), want)
			equal(t, on, instance.Ask(request(50_000, "on", on)).Reason, limiter.StoreDegraded)
			equal(t, on, instance.Ask(request(300_001, "on", on)).Reason, limiter.CostExceedsLimit)
		}
	})
}

func TestADeadShardDegradesOnlyItsOwnKeys(t *testing.T) {
	simulate(t, "one of three", func(t *testing.T, backend *simstore.Store) {
		backend.Sharded, backend.Shards = true, 3
		instance := start(t, backend, 2, "name: r, key: [user], rate: 10/day, burst: 10")[0]
		backend.Set(simstore.Faults{Hang: true, Hit: simstore.FirstShard})
		for user := range 300 {
			d := instance.Ask(request(1, "user", fmt.Sprint(user)))
			equal(t, "degraded", d.Degraded, backend.Shard(d.Limits[0].Key[0]) == 0)
		}
	})
}

func TestAFullStoreDegradesOnlyNewKeys(t *testing.T) {
	simulate(t, "made-up names", func(t *testing.T, backend *simstore.Store) {
		instances := start(t, backend, 2, "name: name, key: [name], rate: 10/day, burst: 10", "name: address, key: [ip], rate: 40/day, burst: 40")
		instance := instances[0]
		instance.Ask(request(1, "name", "known", "ip", "192.0.2.1"))
		backend.Set(simstore.Faults{Full: true})
		equal(t, "keys that the store holds", instance.Admits(20, request(1, "name", "known", "ip", "192.0.2.1")), 9)
		equal(t, "a new name has a share", instance.Admits(20, request(1, "name", "new", "ip", "192.0.2.1")), 5)
		admitted := 0
		for name := range 100 {
			admitted += instances[name%2].Admits(1, request(1, "name", fmt.Sprint(name), "ip", "192.0.2.1"))
		}
		equal(t, "the address, with a new name each time", admitted, 25)
		time.Sleep(5 * time.Second)
		equal(t, "a breaker is open", instance.Fleet.Outage() != nil, false)
		equal(t, "it says that some answers are degraded", instance.Fleet.Degraded(), true)
		backend.Set(healthy)
		equal(t, "as room returns, the new name's share is still spent", instance.Admits(20, request(1, "name", "new", "ip", "192.0.2.2")), 0)
		time.Sleep(8 * time.Second)
		equal(t, "degraded", instance.Fleet.Degraded(), false)
		equal(t, "what the new name has left once there is room", instances[1].Admits(20, request(1, "name", "new", "ip", "192.0.2.2")), 5)
	})
}

func TestARefusedAddressCostsNoCallForEachNewName(t *testing.T) {
	for _, sharded := range []bool{false, true} {
		simulate(t, fmt.Sprint("sharded ", sharded), func(t *testing.T, backend *simstore.Store) {
			backend.Sharded = sharded
			instance := start(t, backend, 1, "name: name, key: [name], rate: 5/day, burst: 5", "name: address, key: [ip], rate: 20/day, burst: 20")[0]
			for name := range 1000 {
				if instance.Ask(request(1, "name", fmt.Sprint(name), "ip", "192.0.2.1")); name == 20 {
					backend.Calls()
				}
			}
			calls, _ := backend.Calls()
			equal(t, "calls", calls, 0)
		})
	}
}

// failsAfter is a store that goes down once it has applied that many charges of a report.
type failsAfter struct {
	*simstore.Store
	left  atomic.Int64
	fault simstore.Faults
}

func (f *failsAfter) Apply(ctx context.Context, groups []*store.Group) {
	if c := &groups[0].Charges[0]; (c.Rule == store.Tickets || c.Op == meter.Give && c.Rule != "") && f.left.Add(-1) == -1 {
		f.Set(f.fault)
	}
	f.Store.Apply(ctx, groups)
}

func TestAReportIsSettledOnceWhereverTheStoreFails(t *testing.T) {
	for name, fault := range map[string]simstore.Faults{"refused": down, "hung": {Hang: true}, "lost reply": {LoseReplies: true}} {
		for applied := range int64(4) {
			simulate(t, fmt.Sprint(name, " after ", applied), func(t *testing.T, backend *simstore.Store) {
				backend.Sharded = true
				failing := &failsAfter{Store: backend, fault: fault}
				failing.left.Store(applied)
				instance := simstore.Instances(t, failing, 1, "name: a, rate: 100/day, algorithm: fixed_window, refund_on: [500]",
					"name: b, rate: 100/day, algorithm: sliding_log, refund_on: [500]", "name: c, rate: 100/day, burst: 100, refund_on: [500]")[0]
				instance.Ask(request(30))
				report := &limiter.Report{Ticket: instance.Ask(request(10)).Ticket, Status: 500}
				for range 2 {
					_ = instance.Report(t.Context(), report)
				}
				backend.Set(healthy)
				for range 2 {
					time.Sleep(3 * time.Second)
					_ = instance.Report(t.Context(), report)
				}
				for _, l := range instance.Ask(request(0)).Limits {
					equal(t, l.Rule.Name, l.Remaining, 70)
				}
			})
		}
	}
}

func TestAQuotaCountsWhatWasAdmittedWhateverAnUnansweredCallDid(t *testing.T) {
	quota := "name: quota, algorithm: fixed_window, rate: 100/day, usage: true"
	for name, c := range map[string]struct {
		rules []string
		used  int64
	}{
		"the store admitted, and the check was refused": {[]string{quota + ", on_store_failure: deny"}, 10},
		"another limit refused":                         {[]string{quota, "name: burst, rate: 100/s, on_store_failure: deny"}, 10},
		"the store refused, and the check was admitted": {[]string{quota, "name: other, rate: 10/h, burst: 10, on_store_failure: allow"}, 17},
	} {
		simulate(t, name, func(t *testing.T, backend *simstore.Store) {
			instance := start(t, backend, 1, c.rules...)[0]
			instance.Ask(request(10))
			backend.Set(simstore.Faults{LoseReplies: true})
			equal(t, "admitted", instance.Ask(request(7)).Allowed, c.used > 10)
			backend.Set(healthy)
			time.Sleep(10 * time.Second)
			equal(t, "left", instance.Ask(request(0)).Limits[0].Remaining, 100-c.used)
		})
	}
}

func TestARefundWaitsForAChargeThatIsStillOwed(t *testing.T) {
	simulate(t, "a slot", func(t *testing.T, backend *simstore.Store) {
		instances, links := apart(t, backend, 2, "name: r, algorithm: concurrency, limit: 2, hold: 1h")
		links[0].Set(down)
		equal(t, "report", instances[1].Report(t.Context(), &limiter.Report{Ticket: instances[0].Ask(request(1)).Ticket}), nil)
		time.Sleep(10 * time.Second)
		links[0].Set(healthy)
		time.Sleep(5 * time.Second)
		equal(t, "free slots", instances[1].Admits(3, request(1)), 2)
	})
}
