package gossip

import (
	"fmt"
	"testing"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// tenSeconds lists limits, with what an exact store admits of a 10 s flood.
var tenSeconds = []struct {
	name  string
	limit meter.Limit
	exact int64
}{
	{"bucket 10/s burst 100", meter.Bucket(10, second, 100), 200},
	{"bucket 100/s burst 100", meter.Bucket(100, second, 100), 1100},
	{"bucket 1000/s burst 1000", meter.Bucket(1000, second, 1000), 11_000},
	{"fixed 100/s", meter.FixedWindow(100, second), 1000},
	{"fixed 1000/min", meter.FixedWindow(1000, 60*second), 1000},
	{"sliding 100/s", meter.SlidingWindow(100, second), 1000},
	{"sliding 1000/min", meter.SlidingWindow(1000, 60*second), 1000},
	{"log 100/s", meter.Log(100, second), 1000},
}

func TestFloodWhileOneNodeJoinsAndAnotherIsKilled(t *testing.T) {
	for _, c := range tenSeconds {
		t.Run(c.name, func(t *testing.T) {
			var counts []int64
			for _, loss := range []float64{0, 0.02} {
				s := simulate(t, 1, 5)
				s.loss = loss
				f := s.flood(10*second, ones(&c.limit))
				s.run(3 * second)
				f.add(s.join())
				s.run(3 * second)
				s.hosts[0].down = true
				s.run(4 * second)
				got := f.between(0, 10*second)
				if counts = append(counts, got); got < c.exact*9/10 || got > c.exact*11/10 {
					t.Errorf("at a loss of %v, admitted %d, want %d within 10%%", loss, got, c.exact)
				}
				if loss == 0 && s.busy > 8 { // the joining node's callers come before it is ready
					t.Errorf("%d checks were refused as busy", s.busy)
				}
			}
			t.Logf("exact %d, admitted %d, with loss %d", c.exact, counts[0], counts[1])
		})
	}
}

func TestEachSideOfAPartitionAdmitsTheLimitUntilItHeals(t *testing.T) {
	for _, c := range tenSeconds {
		t.Run(c.name, func(t *testing.T) {
			s := simulate(t, 2, 5)
			f := s.flood(10*second, ones(&c.limit))
			s.run(2500 * ms)
			s.cut = split
			s.run(4 * second)
			s.cut = nil
			s.run(3500 * ms)
			perSecond := (c.exact - c.limit.Size) / 9
			if c.limit.Kernel == meter.BucketKernel {
				perSecond = c.limit.Count * second / c.limit.Period
			}
			for _, span := range []struct{ from, sides int64 }{{4, 2}, {8, 1}} {
				got, want := f.between(span.from*second, (span.from+2)*second), 2*span.sides*perSecond
				if got > want+10 || span.sides == 2 && got < want*9/10 {
					t.Errorf("admitted %d in the 2 s from second %d, want about %d", got, span.from, want)
				}
			}
			t.Logf("exact %d, admitted %d", c.exact, f.between(0, 10*second))
		})
	}
}

// The bound in docs/reference/gossip.md: the excess is under one request for each node.
func TestTheFirstBurstIsShared(t *testing.T) {
	for seed := range uint64(150) {
		nodes := 2 + int(seed%7)
		s := simulate(t, seed, nodes)
		s.latency = ms << s.random.IntN(5)
		size, largest := 1+s.random.Int64N(600), []int64{1, 1, 7, 150}[s.random.IntN(4)]
		limit := []meter.Limit{meter.Bucket(1, meter.Day, size), meter.FixedWindow(size, meter.Day), meter.SlidingWindow(size, meter.Day)}[seed%3]
		f := s.flood(second, func() store.Charge { return take("hot", &limit, 1+s.random.Int64N(largest)) })
		s.run(second)
		if got := f.between(0, second); got >= size+int64(nodes)*largest || got <= size-largest {
			t.Errorf("seed %d: %d nodes admitted %d of %d, at costs up to %d", seed, nodes, got, size, largest)
		}
	}
}

func TestOneCallerGetsExactlyItsBurst(t *testing.T) {
	for _, size := range []int64{1, 5, 100} {
		for _, stride := range []int{0, 1} {
			t.Run(fmt.Sprint(size, " stepping by ", stride), func(t *testing.T) {
				s, limit := simulate(t, 3, 5), meter.Bucket(1, meter.Day, size)
				for i := range int(size) + 10 {
					g := s.apply(s.hosts[i*stride%5], take("alice", &limit, 1))
					if s.run(ms); g.Err != nil || g.Admitted != (i < int(size)) {
						t.Fatalf("request %d: admitted %v, error %v", i+1, g.Admitted, g.Err)
					}
				}
			})
		}
	}
}

func TestAChargeWithinItsShareDoesNotWait(t *testing.T) {
	s, limit := simulate(t, 4, 5), meter.Bucket(10, second, 100)
	for range 20 {
		if g := s.apply(s.hosts[1], take("alice", &limit, 1)); !g.Admitted || s.now != epoch {
			t.Fatalf("admitted %v after %d µs", g.Admitted, s.now-epoch)
		}
	}
}

func TestAFrozenNodeCatchesUpBeforeItDecides(t *testing.T) {
	s, limit := simulate(t, 5, 3), meter.FixedWindow(100, meter.Day)
	s.hosts[2].down = true
	s.apply(s.hosts[0], take("alice", &limit, 100))
	s.run(2 * second)
	s.hosts[2].down = false
	if g := s.apply(s.hosts[2], take("alice", &limit, 1)); g.Admitted || g.Err != nil {
		t.Errorf("admitted %v, error %v", g.Admitted, g.Err)
	}
}

func TestALinkThatWorksOneWayHoldsNobodyUp(t *testing.T) {
	s, limit := simulate(t, 6, 2), meter.FixedWindow(100, meter.Day)
	s.cut = func(from, _ *host) bool { return from.index == 0 }
	s.run(second)
	for _, h := range s.hosts {
		if g := s.apply(h, take(h.addr, &limit, 100)); !g.Admitted {
			t.Errorf("node %d: %v", h.index, g.Err)
		}
	}
}

// memberlist hands over the newest message first, so they often come out of order.
func TestAWaitTakesRoundTripsAndNoTick(t *testing.T) {
	s, limit := simulate(t, 7, 5), meter.Bucket(1, meter.Day, 1)
	for i := range 200 {
		began := s.now
		if g := s.apply(s.hosts[0], take(fmt.Sprint(i), &limit, 1)); !g.Admitted || s.now-began > 5*ms {
			t.Fatalf("request %d: admitted %v after %d µs", i+1, g.Admitted, s.now-began)
		}
		s.run(2 * ms * int64(i%2))
	}
}
