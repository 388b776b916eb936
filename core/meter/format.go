package meter

import (
	"errors"
	"fmt"
)

// The first byte of a stored state names its format. Numbers are little-endian, and
// unsigned but in a Billing. tests/formats/README.md describes the layouts.
const (
	formatShort = 1 // At (7 bytes), Spent (2), Carry (2): small enough for Redis's 32-byte allocation
	formatLong  = 2 // At, Spent, Carry, Sum, then each entry's expiry and amount (7 bytes each)
	formatLine  = 3 // the same, but before the entries: the numbers of gaps and of loans (2 bytes each), and those
	formatBill  = 4 // as formatLong, but before the entries: a Billing
	formatFair  = 5 // a Fair, and then the state in one of the other formats

	formatShares = 7 // a region's Shares, and then the state in one of the first four formats

	shortSize = 12
	longSize  = 1 + 4*wide
	wide      = 7
	narrow    = 2
)

// ErrFormat reports stored bytes that this release cannot read.
var ErrFormat = errors.New("unknown counter format")

// Encode appends the state's stored form to dst.
func (s *State) Encode(dst []byte) []byte {
	if s.Shares != nil {
		dst = s.Shares.encode(dst)
	}
	if s.Fair != nil {
		dst = s.Fair.encode(dst)
	}
	if len(s.Entries) == 0 && s.Billing == nil && max(s.Spent, s.Carry) < 1<<(8*narrow) {
		dst = appendNumber(append(dst, formatShort), s.At, wide)
		return appendNumber(appendNumber(dst, s.Spent, narrow), s.Carry, narrow)
	}
	line, format := s.line(), byte(formatLong)
	if len(line.Gaps)+len(line.Loans) > 0 {
		format = formatLine
	} else if s.Billing != nil {
		format = formatBill
	}
	dst = append(dst, format)
	for _, n := range [...]int64{s.At, s.Spent, s.Carry, s.Sum} {
		dst = appendNumber(dst, n, wide)
	}
	switch format {
	case formatLine:
		dst = appendNumber(appendNumber(dst, int64(len(line.Gaps)), narrow), int64(len(line.Loans)), narrow)
		dst = appendEntries(appendEntries(dst, line.Gaps...), line.Loans...)
	case formatBill:
		dst = s.Billing.encode(dst)
	}
	if line.Passed > 0 {
		dst = appendEntries(dst, Entry{Expiry: line.Passed}) // to the first release, an entry that has expired
	}
	return appendEntries(dst, s.Entries...)
}

// Decode reads a stored state. No bytes are a whole counter.
func Decode(b []byte) (State, error) {
	head, gaps, loans := longSize, 0, 0
	var billing *Billing
	switch {
	case len(b) == 0:
		return State{}, nil
	case b[0] == formatShort && len(b) == shortSize:
		return State{At: wideNumber(b[1:]), Spent: narrowNumber(b[1+wide:]), Carry: narrowNumber(b[1+wide+narrow:])}, nil
	case b[0] == formatLine && len(b) > longSize+2*narrow:
		head, gaps, loans = longSize+2*narrow, int(narrowNumber(b[longSize:])), int(narrowNumber(b[longSize+narrow:]))
	case b[0] == formatBill && len(b) >= longSize+billingSize:
		billing, head = decodeBilling(b)
	case b[0] == formatFair && len(b) > fairSize && b[fairSize] < formatBill:
		return decodeFair(b)
	case b[0] == formatShares && len(b) > sharesSize:
		return decodeShares(b)
	case b[0] != formatLong:
		head = len(b) + 1
	}
	if len(b) < head+(gaps+loans+min(gaps+loans, 1))*2*wide || (len(b)-head)%(2*wide) != 0 {
		return State{}, fmt.Errorf("%w: format %d, %d bytes", ErrFormat, b[0], len(b))
	}
	s := State{At: wideNumber(b[1:]), Spent: wideNumber(b[1+wide:]), Carry: wideNumber(b[1+2*wide:])}
	s.Sum, s.Billing = wideNumber(b[1+3*wide:]), billing
	n := (len(b) - head) / (2 * wide)
	if n == 0 {
		return s, nil
	}
	all := make([]Entry, n, n+1) // most charges add one
	for i := range all {
		at := b[head+i*2*wide:]
		all[i] = Entry{wideNumber(at), wideNumber(at[wide:])}
	}
	// Appending to nil copies, and leaves an empty list nil.
	line := Line{Gaps: append([]Entry(nil), all[:gaps]...), Loans: append([]Entry(nil), all[gaps:gaps+loans]...)}
	if s.Entries = all[gaps+loans:]; len(s.Entries) > 1 && s.Entries[0].Amount == 0 && s.Entries[0].Expiry > 0 {
		line.Passed, s.Entries = s.Entries[0].Expiry, s.Entries[1:]
	}
	if len(s.Entries) < n {
		s.Line = new(line)
	}
	return s, nil
}

func appendEntries(dst []byte, entries ...Entry) []byte {
	for _, e := range entries {
		dst = appendNumber(appendNumber(dst, e.Expiry, wide), e.Amount, wide)
	}
	return dst
}

func narrowNumber(b []byte) int64 { return int64(b[0]) | int64(b[1])<<8 }

func appendNumber(dst []byte, n int64, size int) []byte {
	for i := range size {
		dst = append(dst, byte(n>>(8*i)))
	}
	return dst
}

func wideNumber(b []byte) int64 {
	_ = b[wide-1]
	return int64(b[0]) | int64(b[1])<<8 | int64(b[2])<<16 | int64(b[3])<<24 | int64(b[4])<<32 | int64(b[5])<<40 | int64(b[6])<<48
}
