package adaptive

import (
	"math"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

// tally is what was seen of a rule. Tallies add up, so a fleet's is that of its instances.
type tally struct {
	Flow    flow    `json:"flow"`
	Health  health  `json:"health"`
	Signals Signals `json:"signals,omitempty"` // the worst of each that no step has used yet
}

// flow is the traffic of one window. Costs are in the rule's unit.
type flow struct {
	Admitted      int64   `json:"admitted"`
	AdmittedCost  float64 `json:"admitted_cost"`
	Held          int64   `json:"held"`                // refused or delayed
	TooLarge      int64   `json:"too_large,omitempty"` // refused however little was spent
	Reported      int64   `json:"reported"`
	Completed     int64   `json:"completed"` // reported, and no error
	CompletedCost float64 `json:"completed_cost"`
	Drained       float64 `json:"drained"` // the largest share of a counter that was spent
}

// health is the samples since the last step, which may be many windows ago.
type health struct {
	Latencies histogram `json:"latencies"`
	Statuses  int64     `json:"statuses"`
	Errors    int64     `json:"errors"`
}

func (t *tally) empty() bool { return t.Flow == flow{} && t.Signals == nil }

func (t *tally) addDecision(l *limiter.Limit, allowed bool) {
	f := &t.Flow
	if allowed && !l.Exceeded {
		f.Admitted++
		f.AdmittedCost += float64(l.Cost)
	}
	if l.TooLarge {
		f.TooLarge++
	} else if l.Exceeded || l.Wait > 0 {
		f.Held++
	}
	if l.Size > 0 {
		f.Drained = max(f.Drained, 1-float64(l.Remaining)/float64(l.Size))
	}
}

func (t *tally) addSample(a *rules.Adaptive, s limiter.Sample) {
	failed := s.Status >= 500 || s.Status == 429
	if t.Flow.Reported++; !failed {
		t.Flow.Completed++
		t.Flow.CompletedCost += float64(s.Cost)
	}
	if a.Latency > 0 && s.Latency != nil {
		t.Health.Latencies.record(*s.Latency, a.Latency)
	}
	if a.ErrorRatio > 0 && s.Status != 0 {
		if t.Health.Statuses++; failed {
			t.Health.Errors++
		}
	}
}

func (t *tally) add(other *tally) {
	f, o := &t.Flow, &other.Flow
	f.Admitted += o.Admitted
	f.AdmittedCost += o.AdmittedCost
	f.Held += o.Held
	f.TooLarge += o.TooLarge
	f.Reported += o.Reported
	f.Completed += o.Completed
	f.CompletedCost += o.CompletedCost
	f.Drained = max(f.Drained, o.Drained)
	t.Health.Statuses += other.Health.Statuses
	t.Health.Errors += other.Health.Errors
	for i, n := range other.Health.Latencies {
		t.Health.Latencies[i] += n
	}
	t.Signals = t.Signals.worst(other.Signals)
}

// measures returns what the samples say, leaving out what too few of them speak of. A measure that is
// over its threshold by no more than chance counts as at it, and its samples are returned, to be added to.
func (h *health) measures(a *rules.Adaptive) (found Signals, doubtful health) {
	found = Signals{}
	if n := h.Latencies.count(); n >= enoughSamples {
		p90 := h.Latencies.p90()
		if p90 > 1 && !surelyOver(h.Latencies.countOver(), n, 0.1) {
			p90, doubtful.Latencies = 1, h.Latencies
		}
		found[Latency] = p90 * Latency.Threshold(a)
	}
	if h.Statuses >= enoughSamples {
		// One error alone says nothing, just as one slow request moves no p90.
		if found[ErrorRatio] = 0; h.Errors > 1 {
			found[ErrorRatio] = float64(h.Errors) / float64(h.Statuses)
		}
		if found[ErrorRatio] > a.ErrorRatio && !surelyOver(h.Errors, h.Statuses, a.ErrorRatio) {
			found[ErrorRatio], doubtful.Statuses, doubtful.Errors = a.ErrorRatio, h.Statuses, h.Errors
		}
	}
	return found, doubtful
}

// surelyOver is a likelihood-ratio test. A backend that is bad in just that share of its requests
// passes it with a chance of under e^-evidenceNeeded, which is 2%, and a healthier one far less often.
func surelyOver(bad, all int64, share float64) bool {
	const evidenceNeeded = 4
	term := func(seen int64, share float64) float64 {
		if seen == 0 {
			return 0
		}
		return float64(seen) * math.Log(float64(seen)/(share*float64(all)))
	}
	return term(bad, share)+term(all-bad, 1-share) >= evidenceNeeded
}

// histogram counts latencies as multiples of the threshold, from a half to 256. The
// threshold and its half are edges of buckets, so a comparison with either is exact.
type histogram [9*perDoubling + 1]int64

const perDoubling = 8

func (h *histogram) record(latency, threshold time.Duration) {
	doublings := math.Log2(max(2*float64(latency)/float64(threshold), 1))
	h[min(int(math.Ceil(doublings*perDoubling)), len(h)-1)]++
}

func (h *histogram) count() int64 { return h.countFrom(0) }

// countOver counts the latencies above the threshold.
func (h *histogram) countOver() int64 { return h.countFrom(perDoubling + 1) }

func (h *histogram) countFrom(bucket int) (total int64) {
	for _, n := range h[bucket:] {
		total += n
	}
	return total
}

// p90 returns the upper edge of the bucket that holds the 90th percentile.
func (h *histogram) p90() float64 {
	i := len(h) - 1
	for slowest := h.count() / 10; i > 0 && h[i] <= slowest; i-- {
		slowest -= h[i]
	}
	return math.Exp2(float64(i)/perDoubling - 1)
}
