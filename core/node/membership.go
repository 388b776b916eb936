package node

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/regions/split"
	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// connectTimeout is generous, since a first connection may need a token and TLS.
const connectTimeout = 10 * time.Second

var errIsRegion = errors.New("this store is that of a region, and holds only a part of each limit: give --regions and --region in place of --store")

// membership is a node's part in a fleet. It is zero for a node that has its store to itself.
type membership struct {
	own    *link
	links  []*link // own, and then one for each other region
	traits store.Traits
	failed chan error
	split  *split.Store // nil with one store
}

// link is a node's way to one shared store.
type link struct {
	regions.Region // without a Name, unless there are regions
	disk           Disk
	copies         documents.Copies
	log            *slog.Logger
	saved          fleetCopy
	inherited      bool // it is retired, and its debts have gone to the own store

	connecting sync.Mutex
	connected  bool
	attempts   int
}

func (n *Node) join(backend store.Backend) {
	n.own = n.addLink(n.options.Region, backend, n.options.Disk, n.options.Fleet)
	n.traits, n.failed = backend.Traits(), make(chan error, 1)
	if len(n.options.Regions) > 0 {
		n.joinRegions()
	} else {
		n.tasks = append(n.tasks, upkeep.Task{Every: time.Second, Run: func(context.Context) { n.refuseRegion() }})
	}
	n.Documents, n.Copies = n.own.Documents, n.own.copies
}

func (n *Node) addLink(name string, backend store.Backend, disk Disk, o fleet.Options) *link {
	l := &link{disk: disk, log: n.options.Log}
	if o.InRegions = name != ""; o.InRegions {
		l.log = l.log.With("region", name)
	}
	o.OnOutage = func(cause error) {
		if cause != nil {
			l.log.Error("store degraded", "cause", cause)
		} else {
			l.log.Warn("store recovered")
		}
	}
	f := fleet.New(backend, o)
	l.Region = regions.Region{Name: name, Backend: backend, Fleet: f, Documents: documents.Client{Store: backend, Timeout: f.Timeout(), Outage: f.Outage}}
	if records, ok := backend.(store.Records); ok {
		l.Records = &documents.Records{Store: records, Timeout: f.Timeout(), Outage: f.Outage}
	}
	tasks := slices.Concat(f.Tasks(), n.useDisk(l), []upkeep.Task{{Every: 5 * time.Second, Run: func(ctx context.Context) { n.connect(ctx, l) }}})
	if l.Records != nil {
		tasks = append(tasks, l.Records.Task())
	}
	for _, task := range tasks {
		n.tasks = append(n.tasks, upkeep.Task{Every: task.Every, Run: func(ctx context.Context) {
			if !n.isRetired(l) {
				task.Run(ctx)
			}
		}})
	}
	n.links = append(n.links, l)
	return l
}

// connect checks the store's set-up, until that has succeeded once. A wrong one fails
// the start, but never an instance that has been serving without the store.
func (n *Node) connect(ctx context.Context, l *link) {
	if !l.connecting.TryLock() {
		return
	}
	defer l.connecting.Unlock()
	if l.connected {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	err := l.Backend.Connect(ctx)
	l.attempts++
	starting := l.attempts == 1
	if l.connected = err == nil; errors.Is(err, store.ErrMisconfigured) {
		// Another region's fault must not keep this one from starting.
		if l.log.Error("store misconfigured", "cause", err); starting && l == n.own {
			n.fail(err)
		}
	} else if err != nil && starting {
		l.log.Warn("store not reached yet", "cause", err)
	}
}

// refuseRegion keeps a node from giving out a whole limit where other regions give out their parts.
func (n *Node) refuseRegion() {
	if n.own.Fleet.IsRegion() {
		n.halt(errIsRegion)
	}
}

// halt makes the node answer every check as not ready, for good.
func (n *Node) halt(cause error) {
	if !n.halted.Swap(true) {
		n.options.Log.Error("this instance has stopped deciding", "cause", cause)
		n.fail(cause)
	}
}

func (n *Node) fail(cause error) {
	select {
	case n.failed <- cause:
	default:
	}
}

// Failed delivers why the node cannot go on: its store is not set up for Weir, or its
// settings do not fit the fleet's regions. A program should print it and exit.
func (n *Node) Failed() <-chan error { return n.failed }

// Upgrading reports whether instances of the first release share the store.
func (n *Node) Upgrading() bool { return n.Oldest() == release.First }

// Oldest is the oldest release among the instances that share the store, or Unknown until they are counted.
func (n *Node) Oldest() release.Number {
	if n.own == nil {
		return release.Current
	}
	oldest := n.own.Fleet.Oldest()
	for _, l := range n.links[1:] {
		if other := l.Fleet.Oldest(); other != release.Unknown && other < oldest && !n.isRetired(l) {
			oldest = other
		}
	}
	return oldest
}

// AwaitOldest is Oldest for a caller that can wait for a new node's first count of its fleet.
func (n *Node) AwaitOldest() release.Number {
	for began := time.Now(); n.Oldest() == release.Unknown && n.Outage() == nil && time.Since(began) < startPatience; {
		time.Sleep(upkeep.Tick)
	}
	return n.Oldest()
}

// Outage returns why the node does without its own store or a part of it, or nil.
func (n *Node) Outage() error {
	if n.own == nil {
		return nil
	}
	return n.own.Fleet.Outage()
}

// degradedLink returns a store that some checks do without, or nil.
func (n *Node) degradedLink() *link {
	for _, l := range n.links {
		if l.Fleet.Degraded() && !n.isRetired(l) {
			return l
		}
	}
	return nil
}

// Instances is how many share the store, or are in this one's region.
func (n *Node) Instances() int {
	switch {
	case n.own == nil:
		return 1
	case n.Regions != nil:
		return n.Regions.Neighbours()
	}
	return n.own.Fleet.Instances()
}
