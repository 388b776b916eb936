package limiter

import (
	"cmp"
	"context"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// Billed is a charge of a check or a report, on a counter that keeps usage or holds credit.
// Options.Bill may keep nothing that it points to but the Rule and Limit.
type Billed struct {
	Rule    *rules.Rule
	Key     store.Key
	Limit   *meter.Limit
	Outcome meter.Outcome
	Began   int64 // the engine's clock when the call started
	Now     int64 // the store's clock
	End     int64 // of the window that it changed
	Changed bool  // it was carried out: not refused, and no peek
	// Degraded says that the Outcome may be that of this instance's share.
	Degraded bool

	// Of a check alone.
	Decision *Decision
	Match    int // its place in the decision's Matches
}

func isBilled(rule *rules.Rule, c *store.Charge) bool { return rule.Usage != nil || c.Outcome.Billed }

func billed(rule *rules.Rule, g *store.Group, c *store.Charge) Billed {
	return Billed{Rule: rule, Key: c.Key, Limit: c.Limit, Outcome: c.Outcome, Began: g.Began, Now: g.Now, End: cmp.Or(c.Entry, c.Outcome.Entry), Changed: g.Changes(c), Degraded: g.Degraded}
}

// billChecks makes one call of Options.Bill for all the decisions, if any needs it.
func (e *Engine) billChecks(ctx context.Context, decisions ...*Decision) {
	if e.options.Bill == nil {
		return
	}
	scratch := decisions[0]
	all := scratch.billed[:0]
	for _, d := range decisions {
		d.charged(func(l *Limit, c *store.Charge) {
			if isBilled(l.Rule, c) && !l.onGuessKey && d.group.Err == nil {
				b := billed(l.Rule, &d.group, c)
				b.Decision, b.Match = d, l.Match
				all = append(all, b)
			}
		})
	}
	if len(all) > 0 {
		scratch.billed = all
		e.options.Bill(ctx, all)
	}
}

func (e *Engine) billReport(ctx context.Context, set *rules.Set, g *store.Group) {
	var all []Billed
	for i := 1; i < len(g.Charges) && e.options.Bill != nil; i++ { // the first is the ticket's marker
		if c := &g.Charges[i]; isBilled(set.Rule(c.Rule), c) {
			all = append(all, billed(set.Rule(c.Rule), g, c))
		}
	}
	if len(all) > 0 {
		e.options.Bill(ctx, all)
	}
}

// KeyOf names the counter of a rules.Tier's Family that has these values, in normal form.
func (e *Engine) KeyOf(family []byte, values []string) store.Key {
	return store.KeyOf(rules.AppendIdentity(slices.Clone(e.prefix), family, values))
}

// Visit is a meter.Read, Note or Filed on a counter of which only the key is known.
type Visit struct {
	Key   store.Key
	Op    meter.Op
	End   int64 // of the window, for Note and Filed
	Extra int64 // see each Op

	Billing *meter.Billing // what a Read found, or nil
	Now     int64          // the store's clock
	Err     error          // it needs the store, and is never kept as a debt
}

// anyWindow stands for a counter's own limit, which a Visit does not use.
var anyWindow = meter.FixedWindow(0, meter.Day)

// Visit runs the visits, each on its own, in as few store calls as it can. All can be repeated.
func (e *Engine) Visit(ctx context.Context, visits []Visit) {
	if len(visits) == 0 {
		return
	}
	groups, now := make([]*store.Group, len(visits)), e.options.Clock()
	for i, v := range visits {
		c := store.Charge{Key: v.Key, Charge: meter.Charge{Limit: &anyWindow, Op: v.Op, Entry: v.End, Extra: v.Extra}}
		groups[i] = &store.Group{Began: now, Peek: v.Op == meter.Read, Charges: []store.Charge{c}}
	}
	e.options.Store.Apply(ctx, groups)
	for i, g := range groups {
		visits[i].Billing, visits[i].Now, visits[i].Err = g.Charges[0].Outcome.Billing, g.Now, g.Err
	}
}
