package client

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// A Transport shares a third party's Retry-After with its fleet if this rule matches
// the call. The pause is reported as a debt, which refuses everyone until it has drained:
//
//   - {name: retry-after, key: [host], unit: pause_ms, rate: 1000/s, burst: 1}
//
// A pause lasts a day at most. Other processes still use the turns that they had booked,
// and processes that report at the same instant add their pauses up.
const (
	PauseRule = "retry-after"
	pauseUnit = "pause_ms"
)

const (
	longestPause   = 24 * time.Hour
	maxPausedHosts = 4096
)

// retryAfter is the pause that a response asks for, as seconds or as a date on its own clock.
func retryAfter(response *http.Response) time.Duration {
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	text := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); (err == nil || errors.Is(err, strconv.ErrRange)) && seconds > 0 {
		return time.Duration(min(seconds, longestPause.Seconds()) * float64(time.Second))
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(response.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(until.Sub(now), longestPause)
}

// reportPause reports a call, with as much of the pause as the fleet does not owe already.
func (t *Transport) reportPause(ctx context.Context, check Request, d *Decision, report Report, pause time.Duration) {
	if _, shared := pauseOwed(d); !shared {
		t.report(ctx, report)
		return
	}
	end := time.Now().Add(pause)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	t.pauses.reporting.Lock()
	defer t.pauses.reporting.Unlock()
	check.Peek = true
	now, err := t.Limiter.Check(ctx, check)
	tell(t.OnError, err)
	if owed, known := pauseOwed(&now); known {
		costs := map[string]int64{pauseUnit: max(time.Until(end)-owed, 0).Milliseconds()}
		maps.Copy(costs, report.Costs)
		report.Costs = costs
	}
	tell(t.OnError, t.Limiter.Report(ctx, report))
}

func pauseOwed(d *Decision) (owed time.Duration, found bool) {
	for _, l := range d.Limits {
		if l.Rule == PauseRule {
			return l.Reset, true
		}
	}
	return 0, false
}

// pauses holds, by host, when this process may call again.
type pauses struct {
	mu        sync.Mutex
	ends      map[string]time.Time
	reporting sync.Mutex // calls that were refused together must not add their pauses up
}

func (p *pauses) left(host string) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Until(p.ends[host])
}

func (p *pauses) start(host string, pause time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ends == nil {
		p.ends = map[string]time.Time{}
	}
	if end := time.Now().Add(pause); end.After(p.ends[host]) {
		p.ends[host] = end
	}
	if len(p.ends) > maxPausedHosts {
		for other, end := range p.ends {
			if end.Before(p.ends[host]) {
				host = other
			}
		}
		delete(p.ends, host) // the pause that ends first, and has most likely ended
	}
}
