package limiter

import (
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	noticeLife = meter.Second // so an instance that dies keeps slots idle no longer
	renewEvery = noticeLife / 4
	// Arrivals closer than this count as a tie, which saves a slot the wait for another instance's poll.
	tie = 20 * meter.Millisecond
)

var noticeLimit = meter.Log(1, noticeLife)

// notice tells of one instance's waiters of one priority. It is the amount of a ledger entry.
type notice struct {
	priority  Priority
	waiters   int64
	since     int64 // when the first arrived, on the clock of the instance that holds the notice
	firstCost int64
	seen      int64 // when it was read
}

// The fields of the amount, from its lowest bit. It is a stored format. The cost is a
// power of two, rounded up, and comes last so that amounts are small enough to sum.
const (
	waitersBits, ageBits, priorityBits = 14, 20, 2
	ageUnit                            = 4 * meter.Millisecond
)

func (n notice) amount(now int64) int64 {
	age, doublings := min(max(now-n.since, 0)/ageUnit, 1<<ageBits-1), int64(bits.Len64(uint64(max(n.firstCost, 1)-1)))
	return ((doublings<<priorityBits|int64(n.priority-Low))<<ageBits|age)<<waitersBits | n.waiters
}

func readNotice(amount, posted, now int64) notice {
	field := func(width int) (value int64) {
		value, amount = amount&(1<<width-1), amount>>width
		return value
	}
	waiters, age, priority := field(waitersBits), field(ageBits), field(priorityBits)
	return notice{Low + Priority(priority), waiters, posted - age*ageUnit, 1 << min(amount, waitersBits), now}
}

type notices []notice

func (all notices) count() (waiters int64) {
	for _, n := range all {
		waiters += n.waiters
	}
	return waiters
}

// ahead estimates the slots that those before the waiter need. It takes a notice's waiters to have come evenly since its first.
func (all notices) ahead(w *slotWaiter) (slots int64) {
	for _, n := range all {
		if lead := w.began - n.since; n.priority > w.priority {
			slots += n.firstCost + n.waiters - 1
		} else if n.priority == w.priority && lead > tie {
			slots += n.firstCost + (n.waiters-1)*lead/max(n.seen-n.since, lead)
		}
	}
	return slots
}

// noticeBoard is one line's part in the ledger of notices.
type noticeBoard struct {
	key      store.Key
	rule     string
	scope    store.Scope
	says     notices
	entries  []meter.Entry // that say so
	postedAt int64
}

// update returns the group that reads the ledger, and replaces the line's notices if they are out of date.
func (b *noticeBoard) update(own notices, now int64) *store.Group {
	g := &store.Group{Began: now}
	add := func(limit *meter.Limit, op meter.Op, amount, entry int64) {
		c := gate(b.key, limit, b.rule, b.scope)
		c.Op, c.Cost, c.Entry = op, amount, entry
		g.Charges = append(g.Charges, c)
	}
	if age := now - b.postedAt; !slices.Equal(own, b.says) || age >= renewEvery || age < 0 {
		for _, e := range b.entries {
			add(&noticeLimit, meter.Give, e.Amount, e.Expiry)
		}
		apart := rand.Int64N(meter.Millisecond) // entries with one expiry would be added up
		for i, n := range own {
			add(new(meter.Log(1, noticeLife+apart+int64(i))), meter.Owe, n.amount(now), 0)
		}
		b.says, b.entries, b.postedAt = own, nil, now
	}
	if g.Peek = len(g.Charges) == 0; g.Peek {
		add(&noticeLimit, meter.Take, 0, 0)
	}
	return g
}

// read takes in the answer to that group, and returns the other instances' notices. Every delay and
// rounding makes their waiters look younger, so no two instances each wait for the other.
func (b *noticeBoard) read(g *store.Group, now int64) (others notices) {
	for _, c := range g.Charges {
		if c.Op == meter.Owe && g.Err == nil {
			b.entries = append(b.entries, meter.Entry{Expiry: c.Outcome.Entry, Amount: c.Cost})
		}
	}
	if g.Err != nil || g.Degraded {
		return nil
	}
	for _, e := range g.Charges[len(g.Charges)-1].State.Entries {
		if e.Expiry > g.Now && !slices.ContainsFunc(b.entries, func(own meter.Entry) bool { return own.Expiry == e.Expiry }) {
			others = append(others, readNotice(e.Amount, e.Expiry-noticeLife-g.Now+now, now))
		}
	}
	return others
}
