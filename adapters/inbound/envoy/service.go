package envoy

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/weir-limiter/weir/adapters/inbound/access"
	"github.com/weir-limiter/weir/adapters/inbound/answer"
	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

// wayBack is the least time that a queued call keeps for reaching the store and for its answer to arrive.
const wayBack = 10 * time.Millisecond

type service struct {
	engine *limiter.Engine
	guard  *access.Guard
	panics httpapi.Panics
	reads  reads
}

// exchange is all the memory that one call needs.
type exchange struct {
	call
	request  limiter.Request
	decision limiter.Decision
	maxWait  time.Duration
	reads    *reads
	ownersOf func(*rules.Match) uint64 // kept, since a method value allocates
	reply
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (s *service) shouldRateLimit(_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor) (_ any, err error) { //nolint:revive // gRPC sets the order
	defer func() { // gRPC lets a panic end the process
		if cause := recover(); cause != nil {
			s.panics.Note(nil, cause)
			err = status.Error(codes.Internal, "Weir failed on this request. Its log has the cause.")
		}
	}()
	x := exchanges.Get().(*exchange)
	defer exchanges.Put(x)
	if err := receive(&x.call); err != nil {
		return nil, err
	}
	if err := x.parse(); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "Bad request: %v.", err)
	}
	x.reads = &s.reads
	x.describe()
	// Envoy fails open when its timeout passes, so a queue must let go before then.
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		margin := max(left/10, wayBack)
		x.maxWait, x.request.MaxWait, x.request.Deadline = left-margin, &x.maxWait, deadline.Add(-margin/2)
	}
	sent, _ := ctx.Value(idsKey{}).(ids)
	if x.request.ID, x.request.Traceparent = httpapi.BoundIDs(sent.request, sent.trace); ctx.Value(overloaded{}) != nil {
		x.decision = answer.Overloaded
	} else if s.engine.Check(ctx, &x.request, &x.decision); x.decision.Reason == limiter.NotReady {
		return nil, status.Error(codes.Unavailable, answer.NotReady)
	}
	return mem.SliceBuffer(slices.Clone(x.encode())), nil // it is sent after the exchange is reused
}
