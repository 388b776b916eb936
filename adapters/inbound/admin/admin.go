// Package admin is the admin API: the rules, their history, blocks, overrides, single keys, signals and the audit trail.
package admin

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/access"
	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/wire"
	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/adaptive"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/blocks"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/loss"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/usage"
	"github.com/weir-limiter/weir/core/warnings"
)

// OpenAPI holds the paths and components that describe these routes.
//
//go:embed openapi.json
var OpenAPI []byte

// Options are what the routes work on. All but Blocks, Accounts and Regions are required.
type Options struct {
	Book      *rulebook.Book
	Blocks    *blocks.List
	Accounts  *accounts.Directory
	Audit     *audit.Trail
	Documents documents.Client
	Engine    *limiter.Engine
	Pacer     *adaptive.Pacer
	Usage     *usage.Keeper
	Loss      *loss.Watch
	Warnings  *warnings.Watch
	Regions   *regions.Watch        // nil with one store
	Buffered  bool                  // the platform holds an answer whole before it sends it
	Outage    func() error          // the store's, if it has one
	Oldest    func() release.Number // of the instances that share the store
}

// Upgrading reports whether instances of the first release share the store.
func (o *Options) Upgrading() bool { return o.Oldest() == release.First }

func notWhileUpgrading(what string) error {
	return fail(fasthttp.StatusConflict, "%s would not bind the instances of an earlier release that may share this store, so nothing was saved. Send it again once they have stopped", what)
}

type api struct {
	Options
	blockRule  blockRule
	written    writtenOverrides
	signallers signallers
	changes    changedRules
}

type handler func(*fasthttp.RequestCtx) error

const prefix = "/v1/admin/"

// Routes returns the admin API.
func Routes(options Options) []httpapi.Route {
	a := &api{Options: options}
	// Whoever may view may read a route. change is what its other methods need.
	route := func(path, methods string, change access.Permission, maxBody int, handle handler) httpapi.Route {
		return httpapi.Route{Path: prefix + path, Methods: strings.Fields(methods), Read: access.View, Change: change, MaxBody: maxBody, Handle: func(ctx *fasthttp.RequestCtx) {
			addPrivateQuery(ctx)
			if err := handle(ctx); err != nil {
				writeFailure(ctx, err)
			}
		}}
	}
	light := func(r httpapi.Route) httpapi.Route { r.Light = true; return r }
	billing := func(r httpapi.Route) httpapi.Route { r.Read = access.ViewBilling; return r }
	return []httpapi.Route{
		route("rules", "GET PUT", access.Administer, rulefile.MaxBytes, a.ruleSet),
		route("rules/", "GET PUT PATCH DELETE", access.Administer, rulefile.MaxBytes, a.oneRule),
		route("validate", "POST", access.View, rulefile.MaxBytes, a.validate),
		route("warnings", "GET", access.View, 0, a.listWarnings),
		route("history", "GET", access.View, 0, a.history),
		route("history/", "GET", access.View, 0, a.version),
		route("rollback", "POST", access.Administer, 0, a.rollback),
		light(route("block", "POST", access.Operate, rulefile.MaxBytes, a.block)),
		light(route("unblock", "POST", access.Operate, rulefile.MaxBytes, a.unblock)),
		route("blocks", "GET", access.View, 0, a.listBlocks),
		route("audit", "GET", access.View, 0, a.listAudit),
		light(route("override", "POST", access.Operate, rulefile.MaxBytes, a.override)),
		route("overrides", "GET", access.View, 0, a.listOverrides),
		route("overrides/", "DELETE", access.Operate, 0, a.endOverride),
		route("key", "POST", access.View, 0, a.inspect),
		route("key/reset", "POST", access.Operate, 0, a.reset),
		billing(route("accounts", "GET", access.Bill, 0, a.accountRoutes)),
		billing(light(route("accounts/", "GET PUT POST DELETE", access.Bill, maxImport, a.accountRoutes))),
		route("credits", "POST", access.Bill, 0, a.giveCredit),
		route("credits/revoke", "POST", access.Bill, 0, a.revokeCredit),
		route("loss/accept", "POST", access.Bill, 0, a.acceptLoss),
		route("regions", "GET", access.View, 0, a.listRegions),
		route("regions/retire", "POST", access.Administer, 0, a.retireRegion),
		route("try", "POST", access.View, 0, a.try),
		billing(route("usage", "GET", access.Bill, 0, a.unlessLost(a.listUsage))),
		billing(route("usage/rules", "GET", access.Bill, 0, a.listUsageRules)),
		route("signals", "POST", access.Operate, 0, a.signal),
	}
}

// addPrivateQuery takes in the parameters that came in a header, since proxies log a query.
func addPrivateQuery(ctx *fasthttp.RequestCtx) {
	var private fasthttp.Args
	private.ParseBytes(ctx.Request.Header.Peek("X-Weir-Query"))
	for name, value := range private.All() {
		ctx.QueryArgs().AddBytesKV(name, value)
	}
}

// failure is an error with the status that it is answered with.
type failure struct {
	status int
	error
}

func (f failure) Unwrap() error { return f.error }

func fail(status int, format string, args ...any) error {
	return failure{status, fmt.Errorf(format, args...)}
}

func malformed(format string, args ...any) error {
	return fail(fasthttp.StatusBadRequest, format, args...)
}

func noSuchRule(name string) error {
	return fail(fasthttp.StatusNotFound, "there is no rule named %.128q", name)
}

// Failure is the answer to a call that was not carried out, with the faults of invalid rules.
type Failure struct {
	wire.Failure
	Faults   rules.Faults    `json:"faults,omitempty"`
	Restarts []rules.Restart `json:"restarts,omitempty"` // that the caller has yet to agree to
	Wide     tooWide         `json:"wide,omitempty"`     // likewise
	Cause    string          `json:"cause,omitempty"`    // the network's own error, which Message leaves out
}

func writeFailure(ctx *fasthttp.RequestCtx, err error) {
	message, cause := plainly(err)
	f := Failure{Cause: cause, Failure: wire.Failure{Code: fasthttp.StatusInternalServerError, Message: strings.ToUpper(message[:1]) + message[1:] + "."}}
	var known failure
	var question unconfirmed
	var invalid invalidAccounts
	switch {
	case errors.As(err, &known):
		f.Code = known.status
	case errors.As(err, &invalid):
		f.Code, f.Message, f.Faults = fasthttp.StatusBadRequest, message, invalid.faults
	case errors.As(err, &f.Faults):
		f.Code, f.Message = fasthttp.StatusBadRequest, "The rules are invalid, so the last good ones stay. The first fault: "+f.Faults[:1].Error()
	case errors.As(err, &question):
		f.Code, f.Restarts = fasthttp.StatusConflict, question
	case errors.As(err, &f.Wide), errors.Is(err, rulebook.ErrLocked):
		f.Code = fasthttp.StatusConflict
	case errors.Is(err, rulebook.ErrTooLarge):
		f.Code = fasthttp.StatusRequestEntityTooLarge
	case errors.Is(err, rulebook.ErrStore), errors.Is(err, rulebook.ErrApart):
		f.Code = fasthttp.StatusServiceUnavailable
	}
	httpapi.WriteJSON(ctx, f.Code, f)
}

// plainly spells an error without the network's error that it wraps, and returns that apart. It says once that a store did not answer.
func plainly(err error) (message, cause string) {
	message = err.Error()
	if known, is := errors.AsType[failure](err); is {
		err = known.error
	}
	wrapped := []error{errors.Unwrap(err)}
	if several, is := err.(interface{ Unwrap() []error }); is {
		wrapped = several.Unwrap()
	}
	for _, inner := range wrapped {
		if _, is := errors.AsType[net.Error](inner); is || errors.Is(inner, io.EOF) {
			before, after, _ := strings.Cut(message, inner.Error())
			if strings.Contains(before, "store did not") {
				return strings.TrimSuffix(before, ": ") + after, inner.Error()
			}
			return before + "a store did not answer" + after, inner.Error()
		}
	}
	return message, ""
}

func reply(ctx *fasthttp.RequestCtx, value any) error {
	httpapi.WriteJSON(ctx, fasthttp.StatusOK, value)
	return nil
}

// readJSON refuses unknown fields. example shows the caller a body that works.
func readJSON(ctx *fasthttp.RequestCtx, into any, example string) error {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(ctx.PostBody(), []byte("\ufeff"))))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	err := decoder.Decode(into)
	if wrong, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		field := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:] // without the Go types that hold it
		err = fmt.Errorf("%q cannot be a JSON %s", cmp.Or(strings.ToLower(field), "the body"), wrong.Value)
	} else if errors.Is(err, io.EOF) {
		err = errors.New("the body is empty")
	} else if err == nil && decoder.More() {
		err = errors.New("more follows the first value")
	}
	if err != nil {
		return malformed("bad request: %s. Send JSON such as %s", strings.TrimPrefix(err.Error(), "json: "), example)
	}
	return nil
}

const wrongAfter = `"after" takes the "next" of the page before`

// readQuery returns the parameters of a listing: "after", its filters, and the size of its page.
func readQuery(ctx *fasthttp.RequestCtx, filters ...string) (query map[string]string, limit int, err error) {
	const usual, most = "100", 1000
	query = map[string]string{}
	for key, value := range ctx.QueryArgs().All() {
		switch name := string(key); {
		case name == "code": // Azure's function key
		case name != "limit" && name != "after" && !slices.Contains(filters, name):
			return nil, 0, malformed("unknown parameter %.40q: this route takes %s, limit and after", name, strings.Join(filters, ", "))
		case len(value) == 0:
		case query[name] != "":
			return nil, 0, malformed("%q is given twice", name)
		default:
			query[name] = string(value)
		}
	}
	text := cmp.Or(query["limit"], usual)
	if limit, _ = strconv.Atoi(text); limit < 1 || limit > most {
		return nil, 0, malformed(`"limit" must be from 1 to %d, not %.40q`, most, text)
	}
	delete(query, "limit")
	return query, limit, nil
}

// below returns what follows the folder in the request's path.
func below(ctx *fasthttp.RequestCtx, folder string) string {
	return strings.TrimPrefix(string(ctx.Path()), prefix+folder)
}
