package replay

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var suggestedNumber = regexp.MustCompile(`(?m)^  (?:rate|burst|limit): (\d+)`)

func TestASuggestionMeetsItsShareAndTheNextSmallerDoesNot(t *testing.T) {
	const neighbour = "- {name: all, rate: 9/s}\n"
	tr := newTrial(t)
	tr.Costs, tr.Sources = []string{"cost"}, map[string]string{"latency_ms": "time_ms"}
	rapid.Check(t, func(t *rapid.T) {
		visits, log := drawVisits(t)
		log += "7200000,last,1\n" // so that it covers every rule's period
		terms := rapid.SampledFrom([]string{
			"rate: 5/s", "rate: 100/min, burst: 2", "algorithm: token_bucket, rate: 1/h, mode: shadow", "rate: 0/s, reserve: 20%",
			"algorithm: leaky_bucket, rate: 2/s, queue: {max_wait: 1s, max_size: 99}", "algorithm: fixed_window, rate: 3/2s",
			"algorithm: sliding_window, rate: 900/5s", "algorithm: sliding_log, rate: 1/s", "algorithm: concurrency, limit: 2, hold: 5s",
		}).Draw(t, "terms")
		percent := rapid.SampledFrom([]int{0, 5, 30}).Draw(t, "percent")
		budget := (len(visits) + 1) * percent / 100
		suggesting := *tr
		suggesting.Suggest, suggesting.MaxRefused = "r", Share(percent*1e7)
		refused := func(rule string) int { return tr.must(t, log, neighbour+rule).Verdicts[0].Rules[1].Refused }

		choices := suggesting.must(t, log, neighbour+"- {name: r, key: [client], "+terms+"}").Verdicts[0].Advice.Choices
		if len(choices) == 0 {
			t.Fatal("no suggestion")
		}
		for _, choice := range choices {
			found := suggestedNumber.FindAllStringSubmatchIndex(choice.YAML, -1)
			if got := refused(choice.YAML); got > budget || got != choice.Refused || len(found) == 0 {
				t.Fatalf("%+v refuses %d, of %d that it may", choice, got, budget)
			}
			for _, at := range found {
				n, _ := strconv.Atoi(choice.YAML[at[2]:at[3]])
				smaller := fmt.Sprint(choice.YAML[:at[2]], n-1, choice.YAML[at[3]:])
				if n > 1 && refused(smaller) <= budget {
					t.Fatalf("this is smaller and also refuses at most %d:\n%s", budget, smaller)
				}
			}
		}
	})
}

func TestABucketGetsChoicesThatTradeRateForBurst(t *testing.T) {
	log := "time\n"
	for second := range 30 {
		log += strings.Repeat(fmt.Sprintln(second), 40)
	}
	tr := newTrial(t)
	tr.Suggest = "r"
	var got []string
	for _, c := range tr.must(t, log, "- {name: r, rate: 20/s, adaptive: {min: 15/s, max: 50/s, latency: 1s}}").Verdicts[0].Advice.Choices {
		got = append(got, fmt.Sprint(c.Rate, " ", c.Burst, " ", c.Caveat != ""))
	}
	// 1,200 requests must fit in the burst and 29 seconds of the rate.
	if want := "40/s 40 false, 31/s 301 false, 14/s 794 true"; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %s", got, want)
	}
}

func TestShares(t *testing.T) {
	for text, want := range map[string]int{"0.1%": 1, "0.001": 1, "29%": 290, "0": 0, "0.19%": 1, "1": -1, "5": -1, "100%": -1, "-1%": -1, "NaN": -1, "": -1} {
		var share Share
		if err := share.UnmarshalText([]byte(text)); (err != nil) != (want < 0) || err == nil && share.of(1000) != want {
			t.Errorf("%q: %d of 1,000, error %v", text, share.of(1000), err)
		}
	}
}

func TestASuggestionNeedsALogAsLongAsTheRulesPeriod(t *testing.T) {
	tr := newTrial(t)
	tr.Suggest = "r"
	_, err := tr.run(t, "time\n2026-03-16T09:00:00Z\n2026-03-16T09:28:59Z\n", "- {name: r, algorithm: fixed_window, rate: 1000/month}")
	if err == nil || !strings.Contains(err.Error(), "too short to suggest a limit like 1000/month: it covers 29m0s") {
		t.Errorf("got the error %v", err)
	}
	february := tr.must(t, "time\n2026-02-01T00:10:00Z\n2026-02-28T23:50:00Z\n", "- {name: r, algorithm: fixed_window, rate: 1000/month}")
	if got := february.Verdicts[0].Advice.Choices[0].Rate; got != "2/month" {
		t.Errorf("suggested %s", got)
	}
}
