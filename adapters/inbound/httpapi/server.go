package httpapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/access"
	"github.com/weir-limiter/weir/adapters/inbound/connections"
)

// The limits of a server.
const (
	MaxConnections = 16_384           // that have shown a credential
	readTimeout    = 10 * time.Second // for a request, from its first byte
	writeTimeout   = 10 * time.Second
	idleTimeout    = 15 * time.Minute // longer than gateways keep an idle connection, so that they close first
)

// On a drain, held requests get a while to reach their turns before they are refused.
const (
	HoldDuringDrain = 5 * time.Second
	DrainTimeout    = 15 * time.Second
)

// Server serves an API on a listener.
type Server struct {
	inner *fasthttp.Server
	api   *API
	log   *slog.Logger
	used  atomic.Int64 // of the memory budget
}

// NewServer returns a server for the API.
func NewServer(api *API, log *slog.Logger) *Server {
	fasthttp.SetBodySizePoolLimit(MaxBody, MaxBody) // or the pools keep the largest bodies and answers
	s := &Server{api: api, log: log}
	s.inner = &fasthttp.Server{
		Handler: s.handle, ErrorHandler: s.unreadable, HeaderReceived: s.makeRoom, ConnState: changeState,
		Logger:         slog.NewLogLogger(slog.DiscardHandler, 0), // its lines quote requests, keys and all
		Concurrency:    math.MaxInt32,                             // the listener keeps the cap
		ReadBufferSize: MaxHeaders, MaxRequestBodySize: MaxBody,
		ReadTimeout: readTimeout, IdleTimeout: idleTimeout,
		NoDefaultServerHeader: true, NoDefaultContentType: true, DisablePreParseMultipartForm: true,
		SecureErrorLogMessage: true, CloseOnShutdown: true, LazyRequestTime: true,
		ReduceMemoryUsage: true, // or each idle connection holds a buffer for the longest headers
	}
	return s
}

// Serve answers requests until Shutdown, over TLS if the API's guard has it.
func (s *Server) Serve(l net.Listener) error {
	return s.inner.Serve(listener{connections.Listen(l, s.api.options.Guard, "http/1.1", MaxConnections), &s.used})
}

// Shutdown stops accepting, and waits until the requests in flight are answered or ctx ends.
func (s *Server) Shutdown(ctx context.Context) error { return s.inner.ShutdownWithContext(ctx) }

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	c := ctx.Conn().(*connection)
	if c.refused {
		writeNoRoom(ctx)
	} else {
		s.api.Handle(ctx)
	}
	if c.overCap || c.Evicted() {
		ctx.SetConnectionClose()
	}
	if c.received > smallRequest {
		ctx.Request.Header = fasthttp.RequestHeader{} // or its buffers wait in a pool, paid for by nobody
	}
}

// changeState runs on the connection's own goroutine, as Close during a shutdown does not.
func changeState(conn net.Conn, state fasthttp.ConnState) {
	switch c := conn.(*connection); state {
	case fasthttp.StateActive:
		c.Hold(MaxHeaders) // its read buffer
	case fasthttp.StateIdle:
		c.Hold(0)
		c.settle()
	case fasthttp.StateClosed:
		c.settle()
	}
}

// makeRoom judges a request by its headers, before memory is set aside for its body. Only one
// that will be let in can have a large body, draw on the budget, or make its connection trusted.
func (s *Server) makeRoom(h *fasthttp.RequestHeader) fasthttp.RequestConfig {
	ctx := contextOf(h)
	c, length := ctx.Conn().(*connection), h.ContentLength()
	if c.Trusted() && length <= smallRequest && length != chunked && c.received <= smallRequest {
		return fasthttp.RequestConfig{}
	}
	v := &c.admission
	if *v = (admission{route: s.api.routeOf(h), maxBody: smallRequest}); v.route != nil {
		v.caller, v.denial = s.api.admit(ctx, v.route)
	}
	if v.caller != nil && v.denial == nil && v.caller.Roles != 0 {
		c.overCap, c.paysAsItComes = !c.Trust(), length == chunked
		if c.refused = length <= v.route.MaxBody && !c.expect(len(h.RawHeaders())+length); !c.refused {
			v.maxBody = v.route.MaxBody
		}
	}
	return fasthttp.RequestConfig{MaxRequestBodySize: v.maxBody}
}

// admission is what makeRoom found. The headers themselves are gone by the time that a body has failed.
type admission struct {
	route   *Route
	caller  *access.Caller
	denial  *access.Denial
	maxBody int
}

const chunked = -1 // as a content length

// contextOf returns the context that holds a header which the server has read. fasthttp gives
// HeaderReceived nothing else, and a body must be judged by its connection before it is read.
func contextOf(h *fasthttp.RequestHeader) *fasthttp.RequestCtx {
	var ctx *fasthttp.RequestCtx
	return (*fasthttp.RequestCtx)(unsafe.Add(unsafe.Pointer(h), -int(unsafe.Offsetof(ctx.Request)+unsafe.Offsetof(ctx.Request.Header))))
}

func (a *API) routeOf(h *fasthttp.RequestHeader) *Route {
	var uri fasthttp.URI
	path, _, _ := strings.Cut(view(h.RequestURI()), "?")
	if route := a.exact[path]; route != nil || uri.Parse(h.Host(), h.RequestURI()) != nil {
		return route
	}
	return a.find(view(uri.Path()))
}

// unreadable answers a request that could not be read to its end.
func (s *Server) unreadable(ctx *fasthttp.RequestCtx, err error) {
	c := ctx.Conn().(*connection)
	v, longBody := c.admission, errors.Is(err, fasthttp.ErrBodyTooLarge)
	_, longHeaders := errors.AsType[*fasthttp.ErrSmallBuffer](err)
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case c.Evicted():
		writeOverloaded(ctx, v.route)
	case c.refused:
		writeNoRoom(ctx)
	case longHeaders:
		writeTooLarge(ctx, "headers", MaxHeaders)
	case longBody && v.route == nil:
		writeNoRoute(ctx)
	case longBody && v.denial != nil:
		s.api.deny(ctx, v.route, v.caller, v.denial) // with the right key, the body may well fit
	case longBody:
		writeTooLarge(ctx, "body", v.maxBody)
	case timeout != nil && timeout.Timeout():
		WriteError(ctx, fasthttp.StatusRequestTimeout, fmt.Sprintf("The request did not arrive within %v.", readTimeout))
	default:
		writeMalformed(ctx, errors.New("this is not valid HTTP/1.1"))
	}
	s.log.Debug("request not read", "status", ctx.Response.StatusCode(), "peer", ctx.RemoteAddr().String())
	c.linger = !c.Evicted()
	c.settle()
}
