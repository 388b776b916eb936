package node

import (
	"context"
	"time"

	"github.com/weir-limiter/weir/core/blocks"
	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

func (n *Node) openBlocks(every time.Duration) {
	n.Blocks = blocks.New(blocks.Options{
		Store: n.Documents, Copies: n.Copies, Log: n.options.Log, Rules: n.currentSet, Replica: n.Replica, OnConflict: n.Audit.RecordConflicts,
	})
	n.tasks = append(n.tasks, upkeep.Task{Every: every, Run: func(ctx context.Context) { _ = n.Blocks.Refresh(ctx) }}) // it logs
}

// catchUpWithEdits waits for the rules, the blocks and the changes to accounts, but never for a second timeout.
func (n *Node) catchUpWithEdits(now int64) (waited bool) {
	late := func() bool { return waited && store.Now()-now >= n.Documents.Timeout.Microseconds() }
	waited = n.Book.CatchUp(now)
	waited = !late() && n.Blocks.CatchUp(now) || waited
	return !late() && n.Accounts.CatchUp(now) || waited
}

// InForce is the current edition, with any blocks and temporary overrides in its Set.
func (n *Node) InForce() *rulebook.Edition {
	e := *n.Book.Current()
	e.Set = n.Blocks.Over(e.Set, store.Now())
	return &e
}

// AwaitOldest is Oldest for a caller that can wait for a new node's first count of its fleet.
func (n *Node) AwaitOldest() release.Number {
	for began := time.Now(); n.Oldest() == release.Unknown && n.Outage() == nil && time.Since(began) < startPatience; {
		time.Sleep(upkeep.Tick)
	}
	return n.Oldest()
}
