package redis

import (
	"encoding/binary"

	"github.com/weir-limiter/weir/core/meter"
)

// appendSpec packs a charge, less its key, as SPEC in start.lua reads it.
func appendSpec(dst []byte, c *meter.Charge) []byte {
	l := c.Limit
	kernel, terms := byte(l.Kernel), [...]int64{l.Step, l.Tail, l.Edges[0], l.Edges[1], l.Edges[2]}
	if l.Queues() { // it needs none of a ledger's terms, so its own take their place
		kernel, terms = 2, [...]int64{c.Keep, l.MaxTurns, int64(flag(l.Even)), int64(flag(c.Urgent)), int64(flag(c.Legacy))}
	}
	count, period, turns := l.Count, l.Period, c.Turns()
	if l.Kernel == meter.LedgerKernel { // which needs none of those three. Any charge may meet credit.
		turns = c.Kept()
		if l.Bills() || c.Op.OnBilling() || c.Opens || c.Guessed {
			kernel, count, period = 3, l.Retain, int64(flag(l.Prepaid)|flag(c.StartsBilling())<<1|flag(c.Opens)<<2|flag(c.Guessed)<<3)
		}
	}
	kind, maxWait, extra := flag(l.Leased)+2*flag(c.Fair), c.MaxWait, c.Extra
	if share := shareFlags(c); share != 0 {
		kind, maxWait, extra = share, l.Share.Whole, l.Share.Terms
	}
	dst = append(dst, byte(c.Op), kernel, kind, flag(c.Shadow))
	level := c.Room() - max(c.Cost, 1) // the most that may be in use beforehand; negative if it never fits
	for _, n := range [...]int64{
		l.Size, count, period, turns, terms[0], terms[1], terms[2], terms[3], terms[4],
		c.Cost, level, maxWait, c.Entry, extra,
	} {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(n))
	}
	if c.Op == meter.Exchange {
		return appendMove(dst, c.Move)
	}
	if c.Fair { // the room outside the reserve, which counts as at least 1, and what it lacks of that
		shared := max(l.Size-c.Keep, 1)
		for _, n := range [...]int64{shared, shared - (l.Size - c.Keep), l.LongestWait} {
			dst = binary.LittleEndian.AppendUint64(dst, uint64(n))
		}
	}
	return dst
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}
