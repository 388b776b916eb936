package limiter

import (
	"context"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// Inspect shows the counter that the attributes name under a limiting rule, whether
// or not they match it. It needs the shared store.
func (e *Engine) Inspect(ctx context.Context, rule *rules.Rule, attributes []rules.Attribute) (Limit, error) {
	op := meter.Take
	if rule.Algorithm == rules.FixedWindow {
		op = meter.Read
	}
	l, _, err := e.onCounter(ctx, rule, attributes, meter.Charge{Op: op})
	return l, err
}

// Reset makes that counter whole, and the same key's under every override.
func (e *Engine) Reset(ctx context.Context, rule *rules.Rule, attributes []rules.Attribute) (Limit, error) {
	l, _, err := e.onCounter(ctx, rule, attributes, meter.Charge{Op: meter.Reset})
	return l, err
}

func (e *Engine) onCounter(ctx context.Context, rule *rules.Rule, attributes []rules.Attribute, do meter.Charge) (Limit, meter.Outcome, error) {
	var d Decision
	d.reset(e.begin(), nil, do.Op == meter.Take || do.Op == meter.Read)
	if err := e.locate(&d, rule, attributes); err != nil {
		return Limit{}, meter.Outcome{}, err
	}
	e.addCharge(&Request{Priority: High, Costs: Costs{Cost: new(int64)}}, &d, 0, false)
	c := &d.group.Charges[0]
	c.Op, c.Cost, c.Entry, c.Extra, c.Opens, c.Fallback = do.Op, do.Cost, do.Entry, do.Extra, false, store.Fallback{}
	c.Fair = false // the counter is shown whole, not as one key sees it
	if do.Op == meter.Reset {
		for _, tier := range rule.Scopes() {
			other := d.group.Charges[0]
			if other.Key = e.keyAt(&d, 0, tier); other.Key != d.Limits[0].Key {
				d.group.Charges = append(d.group.Charges, other)
			}
		}
		e.resetSentLimits(&d, rule, attributes)
	}
	if rule.Ban != nil {
		e.addBanTo(&d, do.Op)
	}
	if e.options.Store.Apply(ctx, d.groups[:]); d.group.Err != nil {
		return Limit{}, meter.Outcome{}, d.group.Err
	}
	d.readResults()
	l, o := d.Limits[0], d.group.Charges[0].Outcome
	if l.Partial = d.group.Degraded; o.Billing != nil {
		l.Credits = slices.DeleteFunc(slices.Clone(o.Billing.Credits), func(c meter.Credit) bool { return c.Spendable(d.group.Now) == 0 })
	}
	return l, o, nil
}

// resetSentLimits adds the counters that the key's descriptor has under a limit of its own, whatever its unit.
func (e *Engine) resetSentLimits(d *Decision, rule *rules.Rule, attributes []rules.Attribute) {
	var sent Decision
	rule.SentCounters(&sent.Matches, attributes)
	for i, m := range sent.Matches.List {
		c := d.group.Charges[0]
		c.Key, c.Charge, c.Rule = e.keyOf(&sent, i), meter.Charge{Op: meter.Reset, Limit: m.Limit}, m.Rule.Name
		if c.Key != d.Limits[0].Key {
			d.group.Charges = append(d.group.Charges, c)
		}
	}
}
