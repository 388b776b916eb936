package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/stats"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("weir_"+name, help, labels, nil)
}

var (
	requests      = describe("requests_total", "Checks answered, each counted once.", "outcome")
	refusals      = describe("refusals_total", "Checks refused.", "reason")
	unmatched     = describe("unmatched_requests_total", "Checks allowed because no rule applied.")
	exempt        = describe("exempt_requests_total", "Checks allowed by an exempt rule.")
	degraded      = describe("degraded_requests_total", "Checks answered without the shared store.")
	denied        = describe("denied_total", "Calls that were denied access, and so got no decision.", "reason")
	checkDuration = describe("check_duration_seconds", "Time to decide a check, without its wait in a queue. Sampled under load.")

	decisions    = describe("decisions_total", "What each rule did with the requests that it judged.", "rule", "outcome")
	queued       = describe("queued_total", "Requests that a rule admitted after a wait, or with a delay.", "rule")
	waiting      = describe("queue_waiting", "Requests that this instance holds now.", "rule")
	adaptiveRate = describe("adaptive_rate", "Where an adaptive rule's rate stands, per second.", "rule")
	ruleVersion  = describe("rule_version", "The version of the rules in force.")
	checksum     = describe("rules_checksum", "A checksum of the rules in force, the same on instances that agree.")
	rulesRefused = describe("rules_refused", "1 while the latest rules are invalid, and the last good ones stay in force.")

	storeDuration = describe("store_call_duration_seconds", "Calls to the shared store's counters.")
	batchSize     = describe("store_batch_size", "Checks in one call to the shared store.")
	storeErrors   = describe("store_errors_total", "Calls to the shared store's counters that ended in an error.", "kind")
	storeFull     = describe("store_full_total", "New keys that a full store had no room for, which were answered locally.", "rule")
	requestUnits  = describe("store_request_units_total", "Request units that Cosmos DB charged, upkeep included.")
	storeDegraded = describe("store_degraded", "1 while the breaker is open and this instance does without the store.")
	instances     = describe("instances", "The size of the fleet, as this instance last saw it.")
	buildInfo     = describe("build_info", "Always 1.", "version", "store")
)

const perSecond = 1e6 // microseconds

// collector reads the counters when it is scraped, so a deleted rule's series end with it.
type collector struct{ stats.Source }

// Describe sends nothing, which lets the series follow the rules.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s, status := scrape(out), c.Status()
	c.collectRequests(s)
	c.collectRules(s, status)
	c.collectStore(s, status)
	s.gauge(buildInfo, 1, c.Version, c.Store)
}

func (c collector) collectRequests(s scrape) {
	all := c.Recorder.All()
	s.counter(requests, all.Allowed, "allowed")
	s.counter(requests, all.Refused, "refused")
	s.counter(unmatched, all.Unmatched)
	s.counter(exempt, all.Exempt)
	s.counter(degraded, all.Degraded)
	for i, reason := range stats.Reasons {
		s.counter(refusals, c.Recorder.RefusedFor[i].Load(), string(reason))
	}
	for reason, count := range c.Recorder.Denied.Read() {
		s.counter(denied, count, reason)
	}
	s.histogram(checkDuration, c.Recorder.CheckTime.Read(), perSecond)
}

// collectRules sends the series that a rule can add to even while they are 0, or rate() would miss their start.
func (c collector) collectRules(s scrape, status stats.Status) {
	edition := c.Rules()
	set, full := edition.Set, c.Recorder.StoreFull.Read()
	for _, rule := range set.Rules {
		n := c.Recorder.Rule(set, rule)
		outcome := func(name string, count int64, possible bool) {
			if possible || count > 0 {
				s.counter(decisions, count, rule.Name, name)
			}
		}
		outcome("allowed", n.Allowed, rule.Action != rules.Block)
		outcome("refused", n.Refused, rule.Action != rules.Exempt && rule.Mode != rules.Shadow && rule.Mode != rules.Meter)
		outcome("would_refuse", n.WouldRefuse, rule.Mode == rules.Shadow)
		if rule.Queue != nil {
			s.counter(queued, n.Queued, rule.Name)
			s.gauge(waiting, float64(status.Waiting[rule.Name]), rule.Name)
		}
		if full[rule.Name] > 0 {
			s.counter(storeFull, full[rule.Name], rule.Name)
		}
		if rate, known := status.Rates[rule.Name]; known {
			s.gauge(adaptiveRate, rate, rule.Name)
		}
	}
	s.gauge(ruleVersion, float64(status.RuleVersion))
	s.gauge(checksum, float64(edition.Checksum))
	s.flag(rulesRefused, edition.Problem != nil)
}

func (c collector) collectStore(s scrape, status stats.Status) {
	r := c.Recorder
	s.histogram(storeDuration, r.StoreTime.Read(), perSecond)
	s.histogram(batchSize, r.BatchSize.Read(), 1)
	s.counter(storeErrors, r.StoreFailed.Load(), "failed")
	s.counter(storeErrors, r.StoreThrottled.Load(), "throttled")
	s.counter(storeErrors, r.StoreBusy.Load(), "busy")
	if c.RequestUnits != nil {
		s <- prometheus.MustNewConstMetric(requestUnits, prometheus.CounterValue, c.RequestUnits())
	}
	s.flag(storeDegraded, status.Outage != nil)
	s.gauge(instances, float64(c.Instances()))
}

type scrape chan<- prometheus.Metric

func (s scrape) counter(desc *prometheus.Desc, value int64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
}

func (s scrape) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (s scrape) flag(desc *prometheus.Desc, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.gauge(desc, value, labels...)
}

func (s scrape) histogram(desc *prometheus.Desc, d stats.Distribution, unit float64) {
	buckets, upTo := map[float64]uint64{}, uint64(0)
	for i, bound := range d.Bounds {
		upTo += uint64(d.Counts[i])
		buckets[float64(bound)/unit] = upTo
	}
	s <- prometheus.MustNewConstHistogram(desc, uint64(d.Count), float64(d.Sum)/unit, buckets)
}
