package simulation_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/usage"
	"github.com/weir-limiter/weir/tests/simstore"
)

const merchants, credit = 8, 25

// hourEnd is when the first window of the rules that keep usage ends, on fake time.
var hourEnd = time.Date(2000, 1, 1, 1, 0, 0, 0, time.UTC)

// usePlan spends for a merchant, who may first be given a credit: always the same one.
func (r *run) usePlan(random *rand.Rand) {
	merchant := fmt.Sprint("m", random.IntN(merchants))
	if random.IntN(8) == 0 {
		r.seen.Lock()
		r.credits[merchant] = credit
		r.seen.Unlock()
		r.call(random, func(in *instance) {
			if rule := in.Rules().Rule("plan"); rule != nil { // the store may fail it
				_, _, _ = in.Grant(context.Background(), rule, simstore.Request(0, "key", r.key, "merchant", merchant).Attributes, limiter.Credit{ID: "gift", Amount: credit})
			}
		})
	}
	r.estimate(random, &answer{on: "usage", merchant: merchant, cost: 10})
}

func thresholdName(row usage.Row, percent float64) string {
	return fmt.Sprintf("%v%% of %v until %v", percent, row.Key, row.To)
}

func (w *world) receivers() []usage.Receiver {
	return []usage.Receiver{{ID: "one", Send: func(_ context.Context, t usage.Threshold) (bool, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		name := thresholdName(t.Row, t.Percent)
		if id, again := w.told[name]; again && id != t.ID {
			w.t.Errorf("threshold: %s came under two ids", name)
		}
		w.told[name] = t.ID
		return false, nil
	}}}
}

// export lists the run's rows under the rule.
func (r *run) export(rule string) []usage.Row {
	listing, err := r.all()[0].Usage.List(context.Background(), usage.Query{Rule: rule, Since: hourEnd.Add(-time.Hour), Key: map[string]string{"key": r.key}})
	var rows []usage.Row
	for err == nil && !listing.Done() {
		var page []usage.Row
		page, err = listing.Next(context.Background(), 100)
		rows = append(rows, page...)
	}
	if err != nil {
		r.t.Errorf("usage: %v", err)
	}
	return rows
}

// judgeUsage holds each merchant's rows to what its callers saw: in each window, and in both together.
func (r *run) judgeUsage() {
	for _, rule := range []string{"plan", "metered"} {
		rows := r.export(rule)
		for m := range merchants {
			merchant := fmt.Sprint("m", m)
			var used [2]int64
			var fromCredit int64
			for _, row := range rows {
				if row.Key["merchant"] == merchant {
					used[row.To.Sub(hourEnd)/time.Hour] += row.Used
					fromCredit += row.CreditUsed
				}
			}
			var answers [3][]*answer // of each window, and of either
			for _, a := range r.counted("usage") {
				switch {
				case a.merchant != merchant:
				case a.at.Before(hourEnd.Add(-2 * r.roundTrip)):
					answers[0] = append(answers[0], a)
				case a.Began >= hourEnd.Add(2*r.roundTrip).UnixMicro():
					answers[1] = append(answers[1], a)
				default:
					answers[2] = append(answers[2], a)
				}
			}
			var edge, unanswered int64 // the ticket of an unanswered call may name the later window, and the store the earlier
			for _, a := range answers[2] {
				if edge += max(a.cost, a.settled); a.slow {
					unanswered += a.cost
				}
			}
			for window, got := range used {
				if least, most := r.bill(answers[window], rule); got < least-edge || got > most+edge {
					r.t.Errorf("usage: %s has %d for merchant %s in window %d, want %d to %d", rule, got, merchant, window, least-edge, most+edge)
				}
			}
			if least, most := r.bill(slices.Concat(answers[:]...), rule); used[0]+used[1] < least || used[0]+used[1] > most+unanswered {
				r.t.Errorf("usage: %s has %v for merchant %s, want %d to %d in all", rule, used, merchant, least, most+unanswered)
			}
			if fromCredit > r.credits[merchant] || rule == "metered" && fromCredit > 0 {
				r.t.Errorf("usage: %s has %d from a credit of %d", rule, fromCredit, r.credits[merchant])
			}
		}
	}
}

// judgeUsageLater comes back once the first window has been swept. No figure has moved, and each threshold has arrived.
func (r *run) judgeUsageLater() {
	before, keeper := r.export("metered"), r.all()[0].disk
	r.stopAll()
	time.Sleep(20 * time.Minute)
	r.start(keeper)
	time.Sleep(8 * time.Second)
	if r.all()[0].Rules().Rule("metered") == nil {
		return // judgeEdits has said so
	}
	after := r.export("metered")
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, row := range before {
		if !slices.ContainsFunc(after, func(later usage.Row) bool { return later.ID == row.ID && later.Used == row.Used }) {
			r.t.Errorf("usage: %+v has changed, or is gone", row)
		}
	}
	for _, row := range after {
		for _, percent := range []float64{50, 100} {
			if name := thresholdName(row, percent); *row.Percent >= percent && r.told[name] == "" && (!row.Open || r.extraShares == 0) { // what a killed instance saw waits for the sweep
				r.t.Errorf("threshold: %s never came", name)
			}
		}
	}
}
