package admin_test

import (
	"os"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/access"
	"github.com/weir-limiter/weir/adapters/inbound/admin"
	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/node"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
)

func TestTheSampleOfCreditedRulesStillGuardsItsRule(t *testing.T) {
	sample, err := os.ReadFile("../../../tests/formats/testdata/credited.json")
	rig.Must(t, err)
	documents := memory.NewDocuments("")
	_, err = documents.Put(t.Context(), "credited", store.Document{Body: sample}, 0)
	rig.Must(t, err)
	n, err := node.New(node.Options{
		Store: memory.New(100), Documents: documents, Compile: rulefile.Parse, Log: quiet,
		Rules: []byte("rules: [{name: r, algorithm: fixed_window, rate: 1/day}, {name: other, algorithm: fixed_window, rate: 1/day}]"),
	})
	rig.Must(t, err)
	options := admin.Options{Book: n.Book, Documents: n.Documents, Audit: newTrail(), Outage: n.Outage, Oldest: n.Oldest}
	api := httpapi.New(httpapi.Options{Guard: access.New(access.Options{Keys: []access.Key{{Role: access.Admin, Secret: "k"}}}), Routes: admin.Routes(options)})
	for rule, want := range map[string]int{"r": 409, "other": 200} {
		var ctx fasthttp.RequestCtx
		ctx.Request.SetRequestURI("/v1/admin/rules/" + rule)
		ctx.Request.Header.SetMethod("DELETE")
		ctx.Request.Header.Set("X-Weir-Key", "k")
		if api.Handle(&ctx); ctx.Response.StatusCode() != want {
			t.Errorf("deleting %s: got %s, want %d", rule, ctx.Response.Body(), want)
		}
	}
}
