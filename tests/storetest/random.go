package storetest

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// calls is the length of a random history. A store that pays a round trip for each
// key runs the Go kernels themselves, so short histories tell as much.
func (c client) calls() int {
	if c.optimistic() {
		return 4
	}
	return 16
}

func testAgainstModel(t *testing.T, subject Subject) {
	c := open(t, subject)
	rapid.Check(t, func(t *rapid.T) {
		h, ideal := newHistory(t, c.neighbours(3)), model{}
		h.simple = true // testQueues judges the rest
		for range c.calls() {
			h.wait()
			if k := h.counters[0]; h.chance(10) {
				resized := *k.limit
				resized.Size = h.count("new size")
				k.limit = &resized
			}
			groups := h.call()
			c.now.Store(h.now)
			c.apply(groups...)
			for _, got := range groups {
				want := unsent(got)
				ideal.run(want, h.now)
				if err := sameResults(nearTerm(got), nearTerm(want)); err != nil {
					t.Fatal(err)
				}
			}
			h.learn(groups)
		}
	})
}

// nearTerm cuts off waits of decades, where the kernels stop being exact.
func nearTerm(g *store.Group) *store.Group {
	for i := range g.Charges {
		o := &g.Charges[i].Outcome
		o.Wait, o.Reset = min(o.Wait, meter.Horizon/2), min(o.Reset, meter.Horizon/2)
	}
	return g
}

// testAgainstKernels also edits the rules and turns the clock back, where there
// is no ideal answer but every store must still give the same one.
func testAgainstKernels(t *testing.T, subject Subject) {
	c := open(t, subject)
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t, c.neighbours(3))
		play := c.besideKernels(subject, h)
		for range c.calls() {
			h.wait()
			if h.chance(10) {
				h.now -= h.number("step back", 0, meter.Day, 1, meter.Second)
			}
			if k := h.counters[0]; h.chance(5) {
				if k.limit = h.limit(k.limit.Kernel == meter.BucketKernel); h.chance(3) {
					k.limit.Edges[0] = 0
				}
			}
			play(h.call()...)
		}
	})
}

// testPlainTakes makes the calls that a store may have a shorter way for. A few others, edits
// and steps of the clock leave the states that such a way must hand on.
func testPlainTakes(t *testing.T, subject Subject) {
	c := open(t, subject)
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t, c.neighbours(3))
		play := c.besideKernels(subject, h)
		for range c.calls() {
			if h.wait(); h.chance(20) {
				h.now -= h.number("step back", 0, meter.Day, 1, meter.Second)
			}
			if k := h.counters[0]; h.chance(8) {
				k.limit = h.limit(k.limit.Kernel == meter.BucketKernel)
			}
			if h.chance(8) {
				play(h.call()...)
				continue
			}
			for _, k := range h.counters {
				plain := *k.limit
				plain.Leased, plain.MaxTurns, k.limit = false, 0, &plain
			}
			play(onlyTakes(h.call())...)
		}
	})
}

func onlyTakes(groups []*store.Group) []*store.Group {
	for _, g := range groups {
		for i, c := range g.Charges {
			g.Charges[i].Charge = meter.Charge{Limit: c.Limit, Cost: c.Cost, Keep: c.Keep, Spare: c.Spare, Shadow: c.Shadow}
		}
	}
	return groups
}

// testLongLogs starts from more entries than other histories reach, since a store may read
// and write only the ends of such a log. Most charges are the plain takes that allow it.
func testLongLogs(t *testing.T, subject Subject) {
	c := open(t, subject)
	rapid.Check(t, func(t *rapid.T) {
		h := newHistory(t, c.neighbours(2))
		play, log := c.besideKernels(subject, h), h.counters[0]
		length := h.number("entries", 60, 200, 200, 64, 65, 66, 100)
		limit := meter.Log(length+h.number("room", 0, 1000, 1000, 5, 0), length*meter.Second)
		log.limit = &limit
		var fill []meter.Charge
		for i := range length {
			fill = append(fill, meter.Charge{Limit: &limit, Op: meter.CatchUp, Cost: 1, Entry: h.now + (i+1)*meter.Second})
		}
		play(groupOf(log.key, fill...))
		for range c.calls() {
			h.now += h.number("seconds", 0, 70, 1, 0, 3, 10) * meter.Second
			if h.chance(15) {
				shorter := meter.Log(limit.Size, limit.Tail/2)
				log.limit = &shorter
			}
			var groups []*store.Group
			for range h.number("takes", 1, 3, 1) {
				cost := h.number("cost", 1, limit.Size, 1, 2, log.free+1, log.free+33, log.free+64, log.free+65)
				groups = append(groups, groupOf(log.key, meter.Charge{Limit: log.limit, Cost: cost}))
			}
			if h.chance(8) {
				groups = append(groups, h.call()...)
			}
			play(groups...)
		}
	})
}

// besideKernels returns a function that makes a call, and holds its results and what it
// stored against the Go kernels.
func (c client) besideKernels(subject Subject, h *history) func(...*store.Group) {
	stored := map[store.Key][]byte{}
	return func(groups ...*store.Group) {
		c.now.Store(h.now)
		c.apply(groups...)
		for _, g := range groups {
			for _, c := range g.Charges {
				h.t.Logf("at %d on %x, %+v: %+v", h.now, c.Key[:2], c.Charge, c.Outcome)
			}
		}
		want, err := replay(groups, stored, h.now)
		if err != nil {
			h.t.Fatal(err)
		}
		for i, k := range slices.Concat(h.counters, h.marks) {
			if i >= len(h.counters) && c.optimistic() { // it keeps a mark inside its counter, so only results show it
				stored[k.key] = cmp.Or(want[k.key], new(meter.State)).Encode(nil)
				continue
			}
			got, err := subject.Stored(k.key)
			if err == nil {
				err = sameCounter(got, want[k.key], k.limit, h.now)
			}
			if err != nil {
				h.t.Fatalf("under %+v at %d, from %x: %v", *k.limit, h.now, stored[k.key], err)
			}
			stored[k.key] = got
		}
		h.learn(groups)
	}
}

// replay runs a call in Go on what was stored before it, and checks its results.
func replay(groups []*store.Group, stored map[store.Key][]byte, now int64) (map[store.Key]*meter.State, error) {
	after := map[store.Key]*meter.State{}
	for key, encoded := range stored {
		state, err := meter.Decode(encoded)
		if err != nil {
			return nil, err
		}
		after[key] = &state
	}
	find := func(key store.Key) *meter.State {
		after[key] = cmp.Or(after[key], new(meter.State))
		return after[key]
	}
	for _, got := range groups {
		var states []*meter.State
		for _, c := range got.Charges {
			states = append(states, find(c.Key))
		}
		want := unsent(got)
		want.RunFair(states, want.Marks(find), now)
		if err := sameResults(got, want); err != nil {
			return nil, err
		}
	}
	return after, nil
}

// sameCounter compares two counters as they stand at now, since a store need not
// save one that only time has changed, nor keep one that is whole.
func sameCounter(encoded []byte, wanted *meter.State, l *meter.Limit, now int64) error {
	got, err := meter.Decode(encoded)
	if err != nil {
		return err
	}
	if canonical := got.Encode(nil); encoded != nil && !bytes.Equal(encoded, canonical) {
		return fmt.Errorf("stored %x, which Go writes as %x", encoded, canonical)
	}
	var want meter.State
	if wanted != nil {
		want = wanted.Clone()
	}
	for _, s := range []*meter.State{&got, &want} {
		if s.Advance(new(s.Held(l, now)), now); s.Shares != nil && s.Shares.Until <= now {
			s.Shares = nil
		}
	}
	if encoded == nil && want.Used(l) == 0 && want.KeptUntil(l) <= max(now, want.At) {
		return nil
	}
	if !bytes.Equal(got.Encode(nil), want.Encode(nil)) {
		return fmt.Errorf("stored %+v, want %+v", got, want)
	}
	return nil
}

func sameResults(got, want *store.Group) error {
	if got.Err != nil {
		return got.Err
	}
	if got.Admitted != want.Admitted || got.Now != want.Now || got.Degraded {
		return fmt.Errorf("got %+v, want %+v", got, want)
	}
	for i, c := range got.Charges {
		a, b := c.Outcome, want.Charges[i].Outcome
		billing := func(o *meter.Outcome) (stored []byte) {
			stored = fmt.Append((&meter.State{Ledger: meter.Ledger{Billing: o.Billing}}).Encode(nil), o.Window)
			o.Billing, o.Window = nil, nil
			return stored
		}
		if !bytes.Equal(billing(&a), billing(&b)) || a != b {
			return fmt.Errorf("charge %+v under %+v at %d:\n got %+v\nwant %+v", c.Charge, *c.Limit, got.Now, c.Outcome, want.Charges[i].Outcome)
		}
	}
	return nil
}
