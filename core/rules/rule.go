package rules

import (
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// Rule is one compiled rule. A block or exempt rule has no Algorithm and no Base.
type Rule struct {
	Name      string
	Index     int // in Set.Rules
	Line      int // in the rule file
	Algorithm Algorithm
	Action    Action
	Mode      Mode
	Key       []string // attribute names, in lower case
	Fair      []string // the attributes whose values share each counter evenly
	Unit      string
	Cost      int64 // multiplies what it is charged
	Hidden    bool  // from end users
	Fallback  store.Fallback
	Regions   store.Scope // where its counters are, if there are several
	Lease     bool
	Reserve   float64 // the share, 0 to 1, that only high priority may spend
	Queue     *Queue
	Hold      time.Duration // of a concurrency slot
	Adaptive  *Adaptive
	Ban       *Ban
	RefundOn  Statuses
	ChargeOn  Statuses
	ResetOn   Statuses
	Response  *Response
	Usage     *Usage // nil unless it keeps usage
	Base      *Tier
	Overrides []*Override // its own, and then any temporary ones

	RenamedFrom []string // its former names, the oldest first
	Descriptor  []string // the keys of the Envoy descriptors that it applies to, or nil for a rule of whole requests
	CountsAs    []string // names its counters in place of its own name, so that other rules can have the same ones

	entries        []string // the attributes that the Descriptor's keys become
	replaces       []int    // by Index
	set            *Set
	match          conditions
	unless         []conditions // any one is enough
	overrides      *index
	temporary      *index       // nil without such overrides
	params         map[slot]int // the attributes that its path templates give, and from which segment
	namesAlgorithm bool
	keyParts       []keyPart
	fairParts      []keyPart
	calendar       *calendar // nil unless the window follows one
	slowest        *Tier     // by rate, of Base and the overrides
	fastest        *Tier
}

// NeedsTicket reports whether the rule depends on hearing how a request ended.
func (r *Rule) NeedsTicket() bool {
	return r.Hold > 0 || r.Unit != "" || r.Adaptive != nil || r.ReadsStatus()
}

// ReadsStatus reports whether a reported status can change the rule's counters.
func (r *Rule) ReadsStatus() bool { return len(r.RefundOn)+len(r.ChargeOn)+len(r.ResetOn) > 0 }

// Refunds reports whether a report with that status gives the charge back. 0 is no status.
func (r *Rule) Refunds(status int) bool {
	return r.RefundOn.Has(status) || len(r.ChargeOn) > 0 && status != 0 && !r.ChargeOn.Has(status)
}

// Charge is what the rule takes for a request of that cost.
func (r *Rule) Charge(cost int64) int64 {
	if r.Cost <= 1 {
		return cost
	}
	return min(cost, meter.MaxSpent/r.Cost) * r.Cost
}

// ExemptsRequest reports whether the rule lifts all of a request's limits. One with a descriptor lifts only that one's.
func (r *Rule) ExemptsRequest() bool {
	return r.Action == Exempt && r.Mode != Shadow && r.Descriptor == nil
}

// Renews reports whether time alone frees what was spent, as it does but for a lifetime's limit.
func (r *Rule) Renews() bool { return r.Base == nil || r.Base.Rate.calendar != lifetime }

// PublicName is the name as an end user may see it.
func (r *Rule) PublicName() string {
	if r.Hidden {
		return ""
	}
	return r.Name
}

// BooksTurns reports whether the rule has a queue whose turns are known in advance: a bucket's.
func (r *Rule) BooksTurns() bool { return r.Queue != nil && r.Algorithm != Concurrency }

// QueuesForSlots reports whether a request that finds no slot waits for one.
func (r *Rule) QueuesForSlots() bool { return r.Queue != nil && r.Algorithm == Concurrency }

// Current returns a limit that the rule once gave, unless it is a bucket's and an edit
// has put its rate outside those that the rule gives now. It then returns the nearest.
func (r *Rule) Current(old *meter.Limit) *meter.Limit {
	slowest, fastest := &r.slowest.limit, &r.fastest.limit
	rate := func(l *meter.Limit) float64 { return float64(l.Count) / float64(l.Period) }
	switch {
	case old.Kernel != meter.BucketKernel || fastest.Count == 0 || r.Adaptive != nil:
	case rate(old) > rate(fastest):
		return fastest
	case rate(old) < rate(slowest):
		return slowest
	}
	return old
}

// Attributes returns the sorted names of the attributes that the rule reads, and those
// that its path templates give. A name may be in both.
func (r *Rule) Attributes() (read, params []string) {
	names := r.set.slots.names
	read = slices.Concat(r.Key, r.Fair, r.entries)
	var all []*condition
	for _, cs := range r.allConditions() {
		all = append(all, cs.all...)
	}
	for _, c := range all {
		read = append(read, names[c.slot])
		for _, template := range c.patterns {
			for _, p := range template.params {
				params = append(params, names[p.slot])
			}
		}
	}
	if name := r.Anchor(); name != "" {
		read = append(read, name)
	}
	slices.Sort(read)
	slices.Sort(params)
	return slices.Compact(read), slices.Compact(params)
}

// Anchor returns the attribute that says when a request's windows begin, or "".
func (r *Rule) Anchor() string {
	if r.calendar == nil || r.calendar.readAnchor == nil {
		return ""
	}
	return r.set.slots.names[r.calendar.slot]
}

// Needs returns the first attribute that a request must bring to match the rule, and that wanted picks, or "".
func (r *Rule) Needs(wanted func(attribute string) bool) string {
	for _, c := range r.match.all {
		if name := r.set.slots.names[c.slot]; c.segment == 0 && wanted(name) {
			return name
		}
	}
	return ""
}

func (r *Rule) allConditions() []*conditions {
	all := []*conditions{&r.match}
	for i := range r.unless {
		all = append(all, &r.unless[i])
	}
	for _, o := range r.Overrides {
		all = append(all, &o.match)
	}
	return all
}

// Algorithm is how a rule counts.
type Algorithm string

// The algorithms.
const (
	TokenBucket   Algorithm = "token_bucket"
	LeakyBucket   Algorithm = "leaky_bucket"
	FixedWindow   Algorithm = "fixed_window"
	SlidingWindow Algorithm = "sliding_window"
	SlidingLog    Algorithm = "sliding_log"
	Concurrency   Algorithm = "concurrency"
)

func (a Algorithm) isBucket() bool { return a == TokenBucket || a == LeakyBucket }
func (a Algorithm) isWindow() bool { return a == FixedWindow || a == SlidingWindow || a == SlidingLog }

// Action is what a rule does to the requests that it matches.
type Action string

// The actions.
const (
	Limit  Action = "limit"
	Block  Action = "block"
	Exempt Action = "exempt"
)

// Mode is how far a rule is switched on.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce"
	Shadow  Mode = "shadow"
	Meter   Mode = "meter"
	Off     Mode = "off"
)

// Tier is one set of numbers for a rule's counters: its own, or an override's.
type Tier struct {
	Index int    // 0 for the rule's own, i+1 for Overrides[i], below 0 for an account's or a descriptor's own
	ID    string // of a temporary override
	Rate  Rate   // for concurrency, the limit as a Count with no Period
	Size  int64  // the burst, a window's count, or the concurrency limit
	// Window is the time in which Size may be spent, in seconds rounded up. It is 0
	// where there is no one such time: for concurrency, a month or a year.
	Window int64

	family  family
	limit   meter.Limit
	current []atomic.Pointer[placedLimit] // of a calendar rule: the one last used, by anchor
}

// Override gives some of a rule's requests other numbers.
type Override struct {
	Tier  *Tier
	Until time.Time // zero if it never expires

	match    conditions
	absent   []slot // attributes that the request must lack, which only a temporary one can ask for
	scope    string
	generous bool // allows more than the rule's own numbers
}

func (o *Override) expired(now int64) bool { return !o.Until.IsZero() && now >= o.Until.UnixMicro() }

func (o *Override) lacksAbsent(m *Matches) bool {
	for _, at := range o.absent {
		if m.values[at].counted != "" {
			return false
		}
	}
	return true
}

// Queue bounds the wait of requests that are over a limit.
type Queue struct {
	MaxWait time.Duration
	MaxSize int64
}

// Adaptive is the range that a rate may move in, and the thresholds that move it.
// A threshold of 0 is not set.
type Adaptive struct {
	Min, Max                     Rate
	Latency                      time.Duration
	ErrorRatio, CPU, QueueLength float64
	WarmUp                       time.Duration // 0 if the backend is never cold
}

// Response is what a refused end user is told. Fields left out are zero, except that
// a Body always has a ContentType.
type Response struct {
	Status                     int
	Message, Body, ContentType string
}

// Statuses is a set of HTTP statuses, as inclusive ranges.
type Statuses []struct{ From, To int }

// Has reports whether the status is in the set.
func (s Statuses) Has(status int) bool {
	for _, r := range s {
		if r.From <= status && status <= r.To {
			return true
		}
	}
	return false
}

// Reserved is the part of a limit of that size that is kept for high priority.
func (r *Rule) Reserved(size int64) int64 { return int64(math.Round(r.Reserve * float64(size))) }
