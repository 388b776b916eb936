package limiter

import (
	"context"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// banKey is the same under all of a rule's overrides, and whatever its algorithm and period. A
// shadow has bans of its own, which do not come into force with the rule.
func (e *Engine) banKey(d *Decision, l *Limit) store.Key {
	d.identity = d.Matches.AppendBanIdentity(append(d.identity[:0], e.prefix...), l.Match)
	return store.KeyOf(d.identity)
}

func banGate(rule *rules.Rule, key store.Key) store.Charge {
	c := gate(key, &rule.Ban.Term, rule.Ban.Label, rule.Regions)
	c.Fallback.Quota = true // a ban that began without the store holds until the store has it
	return c
}

func banStrikes(rule *rules.Rule, key store.Key, op meter.Op, cost int64) store.Charge {
	c := gate(keyBeside(key, "strikes"), &rule.Ban.Strikes, rule.Ban.Label, rule.Regions)
	c.Op, c.Cost = op, cost
	return c
}

// banEnd returns the charges that end a ban and forget the refusals before one.
func banEnd(rule *rules.Rule, key store.Key) []store.Charge {
	ban := banGate(rule, key)
	ban.Op = meter.Reset
	return []store.Charge{ban, banStrikes(rule, key, meter.Reset, 0)}
}

// addBanTo lets work on one counter show its key's ban, or end it.
func (e *Engine) addBanTo(d *Decision, op meter.Op) {
	l, g := &d.Limits[0], &d.group
	key := e.banKey(d, l)
	if op == meter.Reset {
		for _, c := range banEnd(l.Rule, key) {
			c.Fallback = store.Fallback{}
			g.Charges = append(g.Charges, c)
		}
	} else if g.Peek {
		ban := banGate(l.Rule, key)
		ban.Fallback = store.Fallback{}
		l.gated, l.gate, g.Charges = true, len(g.Charges), append(g.Charges, ban)
	}
}

// pardon ends the bans, and forgets the refusals, of the keys that a report has given a whole charge
// back: that charge took up the room that they were refused for. Few keys have any, so it looks first.
func (e *Engine) pardon(ctx context.Context, set *rules.Set, t *ticket, r *Report, now int64) {
	for i := range t.items {
		it := &t.items[i]
		rule := set.Renamed(it.rule)
		if it.ban == (store.Key{}) || rule == nil || rule.Ban == nil {
			continue
		}
		if refunded := it.cost > 0 && it.total(rule, r) == 0; !refunded && !rule.ResetOn.Has(r.Status) {
			continue
		}
		look := &store.Group{Began: now, Peek: true, Charges: []store.Charge{banGate(rule, it.ban)}}
		if rule.Ban.After > 1 {
			look.Charges = append(look.Charges, banStrikes(rule, it.ban, meter.Take, 0))
		}
		e.options.Store.Apply(ctx, []*store.Group{look})
		if look.Err != nil || slices.ContainsFunc(look.Charges, func(c store.Charge) bool { return c.Outcome.Used > 0 }) {
			e.options.Store.Apply(ctx, []*store.Group{{Began: now, Charges: banEnd(rule, it.ban)}})
		}
	}
}

// banWork is what a refusal does to its key's ban, one store call at a time.
type banWork struct {
	d     *Decision
	limit *Limit
	key   store.Key // of the ban
	clock func() int64
	store.Group
	then func() // reads the store's answer, and may ask again; nil at the end
}

// banSlack is more than clocks and round trips add to what seems left of a ban.
const banSlack = time.Second

// countStrikes counts the decisions' refusals, starts the bans that they earn, and shortens those that
// have more left than their rule now gives. The caller waits for it, within the check's timeout, so that its retry time is true.
func (e *Engine) countStrikes(ctx context.Context, decisions ...*Decision) {
	var work []*banWork
	for _, d := range decisions {
		if !d.gated || d.Peek || d.Matches.Unsure {
			continue
		}
		from := len(work)
		d.charged(func(l *Limit, c *store.Charge) {
			if l.Rule.Ban == nil || !l.Exceeded || !l.gated || slices.ContainsFunc(work[from:], func(w *banWork) bool { return w.limit.gate == l.gate }) {
				return
			}
			ban := &d.group.Charges[l.gate]
			tooLong := duration(ban.Outcome.Wait) > l.Rule.Ban.For+banSlack
			if !tooLong && (l.Banned > 0 || c.OverShare || l.TooLarge || c.Outcome.Verdict == meter.Never) {
				return
			}
			w := &banWork{d: d, limit: l, key: ban.Key, clock: e.options.Clock}
			if work = append(work, w); tooLong {
				w.shorten()
			} else {
				w.strike()
			}
		})
	}
	for len(work) > 0 {
		groups := make([]*store.Group, len(work))
		for i, w := range work {
			groups[i] = &w.Group
		}
		e.options.Store.Apply(ctx, groups)
		work = slices.DeleteFunc(work, func(w *banWork) bool {
			then := w.then
			w.then = nil
			then()
			return w.then == nil
		})
	}
}

func (w *banWork) ask(then func(), charges ...store.Charge) {
	w.Group, w.then = store.Group{Began: w.d.Began, Charges: charges}, then
}

// take fits only if there is no ban, so one instance starts it and nothing prolongs it.
func (w *banWork) take() store.Charge {
	ban := banGate(w.limit.Rule, w.key)
	ban.Cost = 1
	return ban
}

func (w *banWork) shorten() {
	w.ask(func() { w.ask(func() {}, w.take()) }, banEnd(w.limit.Rule, w.key)[0])
}

// strike looks at the ban too, so that nothing is counted while one lasts.
func (w *banWork) strike() {
	rule := w.limit.Rule
	if rule.Ban.After == 1 {
		w.ask(w.started, w.take())
		return
	}
	w.ask(func() {
		if w.Err == nil && !w.Admitted && !w.foundBan() {
			w.ask(w.started, w.take(), banStrikes(rule, w.key, meter.Reset, 0))
		}
	}, banGate(rule, w.key), banStrikes(rule, w.key, meter.Take, 1))
}

// foundBan reports whether another request has started the ban, and then tells the caller.
func (w *banWork) foundBan() bool {
	o := &w.Charges[0].Outcome
	if o.Verdict != meter.Fits {
		w.tell(banLeft(w.limit.Rule, o), false)
	}
	return o.Verdict != meter.Fits
}

// started asks for the counter again if a report may have made room in it since the refusal,
// which may have come from memory. That report found no ban to end, and any later one does.
func (w *banWork) started() {
	l := w.limit
	if w.Err != nil || w.foundBan() || !w.Admitted {
		return
	}
	if !l.Rule.NeedsTicket() {
		w.tell(l.Rule.Ban.For, true)
		return
	}
	w.ask(func() {
		early := duration(w.clock()-w.d.Began) < l.Wait // so time has not made the room
		if w.Err == nil && !w.Degraded && w.Charges[0].Outcome.Verdict == meter.Fits && early {
			w.ask(func() {}, banEnd(l.Rule, w.key)...)
		} else {
			w.tell(l.Rule.Ban.For, true)
		}
	}, w.d.group.Charges[l.charge])
	w.Peek = true
}

// tell puts a ban into the decision.
func (w *banWork) tell(left time.Duration, starts bool) {
	d, l := w.d, w.limit
	c := &d.group.Charges[l.charge]
	l.Banned, l.StartsBan = left, starts
	if l.shut(c, left); !l.Shadow && d.RetryAfter > 0 && l.Wait >= d.RetryAfter {
		d.refuse(reasonFor(l, &c.Outcome), l.Rule, l.Wait)
	}
}

// banLeft is never more than the rule gives now, whatever it gave when the ban began.
func banLeft(rule *rules.Rule, ban *meter.Outcome) time.Duration {
	return min(duration(ban.Wait), rule.Ban.For)
}
