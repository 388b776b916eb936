package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-limiter/weir/tests/rig"
)

var (
	localShare = metric{title: "% that waited for no other region", decimals: 2, more: true}
	crossings  = metric{title: "Calls between regions a check", decimals: 3}
)

const (
	perSecond = "rate: 100/s"
	perMonth  = "algorithm: fixed_window, rate: 10000/month"

	oneStore     = "One store, nearby"
	distantStore = "One store, 80 ms away"
)

func regionTables() []*table {
	latency := func(name, title, limit string, rate int) *table {
		paced := func(variant string, regions, loaded int) *cell {
			return &cell{subject: weir, variant: variant, open: func(s *scope, c *cell) round {
				return startRegions(s, c, limit, regions).paced(s, loaded, rate)
			}}
		}
		t := &table{name: name, title: title, cells: []*cell{paced("3 regions, spread", 3, 3), paced("3 regions, all in one", 3, 1), paced(distantStore, 1, 1)}}
		for _, c := range t.cells[:2] {
			t.targets = append(t.targets, target{c.variant, localShare, nil, 99, none}, target{c.variant, p99, sibling(distantStore), 0.1, none})
		}
		return t
	}
	speed := func(name, title, limit string, floor float64) *table {
		flooded := func(variant string, regions int) *cell {
			return &cell{subject: weir, variant: variant, workload: workload{keys: 10_000, connections: 64}, open: func(s *scope, c *cell) round {
				return startRegions(s, c, limit, regions).flooded(s, c.workload)
			}}
		}
		const three = "3 regions, all in one"
		return &table{name, title, []*cell{flooded(three, 3), flooded(oneStore, 1)}, []target{{three, throughput, sibling(oneStore), floor, none}}}
	}
	return []*table{
		latency("second", "100/s, one key at 80 checks a second", perSecond, 80),
		latency("month", "10,000/month, a new key each round at 1,000 checks a second", perMonth, 1000),
		speed("second-speed", "100/s, 10,000 keys at full speed", perSecond, 0.7),
		speed("month-speed", "10,000/month, 10,000 keys at full speed", perMonth, 0.4),
	}
}

// deployment is one instance in each region.
type deployment []*rig.Service

func startRegions(s *scope, c *cell, limit string, regions int) (d deployment) {
	binary := c.build
	if binary == "" {
		binary = rig.Build(s, "./functions/weir")
	}
	rules := writeFile(s, "rules.yaml", fmt.Sprintf("rules: [{name: user, key: [user], %s}]", limit))
	var near, far []string
	for id := range regions {
		addr := rig.Redis(s).Addr
		near, far = append(near, fmt.Sprintf("r%d=redis://%s", id, addr)), append(far, fmt.Sprintf("r%d=redis://%s", id, startDelay(s, addr, rig.Distance)))
	}
	for id := range regions {
		list := slices.Clone(far)
		if c.variant != distantStore {
			list[id] = near[id]
		}
		env := []string{"WEIR_REGIONS=" + strings.Join(list, ","), fmt.Sprint("WEIR_REGION=r", id)}
		if regions == 1 {
			env = []string{"WEIR_STORE=" + strings.TrimPrefix(list[0], "r0=")}
		}
		d = append(d, rig.Serve(s, binary, env, "--rules", rules))
	}
	for _, instance := range d {
		check := weirCall(instance.URL, byPost)
		rig.Eventually(s, "an answer that is not degraded", func() bool { return check.expect(s.ctx, 99_000_000+rand.IntN(1000), check.admitted) == nil })
	}
	return d
}

// counting adds what the instances counted of the other regions while measure made that many checks.
func (d deployment) counting(measure func() (f figures, checks int)) figures {
	totals := func() (waits, calls float64) {
		for _, instance := range d {
			m := instance.Metrics()
			waits, calls = waits+m["weir_region_waits_total"], calls+m["weir_region_calls_total"]
		}
		return waits, calls
	}
	waitsBefore, callsBefore := totals()
	f, checks := measure()
	if waits, calls := totals(); len(d) > 1 {
		f[localShare], f[crossings] = 100-100*(waits-waitsBefore)/float64(checks), (calls-callsBefore)/float64(checks)
	}
	return f
}

// paced sends one key's checks at random times to the first instances, whether or not earlier ones have been answered.
func (d deployment) paced(s *scope, loaded, rate int) round {
	key := 0
	return func(seconds int) figures {
		key++
		return d.counting(func() (figures, int) {
			var checks errgroup.Group
			var mu sync.Mutex
			var took []time.Duration
			const most = 9000 // stays under the monthly limit
			for due, n := time.Now(), 0; n < min(seconds*rate, most); n++ {
				due = due.Add(time.Duration(rand.ExpFloat64() * float64(time.Second) / float64(rate)))
				time.Sleep(time.Until(due))
				check := weirCall(d[rand.IntN(loaded)].URL, byPost)
				checks.Go(func() error {
					began := time.Now()
					err := check.expect(s.ctx, key, check.admitted)
					mu.Lock()
					defer mu.Unlock()
					took = append(took, time.Since(began))
					return err
				})
			}
			s.must(checks.Wait())
			slices.Sort(took)
			return figures{p50: float64(took[len(took)/2].Microseconds()), p99: float64(took[len(took)*99/100].Microseconds())}, len(took)
		})
	}
}

// flooded loads the first instance as fast as it answers. The other regions' servers share the machine.
func (d deployment) flooded(s *scope, w workload) round {
	check := weirCall(d[0].URL, byPost)
	job := load{call: check, workload: w, want: check.admitted}
	job.run(s, 1, true)
	return func(seconds int) figures {
		defer time.Sleep(2 * time.Second) // the regions tell each other the rest before another cell's turn
		return d.counting(func() (figures, int) {
			done := job.run(s, seconds, false)
			return figures{throughput: float64(done.Requests) / done.Seconds, p50: done.P50, p99: done.P99}, done.Requests
		})
	}
}
