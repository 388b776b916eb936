package httpapi

import (
	"cmp"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/core/upkeep"
)

// Panics logs at most one panic a minute.
type Panics struct{ logged upkeep.Throttle }

// Note logs a recovered panic with its stack. A nil log is the default one.
func (p *Panics) Note(log *slog.Logger, cause any) {
	if p.logged.Allow(time.Now().UnixMicro(), time.Minute) {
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
