package rules

import (
	"fmt"
	"math/big"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/meter"
)

// MaxEntries bounds the limits whose counters keep an entry for each request.
const MaxEntries = 10_000

// tier reads the numbers of a rule (index 0) or of an override. It returns nil if they are faulty.
func (c *compiler) tier(d *draft, o object, line, index int) *Tier {
	if d.Algorithm == Concurrency {
		if o["limit"] == nil {
			c.fault(line, "limit is missing", "say how many requests may run at once, such as limit: 2")
		}
		if size, ok := c.count(o["limit"], 0, MaxEntries); ok {
			return &Tier{Index: index, Rate: Rate{Count: size}, Size: size}
		}
		return nil
	}
	rate, ok := c.rate(o["rate"])
	burst, hasBurst := c.count(o["burst"], 0, meter.MaxCount)
	switch {
	case ok:
		ok = c.rateSuits(d, o, rate, index != 0)
	case o["rate"] != nil || d.Algorithm == "":
	case index == 0 || o["burst"] == nil:
		c.fault(line, "rate is missing", "add one, such as rate: 10/s")
	case d.Base != nil:
		rate, ok = d.Base.Rate, true
	}
	switch {
	case !ok:
		return nil
	case !hasBurst:
		if burst = rate.Count; index != 0 && d.Algorithm == TokenBucket && d.Base != nil && !d.Base.Rate.exceeds(rate) {
			burst = max(burst, d.Base.Size) // a higher rate never lowers it
		}
	case burst > 0 && rate.Count == 0:
		c.wrong(o["burst"], "would never refill at a rate of 0", "remove burst to refuse everything, or give a rate")
	case burst == 0 && rate.Count > 0:
		c.wrong(o["burst"], "would refuse everything", "write burst: 1 for no burst, or rate: 0/s to refuse everything")
	}
	return &Tier{Index: index, Rate: rate, Size: burst}
}

// rateSuits checks a tier's rate against the rule's algorithm.
func (c *compiler) rateSuits(d *draft, o object, rate Rate, isOverride bool) bool {
	f := o["rate"]
	switch {
	case d.Algorithm == "":
	case rate.calendar == lifetime && d.Algorithm != FixedWindow:
		c.wrong(f, "is for a lifetime, which only fixed_window counts", "use algorithm: fixed_window")
	case rate.calendar.varies() && d.Algorithm != FixedWindow:
		c.wrong(f, "is by the month or year, which only fixed_window counts", fmt.Sprintf("use algorithm: fixed_window, or a period of %dday", rate.calendar/day))
	case d.Algorithm == SlidingLog && rate.Count > MaxEntries:
		c.wrong(f, fmt.Sprintf("is over sliding_log's most, %d", MaxEntries), "use algorithm: sliding_window")
	case isOverride && d.Algorithm.isWindow() && d.Base != nil && !rate.samePeriod(d.Base.Rate):
		c.wrong(f, "has another period than the rule, whose usage it takes over",
			fmt.Sprintf("write it per %s, or make it a rule of its own", d.Base.Rate.written))
	case rate.Period > time.Second && rate.Count > 0 && o["burst"] == nil && !d.namesAlgorithm:
		c.wrong(f, fmt.Sprintf("is ambiguous: a full bucket and its refill admit %d in the first period", 2*rate.Count),
			fmt.Sprintf("add algorithm: sliding_window for at most %d in any period, or burst: %[1]d for the bucket", rate.Count))
	default:
		return true
	}
	return false
}

func (c *compiler) overrides(d *draft) []*Override {
	f := d.fields["overrides"]
	if !c.has(f, List, "list them, such as - { match: { plan: pro }, rate: 100/s }") {
		return nil
	}
	var overrides []*Override
	for i, item := range f.Value.Items {
		if override := c.override(d, item, i+1); override != nil {
			overrides = append(overrides, override)
		}
	}
	if !slices.ContainsFunc(overrides, func(o *Override) bool { return o.match.namesHead() }) {
		for _, o := range overrides {
			c.coverHead(&o.match)
		}
	}
	return overrides
}

var overrideFields = []string{"match", "rate", "burst", "limit", "until"}

const untilMend = "write a time with its offset, such as 2030-01-31T18:00:00Z"

func (c *compiler) override(d *draft, item *Node, index int) *Override {
	o := c.object(&Field{Name: "an override", Line: item.Line, Value: item}, overrideFields...)
	if o == nil {
		return nil
	}
	c.forbidUnused(o, d.Algorithm)
	override := &Override{Tier: c.tier(d, o, item.Line, index), match: c.conditions(d, o["match"], false), scope: d.scope(o)}
	override.Until, _ = read(c, o["until"], untilMend, ParseTime)
	if match := o["match"]; o["until"] == nil && (match == nil || match.Value.Kind == Map && len(match.Value.Fields) == 0) {
		c.fault(item.Line, "an override with no match and no until always applies", "add one of them, or change the rule's own numbers")
	}
	return override
}

// finish builds the tier's limit.
func (t *Tier) finish(r *Rule, scope string) {
	t.family = r.familyOf(scope)
	period := t.Rate.Period.Microseconds()
	window := big.NewRat(period, meter.Second)
	switch r.Algorithm {
	case TokenBucket, LeakyBucket:
		t.limit = meter.Bucket(t.Rate.Count, period, t.Size)
		t.limit.Even, t.limit.Leased = r.Algorithm == LeakyBucket, r.Lease
		if r.Queue != nil {
			t.limit.MaxTurns, t.limit.LongestWait = r.Queue.MaxSize, r.Queue.MaxWait.Microseconds()
		}
		if t.Rate.Count > 0 {
			window.Mul(window, big.NewRat(t.Size, t.Rate.Count))
		}
	case FixedWindow:
		t.limit = meter.FixedWindow(t.Size, period)
		r.Bill(&t.limit)
	case SlidingWindow:
		t.limit = meter.SlidingWindow(t.Size, period)
	case SlidingLog:
		t.limit = meter.Log(t.Size, period)
	case Concurrency:
		t.limit = meter.Log(t.Size, r.Hold.Microseconds())
	}
	if !t.Rate.calendar.varies() {
		t.Window = wholeSeconds(window)
	}
	if r.calendar != nil {
		t.current = make([]atomic.Pointer[placedLimit], r.calendar.cached())
	}
}

// wholeSeconds rounds up, as far as the horizon.
func wholeSeconds(seconds *big.Rat) int64 {
	const horizon = meter.Horizon / meter.Second
	if seconds.Cmp(big.NewRat(horizon, 1)) > 0 {
		return horizon
	}
	whole := new(big.Int).Quo(seconds.Num(), seconds.Denom()).Int64()
	if !seconds.IsInt() {
		whole++
	}
	return whole
}
