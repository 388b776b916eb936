package node

import (
	"context"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/loss"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

func (n *Node) openRecords() {
	records, ok := n.options.Store.(store.Records)
	n.Loss = loss.New(loss.Options{Documents: n.Documents, Copies: n.Copies, Replica: n.Replica, Log: n.options.Log, InUse: func() bool {
		set, _ := n.Book.Rules()
		return ok && needsRecords(set)
	}})
	if !ok {
		return
	}
	switch {
	case n.Replica != nil:
		n.Records = n.Replica.Records()
	case n.own != nil:
		n.Records = n.own.Records
	default:
		n.Records = &documents.Records{Store: records, Timeout: n.Documents.Timeout}
	}
	if n.own == nil || n.Records != n.own.Records { // a link runs its own
		n.tasks = append(n.tasks, n.Records.Task())
	}
	told := false
	n.tasks = append(n.tasks, n.Loss.Task(), upkeep.Task{Every: time.Second, Run: func(ctx context.Context) {
		set, _ := n.Book.Rules()
		told = needsRecords(set) && (told || n.logRisks(ctx))
	}})
}

func needsRecords(set *rules.Set) bool {
	return len(set.AccountAttributes()) > 0 || slices.ContainsFunc(set.Rules, func(r *rules.Rule) bool { return r.Usage != nil })
}

// logRisks reports whether the store answered.
func (n *Node) logRisks(ctx context.Context) bool {
	risks, err := n.Risks(ctx)
	for _, risk := range risks {
		n.options.Log.Warn("this store may lose accounts and usage", "cause", risk)
	}
	return err == nil
}

// Risks asks the store how it may lose accounts and usage. See store.Keeper.
func (n *Node) Risks(ctx context.Context) ([]string, error) {
	keeper, ok := n.options.Store.(store.Keeper)
	if !ok {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return keeper.Risks(ctx)
}
