package split

import (
	"cmp"
	"context"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// mayUndoExcess reports whether the step is a refund to another share than the home's, where credit and overage are.
func (st *step) mayUndoExcess() bool {
	return st.Op == meter.Give && st.way == direct && st.layout != nil && st.lasting && st.whole.IsFixedWindow() && st.at != st.home
}

// undoExcessFirst sends home as much of each refund as the window has spent there beyond its
// allowance, since a refund undoes the latest spending first.
func (t *trip) undoExcessFirst() {
	for _, st := range t.pending {
		if !st.mayUndoExcess() {
			continue
		}
		m := &move{picture: t.newPicture(st.place), target: st.home}
		t.readTargets(t.ctx, m)
		for _, w := range cmp.Or(m.parts[st.home].state.Billing, &meter.Billing{}).Windows {
			if excess := min(st.Cost, w.Credit+w.Over); w.End == st.Entry && excess == st.Cost {
				st.at = st.home
			} else if w.End == st.Entry && excess > 0 {
				atHome, rest := *st, *st.Charge
				rest.Cost -= excess
				atHome.Charge, atHome.at = new(*st.Charge), st.home
				atHome.Cost = excess
				t.pending = append(t.pending, &atHome, &step{Charge: &rest, place: st.place, at: st.at})
				st.way = nowhere
			}
		}
	}
}

// makesRoom reports whether the charge was a refund of a split quota's allowance, and not of its credit or overage.
func (p *place) makesRoom(c *store.Charge, region int) bool {
	w := c.Outcome.Window
	return c.Op == meter.Give && p.lasting && p.layout != nil && (region != p.home || w == nil || w.Credit+w.Over == 0)
}

// repriceRefunded mends a race: a check has spent credit or overage at home while a refund was making room
// elsewhere. That room goes home, where the overage is forgiven, or the credit given back and spent anew.
func (s *Store) repriceRefunded(ctx context.Context, told []*move) {
	var moves []*move
	for _, m := range told {
		if m.refunded == 0 || m.lost() != 0 || !m.whole.IsFixedWindow() {
			continue
		}
		if need := min(m.refunded, m.needlessExcess()); need > 0 {
			moves = append(moves, &move{picture: m.picture, target: m.home, lend: true, need: need})
		}
	}
	if len(moves) == 0 {
		return
	}
	s.exchange(ctx, moves...)
	again, now := calls{view: moves[0].view}, s.options.Clock()
	for _, m := range moves {
		again.add(m.home, &store.Group{Began: now, Charges: m.repricing()})
	}
	again.send(ctx)
	for _, m := range moves {
		s.charged(&m.place, m.home, &store.Charge{}, m.now)
	}
}

func (m *move) repricing() []store.Charge {
	home := &m.parts[m.home].told
	charge := func(op meter.Op, move *meter.Move) store.Charge {
		return store.Charge{Key: m.key, Charge: meter.Charge{Limit: m.limit(m.home), Op: op, Cost: m.need, Entry: home.End, Move: move}}
	}
	if m.need <= home.Over {
		return []store.Charge{charge(meter.Exchange, &meter.Move{Self: uint8(m.home), Forgive: true})}
	}
	return []store.Charge{charge(meter.Give, nil), charge(meter.Owe, nil)}
}

// needlessExcess is the part of a window's credit and overage that its allowance has room for.
func (p *picture) needlessExcess() int64 {
	home := &p.parts[p.home].told
	spent := home.Credit
	for id := range p.parts {
		spent += p.parts[id].told.InUse
	}
	return home.Credit + home.Over - max(spent-p.whole.Size, 0)
}
