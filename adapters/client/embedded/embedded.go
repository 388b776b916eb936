// Package embedded runs Weir's engine inside a Go program, in memory or on a store
// that a fleet shares. It links no store's SDK but that of the one it is given.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/store/datadir"
	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/adapters/wire"
	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/store"
)

// Options configure a Limiter. Only Rules is required. The rest mean what the flags of
// `weir serve` do, and have the same defaults.
type Options struct {
	Rules string // the text of a rule file
	// Store is from redis.Open or cosmos.Open, and is closed with the Limiter. Without
	// one, counters live in this process.
	Store store.Backend
	// Regions lists every region's store, in place of Store, and Region names this process's own.
	Regions []Region
	Region  string
	// Local, from durable.Open, keeps this process's quotas on disk. It stands in place of
	// a Store, has its own MaxKeys, and is closed with the Limiter.
	Local Local
	// SavedRules follows the rules that Weir's admin API saves in the Store. Rules are
	// then in force only until there are some.
	SavedRules        bool
	Namespace         string // "default" if empty; give the Store any other too
	StoreTimeout      time.Duration
	ExpectedInstances int
	MaxKeys           int
	// DataDir, beside a Store, keeps the last saved rules and blocks, and what Close could not pay.
	DataDir string
	APIKeys []string // those of a service that is to settle this Limiter's tickets
	Log     *slog.Logger
}

// Region is one of several. Its Store is closed with the Limiter.
type Region struct {
	Name  string
	Store store.Backend
}

// Local is a store of one process.
type Local interface {
	store.Store
	store.Documents
	io.Closer
}

// Limiter is a client.Limiter.
type Limiter struct {
	node   *node.Node
	closed atomic.Bool
}

// New starts a Limiter. It does not wait for the store, but the first checks do, for up to 2 s.
func New(o Options) (*Limiter, error) {
	switch {
	case o.Store != nil && o.Local != nil:
		return nil, errors.New("weir: give a Store or a Local, not both")
	case len(o.Regions) > 0 && (o.Store != nil || o.Local != nil), len(o.Regions) == 0 && o.Region != "":
		return nil, errors.New("weir: give Regions and Region together, in place of a Store or a Local")
	case o.SavedRules && o.Store == nil && len(o.Regions) == 0:
		return nil, errors.New("weir: SavedRules needs a Store")
	case slices.ContainsFunc(o.APIKeys, func(key string) bool { return len(key) < wire.MinKeyLength }):
		return nil, fmt.Errorf("weir: each of APIKeys needs %d characters or more", wire.MinKeyLength)
	case o.MaxKeys < 0 || o.StoreTimeout < 0:
		return nil, errors.New("weir: MaxKeys and StoreTimeout must not be negative")
	}
	options := node.Options{
		Rules: []byte(o.Rules), Compile: rulefile.Parse, Merge: rulefile.Merge, TicketKeys: o.APIKeys,
		Log: cmp.Or(o.Log, slog.Default()).With("component", "weir"),
		Fleet: fleet.Options{
			Namespace: cmp.Or(o.Namespace, store.DefaultNamespace), Timeout: o.StoreTimeout, ExpectedInstances: o.ExpectedInstances, MaxKeys: o.MaxKeys,
		},
	}
	if err := o.giveStores(&options); err != nil {
		return nil, fmt.Errorf("weir: Regions: %w", err)
	}
	if !o.SavedRules {
		options.RuleFile = "Options.Rules"
	}
	n, err := node.New(options)
	if err != nil {
		return nil, fmt.Errorf("weir: invalid rules:\n%w", err)
	}
	n.Start()
	return &Limiter{node: n}, nil
}

func (o *Options) giveStores(to *node.Options) error {
	diskFor := func(backend store.Backend) node.Disk {
		if o.DataDir == "" || backend == nil {
			return nil
		}
		return datadir.Open(filepath.Join(o.DataDir, "namespace-"+to.Fleet.Namespace), backend)
	}
	switch {
	case len(o.Regions) > 0:
		for _, r := range o.Regions {
			to.Regions = append(to.Regions, node.Region{Name: r.Name, Store: r.Store, Disk: diskFor(r.Store)})
		}
		to.Region = o.Region
		return node.CheckRegions(to.Regions, o.Region)
	case o.Store != nil:
		to.Store, to.Disk = o.Store, diskFor(o.Store)
	case o.Local != nil:
		to.Store, to.Documents = o.Local, o.Local
	default:
		to.Store, to.Documents = memory.New(cmp.Or(o.MaxKeys, memory.DefaultMaxKeys)), memory.NewDocuments("")
	}
	return nil
}

// Close refuses the requests that are queued, leaves the fleet and closes the store.
// Any later check is an error.
func (l *Limiter) Close() error {
	l.closed.Store(true)
	return l.node.Stop(nil)
}
