package envoy

import (
	"math"
	"slices"
	"time"

	"github.com/weir-limiter/weir/adapters/inbound/answer"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

// The codes of a response and of a descriptor's status.
const (
	codeOK        = 1
	codeOverLimit = 2
)

// reply is the memory that a RateLimitResponse is built in.
type reply struct {
	out     writer
	scratch []byte
	owned   []uint64         // the owners of each limit
	part    limiter.Decision // the limits of one descriptor
}

func (x *exchange) encode() []byte {
	d, w := &x.decision, &x.out
	*w = (*w)[:0]
	w.number(1, code(!d.Allowed)) // overall_code
	over := x.assign()
	for i := range x.descriptors {
		x.writeStatus(1<<i, over)
	}
	// Those who come from Envoy ratelimit get these from Envoy, which makes them of the statuses.
	envoySays := slices.ContainsFunc(d.Limits, func(l limiter.Limit) bool { return l.Rule.Descriptor != nil })
	x.scratch = answer.Headers(x.scratch, d, func(name string, value []byte) {
		switch name {
		case "Cache-Control", "X-Weir-Decision": // these would speak for the upstream's response
		case "X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset":
			if !envoySays {
				w.header(3, name, view(value))
			}
		case "X-Weir-Ticket":
			w.header(4, name, view(value)) // request_headers_to_add
		default:
			w.header(3, name, view(value)) // response_headers_to_add
		}
	})
	if !d.Allowed {
		var contentType string
		_, contentType, x.scratch = answer.ForEndUser(x.scratch[:0], d)
		w.header(3, "Content-Type", contentType)
		w.text(5, view(x.scratch)) // raw_body
	}
	return *w
}

// assign finds each limit's owners, and returns the descriptors that caused a refusal.
func (x *exchange) assign() (over uint64) {
	d := &x.decision
	x.owned = x.owned[:0]
	for i := range d.Limits {
		l := &d.Limits[i]
		if x.owned = append(x.owned, x.owners(&d.Matches.List[l.Match])); l.Exceeded && !l.Shadow {
			over |= x.owned[i] &^ l.Spared
		}
	}
	if !d.Allowed && over == 0 { // a block, or trouble with the store
		for i := range d.Matches.List {
			if m := &d.Matches.List[i]; m.Rule == d.Rule {
				over |= x.owners(m)
			}
		}
	}
	return over
}

func (x *exchange) writeStatus(descriptor, over uint64) {
	d, w := &x.decision, &x.out
	x.part.Rule, x.part.Limits = d.Rule, x.part.Limits[:0]
	for i, owners := range x.owned {
		if owners&descriptor != 0 {
			x.part.Limits = append(x.part.Limits, d.Limits[i])
		}
	}
	status := w.open(2) // statuses
	w.number(1, code(over&descriptor != 0))
	if l := answer.Tightest(&x.part); l != nil {
		w.currentLimit(&d.Matches.List[l.Match])
		w.number(3, min(l.Remaining, math.MaxUint32)) // limit_remaining
		if l.Renews() {
			reset := w.open(4)                                      // duration_until_reset
			w.number(1, int64((l.Reset+time.Second-1)/time.Second)) // Envoy reads only the seconds
			w.close(reset)
		}
	}
	w.close(status)
}

func (w *writer) currentLimit(m *rules.Match) {
	count, unit, multiplier := inUnits(m.Tier)
	limit := w.open(2)
	w.number(1, min(count, math.MaxUint32))
	w.number(2, unit)
	w.text(3, m.Rule.Name)
	if multiplier > 1 {
		wrapper := w.open(4)
		w.number(1, multiplier)
		w.close(wrapper)
	}
	w.close(limit)
}

// inUnits gives a rate as a count in a multiple of one of Envoy's units.
func inUnits(tier *rules.Tier) (count, unit, multiplier int64) {
	rate := tier.Rate
	if unit := slices.Index(rules.EnvoyUnits[:], rate.Period); unit >= 0 {
		return rate.Count, int64(unit), 1
	}
	for unit := slices.Index(rules.EnvoyUnits[:], 24*time.Hour); unit > 0; unit-- {
		if rate.Period%rules.EnvoyUnits[unit] == 0 {
			return rate.Count, int64(unit), int64(rate.Period / rules.EnvoyUnits[unit])
		}
	}
	return int64(min(math.Ceil(rate.PerSecond()), math.MaxUint32)), 1, 1 // a second
}

func (w *writer) header(id byte, name, value string) {
	header := w.open(id)
	w.text(1, name)
	w.text(2, value)
	w.close(header)
}

func code(over bool) int64 {
	if over {
		return codeOverLimit
	}
	return codeOK
}
