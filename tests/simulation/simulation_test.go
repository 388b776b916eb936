// Package simulation_test runs a whole fleet of real nodes on fake time, against a stand-in
// store, under seeded schedules of everything at once. It judges each run from outside, by
// the promises of docs/how-it-works/guarantees.md.
//
// A seed fixes the schedule, but not the order in which goroutines run at one instant, so a
// failure may take a few runs to show again: go test ./tests/simulation -from SEED -seeds 1 -count 20
package simulation_test

import (
	"flag"
	"fmt"
	"testing"
	"testing/synctest"
)

var (
	seeds = flag.Uint64("seeds", 60, "how many seeds to run")
	from  = flag.Uint64("from", 0, "the first seed")
)

func TestTheFleetKeepsItsPromises(t *testing.T) {
	for seed := *from; seed < *from+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, seed)
				defer w.stopAll()
				w.play(episodes[seed%uint64(len(episodes))])
				w.play(episodes[w.rand.IntN(len(episodes))]).judgeUsageLater()
			})
		})
	}
}
