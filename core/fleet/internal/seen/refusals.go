package seen

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// freshFor is how long after a refusal the state that came with it may refuse others.
const freshFor = 250 * meter.Millisecond

// refusals says which keys the store has just refused.
type refusals struct {
	// quietFrom is when the last refusal is sure to be stale. From then on, checks are
	// spared the cache misses of looking.
	quietFrom atomic.Int64
	places    [1 << 14]place // one for each key; a collision only costs a round trip
}

type place struct {
	sync.Mutex
	refusal
	changed int64 // when this instance last gave something back here
}

// refusal is one that the store made at storeNow, some moment between asked and heard.
type refusal struct {
	key                                store.Key
	storeNow, asked, heard, exactUntil int64
}

func (r *refusals) placeOf(key store.Key) *place {
	return &r.places[int(binary.LittleEndian.Uint16(key[1:]))%len(r.places)]
}

// noteReply keeps the refusals up to date, and reports whether the charge's State is surely the latest.
func (t *Table) noteReply(g *store.Group, c *store.Charge) (latest bool) {
	if c.Op.LacksLimit() && c.Op != meter.Exchange || c.Spends() && (g.Err != nil || g.Admitted && c.ExactUntil == 0) {
		return false
	}
	p, now := t.placeOf(c.Key), t.clock()
	p.Lock()
	defer p.Unlock()
	switch {
	case !c.Spends(): // a reply that is still on its way may show the counter before this change
		p.key, p.changed = store.Key{}, now
	case g.Began <= p.changed, p.key == c.Key && g.Now < p.storeNow && g.Began < p.heard:
		return false
	default:
		p.refusal = refusal{c.Key, g.Now, g.Began, max(now, g.Began), c.ExactUntil}
		if !g.Admitted && t.quietFrom.Load() < g.Began+freshFor {
			t.quietFrom.Store(g.Began + 2*freshFor) // well ahead, so that it is seldom written
		}
	}
	return true
}

// Stage refuses what the table proves would be refused, and passes the rest on. It runs
// the kernels on the state, and keeps no verdict: so a refused cost of 800 does not block a
// cost of 1, and a changed rule applies at once. Only a refund, reset or credit made elsewhere can
// make it too strict, and then for no longer than freshFor.
type Stage struct {
	Table *Table
	Next  store.Store
}

// Apply implements store.Store.
func (s *Stage) Apply(ctx context.Context, groups []*store.Group) {
	if len(groups) > 1 {
		groups = slices.DeleteFunc(slices.Clone(groups), s.Table.refuse)
	} else if s.Table.refuse(groups[0]) {
		return
	}
	if len(groups) > 0 {
		s.Next.Apply(ctx, groups)
	}
}

// refuse answers the group if one of its keys was just refused, and would be again. One is
// enough, or a refused address could cost a call for each account name that it makes up.
func (t *Table) refuse(g *store.Group) (refused bool) {
	if g.Peek || g.Began >= t.quietFrom.Load() {
		return false
	}
	stale := make([]*store.Charge, 0, 8)
	for i := range g.Charges {
		c := &g.Charges[i]
		p := t.placeOf(c.Key)
		p.Lock()
		last := p.refusal
		p.Unlock()
		switch age := g.Began - last.asked; {
		case !c.Spends():
			return false
		case last.key != c.Key || age >= freshFor || age < -freshFor:
			stale = append(stale, c)
		case !t.judge(g, c, last):
			return false
		default:
			refused = refused || c.Outcome.Verdict != meter.Fits && !c.Shadow
		}
	}
	if !refused {
		return false
	}
	for _, c := range stale {
		state, mark := t.states.Read(c.Key, g.Now), t.mark(c, g.Now)
		if c.Outcome = state.JudgeFair(&c.Charge, mark, g.Now); c.Outcome.Verdict != meter.Fits && !c.Shadow {
			return false // its wait may be the longer one, or be over
		}
		state.DescribeFair(&c.Charge, &c.Outcome, mark, g.Now)
	}
	g.Admitted, g.Degraded, g.Err = false, false, nil
	return true
}

// judge gives the charge its outcome, and reports whether that is exact.
func (t *Table) judge(g *store.Group, c *store.Charge, last refusal) (exact bool) {
	// Counting from when we asked runs ahead of the store's clock, so nothing that
	// would fit is refused. The wait gets that lead added, so that it is enough.
	g.Now = last.storeNow + max(g.Began-last.asked, 0)
	state, mark := t.states.Read(c.Key, g.Now), t.mark(c, g.Now)
	c.Outcome = state.JudgeFair(&c.Charge, mark, g.Now)
	exact = last.exactUntil == 0 || g.Now+c.Outcome.Wait < last.exactUntil
	state.DescribeFair(&c.Charge, &c.Outcome, mark, g.Now)
	if c.Outcome.Verdict != meter.Fits && c.Outcome.Verdict != meter.Never {
		c.Outcome.Wait += last.heard - last.asked
		c.Outcome.Reset += last.heard - last.asked
	}
	return exact
}
