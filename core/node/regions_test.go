package node_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/store/datadir"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/tests/simstore"
)

// world is regions 80 ms apart. It makes each store when it is first named.
type world struct {
	t      *testing.T
	stores map[string]*simstore.Store
	links  map[[2]string]*simstore.Store // from, to
	cut    []string
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &world{t: t, stores: map[string]*simstore.Store{}, links: map[[2]string]*simstore.Store{}})
	})
}

func (w *world) link(from, to string) *simstore.Store {
	if w.stores[to] == nil {
		w.stores[to] = simstore.New()
	}
	if w.links[[2]string{from, to}] == nil {
		w.links[[2]string{from, to}] = w.stores[to].Link()
		w.cutOff(w.cut...)
	}
	return w.links[[2]string{from, to}]
}

// cutOff parts those regions from the rest, and ends any earlier cut.
func (w *world) cutOff(names ...string) {
	w.cut = names
	for ends, link := range w.links {
		if ends[0] != ends[1] {
			apart := slices.Contains(names, ends[0]) != slices.Contains(names, ends[1])
			link.Set(simstore.Faults{RoundTrip: 80 * time.Millisecond, Hang: apart, Hit: simstore.Everything})
		}
	}
}

func ownRules(o *node.Options) {
	o.Rules, o.RuleFile, o.TicketKeys = []byte(saved), "rules.yaml", []string{"a key that is long enough"}
}

// start runs an instance in the region own. An item of the list is NAME, or NAME=STORE.
func (w *world) start(own, list string, changes ...func(*node.Options)) instance {
	i := start(w.t, nil, "", append([]func(*node.Options){ownRules, func(o *node.Options) {
		o.Region = own
		for item := range strings.FieldsSeq(list) {
			name, _, _ := strings.Cut(item, "=")
			o.Regions = append(o.Regions, node.Region{Name: name, Store: w.link(own, item[strings.Index(item, "=")+1:])})
		}
	}}, changes...)...)
	i.node.Rules() // waits for the start
	return i
}

func expectRegions(t *testing.T, want string, instances ...instance) {
	t.Helper()
	for _, i := range instances {
		var got []string
		for _, h := range i.node.Regions.Health() {
			got = append(got, fmt.Sprint(h.Name, " ", h.State, map[bool]string{true: " later"}[h.Joined != 0]))
		}
		if text := strings.Join(got, ", "); text != want {
			t.Errorf("the regions are %q, not %q", text, want)
		}
	}
}

func expectHalted(t *testing.T, i instance, cause string) {
	t.Helper()
	var d limiter.Decision
	i.node.Check(t.Context(), simstore.Request(1), &d)
	select {
	case err := <-i.node.Failed():
		if !strings.Contains(err.Error(), cause) || d.Reason != limiter.NotReady || i.node.Ready() {
			t.Errorf("it failed with %q, and answers %q", err, d.Reason)
		}
	default:
		t.Errorf("it goes on, and answers %q", d.Reason)
	}
}

func TestFreshStoresFoundTheRegionsTogether(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		eu := w.start("eu", "eu us ap")
		expectRegions(t, "eu up, us up, ap up", eu)
		us, second := w.start("us", "ap us eu"), w.start("us", "eu us ap")
		time.Sleep(15 * time.Second)
		expectRegions(t, "eu up, us up, ap up", eu, us)
		if got := []int{eu.node.Instances(), us.node.Instances(), second.node.Instances()}; !slices.Equal(got, []int{1, 2, 2}) || us.node.Regions.Difference() != "" {
			t.Errorf("the regions have %v instances, and %q", got, us.node.Regions.Difference())
		}
	})
}

func TestRegionsThatAreDeployedOneByOneAreAllFounders(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.cutOff("us")
		eu := w.start("eu", "eu us", func(o *node.Options) { o.TicketKeys = nil })
		time.Sleep(20 * time.Second)
		if v := eu.node.Regions.View(); !v.Provisional || v.Here != -1 || !eu.node.Degraded() {
			t.Errorf("a store that may have been in use is not taken to hold the limits: %+v", v)
		}
		w.cutOff()
		time.Sleep(50 * time.Second)
		expectRegions(t, "eu up, us up", eu)
	})
}

func TestAStoreThatWasInUseFoundsAloneAndTheOthersWaitForEveryInstance(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		single := start(t, w.link("eu", "eu"), "", ownRules)
		time.Sleep(time.Second)
		us := w.start("us", "us eu")
		time.Sleep(time.Minute)
		expectRegions(t, "eu up, us joining", us)
		if !strings.Contains(us.node.Regions.Difference(), "us joins once") || !single.node.Ready() {
			t.Errorf("the difference is %q", us.node.Regions.Difference())
		}
		single.stop()
		short := w.start("eu", "eu")
		time.Sleep(time.Minute)
		expectRegions(t, "eu up, us joining", us)
		short.stop()
		time.Sleep(15 * time.Second)
		expectRegions(t, "eu up, us up later", us)

		short = w.start("eu", "eu")
		expectRegions(t, "eu up, us unlisted later", short)
		if !strings.Contains(short.node.Regions.Difference(), "does not list us") {
			t.Errorf("the difference is %q", short.node.Regions.Difference())
		}
		expectHalted(t, start(t, w.link("eu", "eu"), "", ownRules), "give --regions")
	})
}

func TestAStoreShowsThatItWasInUseLongAfter(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		single := start(t, w.link("eu", "eu"), "", ownRules)
		time.Sleep(time.Second)
		single.stop()
		time.Sleep(72 * time.Hour)
		us := w.start("us", "us eu")
		time.Sleep(15 * time.Second)
		expectRegions(t, "eu up, us up later", us)
	})
}

func TestAnInstanceWithTheWrongStoreStops(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		eu := w.start("eu", "eu us ap")
		w.start("x", "x ap=elsewhere")
		time.Sleep(2 * time.Second)
		expectHalted(t, w.start("eu", "eu us=ap ap=us"), "is that of the region")
		expectHalted(t, w.start("eu", "eu us ap=elsewhere"), "another fleet")
		expectRegions(t, "eu up, us up, ap up", eu)
	})
}

// use leaves a store as a fleet with no regions does, and so as a copy of that fleet's store is.
func (w *world) use(name string) {
	single := start(w.t, w.link(name, name), "", ownRules)
	time.Sleep(time.Second)
	single.stop()
}

func TestAStoreThatWasInUseJoinsOnlyOnceItIsEmptied(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start("eu", "eu").stop()
		w.use("us")
		eu, us := w.start("eu", "eu us"), w.start("us", "eu us")
		time.Sleep(time.Minute)
		expectRegions(t, "eu up, us joining", eu, us)
		if said := eu.node.Regions.Difference(); !strings.Contains(said, "us cannot join") || !us.node.Ready() {
			t.Errorf("the difference is %q", said)
		}
		w.stores["us"].Wipe()
		time.Sleep(time.Minute)
		expectRegions(t, "eu up, us up later", eu, us)
	})
}

func TestTwoStoresThatWereInUseFoundNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.use("eu")
		w.use("us")
		w.cutOff("us")
		serving := w.start("eu", "eu us")
		time.Sleep(20 * time.Second)
		w.cutOff()
		time.Sleep(time.Minute)
		if said := serving.node.Regions.Difference(); !strings.Contains(said, "have each been in use") || !serving.node.Ready() {
			t.Errorf("the difference is %q", said)
		}
		refused := w.start("us", "us eu")
		expectHalted(t, refused, "have each been in use")
		refused.stop()
		w.stores["us"].Wipe()
		time.Sleep(time.Minute)
		expectRegions(t, "eu up, us up later", serving)
	})
}

func TestOfTwoStoresUnderOneNameTheSecondIsGivenUp(t *testing.T) {
	for _, region := range []string{"us", "eu"} {
		inWorld(t, func(t *testing.T, w *world) {
			right := []instance{w.start("eu", "eu us"), w.start("us", "eu us")}
			time.Sleep(15 * time.Second)
			wrong := []instance{w.start(region, "eu us=other"), w.start(region, "eu us=other")}
			time.Sleep(8 * time.Second)
			for _, i := range wrong {
				expectHalted(t, i, "another store for the region us")
				i.stop()
			}
			time.Sleep(time.Minute)
			for _, i := range right {
				if err := i.node.Loss.Look(t.Context()); err != nil || !i.node.Ready() || i.node.Replica.Home().Name != i.node.Replica.Name() {
					t.Errorf("an instance with the right stores has its home in %s (%v)", i.node.Replica.Home().Name, err)
				}
			}
		})
	}
}

func TestAStoreThatIsEmptiedAgainAndAgainStopsNobody(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		all := []instance{w.start("eu", "eu us ap"), w.start("us", "eu us ap"), w.start("us", "eu us ap"), w.start("ap", "eu us ap")}
		for i := range 30 {
			time.Sleep(time.Duration(500+100*i) * time.Millisecond)
			w.stores["us"].Wipe()
			w.cutOff([][]string{nil, nil, {"ap"}}[i%3]...) // it then has an old sighting
		}
		w.cutOff()
		time.Sleep(time.Minute)
		for _, i := range all {
			if !i.node.Ready() {
				t.Errorf("an instance in %s has stopped", i.node.Replica.Name())
			}
		}
	})
}

func TestARegionIsRetiredOnlyWhenLostAndThenStops(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		eu, us, ap := w.start("eu", "eu us ap"), w.start("us", "eu us ap"), w.start("ap", "eu us ap")
		for name, want := range map[string]error{"eu": regions.ErrAnswers, "us": regions.ErrAnswers, "mars": regions.ErrNoSuchRegion} {
			if _, err := us.node.Regions.Retire(t.Context(), name); !errors.Is(err, want) {
				t.Errorf("retiring %s gave %v", name, err)
			}
		}
		w.cutOff("eu")
		time.Sleep(5 * time.Second)
		expectRegions(t, "eu down, us up, ap up", us, ap)
		for _, want := range []bool{true, false} {
			if retired, err := us.node.Regions.Retire(t.Context(), "eu"); retired != want || err != nil {
				t.Errorf("retiring gave %v, %v", retired, err)
			}
		}
		// The other side does the same, but later.
		if _, err := eu.node.Regions.Retire(t.Context(), "us"); err != nil {
			t.Fatal(err)
		}
		for i, name := range map[*node.Node]string{eu.node: "us", us.node: "eu"} {
			if released, err := i.Regions.Release(t.Context(), name); !released || err != nil {
				t.Errorf("releasing %s gave %v, %v", name, released, err)
			}
		}
		w.cutOff()
		time.Sleep(5 * time.Second)
		if members := ap.node.Regions.View().Members; members[0].Released == 0 || members[1].Released != 0 {
			t.Errorf("the members are %+v", members)
		}
		expectRegions(t, "eu retired, us up, ap up", us, ap, w.start("ap", "eu us ap"))
		expectHalted(t, eu, "eu is retired")
		expectHalted(t, w.start("eu", "eu us ap"), "eu is retired")
		if us.node.Degraded() {
			t.Error("a retired region still degrades the rest")
		}
	})
}

func TestTheRosterOutlivesTheStoresData(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		dir := t.TempDir()
		withDisk := func(o *node.Options) { o.Regions[0].Disk = datadir.Open(dir, o.Regions[0].Store) }
		w.start("eu", "eu").stop()
		eu := w.start("eu", "eu us", withDisk)
		time.Sleep(15 * time.Second)
		w.stores["us"].Wipe()
		time.Sleep(3 * time.Second)
		expectHalted(t, start(t, w.link("us", "us"), "", ownRules), "give --regions")
		eu.stop()
		w.stores["eu"].Wipe()
		w.stores["us"].Wipe()
		w.start("eu", "eu us", withDisk)
		expectRegions(t, "eu up, us up later", w.start("us", "eu us"))
	})
}
