package limiter

import (
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// Reason says why a request was refused.
type Reason string

// The reasons.
const (
	RateLimited      Reason = "rate_limited"
	FairShare        Reason = "fair_share"          // the limit has room, which is kept for keys that have had less
	CostExceedsLimit Reason = "cost_exceeds_limit"  // it can never fit
	NoCredit         Reason = "insufficient_credit" // a prepaid balance is too low
	QueueFull        Reason = "queue_full"
	QueueTimeout     Reason = "queue_timeout"
	Banned           Reason = "banned"
	Busy             Reason = "busy"           // no turn at the store in time
	StoreDegraded    Reason = "store_degraded" // it might fit, if the store could be asked
	Blocked          Reason = "blocked"
	StoreUnavailable Reason = "store_unavailable"
	// NotReady is no decision: the instance has no rules yet. Observers do not see it.
	NotReady Reason = "not_ready"
)

// IsStoreTrouble reports whether the refusal is for want of the store, and no judgement of the rate.
func (r Reason) IsStoreTrouble() bool {
	return r == Busy || r == StoreDegraded || r == StoreUnavailable
}

// Decision is the answer to a Request. It also holds the memory that a check works
// in, so a caller that reuses one allocates nothing.
type Decision struct {
	Allowed    bool
	Reason     Reason        // of a refusal
	Rule       *rules.Rule   // the one that refused or exempted, if any did
	RetryAfter time.Duration // 0 if waiting will not help
	Limits     []Limit       // in the rules' order
	Degraded   bool          // answered without the shared store
	Waited     time.Duration // held in a queue
	Delay      time.Duration // until the booked turn of a deferred request
	Ticket     string

	// For observers.
	Began   int64 // Unix microseconds
	Peek    bool
	Request *Request
	Set     *rules.Set
	Matches rules.Matches

	group     store.Group
	groups    [1]*store.Group
	identity  []byte
	unordered []store.Charge
	billed    []Billed
	unbilled  *Unbilled // what it owes if it is admitted, once its account can be read
	gated     bool      // some limit is
	amounts   []amount  // of an Envoy call
}

// Limit is where one rule stands for this request.
type Limit struct {
	Rule      *rules.Rule
	Cost      int64 // what the request asked of it
	Size      int64
	Used      int64         // can pass Size
	Credit    int64         // the balance; negative if it is overdrawn
	Remaining int64         // with credit
	Reset     time.Duration // until it is whole again
	Wait      time.Duration // until its booked turn or, if it is exceeded, until the request would fit
	Window    int64         // the seconds in which Size may be spent, or 0
	Banned    time.Duration // what is left of its key's ban
	StartsBan bool          // by this refusal
	Shadow    bool
	Exceeded  bool      // it refused the request or, as a shadow, would have
	TooLarge  bool      // the cost is more than an adaptive limit holds at its present rate
	Key       store.Key // of its counter
	Match     int       // its place in the decision's Matches
	Spared    uint64    // if it is exceeded, a bit for each descriptor that came early enough to fit

	Credits []meter.Credit // that can be spent, soonest to expire first; a check leaves them out
	Partial bool           // of a look-up: a region is out of reach, and counts as it last told

	charge int // its place in the group, or -1 for a shadow block
	gate   int // that of its gate, if it is gated
	gated  bool

	onGuessKey bool // its charge is not on the counter of Key, which is billed
}

// enforced reports whether the limit can refuse a request.
func (l *Limit) enforced() bool { return !l.Shadow && l.Rule.Mode != rules.Meter }

// Public reports whether headers may tell an end user of the limit.
func (l *Limit) Public() bool { return l.enforced() && !l.Rule.Hidden }

// Prepaid reports whether the limit is only a balance, which no wait renews.
func (l *Limit) Prepaid() bool { return l.Size == 0 && l.Rule.MayPrepay() }

// Renews reports whether Reset is worth waiting for.
func (l *Limit) Renews() bool { return !l.Prepaid() && l.Rule.Renews() }

func (d *Decision) reset(began int64, set *rules.Set, peek bool) {
	d.Allowed, d.Reason, d.Rule, d.RetryAfter, d.Limits = true, "", nil, 0, d.Limits[:0]
	d.Degraded, d.Waited, d.Delay, d.Ticket = false, 0, 0, ""
	d.Began, d.Peek, d.Set, d.gated, d.unbilled = began, peek, set, false, nil
	d.group.Charges, d.group.Began, d.group.Peek = d.group.Charges[:0], began, peek
	d.groups[0], d.amounts = &d.group, d.amounts[:0]
}

func (d *Decision) refuse(reason Reason, rule *rules.Rule, retryAfter time.Duration) {
	d.Allowed, d.Reason, d.Rule, d.RetryAfter = false, reason, rule, retryAfter
}

// charged calls f for each limit that has a charge in the group.
func (d *Decision) charged(f func(*Limit, *store.Charge)) {
	for i := range d.Limits {
		if l := &d.Limits[i]; l.charge >= 0 {
			f(l, &d.group.Charges[l.charge])
		}
	}
}

func duration(microseconds int64) time.Duration {
	return time.Duration(microseconds) * time.Microsecond
}
