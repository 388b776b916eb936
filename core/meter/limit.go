// Package meter holds the two kernels that carry every algorithm, as pure steps.
//
// A bucket is an amount spent and a time. A ledger is a list of (expiry, amount)
// entries whose live sum must fit. Times are microseconds since the Unix epoch.
// Credit rounds down and waits round up. No stored number passes 2^53, so that
// the Lua twin of these kernels, which counts in doubles, gets the same results.
package meter

// Units of time.
const (
	Millisecond int64 = 1000
	Second            = 1000 * Millisecond
	Day               = 86_400 * Second
)

// The bounds inside which the arithmetic is exact.
const (
	MaxCount  int64 = 1e12         // of a size, a rate's count or a cost
	MaxPeriod       = 366 * Day    // of a rate or a window
	MaxSpent  int64 = 1e15         // debt stops growing here
	Horizon         = 36_525 * Day // waits and lifetimes stop growing here
)

// LeaseLife is how long a bucket counts a lease that nobody returns.
const LeaseLife = 500 * Millisecond

// Kernel says which arithmetic a limit uses.
type Kernel uint8

// The kernels.
const (
	BucketKernel Kernel = iota
	LedgerKernel
)

// Limit is the arithmetic side of a rule. It is shared, so never changed once in use.
// Gossip sends its fields in this order, but for those that are tagged out.
type Limit struct {
	Kernel Kernel
	Size   int64 // a bucket's burst, or the most that a ledger's live entries may sum to

	// A bucket refills Count tokens in each Period.
	Count, Period int64
	Even          bool  // stores no credit: a charge passes once all before it have drained
	MaxTurns      int64 // how many turns may be booked ahead
	LongestWait   int64 `codec:"-"` // for a turn; fair shares divide the queue that this allows
	Leased        bool  // the state's entries are leases, not booked turns

	// A ledger entry expires Tail after the end of the epoch-aligned Step that it
	// was made in. With no Step, it expires Tail after it was made.
	Step, Tail int64
	// Edges, when set, replace Step with calendar boundaries: the start and end of
	// the caller's current window and the end of the next. The store's clock picks.
	// The start is 0 if the caller only guessed at the day of renewal.
	Edges [3]int64

	// Of a fixed window: see Billing.
	Retain  int64 `codec:"-"` // how long after a window's end its usage is kept, or 0
	Prepaid bool  `codec:"-"` // it has only credits, which must pay for all that is charged

	Share Share `codec:"-" json:",omitzero"`
}

// Bucket returns a token bucket that refills count tokens in each period.
func Bucket(count, period, burst int64) Limit {
	// Lowest terms keep the carried remainder, and so the stored state, small.
	d := gcd(count, period)
	return Limit{Size: burst, Count: count / d, Period: period / d}
}

// FixedWindow returns a ledger whose entries last until the end of their aligned window.
func FixedWindow(size, period int64) Limit {
	return Limit{Kernel: LedgerKernel, Size: size, Step: period}
}

// CalendarWindow returns a fixed window for the time from start to end; the next one ends at next.
func CalendarWindow(size, start, end, next int64) Limit {
	return Limit{Kernel: LedgerKernel, Size: size, Edges: [3]int64{start, end, next}}
}

// SlidingWindow returns a ledger of 60 cells, each counted until a period after its end.
func SlidingWindow(size, period int64) Limit {
	const cells = 60
	return Limit{Kernel: LedgerKernel, Size: size, Step: (period + cells - 1) / cells, Tail: period}
}

// Log returns a ledger whose entries last exactly life: a sliding log, or concurrency slots.
func Log(size, life int64) Limit {
	return Limit{Kernel: LedgerKernel, Size: size, Tail: life}
}

// Queues reports whether the limit books turns.
func (l *Limit) Queues() bool { return l.MaxTurns > 0 && l.Count > 0 && !l.Leased }

// IsFixedWindow reports whether its counters can be given credit.
func (l *Limit) IsFixedWindow() bool { return l.Kernel == LedgerKernel && l.Tail == 0 }

// Bills reports whether its counters have Billing even without a credit.
func (l *Limit) Bills() bool { return l.Retain > 0 || l.Prepaid }

// WithoutBilling returns a copy that keeps no usage and is not prepaid.
func (l *Limit) WithoutBilling() Limit {
	plain := *l
	plain.Retain, plain.Prepaid = 0, false
	return plain
}

// Lasting reports whether a charge can count for over a minute, as a quota's does.
func (l *Limit) Lasting() bool {
	const minute = 60 * Second
	if l.Kernel == LedgerKernel {
		return l.Edges[2] != 0 || l.Tail > minute || l.Step > minute
	}
	refill, _ := mulDiv(l.Size, l.Period, max(l.Count, 1))
	return refill > minute
}

// Scaled returns the limit with its size and rate multiplied by num/den, rounded
// down. A size above zero stays at least 1.
func (l *Limit) Scaled(num, den int64) Limit {
	scaled := *l
	if l.Size > 0 {
		size, _ := mulDiv(l.Size, num, den)
		scaled.Size = min(max(size, 1), MaxCount)
	}
	if l.Kernel == BucketKernel && l.Count > 0 {
		// Stretch the fraction as far as it goes, so that rounding the count loses least.
		count, _ := mulDiv(l.Count, num, den)
		stretch := max(1, min(MaxPeriod/l.Period, MaxCount/(count+1), MaxSpent/l.Count))
		stretch = max(stretch/den*den, min(stretch, den))
		count, _ = mulDiv(l.Count*stretch, num, den)
		rate := Bucket(min(max(count, 1), MaxCount), l.Period*stretch, 0)
		scaled.Count, scaled.Period = rate.Count, rate.Period
	}
	return scaled
}

// Expiry is when a ledger entry made at now stops counting.
func (l *Limit) Expiry(now int64) int64 {
	switch {
	case l.Step > 0:
		return now - now%l.Step + l.Step + l.Tail
	case l.Edges[2] == 0:
		return now + l.Tail
	}
	for _, edge := range l.Edges {
		if now < edge {
			return edge
		}
	}
	return now + min(Day, l.Edges[2]-l.Edges[1]) // the clocks are a whole window apart
}
