package stats

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/simstore"
)

func newNodes(t testing.TB, count int) (store.Documents, []*node) {
	documents, set, nodes := newDocuments(), simstore.Rules(t, twoRules...), make([]*node, count)
	for i := range nodes {
		nodes[i] = newNode(documents, set)
	}
	return documents, nodes
}

func TestTheViewAddsUpTheFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		documents, set := newDocuments(), simstore.Rules(t, twoRules[0], "name: api, key: [user], rate: 100/s, adaptive: {min: 1/s, max: 200/s, latency: 1s}")
		a, b := newNode(documents, set), newNode(documents, set)
		a.status = Status{RuleVersion: 7, Waiting: map[string]int{"api": 2}, Rates: map[string]float64{"api": 42}}
		b.status = Status{RuleVersion: 7, Waiting: map[string]int{"api": 3}}
		b.recorder.StoreTime.observe(2000, 10)
		tick(a, b)
		for range 10 {
			a.check(3, "user", "alice")
			b.check(4, "user", "alice")
			b.check(1, "user", "mallory")
			tick(a, b)
		}
		for range 4 {
			tick(a, b)
		}
		v := a.View(ctx)
		api := v.Rules[1]
		if live := api.Live.Allowed; sum(live) != 70 || slices.Max(live) != 14 || len(live) != v.Live.Points || sum(api.History.Allowed) != 70 {
			t.Errorf("7 requests a second for 10 seconds show as %v, and as %v in the day", live, api.History.Allowed)
		}
		if api.Waiting != 5 || v.All.Waiting != 5 || *api.Rate != 42 || v.HotKeys[0].Requests != 70 || counted(a.refusals(t).Refusals) < 6 {
			t.Errorf("the view is %+v", v)
		}
		for _, i := range v.Instances {
			self := i.ID == a.ID()
			if i.Self != self || i.RuleVersion != 7 || i.Breaker != "closed" || self != (i.StoreLatency == nil) || len(v.Instances) != 2 {
				t.Errorf("an instance shows as %+v", i)
			}
		}
	})
}

// Instances come, leave, are killed and freeze, while writes fail in every way.
func TestTotalsStayExact(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { shakeAFleet(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func shakeAFleet(t *testing.T, random *rand.Rand) {
	documents, nodes := newNodes(t, 7)
	viewer, thaws := newNode(documents, nodes[0].set), make([]int, len(nodes))
	var sent, shown int64
	for round := range 200 {
		for i, n := range nodes {
			if round < thaws[i] {
				continue
			}
			requests := random.IntN(20)
			n.check(requests, "user", "alice")
			sent += int64(requests)
			n.fault = max(healthy, fault(random.IntN(10)-5))
			tick(n)
			switch chance := random.IntN(40); {
			case chance < 4:
				thaws[i] = round + random.IntN(12)
			case chance == 4:
				n.fault = healthy
				tick(n) // a write that lands late must do so first
				if err := n.Leave(ctx); err != nil {
					t.Fatal(err)
				}
				nodes[i] = newNode(documents, n.set)
			case chance == 5 && n.writer.unconfirmed == nil: // killed, with all reported
				nodes[i] = newNode(documents, n.set)
			}
		}
		time.Sleep(time.Duration(random.IntN(3)/2*random.IntN(200)) * time.Second)
		total := viewer.View(ctx).All.Totals.Allowed
		if total < shown || total > sent {
			t.Fatalf("in round %d the total went from %d to %d, with %d sent", round, shown, total, sent)
		}
		shown = total
	}
	for _, n := range nodes {
		n.fault = healthy
	}
	tick(nodes...)
	tick(nodes...)
	v := viewer.View(ctx)
	if v.All.Totals.Allowed != sent || v.Rules[1].Totals.Allowed != sent || content(viewer.readerOf("").history) == nil {
		t.Errorf("%d were sent, the totals are %+v, and the history is %v", sent, totalsByRule(v), content(viewer.readerOf("").history))
	}
}

func TestTheListOfInstancesFollowsTheFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, nodes := newNodes(t, 3)
		stays, leaves, killed := nodes[0], nodes[1], nodes[2]
		killed.check(5, "user", "alice")
		tick(nodes...)
		leaves.check(2, "user", "alice")
		if err := leaves.Leave(ctx); err != nil {
			t.Fatal(err)
		}
		if v := stays.settledView(); len(v.Instances) != 2 || v.All.Totals.Allowed != 7 {
			t.Errorf("after one left, there are %d instances and %+v", len(v.Instances), v.All.Totals)
		}
		for range 15 {
			tick(stays)
		}
		if v := stays.View(ctx); len(v.Instances) != 1 || !v.Instances[0].Self || v.All.Totals.Allowed != 7 {
			t.Errorf("after one was killed, there are %+v and %+v", v.Instances, v.All.Totals)
		}
	})
}

func TestHistoryIsTheLastDay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, nodes := newNodes(t, 6) // two are in a later range, and outlive the rest
		tick(nodes...)
		nodes = slices.DeleteFunc(nodes, func(n *node) bool { return n.writer.number < firstRange })
		for range 30 * 6 {
			time.Sleep(10*time.Minute - time.Second)
			nodes[0].check(1, "user", "alice")
			tick(nodes...)
		}
		v := nodes[1].View(ctx)
		if day := v.All.History.Allowed; v.All.Totals.Allowed != 144 || len(day) != 144 || slices.Max(day) != 1 || len(v.Instances) != 2 {
			t.Errorf("a request every ten minutes for 30 hours shows as %v, on %d instances", day, len(v.Instances))
		}
	})
}

func TestWithoutTheStoreAnInstanceShowsItsOwnView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, nodes := newNodes(t, 2)
		a, b := nodes[0], nodes[1]
		a.check(1, "user", "mallory")
		b.check(10, "user", "mallory")
		tick(a, b)
		a.fault = down
		a.check(2, "user", "mallory")
		for _, breaker := range []string{"closed", "open"} {
			v, refusals := a.settledView(), a.refusals(t)
			if !strings.Contains(v.Partial, errDown.Error()) || v.All.Totals.Refused != 3 || len(v.Instances) != 1 || v.Instances[0].Breaker != breaker {
				t.Errorf("the view is %+v", v)
			}
			if refusals.Partial == "" || len(refusals.Refusals) != 1 {
				t.Errorf("the refusals are %+v", refusals)
			}
			a.status.Outage = errDown
		}
		a.fault, a.status.Outage = healthy, nil
		if v := a.settledView(); v.Partial != "" || v.All.Totals.Refused != 13 || len(a.troubles) != 1 {
			t.Errorf("after the outage the view is %+v, and the troubles told were %v", v, a.troubles)
		}
	})
}

func TestAStoreThatComesBackEmptyIsFilledAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, nodes := newNodes(t, 10)
		tick(nodes...)
		empty := newDocuments()
		for _, n := range nodes {
			n.Documents = empty
			n.check(1, "user", "alice")
		}
		tick(nodes...)
		if v := nodes[0].View(ctx); len(v.Instances) != 10 || v.All.Totals.Allowed != 10 {
			t.Errorf("there are %d instances and %+v", len(v.Instances), v.All.Totals)
		}
	})
}

func TestAnotherFormatIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared, nodes := newNodes(t, 1)
		names, versions := []string{historyName, "claim-event"}, map[string]string{}
		for number := range firstRange {
			names = append(names, reportName(number))
		}
		for _, name := range names {
			versions[name], _ = shared.Put(ctx, name, store.Document{Body: []byte("from a later release")}, time.Hour)
		}
		nodes[0].check(1, "user", "alice")
		tick(nodes...)
		time.Sleep(archiveAfter)
		if v := nodes[0].settledView(); v.All.Totals.Allowed != 1 || len(nodes[0].troubles) != 1 || !errors.Is(nodes[0].troubles[0], documents.ErrUnreadable) {
			t.Errorf("the totals are %+v, and the troubles told were %v", v.All.Totals, nodes[0].troubles)
		}
		if won, err := nodes[0].Claim(ctx, "event", time.Now()); won || !errors.Is(err, documents.ErrUnreadable) {
			t.Errorf("a claim gave %t, %v", won, err)
		}
		for name, version := range versions {
			if doc, _ := shared.Get(ctx, name, ""); doc.Version != version {
				t.Errorf("%s was overwritten", name)
			}
		}
	})
}

func TestWorkGrowsWithTheFleetAndNotFaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 300
		documents, nodes := newNodes(t, size)
		viewer := newNode(documents, nodes[0].set)
		for generation := range 3 {
			var starting sync.WaitGroup
			for i := range nodes {
				n := newNode(documents, viewer.set)
				nodes[i] = n
				n.check(1, "user", "alice")
				starting.Go(func() { tick(n) })
			}
			starting.Wait()
			calls := 0
			for _, n := range nodes {
				calls += n.reads + n.writes
			}
			viewer.reads = 0
			v := viewer.View(ctx)
			if len(v.Instances) != size || v.All.Totals.Allowed != int64(size*(generation+1)) || calls > 50*size || viewer.reads > 8*size {
				t.Errorf("%d instances with %+v took %d calls to find a report, and %d to read", len(v.Instances), v.All.Totals, calls, viewer.reads)
			}
			n := nodes[0]
			n.reads, n.writes = 0, 0
			n.status.RuleVersion++
			if tick(n); n.reads != 0 || n.writes != 1 {
				t.Errorf("a report took %d reads and %d writes", n.reads, n.writes)
			}
			time.Sleep(time.Minute) // all are killed
		}
	})
}

func TestDocumentsFitWithTheMostRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, random := loneNode(t, twoRules...), rand.New(rand.NewPCG(1, 2))
		names := make([]string, 10_000)
		for i := range names {
			names[i] = fmt.Sprintf("the-limit-of-a-tenant-%x", random.Uint64())
		}
		var day timeline[sums]
		for i := range historyGrid.points {
			time.Sleep(archiveAfter)
			step, busy := map[string]sums{allRules: {allowed: 1}}, 400
			if i == historyGrid.points-1 {
				busy = len(names)
			}
			for _, rule := range random.Perm(len(names))[:busy] {
				step[names[rule]] = sums{allowed: random.Int64N(1e7), refused: random.Int64N(1e5)}
			}
			addToDay(&day, timeline[sums]{historyGrid.floor(wallClock()): step}, wallClock())
		}
		if err := n.archive(ctx, 0, historyPart{ID: 1, Day: day}, wallClock()); err != nil || n.View(ctx).All.Totals.Allowed != 144 {
			t.Errorf("a history of %d bytes gave %v and %+v", n.size, err, n.View(ctx).All.Totals)
		}
	})
}

func TestOneInstanceWinsAClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, nodes := newNodes(t, 20)
		winners := func() int32 {
			var count atomic.Int32
			var claiming sync.WaitGroup
			for _, n := range nodes {
				claiming.Go(func() {
					if won, _ := n.Claim(ctx, "event", time.Now().Add(-time.Minute)); won {
						count.Add(1)
					}
				})
			}
			claiming.Wait()
			time.Sleep(40 * time.Second)
			return count.Load()
		}
		if got := []int32{winners(), winners(), winners()}; !slices.Equal(got, []int32{1, 0, 1}) {
			t.Errorf("claims 40 seconds apart, each for a minute, had %v winners", got)
		}
	})
}

func TestIdleRulesOfALargeSetAreLeftOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var texts []string
		for i := range 3 * rulesAlwaysShown {
			texts = append(texts, fmt.Sprintf("name: r%d, match: {user: u%[1]d}, rate: 1/s", i))
		}
		n := loneNode(t, texts...)
		n.check(1, "user", "u150")
		n.status.Waiting = map[string]int{"r250": 1}
		var later []string
		for _, r := range n.settledView().Rules[rulesAlwaysShown:] {
			later = append(later, r.Rule)
		}
		if !slices.Equal(later, []string{"r150", "r250"}) {
			t.Errorf("after the first rules come %v", later)
		}
	})
}
