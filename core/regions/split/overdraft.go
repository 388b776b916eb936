package split

import (
	"context"

	"github.com/weir-limiter/weir/core/meter"
)

// markOverdraft comes before a charge that is judged by what the other regions last told.
func (s *search) markOverdraft(region int) {
	now := s.options.Clock()
	if s.peek || !s.whole.Bills() || s.at == region && s.State.Overdraws(s.limit(region), now) {
		return
	}
	m := &move{picture: s.newPicture(s.place)}
	s.ask(s.ctx, []*move{m}, func(_ *move, id int) (meter.Charge, bool) {
		return meter.Charge{Op: meter.Exchange, Entry: s.whole.Expiry(now), Move: &meter.Move{Self: uint8(id), Mark: true}}, id == region
	})
}

// priceOverdrafts counts as overage what the marked regions still owe, once no region has anything left to cover it.
func (s *Store) priceOverdrafts(ctx context.Context, moves []*move) {
	s.ask(ctx, moves, func(m *move, id int) (meter.Charge, bool) {
		if m.layout == nil || !m.parts[id].state.Overdraws(m.limit(id), m.now) || m.lost() != 0 || m.debtor() >= 0 || m.roomIn(m.forfeited()) > 0 {
			return meter.Charge{}, false
		}
		return meter.Charge{Op: meter.Exchange, Entry: m.whole.Expiry(m.now), Move: &meter.Move{Self: uint8(id), Loans: m.loansOf(id), Price: true}}, true
	})
}
