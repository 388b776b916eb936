package limiter

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
)

// plan matches the rules and builds the group of charges. A request that is blocked
// or exempt is decided here, and has none.
func (e *Engine) plan(r *Request, d *Decision, set *rules.Set, now int64, mayQueue bool) {
	d.reset(now, set, r.Peek)
	d.Request, d.Matches.Accounts = r, e.options.Accounts
	switch {
	case len(r.Descriptors) > 0:
		set.MatchDescriptors(&d.Matches, r.Descriptors, r.Attributes, r.Views, now)
	case len(r.Views) > 0:
		set.MatchViews(&d.Matches, r.Views, now)
	default:
		set.Match(&d.Matches, r.Attributes, now)
	}
	for i := range d.Matches.List {
		switch rule := d.Matches.List[i].Rule; {
		case rule.Base != nil || rule.Mode == rules.Shadow || r.Record && rule.Action == rules.Block:
		case rule.Action == rules.Block:
			d.refuse(Blocked, rule, 0)
			return
		case d.Rule == nil && rule.ExemptsRequest():
			d.Rule = rule
		}
	}
	for i := range d.Matches.List {
		switch rule := d.Matches.List[i].Rule; {
		case r.Record && (rule.Algorithm == rules.Concurrency || rule.Action == rules.Block): // it is over, and holds no slot
		case rule.Base != nil && d.Rule == nil:
			e.addCharge(r, d, i, mayQueue)
		case rule.Base == nil && rule.Action == rules.Block:
			d.Limits = append(d.Limits, Limit{Rule: rule, Shadow: true, Exceeded: true, Match: i, charge: -1})
		}
	}
	if len(d.group.Charges) > 1 {
		d.orderCharges()
	}
	if d.gated && !r.Record {
		e.addGates(r, d, mayQueue)
	}
}

func (e *Engine) addCharge(r *Request, d *Decision, match int, mayQueue bool) {
	m := &d.Matches.List[match]
	rule, limit := m.Rule, m.Limit
	if rule.Adaptive != nil && e.options.Pacer != nil {
		limit = e.options.Pacer.Limit(m)
	}
	c := meter.Charge{Limit: limit, Shadow: rule.Mode == rules.Shadow}
	switch {
	case rule.Descriptor != nil && m.Views != 0 && rule.Unit == "":
		c.Cost = r.hitsOf(m.Views)
	case r.CostOf != nil && rule.Unit == "":
		c.Cost = min(max(r.CostOf(m), 0), meter.MaxSpent)
	default:
		c.Cost = r.ofCheck(rule.Unit)
	}
	if rule.Algorithm == rules.Concurrency && rule.Unit == "" { // a slot is for a request, however much that costs
		c.Cost = min(c.Cost, 1)
	}
	c.Cost = rule.Charge(c.Cost)
	if c.Fair = e.isFair(rule); rule.Reserve > 0 || rule.Queue != nil {
		e.setReserve(&c, rule, r.Priority)
	}
	if rule.BooksTurns() && mayQueue && c.Cost > 0 && !r.Record {
		c.MaxWait = e.patience(r, rule.Queue)
		if r.Priority == Low {
			c.MaxWait = min(c.MaxWait, rule.Queue.MaxWait.Microseconds()/2)
		}
	}
	if rule.Mode == rules.Meter || r.Record {
		c.Op, c.Entry = meter.Owe, recordedUntil(rule, limit, d.Began)
	}
	if c.Guessed = d.Matches.Unsure && limit.IsFixedWindow(); limit.Bills() {
		c.Legacy = e.options.Upgrading()
		c.Opens = c.Cost == 0 && !c.Legacy && mayTicket(r, d)
	}
	d.gated = d.gated || rule.Ban != nil || rule.QueuesForSlots()
	key := e.keyOf(d, match)
	l, charge := appendZero(&d.Limits), appendZero(&d.group.Charges)
	l.Rule, l.Cost, l.Size, l.Window, l.Shadow = rule, c.Cost, limit.Size, m.Tier.Window, c.Shadow
	l.Key, l.Match, l.charge = key, match, len(d.group.Charges)-1
	charge.Key, charge.Charge, charge.Fallback, charge.Rule, charge.Scope = key, c, rule.Fallback, rule.Name, rule.Regions
	if c.Fair {
		charge.Mark = d.markOf(match, key)
	}
}

// appendZero adds an item to fill in where it lies, which spares copying a large one.
func appendZero[T any](list *[]T) *T {
	n := len(*list)
	*list = slices.Grow(*list, 1)[:n+1]
	clear((*list)[n:])
	return &(*list)[n]
}

// recordedUntil is 0, which leaves a charge's expiry to the store, unless the rule is a log.
// Nothing refuses recorded work, so only sharing entries keeps a log from growing without end.
func recordedUntil(rule *rules.Rule, l *meter.Limit, now int64) int64 {
	if rule.Algorithm != rules.SlidingLog {
		return 0
	}
	step := max(l.Tail/1000, 1)
	return (now+l.Tail)/step*step + step
}

// mayTicket reports whether the request gets a ticket if it is admitted.
func mayTicket(r *Request, d *Decision) bool {
	return r.Ticket || slices.ContainsFunc(d.Matches.List, func(m rules.Match) bool { return m.Rule.NeedsTicket() })
}

// setReserve keeps the rule's reserve from a charge, unless its priority is high. A queue
// must know its reserve either way, and whether it may store what borrowing it needs.
func (e *Engine) setReserve(c *meter.Charge, rule *rules.Rule, priority Priority) {
	if rule.BooksTurns() || c.Fair {
		c.Urgent, c.Legacy = priority == High && rule.Reserve > 0, e.options.Upgrading()
	}
	if priority != High || c.Urgent {
		c.Keep = rule.Reserved(c.Limit.Size)
	}
}

// patience is how long the request may wait in the queue, in microseconds.
func (e *Engine) patience(r *Request, q *rules.Queue) int64 {
	wait := q.MaxWait
	if r.MaxWait != nil {
		wait = min(wait, *r.MaxWait)
	}
	if longest := e.longestHold.Load(); longest != nil && !r.Defer {
		wait = min(wait, *longest)
	}
	return max(wait-r.waited, 0).Microseconds()
}

// orderCharges puts the most specific key first. Where charges are taken one by one,
// an abuser is then stopped by its own limit before it touches those that it shares.
func (d *Decision) orderCharges() {
	order := make([]*Limit, 0, 8)
	for i := range d.Limits {
		if l := &d.Limits[i]; l.charge >= 0 {
			order = append(order, l)
		}
	}
	narrower := func(a, b *Limit) int { return cmp.Compare(a.breadth(), b.breadth()) }
	if slices.IsSortedFunc(order, narrower) {
		return
	}
	slices.SortStableFunc(order, narrower)
	d.unordered = append(d.unordered[:0], d.group.Charges...)
	for i, l := range order {
		d.group.Charges[i], l.charge = d.unordered[l.charge], i
	}
}

// breadth guesses how many callers share the counter: fewer if the key has more
// parts, and then if the limit is smaller. Shadows and meters refuse nobody, so they come last.
func (l *Limit) breadth() int64 {
	if !l.enforced() {
		return math.MaxInt64
	}
	return l.Size - int64(len(l.Rule.Key))*(meter.MaxCount+1)
}
