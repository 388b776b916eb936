package redis

import (
	_ "embed"
	"encoding/binary"

	"github.com/weir-limiter/weir/core/meter"
)

//go:embed shares.lua
var sharesKernel string

// shareFlags are a spec's third byte for a charge on a region's share, which is neither leased nor
// fair, and else 0. Its whole size and its terms then take the places of MaxWait and Extra.
func shareFlags(c *meter.Charge) byte {
	if c.Limit.Share.Whole == 0 && c.Op != meter.Exchange {
		return 0
	}
	return 4 | flag(c.Limit.Share.Wary)<<3 | flag(c.Gathered)<<4
}

// appendMove packs what follows an Exchange's spec: a length, and then MOVE of shares.lua and the records.
func appendMove(dst []byte, m *meter.Move) []byte {
	start := len(dst)
	dst = append(dst, 0, 0, m.Self, m.To, flag(m.Settle)|flag(m.Lend)<<1|flag(m.Ahead)<<2|flag(m.Mark)<<3|flag(m.Price)<<4|flag(m.Forgive)<<5)
	dst = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, uint64(m.Room)), uint64(m.Keep))
	dst = meter.AppendShares(dst, m.Loans, m.Told)
	binary.LittleEndian.PutUint16(dst[start:], uint16(len(dst)-start-2))
	return dst
}
