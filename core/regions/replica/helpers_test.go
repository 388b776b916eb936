package replica_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/usage"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/simstore"
)

const (
	distance = 80 * time.Millisecond
	// settle is enough for a cut to be noticed, or for all to be copied after it.
	settle = 15 * time.Second

	initial = `accounts: [tenant]
rules:
- {name: quota, key: [tenant], algorithm: fixed_window, rate: 100/h, refund_on: [500], usage: {notify: [80%]}}
`
)

var down = simstore.Faults{Err: simstore.ErrDown, Hit: simstore.Everything}

// world is stand-in stores in several regions, and real nodes, on fake time.
type world struct {
	*testing.T
	racing bool

	mu         sync.Mutex
	stores     map[string]*simstore.Store
	instances  []*instance
	faults     func(from, to string) simstore.Faults
	thresholds []usage.Threshold
}

type instance struct {
	*node.Node
	w      *world
	region string
	links  map[string]*simstore.Store
	stop   func()
}

func simulate(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Hour) }) // for the calls that outlive an instance
		w := &world{T: t, stores: map[string]*simstore.Store{}}
		w.heal()
		test(t, w)
	})
}

// start runs an instance that lists those regions. With none, it has the region's store alone.
func (w *world) start(region string, listed ...string) *instance {
	in := &instance{w: w, region: region, links: map[string]*simstore.Store{}}
	o := node.Options{Rules: []byte(initial), Compile: rulefile.Parse, Merge: rulefile.Merge, Log: slog.New(slog.DiscardHandler)}
	o.Fleet.MaxKeys = 20_000
	w.mu.Lock()
	for _, name := range append(listed, region) {
		if w.stores[name] == nil {
			w.stores[name] = simstore.New()
			w.stores[name].Racing = w.racing
		}
		in.links[name] = w.stores[name].Link()
	}
	w.instances = append(w.instances, in)
	w.mu.Unlock()
	w.set(w.faults)
	for _, name := range listed {
		o.Region, o.Regions = region, append(o.Regions, node.Region{Name: name, Store: in.links[name]})
	}
	if len(listed) == 0 {
		o.Store = in.links[region]
	}
	var err error
	in.Node, err = node.New(o)
	rig.Must(w, err)
	in.Usage.SendTo([]usage.Receiver{{ID: "one", Send: func(_ context.Context, t usage.Threshold) (bool, error) {
		time.Sleep(7 * time.Second) // the other regions find the notice meanwhile
		w.mu.Lock()
		defer w.mu.Unlock()
		w.thresholds = append(w.thresholds, t)
		return false, nil
	}}})
	in.Start()
	in.stop = sync.OnceFunc(func() { _ = in.Stop(nil) })
	w.Cleanup(in.stop)
	in.Rules() // waits for the start
	return in
}

// found starts an instance in each region.
func (w *world) found(names ...string) (all []*instance) {
	for _, name := range names {
		all = append(all, w.start(name, names...))
	}
	time.Sleep(settle)
	return all
}

func (w *world) set(faults func(from, to string) simstore.Faults) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults = faults
	for _, in := range w.instances {
		for to, link := range in.links {
			f := faults(in.region, to)
			if f.Hit = simstore.Everything; to != in.region {
				f.RoundTrip = distance
			}
			link.Set(f)
		}
	}
}

func (w *world) heal() { w.cutOff() }

func (w *world) cutOff(names ...string) {
	w.set(func(from, to string) simstore.Faults {
		return simstore.Faults{Hang: slices.Contains(names, from) != slices.Contains(names, to)}
	})
}

// kill ends the instance with no further word to any store.
func (in *instance) kill() {
	w := in.w
	w.mu.Lock()
	w.instances = slices.DeleteFunc(w.instances, func(other *instance) bool { return other == in })
	w.mu.Unlock()
	for _, link := range in.links {
		link.Set(down)
	}
	in.stop()
}

// addRule saves the rules with one more, which applies to nothing.
func (in *instance) addRule(name string) error {
	_, err := in.Book.Save(context.Background(), rulebook.Edit{Rule: name, Rewrite: func(e *rulebook.Edition) (string, error) {
		return e.Text + fmt.Sprintf("- {name: %s, match: {never: sent}, rate: 1/s}\n", name), nil
	}})
	return err
}

func (in *instance) hasRule(name string) bool { return in.Book.Current().Set.Rule(name) != nil }

func holder(tenant string) rules.Holder { return rules.HolderOf("tenant", tenant) }

func onPlan(tenant, plan string) *accounts.Saved {
	if plan == "" {
		return nil
	}
	return &accounts.Saved{Holder: holder(tenant), Value: tenant, Account: rules.Account{Attributes: map[string]string{"plan": plan}, Blocked: plan == "closed"}}
}

func planOf(s *accounts.Saved) string {
	if s == nil {
		return ""
	}
	return s.Attributes["plan"]
}

// setPlan deletes the account if the plan is "". It returns the plan that it replaced.
func (in *instance) setPlan(tenant, plan string) (was string, err error) {
	_, err = in.Accounts.Change(context.Background(), in.Book.Current().Set, holder(tenant), func(old *accounts.Saved) (*accounts.Saved, error) {
		was = planOf(old)
		return onPlan(tenant, plan), nil
	})
	return was, err
}

func (in *instance) mustSetPlan(tenant, plan string) {
	in.w.Helper()
	_, err := in.setPlan(tenant, plan)
	rig.Must(in.w, err)
}

func (in *instance) plan(tenant string) string {
	in.w.Helper()
	saved, err := in.Accounts.Get(context.Background(), holder(tenant))
	rig.Must(in.w, err)
	return planOf(saved)
}

// importMany saves that many accounts, named by the prefix and a number.
func (in *instance) importMany(prefix string, count int) {
	in.w.Helper()
	var list []accounts.Saved
	for i := range count {
		list = append(list, *onPlan(fmt.Sprint(prefix, i), "imported"))
	}
	_, err := in.Accounts.Import(context.Background(), in.Book.Current().Set, list)
	rig.Must(in.w, err)
}

func (in *instance) countAccounts() (count int) {
	in.w.Helper()
	for cursor, more := "", true; more; more = cursor != "" {
		page, next, err := in.Accounts.Page(context.Background(), "tenant", cursor, 1000)
		rig.Must(in.w, err)
		count, cursor = count+len(page), next
	}
	return count
}

func networks(addresses ...string) (all []netip.Prefix) {
	for _, a := range addresses {
		all = append(all, netip.MustParsePrefix(a+"/32"))
	}
	return all
}

func (in *instance) block(addresses ...string) error {
	_, err := in.Blocks.Block(networks(addresses...), time.Time{})
	return err
}

func (in *instance) unblock(addresses ...string) error {
	_, err := in.Blocks.Unblock(networks(addresses...))
	return err
}

func (in *instance) blocked() (all []string) {
	for b := range in.Blocks.All() {
		all = append(all, b.Network.Addr().String())
	}
	return all
}

func (in *instance) spend(cost int64, tenant string) *limiter.Decision {
	return simstore.Instance{Engine: in.Engine}.Ask(simstore.Request(cost, "tenant", tenant))
}

// trail returns what the entries of that action say.
func (in *instance) trail(action audit.Action) (said []string) {
	in.w.Helper()
	entries, err := in.Audit.Entries(context.Background())
	rig.Must(in.w, err)
	for _, e := range entries {
		if e.Action == action {
			said = append(said, e.What)
		}
	}
	return said
}

func (in *instance) expectConflicts(parts ...string) {
	in.w.Helper()
	said := in.trail(audit.Conflict)
	for _, part := range parts {
		if !strings.Contains(strings.Join(said, "\n"), part) || len(said) != len(parts) {
			in.w.Errorf("%s lists the conflicts %q, and should %q", in.region, said, parts)
		}
	}
	if len(parts) == 0 && len(said) > 0 {
		in.w.Errorf("%s lists the conflicts %q", in.region, said)
	}
}

// export gives each row as "tenant used", in order.
func (in *instance) export(q usage.Query) (rows []string, err error) {
	q.Rule = "quota"
	listing, err := in.Usage.List(context.Background(), q)
	for err == nil && !listing.Done() {
		var page []usage.Row
		page, err = listing.Next(context.Background(), 100)
		for _, row := range page {
			rows = append(rows, fmt.Sprint(row.Key["tenant"], " ", row.Used))
		}
	}
	slices.Sort(rows)
	return rows, err
}

func (in *instance) expectUsage(q usage.Query, want ...string) {
	in.w.Helper()
	if rows, err := in.export(q); err != nil || !slices.Equal(rows, want) {
		in.w.Errorf("%s exports %q (%v), not %q", in.region, rows, err, want)
	}
}

func (in *instance) retire(name string) {
	in.w.Helper()
	_, err := in.Regions.Retire(context.Background(), name)
	rig.Must(in.w, err)
}

// listedChanges names the lists of changes in a store that are not empty.
func (w *world) listedChanges(region string) (names string) {
	for to := range w.stores {
		for _, list := range []string{"copy-to/" + to, "recheck-in/" + to} {
			if page, _, _ := w.stores[region].ListRecords(context.Background(), store.Collection{Name: list}, "", 1); len(page) > 0 {
				names += list + " "
			}
		}
	}
	return names
}
