package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/regions/split"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// distance is how much longer a call may take to another region's store.
const distance = 250 * time.Millisecond

// Region is one of several, each with its own store.
type Region struct {
	Name  string
	Store store.Backend
	Disk  Disk // optional
}

// useOwnRegion makes the own region's store and disk the node's.
func (o *Options) useOwnRegion() error {
	for _, r := range o.Regions {
		if r.Name == o.Region {
			o.Store, o.Disk = r.Store, r.Disk
		}
	}
	return CheckRegions(o.Regions, o.Region)
}

// CheckRegions returns what is wrong with a list of regions, and the name of the own one.
func CheckRegions(list []Region, own string) error {
	var names []string
	for i, r := range list {
		if names = append(names, r.Name); r.Store == nil {
			return fmt.Errorf("region %d has no store", i+1)
		}
	}
	if err := regions.CheckNames(names, own); err != nil {
		return err
	}
	for _, r := range list {
		address := r.Store.Traits().Name
		if first := list[slices.IndexFunc(list, func(o Region) bool { return o.Store.Traits().Name == address })]; address != "" && first.Name != r.Name {
			return fmt.Errorf("%s and %s have the same store, and each region needs its own", first.Name, r.Name)
		}
	}
	return nil
}

func (n *Node) joinRegions() {
	o := regions.Options{Own: n.own.Name, Copies: n.own.copies, Log: n.options.Log, OnStop: n.halt}
	o.Lag = func(id int) time.Duration { return n.Replica.Lag(id) }
	for _, r := range n.options.Regions {
		l := n.own
		if r.Name != l.Name {
			far := n.options.Fleet
			far.Timeout, far.OnCall = cmp.Or(far.Timeout, r.Store.Traits().Timeout)+distance, func(fleet.Call) { n.Crossings.Calls.Add(1) }
			l = n.addLink(r.Name, r.Store, r.Disk, far)
		}
		o.Regions = append(o.Regions, &l.Region)
	}
	n.Regions = regions.New(o)
	n.split = split.New(split.Options{
		View: n.Regions.View, Instances: n.Regions.Neighbours, MaxKeys: n.options.Fleet.MaxKeys, OnWait: func() { n.Crossings.Waits.Add(1) },
	})
	n.tasks = slices.Concat(n.tasks, n.Regions.Tasks(), n.split.Tasks(), []upkeep.Task{{Every: time.Second, Run: n.inheritUsage}})
}

func (n *Node) readRoster(ctx context.Context) {
	n.Regions.ReadFirst(ctx, func(r *regions.Region) {
		n.connect(ctx, n.links[slices.IndexFunc(n.links, func(l *link) bool { return l.Name == r.Name })])
		r.Fleet.Count(ctx)
	})
	n.Replica.LookFirst(ctx)
}

// inheritUsage charges the own store with the usage that was admitted for a retired one in its outage.
// Other debts lapse with that region's allowance.
func (n *Node) inheritUsage(ctx context.Context) {
	for _, l := range n.links {
		if n.isRetired(l) && !l.inherited {
			billed := slices.DeleteFunc(l.Fleet.Leave(ctx).Unpaid, func(u fleet.Unpaid) bool { return len(u.Windows) == 0 })
			if err := n.own.Fleet.Inherit(billed); err != nil {
				l.log.Error("usage of a retired region lost", "cause", err)
			}
			l.inherited = true
		}
	}
}

func (n *Node) isRetired(l *link) bool {
	return l != n.own && n.Regions.View().RetiredAt(l.Name) != 0
}
