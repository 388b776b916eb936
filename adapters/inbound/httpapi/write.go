package httpapi

import (
	"encoding/json"
	"fmt"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/wire"
)

const jsonType = "application/json"

// WriteJSON answers with a value that is not to be cached.
func WriteJSON(ctx *fasthttp.RequestCtx, status int, value any) {
	ctx.SetStatusCode(status)
	ctx.SetContentType(jsonType)
	ctx.Response.Header.Set("Cache-Control", "no-store")
	if err := json.NewEncoder(ctx).Encode(value); err != nil {
		WriteError(ctx, fasthttp.StatusInternalServerError, err.Error())
	}
}

// WriteError answers a call that was not carried out.
func WriteError(ctx *fasthttp.RequestCtx, status int, message string) {
	WriteJSON(ctx, status, wire.Failure{Code: status, Message: message})
}

func writeNoRoute(ctx *fasthttp.RequestCtx) {
	WriteError(ctx, fasthttp.StatusNotFound, "No such route at this address. Checks go to /v1/check, and /openapi.json lists the rest.")
}

func writeTooLarge(ctx *fasthttp.RequestCtx, part string, limit int) {
	WriteError(ctx, fasthttp.StatusRequestEntityTooLarge, fmt.Sprintf("The request's %s may take at most %d KiB.", part, limit>>10))
}

func writeMalformed(ctx *fasthttp.RequestCtx, err error) {
	WriteError(ctx, fasthttp.StatusBadRequest, "Bad request: "+err.Error()+".")
}

// writeUnavailable is no decision, so a gateway follows its own fail mode.
func writeUnavailable(ctx *fasthttp.RequestCtx, message string) {
	ctx.Response.Header.Set("Retry-After", "1")
	WriteError(ctx, fasthttp.StatusServiceUnavailable, message)
}
