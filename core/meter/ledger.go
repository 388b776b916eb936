package meter

import (
	"cmp"
	"slices"
)

// Entry is an amount that counts until its expiry.
type Entry struct{ Expiry, Amount int64 }

// Ledger is a list of entries in order of expiry, one for each expiry.
type Ledger struct {
	Sum     int64
	Entries []Entry
	Line    *Line    // of a queue, whose entries count its booked turns; nil if there are none
	Billing *Billing // of a fixed window; nil until it keeps usage or is given credit
	Fair    *Fair    // of a counter that keys share fairly; nil unless it is short
	Shares  *Shares  // of one region's counter; nil unless it has heard of another's
}

// expire drops the entries that ended by now. It never writes to the entries, so
// it is safe on a copy that shares them.
func (l *Ledger) expire(now int64) {
	for len(l.Entries) > 0 && l.Entries[0].Expiry <= now {
		l.Sum -= l.Entries[0].Amount
		l.Entries = l.Entries[1:]
	}
}

func (l *Ledger) add(expiry, amount int64) {
	amount = min(amount, MaxSpent-l.Sum)
	if amount <= 0 {
		return
	}
	l.Sum += amount
	if i, found := l.find(expiry); found {
		l.Entries[i].Amount += amount
	} else {
		l.Entries = slices.Insert(l.Entries, i, Entry{expiry, amount})
	}
}

// remove takes up to amount out of the entry with that expiry, and returns what it took.
func (l *Ledger) remove(expiry, amount int64) int64 {
	i, found := l.find(expiry)
	if !found {
		return 0
	}
	amount = min(amount, l.Entries[i].Amount)
	l.Sum -= amount
	if l.Entries[i].Amount -= amount; l.Entries[i].Amount == 0 {
		l.Entries = slices.Delete(l.Entries, i, i+1)
	}
	return amount
}

func (l *Ledger) find(expiry int64) (int, bool) {
	if n := len(l.Entries); n == 0 || l.Entries[n-1].Expiry < expiry {
		return n, false
	}
	return slices.BinarySearchFunc(l.Entries, expiry, func(e Entry, t int64) int { return cmp.Compare(e.Expiry, t) })
}

// freedAt is when at least amount will have expired.
func (l *Ledger) freedAt(amount int64) int64 {
	for _, e := range l.Entries {
		if amount -= e.Amount; amount <= 0 {
			return e.Expiry
		}
	}
	return l.lastExpiry()
}

func (l *Ledger) lastExpiry() int64 {
	if len(l.Entries) == 0 {
		return 0
	}
	return l.Entries[len(l.Entries)-1].Expiry
}
