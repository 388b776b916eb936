package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

const maxCreditID = 200

// heldCredit is one that can still be spent. Its counter keeps only a hash of its id.
type heldCredit struct {
	ID     string    `json:"id"`
	Amount int64     `json:"amount"`
	Left   int64     `json:"left"`
	Until  time.Time `json:"until,omitzero"`
}

func heldCredits(credits []meter.Credit) (held []heldCredit) {
	for _, c := range credits {
		if held = append(held, heldCredit{ID: limiter.CreditHash(c.ID), Amount: c.Amount, Left: c.Left}); c.Until != meter.Forever {
			held[len(held)-1].Until = time.UnixMicro(c.Until).UTC()
		}
	}
	return held
}

type creditName struct {
	keyName
	ID string
}

func (a *api) giveCredit(ctx *fasthttp.RequestCtx) error {
	var body struct {
		creditName
		Amount json.Number
		Until  string
	}
	err := readJSON(ctx, &body, `{"rule": "quota", "attributes": {"tenant": "acme"}, "amount": 5000, "id": "order-1042"}`)
	if err != nil {
		return err
	}
	credit, what := limiter.Credit{ID: body.ID}, ""
	if credit.Amount, err = rules.ParseCount(body.Amount.String()); err != nil || credit.Amount == 0 {
		return malformed(`"amount" must be a whole number from 1 to 10^12, not %.40q. Count money in its smallest unit, such as cents`, body.Amount)
	}
	if body.Until != "" {
		if credit.Until, err = rules.ParseTime(body.Until); err != nil {
			return malformed(`"until" %.40q %w: write one such as 2030-01-31T18:00:00Z`, body.Until, err)
		} else if credit.Until.UnixMicro() <= store.Now() {
			return malformed(`"until" %q has passed`, body.Until)
		}
		what = " until " + credit.Until.UTC().Format(time.RFC3339)
	}
	k, err := a.creditedKey(body.creditName)
	if err != nil {
		return err
	}
	if a.Upgrading() {
		return creditFailure(limiter.ErrUpgrading)
	} else if err := a.noteCredited(k); err != nil {
		return creditFailure(err)
	}
	limit, repeated, err := a.Engine.Grant(context.Background(), k.rule, k.attributes, credit)
	state := a.creditState(k, limit)
	if err == nil && !repeated || store.MayHaveApplied(err) {
		what = fmt.Sprintf("Give a credit of %d in %s to %s%s, id %q", credit.Amount, state.Rule, state.whom(), what, label(credit.ID))
		a.record(ctx, audit.Entry{Action: audit.Credit, Rule: state.Rule, What: what, Unsure: err != nil})
	}
	if err != nil {
		return creditFailure(err)
	}
	return reply(ctx, struct {
		Repeated bool `json:"repeated"`
		*keyState
	}{repeated, state})
}

func (a *api) revokeCredit(ctx *fasthttp.RequestCtx) error {
	var body creditName
	if err := readJSON(ctx, &body, `{"rule": "quota", "attributes": {"tenant": "acme"}, "id": "order-1042"}`); err != nil {
		return err
	}
	k, err := a.creditedKey(body)
	if err != nil {
		return err
	}
	limit, left, err := a.Engine.Revoke(context.Background(), k.rule, k.attributes, body.ID)
	state := a.creditState(k, limit)
	if err == nil || store.MayHaveApplied(err) {
		what := fmt.Sprintf("Revoke the credit %q in %s of %s", label(body.ID), state.Rule, state.whom())
		if err == nil {
			what += fmt.Sprintf(", which had %d left", left)
		}
		a.record(ctx, audit.Entry{Action: audit.Credit, Rule: state.Rule, What: what, Unsure: err != nil})
	}
	if err != nil {
		return creditFailure(err)
	}
	return reply(ctx, struct {
		Revoked int64 `json:"revoked"`
		*keyState
	}{left, state})
}

// creditedKey needs the whole key. With no method, host or path it is the key's ordinary counter, whatever overrides come and go.
func (a *api) creditedKey(name creditName) (*namedKey, error) {
	if strings.TrimSpace(name.ID) == "" || len(name.ID) > maxCreditID {
		return nil, malformed(`give the credit an "id" of up to %d bytes, such as an order's number, so that it counts once however often it is sent`, maxCreditID)
	}
	k, err := a.findKey(name.keyName)
	if err != nil {
		return nil, err
	}
	if k.rule.Algorithm != rules.FixedWindow {
		return nil, malformed("the rule %s is a %s, and only a fixed_window takes credit", k.rule.Name, k.rule.Algorithm)
	}
	return k, nil
}

func creditFailure(err error) error {
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case is(limiter.ErrUpgrading):
		return notWhileUpgrading("a credit")
	case is(limiter.ErrNoSuchCredit):
		return failure{fasthttp.StatusNotFound, err}
	case cmp.Or(is(limiter.ErrOtherAmount), is(limiter.ErrTooManyCredits), is(errors.ErrUnsupported)):
		return failure{fasthttp.StatusConflict, err}
	}
	return fail(fasthttp.StatusServiceUnavailable, "the store did not answer: %w. Send the same call again; it counts once", err)
}

// creditState says so if the credit is one region's alone.
func (a *api) creditState(k *namedKey, limit limiter.Limit) *keyState {
	state := stateOf(k.matches, limit)
	if k.rule.Regions == store.EachRegion && a.Regions != nil {
		state.Message = "This rule has scope: region, so this is the credit of " + a.Regions.View().Own.Name + " alone. Each region has its own."
	}
	return state
}
