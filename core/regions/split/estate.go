package split

import (
	"slices"

	"github.com/weir-limiter/weir/core/meter"
)

// forfeited are the retired regions whose shares nobody may spend.
func (p *place) forfeited() set { return p.members() &^ p.active &^ p.released }

// inherit lends the key's home what released regions had left when they last told, and reports
// whether that changed the picture. Nobody else raises their totals any more, and every whole
// picture arrives at the same ones, so any instance may do it.
func (p *picture) inherit() (changed bool) {
	if p.layout == nil || p.lost() != 0 {
		return false
	}
	before := slices.Clone(p.loans)
	for id := range (p.released & p.members()).all {
		room, n := p.roomAt(id), meter.Loan{Owner: uint8(id), Borrower: uint8(p.home)}
		if p.whole.IsFixedWindow() {
			n.Born, n.Until = p.whole.Expiry(p.now), p.whole.Expiry(p.now)
		} else { // it is usable until the survivors' bases take its place
			span := p.layout.none.Period
			room, n.Born = p.returnBorrowed(id), p.view.Members[id].Retired
			n.Until = n.Born + baseOutlasts(span) + span
		}
		if room <= 0 {
			continue
		}
		if i := slices.IndexFunc(p.loans, func(had meter.Loan) bool {
			return had.Owner == n.Owner && had.Borrower == n.Borrower && had.Born == n.Born
		}); i >= 0 {
			n.Lent = p.loans[i].Lent
		}
		n.Lent += room
		p.loans = meter.MergeLoan(p.loans, n)
	}
	return !slices.Equal(before, p.loans)
}

// returnBorrowed ends what a released region has borrowed of a bucket, once its own base covers
// what it spent. It returns the rest of that base, since a bucket lends nothing else.
func (p *picture) returnBorrowed(id int) (room int64) {
	room = p.limit(id).Size - p.parts[id].told.InUse
	for _, n := range p.loans {
		if int(n.Owner) == id && p.now < n.Until {
			room -= n.Out()
		}
	}
	for i := range p.loans {
		if n := &p.loans[i]; int(n.Borrower) == id && room >= 0 {
			n.Back = n.Lent
		}
	}
	return room
}

// baseOutlasts is how long a retired region keeps its base of a bucket: until its loans have ended.
func baseOutlasts(span int64) int64 { return 2*span + meter.LoanSpan }
