package limiter

import (
	"context"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// unbilledStep is how many sums are charged in one call of the store.
const unbilledStep = 16

// ChargeUnbilled charges, as recorded work, the sums whose accounts can now be read. The rest go on waiting.
func (e *Engine) ChargeUnbilled(ctx context.Context) {
	set, _ := e.options.Rules(e.options.Clock())
	if set == NoRules {
		return
	}
	taken, done := e.unbilled.take()
	defer done()
	var err error
	for step := range slices.Chunk(taken, unbilledStep) {
		var decisions []*Decision
		if err == nil {
			decisions, err = e.rematch(ctx, set, step...)
		}
		if err != nil {
			e.InheritUnbilled(step)
			continue
		}
		// A charge that has been sent must be heard out, also at a stop.
		e.chargeLate(context.WithoutCancel(ctx), step, decisions)
		err = ctx.Err()
	}
}

func (e *Engine) chargeLate(ctx context.Context, sums []*Unbilled, decisions []*Decision) {
	now := e.options.Clock()
	var groups []*store.Group
	for _, d := range decisions {
		d.charged(func(_ *Limit, c *store.Charge) {
			if c.Entry > now+markerMargin { // the window is open by any clock, so this is as a check
				c.Entry = 0
			} else if c.Entry <= now && !c.Limit.Bills() { // as with a debt, a plain quota's next window is spared
				c.Op = meter.CatchUp
			}
		})
		if d.group.Began = now; len(d.group.Charges) > 0 {
			groups = append(groups, &d.group)
		}
	}
	if len(groups) > 0 {
		e.options.Store.Apply(ctx, groups)
		e.billChecks(ctx, decisions...)
	}
	for i, d := range decisions {
		if d.Matches.Unsure || d.group.Err != nil && !store.MayHaveApplied(d.group.Err) {
			e.unbilled.add(sums[i])
		}
	}
}

// rematch plans each sum's charges to its own windows, by the accounts that the store has now.
// One that still lacks an account is Unsure, and has none.
func (e *Engine) rematch(ctx context.Context, set *rules.Set, sums ...*Unbilled) ([]*Decision, error) {
	decisions := make([]*Decision, len(sums))
	found := &accountsRead{terms: map[rules.Holder]*rules.Terms{}}
	for {
		for i, u := range sums {
			decisions[i] = e.planLate(set, u, found)
		}
		if len(found.wanted) == 0 {
			return decisions, nil
		}
		terms, err := e.options.Accounts.Read(ctx, set, found.wanted)
		if err != nil {
			return nil, err
		}
		for _, h := range found.wanted {
			if t, readable := terms[h]; readable {
				found.terms[h] = t
			} else {
				found.unreadable = append(found.unreadable, h)
			}
		}
		found.wanted = nil
	}
}

func (e *Engine) planLate(set *rules.Set, u *Unbilled, found *accountsRead) *Decision {
	r, d := &Request{Record: true, Views: make([][]rules.Attribute, len(u.Views))}, new(Decision)
	found.digests = found.digests[:0]
	for i, view := range u.Views {
		for _, kept := range view {
			a := rules.Attribute{Name: kept.Name, Value: string(kept.Value)}
			if r.Views[i] = append(r.Views[i], a); kept.Digest {
				found.digests = append(found.digests, a)
			}
		}
	}
	d.reset(u.At, set, false)
	d.Request, d.Matches.Accounts = r, found
	set.MatchViews(&d.Matches, r.Views, u.At)
	// An exemption that no account has a say in was judged at the time, on all the attributes.
	exempts := func(m rules.Match) bool {
		return m.Rule.ExemptsRequest() && m.Rule.DependsOnAccount()
	}
	if d.Matches.Unsure || slices.ContainsFunc(d.Matches.List, exempts) {
		return d
	}
	for name, cost := range u.Costs {
		for i, m := range d.Matches.List {
			if m.Rule == set.Renamed(name) && m.Rule.Algorithm == rules.FixedWindow && m.Limit != nil {
				e.addCharge(r, d, i, false)
				c := &d.group.Charges[len(d.group.Charges)-1]
				c.Cost, c.Entry, c.Opens = cost, c.Limit.Expiry(u.At), c.Limit.Bills() && !c.Legacy && m.Rule.NeedsTicket()
			}
		}
	}
	return d
}

// accountsRead is the rules.Accounts of a rematch. It notes those that it lacks.
type accountsRead struct {
	terms              map[rules.Holder]*rules.Terms
	wanted, unreadable []rules.Holder
	digests            []rules.Attribute // that stand for secrets
}

func (a *accountsRead) Find(set *rules.Set, attribute, value string, _ int64) (*rules.Terms, rules.Knowledge) {
	h := rules.HolderOf(attribute, value)
	if slices.Contains(a.digests, rules.Attribute{Name: attribute, Value: value}) {
		h, _, _ = set.Holder(attribute, value)
	}
	if terms, read := a.terms[h]; read {
		return terms, rules.Current
	}
	if !slices.Contains(a.wanted, h) && !slices.Contains(a.unreadable, h) {
		a.wanted = append(a.wanted, h)
	}
	return nil, rules.Lost
}

// addUnbilledItems gives a ticket the items that it would have had with its account, if the report could change them.
// The sum may yet be waiting on some instance: a counter takes an amendment before its charge, too.
func (e *Engine) addUnbilledItems(ctx context.Context, set *rules.Set, t *ticket, r *Report) error {
	amends := func(rule *rules.Rule) bool {
		_, given := r.of(rule.Unit)
		return given || rule.Refunds(r.Status) || rule.ResetOn.Has(r.Status)
	}
	if t.unbilled == nil || !t.unbilled.mayOwe(set, amends) {
		return nil
	}
	decisions, err := e.rematch(ctx, set, t.unbilled)
	if err != nil || decisions[0].Matches.Unsure {
		return ErrAccountUnknown
	}
	d := decisions[0]
	d.charged(func(l *Limit, c *store.Charge) {
		c.Outcome = meter.Outcome{Entry: c.Entry}
		t.items = append(t.items, d.itemOf(l, c))
	})
	return nil
}
