package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/adapters/cors"
)

// Middleware protects an HTTP server. Only Limiter is required.
type Middleware struct {
	Limiter Limiter
	// Describe adds to a check that has method, host, path, and the connection's
	// address as ip and client. Behind a proxy, replace those two.
	Describe func(*http.Request, *Request)
	// FailClosed answers 503 when the Limiter does not answer. By default the request goes on.
	FailClosed bool
	// OnError is told of each check that failed, and of each report that was given up.
	OnError func(error)
	// Reports, if set, counts the reports that are under way. Wait for it after the server's Shutdown.
	Reports *sync.WaitGroup
}

// slotPatience is how long a request that found no free slot waits for reports that may free one.
const slotPatience = 500 * time.Millisecond

// Wrap returns a handler that passes allowed requests to next, and reports in the background how they went.
// A report that fails is sent again for one to two minutes, and at most 10,000 wait. A request that finds no
// free concurrency slot while reports are on their way waits up to 0.5 s for them, and is checked once more.
// An oversized check gets 400, whatever FailClosed says.
func (m Middleware) Wrap(next http.Handler) http.Handler {
	return &guard{Middleware: m, next: next, reports: reporter{
		limiter: m.Limiter, onError: m.OnError, underWay: cmp.Or(m.Reports, new(sync.WaitGroup)), sending: make(chan struct{}, maxSending),
	}}
}

// guard is a Middleware around one handler.
type guard struct {
	Middleware
	next       http.Handler
	reports    reporter
	preflights cors.Allowance
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if g.admitted(w, r) {
		g.next.ServeHTTP(w, r)
		return
	}
	request := g.describe(r)
	d, err := g.decide(r, request)
	tell(g.OnError, err)
	switch {
	case errors.Is(err, ErrInvalid):
		refuse(w, r, Response{http.StatusBadRequest, plainText, "This request is too large or malformed.\n"})
	// An end user can cancel the context, by closing half of the connection.
	case err != nil && (g.FailClosed || r.Context().Err() != nil):
		w.Header().Set("Retry-After", "1")
		refuse(w, r, Response{http.StatusServiceUnavailable, plainText, "The service is unavailable. Try again in 1 second.\n"})
	case err == nil && !d.Allowed:
		maps.Copy(w.Header(), d.Header)
		refuse(w, r, d.Response)
	default:
		g.serve(w, r, &d, request.Costs)
	}
}

const plainText = "text/plain; charset=utf-8"

func refuse(w http.ResponseWriter, r *http.Request, response Response) {
	h := w.Header()
	if h.Get("Access-Control-Allow-Origin") == "" { // else the app's own policy has spoken
		cors.ShareRefusal(r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site"), h.Set)
	}
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Type", response.ContentType)
	w.WriteHeader(response.Status)
	_, _ = io.WriteString(w, response.Body) // fails only if the end user has left
}

// decide checks the request, unless it is a preflight that may go free.
func (g *guard) decide(r *http.Request, request Request) (Decision, error) {
	address := request.Attributes["ip"]
	if isPreflight(r) {
		peek := request
		peek.Peek = true
		d, err := g.Limiter.Check(r.Context(), peek)
		if err != nil {
			return d, err
		} else if !cors.Stops(d.Reason) && len(d.Limits) > 0 && g.preflights.Take(address) {
			return Decision{Allowed: true}, nil
		}
		return g.check(r.Context(), request)
	}
	d, err := g.check(r.Context(), request)
	if d.Allowed && len(d.Limits) > 0 && r.Header.Get("Origin") != "" {
		g.preflights.Earn(address)
	}
	return d, err
}

// isPreflight reports whether a browser could have sent r as a CORS preflight.
func isPreflight(r *http.Request) bool {
	has := func(name string) bool { return len(r.Header[name]) > 0 }
	return r.Method == http.MethodOptions && r.ContentLength == 0 && has("Origin") && has("Access-Control-Request-Method") &&
		!slices.ContainsFunc([]string{"Authorization", "Cookie", "Upgrade", "X-Http-Method-Override"}, has)
}

// check asks again if the request may have overtaken the report that frees its slot.
func (g *guard) check(ctx context.Context, request Request) (Decision, error) {
	untried := g.reports.untried()
	d, err := g.Limiter.Check(ctx, request)
	if d.ForSlot && untried != nil {
		select {
		case <-untried:
			return g.Limiter.Check(ctx, request)
		case <-time.After(slotPatience):
		}
	}
	return d, err
}

func (m Middleware) describe(r *http.Request) Request {
	address, _, err := net.SplitHostPort(r.RemoteAddr)
	if err != nil {
		address = r.RemoteAddr // middleware that looks behind a proxy leaves no port
	}
	check := Request{Attributes: map[string]string{
		"method": r.Method, "host": r.Host, "path": r.URL.EscapedPath(), "ip": address, "client": address,
	}}
	if m.Describe != nil {
		m.Describe(r, &check)
	}
	check.HTTP = true
	return check
}

// visit is in the context of a request that a guard has let in.
type visit struct {
	guard   *guard
	header  http.Header // the response's
	outcome *outcome    // nil without a ticket
	outer   *visit
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit {
	v, _ := ctx.Value(visitKey{}).(*visit)
	return v
}

// admitted reports whether this is an internal redirect of a request that has paid. A call within
// a batch has the same context too, but a response of its own, and pays for itself.
func (g *guard) admitted(w http.ResponseWriter, r *http.Request) bool {
	for v := visitOf(r.Context()); v != nil; v = v.outer {
		if v.guard == g && reflect.ValueOf(v.header).Pointer() == reflect.ValueOf(w.Header()).Pointer() {
			return true
		}
	}
	return false
}

func (g *guard) serve(w http.ResponseWriter, r *http.Request, d *Decision, estimates map[string]int64) {
	ctx := r.Context()
	v := &visit{guard: g, header: w.Header(), outer: visitOf(ctx)}
	inner := r.WithContext(context.WithValue(ctx, visitKey{}, v))
	// The server removes an upload's temporary files, and outer middleware reads the route, from the original.
	defer func() { r.MultipartForm, r.Pattern = inner.MultipartForm, inner.Pattern }()
	watched, ticket := &recorder{ResponseWriter: w, ctx: ctx, limits: d.Header}, d.Ticket
	defer watched.addLimits() // for a handler that writes nothing
	if ticket == "" {
		g.next.ServeHTTP(watched, inner)
		return
	}
	v.outcome = &outcome{estimates: estimates, send: func(report Report) {
		report.Ticket = ticket
		g.reports.send(ctx, report)
	}}
	watched.outcome = v.outcome
	v.outcome.serve(g.next, watched, inner)
}

func tell(onError func(error), err error) {
	if err != nil && onError != nil {
		onError(err)
	}
}
