package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/rules"
)

// Review is what an editor should know of a valid rule set, beside the one in force.
type Review struct {
	Warnings []rules.Warning `json:"warnings,omitempty"`
	Restarts []rules.Restart `json:"restarts,omitempty"`
}

// review returns the Faults of mistakes that are new, unless they are allowed back in.
func (a *api) review(old, set *rules.Set, allowMistakes bool) (Review, error) {
	if mistakes := set.Mistakes(old); len(mistakes) > 0 && !allowMistakes {
		return Review{}, mistakes
	}
	restarts := set.RestartsFrom(old)
	err := a.markCredited(restarts)
	return Review{set.Warnings(), slices.DeleteFunc(restarts, func(r rules.Restart) bool { return r.Removed && !r.Credit })}, err
}

// vet is review for an edit that is about to be saved.
func (a *api) vet(ctx *fasthttp.RequestCtx, old *rules.Set, text string, isRollback bool) (Review, error) {
	set, err := a.Book.Compile(text)
	if err != nil {
		return Review{}, err
	}
	// A fleet that cannot be counted has no store to save to, and the save says so.
	if field := set.NewFieldSince(old, cmp.Or(a.Oldest(), release.Current)); field != "" {
		return Review{}, notWhileUpgrading(fmt.Sprintf("a rule set with %q", field))
	}
	review, err := a.review(old, set, isRollback)
	if err == nil && string(ctx.QueryArgs().Peek("restart")) != "true" && slices.ContainsFunc(review.Restarts, func(r rules.Restart) bool { return r.Asks }) {
		err = unconfirmed(review.Restarts)
	}
	return review, err
}

// unconfirmed is the error of an edit whose editor has not agreed to what it restarts.
type unconfirmed []rules.Restart

func (u unconfirmed) Error() string {
	const most = 3
	var texts []string
	for _, r := range u {
		if r.Asks && len(texts) < most {
			texts = append(texts, r.Text())
		}
	}
	return "this edit restarts counters, so nothing was saved (" + strings.Join(texts, "; ") + "). To save it all the same, send it with ?restart=true"
}

func (a *api) listWarnings(ctx *fasthttp.RequestCtx) error {
	a.latest()
	return reply(ctx, map[string][]rules.Warning{"warnings": append([]rules.Warning{}, a.Warnings.List()...)})
}
