package httpapi

import (
	"bytes"
	"errors"
	"sync/atomic"

	"github.com/valyala/fasthttp"
)

// Large requests share a budget of memory. Small ones never touch it, so a flood of large ones
// cannot turn them away, and neither does one without a credential. The costs are estimates, in bytes.
const (
	memoryBudget = 256 << 20
	smallRequest = 8 << 10
	byteCost     = 4    // it is read, copied into the request and copied by a parser
	valueCost    = 200  // a parsed JSON value
	limitCost    = 1000 // a limit's match, charge and part of the answer
	// heavyAdminCalls may run at once: a rule set takes far more memory than its text.
	heavyAdminCalls = 2
)

var errNoRoom = errors.New("too many large requests are in progress")

// budgetShare is one connection's part of the budget.
type budgetShare struct {
	used     *atomic.Int64 // by all connections
	received int           // bytes of the current request
	paidFor  int           // bytes of it
	work     int           // the cost of answering it

	paysAsItComes bool
	refused       bool // for want of memory
}

func (s *budgetShare) take(cost int) bool {
	if s.used.Add(int64(cost)) > memoryBudget {
		s.used.Add(-int64(cost))
		return false
	}
	return true
}

// expect pays for a request of that size.
func (s *budgetShare) expect(size int) bool {
	if size <= max(smallRequest, s.paidFor) {
		return true
	}
	paid := s.take((size - s.paidFor) * byteCost)
	if paid {
		s.paidFor = size
	}
	return paid
}

// settle ends a request, and gives back its cost.
func (s *budgetShare) settle() {
	if cost := s.work + s.paidFor*byteCost; cost > 0 {
		s.used.Add(-int64(cost))
	}
	*s = budgetShare{used: s.used}
}

// afford pays for work until the answer is sent. Lambda has no connection, and one request at a time.
func afford(ctx *fasthttp.RequestCtx, cost int) bool {
	c, ok := ctx.Conn().(*connection)
	if !ok {
		return true
	}
	paid := c.take(cost)
	if paid {
		c.work += cost
	}
	return paid
}

func parseCost(body []byte) int {
	values := bytes.Count(body, []byte(",")) + bytes.Count(body, []byte("[")) + bytes.Count(body, []byte("{"))
	return min(values, len(body)/2) * valueCost
}

// writeNoRoom answers 413 and not 503, on which a gateway may fail open.
func writeNoRoom(ctx *fasthttp.RequestCtx) {
	ctx.Response.Header.Set("Retry-After", "1")
	WriteError(ctx, fasthttp.StatusRequestEntityTooLarge, "Too large for now: "+errNoRoom.Error()+". Send it again.")
}

// inTurn makes calls that have a body wait for a place in turns; on a light route, only a large one.
func inTurn(turns chan struct{}, light bool, handle fasthttp.RequestHandler) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) {
		if size := len(ctx.PostBody()); size > MaxBody || size > 0 && !light {
			turns <- struct{}{}
			defer func() { <-turns }()
		}
		handle(ctx)
	}
}
