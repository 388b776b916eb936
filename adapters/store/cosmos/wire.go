package cosmos

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/weir-limiter/weir/core/store"
)

const (
	requestTimeout  = 10 * time.Second // for requests that no caller's deadline ends
	idleConnections = 256
	usualThrottle   = 100 * time.Millisecond // if a 429 names no wait
	longestThrottle = 5 * time.Second
)

// wire is the last policy of the SDK's pipeline, so it sees every request. It hands
// each unhappy outcome up as an error of this package. The SDK knows none of those, and
// so retries nothing: left alone, it sleeps for seconds and may send a write twice.
type wire struct {
	endpoint   url.URL
	client     *http.Client
	clock      *clock
	milliUnits atomic.Int64
	resume     atomic.Pointer[time.Time] // when throttling ends
	pace       pace
}

func newWire(address address, clock *clock) *wire {
	return &wire{endpoint: address.endpoint, clock: clock, client: &http.Client{
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			MaxIdleConnsPerHost: idleConnections,
			IdleConnTimeout:     90 * time.Second,
			TLSHandshakeTimeout: requestTimeout,
		},
	}}
}

// exchange, put in a request's context, receives what became of the request. Once
// the context has ended the SDK reports only that, even of a write that succeeded.
type exchange struct {
	reply *http.Response
	err   error
}

type exchangeKey struct{}

// Do implements policy.Policy.
func (w *wire) Do(request *policy.Request) (*http.Response, error) {
	ctx := request.Raw().Context()
	if path := request.Raw().URL.Path; path == "" || path == "/" {
		return w.readAccount(ctx, request)
	}
	reply, err := w.send(ctx, request)
	if out, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		out.reply, out.err = reply, err
	}
	return reply, err
}

func (w *wire) send(ctx context.Context, request *policy.Request) (*http.Response, error) {
	if resume := w.resume.Load(); resume != nil && time.Now().Before(*resume) {
		return nil, errOutOfUnits
	}
	raw := request.Raw()
	if w.endpoint.Scheme == "http" {
		raw.URL.Host = w.endpoint.Host // whatever region an emulator names, clear text stays on loopback
	}
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	sent := w.clock.local()
	reply, err := request.WithContext(httptrace.WithClientTrace(ctx, trace)).Next()
	if err != nil {
		return nil, &failure{text: err.Error(), landed: raw.Method != http.MethodGet && connected.Load()}
	}
	w.observe(reply, sent, isBulk(ctx))
	return reply, meaning(reply)
}

func (w *wire) observe(reply *http.Response, sent int64, bulk bool) {
	units, err := strconv.ParseFloat(reply.Header.Get("X-Ms-Request-Charge"), 64)
	charged := err == nil
	if charged {
		w.milliUnits.Add(int64(math.Round(units * 1000)))
	}
	if bulk {
		w.pace.spend(units)
	}
	// An error page with no charge may come from some other machine on the way.
	if date, err := http.ParseTime(reply.Header.Get("Date")); err == nil && (charged || reply.StatusCode < http.StatusBadRequest) {
		w.clock.observe(date, sent)
	}
	if reply.StatusCode == http.StatusTooManyRequests {
		wait, _ := time.ParseDuration(reply.Header.Get("X-Ms-Retry-After-Ms") + "ms")
		resume := time.Now().Add(min(cmp.Or(wait, usualThrottle), longestThrottle))
		if w.pace.throttled(resume); !bulk { // what a bulk call was refused, a check may still get
			w.resume.Store(&resume)
		}
	}
}

// readAccount checks the account's description, which the SDK fetches with no deadline and does not share.
func (w *wire) readAccount(ctx context.Context, request *policy.Request) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	reply, err := w.send(ctx, request)
	if err != nil {
		return nil, err
	}
	var account struct{ EnableMultipleWriteLocations bool }
	if err := runtime.UnmarshalAsJSON(reply, &account); err != nil {
		return nil, err
	}
	if account.EnableMultipleWriteLocations {
		return nil, store.Misconfigured("the Cosmos DB account takes writes in several regions, where an ETag guards nothing: turn multi-region writes off")
	}
	return reply, nil
}
