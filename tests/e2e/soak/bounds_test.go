//go:build e2e

package soak_test

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// bound is what docs/how-it-works/guarantees.md lets a rule of testdata/rules.yaml admit.
type bound struct {
	pause  time.Duration // between an instance's checks
	factor float64       // the rule's fallback_factor
	most   func(seconds float64) float64
}

func bucket(burst, rate float64) func(float64) float64 {
	return func(seconds float64) float64 { return burst + rate*seconds }
}

// windows bounds a rate of 18/2s. An interval can reach into two aligned windows beyond its whole ones.
func windows(partial float64) func(float64) float64 {
	return func(seconds float64) float64 { return 18 * (math.Floor(seconds/2) + partial) }
}

const slots = 2

var bounds = map[string]bound{
	"bucket":  {70 * time.Millisecond, 2, bucket(20, 10)},
	"leased":  {15 * time.Millisecond, 2, bucket(160, 80)},
	"queued":  {100 * time.Millisecond, 1, bucket(1, 10)},
	"fixed":   {100 * time.Millisecond, 2, windows(2)},
	"sliding": {100 * time.Millisecond, 2, windows(1)},
	"log":     {100 * time.Millisecond, 2, windows(1)},
}

// group is the admissions that one bound covers.
type group struct {
	rule     string
	era      int64
	degraded bool
	instance int // if degraded
}

type admission struct {
	group
	sent, answered time.Time
}

type record struct {
	era atomic.Int64 // odd during a restart

	mu         sync.Mutex
	admissions map[group][]admission
	holders    map[group]int
}

func (r *record) covers(a admission) bool { return a.era%2 == 0 && a.era == r.era.Load() }

func (r *record) add(a admission) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.admissions == nil {
		r.admissions, r.holders = map[group][]admission{}, map[group]int{}
	}
	if r.covers(a) {
		r.admissions[a.group] = append(r.admissions[a.group], a)
	}
}

// holding counts a slot as taken during work.
func (r *record) holding(t *testing.T, a admission, work func()) {
	count := func(change int) int {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.holders[a.group] += change
		return r.holders[a.group]
	}
	if held := count(1); held > slots && r.covers(a) {
		t.Errorf("%d slots were held at once", held)
	}
	work()
	count(-1)
}

func (r *record) expectBounds(t *testing.T) {
	for rule, b := range bounds {
		var (
			admitted [2]int // by the store, and without it
			nearest  [2]float64
		)
		for g, list := range r.admissions {
			if g.rule != rule {
				continue
			}
			kind, most := 0, b.most
			if g.degraded {
				kind, most = 1, b.share
			}
			admitted[kind], nearest[kind] = admitted[kind]+len(list), max(nearest[kind], fullest(list, most))
		}
		t.Logf("%-8s %6d exact, at most %3.0f%% of the bound; %5d degraded, at most %3.0f%%", rule, admitted[0], 100*nearest[0], admitted[1], 100*nearest[1])
		if admitted[0] == 0 || admitted[1] == 0 || max(nearest[0], nearest[1]) > 1 {
			t.Errorf("%s went over its bound, or was not put to the test", rule)
		}
	}
}

// share is the bound of one degraded instance.
func (b bound) share(seconds float64) float64 {
	share := b.factor / instances
	return share*b.most(seconds) + max(0, 1-share*b.most(0))
}

// fullest returns the largest part of the bound that any interval used.
func fullest(list []admission, most func(float64) float64) (part float64) {
	slices.SortFunc(list, func(a, b admission) int { return a.answered.Compare(b.answered) })
	for _, first := range list {
		within := 0.0
		for _, a := range list {
			if !a.sent.Before(first.sent) {
				within++
				part = max(part, within/most(a.answered.Sub(first.sent).Seconds()))
			}
		}
	}
	return part
}
