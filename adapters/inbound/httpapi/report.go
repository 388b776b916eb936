package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fastjson"

	"github.com/weir-limiter/weir/core/limiter"
)

func (a *API) report(ctx *fasthttp.RequestCtx) {
	x := newExchange()
	defer x.release(ctx)
	var report limiter.Report
	if err := x.readReport(&report, ctx.PostBody()); err != nil {
		writeMalformed(ctx, err)
		return
	}
	switch err := a.options.Engine.Report(context.Background(), &report); {
	case err == nil:
		ctx.SuccessString(jsonType, `{"settled":true}`)
	case errors.Is(err, limiter.ErrDuplicate):
		ctx.SuccessString(jsonType, `{"settled":false,"reason":"duplicate"}`)
	case errors.Is(err, limiter.ErrExpired):
		ctx.SuccessString(jsonType, `{"settled":false,"reason":"expired"}`)
	case errors.Is(err, limiter.ErrBadTicket):
		writeMalformed(ctx, err)
	default:
		writeUnavailable(ctx, "The store did not answer. Send the report again.")
	}
}

func (x *exchange) readReport(r *limiter.Report, text []byte) error {
	body, err := parseJSON(&x.parser, text)
	if err != nil {
		return err
	}
	err = eachField("a report", body, func(name string, v *fastjson.Value) error {
		if name == "costs" {
			return x.readUnits(&r.Costs, v)
		}
		text, err := x.scalar(name, v)
		if err != nil {
			return err
		}
		switch name {
		case "ticket":
			r.Ticket = text
		case "cost":
			return x.setCost(&r.Costs, text)
		case "latency_ms":
			return setSpan(&r.Latency, &x.span, name, text)
		case "status":
			if r.Status, err = strconv.Atoi(cmp.Or(text, "0")); err != nil || r.Status != 0 && (r.Status < 100 || r.Status > 999) {
				return fmt.Errorf(`"status" must be an HTTP status such as 200, not %.40q`, text)
			}
		default:
			return fmt.Errorf("unknown field %.80q: a report has ticket, cost, costs, status and latency_ms", name)
		}
		return nil
	})
	if err == nil && r.Ticket == "" {
		return errors.New(`"ticket" is missing: send the one that the check returned`)
	}
	return err
}
