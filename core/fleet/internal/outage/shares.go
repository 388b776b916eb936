package outage

import (
	"cmp"
	"slices"
	"sync"

	"github.com/weir-limiter/weir/core/counters"
	"github.com/weir-limiter/weir/core/fleet/internal/seen"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// shares counts what this instance admits against its part of each limit. The counters
// outlive an outage, so that repeated outages grant no extra allowance.
type shares struct {
	table     *counters.Table
	seen      *seen.Table
	instances func() int

	mu     sync.Mutex
	group  store.Group // scratch, with limits
	limits []meter.Limit
}

// run decides the group. Under even, no share is more than 1/instances, whatever its rule
// says: that is for trouble that a flood can cause, and so must gain nothing by.
func (s *shares) run(g *store.Group, even bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range g.Charges {
		g.Charges[i].Spare = 0 // it is a part of the whole limit, and too much to ask of a share
	}
	local, now := &s.group, s.seen.StoreTime()
	local.Peek, local.Charges = g.Peek, append(local.Charges[:0], g.Charges...)
	s.limits = slices.Grow(s.limits[:0], len(g.Charges))[:len(g.Charges)]
	for i := range local.Charges {
		s.narrow(&local.Charges[i], &s.limits[i], even, now)
	}
	s.table.Apply(local, now)

	g.Admitted, g.Now, g.Err = local.Admitted, now, nil
	for i := range g.Charges {
		c, answer := &g.Charges[i], &local.Charges[i]
		switch c.Outcome, c.OverShare = answer.Outcome, false; {
		case c.Outcome.Verdict == meter.Fits:
		case answer.Shadow && !c.Shadow:
			c.Outcome.Verdict, c.Outcome.Wait = meter.Fits, 0
		case s.mayHoldCredit(c, now):
			c.OverShare, c.Outcome.Verdict, c.Outcome.Wait = true, meter.Later, cmp.Or(c.Outcome.Wait, meter.Second)
		case answer.Limit.Size != c.Limit.Size || answer.Limit.Period != c.Limit.Period || answer.Outcome.Billed || c.Limit.Prepaid:
			s.explainRefusal(c, now)
		}
		if s.bills(c, now) {
			noteWindow(c, now)
		}
	}
}

// explainRefusal tells a limit that was last seen too low for the charge from a share that is.
func (s *shares) explainRefusal(c *store.Charge, now int64) {
	shown := s.seen.State(c, now)
	if own := shown.Judge(&c.Charge, now); own.Verdict != meter.Fits {
		c.Outcome.Verdict, c.Outcome.Wait = own.Verdict, own.Wait
		shown.Describe(&c.Charge, &c.Outcome, now)
	} else if c.OverShare = true; c.Outcome.Verdict == meter.Never {
		c.Outcome.Verdict, c.Outcome.Wait = meter.Later, meter.Second
	}
}

// narrow turns a charge on the fleet's limit into one on this instance's share.
func (s *shares) narrow(c *store.Charge, share *meter.Limit, even bool, now int64) {
	const whole = 1000
	if c.Limit.Share.Whole > 0 { // a region's part, with the loans that it was last seen with
		shown := s.seen.State(c, now)
		c.Limit = new(shown.Held(c.Limit, now))
	}
	instances := int64(s.instances())
	den := whole * instances
	num := min(max(int64(c.Fallback.Factor*whole), 1), den)
	switch {
	case c.Rule == store.Tickets || c.Fallback.Whole:
		num = den
	case even:
		num = min(num, whole)
	case c.Fallback.Mode == store.Allow:
		num, c.Shadow, c.MaxWait = den, true, 0
	}
	fleet, couldFit := c.Limit, c.Op == meter.Take && c.Room() > 0
	if *share = *fleet; num < den {
		*share = fleet.Scaled(num, den)
	}
	if s.bills(c, now) {
		if c.Op == meter.Owe && c.Entry > 0 && c.Entry <= now && !fleet.Prepaid {
			c.Cost = 0 // it belongs to a window that has closed
		}
		if *share = share.WithoutBilling(); c.Spends() {
			s.shareCredit(c, s.seen.State(c, now).Billing, min(num, whole), den, now)
		}
	}
	c.Limit, c.Keep = share, int64(float64(c.Keep)*float64(num)/float64(den))
	s.startFromSeen(c, fleet, share.Size*instances <= fleet.Size, now)
	// A short limit would otherwise refuse a large cost for the whole outage, however idle it is.
	if couldFit && c.Room() == 0 && !c.Fallback.Quota && !even {
		share.Size = max(c.Cost, 1) + c.Keep
	}
}

// startFromSeen raises the share's counter to its part of what the store last showed. Shares
// that add up to no more than the limit round that part up, so that they still do.
func (s *shares) startFromSeen(c *store.Charge, fleet *meter.Limit, roundUp bool, now int64) {
	share, onFleet := c.Limit, store.Charge{Key: c.Key, Rule: c.Rule, Charge: meter.Charge{Limit: fleet}}
	if c.Op == meter.Reset {
		s.seen.Forget(&onFleet, now)
	}
	shown := s.seen.State(&onFleet, now)
	if shown.Advance(fleet, now); c.Op != meter.Take || shown.Used(fleet) == 0 || fleet.Size == 0 {
		return
	}
	part := float64(shown.Used(fleet)) * float64(share.Size) / float64(fleet.Size)
	s.table.Update(c, now, func(local meter.State) meter.State {
		if local.Advance(share, now); float64(local.Used(share)) >= part || !roundUp && float64(local.Used(share)+1) > part {
			return local
		}
		scaled := shown.Scaled(fleet, share.Size, fleet.Size)
		if roundUp && float64(scaled.Used(share)) < part {
			scaled.Commit(&meter.Charge{Limit: share, Op: meter.Owe, Cost: 1, Entry: shown.WholeAt(fleet)}, &meter.Outcome{}, now)
		}
		scaled.Billing = local.Billing
		return scaled
	})
}

// undo gives back what run took for the group.
func (s *shares) undo(g *store.Group, even bool) {
	if back := g.Undo(); len(back.Charges) > 0 {
		s.run(back, even)
	}
}

// repeatChanges applies to the shares the true costs, refunds and resets that the store has
// taken. Otherwise the next outage would still count what came back.
func (s *shares) repeatChanges(g *store.Group, mayOwe func(store.Key) bool) {
	for i := range g.Charges {
		if c := &g.Charges[i]; (c.Op == meter.Give || c.Op == meter.Owe || c.Op == meter.Reset) && g.Changes(c) && s.table.Holds(c.Key, g.Now) {
			s.run(&store.Group{Charges: []store.Charge{*c}}, false)
		} else if c.Fallback.Whole && c.Outcome.Used == 0 && !mayOwe(c.Key) && s.table.Holds(c.Key, g.Now) { // another instance has reset it
			s.table.Update(c, g.Now, func(meter.State) meter.State { return meter.State{} })
		}
	}
}
