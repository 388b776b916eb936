// Package httpapi is Weir's HTTP interface: the routes, written once as one fasthttp
// handler for the plain server, the Functions handler and Lambda.
package httpapi

import (
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"unsafe"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/cors"
	"github.com/weir-limiter/weir/adapters/inbound/access"
	"github.com/weir-limiter/weir/adapters/wire"
	"github.com/weir-limiter/weir/core/limiter"
)

// The limits of a call.
const (
	MaxBody        = wire.MaxBody
	MaxHeaders     = 64 << 10
	MaxAttributes  = wire.MaxAttributes
	maxBatch       = 1000
	MaxBatchBody   = 1 << 20
	maxBatchLimits = 64_000 // matched by all its checks together
)

// Options configure an API.
type Options struct {
	Engine         *limiter.Engine
	Guard          *access.Guard // without one, checks are open and the admin routes are off
	TrustedProxies []netip.Prefix
	Health         func() Health
	Routes         []Route      // further ones, such as the admin API
	OpenAPI        [][]byte     // their paths and components
	Log            *slog.Logger // of panics; the default is slog's
}

// Health is what /readyz reports.
type Health struct {
	Ready    bool `json:"ready"`
	Degraded bool `json:"degraded"`
}

// Route is a path and who may call it.
type Route struct {
	Path    string   // one that ends in "/" takes everything below it too
	Methods []string // none means any
	// Read is what GET and HEAD need, and Change what any other method does.
	Read, Change access.Permission
	MaxBody      int // the default is MaxBody
	// Light says that a body of the default size takes little work, though MaxBody allows more.
	Light  bool
	Handle fasthttp.RequestHandler

	forwarded bool // from a proxy, so Authorization is the end user's
	// refuse writes a refusal, all but its headers, as this route's callers obey it.
	refuse func(*fasthttp.RequestCtx, *exchange)
}

// API serves the routes.
type API struct {
	options Options
	exact   map[string]*Route
	folders []*Route
	panics  Panics

	preflights cors.Allowance
}

var get, post = []string{"GET", "HEAD"}, []string{"POST"}

// New returns the API.
func New(options Options) *API {
	if options.Guard == nil {
		options.Guard = access.New(access.Options{})
	}
	a := withoutRoutes(options)
	turns := make(chan struct{}, heavyAdminCalls)
	for _, route := range slices.Concat(a.checkRoutes(), a.openRoutes(), a.identityRoutes(), options.Routes) {
		if route.MaxBody = max(route.MaxBody, MaxBody); !route.isCheck() && route.MaxBody > MaxBody {
			route.Handle = inTurn(turns, route.Light, route.Handle)
		}
		a.add(&route)
	}
	return a
}

func withoutRoutes(options Options) *API { return &API{options: options, exact: map[string]*Route{}} }

func (a *API) checkRoutes() []Route {
	routes := []Route{
		{Path: "/v1/check", Methods: []string{"POST", "GET"}, Handle: a.check, refuse: writeAnswer},
		{Path: "/v1/check/batch", Methods: post, MaxBody: MaxBatchBody, Handle: a.batch, refuse: writeAnswer},
		{Path: "/v1/report", Methods: post, Handle: a.report},
		{Path: "/v1/auth", forwarded: true, Handle: a.forwardAuth(refuseEndUser), refuse: refuseEndUser},
		{Path: "/v1/auth-request", forwarded: true, Handle: a.forwardAuth(refuseForNginx), refuse: refuseForNginx},
	}
	for i := range routes {
		routes[i].Read, routes[i].Change = access.Check, access.Check
	}
	return routes
}

func (a *API) openRoutes() []Route {
	alive := func(ctx *fasthttp.RequestCtx) { WriteJSON(ctx, fasthttp.StatusOK, map[string]bool{"alive": true}) }
	return []Route{
		{Path: "/healthz", Methods: get, Read: access.Anyone, Handle: alive},
		{Path: "/readyz", Methods: get, Read: access.Anyone, Handle: a.ready},
		{Path: "/openapi.json", Methods: get, Read: access.Anyone, Handle: describe(a.options.OpenAPI)},
	}
}

func (r *Route) isCheck() bool { return r.Change == access.Check }

func (a *API) add(route *Route) {
	if a.exact[route.Path] = route; strings.HasSuffix(route.Path, "/") {
		a.folders = append(a.folders, route)
	}
}

// Routes lists all that the API serves.
func (a *API) Routes() []*Route { return slices.Collect(maps.Values(a.exact)) }

// Split parts the routes of checks from the admin API, the dashboard and the metrics. Both parts tell their health.
func (a *API) Split() (checks, admin *API) {
	checks, admin = withoutRoutes(a.options), withoutRoutes(a.options)
	for _, route := range a.openRoutes() {
		checks.add(&route)
	}
	for _, route := range a.Routes() {
		if route.isCheck() {
			checks.add(route)
		} else {
			admin.add(route)
		}
	}
	return checks, admin
}

// Handle answers one request.
func (a *API) Handle(ctx *fasthttp.RequestCtx) {
	defer a.recoverPanic(ctx)
	route := a.find(view(ctx.Path()))
	if route == nil {
		writeNoRoute(ctx)
		return
	}
	caller, denial := a.admit(ctx, route)
	switch {
	case denial != nil:
		a.deny(ctx, route, caller, denial)
	case !route.takes(&ctx.Request.Header):
		ctx.Response.Header.Set("Allow", strings.Join(route.Methods, ", "))
		WriteError(ctx, fasthttp.StatusMethodNotAllowed, "This route takes "+strings.Join(route.Methods, " or ")+".")
	case len(ctx.PostBody()) > route.MaxBody:
		writeTooLarge(ctx, "body", route.MaxBody)
	case !route.isCheck():
		Vouch(ctx, caller)
		route.Handle(ctx)
	case route.refuse != nil && isOverCap(ctx):
		writeOverloaded(ctx, route)
	case len(ctx.PostBody()) > smallRequest && !route.forwarded && !afford(ctx, parseCost(ctx.PostBody())):
		writeNoRoom(ctx)
	default:
		route.Handle(ctx)
	}
}

func (r *Route) takes(h *fasthttp.RequestHeader) bool {
	return r.Methods == nil || slices.Contains(r.Methods, view(h.Method()))
}

func (a *API) find(path string) *Route {
	if route := a.exact[path]; route != nil {
		return route
	}
	var deepest *Route
	for _, route := range a.folders {
		if strings.HasPrefix(path, route.Path) && (deepest == nil || len(route.Path) > len(deepest.Path)) {
			deepest = route
		}
	}
	return deepest
}

func (a *API) ready(ctx *fasthttp.RequestCtx) {
	health, status := Health{Ready: true}, fasthttp.StatusOK
	if a.options.Health != nil {
		health = a.options.Health()
	}
	if !health.Ready {
		status = fasthttp.StatusServiceUnavailable
	}
	WriteJSON(ctx, status, health)
}

// view returns the bytes as a string that is good only while they are unchanged.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// raw returns the string as bytes that must not be changed.
func raw(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
