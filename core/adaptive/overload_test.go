package adaptive_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
)

var (
	seeds     = flag.Uint64("seeds", 1, "how many seeds the tests with random traffic run")
	firstSeed = flag.Uint64("first-seed", 0, "the first of them")
)

// The story, in seconds and requests a second.
const (
	dropAt, returnAt, endAt = 10, 70, 95
	offered, healthy, weak  = 1500, 1000, 400
	threshold               = 200 * time.Millisecond
)

// TestOverload prints the table in docs/guides/adaptive.md.
func TestOverload(t *testing.T) {
	const fixed, adaptive = "rate: 1000/s, burst: 100", ", adaptive: {min: 50/s, max: 2000/s, latency: 200ms}"
	t.Log("limit                 instances seed  p90 back  share of capacity  seconds over  worst p90  recovered")
	for _, c := range []struct {
		name, rule string
		instances  int
	}{
		{"adaptive", fixed + adaptive, 1},
		{"adaptive", fixed + adaptive, 8},
		{"adaptive, burst 1000", "rate: 1000/s" + adaptive, 8},
		{"fixed", fixed, 1},
	} {
		for seed := range *seeds {
			var f figures
			synctest.Test(t, func(t *testing.T) {
				f = overload(newWorld(t, c.instances, 2*time.Millisecond, c.rule), *firstSeed+seed)
			})
			t.Logf("%-21s %9d %4d  %s", c.name, c.instances, seed, f)
			if c.name == "fixed" && f.back != never {
				t.Error("a fixed limit copes too, so the story shows nothing")
			} else if c.name != "fixed" && (f.back > 8 || f.share < 0.85 || f.recovered > 20) {
				t.Error("want p90 back within 8 s, 85% of the capacity, and recovery within 20 s")
			}
		}
	}
}

// figures judge a run. From the 20th second of the drop to its end, the backend is settled.
type figures struct {
	back      int           // seconds from the drop until p90 is under the threshold again
	share     float64       // of the capacity that was completed, while settled
	over      int           // seconds with p90 over the threshold, while settled
	worst     time.Duration // p90 of a second, while settled
	recovered int           // seconds from the capacity's return until the rate is the rule's again
}

const never = endAt

func (f figures) String() string {
	seconds := func(n int) string {
		if n == never {
			return "never"
		}
		return fmt.Sprint(n, " s")
	}
	return fmt.Sprintf("%8s  %16.1f%%  %12d  %9v  %9s", seconds(f.back), 100*f.share, f.over, f.worst.Round(time.Millisecond), seconds(f.recovered))
}

// overload offers Poisson arrivals to a backend that serves one queue in random times
// and adds 20 ms. Each request is checked on one instance and reported on another.
func overload(w *world, seed uint64) figures {
	type job struct {
		ticket   string
		admitted time.Time
	}
	var (
		start     = time.Now()
		second    = func() int { return int(time.Since(start) / time.Second) }
		queue     = make(chan job, offered*endAt)
		latencies [endAt + 1][]time.Duration // by the second in which they ended
		rates     [endAt + 1]float64
		running   sync.WaitGroup
	)
	running.Go(func() {
		random := rand.New(rand.NewPCG(seed, 1))
		for second() < endAt {
			j, capacity := <-queue, healthy
			if now := second(); now >= dropAt && now < returnAt {
				capacity = weak
			}
			time.Sleep(gap(random, capacity))
			latency, via := time.Since(j.admitted)+20*time.Millisecond, w.instances[random.IntN(len(w.instances))]
			latencies[second()] = append(latencies[second()], latency)
			running.Go(func() {
				time.Sleep(20 * time.Millisecond)
				w.report(via, j.ticket, *took(latency))
			})
		}
	})
	for random := rand.New(rand.NewPCG(seed, 2)); second() <= endAt; time.Sleep(gap(random, offered)) {
		via := w.instances[random.IntN(len(w.instances))]
		rates[second()] = via.rate()
		running.Go(func() {
			if d := via.Ask(&limiter.Request{Ticket: true}); d.Allowed {
				queue <- job{d.Ticket, time.Now()}
			}
		})
	}
	running.Wait()
	return judge(latencies[:], rates[:])
}

func gap(random *rand.Rand, perSecond int) time.Duration {
	return time.Duration(random.ExpFloat64() * float64(time.Second) / float64(perSecond))
}

func judge(latencies [][]time.Duration, rates []float64) figures {
	f := figures{back: never, recovered: never}
	const settledAt = dropAt + 20
	for at := dropAt; at < returnAt; at++ {
		ended := latencies[at]
		p90 := time.Hour // a backend that is sent nothing is not well
		if slices.Sort(ended); len(ended) > 0 {
			p90 = ended[len(ended)*9/10]
		}
		if at > dropAt && p90 < threshold {
			f.back = min(f.back, at+1-dropAt)
		}
		if at >= settledAt {
			f.share += float64(len(ended)) / weak / (returnAt - settledAt)
			if f.worst = max(f.worst, p90); p90 > threshold {
				f.over++
			}
		}
	}
	if at := slices.IndexFunc(rates[returnAt:], func(rate float64) bool { return rate >= healthy }); at >= 0 {
		f.recovered = at + 1
	}
	return f
}
