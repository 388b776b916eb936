package adaptive

import (
	"fmt"
	"maps"
	"math"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
)

const (
	window         = meter.Second
	enoughSamples  = 10
	sampleLife     = 30 * meter.Second
	signalLife     = 90 * meter.Second // outlasts a feed that comes once a minute
	driftPerSecond = 1.1
	burstShed      = 0.25 // of a second's refill
	burstGain      = 0.05
)

// state is a rule's document: where its rate stands, and the window so far. Rate and
// Burst are multiples of the rule's own, so they stay true when it is edited.
type state struct {
	Rate     float64             `json:"rate"`
	Burst    float64             `json:"burst"`
	Calm     int                 `json:"calm"`     // windows in a row
	Began    int64               `json:"began"`    // the window, in Unix microseconds
	Sampled  int64               `json:"sampled"`  // when a sample last came
	Standing map[Measure]reading `json:"standing"` // the signals that steps have used
	tally

	Active  int64   `json:"active,omitempty"`       // when traffic or a signal of cold last came
	Warming bool    `json:"warming,omitempty"`      // the rate is on its way up from min
	Drained float64 `json:"last_drained,omitempty"` // in the window before
}

type reading struct {
	Value float64 `json:"value"`
	At    int64   `json:"at"`
}

// atRest reports whether the state will stay as it is until something is added.
func (s *state) atRest(rule *rules.Rule, now int64) bool {
	if rule.Adaptive.WarmUp > 0 {
		return s.idle(rule, now)
	}
	return s.Rate == 1 && s.Burst == 1 && s.Signals == nil
}

// advance adds the tally and, if the window is over, takes its step. It returns why the
// rate changed, if it did, and whether the state needs saving. alone says that the
// window holds this instance's traffic only.
func (s *state) advance(rule *rules.Rule, t *tally, now int64, alone bool) (reason string, changed bool) {
	if now-s.Began > signalLife {
		s.tally = tally{} // nobody was awake to close this window
	}
	if _, cold := t.Signals[Cold]; cold || t.Flow != (flow{}) {
		reason = s.startCold(rule, t, now)
		s.Active = now
	} else if s.idle(rule, now) {
		return "", false // there is nothing to steer until traffic comes
	}
	rate, burst, used := s.Rate, s.Burst, s.Signals != nil
	if s.Rate = clamp(rule, s.Rate); s.Began == 0 && t.Signals == nil {
		s.Began = now
	}
	if s.add(t); t.Health != (health{}) {
		s.Sampled = now
	}
	s.Signals = s.Signals.without(Cold)
	// A window from far in the future was opened by a wrong clock, and must not stall the rest.
	if span := now - s.Began; span < window && span > -signalLife {
		return reason, !t.empty()
	}
	before, warming := s.Rate, s.Warming
	reason, cut := s.step(rule, now, alone)
	if warming {
		if s.warm(rule, before, cut, now); !cut {
			reason = "warming up"
		}
	}
	if s.Rate = clamp(rule, s.Rate); s.Rate == rate {
		reason = ""
	}
	s.moveBurst(rule, warming)
	s.Began, s.Drained, s.Flow = now, s.Flow.Drained, flow{}
	return reason, !t.empty() || used || s.Rate != rate || s.Burst != burst
}

func (s *state) step(rule *rules.Rule, now int64, alone bool) (reason string, cut bool) {
	if now-s.Sampled > sampleLife {
		s.Health = health{} // what was left in doubt
	}
	measured, doubtful := s.Health.measures(rule.Adaptive)
	fresh := measured.worst(s.Signals)
	standing, quietFrom := s.useSignals(now)
	if len(fresh) == 0 {
		return s.drift(max(quietFrom, s.Sampled+sampleLife), now), false
	}
	pressure, reason := fresh.pressure(rule.Adaptive)
	// An old signal cuts no second time, but it still forbids growth.
	old, _ := standing.pressure(rule.Adaptive)
	e := evidence{pressure: max(pressure, min(old, 1)), completed: s.completed(rule, now, alone), inUse: s.Flow.Held > 0}
	s.Rate, s.Calm = law(s.Rate, s.Calm, e)
	switch s.Health = doubtful; {
	case s.Calm == 0:
		return reason, pressure > 1
	case e.inUse:
		return fmt.Sprintf("in use, and calm window %d in a row", s.Calm), false
	}
	return fmt.Sprintf("under its rate, and calm window %d in a row", s.Calm), false
}

// useSignals turns fresh signals into standing ones. It returns all that stand, and when the last lapses.
func (s *state) useSignals(now int64) (standing Signals, until int64) {
	standing, readings := Signals{}, map[Measure]reading{}
	maps.Copy(readings, s.Standing)
	for m, value := range s.Signals {
		readings[m] = reading{value, now}
	}
	for m, r := range readings {
		if until = max(until, r.At+signalLife); now < r.At+signalLife {
			standing[m] = r.Value
		}
	}
	s.Standing, s.Signals = readings, nil
	return standing, until
}

// completed is the rate that the backend kept up with, as a multiple of the rule's own.
func (s *state) completed(rule *rules.Rule, now int64, alone bool) float64 {
	f, span := &s.Flow, now-s.Began
	cost, share := f.AdmittedCost, 1.0
	if f.Reported >= enoughSamples {
		cost, share = f.CompletedCost, float64(f.Completed)/float64(max(f.Admitted, f.Completed, 1))
	}
	// A total compares with the rate only if it is all of one counter's, and fills the
	// window. Otherwise every counter is taken to have done as well as the rest.
	whole := len(rule.Key) == 0 && len(rule.Overrides) == 0 && !alone
	if !whole || span < window || span > 2*window || max(f.Admitted, f.Reported) < enoughSamples {
		return s.Rate * share
	}
	return cost / seconds(span) / rule.Base.Rate.PerSecond()
}

// drift moves the rate back to the rule's own, for the part of the window that lies after quietFrom.
func (s *state) drift(quietFrom, now int64) (reason string) {
	if now <= quietFrom {
		return ""
	}
	factor := math.Pow(driftPerSecond, seconds(max(now-max(quietFrom, s.Began), 0)))
	s.Rate, s.Calm, s.Health = min(max(1, s.Rate/factor), s.Rate*factor), 0, health{}
	return "no samples or signals"
}

// moveBurst lets the burst follow the rate. A bucket keeps what it has spent, so to an
// empty one a smaller burst is a debt that admits nothing until it is repaid, and a larger
// one is a gift. While buckets are in use, the burst moves by a part of each refill, but
// a warm-up must end with all of it.
func (s *state) moveBurst(rule *rules.Rule, warming bool) {
	refill := s.Rate * rule.Base.Rate.PerSecond() / float64(max(rule.Base.Size, 1))
	switch {
	case rule.Algorithm != rules.TokenBucket:
		s.Burst = s.Rate
	case s.Rate > s.Burst && s.Flow.Held > 0 && !warming:
		s.Burst = min(s.Rate, s.Burst+burstGain*refill)
	default:
		s.Burst = max(s.Rate, s.Burst*s.Flow.Drained-burstShed*refill)
	}
}

// clamp keeps a multiple of the rule's rate between its min and max.
func clamp(rule *rules.Rule, multiple float64) float64 {
	own := rule.Base.Rate.PerSecond()
	return min(max(multiple, rule.Adaptive.Min.PerSecond()/own), rule.Adaptive.Max.PerSecond()/own)
}

func minMultiple(rule *rules.Rule) float64 { return clamp(rule, 0) }

func seconds(microseconds int64) float64 { return float64(microseconds) / float64(meter.Second) }

func round(value float64) float64 { return math.Round(value*1000) / 1000 }
