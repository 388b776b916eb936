package admin

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/usage"
)

// usageTimeout bounds the work on one page.
const usageTimeout = 25 * time.Second

var usageParameters = []string{"rule", "at", "month", "since", "until", "over", "format", "author"}

// UsagePage is one page of a rule's usage.
type UsagePage struct {
	Usage      []usage.Row `json:"usage"`
	Attributes []string    `json:"attributes"` // of the keys on all pages
	Next       string      `json:"next,omitempty"`
}

func (a *api) listUsage(ctx *fasthttp.RequestCtx) error {
	q, limit, asCSV, err := readUsageQuery(ctx)
	if err != nil {
		return err
	}
	a.latest()
	read, cancel := context.WithTimeout(context.Background(), usageTimeout)
	defer cancel()
	listing, err := a.Usage.List(read, q)
	if err != nil {
		return a.usageFailure(q.Rule, err)
	} else if asCSV {
		return a.exportUsage(ctx, q.Rule, listing)
	}
	rows, err := listing.Next(read, limit)
	if err != nil {
		return a.usageFailure(q.Rule, err)
	}
	return reply(ctx, UsagePage{rows, listing.Attributes, listing.Cursor()})
}

func (a *api) usageFailure(rule string, err error) error {
	switch {
	case errors.Is(err, usage.ErrBadQuery):
		return failure{fasthttp.StatusBadRequest, err}
	case errors.Is(err, documents.ErrNoRecords):
		return failure{fasthttp.StatusConflict, err}
	case errors.Is(err, documents.ErrUnreadable):
		return err
	case !errors.Is(err, usage.ErrNoUsage):
		return fail(fasthttp.StatusServiceUnavailable, "usage cannot be given whole just now: %w. Try again", err)
	case a.Book.Current().Set.Renamed(rule) == nil:
		return noSuchRule(rule)
	}
	return fail(fasthttp.StatusNotFound, "the rule %s keeps no usage: give it usage: true", rule)
}

// readUsageQuery takes any parameter that it does not know for an attribute of the key.
func readUsageQuery(ctx *fasthttp.RequestCtx) (q usage.Query, limit int, asCSV bool, err error) {
	var names []string
	for name := range ctx.QueryArgs().All() {
		names = append(names, string(name))
	}
	query, limit, err := readQuery(ctx, names...)
	if err != nil {
		return q, 0, false, err
	}
	q = usage.Query{Rule: strings.ToLower(query["rule"]), After: query["after"], Key: map[string]string{}}
	var bad [5]error
	q.At, bad[0] = readTime(query, "at")
	q.Since, bad[1] = readTime(query, "since")
	q.Until, bad[2] = readTime(query, "until")
	q.Over, bad[3] = readPercent(query["over"])
	if text := query["month"]; text != "" {
		if q.Month, bad[4] = time.Parse("2006-01", text); bad[4] != nil || q.Month.IsZero() {
			bad[4] = malformed(`"month" must be one such as 2030-01, not %.40q`, text)
		}
	}
	period := cmp.Or(query["since"], query["until"])
	for _, name := range names {
		if attribute, isKey := keyParameter(name); isKey {
			q.Key[attribute] = query[name]
		}
	}
	switch format := strings.ToLower(query["format"]); {
	case q.Rule == "":
		err = malformed("name the rule, as in usage?rule=quota")
	case query["at"] != "" && cmp.Or(period, query["month"]) != "", period != "" && query["month"] != "":
		err = malformed(`pick the windows in one way: by "at", by "month", or by "since" and "until"`)
	case !q.Until.IsZero() && !q.Since.Before(q.Until):
		err = malformed(`"since" must come before "until"`)
	case format != "" && format != "json" && format != "csv":
		err = malformed(`"format" must be json or csv, not %.40q`, query["format"])
	default:
		asCSV = format == "csv"
	}
	return q, limit, asCSV, cmp.Or(bad[0], bad[1], bad[2], bad[3], bad[4], err)
}

// keyParameter returns the attribute that a parameter names. One that is named like a parameter needs the prefix.
func keyParameter(name string) (attribute string, isKey bool) {
	for _, own := range append(usageParameters, "limit", "after", "code") {
		if name == own {
			return "", false
		}
	}
	return strings.TrimPrefix(strings.ToLower(httpapi.AttributeOf(name)), keyPrefix), true
}

func readPercent(text string) (float64, error) {
	number, marked := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	// Without the sign, 0.8 might mean 80%.
	if text != "" && (err != nil || !(percent >= 0 && percent <= 1e9) || !marked && (percent != math.Trunc(percent) || percent == 1)) {
		return 0, malformed(`"over" must be a percentage, such as 80%% (80%%25 in a URL), not %.40q`, text)
	}
	return percent, nil
}

// usageRule is what a caller who may not read the rules needs to know of one.
type usageRule struct {
	Rule   string   `json:"rule"`
	Key    []string `json:"key"`
	Rate   string   `json:"rate"`
	Zone   string   `json:"timezone"`
	Unit   string   `json:"unit,omitempty"`
	Notify []int64  `json:"notify,omitempty"`
}

func (a *api) listUsageRules(ctx *fasthttp.RequestCtx) error {
	list := []usageRule{}
	for _, r := range a.latest().Set.Rules {
		if r.Usage != nil {
			list = append(list, usageRule{r.Name, append([]string{}, r.Key...), r.Base.Rate.String(), r.Zone().String(), r.Unit, r.Usage.Notify})
		}
	}
	return reply(ctx, map[string]any{"rules": list})
}
