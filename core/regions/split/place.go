package split

import (
	"encoding/binary"
	"math/big"
	"math/bits"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/store"
)

const (
	// leastShare is the smallest base worth having. Below it, most checks would have to gather.
	leastShare = 10
	// leastSpan is the shortest window or refill time that is split. A share must last a few round trips.
	leastSpan = 400 * meter.Millisecond
)

// set holds regions by their IDs.
type set uint32

func only(id int) set         { return 1 << id }
func (s set) has(id int) bool { return id >= 0 && s&only(id) != 0 }
func (s set) count() int      { return bits.OnesCount32(uint32(s)) }

func (s set) all(yield func(int) bool) {
	for s != 0 && yield(bits.TrailingZeros32(uint32(s))) {
		s &= s - 1
	}
}

// place says where a counter is kept at one moment.
type place struct {
	view     *regions.View
	key      store.Key
	whole    *meter.Limit
	home     int
	active   set
	former   set     // retired, and may still hold or have borrowed a part
	released set     // retired, and their shares given to the others
	layout   *layout // nil if it is whole
	lasting  bool    // the regions tell each other their counts
	// forfeitUntil is when what a retired home may have admitted stops counting, if that is ahead.
	forfeitUntil int64
}

func (s *Store) placeOf(v *regions.View, c *store.Charge, now int64) place {
	l := c.Limit
	if c.Wider { // the shares are those of the rule's own size
		l = new(*l)
		l.Size--
	}
	p := place{view: v, key: c.Key, whole: l, home: homeOf(v, c.Key, meter.Forever)}
	var retired bool
	for id, m := range v.Members {
		if retired = retired || m.Retired != 0; m.Retired == 0 && m.Joined <= now {
			p.active |= only(id)
		} else if m.Released != 0 {
			p.released |= only(id)
		}
	}
	if p.active |= only(p.home); c.Scope == store.EachRegion || c.Fallback.Whole || c.Rule == store.Tickets {
		return p
	}
	// A window belongs to the members at its start. A bucket's base stays with a retired member until its loans have ended.
	span, wary := spanOf(l), false
	joinedBy, retiredBy := now, now-baseOutlasts(span)
	if l.IsFixedWindow() {
		joinedBy = startOf(l, now)
		retiredBy = joinedBy
	}
	var holders set
	for id, m := range v.Members {
		if m.Retired != 0 && m.Retired > retiredBy {
			p.former |= only(id)
		}
		if m.Joined <= joinedBy && (m.Retired == 0 || p.former.has(id)) {
			holders |= only(id)
			wary = wary || l.Kernel == meter.BucketKernel && m.Joined != 0 && now < m.Joined+span
		}
	}
	lasting := c.Fallback.Quota || l.Lasting()
	large := l.Size >= leastShare*int64(max(holders.count(), 2)) && span >= leastSpan && (l.IsFixedWindow() || span <= meter.MaxPeriod)
	quota := lasting && l.IsFixedWindow() && l.Size > 0 // however small: only shares hold in a cut
	switch {
	case c.Scope == store.Shared && (large || quota) && (holders|p.active|p.former).count() > 1:
		p.layout = s.layouts.of(l, holders, wary)
	case !retired || !lasting:
	case l.IsFixedWindow(): // all of it is the former home's share
		if former := homeOf(v, c.Key, joinedBy); former != p.home && l.Size > 0 {
			p.layout = s.layouts.of(l, only(former), false)
		}
	default:
		for former := homeOf(v, c.Key, now-span); former != p.home; former = homeOf(v, c.Key, v.Members[former].Retired) {
			if !p.released.has(former) {
				p.forfeitUntil = v.Members[former].Retired + span
			}
		}
	}
	if p.layout == nil {
		p.whole = c.Limit
	}
	p.lasting = lasting && (p.layout != nil || l.IsFixedWindow())
	return p
}

// homeOf picks among the founders that were not retired by then, or else the longest-serving
// member. So a region that joins moves no key, and one that is retired only its own.
func homeOf(v *regions.View, key store.Key, at int64) (home int) {
	home, best := -1, uint64(0)
	for id, m := range v.Members {
		if m.Retired != 0 && m.Retired <= at {
			continue
		}
		if score := mix(hashOf(key) + uint64(id)); home < 0 || m.Joined == 0 && score > best {
			home, best = id, score
		}
	}
	return max(home, 0)
}

// hashOf and mix are part of the stored format: they say where each counter is.
func hashOf(key store.Key) uint64 { return mix(binary.LittleEndian.Uint64(key[2:])) }

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// spanOf is how long a charge can count: a bucket's refill time, rounded up, or a ledger's window.
func spanOf(l *meter.Limit) int64 {
	if l.Kernel == meter.LedgerKernel {
		return l.Step + l.Tail + l.Edges[2] - l.Edges[1]
	} else if l.Count == 0 {
		return meter.Horizon
	}
	if hi, lo := bits.Mul64(uint64(l.Size), uint64(l.Period)); hi == 0 && lo < 1<<62 {
		return min((int64(lo)+l.Count-1)/l.Count, meter.Horizon)
	}
	span := new(big.Int).Mul(big.NewInt(l.Size), big.NewInt(l.Period))
	if span.Div(span.Add(span, big.NewInt(l.Count-1)), big.NewInt(l.Count)); !span.IsInt64() {
		return meter.Horizon
	}
	return min(span.Int64(), meter.Horizon)
}

// startOf is when the window began, or a time before that if its day of renewal is only a guess.
func startOf(l *meter.Limit, now int64) int64 {
	switch {
	case l.Step > 0:
		return now - now%l.Step
	case l.Edges[0] == 0:
		return now - spanOf(l) - 3*meter.Day
	}
	return l.Edges[0]
}

// limit is the one to charge in that region.
func (p *place) limit(id int) *meter.Limit {
	y := p.layout
	if y == nil {
		return p.whole
	} else if !y.holders.has(id) {
		return &y.none
	}
	n := uint64(y.holders.count())
	if rank := (uint64((y.holders & (only(id) - 1)).count()) + hashOf(p.key)%n) % n; int64(rank) < y.whole.Size%int64(n) {
		return &y.high
	}
	return &y.low
}

// members are the regions that hold a part of the counter, or may.
func (p *place) members() set {
	if p.layout == nil {
		return p.active
	}
	return p.active | p.former | p.layout.holders
}

// nearest is this instance's region or else the key's home or any other, but none of those. It is -1 if there is none.
func (p *place) nearest(not set) int {
	left := p.active &^ not
	if left.has(p.view.Here) {
		return p.view.Here
	} else if left.has(p.home) {
		return p.home
	}
	for id := range left.all {
		return id
	}
	return -1
}

// layout is a limit in even bases. What does not divide goes to regions that the key picks.
type layout struct {
	whole           meter.Limit
	holders         set
	none, low, high meter.Limit
}

// layouts keeps the recent ones, so that the charges of a call share their limits as they do with one store.
type layouts [1024]atomic.Pointer[layout]

func (ys *layouts) of(l *meter.Limit, holders set, wary bool) *layout {
	terms := mix(uint64(l.Size)<<regions.MaxMembers ^ uint64(holders) ^ mix(uint64(l.Size)))
	slot := &ys[mix(terms+uint64(l.Count+3*l.Period+5*l.Step+7*l.Edges[1]+l.Retain))%uint64(len(ys))]
	if y := slot.Load(); y != nil && y.whole == *l && y.holders == holders && y.none.Share.Wary == wary {
		return y
	}
	part := func(size int64) meter.Limit {
		part := *l
		part.Size, part.Share = size, meter.Share{Whole: l.Size, Terms: int64(terms>>16 | 2), Wary: wary}
		if l.Kernel == meter.BucketKernel {
			part.Count, part.Period = max(size, 1), spanOf(l)
		}
		return part
	}
	low := l.Size / int64(max(holders.count(), 1))
	y := &layout{*l, holders, part(0), part(low), part(low + 1)}
	slot.Store(y)
	return y
}
