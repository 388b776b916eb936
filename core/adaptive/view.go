package adaptive

import (
	"math"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
)

// view is a rule's limits under one rate and burst, each made when first asked for.
type view struct {
	rule        *rules.Rule
	rate, burst float64                       // multiples of the rule's own
	limits      []atomic.Pointer[meter.Limit] // by tier
}

func newView(rule *rules.Rule, rate, burst float64) *view {
	return &view{rule, clamp(rule, rate), clamp(rule, burst), make([]atomic.Pointer[meter.Limit], 1+len(rule.Overrides))}
}

func (v *view) perSecond() float64 { return v.rate * v.rule.Base.Rate.PerSecond() }

func (v *view) limit(match *rules.Match) *meter.Limit {
	if v.rate == 1 && v.burst == 1 {
		return match.Limit
	}
	if match.Tier.Index < 0 { // not one of the rule's
		return v.scale(match)
	}
	cached := &v.limits[match.Tier.Index]
	if cached.Load() == nil {
		cached.Store(v.scale(match))
	}
	return cached.Load()
}

func (v *view) scale(match *rules.Match) *meter.Limit {
	limit := scaled(match.Limit, v.rate)
	switch v.rule.Algorithm {
	case rules.TokenBucket:
		limit.Size = scaled(match.Limit, v.burst).Size
	case rules.LeakyBucket:
		limit.Size = match.Limit.Size // it is no burst, only the largest cost
	}
	return &limit
}

func scaled(limit *meter.Limit, multiple float64) meter.Limit {
	const whole = 1e9
	return limit.Scaled(int64(min(math.Ceil(multiple*whole), whole*whole)), whole)
}
