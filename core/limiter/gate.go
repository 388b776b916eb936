package limiter

import (
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// A gate is a ledger of size 1 beside a rule's counter, which a check takes nothing from. While
// it holds anything, it refuses the whole group. So a ban, or a line of waiters, is judged in the
// check's one atomic step, is remembered like any refusal, and needs only the ledger kernel.

// gate returns the charge that looks at one. An outage goes on from what was last seen of it.
func gate(key store.Key, limit *meter.Limit, label string, scope store.Scope) store.Charge {
	return store.Charge{Key: key, Rule: label, Scope: scope, Charge: meter.Charge{Limit: limit}, Fallback: store.Fallback{Mode: store.Local, Whole: true}}
}

// keyBeside names a counter that belongs to another, and lies on the same shard.
func keyBeside(key store.Key, purpose string) store.Key {
	beside := store.KeyOf(append(append(make([]byte, 0, 64), key[:]...), purpose...))
	beside[0] = key[0]
	return beside
}

// addGates puts each rule's gate just before its charge, once the charges are in order.
func (e *Engine) addGates(r *Request, d *Decision, mayQueue bool) {
	for i := range d.Limits {
		if l := &d.Limits[i]; l.Rule.Ban != nil {
			d.addGate(l, banGate(l.Rule, e.banKey(d, l)))
		} else if l.Rule.QueuesForSlots() {
			e.addLineGate(r, d, l, mayQueue)
		}
	}
}

func (d *Decision) addGate(l *Limit, g store.Charge) {
	g.Shadow = l.Rule.Mode == rules.Shadow
	at := slices.IndexFunc(d.group.Charges, func(c store.Charge) bool { return c.Key == g.Key }) // two views can share one
	if at < 0 {
		at, d.group.Charges = l.charge, slices.Insert(d.group.Charges, l.charge, g)
		for i := range d.Limits {
			other := &d.Limits[i]
			if other.charge >= at {
				other.charge++
			}
			if other.gated && other.gate >= at {
				other.gate++
			}
		}
	}
	l.gated, l.gate = true, at
}

// readGate makes a limit refuse if its gate is shut.
func (d *Decision) readGate(l *Limit, c *store.Charge) {
	if o := &d.group.Charges[l.gate].Outcome; o.Verdict != meter.Fits {
		wait := duration(o.Wait)
		if l.Rule.Ban != nil {
			wait = banLeft(l.Rule, o)
			l.Banned = wait
		}
		l.shut(c, wait)
	}
}

// shut makes the limit refuse for at least that long.
func (l *Limit) shut(c *store.Charge, wait time.Duration) {
	if !l.Exceeded || c.OverShare {
		l.Wait = 0
	}
	if l.Exceeded, c.OverShare, l.Remaining, l.Reset = true, false, 0, max(l.Reset, wait); c.Outcome.Verdict != meter.Never {
		l.Wait = max(l.Wait, wait)
	}
}
