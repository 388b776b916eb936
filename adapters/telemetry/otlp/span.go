package otlp

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/stats"
)

// maxWaiting checks have as many spans as the SDK's queue holds. Any more between two ticks are dropped.
const maxWaiting = 1024

// sampledCheck is a copy of what a check's spans need.
type sampledCheck struct {
	traceparent       carrier
	began, ended      time.Time
	waited            time.Duration
	usedStore, failed bool
	attributes        []attribute.KeyValue
}

// Observe keeps a decision that has just been made, if its trace is sampled. The spans are made
// later and many at once, since ending one wakes the SDK's goroutine, which costs more than a check.
func (e *Exporter) Observe(d *limiter.Decision) {
	if e.tracer == nil || !e.sampler.samples(d.Request.Traceparent) || e.waitingCount.Load() >= maxWaiting {
		return
	}
	began := time.UnixMicro(d.Began)
	c := sampledCheck{
		traceparent: carrier(strings.Clone(d.Request.Traceparent)), attributes: e.describe(d),
		began: began, ended: began.Add(max(time.Since(began), d.Waited)), waited: d.Waited, // the wall clock can step back
		failed: d.Reason.IsStoreTrouble(),
	}
	c.usedStore = len(d.Limits) > 0 || d.Degraded || c.failed
	e.mu.Lock()
	defer e.mu.Unlock()
	e.waiting = append(e.waiting, c)
	e.waitingCount.Add(1)
	e.unsent.Store(true)
}

// makeSpans hands the SDK every check that was observed before the call.
func (e *Exporter) makeSpans() {
	e.making.Lock()
	defer e.making.Unlock()
	e.mu.Lock()
	checks := e.waiting
	e.waiting = nil
	e.waitingCount.Store(0)
	e.mu.Unlock()
	for _, c := range checks {
		ctx, span := e.tracer.Start(propagation.TraceContext{}.Extract(context.Background(), c.traceparent), "weir.check",
			trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(c.began), trace.WithAttributes(c.attributes...))
		child := func(name string, from, to time.Time) {
			_, child := e.tracer.Start(ctx, name, trace.WithTimestamp(from))
			child.End(trace.WithTimestamp(to))
		}
		if c.usedStore {
			child("weir.store", c.began, c.ended.Add(-c.waited))
		}
		if c.waited > 0 {
			child("weir.queue", c.ended.Add(-c.waited), c.ended)
		}
		if c.failed {
			span.SetStatus(codes.Error, "refused without a judgement of its rate")
		}
		span.End(trace.WithTimestamp(c.ended))
	}
}

func (e *Exporter) describe(d *limiter.Decision) []attribute.KeyValue {
	var matched []string
	for i, m := range d.Matches.List {
		if i == 0 || m.Rule != d.Matches.List[i-1].Rule {
			matched = append(matched, m.Rule.Name)
		}
	}
	version := e.options.Recorder.RuleVersion(d.Set)
	all := append(make([]attribute.KeyValue, 0, 13),
		attribute.Bool("weir.allowed", d.Allowed), attribute.Bool("weir.degraded", d.Degraded),
		attribute.StringSlice("weir.rules", matched), attribute.Int64("weir.rule_version", version.Number), attribute.Int64("weir.rules_checksum", version.Checksum))
	if d.Peek {
		all = append(all, attribute.Bool("weir.peek", true))
	}
	if id := stats.RequestID(d); id != "" {
		all = append(all, attribute.String("weir.request_id", id))
	}
	if d.Allowed {
		return all
	}
	all = append(all, attribute.String("weir.reason", string(d.Reason)), attribute.String("weir.rule", d.Rule.Name))
	match, _ := stats.Refuser(d)
	if tier := d.Matches.List[match].Tier; tier != nil {
		all = append(all, attribute.String("weir.limit", d.Rule.Describe(tier)), attribute.String("weir.tier", tier.Name()))
	}
	for _, part := range stats.Key(d, match) {
		all = append(all, attribute.String("weir.key."+part.Name, part.Value))
	}
	return all
}

// carrier shows a traceparent to the SDK as the header that it came in.
type carrier string

func (c carrier) Get(header string) string {
	if header == "traceparent" {
		return string(c)
	}
	return ""
}

func (carrier) Set(string, string) {}
func (carrier) Keys() []string     { return nil }
