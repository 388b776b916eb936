package node

import (
	"context"
	"errors"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/store"
)

// connectTimeout is generous, since a first connection may need a token and TLS.
const connectTimeout = 10 * time.Second

// membership is a node's part in a fleet. It is zero for a node that has its store to itself.
type membership struct {
	backend   store.Backend
	traits    store.Traits
	fleet     *fleet.Store
	saved     fleetCopy
	connected bool
	attempts  int
	failed    chan error
}

func (n *Node) join(backend store.Backend) {
	o := n.options.Fleet
	o.OnOutage = func(cause error) {
		if cause != nil {
			n.options.Log.Error("store degraded", "cause", cause)
		} else {
			n.options.Log.Warn("store recovered")
		}
	}
	n.backend, n.traits, n.fleet, n.failed = backend, backend.Traits(), fleet.New(backend, o), make(chan error, 1)
	n.Documents = documents.Client{Store: backend, Timeout: n.fleet.Timeout(), Outage: n.fleet.Outage}
	n.tasks = n.fleet.Tasks()
	n.useDisk()
}

// connect checks the store's set-up, until that has succeeded once. A wrong one fails
// the start, but never an instance that has been serving without the store.
func (n *Node) connect(ctx context.Context) {
	if n.connected || n.backend == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	err := n.backend.Connect(ctx)
	n.attempts++
	starting := n.attempts == 1
	if n.connected = err == nil; errors.Is(err, store.ErrMisconfigured) {
		if n.options.Log.Error("store misconfigured", "cause", err); starting {
			n.failed <- err
		}
	} else if err != nil && starting {
		n.options.Log.Warn("store not reached yet", "cause", err)
	}
}

// Failed delivers the error of a start that turns out to have failed: the store
// answered, and is not set up for Weir. A program should print it and exit.
func (n *Node) Failed() <-chan error { return n.failed }

// Upgrading reports whether instances of the first release share the store.
func (n *Node) Upgrading() bool { return n.Oldest() == release.First }

// Oldest is the oldest release among the instances that share the store, or Unknown until they are counted.
func (n *Node) Oldest() release.Number {
	if n.fleet == nil {
		return release.Current
	}
	return n.fleet.Oldest()
}

// Outage returns why the node does without its store or a part of it, or nil.
func (n *Node) Outage() error {
	if n.fleet == nil {
		return nil
	}
	return n.fleet.Outage()
}

// Instances is how many share the store.
func (n *Node) Instances() int {
	if n.fleet == nil {
		return 1
	}
	return n.fleet.Instances()
}
