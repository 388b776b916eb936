package admin_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/access"
	"github.com/weir-limiter/weir/adapters/inbound/admin"
	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/release"
)

var quiet = slog.New(slog.DiscardHandler)

func newTrail() *audit.Trail {
	return audit.New(documents.Client{Store: memory.NewDocuments(""), Timeout: time.Minute}, nil, quiet)
}

// An earlier release reads only the rules' text, and takes every value in it as it is written.
func TestWhileAnEarlierReleaseRunsOnlyWhatBindsItIsSaved(t *testing.T) {
	n, err := node.New(node.Options{
		Store: memory.New(100), Documents: memory.NewDocuments(""), Compile: rulefile.Parse, Log: quiet, Rules: []byte("rules: [{name: api, key: [api_key], rate: 1/s}]"),
	})
	if err != nil {
		t.Fatal(err)
	}
	upgrading := true
	api := httpapi.New(httpapi.Options{
		Guard:  access.New(access.Options{Keys: []access.Key{{Role: access.Admin, Secret: "admin"}}}),
		Routes: admin.Routes(admin.Options{Book: n.Book, Engine: n.Engine, Documents: n.Documents, Blocks: n.Blocks, Audit: newTrail(), Outage: n.Outage, Oldest: oldestIf(&upgrading)}),
	})
	const override = `{"rule": "api", "match": {"api_key": "sk-live"}, "rate": "9/s", "for": "1h"}`
	for _, c := range []struct {
		upgrading     bool
		request, body string
		status        int
		says          string
	}{
		{true, "POST block", `{"ip": ["203.0.113.7", "192.0.2.0/24"]}`, 200, `"changed":2`},
		{true, "GET rules?format=yaml", "", 200, "[192.0.2.0/24, 203.0.113.7]"},
		{true, "POST block", `{"ip": "203.0.113.7"}`, 200, `"changed":0`},
		{true, "POST block", `{"ip": "203.0.113.8", "for": "1h"}`, 409, "earlier release"},
		{true, "POST override", override, 409, "earlier release"},
		{true, "PUT rules", "rules: [{name: a, action: block, match: {api_key: 'digest:sha256:" + strings.Repeat("0", 64) + "'}}]", 409, "earlier release"},
		{true, "PATCH rules/blocked-addresses", "mode: shadow", 200, `"version":2`},
		{true, "POST block", `{"ip": "203.0.113.8"}`, 409, "would not stop it"},
		{true, "GET blocks", "", 200, `"total":2`},
		{true, "PUT rules", "rules: [{name: a, algorithm: fixed_window, rate: 1/h, usage: false}]", 409, "earlier release"},
		{true, "PATCH rules/api", "mode: meter", 409, "earlier release"},
		{false, "POST override", override, 200, `"version":2`},
		{false, "PATCH rules/api", "unless: {api_key: sk-live}", 200, "digest:sha256:"},
		{false, "POST block", `{"ip": "203.0.113.8"}`, 200, `"version":3`},
		{true, "PATCH rules/blocked-addresses", "mode: enforce", 200, `"version":4`}, // it adds no digest
		{true, "POST override", `[{"rule": "api", "match": {"client": "a"}, "rate": "7/s", "until": "2099-01-01"}]`, 200, "2099-01-01T00:00:00Z"},
		{true, "POST override", `{"rule": "api", "match": {"client": "a"}, "rate": "8/s", "for": "1h"}`, 200, `"version":6`},
		{true, "GET rules/api", "", 200, "7/s"},
		{true, "GET overrides?value=a", "", 200, `"in_rules":true}],"total":2`},
		{false, "PUT rules/api", "rate: 1/s", 200, `"version":7`},
		{true, "GET overrides", "", 200, `"total":3`},
		{true, "POST unblock", `{"ip": ["203.0.113.7", "203.0.113.8", "192.0.2.0/24"]}`, 200, `"changed":3`},
		{true, "GET rules/blocked-addresses", "", 404, "no rule named"},
	} {
		upgrading = c.upgrading
		var ctx fasthttp.RequestCtx
		method, path, _ := strings.Cut(c.request, " ")
		ctx.Request.Header.SetMethod(method)
		ctx.Request.Header.Set("X-Weir-Key", "admin")
		ctx.Request.SetRequestURI("/v1/admin/" + path)
		ctx.Request.SetBodyString(c.body)
		api.Handle(&ctx)
		if got := string(ctx.Response.Body()); ctx.Response.StatusCode() != c.status || !strings.Contains(got, c.says) {
			t.Errorf("%s %s: got %d %s, want %d with %s", c.request, c.body, ctx.Response.StatusCode(), got, c.status, c.says)
		}
	}
}

func oldestIf(upgrading *bool) func() release.Number {
	return func() release.Number {
		if *upgrading {
			return release.First
		}
		return release.Current
	}
}
