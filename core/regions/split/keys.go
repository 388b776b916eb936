package split

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/store"
)

const (
	// freshFor is how long a picture may refuse checks, and how long a key that borrowed in vain waits to try again.
	freshFor = 250 * meter.Millisecond
	// loansFor is how long a picture is kept for the loans that it shows.
	loansFor  = 2 * meter.Second
	maxFlying = 4096
)

// keys is what this instance remembers of the shares that it has used lately.
type keys struct {
	most   int // in each shard; past it, nothing is done in the background for further keys
	shards [64]keyShard
}

type keyShard struct {
	sync.Mutex
	shares map[shareID]*share
}

type shareID struct {
	key    store.Key
	region uint8
}

// share is one region's part of a counter.
type share struct {
	place
	last       *picture
	flight     *flight
	wanted     int64 // by the checks that wait
	quietUntil int64
	untold     bool
	awaited    set      // the regions that could not be told
	refunded   [2]int64 // since the last telling, and in the time before it
}

// flight is an exchange under way.
type flight struct {
	done    chan struct{}
	picture *picture
}

func (k *keys) init(most int) {
	k.most = max(most/len(k.shards), 16)
	for i := range k.shards {
		k.shards[i].shares = map[shareID]*share{}
	}
}

// lock returns the share, which is nil if it is new and there is no room for it. The caller unlocks the shard.
func (k *keys) lock(p *place, region int, needed bool) (*share, *keyShard) {
	shard, id := &k.shards[int(p.key[1])%len(k.shards)], shareID{p.key, uint8(region)}
	shard.Lock()
	sh := shard.shares[id]
	if sh == nil && (needed || len(shard.shares) < k.most) {
		sh = &share{}
		shard.shares[id] = sh
	}
	if sh != nil {
		sh.place = *p
	}
	return sh, shard
}

// recall returns the picture that may still answer for the key, or nil.
func (s *Store) recall(p *place, region int) *picture {
	sh, shard := s.keys.lock(p, region, false)
	defer shard.Unlock()
	if sh == nil || sh.last == nil || sh.last.layout.none != p.layout.none || sh.last.view != p.view || sh.last.life(s.options.Clock()) <= 0 {
		return nil
	}
	return sh.last
}

// remember lets the picture answer for the region's next checks.
func (s *Store) remember(p *picture, region int) {
	sh, shard := s.keys.lock(&p.place, region, false)
	defer shard.Unlock()
	if sh != nil && (sh.last == nil || sh.last.heard <= p.heard) {
		sh.last = p
	}
}

// life is how much longer the picture may refuse checks.
func (p *picture) life(now int64) int64 {
	life := p.heard + freshFor - now
	if p.whole.IsFixedWindow() {
		life = min(life, p.began+p.wait(-1, 0)-now)
	}
	if now < p.began { // the clock was set back
		return 0
	}
	return life
}

// forget drops the pictures of a counter that has been given room.
func (s *Store) forget(p *place) {
	for id := range p.active.all {
		sh, shard := s.keys.lock(p, id, false)
		if sh != nil {
			sh.last = nil
		}
		shard.Unlock()
	}
}

// borrow waits for an exchange that brings the target what this instance's checks need.
func (s *Store) borrow(ctx context.Context, p *place, target int, need int64, insist bool) *picture {
	sh, shard := s.keys.lock(p, target, true)
	sh.wanted += need
	f := sh.flight
	if f == nil {
		f = &flight{done: make(chan struct{})}
		sh.flight = f
		shard.Unlock()
		s.fly(context.WithoutCancel(ctx), move{target: target, ahead: true}, *p, insist)
	} else {
		shard.Unlock()
		<-f.done
	}
	shard.Lock()
	defer shard.Unlock()
	sh.wanted -= need
	return f.picture
}

// fly runs the flight that the caller has put on the share.
func (s *Store) fly(ctx context.Context, asked move, p place, insist bool) {
	m, target := &asked, asked.target
	m.picture, m.lend = s.newPicture(p), true
	s.readTargets(ctx, m)
	sh, shard := s.keys.lock(&p, target, true)
	if sh.last != nil {
		for _, n := range sh.last.loans {
			m.loans = meter.MergeLoan(m.loans, n)
		}
	}
	wanted := min(sh.wanted, p.whole.Size)
	shard.Unlock()

	before := m.share(target)
	if m.answered.has(target) {
		// A region with a small share takes from busy ones too, or a flood elsewhere would shut it out.
		if m.need = max(wanted-m.roomAt(target), 0); !insist && 2*before >= p.layout.low.Size {
			m.keep = p.flux()
		}
		if s.exchange(ctx, m); m.inherit() {
			m.need = max(wanted-m.roomAt(target), 0)
			s.exchange(ctx, m)
		}
		if m.answered.has(target) && m.parts[target].state.Unsettled(p.limit(target), m.now) {
			s.settle(ctx, m)
		}
	}

	shard.Lock()
	defer shard.Unlock()
	f := sh.flight
	if f.picture, sh.flight = m.picture, nil; m.answered.has(target) {
		sh.last = m.picture
	}
	if m.share(target) <= before {
		sh.quietUntil = m.heard + freshFor
	}
	for id := range m.answered.all {
		sh.untold = sh.untold || m.lacksLoans(id)
	}
	close(f.done)
}

// charged does in the background what a change to a region's counter calls for.
func (s *Store) charged(p *place, region int, c *store.Charge, now int64) {
	low, ending := false, false
	if p.layout != nil && c.Spends() && c.Seen() {
		low, ending = p.runsLow(region, c, now)
	}
	if !low && !ending && !p.lasting {
		return
	}
	sh, shard := s.keys.lock(p, region, false)
	defer shard.Unlock()
	if sh == nil {
		return
	}
	if sh.untold = sh.untold || p.lasting; p.makesRoom(c, region) {
		sh.refunded[0] += c.Cost
	}
	if (low || ending) && sh.flight == nil && s.options.Clock() >= sh.quietUntil && s.flying.Load() < maxFlying {
		sh.flight = &flight{done: make(chan struct{})}
		s.flying.Add(1)
		go func(p place) {
			defer s.flying.Add(-1)
			s.fly(context.Background(), move{target: region, ahead: low}, p, false)
		}(*p)
	}
}

// runsLow reports whether a bucket's share is under half, or a window's is under half of an even
// part of what is left. It also reports whether a loan is to be renewed.
func (p *place) runsLow(region int, c *store.Charge, now int64) (low, ending bool) {
	l := p.limit(region)
	size := c.State.Held(l, now).Size
	room := size - c.State.Used(l)
	if l.IsFixedWindow() {
		left := c.Outcome.Remaining - max(c.Outcome.Credit, 0)
		return left > max(room, 0) && (room < c.Cost || 2*int64(p.active.count())*room < left), false
	}
	if sh := c.State.Shares; sh != nil {
		ending = slices.ContainsFunc(sh.Loans, func(n meter.Loan) bool {
			return int(n.Borrower) == region && n.Out() > 0 && now < n.Until && n.UsableUntil(l)-now < (l.Period+meter.LoanSpan)/2
		})
	}
	return 2*room < size || room < c.Cost, ending
}

// tell exchanges the counts of the keys that have changed, and forgets those that have been left alone.
func (s *Store) tell(ctx context.Context) {
	v, now, piece := s.options.View(), s.options.Clock(), 256
	var away set
	for id, r := range v.Regions {
		if r == nil && v.Members[id].Retired == 0 || r != nil && r.Fleet.Outage() != nil {
			away |= only(id)
		}
		if r != nil && r.Backend.Traits().Races { // each key is a call of its own
			piece = 8
		}
	}
	var due []*move
	for i := range s.keys.shards {
		shard := &s.keys.shards[i]
		shard.Lock()
		for id, sh := range shard.shares {
			if sh.last != nil && now-sh.last.heard > loansFor {
				sh.last = nil
			}
			switch {
			case sh.untold || sh.awaited&^away != 0 || sh.refunded[1] > 0:
				m := &move{picture: s.newPicture(sh.under(v)), target: int(id.region), refunded: sh.refunded[0] + sh.refunded[1]}
				sh.refunded = [2]int64{0, sh.refunded[0]}
				if sh.last != nil {
					m.loans = slices.Clone(sh.last.loans)
				}
				sh.untold, sh.awaited, due = false, 0, append(due, m)
			case sh.awaited == 0 && sh.last == nil && sh.flight == nil && sh.wanted == 0:
				delete(shard.shares, id)
			}
		}
		shard.Unlock()
	}
	var pieces errgroup.Group
	pieces.SetLimit(8)
	for moves := range slices.Chunk(due, piece) {
		pieces.Go(func() error {
			s.tellOf(ctx, moves)
			return nil
		})
	}
	_ = pieces.Wait() // none fails
}

// under leaves out the regions that have been retired since.
func (p place) under(v *regions.View) place {
	for id, m := range v.Members {
		if m.Retired != 0 {
			p.active, p.former = p.active&^only(id), p.former|p.active&only(id)
		}
	}
	p.view = v
	return p
}

func (s *Store) tellOf(ctx context.Context, moves []*move) {
	if ctx.Err() == nil {
		s.readTargets(ctx, moves...)
	}
	if read := slices.DeleteFunc(slices.Clone(moves), func(m *move) bool { return !m.answered.has(m.target) }); len(read) > 0 {
		s.exchange(ctx, read...)
		pictures := make([]*picture, len(read))
		for i, m := range read {
			m.inherit()
			pictures[i] = m.picture
		}
		s.cover(ctx, pictures...)
		s.priceOverdrafts(ctx, read)
		s.repriceRefunded(ctx, read)
	}
	for _, m := range moves {
		if lost := m.lost(); lost != 0 && m.lasting && m.active.has(m.target) {
			if lost.has(m.target) {
				lost = only(m.target)
			}
			sh, shard := s.keys.lock(&m.place, m.target, true)
			sh.awaited, sh.refunded = sh.awaited|lost, [2]int64{sh.refunded[0] + m.refunded, 0}
			shard.Unlock()
		}
	}
}
