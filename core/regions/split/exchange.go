package split

import (
	"context"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// coverRounds bounds the exchanges that cover debts. A bucket's units can need two to reach a debtor.
const coverRounds = 4

// move is an exchange between one region and all others, on one key.
type move struct {
	*picture
	target int
	lend   bool  // to the target, which also renews its loans
	need   int64 // from each
	ahead  bool  // and a fair part beside
	keep   int64 // that a busy region does not lend

	refunded int64 // lately, to the target's share
}

// ask sends each region the charge that of returns for it, if that is wanted, and learns the answers.
func (s *Store) ask(ctx context.Context, moves []*move, of func(m *move, id int) (meter.Charge, bool)) {
	type question struct {
		*picture
		id int
		store.Group
	}
	var asked []*question
	round, now := calls{view: moves[0].view}, s.options.Clock()
	for _, m := range moves {
		for id := range (m.active &^ m.failed).all {
			// A counter stores the regions' IDs, which a provisional roster may yet change.
			if c, wanted := of(m, id); wanted && (c.Op == meter.Read || !m.view.Provisional) {
				c.Limit = m.limit(id)
				q := &question{m.picture, id, store.Group{Began: now, Peek: c.Op == meter.Read, Charges: []store.Charge{{Key: m.key, Charge: c}}}}
				asked = append(asked, q)
				round.add(id, &q.Group)
			}
		}
	}
	round.send(ctx)
	now = s.options.Clock()
	for _, q := range asked {
		q.learn(q.id, &q.Group)
		q.heard = now
	}
}

// readAll shows the counter in every region, and changes nothing.
func (s *Store) readAll(ctx context.Context, p place) *picture {
	m := &move{picture: s.newPicture(p)}
	s.ask(ctx, []*move{m}, func(*move, int) (meter.Charge, bool) { return meter.Charge{Op: meter.Read}, true })
	m.inherit()
	return m.picture
}

func (s *Store) readTargets(ctx context.Context, moves ...*move) {
	s.ask(ctx, moves, func(m *move, id int) (meter.Charge, bool) { return meter.Charge{Op: meter.Read}, id == m.target })
}

// exchange goes to the other regions with what the picture has, and brings their answers to the target.
// A picture holds only totals that the region which may raise them has stored, so each step is safe alone.
func (s *Store) exchange(ctx context.Context, moves ...*move) {
	s.ask(ctx, moves, func(m *move, id int) (meter.Charge, bool) {
		if id == m.target {
			return meter.Charge{}, false
		}
		c := meter.Charge{Op: meter.Exchange, Cost: m.need, Entry: m.whole.Expiry(m.now), Move: &meter.Move{Self: uint8(id), Loans: m.loansOf(id)}}
		if m.answered.has(m.target) {
			c.Move.Told = []meter.Told{m.parts[m.target].told}
		}
		if c.Move.Keep = m.keep; m.lend {
			c.Move.Lend, c.Move.Ahead, c.Move.To, c.Move.Room = true, m.ahead, uint8(m.target), max(m.roomAt(m.target), 0)
		}
		return c, true
	})
	s.ask(ctx, moves, func(m *move, id int) (meter.Charge, bool) {
		if id != m.target || !m.answered.has(id) {
			return meter.Charge{}, false
		}
		news := &meter.Move{Self: uint8(id), Loans: m.loansOf(id), Told: m.newsFor(id)}
		return meter.Charge{Op: meter.Exchange, Move: news}, len(news.Told) > 0 || m.lacksLoans(id)
	})
}

func (p *picture) loansOf(id int) []meter.Loan {
	return slices.DeleteFunc(slices.Clone(p.loans), func(n meter.Loan) bool {
		return n.Until <= p.now || int(n.Owner) != id && int(n.Borrower) != id
	})
}

// lacksLoans reports whether the region has yet to hear of a move that concerns it.
func (p *picture) lacksLoans(id int) bool {
	has := p.parts[id].state.Shares
	return slices.ContainsFunc(p.loansOf(id), func(n meter.Loan) bool { return has == nil || !slices.Contains(has.Loans, n) })
}

// newsFor returns the other regions' figures that differ from what this one was told.
func (p *picture) newsFor(id int) (news []meter.Told) {
	for peer := range (p.answered &^ only(id)).all {
		t, had := p.parts[peer].told, meter.Told{}
		if sh := p.parts[id].state.Shares; sh != nil {
			if i := slices.IndexFunc(sh.Told, func(had meter.Told) bool { return had.Peer == t.Peer && had.End > p.now }); i >= 0 {
				had = sh.Told[i]
			}
		}
		if t.InUse != had.InUse || t.Changed != had.Changed || t.Balance != had.Balance || t.InUse > 0 && t.End != had.End {
			news = append(news, t)
		}
	}
	return news
}

// cover moves unspent units to the regions that are in debt, so that nobody spends them.
func (s *Store) cover(ctx context.Context, pictures ...*picture) {
	for range coverRounds {
		var moves []*move
		for _, p := range pictures {
			if id := p.debtor(); id >= 0 {
				lenders := int64(0)
				for lender := range p.answered.all {
					lenders += min(max(p.roomAt(lender), 0), 1)
				}
				moves = append(moves, &move{picture: p, target: id, lend: true, need: (lenders - 1 - p.roomAt(id)) / lenders})
			}
		}
		if len(moves) == 0 {
			return
		}
		s.exchange(ctx, moves...)
	}
}

// settle lets the target take again after a change of terms, once the debts that this made are covered.
func (s *Store) settle(ctx context.Context, m *move) {
	if m.whole.Kernel == meter.BucketKernel {
		s.recallExcess(ctx, m)
	}
	s.cover(ctx, m.picture)
	s.ask(ctx, []*move{m}, func(m *move, id int) (meter.Charge, bool) {
		done := &meter.Move{Self: uint8(id), Loans: m.loansOf(id), Told: m.newsFor(id), Settle: true}
		if l := m.limit(id); l.Share.Wary { // the mark needs a record to last by
			done.Told = append(done.Told, meter.Told{Peer: uint8(m.home), Keep: m.now + l.Period})
		}
		return meter.Charge{Op: meter.Exchange, Move: done}, id == m.target
	})
}

// recallExcess takes back what a bucket's owners have lent beyond their lowered bases, spent or not,
// since it would go on refilling. The owners gain no room by it.
func (s *Store) recallExcess(ctx context.Context, m *move) {
	var recalled []meter.Loan
	for owner := range m.members().all {
		excess := -m.limit(owner).Size
		lent := slices.DeleteFunc(m.loansOf(owner), func(n meter.Loan) bool { return int(n.Owner) != owner })
		for _, n := range lent {
			excess += n.Out()
		}
		for _, n := range lent {
			if part := min(excess, n.Out()); part > 0 {
				n.Back, excess = n.Back+part, excess-part
				recalled = append(recalled, n)
			}
		}
	}
	s.ask(ctx, []*move{m}, func(_ *move, id int) (meter.Charge, bool) {
		own := slices.DeleteFunc(slices.Clone(recalled), func(n meter.Loan) bool { return int(n.Borrower) != id })
		return meter.Charge{Op: meter.Exchange, Move: &meter.Move{Self: uint8(id), Loans: own}}, len(own) > 0
	})
}
