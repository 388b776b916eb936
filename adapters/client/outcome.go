package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"
)

// SetCost tells the Middleware, from inside a handler, what the request really spent of a unit.
// If the end user hangs up, it can only raise the estimate: the handler may not have seen all that was spent.
func SetCost(ctx context.Context, unit string, total int64) {
	amend(ctx, func(o *outcome) { o.costs[unit] = total })
}

// SetStatus tells the Middleware, from inside a handler, to report this status in place of the
// response's: such as 401 for a wrong password, where the page is sent with 200.
func SetStatus(ctx context.Context, status int) {
	amend(ctx, func(o *outcome) { o.said = status })
}

func amend(ctx context.Context, change func(*outcome)) {
	for v := visitOf(ctx); v != nil; v = v.outer {
		v.outcome.note(func() { change(v.outcome) })
	}
}

// outcome gathers how a request with a ticket went. Nothing that the end user does to the
// connection may pass for the handler's success, failure or slowness.
type outcome struct {
	ctx       context.Context // the request's
	estimates map[string]int64
	start     time.Time
	send      func(Report)

	mu         sync.Mutex
	costs      map[string]int64
	sent, said int           // the response's status, and SetStatus's
	uploading  time.Duration // spent waiting for the request's body
	latency    time.Duration
	hungUp     bool // or sent a broken body
	hijacked   bool
	holders    int // the handler, and a hijacked connection
}

// note does nothing on a nil outcome, which is that of a request with no ticket.
func (o *outcome) note(change func()) {
	if o == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
}

// serve runs the handler, which may change r.
func (o *outcome) serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	o.ctx, o.start, o.costs, o.holders = r.Context(), time.Now(), map[string]int64{}, 1
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = &upload{r.Body, o}
	}
	panicked := true
	defer func() {
		if o.ctx.Err() == nil { // past a deadline, a handler that wrote nothing did not succeed
			o.answer(http.StatusOK)
		}
		o.note(func() {
			o.hungUp = o.hungUp || errors.Is(o.ctx.Err(), context.Canceled)
			o.latency = cmp.Or(o.latency, o.waited())
			if panicked && !o.hijacked {
				o.sent = http.StatusInternalServerError
			}
		})
		o.release()
	}()
	next.ServeHTTP(w, r)
	panicked = false
}

// waited is how long the handler has kept the end user waiting, or 0 if that one has left.
func (o *outcome) waited() time.Duration {
	if o.hungUp || errors.Is(o.ctx.Err(), context.Canceled) {
		return 0
	}
	return max(time.Since(o.start)-o.uploading, 1)
}

// answer notes the first byte of the response.
func (o *outcome) answer(status int) {
	o.note(func() {
		if o.sent == 0 && !o.hijacked {
			o.sent, o.latency = status, o.waited()
		}
	})
}

// release reports, once the last holder is done.
func (o *outcome) release() {
	o.mu.Lock()
	o.holders--
	last, report := o.holders == 0, Report{Costs: maps.Clone(o.costs), Status: cmp.Or(o.said, o.sent), Latency: o.latency}
	if o.hungUp {
		report.Status = 0
		maps.DeleteFunc(report.Costs, func(unit string, total int64) bool { return total < o.estimates[unit] })
	}
	o.mu.Unlock()
	if last {
		o.send(report)
	}
}

// blame notes an error of the connection as a hang-up, and returns it.
func (o *outcome) blame(err error) error {
	switch err { //nolint:errorlint // net/http returns these as they are
	case nil, io.EOF, http.ErrBodyReadAfterClose, http.ErrBodyNotAllowed, http.ErrContentLength, http.ErrHijacked, http.ErrHandlerTimeout:
	default:
		o.note(func() { o.hungUp = o.hungUp || !errors.Is(err, http.ErrNotSupported) })
	}
	return err
}

// upload is the body of a request.
type upload struct {
	io.ReadCloser
	outcome *outcome
}

func (u *upload) Read(p []byte) (int, error) {
	start := time.Now()
	n, err := u.ReadCloser.Read(p)
	u.outcome.note(func() { u.outcome.uploading += time.Since(start) })
	return n, u.outcome.blame(err)
}
