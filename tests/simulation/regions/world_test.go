// Package regions_test runs real nodes in several regions on fake time, and judges them from outside.
package regions_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/tests/simstore"
)

var seeds = flag.Int("seeds", 2, "how many runs each seeded test makes")

const (
	far  = 80 * time.Millisecond
	near = 500 * time.Microsecond
)

var three = []string{"eu", "us", "ap"}

// world is regions 80 ms apart. Their stores are stand-ins for one Redis, a cluster and Cosmos DB.
type world struct {
	*testing.T
	random *rand.Rand
	mixed  bool
	rules  string
	stores map[string]*simstore.Store

	mu        sync.Mutex
	instances []*instance
	lost, cut []string
}

type instance struct {
	*node.Node
	region string
	links  map[string]*simstore.Store
	gone   bool
	goneAt time.Time
}

// inWorld gives each rule as one YAML flow mapping without its braces.
func inWorld(t *testing.T, seed int, test func(*world), ruleTexts ...string) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, random: rand.New(rand.NewPCG(uint64(seed), 16)), mixed: seed%2 == 1, stores: map[string]*simstore.Store{}}
		w.rules = fileOf(ruleTexts)
		defer func() {
			for _, i := range w.running() {
				_ = i.Stop(nil)
			}
			time.Sleep(time.Minute) // for the calls that hang
		}()
		time.Sleep(time.Hour)
		test(w)
	})
}

func seeded(t *testing.T, test func(*world), ruleTexts ...string) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			inWorld(t, seed, test, ruleTexts...)
		})
	}
}

// fork returns random numbers for another goroutine.
func (w *world) fork() *rand.Rand { return rand.New(rand.NewPCG(w.random.Uint64(), 0)) }

func fileOf(ruleTexts []string) string {
	return "rules:\n- {" + strings.Join(ruleTexts, "}\n- {") + "}"
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// start runs an instance that lists those regions, or with none has its own store alone.
func (w *world) start(region string, listed ...string) *instance {
	i := &instance{region: region, links: map[string]*simstore.Store{}}
	o := node.Options{
		Rules: []byte(w.rules), RuleFile: "rules.yaml", Compile: rulefile.Parse, Merge: rulefile.Merge,
		TicketKeys: []string{"a key that is long enough"}, Log: slog.New(slog.DiscardHandler),
	}
	for _, name := range append([]string{region}, listed...) {
		if w.stores[name] == nil {
			w.stores[name] = simstore.New()
			w.stores[name].Sharded, w.stores[name].Racing = w.mixed && name != "eu", w.mixed && name == "ap"
		}
		i.links[name] = w.stores[name].Link()
	}
	if o.Store = i.links[region]; len(listed) > 0 {
		o.Store, o.Region = nil, region
	}
	for _, name := range listed {
		o.Regions = append(o.Regions, node.Region{Name: name, Store: i.links[name]})
	}
	w.mend(i)
	var err error
	i.Node, err = node.New(o)
	w.must(err)
	i.Start()
	i.Rules() // waits for the start
	w.mu.Lock()
	defer w.mu.Unlock()
	w.instances = append(w.instances, i)
	return i
}

// found starts that many instances in each region.
func (w *world) found(each int, names ...string) {
	for range each {
		for _, name := range names {
			w.start(name, names...)
		}
	}
	time.Sleep(15 * time.Second)
}

// running returns the instances of those regions, or of all.
func (w *world) running(names ...string) []*instance {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.instances), func(i *instance) bool {
		return i.gone || len(names) > 0 && !slices.Contains(names, i.region)
	})
}

func (w *world) in(name string) *instance { return w.running(name)[0] }

// mend leaves the instance's links with only the world's losses and cuts.
func (w *world) mend(i *instance) {
	for name, link := range i.links {
		faults := simstore.Faults{RoundTrip: far, Hit: simstore.Everything}
		if name == i.region {
			faults.RoundTrip = near
		}
		faults.Hang = slices.Contains(w.lost, name) || slices.Contains(w.cut, name) != slices.Contains(w.cut, i.region)
		link.Set(faults)
	}
}

// fail makes some regions' stores answer nobody, and parts others from the rest. It ends earlier failures.
func (w *world) fail(lost, cut []string) {
	w.lost, w.cut = lost, cut
	for _, i := range w.running() {
		w.mend(i)
	}
}

func (w *world) stop(i *instance) {
	w.mu.Lock()
	i.gone, i.goneAt = true, time.Now()
	w.mu.Unlock()
	_ = i.Stop(nil)
}

// crash lets the instance's calls under way land, and sends no more.
func (w *world) crash(i *instance) {
	for _, link := range i.links {
		link.Set(simstore.Faults{Err: simstore.ErrDown, Hit: simstore.Everything})
	}
	w.stop(i)
}

func (w *world) edit(ruleTexts ...string) {
	w.rules = fileOf(ruleTexts)
	for _, i := range w.running() {
		set, err := rulefile.Parse([]byte(w.rules))
		w.must(err)
		i.Book.FileChanged([]byte(w.rules), set, nil)
	}
}

// answer is a check, as its caller saw it.
type answer struct {
	*limiter.Decision
	by           *instance
	cost         int64
	asked, heard time.Time
}

func (a answer) waited() bool { return a.heard.Sub(a.asked) > far/2 }

func (i *instance) ask(cost int64, changes ...func(*limiter.Request)) answer {
	a, r := answer{Decision: &limiter.Decision{}, by: i, cost: cost, asked: time.Now()}, simstore.Request(cost, "user", "ann")
	for _, change := range changes {
		change(r)
	}
	i.Check(context.Background(), r, a.Decision)
	a.heard = time.Now()
	return a
}

func user(name string) func(*limiter.Request) {
	return func(r *limiter.Request) { r.Attributes[0].Value = name }
}

func withTicket(r *limiter.Request) { r.Ticket = true }

var ann = []rules.Attribute{{Name: "user", Value: "ann"}}

type answers []answer

func (all answers) admitted() (sum int64) {
	for _, a := range all {
		if a.Allowed {
			sum += a.cost
		}
	}
	return sum
}

func (all answers) count(counts func(answer) bool) (n int) {
	for _, a := range all {
		if counts(a) {
			n++
		}
	}
	return n
}

func (all answers) reasons() map[limiter.Reason]int {
	counts := map[limiter.Reason]int{}
	for _, a := range all {
		counts[a.Reason]++
	}
	return counts
}

// atOnce sends n checks in parallel, to the instances in turn.
func atOnce(n int, cost int64, instances []*instance, changes ...func(*limiter.Request)) answers {
	all := make(answers, n)
	var checks sync.WaitGroup
	for k := range all {
		checks.Go(func() { all[k] = instances[k%len(instances)].ask(cost, changes...) })
	}
	checks.Wait()
	return all
}

// flow is checks that arrive at random, each in a region that is picked by weight.
type flow struct {
	perSecond float64
	lasts     time.Duration
	regions   []string // a name may come more than once
	mostCost  int64
}

func (w *world) send(f flow) (all answers) {
	var mu sync.Mutex
	var checks sync.WaitGroup
	for end := time.Now().Add(f.lasts); time.Now().Before(end); time.Sleep(time.Duration(w.random.ExpFloat64() / f.perSecond * float64(time.Second))) {
		here := w.running(f.regions[w.random.IntN(len(f.regions))])
		i, cost := here[w.random.IntN(len(here))], 1+w.random.Int64N(max(f.mostCost, 1))
		checks.Go(func() {
			a := i.ask(cost)
			mu.Lock()
			defer mu.Unlock()
			all = append(all, a)
		})
	}
	checks.Wait()
	slices.SortFunc(all, func(a, b answer) int { return a.asked.Compare(b.asked) })
	return all
}

// drain takes from the key until it is refused.
func drain(i *instance, changes ...func(*limiter.Request)) (admitted int64) {
	for cost := int64(1 << 14); cost > 0; {
		if i.ask(cost, changes...).Allowed {
			admitted += cost
		} else {
			cost /= 2
		}
	}
	return admitted
}

// expectUsed looks at ann's counter from every region.
func (w *world) expectUsed(used, remaining int64) {
	w.Helper()
	for _, i := range w.running() {
		l, err := i.Inspect(w.Context(), i.Rules().Rules[0], ann)
		if err != nil || l.Used != used || l.Remaining != remaining {
			w.Errorf("%s finds %d used and %d left (%v), not %d and %d", i.region, l.Used, l.Remaining, err, used, remaining)
		}
	}
}

// expectShown does so by a check of nothing, which asks no other region while there is room.
func (w *world) expectShown(used, remaining int64) {
	w.Helper()
	for _, i := range w.running() {
		if l := i.ask(0).Limits[0]; l.Used != used || l.Remaining != remaining {
			w.Errorf("a check in %s shows %d used and %d left, not %d and %d", i.region, l.Used, l.Remaining, used, remaining)
		}
	}
}

func (w *world) expect(what string, got, want int64) {
	w.Helper()
	if got != want {
		w.Errorf("%s: %d, not %d", what, got, want)
	}
}
