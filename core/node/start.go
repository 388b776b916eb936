package node

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/upkeep"
)

const (
	// startPatience is how long checks wait for a first connection, which may need a token and TLS.
	startPatience = 2 * time.Second
	// foundingPatience is that of a node with regions, which may have to found them, in many distant calls.
	foundingPatience = 5 * time.Second
)

// start holds checks and upkeep back until the store has been tried, so that a slow first
// connection is not taken for an outage, and no check is judged by rules that are about to be replaced.
type start struct {
	started atomic.Bool
	tried   chan struct{}
}

// Start begins the node's upkeep, and the caller's. It does not wait for the store.
func (n *Node) Start(tasks ...upkeep.Task) {
	n.tried = make(chan struct{})
	open := sync.OnceFunc(func() {
		n.started.Store(true)
		close(n.tried)
	})
	patience := startPatience
	if n.Regions != nil {
		patience = foundingPatience
	}
	impatience := time.AfterFunc(patience, open)
	tasks = slices.Concat(n.tasks, tasks)
	for i, task := range tasks {
		tasks[i].Run = func(ctx context.Context) {
			if n.awaitStart(); ctx.Err() == nil {
				task.Run(ctx)
			}
		}
	}
	for _, l := range n.links {
		n.resume(l)
	}
	var first sync.Once
	n.schedule = upkeep.Start(append(tasks, upkeep.Task{Every: time.Hour, Run: func(ctx context.Context) {
		first.Do(func() {
			n.readFirst(ctx)
			impatience.Stop()
			open()
		})
	}})...)
}

// readFirst gets what the first check needs. What fails here, upkeep tries again.
func (n *Node) readFirst(ctx context.Context) {
	var reads sync.WaitGroup
	if n.Regions != nil {
		n.readRoster(ctx)
	} else if n.own != nil {
		n.connect(ctx, n.own)
		reads.Go(func() { n.own.Fleet.Count(ctx); n.refuseRegion() })
	}
	reads.Go(func() { _, _ = n.Book.Refresh(ctx), n.Accounts.Refresh(ctx) })
	reads.Go(func() { _ = n.Blocks.Refresh(ctx) })
	if n.secret != nil {
		reads.Go(func() { n.secret.Sync(ctx) })
	}
	reads.Wait()
}

func (n *Node) awaitStart() (waited bool) {
	if waited = !n.started.Load(); waited {
		<-n.tried
	}
	return waited
}

// Ready reports whether the store has been tried, and the node has its rules or a copy of them.
func (n *Node) Ready() bool {
	_, source := n.Book.Rules()
	return n.started.Load() && source != rulebook.Initial && !n.halted.Load()
}

// Degraded reports whether some checks are answered as degraded.
func (n *Node) Degraded() bool {
	_, source := n.Book.Rules()
	return n.started.Load() && (source != rulebook.Owner || n.degradedLink() != nil)
}
