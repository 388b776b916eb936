package httpapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fastjson"

	"github.com/weir-limiter/weir/adapters/inbound/answer"
	"github.com/weir-limiter/weir/core/limiter"
)

// batchExchange is all the memory that one batch needs.
type batchExchange struct {
	parser    fastjson.Parser
	calls     []*call
	requests  []*limiter.Request
	decisions []*limiter.Decision
	out       []byte
	grown     int // by at most this much, over all its batches
}

var batchExchanges = sync.Pool{New: func() any { return new(batchExchange) }}

func (a *API) batch(ctx *fasthttp.RequestCtx) {
	x := batchExchanges.Get().(*batchExchange)
	defer x.release()
	x.grown += len(ctx.PostBody())*byteCost + parseCost(ctx.PostBody())
	n, err := x.read(ctx.PostBody())
	if err == nil {
		id, trace := readIDs(ctx)
		for _, request := range x.requests[:n] {
			request.ID, request.Traceparent = id, trace
		}
		err = a.options.Engine.CheckAll(context.Background(), x.requests[:n], x.decisions[:n], x.payer(ctx))
	}
	switch {
	case err == nil && n > 0 && x.decisions[0].Reason == limiter.NotReady:
		writeUnavailable(ctx, answer.NotReady)
	case err == nil:
		x.write(ctx, x.decisions[:n])
	case errors.Is(err, errNoRoom):
		writeNoRoom(ctx)
	case errors.Is(err, errBatchTooLong), errors.Is(err, errBatchTooWide):
		WriteError(ctx, fasthttp.StatusRequestEntityTooLarge, "Too large: "+err.Error()+".")
	default:
		writeMalformed(ctx, err)
	}
}

// release stops pooling an exchange that may have grown large, since each of its parts keeps the largest size that it has had.
func (x *batchExchange) release() {
	if x.grown < memoryBudget/4 {
		batchExchanges.Put(x)
	}
}

// payer pays for a batch's limits as its checks are matched, some at a time.
func (x *batchExchange) payer(ctx *fasthttp.RequestCtx) func(limits int) error {
	const step = 64
	total, paid := 0, step
	return func(limits int) error {
		x.grown += limits * limitCost
		if total += limits; total > maxBatchLimits {
			return errBatchTooWide
		}
		if total > paid {
			if !afford(ctx, (total+step-paid)*limitCost) {
				return errNoRoom
			}
			paid = total + step
		}
		return nil
	}
}

func (x *batchExchange) write(ctx *fasthttp.RequestCtx, decisions []*limiter.Decision) {
	const usualAnswer = 128
	x.out = append(slices.Grow(x.out[:0], usualAnswer*len(decisions)), `{"results":[`...)
	for i, d := range decisions {
		if i > 0 {
			x.out = append(x.out, ',')
		}
		x.out = answer.AppendJSON(x.out, d)
	}
	ctx.Response.Header.Set("Cache-Control", "no-store")
	ctx.SetContentType(jsonType)
	x.out = ctx.Response.SwapBody(append(x.out, "]}"...))
}

var (
	errBatchTooLong = fmt.Errorf("a batch may have at most %d checks", maxBatch)
	errBatchTooWide = fmt.Errorf("a batch's checks may match at most %d rules in all; send fewer at a time", maxBatchLimits)
)

func (x *batchExchange) read(text []byte) (n int, err error) {
	body, err := parseJSON(&x.parser, text)
	if err != nil {
		return 0, err
	}
	list := body.Get("checks")
	if list == nil || list.Type() != fastjson.TypeArray || body.GetObject().Len() > 1 {
		return 0, errors.New(`a batch must be an object with one field, "checks", that is an array`)
	}
	checks := list.GetArray()
	if len(checks) > maxBatch {
		return 0, errBatchTooLong
	}
	for i, check := range checks {
		if i == len(x.calls) {
			c := new(call)
			x.calls, x.requests, x.decisions = append(x.calls, c), append(x.requests, &c.Request), append(x.decisions, new(limiter.Decision))
		}
		x.calls[i].reset()
		if err := x.calls[i].readJSON(check); err != nil {
			return 0, fmt.Errorf("in checks[%d], %w", i, err)
		}
	}
	return len(checks), nil
}
