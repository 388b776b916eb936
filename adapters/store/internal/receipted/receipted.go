// Package receipted says which calls leave a receipt in a store, from which
// store.Unsure.Ask tells later what they did.
package receipted

import (
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// Wanted reports whether the loss of a charge would outlast an outage. A Take on a short limit
// is soon forgotten anyway, and the fleet's own counters, which have no rule, are written afresh.
func Wanted(c *store.Charge) bool {
	return c.Rule != "" && (c.Op != meter.Take || c.Limit.Lasting() || c.Limit.Prepaid)
}
