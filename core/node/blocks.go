package node

import (
	"context"
	"time"

	"github.com/weir-limiter/weir/core/blocks"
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

// InForce is the current edition, with any blocks and temporary overrides in its Set.
func (n *Node) InForce() *rulebook.Edition {
	e := *n.Book.Current()
	e.Set = n.Blocks.Over(e.Set, store.Now())
	return &e
}
