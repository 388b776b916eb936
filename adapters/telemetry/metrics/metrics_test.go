package metrics

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/stats"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/simstore"
)

type instance struct {
	set      *rules.Set
	recorder *stats.Recorder
	engine   *limiter.Engine
}

func newInstance(t *testing.T) *instance {
	i := &instance{set: simstore.Rules(t,
		"name: api, key: [user], rate: 2/day, burst: 2, queue: {max_wait: 1ms}",
		"name: trial, key: [user], rate: 1/day, burst: 1, mode: shadow",
	)}
	i.recorder = stats.NewRecorder(func() *rulebook.Edition { return &rulebook.Edition{Set: i.set} })
	i.recorder.Denied.Add("wrong_key")
	i.recorder.StoreFull.Add("api")
	i.engine = limiter.New(limiter.Options{Store: memory.New(200_000), Rules: limiter.Fixed(i.set), Observe: i.recorder.Record})
	return i
}

func (i *instance) check(user string) {
	i.engine.Check(context.Background(), simstore.Request(1, "user", user), &limiter.Decision{})
}

func (i *instance) scrape() string {
	edition := &rulebook.Edition{Set: i.set, Checksum: 3421780262, Problem: errors.New("invalid")}
	registry := New(stats.Source{
		Recorder: i.recorder, Rules: func() *rulebook.Edition { return edition },
		Instances: func() int { return 3 }, RequestUnits: func() float64 { return 12.5 }, Store: "cosmos", Version: "v1",
		Status: func() stats.Status {
			return stats.Status{RuleVersion: 7, Outage: errors.New("down"), Waiting: map[string]int{"api": 4}, Rates: map[string]float64{"api": 0.5}}
		},
	})
	registry.MustRegister(Regions{someRegions{{Member: regions.Member{Name: "eu"}, State: regions.Up}}, new(regions.Crossings)})
	registry.MustRegister(TLS(func() (map[string]time.Time, bool) { return map[string]time.Time{"tls-cert": time.Unix(9, 0)}, true }))
	families, err := registry.Gather()
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(&text, family)
	}
	return text.String()
}

func TestValues(t *testing.T) {
	i := newInstance(t)
	for range 5 {
		i.check("alice")
	}
	i.recorder.RecordCall(fleet.Call{Groups: 3, Took: 2 * time.Millisecond})
	i.recorder.RecordCall(fleet.Call{Groups: 1, Took: 2 * time.Second, Err: store.ErrThrottled})
	body := i.scrape()
	for want := range strings.Lines(`weir_requests_total{outcome="allowed"} 2
		weir_requests_total{outcome="refused"} 3
		weir_refusals_total{reason="queue_timeout"} 3
		weir_refusals_total{reason="busy"} 0
		weir_decisions_total{outcome="refused",rule="api"} 3
		weir_decisions_total{outcome="would_refuse",rule="trial"} 4
		weir_check_duration_seconds_count 5
		weir_queue_waiting{rule="api"} 4
		weir_adaptive_rate{rule="api"} 0.5
		weir_rule_version 7
		weir_denied_total{reason="wrong_key"} 1
		weir_store_full_total{rule="api"} 1
		weir_rules_refused 1
		weir_rules_checksum 3.421780262e+09
		weir_store_call_duration_seconds_bucket{le="0.001"} 0
		weir_store_call_duration_seconds_bucket{le="1"} 1
		weir_store_call_duration_seconds_sum 2.002
		weir_store_batch_size_sum 4
		weir_store_errors_total{kind="throttled"} 1
		weir_store_request_units_total 12.5
		weir_store_degraded 1
		weir_instances 3`) {
		if want = strings.TrimSpace(want); !strings.Contains(body, "\n"+want+"\n") {
			t.Errorf("there is no %s", want)
		}
	}
}

func TestSeriesGrowWithRulesAndNotWithKeys(t *testing.T) {
	i := newInstance(t)
	before := strings.Count(i.scrape(), "\nweir_")
	for n := range 100_000 {
		i.check(strconv.Itoa(n))
	}
	if after := strings.Count(i.scrape(), "\nweir_"); after != before {
		t.Errorf("100,000 keys took the series from %d to %d", before, after)
	}
	i.set = simstore.Rules(t, "name: api, key: [user], rate: 1/s")
	if body := i.scrape(); strings.Contains(body, "trial") || !strings.Contains(body, `{outcome="allowed",rule="api"} 100000`) {
		t.Errorf("with one rule deleted and one edited, the metrics are\n%s", body)
	}
}

var (
	selectors = regexp.MustCompile(`\b((?:weir|process|go)_[a-z_]+)(?:\{([^}]*)\})?`)
	matchers  = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
)

// unknownIn lists the metrics, labels and label values that the text selects and the body lacks.
func unknownIn(text, body string) (unknown []string) {
	for _, selector := range selectors.FindAllStringSubmatch(strings.ReplaceAll(text, `\"`, `"`), -1) {
		series := strings.Join(regexp.MustCompile(`(?m)^`+selector[1]+`[{ ].*`).FindAllString(body, -1), "\n")
		wanted := []string{selector[1]}
		for _, m := range matchers.FindAllStringSubmatch(selector[2], -1) {
			for value := range strings.SplitSeq(m[2], "|") {
				if !strings.HasPrefix(value, "$") {
					wanted = append(wanted, m[1]+`="`+value+`"`)
				} else if m[1] != "job" {
					wanted = append(wanted, m[1]+"=")
				}
			}
		}
		for _, part := range wanted {
			if !strings.Contains(series, part) {
				unknown = append(unknown, selector[0])
			}
		}
	}
	return unknown
}

func TestPanelsAlertsAndManualUseWhatIsExposed(t *testing.T) {
	body := newInstance(t).scrape()
	if unknown := unknownIn(`weir_request + weir_requests_total{outcome=~"allowed|denied"} + weir_instances{rule="$rule"}`, body); len(unknown) != 3 {
		t.Fatalf("of three faults, the check finds %v", unknown)
	}
	read := func(path string) string {
		text, err := os.ReadFile("../../../" + path)
		if err != nil || !selectors.Match(text) {
			t.Fatalf("%s names no metric: %v", path, err)
		}
		return string(text)
	}
	for _, path := range []string{"infra/monitoring/grafana.json", "infra/monitoring/alerts.yaml"} {
		if unknown := unknownIn(read(path), body); len(unknown) > 0 {
			t.Errorf("%s uses %v", path, unknown)
		}
	}
	manual := read("docs/reference/monitoring.md")
	for _, family := range regexp.MustCompile(`# TYPE (weir_\w+)`).FindAllStringSubmatch(body, -1) {
		if !strings.Contains(manual, "`"+family[1]+"`") {
			t.Errorf("the manual lacks %s", family[1])
		}
	}
}
