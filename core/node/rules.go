package node

import (
	"context"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/upkeep"
	"github.com/weir-limiter/weir/core/warnings"
)

// rules is the engine's limiter.RuleSource.
func (n *Node) rules(now int64) (set *rules.Set, provisional bool) {
	set, source := n.Book.Rules()
	if source == rulebook.Initial && n.options.BuiltIn || n.halted.Load() {
		return limiter.NoRules, true
	}
	return n.Blocks.Over(set, now), source != rulebook.Owner
}

func (n *Node) currentSet() *rules.Set { return n.Book.Current().Set }

func (n *Node) openRules() (err error) {
	log, every := n.options.Log, 500*time.Millisecond
	o := rulebook.Options{
		File: n.options.RuleFile, Documents: n.Documents, Copies: n.Copies, Replica: n.Replica, Compile: n.options.Compile, Merge: n.options.Merge,
		Prepare: func(set *rules.Set) { n.Blocks.Prepare(set) },
		OnChange: func(e *rulebook.Edition) {
			log.Info("rules changed", "version", e.Version, "checksum", e.Checksum, "author", e.Author, "note", e.Note, "rules", e.Set.Count())
		},
		OnProblem: func(err error) { log.Error("rules refused; the last good ones stay", "cause", err) },
	}
	if n.traits.Metered {
		every = time.Second
	}
	if n.traits.Volatile { // an edit is safe only once the other instances hold it too
		o.Spread = every + 200*time.Millisecond
	}
	failing := false
	n.tasks = append(n.tasks, upkeep.Task{Every: every, Run: func(ctx context.Context) {
		err := n.Book.Refresh(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("saved rules not read", "cause", err)
		}
		failing = err != nil
	}})
	if n.Book, err = rulebook.New(o, n.options.Rules); err == nil {
		n.Warnings = warnings.New(n.currentSet, log)
		n.tasks = append(n.tasks, n.Warnings.Task())
		n.openBlocks(every)
		n.openAccounts(every)
	}
	return err
}
