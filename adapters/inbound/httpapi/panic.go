package httpapi

import (
	"cmp"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
)

// Panics logs at most one panic a minute.
type Panics struct{ logged atomic.Int64 }

// Note logs a recovered panic with its stack. A nil log is the default one.
func (p *Panics) Note(log *slog.Logger, cause any) {
	if now, last := time.Now().Unix(), p.logged.Load(); now-last >= 60 && p.logged.CompareAndSwap(last, now) {
		cmp.Or(log, slog.Default()).Error("a request panicked", "cause", cause, "stack", string(debug.Stack()))
	}
}

// recoverPanic is deferred around each request, since fasthttp lets a panic end the
// process.
func (a *API) recoverPanic(ctx *fasthttp.RequestCtx) {
	cause := recover()
	if cause == nil {
		return
	}
	a.panics.Note(a.options.Log, cause)
	ctx.Response.Reset()
	ctx.SetConnectionClose()
	WriteError(ctx, fasthttp.StatusInternalServerError, "Weir failed on this request. Its log has the cause.")
}
