package counters

import (
	"math"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// cell is one counter, packed into 48 bytes.
type cell struct {
	key       store.Key
	fill      uint8  // 1 + the share of the limit in use when saved, in 254ths; 0 marks a free cell
	expiry    uint32 // the Unix second from which the counter may be forgotten
	spent, at int64
	carryLow  uint32 // a carry is less than meter.MaxCount, so it fits 40 bits
	carryHigh uint8
	flags     uint8
	rule      uint16 // a place in the shard's rules
	ledger    *meter.Ledger
}

const (
	full  = 254
	never = math.MaxUint32
)

// The flags of a cell.
const (
	lasting = 1 << iota // it has been charged under a limit of over a minute
	listed              // its key is in the shard's changed
)

func (c *cell) live(now int64) bool {
	return c.fill != 0 && (now < int64(c.expiry)*meter.Second || c.expiry == never)
}

func (c *cell) billing() *meter.Billing {
	if c.ledger == nil {
		return nil
	}
	return c.ledger.Billing
}

// read fills in a zero State, which then shares the cell's entries.
func (c *cell) read(state *meter.State) {
	state.Spent, state.At, state.Carry = c.spent, c.at, int64(c.carryHigh)<<32|int64(c.carryLow)
	if c.ledger != nil {
		state.Ledger = *c.ledger
	}
}

func (c *cell) write(state *meter.State) {
	c.spent, c.at, c.carryLow, c.carryHigh = state.Spent, state.At, uint32(state.Carry), uint8(state.Carry>>32)
	switch {
	case len(state.Entries) == 0 && state.Billing == nil && state.Fair == nil && state.Shares == nil:
		c.ledger = nil
	case c.ledger == nil:
		c.ledger = new(state.Ledger)
	default:
		*c.ledger = state.Ledger
	}
}
