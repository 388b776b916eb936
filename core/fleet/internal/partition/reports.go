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
	// Doubt tells then whether the call that failed with err was applied, once that is known.
	Doubt            func(err error, key store.Key, then func(applied bool))
	Clock, StoreTime func() int64
}

func (s *Stage) settleLater(t *trip) {
	r, marker := s.Reports, t.stop.Charges[0]
	call, unsure := errors.AsType[*store.Unsure](t.stop.Err)
	if !unsure || call.Applied == nil {
		return
	}
	sent := r.StoreTime() - (r.Clock() - t.stop.Began)
	setTheMarker := func(ctx context.Context) (bool, error) {
		if applied, err := call.Applied(ctx); !applied || err != nil {
			return false, err
		}
		look := &store.Group{Peek: true, Began: r.Clock(), Charges: []store.Charge{marker}}
		s.Next.Apply(ctx, []*store.Group{look})
		return look.Charges[0].State.At >= sent-clockError, look.Err // an older one is an earlier try's
	}
	// The rest goes behind a marker of its own, since several tries may be in this doubt.
	second := marker
	second.Key[len(second.Key)-1]++
	second.Fallback = store.Fallback{Mode: store.Local, Factor: 1}
	rest := []store.Charge{second}
	for i := 1; i < len(t.legs); i++ {
		rest = append(rest, t.legs[i].Charges...)
	}
	r.Doubt(&store.Unsure{Err: call.Err, Applied: setTheMarker}, marker.Key, func(set bool) {
		if set {
			s.settleRest(rest)
		}
	})
}

// settleRest tries again until the store or a share has taken it: no caller is left to do that.
func (s *Stage) settleRest(rest []store.Charge) {
	g := &store.Group{Began: s.Reports.Clock(), Charges: slices.Clone(rest)}
	if s.Apply(context.Background(), []*store.Group{g}); g.Err != nil {
		due := &store.Unsure{Err: g.Err, Applied: func(context.Context) (bool, error) { return true, nil }}
		s.Reports.Doubt(due, rest[0].Key, func(bool) { s.settleRest(rest) })
	}
}
