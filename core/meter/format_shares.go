package meter

import "fmt"

// Stored Shares are the format, their own length (2 bytes), Self, Terms, Until, the number of
// loans (2 bytes), those, and the told figures. The state follows in one of the other formats.
const (
	sharesSize = 1 + narrow + 1 + 2*wide + narrow
	loanSize   = 2 + 4*wide
	toldSize   = 1 + 11*wide
)

func (n *Loan) numbers() [loanSize / wide]*int64 {
	return [...]*int64{&n.Born, &n.Until, &n.Lent, &n.Back}
}

func (t *Told) numbers() [toldSize / wide]*int64 {
	return [...]*int64{&t.At, &t.Keep, &t.End, &t.InUse, &t.Born, &t.Changed, &t.Used, &t.Credit, &t.Over, &t.Size, &t.Balance}
}

func (sh *Shares) encode(dst []byte) []byte {
	size := sharesSize + len(sh.Loans)*loanSize + len(sh.Told)*toldSize
	dst = append(appendNumber(append(dst, formatShares), int64(size), narrow), sh.Self)
	for _, n := range [...]int64{sh.Terms, sh.Until} {
		dst = appendNumber(dst, n, wide)
	}
	return AppendShares(dst, sh.Loans, sh.Told)
}

// AppendShares appends the number of loans, those, and the told figures, in their stored form.
func AppendShares(dst []byte, loans []Loan, told []Told) []byte {
	dst = appendNumber(dst, int64(len(loans)), narrow)
	for i := range loans {
		dst = append(dst, loans[i].Owner, loans[i].Borrower)
		for _, n := range loans[i].numbers() {
			dst = appendNumber(dst, *n, wide)
		}
	}
	for i := range told {
		dst = append(dst, told[i].Peer)
		for _, n := range told[i].numbers() {
			dst = appendNumber(dst, *n, wide)
		}
	}
	return dst
}

func decodeShares(b []byte) (State, error) {
	size, loans := int(narrowNumber(b[1:])), int(narrowNumber(b[sharesSize-narrow:]))
	told := size - sharesSize - loans*loanSize
	if told < 0 || told%toldSize != 0 || size >= len(b) || b[size] >= formatFair {
		return State{}, fmt.Errorf("%w: format %d, %d bytes", ErrFormat, b[0], len(b))
	}
	sh := &Shares{Self: b[3], Terms: wideNumber(b[4:]), Until: wideNumber(b[4+wide:])}
	sh.Loans, sh.Told = make([]Loan, loans), make([]Told, told/toldSize)
	in := b[sharesSize:]
	read := func(n *int64) { *n, in = wideNumber(in)<<8>>8, in[wide:] } // the shifts extend the sign
	for i := range sh.Loans {
		sh.Loans[i].Owner, sh.Loans[i].Borrower, in = in[0], in[1], in[2:]
		for _, n := range sh.Loans[i].numbers() {
			read(n)
		}
	}
	for i := range sh.Told {
		sh.Told[i].Peer, in = in[0], in[1:]
		for _, n := range sh.Told[i].numbers() {
			read(n)
		}
	}
	s, err := Decode(in)
	s.Shares = sh
	return s, err
}
