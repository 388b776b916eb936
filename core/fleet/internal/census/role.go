package census

import (
	"context"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// Role is what a store has served as. It lasts, and lies among the marks of the releases, so an
// instance on one store leaves and learns it with no call of its own.
type Role int64

// The roles. They are part of the stored format.
const (
	OnlyStore Role = iota + 1 // of a fleet with no regions
	RegionStore
)

// roleBase is the start of the year 2100, and a multiple of stampBase.
const roleBase = 4_102_444_800 * meter.Second

func (r Role) mark() meter.Charge {
	return meter.Charge{Op: meter.CatchUp, Cost: 1, Entry: roleBase + int64(r)}
}

// Leaves makes every mark of this instance record the role too. Call it before the first Update.
func (c *Census) Leaves(r Role) { c.role = r }

// Record gives the store the role now. It is safe for concurrent use.
func (c *Census) Record(ctx context.Context, r Role) error {
	return c.apply(ctx, c.marksKey(), r.mark()).Err
}

// Had reports whether the store has had the role, as of this instance's last mark. It is safe for concurrent use.
func (c *Census) Had(r Role) bool { return c.roles.Load()&(1<<r) != 0 }

func (c *Census) readRoles(marks *store.Charge) {
	var roles int64
	for _, r := range []Role{OnlyStore, RegionStore} {
		if lists(marks.State.Entries, r.mark().Entry) {
			roles |= 1 << r
		}
	}
	c.roles.Store(roles) // a store that was emptied has had none
}
