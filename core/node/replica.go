package node

import (
	"context"
	"fmt"
	"time"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/credited"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/rules"
)

// openReplica puts the regions' copying under the node's documents. Any node may be the one
// that copies, so each names all that is shared, whether it uses that or not.
func (n *Node) openReplica() {
	o := replica.Options{
		View: n.Regions.View, Log: n.options.Log, OnGap: n.tellOfGap,
		Rules: n.currentSet, PastRules: func(yield func(*rules.Set) bool) { n.Book.PastSets(yield) },
	}
	for _, r := range n.options.Regions {
		o.Names = append(o.Names, r.Name)
	}
	n.Replica = replica.New(o)
	n.Replica.Share("credited", credited.Copier)
	n.secretTopic = n.Replica.Share("ticket-secret", limiter.SecretCopier)
	n.Documents, n.tasks = n.Replica.Documents(), append(n.tasks, n.Replica.Tasks()...)
}

// LocalDocuments is the way to those that each region keeps for itself.
func (n *Node) LocalDocuments() documents.Client {
	if n.Replica == nil {
		return n.Documents
	}
	return n.Replica.Local()
}

func (n *Node) tellOfGap(ctx context.Context, g replica.Gap) error {
	event := fmt.Sprintf("The store of the region %s lost data", g.Region)
	if g.Retired {
		event = fmt.Sprintf("The region %s was retired", g.Region)
	}
	what := fmt.Sprintf("%s. Any change made there after %s that no other region has is lost; the log of that region names them all",
		event, time.UnixMicro(g.Since).UTC().Format(time.RFC3339))
	n.Audit.RecordConflicts(ctx, []audit.Entry{audit.Conflicting(g.At, g.Region, what)})
	if !g.Emptied && !g.Retired {
		return nil
	}
	return n.Loss.Report(ctx, g.At) // its counts and credits are gone
}
