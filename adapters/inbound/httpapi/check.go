package httpapi

import (
	"context"
	"sync"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fastjson"

	"github.com/weir-limiter/weir/adapters/inbound/answer"
	"github.com/weir-limiter/weir/core/limiter"
)

// exchange is all the memory that one check needs.
type exchange struct {
	call
	decision limiter.Decision
	parser   fastjson.Parser
	out      []byte
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func newExchange() *exchange {
	x := exchanges.Get().(*exchange)
	x.reset()
	return x
}

// release pools the exchange, unless a large body has swollen its parser.
func (x *exchange) release(ctx *fasthttp.RequestCtx) {
	if len(ctx.PostBody()) <= smallRequest {
		exchanges.Put(x)
	}
}

func (a *API) check(ctx *fasthttp.RequestCtx) {
	x := newExchange()
	defer x.release(ctx)
	if err := x.read(ctx); err != nil {
		writeMalformed(ctx, err)
		return
	}
	if a.decide(ctx, x) {
		writeAnswer(ctx, x)
	}
}

func writeAnswer(ctx *fasthttp.RequestCtx, x *exchange) {
	ctx.SetStatusCode(answer.Status(&x.decision))
	ctx.SetContentType(jsonType)
	x.out = answer.AppendJSON(x.out[:0], &x.decision)
	ctx.SetBody(x.out)
}

// read takes the check from the query and then the body, so that neither is ever ignored.
func (x *exchange) read(ctx *fasthttp.RequestCtx) error {
	if len(ctx.URI().QueryString()) > 0 {
		if err := x.readQuery(ctx.QueryArgs()); err != nil {
			return err
		}
	}
	if len(ctx.PostBody()) == 0 {
		return nil
	}
	body, err := parseJSON(&x.parser, ctx.PostBody())
	if err != nil {
		return err
	}
	return x.readJSON(body)
}

// decide checks the exchange's request and sets the decision's headers. If there is no decision, it answers so.
func (a *API) decide(ctx *fasthttp.RequestCtx, x *exchange) (decided bool) {
	x.ID, x.Traceparent = readIDs(ctx)
	if c, ok := ctx.Conn().(*connection); ok {
		a.options.Engine.Check(c, &x.Request, &x.decision)
		c.stopWatching()
	} else {
		a.options.Engine.Check(context.Background(), &x.Request, &x.decision)
	}
	if x.decision.Reason == limiter.NotReady {
		writeUnavailable(ctx, answer.NotReady)
		return false
	}
	x.writeHeaders(ctx)
	return true
}

func readIDs(ctx *fasthttp.RequestCtx) (request, trace string) {
	h := &ctx.Request.Header
	return BoundIDs(header(h, "X-Request-Id"), header(h, "Traceparent"))
}

// BoundIDs cuts a request id short, and drops a trace context that is far too long to be one.
func BoundIDs(request, trace string) (string, string) {
	const longest = 128
	if len(trace) > longest {
		trace = ""
	}
	return request[:min(len(request), longest)], trace
}

func (x *exchange) writeHeaders(ctx *fasthttp.RequestCtx) {
	x.out = answer.Headers(x.out, &x.decision, func(name string, value []byte) {
		ctx.Response.Header.SetCanonical(raw(name), value)
	})
}

func isOverCap(ctx *fasthttp.RequestCtx) bool {
	c, ok := ctx.Conn().(*connection)
	return ok && c.overCap
}

// writeOverloaded is a decision, or a flood could make a gateway fail open. The route may be unknown.
func writeOverloaded(ctx *fasthttp.RequestCtx, route *Route) {
	x := newExchange()
	defer exchanges.Put(x)
	x.decision = answer.Overloaded
	if x.writeHeaders(ctx); route != nil && route.refuse != nil {
		route.refuse(ctx, x)
	} else {
		writeAnswer(ctx, x)
	}
}
