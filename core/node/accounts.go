package node

import (
	"context"
	"time"

	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/upkeep"
)

// openAccounts makes no call to the store while the rules have no accounts.
func (n *Node) openAccounts(every time.Duration) {
	n.Accounts = accounts.New(accounts.Options{
		Records: n.Records, Documents: n.Documents, Log: n.options.Log, InUse: func() bool { return len(n.currentSet().AccountAttributes()) > 0 },
		Replica: n.Replica, Rules: n.currentSet, OnConflict: n.Audit.RecordConflicts,
	})
	n.tasks = append(n.tasks,
		upkeep.Task{Every: every, Run: func(ctx context.Context) { _ = n.Accounts.Refresh(ctx) }},  // it logs
		upkeep.Task{Every: every, Run: func(ctx context.Context) { _ = n.Accounts.Announce(ctx) }}, // a save's caller was told
		upkeep.Task{Every: time.Second, Run: n.chargeUnbilled},
	)
}

// chargeUnbilled waits for the store's own rules, which an instance that started in an outage has only a copy of.
func (n *Node) chargeUnbilled(ctx context.Context) {
	if _, source := n.Book.Rules(); n.CountUnbilled() > 0 && source == rulebook.Owner && !n.Records.Down() && !n.Accounts.Lost() {
		n.ChargeUnbilled(ctx)
	}
}

// logUnbilled gives the most that each rule has lost: an account might have kept it from applying.
func (n *Node) logUnbilled(lost []*limiter.Unbilled, cause error) {
	byRule := map[string]int64{}
	for _, u := range lost {
		for rule, cost := range u.Costs {
			byRule[rule] += cost
		}
	}
	for rule, amount := range byRule {
		n.options.Log.Error("usage of unread accounts lost", "rule", rule, "amount", amount, "cause", cause)
	}
}
