package gossip

import (
	"errors"
	"fmt"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

var errCredit = fmt.Errorf("credit does not work on gossip://, where every node could spend it; use a Redis or Cosmos DB store (%w)", errors.ErrUnsupported)

// withoutBilling keeps counters plain, as the peers keep them. A rate of 0 then only refuses.
func withoutBilling(g *store.Group) error {
	for i := range g.Charges {
		c := &g.Charges[i]
		if c.Op == meter.Grant || c.Op == meter.Revoke {
			return errCredit
		} else if c.Limit.Bills() {
			c.Limit, c.Opens = new(c.Limit.WithoutBilling()), false
		}
	}
	return nil
}

// Vet returns the rules.Faults of a set that asks for what only a shared store can give.
func Vet(set *rules.Set) error {
	var faults rules.Faults
	if len(set.AccountAttributes()) > 0 {
		faults = append(faults, rules.Fault{
			Line: set.AccountsLine(), Message: "accounts does not work on gossip://, where nodes have nowhere to keep them", Mend: "remove it, or use a Redis or Cosmos DB store",
		})
	}
	for _, r := range set.Rules {
		refuse := func(uses bool, feature, why, mend string) {
			if uses && r.Mode != rules.Off {
				faults = append(faults, rules.Fault{
					Line: r.Line, Rule: r.Name,
					Message: feature + " does not work on gossip://, " + why, Mend: mend + ", or use a Redis or Cosmos DB store",
				})
			}
		}
		leaky := r.Algorithm == rules.LeakyBucket
		refuse(leaky, "leaky_bucket", "where nodes cannot space their requests evenly", "use token_bucket")
		refuse(r.Queue != nil && !leaky, "queue", "where two nodes could book the same turn", "remove it")
		refuse(r.Algorithm == rules.Concurrency, "concurrency", "where every node could give out the last slot", "limit the rate instead")
		refuse(r.Adaptive != nil, "adaptive", "where nodes have nowhere to agree on a rate", "remove it")
		refuse(len(r.Fair) > 0, "fair", "where nodes cannot tell in time who has had most", "remove it")
		refuse(r.Usage != nil, "usage", "where nodes have nowhere to keep it", "remove it")
		refuse(r.Lease, "lease", "where checks are answered from memory already", "remove it")
		refuse(r.Fallback.Mode == store.Allow || r.Fallback.Mode == store.Deny,
			"on_store_failure", "where a node that is cut off always counts locally", "remove it")
	}
	if len(faults) > 0 {
		return faults
	}
	return nil
}
