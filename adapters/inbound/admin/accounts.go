package admin

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/wire"
	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// Account is one as the API shows it.
type Account struct {
	Attribute string `json:"attribute"`
	Value     string `json:"value"` // a digest, if it is secret
	rules.Account
	Problems []string `json:"problems,omitempty"` // parts that are not in force
	Unread   []string `json:"unread,omitempty"`   // after a save: the attributes that no rule reads
	// Unreadable says that the store has a record which this release cannot read.
	Unreadable bool `json:"unreadable,omitempty"`
}

func showAccount(set *rules.Set, s *accounts.Saved) Account {
	shown := Account{Attribute: s.Attribute, Value: s.Value, Account: s.Account}
	if s.Value == "" || set.HidesHolder(s.Attribute, s.Value) {
		shown.Value = s.Digest()
	}
	if s.Err != nil {
		shown.Problems, shown.Unreadable = []string{s.Err.Error()}, true
		return shown
	}
	for _, f := range s.Faults(set) {
		shown.Problems = append(shown.Problems, f.Text())
	}
	if holder, _, _ := set.Holder(s.Attribute, s.Value); s.Value != "" && holder != s.Holder {
		shown.Problems = append(shown.Problems, "no request has this value since ignore_case changed; save the account again, and delete "+s.Digest())
	}
	shown.Account = accounts.Masked(set, shown.Account)
	return shown
}

// accountRoutes serves accounts, accounts/ATTRIBUTE and accounts/ATTRIBUTE/VALUE. The value may be
// given as ?value= instead, since servers and proxies tidy the slashes and dots of a path.
func (a *api) accountRoutes(ctx *fasthttp.RequestCtx) error {
	_, below, _ := bytes.Cut(ctx.URI().PathOriginal(), []byte("/accounts"))
	first, rest, _ := strings.Cut(strings.TrimPrefix(string(below), "/"), "/")
	attribute, badAttribute := url.PathUnescape(first)
	value, badValue := url.PathUnescape(rest)
	if badAttribute != nil || badValue != nil {
		return malformed("the path has a %% that starts no escape: write it as %%25")
	}
	set, attribute, one := a.latest().Set, strings.ToLower(attribute), value != ""
	if !one && ctx.QueryArgs().Has("value") {
		value, one = string(ctx.QueryArgs().Peek("value")), true
	}
	switch listed := set.AccountAttributes(); {
	case attribute == "" && ctx.IsGet():
		return a.describeAccounts(ctx, set)
	case len(listed) == 0:
		return fail(fasthttp.StatusNotFound, "the rules have no accounts: add a line such as accounts: [tenant] to them")
	case !slices.Contains(listed, attribute):
		return fail(fasthttp.StatusNotFound, "the rules have accounts only for %s: name one, as in accounts/%s", strings.Join(listed, ", "), listed[0])
	case (ctx.IsPut() || ctx.IsPost()) && a.Upgrading():
		return notWhileUpgrading("an account")
	case one && !ctx.IsPost():
		return a.oneAccount(ctx, set, attribute, value)
	case !one && ctx.IsGet():
		list := func(ctx *fasthttp.RequestCtx) error { return a.listAccounts(ctx, set, attribute) }
		if len(ctx.QueryArgs().Peek("text")) == 0 && !a.Accounts.Replicated() { // a search is no export
			list = a.unlessLost(list)
		}
		return list(ctx)
	case !one && ctx.IsPost():
		return a.importAccounts(ctx, set, attribute)
	}
	return fail(fasthttp.StatusMethodNotAllowed, "accounts/%s takes GET and POST, and accounts/%[1]s/VALUE takes GET, PUT and DELETE", attribute)
}

func (a *api) oneAccount(ctx *fasthttp.RequestCtx, set *rules.Set, attribute, text string) error {
	holder, value, fault := set.Holder(attribute, text)
	if fault != nil {
		return malformed("%s", fault.Text())
	}
	named := &accounts.Saved{Holder: holder, Value: value}
	switch {
	case ctx.IsPut():
		return a.putAccount(ctx, set, named)
	case ctx.IsDelete():
		return a.deleteAccount(ctx, set, named)
	}
	saved, err := a.Accounts.Get(context.Background(), holder)
	if err != nil {
		return accountFailure(err, "")
	}
	if strings.HasPrefix(text, rules.DigestPrefix) {
		text = cmp.Or(saved, named).Value
	}
	states, err := a.statesOf(set, attribute, text)
	if err != nil {
		return accountFailure(err, "")
	}
	if saved == nil { // most customers have none, and the role billing has no other way to see where they stand
		httpapi.WriteJSON(ctx, fasthttp.StatusNotFound, struct {
			wire.Failure
			standing
		}{wire.Failure{Code: fasthttp.StatusNotFound, Message: "There is no account for " + nameAccount(named) + "."}, states})
		return nil
	}
	setTag(ctx, accountTag(saved))
	return reply(ctx, struct {
		Account
		standing
	}{showAccount(set, saved), states})
}

func (a *api) putAccount(ctx *fasthttp.RequestCtx, set *rules.Set, next *accounts.Saved) error {
	tree, err := rulefile.Decode(ctx.PostBody())
	faults, _ := errors.AsType[rules.Faults](err)
	if err == nil {
		var text string
		next.Account, text, faults = rules.ReadAccount(tree)
		if other, _, _ := set.Holder(next.Attribute, text); text != "" && other != next.Holder {
			return malformed(`the body's "value" names another account than the address does`)
		}
		checked, err := a.Accounts.ToCheck(context.Background(), set, next.Attribute, *next)
		if err != nil {
			return accountFailure(err, ", so nothing was saved")
		}
		faults = append(faults, checked[0].Faults(set)...)
	}
	if len(faults) > 0 {
		return invalidAccounts{faults, "The account is invalid, so nothing was saved. The first fault: " + faults[0].Text()}
	}
	saved, err := a.changeAccount(ctx, set, next, next)
	if err != nil {
		return err
	}
	setTag(ctx, accountTag(saved))
	shown := showAccount(set, saved)
	shown.Unread = unreadAttributes(set, []accounts.Saved{*saved})
	return reply(ctx, shown)
}

func (a *api) deleteAccount(ctx *fasthttp.RequestCtx, set *rules.Set, named *accounts.Saved) error {
	_, err := a.changeAccount(ctx, set, named, nil)
	if errors.Is(err, documents.ErrUnreadable) {
		if err = accountFailure(a.Accounts.Discard(context.Background(), named.Holder), unsureOfAccount); err == nil {
			a.record(ctx, audit.Entry{Action: audit.Account, What: "Delete the unreadable account of " + nameAccount(named)})
		}
	}
	if err != nil {
		return err
	}
	return reply(ctx, map[string]bool{"deleted": true})
}

const unsureOfAccount = ", so the change may or may not have been saved. It is safe to repeat"

// changeAccount replaces the named account with next, or deletes it, under the caller's conditions.
func (a *api) changeAccount(ctx *fasthttp.RequestCtx, set *rules.Set, named, next *accounts.Saved) (*accounts.Saved, error) {
	var before *accounts.Saved
	tried, condition := false, string(ctx.Request.Header.Peek("If-Match"))
	saved, err := a.Accounts.Change(context.Background(), set, named.Holder, func(old *accounts.Saved) (*accounts.Saved, error) {
		switch before, tried = old, false; {
		case old == nil && condition != "", old != nil && !matches(condition, accountTag(old)):
			return nil, fail(fasthttp.StatusPreconditionFailed, "the account changed after you read it, so nothing was saved")
		case old != nil && string(ctx.Request.Header.Peek("If-None-Match")) == "*":
			return nil, fail(fasthttp.StatusPreconditionFailed, "%s has an account already", nameAccount(named))
		}
		tried = true
		return next, nil
	})
	if was, is := spellAccount(set, before), spellAccount(set, next); tried && was != is {
		what := fmt.Sprintf("Set the account of %s to %s (was %s)", nameAccount(named), is, was)
		a.record(ctx, audit.Entry{Action: audit.Account, What: what, Unsure: err != nil && !errors.Is(err, accounts.ErrUnannounced)})
	} else if err == nil && next == nil {
		return nil, noSuchAccount(named)
	}
	return saved, accountFailure(err, unsureOfAccount)
}

func spellAccount(set *rules.Set, s *accounts.Saved) string {
	if s == nil {
		return "none"
	}
	text, _ := json.Marshal(showAccount(set, s).Account)
	return string(text)
}

func nameAccount(s *accounts.Saved) string { return label(s.Name()) }

func noSuchAccount(s *accounts.Saved) error {
	return fail(fasthttp.StatusNotFound, "there is no account for %s", nameAccount(s))
}

// accountTag depends on what the account says, so it is the same on every store.
func accountTag(s *accounts.Saved) string {
	text, _ := json.Marshal(s.Account)
	return fmt.Sprintf("%.12x", sha256.Sum256(text))
}

// invalidAccounts is a refusal with the faults of accounts, and not of rules.
type invalidAccounts struct {
	faults  rules.Faults
	message string
}

func (i invalidAccounts) Error() string { return i.message }

// accountFailure gives an error its status. outcome says what became of a change if the store failed.
func accountFailure(err error, outcome string) error {
	switch _, known := errors.AsType[failure](err); {
	case err == nil || known:
		return err
	case errors.Is(err, accounts.ErrUnannounced):
		return fail(fasthttp.StatusServiceUnavailable, "the change is saved, but %w. This instance keeps trying, and it is safe to repeat", err)
	case errors.Is(err, documents.ErrUnreadable), errors.Is(err, documents.ErrNoRecords):
		return failure{fasthttp.StatusConflict, err}
	case errors.Is(err, store.ErrBadCursor):
		return malformed(wrongAfter)
	}
	return fail(fasthttp.StatusServiceUnavailable, "the store failed (%w)%s", err, outcome)
}
