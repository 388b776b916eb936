package simulation_test

import (
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/tests/simstore"
)

func (r *run) awaitRecovery() {
	most := 5*time.Second + r.lingers
	for healed := time.Now(); slices.ContainsFunc(r.all(), (*instance).Degraded); time.Sleep(250 * time.Millisecond) {
		if time.Since(healed) > most {
			r.t.Errorf("recovery: still degraded after %v", most)
			return
		}
	}
}

func (r *run) judge() {
	time.Sleep(6 * time.Second) // a read of the rules may still hang
	r.judgeEdits()
	r.judgeAnswers()
	for _, on := range quotas {
		r.judgeQuota(on)
		r.judgeBill(on, on, quota)
	}
	r.judgeBill("tokens", "tokens", 1_000_000)
	r.judgeBill("tokens", "calls", 1_000_000)
	r.judgePace("paced", "", 5)
	r.judgePace("payment", "", 10)
	r.judgePace("payment", "0", 1)
	r.judgeSlots()
	r.judgeBans()
	r.judgeAccounts()
	r.judgeUsage()
	r.judgeRetryAfter()
}

// counted lists the answers that the saved rules gave on a key, under their own numbers.
func (r *run) counted(on string) []*answer {
	return slices.DeleteFunc(slices.Clone(r.answers), func(a *answer) bool { return a.on != on || a.get || a.Set.Rule("window") == nil })
}

func (r *run) judgeAnswers() {
	for _, a := range r.answers {
		switch {
		case a.Set.Rule("built-in") != nil && !r.aloneWithTheStore:
			r.t.Errorf("rules: a check was judged by the built-in rule")
		case a.Reason == limiter.NotReady && !r.wiped:
			r.t.Errorf("answer: a check got no decision")
		case r.exact && a.on != "account" && (a.Degraded || a.Reason == limiter.Busy || a.slow && a.Waited == 0 && a.on != "payment" && a.on != "usage"): // which waits for its record
			r.t.Errorf("answer: with healthy counters, a check on %s got %q, degraded %v, slow %v", a.on, a.Reason, a.Degraded, a.slow)
		case a.Reason == limiter.StoreDegraded && (a.RetryAfter <= 0 || a.RetryAfter > 5*time.Second):
			r.t.Errorf("retry: a guess of %v", a.RetryAfter)
		default:
			continue
		}
		return
	}
}

// judgeQuota holds a key to its limit, and to refusing in its name only when it is spent.
func (r *run) judgeQuota(on string) {
	var admitted, perhapsSpent int64
	answers := r.counted(on)
	for _, a := range answers {
		if a.Allowed {
			admitted += a.cost
		}
		if a.Allowed || a.slow || a.by.killed.Load() {
			perhapsSpent += a.cost
		}
	}
	most := int64(quota + r.extraShares*quota/r.size)
	if admitted > most && !r.unbounded && !r.aloneWithTheStore {
		r.t.Errorf("bound: %s admitted %d, and the most is %d", on, admitted, most)
	}
	for _, a := range answers {
		if a.Reason == limiter.RateLimited && perhapsSpent+a.cost <= quota {
			r.t.Errorf("retry: %s said to wait %v, with %d of %d spent", on, a.RetryAfter, perhapsSpent, quota)
			return
		}
	}
}

// bill is what was admitted and settled, as a range: a process may have taken some with it.
func (r *run) bill(answers []*answer, rule string) (least, most int64) {
	for _, a := range answers {
		lost := a.by.killed.Load() || a.by.stopped.Load() && a.slow
		unsettled := len(a.reporters) > 0 && (r.wiped || a.by.stopped.Load() || slices.ContainsFunc(a.reporters, func(in *instance) bool { return in.stopped.Load() }))
		switch {
		case rule == "slots" && r.repliesLost && (a.slow || a.Waited > 100*time.Millisecond): // no ticket names a slot whose reply was lost
			most += a.cost
		case !a.Allowed && a.slow && (lost || rule == "bucket" || rule == "shared"): // a bucket is not given back
			most += a.cost
		case !a.Allowed:
		case lost:
			least, most = least+min(a.settled-a.cost, 0)*2, most+max(a.cost, 2*a.settled-a.cost)
		case a.Degraded && a.reportLost: // the instance that issued the ticket cannot know of that call
			least, most = least+min(2*a.settled-a.cost, a.cost), most+max(2*a.settled-a.cost, a.cost)
		case unsettled, a.slow && a.Degraded && rule == "calls": // its ticket may name a later cell than the store's
			least, most = least+min(a.cost, a.settled), most+max(a.cost, a.settled)
		default:
			least, most = least+a.settled, most+a.settled
		}
	}
	return least, most
}

// judgeBill expects the store to hold that.
func (r *run) judgeBill(on, rule string, limit int64) {
	least, most := r.bill(r.counted(on), rule)
	if used := r.used(rule, limit); used < min(least, limit) || used > most {
		r.t.Errorf("bill: the store holds %d for %s, want %d to %d", used, rule, least, most)
	}
}

// judgePace follows an ideal bucket through the times at which requests left.
func (r *run) judgePace(on, merchant string, rate float64) {
	left := slices.DeleteFunc(r.counted(on), func(a *answer) bool { return !a.Allowed || merchant != "" && a.merchant != merchant })
	slices.SortFunc(left, func(a, b *answer) int { return a.left().Compare(b.left()) })
	burst := 1.01 + rate*4*r.roundTrip.Seconds()
	if on == "paced" {
		burst += float64(r.resets)
	}
	if !r.exact { // the shares' turns are even, but not in step, and each extra share adds its rate
		burst, rate = burst+2*float64(r.size+r.extraShares), rate*(1+float64(r.extraShares)/float64(r.size))
	}
	for i, level := 0, 0.0; i < len(left) && !r.unbounded && !r.aloneWithTheStore; i++ {
		if level = max(level-rate*left[i].left().Sub(left[max(i-1, 0)].left()).Seconds(), 0) + 1; level > burst {
			r.t.Errorf("pace: %s %s was %.2f requests ahead of its rate after %v", on, merchant, level, left[max(i-12, 0):i+1])
			return
		}
	}
}

// judgeRetryAfter expects the wait that one instance names to be needed and enough on another.
func (r *run) judgeRetryAfter() {
	all, request := r.all(), simstore.Request(2, "on", "brief", "key", r.key)
	here, there := simstore.Instance{Engine: all[0].Engine}, simstore.Instance{Engine: all[len(all)-1].Engine}
	here.Ask(request)
	wait := here.Ask(request).RetryAfter
	time.Sleep(wait - 100*time.Millisecond)
	early := there.Ask(request).Allowed
	time.Sleep(100 * time.Millisecond)
	if d := there.Ask(request); early || !d.Allowed || d.Degraded {
		r.t.Errorf("retry: of %v: admitted early %v, on time %v", wait, early, d.Allowed)
	}
}

func (r *run) judgeEdits() {
	for _, in := range r.all() {
		for _, name := range append([]string{"window"}, r.edits...) {
			if in.Rules().Rule(name) == nil {
				r.t.Fatalf("edit: an instance has lost the rule %s", name)
			}
		}
	}
}
