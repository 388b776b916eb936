package httpapi

import (
	"net"
	"net/netip"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/access"
)

type callerKey struct{}

// Caller returns who made the request. It is nil on a route that is open to anyone, and on a check.
func Caller(ctx *fasthttp.RequestCtx) *access.Caller {
	caller, _ := ctx.UserValue(callerKey{}).(*access.Caller)
	return caller
}

// Vouch names the caller of a request that the platform has let in, and that so needs no credential.
func Vouch(ctx *fasthttp.RequestCtx, caller *access.Caller) { ctx.SetUserValue(callerKey{}, caller) }

// needs judges a method that the route does not take as its first one, so that its usual callers get the 405.
func (r *Route) needs(h *fasthttp.RequestHeader) access.Permission {
	if r.Read == r.Change {
		return r.Read
	}
	method := view(h.Method())
	if !r.takes(h) {
		method = r.Methods[0]
	}
	if method == fasthttp.MethodGet || method == fasthttp.MethodHead {
		return r.Read
	}
	return r.Change
}

// admit needs only the request's headers.
func (a *API) admit(ctx *fasthttp.RequestCtx, route *Route) (*access.Caller, *access.Denial) {
	h := &ctx.Request.Header
	need := route.needs(h)
	if vouched := Caller(ctx); vouched != nil && vouched.May(need) {
		return vouched, nil
	}
	shown := access.Credentials{Key: header(h, "X-Weir-Key")}
	if shown.Key == "" && !route.forwarded {
		shown.Authorization = header(h, "Authorization")
	}
	if c, ok := ctx.Conn().(*connection); ok {
		shown.Certificate = c.Certificate()
	}
	caller, denial := a.options.Guard.Admit(shown, need)
	if caller == access.Unnamed && fromWebPage(h) {
		return nil, access.WebPage
	}
	return caller, denial
}

func (a *API) deny(ctx *fasthttp.RequestCtx, route *Route, caller *access.Caller, denial *access.Denial) {
	a.options.Guard.Deny(denial, route.Path, ctx.RemoteAddr(), caller)
	switch denial.Status {
	case fasthttp.StatusUnauthorized:
		ctx.Response.Header.Set("WWW-Authenticate", `Bearer realm="weir"`)
	case fasthttp.StatusServiceUnavailable:
		ctx.Response.Header.Set("Retry-After", "1")
	}
	WriteError(ctx, denial.Status, denial.Message)
}

// fromWebPage reports whether a page of another site may have made the request: through the
// browser's rules for other origins, or by pointing a name of its own at this machine.
func fromWebPage(h *fasthttp.RequestHeader) bool {
	host := view(h.Host())
	if !isLocalName(host) {
		return true
	}
	origin, site := header(h, "Origin"), header(h, "Sec-Fetch-Site")
	_, originHost, _ := strings.Cut(origin, "://")
	foreign := origin != "" && originHost != host || site == "cross-site" || site == "same-site"
	// A proxy passes on its end user's headers, and adds one that no other origin's page can.
	return foreign && header(h, "X-Forwarded-Uri") == ""
}

// isLocalName reports whether nobody could own the host's name in the public DNS.
func isLocalName(host string) bool {
	if strings.HasPrefix(host, "127.0.0.1:") || !strings.Contains(host, ".") {
		return true
	}
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, notAddress := netip.ParseAddr(strings.Trim(host, "[]"))
	return notAddress == nil || strings.HasSuffix(host, ".localhost") || strings.HasSuffix(host, ".internal")
}

// header takes a name as HTTP spells it, each word with one capital.
func header(h *fasthttp.RequestHeader, name string) string { return view(h.PeekCanonical(raw(name))) }

// identityRoutes tell the dashboard how to sign in, and then who did.
func (a *API) identityRoutes() []Route {
	return []Route{
		{Path: "/v1/admin/sign-in", Methods: get, Read: access.Anyone, Handle: func(ctx *fasthttp.RequestCtx) {
			if signIn, err := a.options.Guard.SignIn(); err != nil {
				WriteError(ctx, fasthttp.StatusServiceUnavailable, "Sign-in is unavailable: "+err.Error()+".")
			} else {
				WriteJSON(ctx, fasthttp.StatusOK, signIn)
			}
		}},
		{Path: "/v1/admin/me", Methods: get, Read: access.SignedIn, Handle: func(ctx *fasthttp.RequestCtx) {
			c := Caller(ctx)
			WriteJSON(ctx, fasthttp.StatusOK, map[string]any{"name": c.Name, "via": c.Via, "roles": c.Roles.Names(), "may": c.Permissions()})
		}},
	}
}
