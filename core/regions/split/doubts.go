package split

import (
	"context"
	"slices"
	"sync"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// clockMargin is how far a store's clock may be behind this instance's.
const clockMargin = meter.Second

// doubts are the Takes that a store ran without answering, and that were then decided without it.
type doubts struct {
	mu   sync.Mutex
	list []doubt
}

type doubt struct {
	place
	region int
	sent   int64
	take   store.Charge
}

// doubt watches a quota's Take that got no answer. A store tells only whether it ran the call, not
// what it decided. So one that shared its group, which another limit may have refused, stays spent.
func (t *trip) doubt(st *step, region int, g *store.Group) {
	r := st.view.Regions[region]
	if r == nil || g.Peek || len(g.Charges) > 1 || !st.lasting || !st.whole.IsFixedWindow() {
		return
	}
	s, d := t.Store, doubt{st.place, region, g.Began, g.Charges[0]}
	d.take.Fallback = st.Fallback
	r.Fleet.Doubt(g.Err, st.key, func(applied bool) {
		if applied {
			s.doubts.add(d)
		}
	})
}

func (ds *doubts) add(d doubt) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.list = append(ds.list, d)
}

// refundDoubles gives back the doubtful Takes that must have fitted: their share has had no more
// room since, and would take them even now. Refunding one that was refused would go over the limit.
func (s *Store) refundDoubles(ctx context.Context) {
	s.doubts.mu.Lock()
	list := s.doubts.list
	s.doubts.list = nil
	s.doubts.mu.Unlock()
	if len(list) == 0 {
		return
	}
	v := s.options.View()
	moves := make([]*move, len(list))
	for i, d := range list {
		moves[i] = &move{picture: s.newPicture(d.under(v)), target: d.region}
	}
	s.readTargets(ctx, moves...)
	refunds, now := calls{view: v}, s.options.Clock()
	for i, d := range list {
		m, take := moves[i], d.take
		state, end := m.parts[d.region].state, take.Limit.Expiry(d.sent)
		switch {
		case m.failed != 0:
			s.doubts.add(d)
		case m.answered == 0 || m.now >= end || grewSince(&state, d.sent-clockMargin):
		case state.Judge(&take.Charge, m.now).Verdict == meter.Fits:
			take.Outcome.Entry = end
			refunds.add(d.region, &store.Group{Began: now, Charges: []store.Charge{take.Undo()}})
			s.charged(&m.place, d.region, &store.Charge{}, m.now)
		}
	}
	refunds.send(ctx)
}

// grewSince reports whether a move or a credit has given the counter room after that time.
func grewSince(s *meter.State, then int64) bool {
	return s.Shares != nil && s.Shares.Grew > then ||
		s.Billing != nil && slices.ContainsFunc(s.Billing.Credits, func(c meter.Credit) bool { return c.Forget-meter.CreditMemory > then })
}
