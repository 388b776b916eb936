// Package monitoring serves the fleet's statistics and this instance's metrics.
package monitoring

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/access"
	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/stats"
)

// OpenAPI describes the routes: their paths and components.
//
//go:embed openapi.json
var OpenAPI []byte

// Routes returns the routes. Callers share one reading of the store, so none of them may cancel it.
func Routes(fleet *stats.Aggregator, metrics prometheus.Gatherer) []httpapi.Route {
	get := []string{"GET", "HEAD"}
	return []httpapi.Route{
		{Path: "/v1/admin/stats", Methods: get, Read: access.View, Handle: func(ctx *fasthttp.RequestCtx) {
			if view, err := fleet.RegionView(context.Background(), string(ctx.QueryArgs().Peek("region"))); err != nil {
				httpapi.WriteError(ctx, fasthttp.StatusBadRequest, "Bad parameter: "+err.Error()+".")
			} else {
				httpapi.WriteJSON(ctx, fasthttp.StatusOK, view)
			}
		}},
		{Path: "/v1/admin/refusals", Methods: get, Read: access.View, Handle: func(ctx *fasthttp.RequestCtx) { refusals(ctx, fleet) }},
		{Path: "/metrics", Methods: get, Read: access.Scrape, Handle: func(ctx *fasthttp.RequestCtx) { scrape(ctx, metrics) }},
	}
}

func refusals(ctx *fasthttp.RequestCtx, fleet *stats.Aggregator) {
	var filters []rules.Attribute
	for name, value := range ctx.QueryArgs().All() {
		filter := rules.Attribute{Name: strings.ToLower(httpapi.AttributeOf(string(name))), Value: string(value)}
		if slices.ContainsFunc(filters, func(f rules.Attribute) bool { return f.Name == filter.Name }) {
			httpapi.WriteError(ctx, fasthttp.StatusBadRequest, fmt.Sprintf("The parameter %.40q is given twice.", filter.Name))
			return
		}
		filters = append(filters, filter)
	}
	if found, err := fleet.Refusals(context.Background(), filters); errors.Is(err, stats.ErrNoRegion) {
		httpapi.WriteError(ctx, fasthttp.StatusBadRequest, "Bad parameter: "+err.Error()+".")
	} else if err != nil {
		httpapi.WriteError(ctx, fasthttp.StatusBadRequest, "Unknown parameter: "+err.Error()+".")
	} else {
		httpapi.WriteJSON(ctx, fasthttp.StatusOK, found)
	}
}

func scrape(ctx *fasthttp.RequestCtx, metrics prometheus.Gatherer) {
	families, err := metrics.Gather()
	if err != nil {
		httpapi.WriteError(ctx, fasthttp.StatusInternalServerError, err.Error())
		return
	}
	ctx.SetContentType(string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(ctx, family) // Gather has checked it, and the body is in memory
	}
}
