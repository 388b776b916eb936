//go:build e2e

package azurefunc

import (
	"debug/elf"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/infra/pack/packtest"
	"github.com/weir-limiter/weir/tests/rig"
)

const (
	apiKey   = "functions-api-key-0123456789"
	adminKey = "functions-admin-key-0123456789"
	rules    = `headers: { ip: X-User-Address, client: X-User-Address, host: X-User-Host }
rules:
  - {name: closed, match: {ip: 192.0.2.9, client: 192.0.2.9, host: shop.example}, action: block}
  - {name: five, key: [client], rate: 1/day, burst: 5}
  - {name: slot, match: {job: "*"}, algorithm: concurrency, limit: 1, hold: 1h}`
)

// The long timeout keeps a busy machine from looking like a store that is down.
func settings(store string, more ...string) []string {
	return append([]string{"WEIR_STORE=" + store, "WEIR_STORE_TIMEOUT=10s", "WEIR_API_KEY=" + apiKey, "WEIR_ADMIN_KEY=" + adminKey}, more...)
}

func TestPackage(t *testing.T) {
	dir := packtest.Unpack(t, "weir-azure.zip", rules)
	t.Run("is small and static", func(t *testing.T) { packtest.CheckProgram(t, filepath.Join(dir, "weir"), elf.EM_X86_64) })
	t.Run("limits through Redis", func(t *testing.T) { limits(t, dir, settings(rig.Redis(t).URL)) })
	t.Run("limits through Cosmos", func(t *testing.T) { limits(t, dir, settings(rig.Cosmos(t).URL)) })
	t.Run("limits through two regions", func(t *testing.T) {
		limits(t, dir, settings("", "WEIR_REGION=us", "WEIR_REGIONS=eu="+rig.Redis(t).URL+",us="+rig.Cosmos(t).URL))
	})
	t.Run("limits through Cosmos as a managed identity", func(t *testing.T) {
		identity := append([]string{"WEIR_STORE_AUTH=entra", "AZURE_CLIENT_ID=weir"}, rig.Entra(t, time.Hour).Env...)
		limits(t, dir, settings(rig.Cosmos(t).KeylessURL, identity...))
	})
	t.Run("serves every route", func(t *testing.T) { routes(t, startHost(t, dir, settings(rig.Redis(t).URL)...)) })
	t.Run("takes an end user's address from a declared header", func(t *testing.T) {
		forwardAuth(t, startHost(t, dir, settings(rig.Redis(t).URL)...))
	})
	t.Run("needs only one kind of credential", func(t *testing.T) { oneCredential(t, dir) })
	t.Run("logs what the alerts look for", func(t *testing.T) { logs(t, dir) })
	t.Run("names a wrong setting", func(t *testing.T) { wrongSettings(t, dir) })
}

// limits shares one limit between two instances, one of which the host kills and restarts.
func limits(t *testing.T, dir string, settings []string) {
	instances := []*rig.Service{startHost(t, dir, settings...), startHost(t, dir, settings...)}
	for i := range 8 {
		if i == 3 {
			instances[0].Restart()
		}
		got := instances[i%2].Check(`{"attributes": {"client": "alice"}}`)
		if got.Allowed != (i < 5) || got.Degraded || !got.Allowed && (got.Status != 429 || got.Header.Get("Retry-After") == "") {
			t.Errorf("check %d: %d %s", i+1, got.Status, got.Body)
		}
	}
}

func routes(t *testing.T, app *rig.Service) {
	ticket := app.Check(`{"attributes": {"job": "export"}}`).Ticket
	for _, call := range []struct {
		key, method, path, body string
		status                  int
	}{
		{"", "GET", "/healthz", "", 200},
		{"", "GET", "/openapi.json", "", 200},
		{"", "GET", "/ui/", "", 200},
		{"", "POST", "/v1/check", "{}", 401}, // although the host calls from loopback
		{apiKey, "GET", "/v1/check?client=bob&code=azure", "", 200},
		{apiKey, "GET", "/v1/check?job=export", "", 429},
		{apiKey, "POST", "/v1/report", `{"ticket": "` + ticket + `"}`, 200},
		{apiKey, "GET", "/v1/check?job=export", "", 200},
		{apiKey, "POST", "/v1/check/batch", `{"checks": [{}]}`, 200},
		{apiKey, "DELETE", "/v1/auth", "", 200},
		{apiKey, "GET", "/readyz", "", 200},
		{apiKey, "GET", "/metrics", "", 200},
		{apiKey, "GET", "/v1/admin/rules", "", 403},
		{adminKey, "GET", "/v1/admin/rules", "", 200},
	} {
		app.Key = call.key
		if got := app.Do(call.method, call.path, call.body); got.Status != call.status {
			t.Errorf("%s %s: want %d, got %d %s", call.method, call.path, call.status, got.Status, got.Body)
		}
	}
}

func oneCredential(t *testing.T, dir string) {
	provider, redis := rig.OIDC(t), rig.Redis(t)
	for secret, only := range map[string][]string{
		apiKey: {"WEIR_KEYS=apim:check:" + apiKey}, provider.Token(rig.Claims{"roles": "check"}): provider.Env(),
	} {
		app := startHost(t, dir, settings(redis.URL, append(only, "WEIR_API_KEY=", "WEIR_ADMIN_KEY=")...)...)
		for key, status := range map[string]int{secret: 200, "": 401} {
			if app.Key = key; app.Do("GET", "/v1/auth", "", "Authorization", "Bearer the-end-users").Status != status {
				t.Errorf("with %s: want %d", only[0], status)
			}
		}
	}
}

func forwardAuth(t *testing.T, app *rig.Service) {
	for status, names := range map[int][2]string{200: {"X-Forwarded-For", "X-Forwarded-Host"}, 403: {"X-User-Address", "X-User-Host"}} {
		if got := app.Do("GET", "/v1/auth", "", names[0], "192.0.2.9", names[1], "shop.example"); got.Status != status {
			t.Errorf("with %v: want %d, got %d %s", names, status, got.Status, got.Body)
		}
	}
}

func logs(t *testing.T, dir string) {
	redis := rig.Redis(t)
	app := startHost(t, dir, settings(redis.URL, "WEIR_STORE_TIMEOUT=1s")...)
	await := func(line string) {
		rig.Eventually(t, line, func() bool {
			app.Do("POST", "/v1/check/batch", `{"checks": [{}`+strings.Repeat(`, {}`, 199)+`]}`)
			return strings.Contains(app.Output(), line)
		})
	}
	await(`"msg":"refused"`)
	await(`"msg":"refusals"`)
	redis.Kill()
	await(`"msg":"store degraded"`)
	redis.Restart()
	await(`"msg":"store recovered"`)
	if output := app.Output(); !strings.Contains(output, `"count":`) || strings.Contains(output, apiKey) {
		t.Errorf("want a count and no key in: %s", output)
	}
}

func wrongSettings(t *testing.T, dir string) {
	store := rig.Redis(t).URL
	for _, wrong := range []string{
		"WEIR_STORE=", "WEIR_STORE=memory://", "WEIR_STORE=postgres://db", "WEIR_STORE=gossip://", "WEIR_STORE_TIMEOUT=soon", "WEIR_MAX_KEYS=many",
		"WEIR_API_KEY=", "WEIR_API_KEY=short", "WEIR_ADMIN_KEY=@Microsoft.KeyVault(SecretUri=https://vault.example/secrets/admin-keys)",
		"FUNCTIONS_CUSTOMHANDLER_PORT=",
	} {
		command, _ := rig.FunctionsHandler(t, dir, rig.Addr(t), settings(store, wrong)...)
		name, _, _ := strings.Cut(wrong, "=")
		if handler := rig.Start(t, command); handler.Wait() == 0 || !strings.Contains(handler.Output(), name) {
			t.Errorf("%s: %s", wrong, handler.Output())
		}
	}
}

// BenchmarkFirstAnswer times a start, up to a decision made by a local Redis. The target is 50 ms.
func BenchmarkFirstAnswer(b *testing.B) {
	dir, provider := packtest.Unpack(b, "weir-azure.zip", ""), rig.OIDC(b)
	b.Run("by key", func(b *testing.B) { firstAnswer(b, dir, apiKey) })
	b.Run("by token", func(b *testing.B) {
		firstAnswer(b, dir, provider.Token(rig.Claims{"roles": "check"}), provider.Env()...)
	})
}

func firstAnswer(b *testing.B, dir, secret string, more ...string) {
	addr := rig.Addr(b)
	command, _ := rig.FunctionsHandler(b, dir, addr, settings(rig.Redis(b).URL, more...)...)
	for b.Loop() {
		app := rig.Service{Process: rig.Start(b, command), URL: "http://" + addr, Key: secret}
		for !rig.Listening(addr) && !app.Exited() {
			time.Sleep(200 * time.Microsecond)
		}
		got := app.Check(`{}`)
		b.StopTimer()
		if got.Header.Get("X-Weir-Decision") == "" || got.Degraded {
			b.Fatalf("%d %s", got.Status, got.Body)
		}
		app.Kill()
		b.StartTimer()
	}
}
