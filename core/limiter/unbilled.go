package limiter

import (
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// A request whose account could not be read is judged by a guess, but never billed by one. Its
// billed rules count on stand-ins, and what it spent waits until the account can be read.

// maxKept bounds the encoded attributes of a request that waits. Its ticket carries them too.
const maxKept = 4 << 10

// Unbilled is what like requests spent while their account could not be read.
type Unbilled struct {
	Views [][]rules.Kept   `json:"views"`
	At    int64            `json:"at"`    // when one of them began; the rest are in the same windows
	Grain int64            `json:"grain"` // see rules.Rule.Grain
	Costs map[string]int64 `json:"costs"` // by the name of each rule that could apply
}

// likeness is the same for requests that can be summed.
type likeness struct {
	views string
	span  [2]int64
}

func (u *Unbilled) likeness() likeness {
	views, _ := json.Marshal(u.Views) // plain data always encodes
	return likeness{string(views), [2]int64{u.Grain, u.At / max(u.Grain, 1)}}
}

// unbilled holds the sums.
type unbilled struct {
	mu       sync.Mutex
	sums     map[likeness]*Unbilled
	charging int // taken out of sums
}

func (all *unbilled) add(u *Unbilled) {
	like := u.likeness()
	all.mu.Lock()
	defer all.mu.Unlock()
	sum := all.sums[like]
	if sum == nil {
		sum = &Unbilled{u.Views, u.At, u.Grain, map[string]int64{}}
		all.sums[like] = sum
	}
	for rule, cost := range u.Costs {
		sum.Costs[rule] = min(sum.Costs[rule]+cost, meter.MaxSpent)
	}
}

func (all *unbilled) hasRoom(u *Unbilled, most int) bool {
	like := u.likeness()
	all.mu.Lock()
	defer all.mu.Unlock()
	return len(like.views) <= maxKept && (all.sums[like] != nil || len(all.sums)+all.charging < most)
}

// take empties the sums. They count until done is called.
func (all *unbilled) take() (taken []*Unbilled, done func()) {
	all.mu.Lock()
	defer all.mu.Unlock()
	taken = slices.Collect(maps.Values(all.sums))
	all.sums, all.charging = map[likeness]*Unbilled{}, all.charging+len(taken)
	return taken, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.charging -= len(taken)
	}
}

// CountUnbilled is how many sums wait for their accounts.
func (e *Engine) CountUnbilled() int {
	e.unbilled.mu.Lock()
	defer e.unbilled.mu.Unlock()
	return len(e.unbilled.sums) + e.unbilled.charging
}

// TakeUnbilled removes them, for another process to inherit.
func (e *Engine) TakeUnbilled() []*Unbilled {
	taken, done := e.unbilled.take()
	done()
	return taken
}

// InheritUnbilled takes them on, even past the cap.
func (e *Engine) InheritUnbilled(list []*Unbilled) {
	for _, u := range list {
		if u != nil {
			e.unbilled.add(u)
		}
	}
}

// setAside keeps a plan that lacks an account off the billed counters. If what
// the request spends could not be charged later, it is refused.
func (e *Engine) setAside(r *Request, d *Decision) {
	if !d.Matches.Unsure || d.Rule != nil { // blocked or exempt
		return
	}
	views := r.Views
	if len(views) == 0 {
		views = [][]rules.Attribute{r.Attributes}
	}
	b := d.Set.Billable(views, r.Descriptors, r.Record)
	if len(b.Rules) == 0 {
		return
	}
	u := &Unbilled{Views: b.Views, At: d.Began, Grain: b.Rules[0].Grain(), Costs: map[string]int64{}}
	for _, rule := range b.Rules {
		u.Costs[rule.Name], u.Grain = rule.Charge(r.ofCheck(rule.Unit)), min(u.Grain, rule.Grain())
	}
	// A check on a plain quota is better counted by a guess than refused.
	needed := func(rule *rules.Rule) bool { return rule.Mode != rules.Shadow && (rule.Bills() || r.Record) }
	described := slices.ContainsFunc(b.Rules, func(rule *rules.Rule) bool { return rule.Descriptor != nil }) // a sum keeps no descriptors
	if !b.Secret && !described && r.CostOf == nil && e.unbilled.hasRoom(u, e.options.MaxUnbilled) {
		d.unbilled = u
	} else if i := slices.IndexFunc(b.Rules, needed); i >= 0 {
		d.Limits, d.group.Charges, d.gated = d.Limits[:0], d.group.Charges[:0], false
		if d.refuse(StoreDegraded, b.Rules[i], longestGuess); r.Record {
			d.Reason = StoreUnavailable
		}
	}
	d.charged(func(l *Limit, c *store.Charge) {
		if slices.Contains(b.Rules, l.Rule) && (d.unbilled != nil || l.Rule.Bills()) {
			c.Key, c.Limit, c.Opens, c.Guessed, l.onGuessKey = keyBeside(c.Key, "guess"), new(c.Limit.WithoutBilling()), false, false, true
			if c.Fair {
				c.Mark = d.markOf(l.Match, c.Key)
			}
		}
	})
}

// mayOwe reports whether such a rule is among those that the sum could be charged to.
func (u *Unbilled) mayOwe(set *rules.Set, such func(*rules.Rule) bool) bool {
	for name := range u.Costs {
		if rule := set.Renamed(name); rule != nil && such(rule) {
			return true
		}
	}
	return false
}
