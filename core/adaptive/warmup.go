package adaptive

import (
	"fmt"

	"github.com/weir-limiter/weir/core/rules"
)

// idle reports whether the rule has had no traffic for its warm_up. Time alone makes that so,
// and an instance that finds it so goes by min, whether or not the document says that yet.
func (s *state) idle(rule *rules.Rule, now int64) bool {
	last := s.Active
	if last == 0 { // an earlier release wrote it, or nobody has
		last = s.Began
	}
	return rule.Adaptive.WarmUp > 0 && now-last >= rule.Adaptive.WarmUp.Microseconds()
}

// inForce returns the rate and the burst, as multiples of the rule's own.
func (s *state) inForce(rule *rules.Rule, now int64) (rate, burst float64) {
	if s.idle(rule, now) {
		return minMultiple(rule), minMultiple(rule)
	}
	return s.Rate, s.Burst
}

// startCold begins a warm-up if the tally ends an idle time or says that the backend is cold, and says why.
func (s *state) startCold(rule *rules.Rule, t *tally, now int64) (reason string) {
	var drained float64
	if _, told := t.Signals[Cold]; told {
		// A smaller burst would leave a bucket that is in use in debt, so there it follows over several windows.
		if reason = "the backend is cold"; now-s.Active < 2*window {
			drained = max(s.Drained, s.Flow.Drained, t.Flow.Drained)
		}
	} else if s.idle(rule, now) {
		reason = fmt.Sprint("no traffic for ", rule.Adaptive.WarmUp)
	}
	if reason != "" {
		least := minMultiple(rule)
		*s = state{Rate: least, Burst: max(least, s.Burst*drained), Began: now, Warming: true, Standing: s.Standing, Drained: drained}
	}
	return reason
}

// warm is the step of a warm-up, which only a cut interrupts. before is the rate at the window's start.
func (s *state) warm(rule *rules.Rule, before float64, cut bool, now int64) {
	if warmUp := rule.Adaptive.WarmUp.Microseconds(); warmUp == 0 {
		s.Warming = false
	} else if !cut {
		s.Rate = min(before+(1-minMultiple(rule))*float64(max(now-s.Began, 0))/float64(warmUp), 1)
		s.Warming = s.Rate < 1
	}
}
