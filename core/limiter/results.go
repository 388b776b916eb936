package limiter

import (
	"errors"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

const (
	troubleRetry = time.Second     // the retry time when the store gave none
	longestGuess = 5 * time.Second // the store may be back by then
)

var reasons = [...]Reason{
	meter.Fits:  RateLimited, // the counter has room, but its gate is shut
	meter.Later: RateLimited, meter.Never: CostExceedsLimit, meter.QueueFull: QueueFull, meter.QueueSlow: QueueTimeout,
}

// reasonFor does not speak of credit where an override of 0 only shuts some callers out of a plain quota.
func reasonFor(l *Limit, o *meter.Outcome) Reason {
	if l.Banned > 0 && !l.StartsBan && o.Verdict != meter.Never {
		return Banned
	}
	if l.Prepaid() && (o.Billed || l.Rule.Base.Size == 0 || l.Rule.Usage != nil) {
		return NoCredit
	} else if o.Ahead {
		return FairShare
	}
	return reasons[o.Verdict]
}

// readResults copies the group's outcomes into the decision. Of several refusals,
// it names the one with the longest wait.
func (d *Decision) readResults() {
	d.Degraded = d.Degraded || d.group.Degraded
	if d.group.Err != nil {
		d.readError()
		return
	}
	var guess *Limit // refused by a share alone, which any limit's own refusal outranks
	d.charged(func(l *Limit, c *store.Charge) {
		o := &c.Outcome
		d.awaitGrowth(l, o)
		l.Remaining, l.Reset, l.Exceeded = o.Remaining, duration(o.Reset), o.Verdict != meter.Fits
		l.Used, l.Credit = o.Used, o.Credit
		if l.Wait = duration(o.Wait); o.Verdict == meter.Later && d.Request != nil {
			d.endWaitWithOverride(d.Request, l, o.Used)
		}
		if l.gated {
			d.readGate(l, c)
		}
		switch {
		case l.Shadow || d.Reason == CostExceedsLimit || d.Reason == NoCredit:
		case !l.Exceeded:
			d.Delay = max(d.Delay, l.Wait)
		case c.OverShare:
			if l.Wait, l.Reset = min(l.Wait, longestGuess), min(l.Reset, longestGuess); guess == nil || l.Wait > guess.Wait {
				guess = l
			}
		case d.Allowed || o.Verdict == meter.Never || l.Wait > d.RetryAfter:
			d.refuse(reasonFor(l, o), l.Rule, l.Wait)
		}
	})
	if d.Allowed && guess != nil {
		d.refuse(StoreDegraded, guess.Rule, guess.Wait)
	}
	if !d.Allowed {
		d.Delay = 0
	}
	if d.Reason == RateLimited && !d.Rule.Renews() && d.RetryAfter > duration(meter.MaxPeriod) { // a shorter wait is for an override's end
		d.RetryAfter = 0
	}
}

// readError refuses a request that the store could not judge, unless only shadows and meters asked.
func (d *Decision) readError() {
	busy := errors.Is(d.group.Err, store.ErrBusy)
	d.charged(func(l *Limit, c *store.Charge) {
		switch {
		case !l.enforced() || !d.Allowed:
		case busy:
			d.refuse(Busy, l.Rule, troubleRetry)
		case c.Fallback.Mode == store.Deny || !d.group.Degraded: // or there is no fallback at all
			d.refuse(StoreUnavailable, l.Rule, troubleRetry)
		}
	})
	d.Limits = d.Limits[:0]
}

func (d *Decision) needsTicket() bool {
	for i := range d.Limits {
		if d.Limits[i].Rule.NeedsTicket() {
			return true
		}
	}
	return d.unbilled != nil && d.unbilled.mayOwe(d.Set, (*rules.Rule).NeedsTicket)
}

// endWaitWithOverride shortens a wait that reaches past the end of a temporary override, since
// other numbers hold from then on. A bucket has another counter then, and a window may have room.
func (d *Decision) endWaitWithOverride(r *Request, l *Limit, used int64) {
	tier := d.Matches.List[l.Match].Tier
	if tier.Index <= 0 || len(r.Views) > 0 {
		return
	}
	until := l.Rule.Overrides[tier.Index-1].Until
	left := until.Sub(time.UnixMicro(d.Began))
	if until.IsZero() || l.Wait <= left {
		return
	}
	var then rules.Matches
	then.Accounts = d.Matches.Accounts
	l.Rule.Counter(&then, r.Attributes, until.UnixMicro())
	if next := then.List[0].Limit; next.Kernel == meter.BucketKernel && l.Cost <= next.Size || used+max(l.Cost, 1) <= next.Size {
		l.Wait = left
	}
}
