package storetest

import (
	"math/big"
	"slices"
	"sort"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// model is what the kernels must compute, with no regard for speed: a bucket's
// level is an exact fraction, and every wait is found by trying times. It shares
// no code with them. It assumes that time only moves on and that no rate changes.
type model map[store.Key]counter

// counter is a value: no method writes to what another copy shares.
type counter struct {
	level   *big.Rat // tokens out of a bucket
	at      int64
	entries []meter.Entry // in no order
}

func (m model) run(g *store.Group, now int64) {
	g.Admitted, g.Now = true, now
	for i := range g.Charges {
		c := &g.Charges[i]
		m[c.Key] = m[c.Key].advanced(c.Limit, now)
		c.Outcome = m[c.Key].judge(c.Charge)
		g.Admitted = g.Admitted && (c.Shadow || c.Outcome.Verdict == meter.Fits)
	}
	for i := range g.Charges {
		c := &g.Charges[i]
		k := m[c.Key]
		switch {
		case !g.Admitted, g.Peek, c.Outcome.Verdict != meter.Fits, c.Op == meter.Take && c.Cost == 0:
		case c.Limit.Kernel == meter.BucketKernel:
			k.chargeBucket(c.Charge, &c.Outcome)
		default:
			k.chargeLedger(c.Charge, &c.Outcome)
		}
		m[c.Key] = k
		c.Outcome.Used = k.used(c.Limit)
		c.Outcome.Reset = k.waitFor(c.Limit, 0)
		if !c.Limit.Even || c.Outcome.Used == 0 {
			c.Outcome.Remaining = max(0, c.Limit.Size-c.Keep-c.Outcome.Used)
		}
	}
}

func (k counter) advanced(l *meter.Limit, now int64) counter {
	if k.level == nil {
		return counter{level: new(big.Rat), at: now}
	}
	for {
		next := now
		for _, e := range k.entries {
			if l.Leased {
				next = min(next, e.Expiry)
			}
		}
		if l.Kernel == meter.BucketKernel {
			k.lower(l, new(big.Rat).Mul(big.NewRat(l.Count, l.Period), whole(next-k.at)))
		}
		k.at = next
		k.entries = slices.DeleteFunc(slices.Clone(k.entries), func(e meter.Entry) bool { return e.Expiry <= next })
		if next == now {
			return k
		}
	}
}

func (k counter) judge(c meter.Charge) meter.Outcome {
	need := max(c.Cost, 1)
	most := c.Limit.Size - c.Keep - c.Spare - need // that may be in use for the charge to pass
	switch {
	case c.Op != meter.Take:
		return meter.Outcome{}
	case most < 0:
		return meter.Outcome{Verdict: meter.Never}
	case c.Limit.Even:
		most = 0
	}
	wait := k.waitFor(c.Limit, most)
	switch {
	case wait == 0 && c.Limit.Even && c.Limit.Queues():
		return meter.Outcome{Entry: k.at}
	case wait == 0:
		return meter.Outcome{}
	case c.MaxWait == 0 || c.Limit.Kernel == meter.LedgerKernel:
		return meter.Outcome{Verdict: meter.Later, Wait: wait}
	case k.sum() >= c.Limit.MaxTurns, k.sum() > 0 && (k.sum()+1)*c.Limit.Size > c.Limit.MaxTurns*(c.Limit.Size-c.Keep):
		return meter.Outcome{Verdict: meter.QueueFull, Wait: wait}
	case wait > c.MaxWait:
		return meter.Outcome{Verdict: meter.QueueSlow, Wait: wait}
	}
	return meter.Outcome{Wait: wait, Entry: k.at + wait}
}

func (k *counter) chargeBucket(c meter.Charge, o *meter.Outcome) {
	l, spend := c.Limit, int64(0)
	switch c.Op {
	case meter.Take:
		spend = c.Cost
		if o.Wait > 0 {
			k.add(o.Entry, 1)
		}
	case meter.Give:
		k.lower(l, whole(c.Cost))
	case meter.Owe:
		spend = min(c.Cost, meter.MaxSpent-k.used(l))
	case meter.CatchUp:
		spend = max(0, min(c.Cost, l.Size-k.used(l)))
	case meter.Reset:
		k.lower(l, k.level)
		if !l.Leased {
			k.entries = nil
		}
	case meter.Lease:
		spend = max(0, min(c.Cost, l.Size-k.used(l), c.Extra-k.sum()))
		o.Granted, o.Entry = spend, k.at+meter.LeaseLife
		k.add(o.Entry, spend)
	case meter.Release:
		k.lower(l, whole(min(k.remove(c.Entry, c.Cost), c.Extra)))
	}
	k.level = new(big.Rat).Add(k.level, whole(spend))
}

func (k *counter) chargeLedger(c meter.Charge, o *meter.Outcome) {
	switch live := c.Entry > k.at; {
	case c.Op == meter.Give:
		o.Granted = k.remove(c.Entry, c.Cost)
		return
	case c.Op == meter.Reset:
		k.entries = nil
		return
	case c.Op == meter.CatchUp && !live:
		return
	case c.Op != meter.Take && live:
		o.Entry = c.Entry
	default:
		o.Entry = expiryOf(c.Limit, k.at)
	}
	k.add(o.Entry, min(c.Cost, meter.MaxSpent-k.sum()))
}

func expiryOf(l *meter.Limit, now int64) int64 {
	if l.Step > 0 {
		return (now/l.Step+1)*l.Step + l.Tail
	}
	if l.Tail > 0 {
		return now + l.Tail
	}
	if i := slices.IndexFunc(l.Edges[:], func(edge int64) bool { return edge > now }); i >= 0 {
		return l.Edges[i]
	}
	return now + min(meter.Day, l.Edges[2]-l.Edges[1])
}

// waitFor is the shortest time after which no more than most is in use.
func (k counter) waitFor(l *meter.Limit, most int64) int64 {
	if k.used(l) <= most {
		return 0
	}
	return int64(sort.Search(int(meter.Horizon), func(wait int) bool {
		return k.advanced(l, k.at+int64(wait)).used(l) <= most
	}))
}

// used counts a token that is partly refilled as spent.
func (k counter) used(l *meter.Limit) int64 {
	if l.Kernel == meter.LedgerKernel {
		return k.sum()
	}
	tokens := new(big.Int).Quo(k.level.Num(), k.level.Denom()).Int64()
	if !k.level.IsInt() {
		tokens++
	}
	return tokens
}

// lower refills a bucket, but not the room that its leases take.
func (k *counter) lower(l *meter.Limit, by *big.Rat) {
	floor := whole(0)
	if l.Leased {
		floor = whole(k.sum())
	}
	if k.level = new(big.Rat).Sub(k.level, by); k.level.Cmp(floor) < 0 {
		k.level = floor
	}
}

func (k *counter) add(expiry, amount int64) {
	k.entries = append(slices.Clone(k.entries), meter.Entry{Expiry: expiry, Amount: amount})
}

func (k *counter) remove(expiry, amount int64) (removed int64) {
	k.entries = slices.Clone(k.entries)
	for i, e := range k.entries {
		if e.Expiry == expiry {
			part := min(e.Amount, amount-removed)
			k.entries[i].Amount -= part
			removed += part
		}
	}
	return removed
}

func (k counter) sum() (sum int64) {
	for _, e := range k.entries {
		sum += e.Amount
	}
	return sum
}

func whole(n int64) *big.Rat { return big.NewRat(n, 1) }
