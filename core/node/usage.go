package node

import (
	"cmp"
	"context"
	"errors"

	"github.com/weir-limiter/weir/core/counters"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/usage"
)

var (
	errRecovering = errors.New("the fleet has yet to charge the store with what it admitted in an outage")
	errUnbilled   = errors.New("some requests are not charged yet, because their accounts could not be read")
	errNoRoom     = errors.New("the store has no room for their records")
)

func (n *Node) openUsage() {
	n.Usage = usage.New(usage.Options{
		Engine: n.Engine, Traits: n.traits, Records: n.Records, Replica: n.Replica, Unsettled: n.unsettled, Log: n.options.Log,
		Rules:      func() *rules.Set { set, _ := n.Book.Rules(); return set },
		MaxWaiting: n.maxDebts(),
	})
	if local, evicts := n.options.Store.(interface{ OnEvict(counters.Evicted) }); evicts {
		local.OnEvict(n.Usage.Evicted)
	}
	if n.Records != nil {
		n.tasks = append(n.tasks, n.Usage.Tasks()...)
	}
}

func (n *Node) maxDebts() int {
	return max(cmp.Or(n.options.Fleet.MaxKeys, counters.DefaultMaxKeys)/2, 1024)
}

func (n *Node) bill(ctx context.Context, charges []limiter.Billed) { n.Usage.Charged(ctx, charges) }

// unsettled returns why the counters may lack something that the fleet has admitted, or nil.
func (n *Node) unsettled() error {
	n.awaitStart()
	if l := n.degradedLink(); l != nil {
		return cmp.Or(l.Fleet.Outage(), errRecovering)
	} else if !n.Ready() {
		return limiter.ErrNotReady
	} else if n.CountUnbilled() > 0 {
		return errUnbilled
	}
	return nil
}

// leaveUsage is the last try of a node that has its store to itself.
func (n *Node) leaveUsage() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	n.chargeUnbilled(ctx)
	_, unindexed := n.Usage.Leave(ctx)
	n.logUnindexed(unindexed, errNoRoom)
}

func (n *Node) logUnindexed(keys int, cause error) {
	if keys > 0 {
		n.options.Log.Error("keys missing from usage until they are charged again", "keys", keys, "cause", cause)
	}
}
