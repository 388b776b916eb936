package partition

import (
	"encoding/binary"
	"math/bits"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/store"
)

// Room says which groups may take their partitions side by side. A request that its own limit
// refuses then holds some of the shared ones until it has given back. So its own must seem to fit,
// and all such requests of the fleet together may hold about half of what a shared one has left.
// Others may have spent since this instance last looked, so the store is told to spare the other half.
type Room struct {
	// Left is how much of the charge's limit was free when it was last seen, or 0 if that is not to be trusted.
	Left      func(c *store.Charge, began int64) int64
	Instances func() int

	inFlight [1 << 10]atomic.Int64 // the costs, by key; a collision only costs round trips
}

// claim reports whether the group may go side by side. If so, it has set what the shared charges
// must spare, and release must follow.
func (r *Room) claim(g *store.Group) bool {
	for i := range g.Charges {
		if c := &g.Charges[i]; !c.IsPlainTake() || c.Limit.Bills() || c.Rule == store.Tickets { // usage must not show doomed requests
			return false
		}
	}
	instances := int64(r.Instances())
	for i := range g.Charges {
		c := &g.Charges[i]
		left, held := r.Left(c, g.Began), r.costsOn(c.Key).Add(c.Cost)
		fits := left > 0 && held <= left
		if i > 0 && c.Cost > 0 {
			fits = held <= left/2 && held-c.Cost <= left/2/instances
			if !c.Shadow {
				c.Spare = roughly(left / 2)
			}
		}
		if !fits {
			r.release(g.Charges[:i+1])
			return false
		}
	}
	return true
}

// roughly keeps the leading three bits, so that most charges of a rule are alike, and share their place in a call.
func roughly(n int64) int64 {
	dropped := max(bits.Len64(uint64(n))-3, 0)
	return n >> dropped << dropped
}

func (r *Room) release(charges []store.Charge) {
	for i := range charges {
		r.costsOn(charges[i].Key).Add(-charges[i].Cost)
		charges[i].Spare = 0
	}
}

func (r *Room) costsOn(key store.Key) *atomic.Int64 {
	return &r.inFlight[int(binary.LittleEndian.Uint16(key[1:]))%len(r.inFlight)]
}
