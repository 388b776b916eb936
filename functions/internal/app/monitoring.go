package app

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/weir-limiter/weir/adapters/inbound/access"
	routes "github.com/weir-limiter/weir/adapters/inbound/monitoring"
	"github.com/weir-limiter/weir/adapters/telemetry/alerts"
	"github.com/weir-limiter/weir/adapters/telemetry/logs"
	"github.com/weir-limiter/weir/adapters/telemetry/metrics"
	"github.com/weir-limiter/weir/adapters/telemetry/otlp"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/stats"
)

// MonitoringSettings say what an instance reports, and where to.
type MonitoringSettings struct {
	LogLevel          slog.Level    `env:"WEIR_LOG_LEVEL" placeholder:"info" help:"debug, info, warn or error. At warn, refusals are logged only as counts."`
	AlertWebhook      []string      `env:"WEIR_ALERT_WEBHOOK" placeholder:"URL" help:"Webhooks for alerts: Slack, Teams, DingTalk or any that takes JSON."`
	AlertRefusals     int64         `env:"WEIR_ALERT_REFUSALS" placeholder:"1000" help:"The fewest refusals by one rule in a minute, fleet-wide, that count as a surge."`
	AlertStoreLatency time.Duration `env:"WEIR_ALERT_STORE_LATENCY" placeholder:"50ms" help:"The median call that makes the store slow: a fifth of the store timeout."`
}

const (
	defaultSurge = 1000
	// These bound the waits for a store, webhook, collector or log that does not answer.
	freezePatience = 100 * time.Millisecond
	stopPatience   = 2 * time.Second
)

type monitoring struct {
	logs     *logs.Queue
	recorder *stats.Recorder
	stats    *stats.Aggregator
	watcher  *alerts.Watcher // nil without webhooks
	exporter *otlp.Exporter  // nil unless OTEL_ variables ask for one
	flushing singleflight.Group
}

// startLog puts a queue before the host's log, since some lines are logged during a check.
func (a *App) startLog() {
	a.logs = logs.NewQueue(a.host.Log.Handler(), a.settings.LogLevel)
	a.log = a.logs.Logger()
}

// observeWith lets the monitoring hear from the node that is yet to be made.
func (a *App) observeWith(o *node.Options) {
	a.recorder = stats.NewRecorder(func() *rulebook.Edition { return a.InForce() })
	o.Observe, o.Fleet.OnCall = a.observe, a.recorder.RecordCall
	o.Fleet.OnFull = func(rule string) {
		a.recorder.StoreFull.Add(rule)
		a.logs.StoreFull(rule)
	}
}

func (a *App) observe(d *limiter.Decision) {
	if a.recorder.Record(d); a.exporter != nil {
		a.exporter.Observe(d)
	}
}

func (a *App) startMonitoring(tls *access.TLS) error {
	host, _ := os.Hostname() // the instance has an id too
	source := stats.Source{
		Recorder: a.recorder, Rules: a.InForce, Status: a.status,
		Instances: a.Instances, Store: a.storeKind, Host: host, Version: a.host.Version,
	}
	if metered, ok := a.backend.(interface{ RequestUnits() float64 }); ok {
		source.RequestUnits = metered.RequestUnits
	}
	a.stats = stats.NewAggregator(stats.Options{
		Source: source, Documents: a.LocalDocuments(), Replica: a.Replica, OnRefusals: a.logs.Refusals,
		OnTrouble: func(cause error) { a.log.Warn("statistics not shared", "cause", cause) },
	})
	a.tasks = append(a.tasks, a.stats.Tasks()...)
	gatherer := metrics.New(source)
	if tls != nil {
		gatherer.MustRegister(metrics.TLS(tls.Status))
	}
	if a.Regions != nil {
		gatherer.MustRegister(metrics.Regions{Reporter: a.Regions, Crossings: &a.Crossings})
	}
	a.routes = append(a.routes, routes.Routes(a.stats, gatherer)...)
	a.openAPI = append(a.openAPI, routes.OpenAPI)
	if err := a.startAlerts(); err != nil {
		return err
	}
	a.startExporter(otlp.Options{Source: source, Metrics: gatherer, Instance: a.stats.ID(), Namespace: a.settings.Namespace, Log: a.log})
	return nil
}

// startExporter lets no fault stop the start, since a platform may set these variables for all its programs.
func (a *App) startExporter(o otlp.Options) {
	var err error
	if a.exporter, err = otlp.New(o); err != nil {
		a.log.Error("telemetry is off", "cause", err)
	} else if a.exporter != nil {
		a.tasks = append(a.tasks, a.exporter.Tasks()...)
	}
}

func (a *App) startAlerts() error {
	s := &a.settings
	o := alerts.Options{
		Stats: a.stats, Log: a.log, Namespace: s.Namespace, LostSince: a.Loss.Since,
		SlowStore: cmp.Or(s.AlertStoreLatency, a.Documents.Timeout/5), Surge: cmp.Or(s.AlertRefusals, defaultSurge),
	}
	if a.Regions != nil {
		o.Regions = a.Regions
	}
	if o.Surge < 0 {
		return settingError("alert-refusals", "must be 1 or more")
	}
	if o.SlowStore < 0 || o.SlowStore >= time.Second && s.AlertStoreLatency != 0 {
		return settingError("alert-store-latency", "must be over 0 and under 1s")
	}
	for i, text := range tidy(s.AlertWebhook, blanks) {
		webhook, err := alerts.ParseWebhook(text)
		if err != nil {
			return settingError("alert-webhook", "item %d %w", i+1, err)
		}
		o.Webhooks = append(o.Webhooks, webhook)
	}
	if len(o.Webhooks) > 0 {
		a.watcher = alerts.New(o)
		a.Usage.SendTo(a.watcher.Receivers())
		a.tasks = append(a.tasks, a.watcher.Tasks()...)
	}
	return nil
}

func (a *App) status() stats.Status {
	return stats.Status{
		RuleVersion: int64(a.Book.Current().Version), Outage: a.Outage(), Waiting: a.Waiting(), Rates: a.Pacer.Rates(),
	}
}

// BeforeFreeze is for a platform that stops the process between calls: call it before
// each answer. It writes the log out, and gives a report, an alert or an export that is due a moment to go.
func (a *App) BeforeFreeze() {
	ctx, cancel := context.WithTimeout(context.Background(), freezePatience)
	defer cancel()
	a.stats.Collect()
	done := a.flushing.DoChan("", func() (any, error) {
		a.stats.Report(context.Background())
		a.flushAlerts(context.Background())
		return nil, nil
	})
	if a.logs.Flush(ctx); a.exporter != nil {
		a.exporter.BeforeFreeze(ctx)
	}
	if a.Outage() == nil { // an outage must not slow every answer
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

func (a *App) stopMonitoring() {
	ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
	defer cancel()
	var exporting sync.WaitGroup
	if a.exporter != nil {
		exporting.Go(func() { a.exporter.Stop(ctx) })
	}
	if err := a.stats.Leave(ctx); err != nil {
		a.log.Warn("statistics not shared", "cause", err)
	}
	a.flushAlerts(ctx)
	a.closeLog() // before a slow collector can use up the time that the platform gives
	exporting.Wait()
	a.closeLog()
}

func (a *App) closeLog() {
	ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
	defer cancel()
	a.logs.Close(ctx)
}

func (a *App) flushAlerts(ctx context.Context) {
	if a.watcher != nil {
		a.watcher.Flush(ctx)
		a.Usage.Deliver(ctx)
	}
}
