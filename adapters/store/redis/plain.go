package redis

import (
	"encoding/binary"
	"math"

	"github.com/weir-limiter/weir/core/meter"
)

// isPlain reports whether plain.lua can run the charge. A long log is left to code that reads only its ends.
func isPlain(c *meter.Charge) bool {
	const front = 64 // as in start.lua
	l := c.Limit
	longLog := l.Kernel == meter.LedgerKernel && l.Step == 0 && l.Edges[2] == 0 && l.Size > front
	return c.IsPlainTake() && !l.Leased && !longLog && !l.Share.Wary && (l.Share.Whole == 0 || !l.Bills())
}

// demand is what a call of plain charges asks of one key. If the total fits under the
// spec with the least room, all of them do, and the script need not take them in turn.
type demand struct {
	spec        int // counting from 1
	room, total int64
	takes       uint16 // that cost anything
}

// demand adds a charge to its key's, and reports whether the call is still plain.
func (c *call) demand(place, spec int, peek bool) bool {
	const mostKeys = 4096 // Lua's limit on a function's results
	charge := &c.specs[spec]
	if place == len(c.demands) {
		c.demands = append(c.demands, demand{spec: spec + 1, room: charge.Room()})
	}
	d := &c.demands[place]
	if d.spec != spec+1 {
		if d.spec == 0 || c.specs[d.spec-1].Limit != charge.Limit { // the key must be advanced under each limit
			return false
		} else if room := charge.Room(); room < d.room {
			d.spec, d.room = spec+1, room
		}
	}
	if !peek && charge.Cost > 0 {
		d.total, d.takes = min(d.total+charge.Cost, meter.MaxSpent), d.takes+1
	}
	return spec < math.MaxUint8 && place < mostKeys && d.takes < math.MaxUint16
}

// packDemands packs them as PLAIN in start.lua reads them.
func (c *call) packDemands() []byte {
	c.packedDemands = c.packedDemands[:0]
	for _, d := range c.demands {
		c.packedDemands = binary.LittleEndian.AppendUint64(c.packedDemands, uint64(d.total<<8)|uint64(d.spec))
		c.packedDemands = binary.LittleEndian.AppendUint16(c.packedDemands, d.takes)
	}
	return c.packedDemands
}
