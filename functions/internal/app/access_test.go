package app_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caarlos0/env/v11"

	"github.com/weir-limiter/weir/adapters/inbound/access"
	"github.com/weir-limiter/weir/functions/internal/app"
	"github.com/weir-limiter/weir/tests/rig"
)

const (
	anyone    = "anyone"
	viewers   = "viewer operator admin"
	operators = "operator admin"
)

// mayCall is who may use each route: by its method, or else by any. A route without a row fails the test.
var mayCall = map[string]string{
	"/v1/check": "check", "/v1/check/batch": "check", "/v1/report": "check", "/v1/auth": "check", "/v1/auth-request": "check",

	"/healthz": anyone, "/readyz": anyone, "/openapi.json": anyone, "/ui": anyone, "/ui/": anyone, "/v1/admin/sign-in": anyone,
	"/v1/admin/me": "check billing none " + viewers,
	"/metrics":     "check " + viewers,

	"GET /v1/admin/rules": viewers, "PUT /v1/admin/rules": "admin",
	"GET /v1/admin/rules/": viewers, "PUT /v1/admin/rules/": "admin", "PATCH /v1/admin/rules/": "admin", "DELETE /v1/admin/rules/": "admin",
	"POST /v1/admin/rollback": "admin",

	"GET /v1/admin/accounts":  "billing " + viewers,
	"GET /v1/admin/accounts/": "billing " + viewers, "/v1/admin/accounts/": "billing admin",
	"POST /v1/admin/credits": "billing admin", "POST /v1/admin/credits/revoke": "billing admin", "POST /v1/admin/loss/accept": "billing admin",

	"GET /v1/admin/history": viewers, "GET /v1/admin/history/": viewers, "GET /v1/admin/stats": viewers, "GET /v1/admin/refusals": viewers,
	"GET /v1/admin/blocks": viewers, "GET /v1/admin/audit": viewers, "GET /v1/admin/overrides": viewers, "GET /v1/admin/warnings": viewers,
	"GET /v1/admin/usage": "billing " + viewers, "GET /v1/admin/usage/rules": "billing " + viewers,
	"GET /v1/admin/regions": viewers, "POST /v1/admin/regions/retire": "admin",
	"POST /v1/admin/validate": viewers, "POST /v1/admin/key": viewers, "POST /v1/admin/try": viewers,

	"POST /v1/admin/block": operators, "POST /v1/admin/unblock": operators, "POST /v1/admin/override": operators,
	"POST /v1/admin/key/reset": operators, "POST /v1/admin/signals": operators, "DELETE /v1/admin/overrides/": operators,
}

// credential is one way to call. With no role, it is not a valid one.
type credential struct {
	name, role    string
	header, value string
	tls           *tls.Config
}

func start(t testing.TB, host app.Host, variables ...string) *app.App {
	settings, err := env.ParseAsWithOptions[app.Settings](env.Options{
		DefaultValueTagName: "default", Environment: env.ToMap(append(variables, "WEIR_DATA_DIR="+t.TempDir())),
	})
	rig.Must(t, err)
	host.Log = slog.New(slog.DiscardHandler)
	instance, err := app.Start(settings, host)
	rig.Must(t, err)
	t.Cleanup(instance.Stop)
	return instance
}

// serve returns the instance's addresses: one, or the admin routes' too.
func serve(t testing.TB, instance *app.App, n int) (addresses []string) {
	var listeners [2]net.Listener
	for i := range n {
		var err error
		listeners[i], err = net.Listen("tcp", "127.0.0.1:0")
		rig.Must(t, err)
		addresses = append(addresses, listeners[i].Addr().String())
	}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- instance.Serve(ctx, listeners[0], listeners[1]) }()
	t.Cleanup(func() {
		stop()
		rig.Must(t, <-ended)
	})
	return addresses
}

func TestEveryRouteAgainstEveryRoleAndCredential(t *testing.T) {
	provider, server, clients := rig.OIDC(t), rig.NewCertificate(t), rig.NewCertificate(t)
	keyOf := func(name string) string { return name + "-key-0123456789abcdef" }
	tomorrow := time.Now().Add(24 * time.Hour)
	credentials := []credential{
		{name: "nothing"},
		{name: "a certificate", role: "check", tls: clients.Client(t, server, "envoy", tomorrow)},
		{name: "an expired certificate", tls: clients.Client(t, server, "envoy", time.Now().Add(-time.Minute))},
		{name: "another authority's certificate", tls: server.Client(t, server, "envoy", tomorrow)},
	}
	send := func(name, role, secret string) {
		credentials = append(credentials, credential{name, role, "X-Weir-Key", secret, nil}, credential{name, role, "Authorization", "Bearer " + secret, nil})
	}
	send("--api-key", "check", keyOf("api"))
	send("--admin-key", "admin", keyOf("old"))
	send("a wrong key", "", keyOf("wrong"))
	send("a token with no role", "none", provider.Token())
	send("an expired token", "", provider.Token(rig.Claims{"roles": access.RoleNames, "lifetime": -60}))
	var named []string
	for _, role := range access.RoleNames {
		named = append(named, "ann:"+role+":"+keyOf(role))
		send("a named key", role, keyOf(role))
		send("a token", role, provider.Token(rig.Claims{"roles": []string{role}}))
	}
	instance := start(t, app.Host{TLS: app.TLSSettings{TLSCert: server.CAFile, TLSKey: server.KeyFile, TLSClientCA: clients.CAFile}},
		append(provider.Env(), "WEIR_API_KEY="+keyOf("api"), "WEIR_ADMIN_KEY="+keyOf("old"), "WEIR_KEYS="+strings.Join(named, ","))...)
	address, calls := serve(t, instance, 1)[0], 0

	for _, c := range credentials {
		transport := &http.Transport{TLSClientConfig: server.TLS}
		if c.tls != nil {
			transport.TLSClientConfig = c.tls
		}
		for _, route := range instance.API.Routes() {
			methods := route.Methods
			if methods == nil {
				methods = []string{"GET", "POST", "DELETE"}
			}
			for _, method := range methods {
				request, _ := http.NewRequest(method, "https://"+address+route.Path, nil)
				if c.header != "" {
					request.Header.Set(c.header, c.value)
				}
				got, want := status(t, transport, request), c.denial(t, method, route.Path)
				if calls++; got != want && (want != 0 || got == 401 || got == 403 || got >= 500) {
					t.Errorf("%s %s with %s (%s) in %q: got %d, want %d", method, route.Path, c.name, c.role, c.header, got, want)
				}
			}
		}
		transport.CloseIdleConnections()
	}
	t.Logf("%d calls: %d routes, %d credentials", calls, len(instance.API.Routes()), len(credentials))
}

// denial is the status with which the call should be turned away, or 0.
func (c credential) denial(t *testing.T, method, path string) int {
	roles, listed := mayCall[strings.Replace(method, "HEAD", "GET", 1)+" "+path]
	if !listed {
		if roles, listed = mayCall[path]; !listed {
			t.Fatalf("add to mayCall who may %s %s", method, path)
		}
	}
	switch {
	case roles == anyone:
		return 0
	case c.header == "Authorization" && strings.HasPrefix(path, "/v1/auth"): // it is the end user's there
		return 401
	case slices.Contains(strings.Fields(roles), c.role):
		return 0
	case c.role == "" || roles == "check":
		return 401
	}
	return 403
}

func status(t *testing.T, transport http.RoundTripper, request *http.Request) int {
	t.Helper()
	response, err := transport.RoundTrip(request)
	rig.Must(t, err)
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func TestAdminListenMovesEveryRouteButChecksAndHealth(t *testing.T) {
	instance := start(t, app.Host{}, "WEIR_API_KEY=a-key-0123456789abcdef")
	addresses, transport := serve(t, instance, 2), new(http.Transport)
	defer transport.CloseIdleConnections()
	for _, route := range instance.API.Routes() {
		var served []bool
		for _, address := range addresses {
			request, _ := http.NewRequest("GET", "http://"+address+route.Path, nil)
			served = append(served, status(t, transport, request) != 404)
		}
		check, health := mayCall[route.Path] == "check", slices.Contains([]string{"/healthz", "/readyz", "/openapi.json"}, route.Path)
		if want := []bool{check || health, !check}; !slices.Equal(served, want) {
			t.Errorf("%s is served at the two addresses: %v, want %v", route.Path, served, want)
		}
	}
}

// BenchmarkCheckBy times round trips to the HTTP server on one connection. A check by token should cost at most
// 1.1 times one by key. The two take turns, so that a busy machine slows both alike.
func BenchmarkCheckBy(b *testing.B) {
	const key, turn = "a-key-0123456789abcdef0123456789", 20
	provider := rig.OIDC(b)
	token := provider.Token(rig.Claims{"roles": []string{"check"}, "padding": strings.Repeat("x", 480)})
	rules := rig.RuleFile(b, "rules: [{name: user, key: [user], rate: 1000000000/s}]")
	conn, err := net.Dial("tcp", serve(b, start(b, app.Host{}, append(provider.Env(), "WEIR_API_KEY="+key, "WEIR_RULES="+rules)...), 1)[0])
	rig.Must(b, err)
	defer conn.Close()
	var requests [2][]byte
	var times [2][]time.Duration
	for i, secret := range []string{key, token} {
		requests[i] = fmt.Appendf(nil, "GET /v1/check?user=alice HTTP/1.1\r\nHost: weir\r\nAuthorization: Bearer %s\r\n\r\n", secret)
	}
	reply := make([]byte, 4096)
	for b.Loop() {
		for i, request := range requests {
			began := time.Now()
			for range turn {
				_, _ = conn.Write(request)
				if n, _ := conn.Read(reply); !strings.HasPrefix(string(reply[:12]), "HTTP/1.1 200") || n == 0 {
					b.Fatalf("got %s", reply[:n])
				}
			}
			times[i] = append(times[i], time.Since(began)/turn)
		}
	}
	median := func(all []time.Duration) float64 { return float64(slices.Sorted(slices.Values(all))[len(all)/2]) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times[0]), "ns/key")
	b.ReportMetric(median(times[1]), "ns/token")
	b.ReportMetric(median(times[1])/median(times[0]), "token/key")
	b.ReportMetric(float64(len(token)), "token-bytes")
}
