package client

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

// Transport is an http.RoundTripper that makes each call Wait for its turn, reports how
// it went, and honours the Retry-After of a 429 or 503. It sends nothing twice, and
// nothing while the Limiter does not answer. Only Limiter is required.
type Transport struct {
	Limiter Limiter
	Base    http.RoundTripper // the default is http.DefaultTransport
	// Describe adds to a check that has the call's method, host and path.
	Describe func(*http.Request, *Request)
	// Amend adds to a report, such as the real costs from the response's headers.
	Amend func(*http.Response, *Report)
	// OnError is told of each report that failed.
	OnError func(error)

	pauses pauses
}

// RoundTrip implements http.RoundTripper. The call is reported when its body ends or is closed,
// and as 502 if it got no response.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx := r.Context()
	check := Request{Attributes: map[string]string{"method": cmp.Or(r.Method, "GET"), "host": r.URL.Host, "path": r.URL.EscapedPath()}}
	if t.Describe != nil {
		t.Describe(r, &check)
	}
	d, err := t.await(ctx, r.URL.Host, check)
	if err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, err
	}
	start := time.Now()
	response, err := cmp.Or(t.Base, http.DefaultTransport).RoundTrip(r)
	report := Report{Ticket: d.Ticket, Latency: time.Since(start)}
	if err != nil {
		if ctx.Err() != context.Canceled { //nolint:errorlint // a context's error is never wrapped
			report.Status = http.StatusBadGateway
		}
		t.report(ctx, report)
		return nil, err
	}
	report.Status = response.StatusCode
	if t.Amend != nil {
		t.Amend(response, &report)
	}
	switch pause := retryAfter(response); {
	case pause > 0:
		t.pauses.start(r.URL.Host, pause)
		t.reportPause(ctx, check, &d, report, pause)
	case d.Ticket == "":
	case response.Body == http.NoBody || response.StatusCode == http.StatusSwitchingProtocols:
		t.report(ctx, report)
	default:
		response.Body = &watchedBody{response.Body, sync.OnceFunc(func() { t.report(ctx, report) })}
	}
	return response, nil
}

// await waits for a turn at a moment when the host has not asked for a pause.
func (t *Transport) await(ctx context.Context, host string, check Request) (Decision, error) {
	for {
		if left := t.pauses.left(host); left > 0 {
			if err := sleep(ctx, left, Decision{Reason: "rate_limited", Rule: PauseRule, RetryAfter: left}); err != nil {
				return Decision{}, err
			}
			continue
		}
		d, err := Wait(ctx, t.Limiter, check)
		if err != nil || t.pauses.left(host) <= 0 {
			return d, err
		}
		// Turns that were kept through the pause would all be used at its end.
		unused := Report{Ticket: d.Ticket, Cost: new(int64), Costs: map[string]int64{}}
		for unit := range check.Costs {
			unused.Costs[unit] = 0
		}
		t.report(ctx, unused)
	}
}

func (t *Transport) report(ctx context.Context, report Report) {
	if report.Ticket != "" {
		tell(t.OnError, settle(ctx, t.Limiter, report))
	}
}

type watchedBody struct {
	io.ReadCloser
	ended func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.ended()
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.ended()
	return b.ReadCloser.Close()
}
