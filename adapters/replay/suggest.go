package replay

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
)

// Advice is the smallest limits at which a rule refuses no more than a share of what it matches.
type Advice struct {
	Rule       string       `json:"rule"`
	MaxRefused Share        `json:"max_refused"`
	Matched    int          `json:"matched"`
	Choices    []Suggestion `json:"choices"`
}

// Suggestion meets the share, and with any one of its numbers lowered by 1 does not.
type Suggestion struct {
	Rate    string `json:"rate,omitempty"`
	Burst   int64  `json:"burst,omitempty"`
	Limit   int64  `json:"limit,omitempty"`
	Refused int    `json:"refused"`
	Caveat  string `json:"caveat,omitempty"`
	YAML    string `json:"yaml"`
}

var errOverBudget = errors.New("too many refusals")

func checkSuggestible(set *rules.Set, name string) error {
	switch rule := set.Rule(name); {
	case rule == nil:
		return fmt.Errorf("--suggest takes a rule's name, and there is no rule %q", name)
	case rule.Base == nil || rule.Mode == rules.Off:
		return fmt.Errorf("rule %s is off or has no limit, so there is nothing to suggest", name)
	}
	return nil
}

// search tries numbers for one rule by replaying the whole file with them, so that
// what it finds holds beside the other rules.
type search struct {
	*draft
	in       *input
	budget   int
	refusals map[numbers]int // of each trial, up to budget+1
}

func suggest(o *Options, in *input, file ruleFile, rule *rules.Rule, matched int) (*Advice, error) {
	switch {
	case matched == 0:
		return nil, errors.New("it matches no request in the log, so there is nothing to suggest from")
	case rule.Hold > 0 && in.withLatency == 0:
		return nil, errors.New("the log has no latencies to suggest a concurrency limit from: if a column holds them, give --attribute latency_ms=COLUMN, or latency_s for seconds")
	}
	// A little is forgiven, since a day's log lacks its first and last moments, and February is short.
	first, last := in.log.Span()
	if covered := (time.Duration(last-first) * time.Microsecond).Truncate(time.Second) + time.Second; covered < rule.Base.Rate.Period/10*9 {
		return nil, fmt.Errorf("the log is too short to suggest a limit like %s: it covers %v, and a limit that fits so little of the period would refuse the rest. "+
			"Give logs of a whole period, or write the rule with a shorter one", rule.Base.Rate, covered)
	}
	d, err := newDraft(file, rule)
	if err != nil {
		return nil, err
	}
	s := &search{draft: d, in: in, budget: o.MaxRefused.of(matched), refusals: map[numbers]int{}}
	found, err := s.run()
	if err != nil {
		return nil, err
	}
	advice := &Advice{Rule: rule.Name, MaxRefused: o.MaxRefused, Matched: matched}
	for _, n := range found {
		choice := Suggestion{Rate: d.rate(n), Burst: n.burst, Refused: s.refusals[n]}
		if rule.Algorithm == rules.Concurrency {
			choice.Rate, choice.Limit = "", n.count
		}
		if a := rule.Adaptive; a != nil && !within(n.count, rule.Base.Rate, a) {
			choice.Caveat = "Widen adaptive's min and max to take in this rate."
		}
		if choice.YAML, err = d.yaml(n); err != nil {
			return nil, err
		}
		advice.Choices = append(advice.Choices, choice)
	}
	return advice, nil
}

func within(count int64, rate rules.Rate, a *rules.Adaptive) bool {
	rate.Count = count
	return a.Min.PerSecond() <= rate.PerSecond() && rate.PerSecond() <= a.Max.PerSecond()
}

func (s *search) run() ([]numbers, error) {
	start := max(s.rule.Base.Rate.Count, 1)
	if s.rule.Algorithm != rules.TokenBucket {
		n, err := s.smallest(start, func(count int64) numbers { return numbers{count: count} })
		return []numbers{n}, err
	}
	// A bucket trades rate for burst. These three hold about a second, ten seconds and
	// a minute of their rate, or the same parts of a longer period.
	var found []numbers
	period := s.rule.Base.Rate.Period
	for _, parts := range []time.Duration{60, 6, 1} {
		periods := float64(max(period, time.Minute)/parts) / float64(period)
		n, err := s.smallest(start, func(count int64) numbers {
			return numbers{count, int64(min(math.Ceil(float64(count)*periods), float64(meter.MaxCount)))}
		})
		if err == nil {
			n, err = s.tighten(n)
		}
		if err != nil {
			return nil, err
		}
		found, start = append(found, n), n.count
	}
	return slices.Compact(found), nil
}

// tighten lowers the burst and the rate in turn, until neither can go lower.
func (s *search) tighten(n numbers) (numbers, error) {
	for {
		lower, err := s.smallest(n.burst, func(burst int64) numbers { return numbers{n.count, burst} })
		if err != nil {
			return n, err
		}
		burst := lower.burst
		if lower, err = s.smallest(n.count, func(count int64) numbers { return numbers{count, burst} }); err != nil || lower == n {
			return n, err
		}
		n = lower
	}
}

// smallest finds an x whose numbers meet the budget while those of x-1 do not. If
// start meets it, x is no larger. Where costs differ, a much smaller x may happen to meet it
// too, by refusing one large request in place of several small ones.
func (s *search) smallest(start int64, at func(x int64) numbers) (numbers, error) {
	most := meter.MaxCount
	if s.rule.Algorithm == rules.Concurrency || s.rule.Algorithm == rules.SlidingLog {
		most = rules.MaxEntries
	}
	var fails, meets int64 // 0 is not tried: as a limit it refuses everything
	for x := start; meets != fails+1; {
		ok, err := s.meets(at(x))
		switch {
		case err != nil:
			return numbers{}, err
		case ok:
			meets = x
		case x == most:
			return numbers{}, fmt.Errorf("even at %s it refuses more than %s: look at its overrides, its reserve and its algorithm", s.rate(at(x)), counted(s.budget, "request"))
		default:
			fails = x
		}
		switch {
		case meets == 0:
			x = min(2*x, most)
		case meets == start && fails == 0: // often the answer, when tightening
			x = start - 1
		default:
			x = (fails + meets) / 2
		}
	}
	return at(meets), nil
}

func (s *search) meets(n numbers) (bool, error) {
	refused, known := s.refusals[n]
	if !known {
		set, err := s.compile(n)
		if err != nil {
			return false, err
		}
		s.in.progress.start(fmt.Sprintf("Trial %d for %s", len(s.refusals)+1, s.rule.Name), int64(s.in.log.Len()))
		err = newPlayer(s.in, set).play(func(d *limiter.Decision) error {
			if slices.ContainsFunc(d.Limits, func(l limiter.Limit) bool { return l.Exceeded && l.Rule.Index == s.rule.Index }) {
				if refused++; refused > s.budget {
					return errOverBudget
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, errOverBudget) {
			return false, err
		}
		s.refusals[n] = refused
	}
	return refused <= s.budget, nil
}
