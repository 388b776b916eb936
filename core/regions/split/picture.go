package split

import (
	"cmp"
	"slices"
	"sort"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// picture is one counter in all regions, as their replies showed it. Once others can see it, it is not changed.
type picture struct {
	place
	began, heard int64 // on this instance's clock
	now          int64 // the latest of the stores' clocks
	parts        []part
	answered     set
	failed       set
	loans        []meter.Loan
}

// part is one region's counter. Of one that has not answered, it has only what the others were told.
type part struct {
	state meter.State
	told  meter.Told
	err   error
}

func (s *Store) newPicture(p place) *picture {
	now := s.options.Clock()
	return &picture{place: p, began: now, heard: now, parts: make([]part, len(p.view.Members))}
}

// learn takes in a region's answer.
func (p *picture) learn(id int, g *store.Group) {
	if p.parts[id].err = g.Err; g.Err != nil {
		p.answered, p.failed = p.answered&^only(id), p.failed|only(id)
		return
	}
	state := g.Charges[0].State
	p.answered, p.now = p.answered|only(id), max(p.now, g.Now)
	p.parts[id].state, p.parts[id].told = state, toldOf(id, &state, p.limit(id), g.Now)
	if state.Shares == nil {
		return
	}
	for _, n := range state.Shares.Loans {
		p.loans = meter.MergeLoan(p.loans, n)
	}
	for _, t := range state.Shares.Told {
		if peer := int(t.Peer); peer < len(p.parts) && !p.answered.has(peer) && t.End > g.Now && t.At > p.parts[peer].told.At {
			p.parts[peer].told = t
		}
	}
}

func toldOf(id int, s *meter.State, l *meter.Limit, now int64) meter.Told {
	t := meter.Told{Peer: uint8(id), At: now, InUse: s.Used(l)}
	if l.Kernel == meter.BucketKernel {
		t.End = s.WholeAt(new(s.Held(l, now)))
		t.Keep = max(t.End, now+l.Period)
		return t
	}
	t.End = l.Expiry(now)
	if b := s.Billing; b != nil {
		t.Balance = b.Balance(now) - b.Overdrawn
		if i := slices.IndexFunc(b.Windows, func(w meter.Window) bool { return w.End == t.End }); i >= 0 {
			w := &b.Windows[i]
			t.Keep, t.Born, t.Changed, t.Used, t.Credit, t.Over, t.Size = w.Kept, w.Born, w.Changed, w.Used, w.Credit, w.Over, w.Size
		}
	}
	t.Keep = max(t.Keep, t.End)
	return t
}

// usage is what a check on the counter would show as used.
func usage(t *meter.Told) int64 { return max(t.InUse, t.Used) }

// share is what the region holds once it has heard of all loans. It is negative if it has lent more than a lowered limit leaves it.
func (p *picture) share(id int) int64 {
	l := p.limit(id)
	size := l.Size
	for i := range p.loans {
		if n := &p.loans[i]; int(n.Owner) == id && p.now < n.Until {
			size -= n.Out()
		} else if int(n.Borrower) == id && p.now < n.UsableUntil(l) {
			size += n.Out()
		}
	}
	return size
}

func (p *picture) roomAt(id int) int64 { return p.share(id) - p.parts[id].told.InUse }

// room is what the regions that answered can put together.
func (p *picture) room() (room int64) {
	for id := range p.answered.all {
		room += p.roomAt(id)
	}
	for i := range p.loans { // one that has run out for its borrower can be renewed or given back
		if n := &p.loans[i]; p.answered.has(int(n.Owner)) && p.answered.has(int(n.Borrower)) && p.now < n.Until && p.now >= n.UsableUntil(&p.layout.none) {
			room += n.Out()
		}
	}
	return room
}

// roomIn is the most that those regions can have left.
func (p *picture) roomIn(regions set) (room int64) {
	for id := range regions.all {
		if p.answered.has(id) || p.whole.IsFixedWindow() {
			room += max(p.roomAt(id), 0)
		} else {
			room += max(p.share(id), 0)
		}
	}
	return room
}

// lost are the regions that should have answered.
func (p *picture) lost() set { return p.active &^ p.answered }

func (p *picture) balance() int64 { return max(p.parts[p.home].told.Balance, 0) }

// debtor returns a region that has spent more than it holds while another has room, or -1.
func (p *picture) debtor() int {
	if p.layout == nil || p.roomIn(p.answered) == 0 {
		return -1
	}
	debtor := -1
	for id := range p.members().all {
		owes := p.roomAt(id) < 0 && (p.answered.has(id) || p.whole.IsFixedWindow())
		if owes && (debtor < 0 || p.parts[id].state.Overdraws(p.limit(id), p.now)) { // other debts have been priced already
			debtor = id
		}
	}
	return debtor
}

// freed is what a region's bucket refills in that time after the picture. If it may lend its
// unspent units meanwhile, it earns only by the rest.
func (p *picture) freed(id int, span int64, mayLend bool) int64 {
	if p.whole.Kernel != meter.BucketKernel {
		return 0
	}
	then, told := p.parts[id].state, &p.parts[id].told
	l := then.Held(p.limit(id), told.At)
	if mayLend {
		l.Count = max(min(l.Count, then.Spent), 1)
	}
	then.Advance(&l, told.At+span)
	return told.InUse - then.Spent
}

// flux is what a bucket earns in about a round trip. A busy region is about to spend so much, and
// others that chased it would only keep it in transit.
func (p *place) flux() int64 {
	const roundTrip = 100 * meter.Millisecond
	if p.whole.Kernel != meter.BucketKernel {
		return 0
	}
	return int64(float64(p.whole.Size) * float64(roundTrip) / float64(p.layout.none.Period))
}

// roomFor is what a check in that region can count on, that long after the picture.
func (p *picture) roomFor(near int, span int64, mayLend bool) int64 {
	room := p.room()
	if p.whole.Kernel != meter.BucketKernel {
		return room
	}
	for id := range p.answered.all {
		freed := p.freed(id, span, mayLend)
		if room += freed; id != near {
			kept := min(p.parts[id].told.InUse-freed, p.flux())
			if !mayLend { // otherwise it may have borrowed that much by then
				kept = min(kept, max(p.roomAt(id)+freed, 0))
			}
			room -= kept
		}
	}
	return room
}

// wait is how long after the picture a check in that region will find so much room, if nothing is charged.
func (p *picture) wait(near int, need int64) int64 {
	if p.whole.IsFixedWindow() {
		return p.whole.Expiry(p.now) - p.now
	}
	const step = meter.Millisecond
	longest := p.layout.none.Period
	for id := range p.answered.all {
		longest = max(longest, p.parts[id].told.End-p.parts[id].told.At)
	}
	return step * int64(sort.Search(int(longest/step)+1, func(steps int) bool { return p.roomFor(near, int64(steps)*step, true) >= need }))
}

// outcome describes the whole limit.
func (p *picture) outcome() (o meter.Outcome) {
	var inUse int64
	o.Credit = p.parts[p.home].told.Balance // a former home's is lost
	for id := range p.parts {
		t := &p.parts[id].told
		o.Used, inUse = o.Used+usage(t), inUse+t.InUse
		if o.Billed = o.Billed || p.parts[id].state.Billing != nil; usage(t) > 0 {
			o.Reset = max(o.Reset, t.End-p.now)
		}
	}
	if o.Remaining = p.whole.Size - inUse; p.layout != nil {
		o.Remaining = min(o.Remaining, p.room()+p.roomIn(p.lost()))
	}
	o.Remaining = max(o.Remaining, 0) + max(o.Credit, 0)
	return o
}

// widen turns the outcome of a charge in one region into the whole limit's, as far as that region has been told.
func (p *place) widen(c *store.Charge, id int, now int64) {
	o, state := &c.Outcome, &c.State
	if o.Window != nil {
		o.Window.Born += int64(id)
	}
	if !c.Seen() || p.layout == nil && state.Shares == nil {
		return
	}
	credit := max(o.Credit, 0)
	here, inUse := max(o.Remaining-credit, 0), state.Used(p.whole)
	if here > 0 { // the state may show later charges of the same call
		inUse = state.Held(c.Limit, now).Size - c.Kept() - here
	}
	var forfeited int64
	for id := range p.forfeited().all {
		forfeited += p.limit(id).Size
	}
	for _, t := range cmp.Or(state.Shares, &meter.Shares{}).Told {
		if w := o.Window; w != nil && w.End == t.End {
			w.Used, w.Credit, w.Over, w.InUse = w.Used+t.Used, w.Credit+t.Credit, w.Over+t.Over, w.InUse+t.InUse
		}
		if t.End <= now {
			continue
		} else if p.whole.Kernel == meter.BucketKernel && t.At < now { // it has been refilling since
			t.InUse -= int64(float64(t.InUse) * float64(now-t.At) / float64(t.End-t.At))
		}
		if inUse, o.Used = inUse+t.InUse, o.Used+usage(&t); int(t.Peer) == p.home {
			o.Credit, o.Billed = o.Credit+t.Balance, o.Billed || t.Balance != 0
		}
		if usage(&t) > 0 {
			o.Reset = max(o.Reset, t.End-now)
		}
		if p.forfeited().has(int(t.Peer)) {
			forfeited -= t.InUse
		}
	}
	if p.layout != nil {
		left := p.whole.Size - inUse
		o.Remaining = max(left-max(forfeited, 0), min(left, here), 0) + max(o.Credit, 0)
	}
}
