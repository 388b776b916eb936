package rules_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/rules"
)

func TestWarmUpAndAQueueForSlots(t *testing.T) {
	for fields, want := range map[string]string{
		"rate: 5/s, adaptive: {min: 1/s, warm_up: 30s}":           "warm_up",
		"algorithm: concurrency, limit: 1, queue: {max_wait: 1s}": "queue on concurrency",
		"rate: 5/s, queue: {max_wait: 1s}":                        "",
	} {
		if got := oneRule(t, fields).NewFieldSince(new(rules.Set), release.First); got != want {
			t.Errorf("%s: the new field is %q", fields, got)
		}
	}
	wantFaults(t, map[string]string{
		"rate: 5/s, adaptive: {min: 1/s, warm_up: 1s}":  "not from 2s to 1h",
		"rate: 5/s, adaptive: {min: 1/s, warm_up: 2h}":  "not from 2s to 1h",
		"rate: 5/s, adaptive: {min: 5/s, warm_up: 30s}": "nothing to rise from",
	})
}

func TestBan(t *testing.T) {
	set := oneRule(t, "rate: 5/s, ban: {for: 1h}")
	if b := set.Rules[0].Ban; b.After != 1 || b.For != time.Hour || set.NewFieldSince(new(rules.Set), release.First) != "ban" {
		t.Errorf("got %+v, and the new field %q", b, set.NewFieldSince(new(rules.Set), release.First))
	}
	wantFaults(t, map[string]string{
		"rate: 5/s, ban: {after: 3}":                       "for how long",
		"rate: 5/s, ban: {after: 0, for: 1h}":              "after",
		"rate: 5/s, ban: {after: 10001, for: 1h}":          "after",
		"rate: 5/s, ban: {for: 0s}":                        "for",
		"rate: 5/s, ban: 1h":                               "ban",
		"rate: 5/s, lease: true, ban: {for: 1h}":           "does not work with lease",
		"rate: 5/s, mode: meter, ban: {for: 1h}":           "refuses nothing",
		"algorithm: concurrency, limit: 1, ban: {for: 1h}": "means nothing to concurrency",
		"action: block, ban: {for: 1h}":                    "counts nothing",
	})
}

func wantFaults(t *testing.T, byFields map[string]string) {
	t.Helper()
	for fields, want := range byFields {
		if _, err := rulefile.Parse([]byte("rules: [{name: r, " + fields + "}]")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}
