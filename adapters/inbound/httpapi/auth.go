package httpapi

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/cors"
	"github.com/weir-limiter/weir/adapters/inbound/answer"
	"github.com/weir-limiter/weir/core/rules"
)

// forwardAuth answers a proxy, which needs no body unless the request is refused.
func (a *API) forwardAuth(refuse func(*fasthttp.RequestCtx, *exchange)) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		address, h := a.clientAddress(ctx), &ctx.Request.Header
		x := a.readForwarded(ctx, address)
		defer exchanges.Put(x)
		fromPage := len(h.Peek("Origin")) > 0
		// Only the proxy sees whether it has a body or credentials.
		preflight := fromPage && len(h.Peek("X-Weir-Preflight")) > 0 && string(h.Peek("X-Forwarded-Method")) == fasthttp.MethodOptions
		switch {
		case preflight && a.goesFree(ctx, x, address):
			ctx.Response.Header.Set("Cache-Control", "no-store")
			ctx.Response.Header.Set("X-Weir-Decision", "allow")
		case !a.decide(ctx, x):
		case !x.decision.Allowed:
			refuse(ctx, x)
		case fromPage && !preflight && len(x.decision.Limits) > 0:
			a.preflights.Earn(address)
		}
	}
}

// goesFree reports whether a CORS preflight that limits would charge may pass them by.
func (a *API) goesFree(ctx *fasthttp.RequestCtx, x *exchange, address string) bool {
	peek, d := x.Request, &x.decision
	peek.Peek = true
	peek.ID, peek.Traceparent = readIDs(ctx)
	a.options.Engine.Check(context.Background(), &peek, d)
	return !cors.Stops(string(d.Reason)) && len(d.Limits) > 0 && a.preflights.Take(address)
}

func shareRefusal(ctx *fasthttp.RequestCtx) {
	h := &ctx.Request.Header
	cors.ShareRefusal(view(h.Peek("Origin")), view(h.Peek("Sec-Fetch-Site")), ctx.Response.Header.Set)
}

// refuseEndUser is for a proxy that sends a refusal on to the end user as it is.
func refuseEndUser(ctx *fasthttp.RequestCtx, x *exchange) {
	status, contentType, body := answer.ForEndUser(x.out[:0], &x.decision)
	ctx.Success(contentType, body)
	ctx.SetStatusCode(status)
	shareRefusal(ctx)
}

// refuseForNginx is a 403, since nginx turns every refusal but 401 and 403 into a 500.
func refuseForNginx(ctx *fasthttp.RequestCtx, x *exchange) {
	d := &x.decision
	status, _, _ := answer.ForEndUser(x.out[:0], d)
	ctx.SetStatusCode(fasthttp.StatusForbidden)
	ctx.Response.Header.Set("X-Weir-Status", strconv.Itoa(status))
	ctx.Response.Header.Set("X-Weir-Reason", string(d.Reason))
	ctx.Response.Header.Set("X-Weir-Rule", d.Rule.PublicName())
	shareRefusal(ctx)
}

// readForwarded reads the request that the headers describe. The end user chose
// the query, the body and most headers, so nothing else is read.
func (a *API) readForwarded(ctx *fasthttp.RequestCtx, address string) *exchange {
	x, h := newExchange(), &ctx.Request.Header
	x.Attributes = append(x.Attributes,
		rules.Attribute{Name: "method", Value: view(h.Peek("X-Forwarded-Method"))},
		rules.Attribute{Name: "host", Value: view(h.Peek("X-Forwarded-Host"))},
		rules.Attribute{Name: "path", Value: view(h.Peek("X-Forwarded-Uri"))},
		rules.Attribute{Name: "ip", Value: address},
		rules.Attribute{Name: "client", Value: address},
	)
	for _, declared := range a.options.Engine.Rules().Headers {
		if value := h.Peek(declared.Name); len(value) > 0 {
			x.Attributes = append(x.Attributes, rules.Attribute{Name: declared.Attribute, Value: view(value)})
		}
	}
	// This can only shorten the wait, and a value that is not a number makes it none.
	_ = setSpan(&x.MaxWait, &x.span, "", view(h.Peek("X-Weir-Max-Wait-Ms")))
	return x
}

// clientAddress reads X-Forwarded-For, which may have several lines.
func (a *API) clientAddress(ctx *fasthttp.RequestCtx) (entry string) {
	for _, line := range slices.Backward(ctx.Request.Header.PeekAll("X-Forwarded-For")) {
		next, found := rules.Proxies(a.options.TrustedProxies).Client(view(line))
		if entry = cmp.Or(next, entry); found {
			break
		}
	}
	if entry == "" {
		return ctx.RemoteIP().String()
	}
	return entry
}
