package partition

import (
	"context"
	"errors"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// clockError is how far this instance's idea of the store's clock may run ahead.
const clockError = 50 * meter.Millisecond

// Reports is what it takes to complete a report whose marker was sent and not answered. If
// the store set the marker all the same, a retry is a duplicate, and the rest is ours to settle.
type Reports struct {
	// Doubt tells then what became of the group that failed with err, once that is known.
	Doubt            func(err error, key store.Key, then func(store.Inquiry))
	Clock, StoreTime func() int64
}

func (s *Stage) settleLater(t *trip) {
	r, marker := s.Reports, t.stop.Charges[0]
	call, unsure := errors.AsType[*store.Unsure](t.stop.Err)
	if !unsure || call.Ask == nil {
		return
	}
	sent := r.StoreTime() - (r.Clock() - t.stop.Began)
	askOfMarker := func(ctx context.Context) (store.Inquiry, error) {
		answer, err := call.Ask(ctx)
		if err != nil || answer.Fate != store.Untold {
			return answer, err
		}
		look := &store.Group{Peek: true, Began: r.Clock(), Charges: []store.Charge{marker}}
		if s.Next.Apply(ctx, []*store.Group{look}); look.Charges[0].State.At >= sent-clockError { // an older one is an earlier try's
			answer.Fate = store.Applied
		}
		return answer, look.Err
	}
	// The rest goes behind a marker of its own, since several tries may be in this doubt.
	second := marker
	second.Key[len(second.Key)-1]++
	second.Fallback = store.Fallback{Mode: store.Local, Factor: 1}
	rest := []store.Charge{second}
	for i := 1; i < len(t.legs); i++ {
		rest = append(rest, t.legs[i].Charges...)
	}
	r.Doubt(&store.Unsure{Err: call.Err, Ask: askOfMarker}, marker.Key, func(i store.Inquiry) {
		if i.Fate == store.Applied {
			s.settleRest(rest)
		}
	})
}

// settleRest tries again until the store or a share has taken it: no caller is left to do that.
func (s *Stage) settleRest(rest []store.Charge) {
	g := &store.Group{Began: s.Reports.Clock(), Charges: slices.Clone(rest)}
	if s.Apply(context.Background(), []*store.Group{g}); g.Err != nil {
		due := &store.Unsure{Err: g.Err, Ask: func(context.Context) (store.Inquiry, error) { return store.Inquiry{}, nil }}
		s.Reports.Doubt(due, rest[0].Key, func(store.Inquiry) { s.settleRest(rest) })
	}
}
