package admin

import (
	"context"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/regions"
)

// regrant is the advice for credit after the loss of one region, which had only some of it.
const regrant = "Look up each key that had credit, and grant it again only where it is missing."

// unlessLost keeps what is left after a loss from being taken for all that there is.
func (a *api) unlessLost(list handler) handler {
	return func(ctx *fasthttp.RequestCtx) error {
		a.latest()
		if err := a.Loss.Look(context.Background()); err != nil {
			return fail(fasthttp.StatusServiceUnavailable, "the store did not answer, so the list would not be whole: %w. Try again", err)
		} else if since := a.Loss.Since(); !since.IsZero() && (a.Accounts != nil && a.Accounts.Replicated() || a.retiredAt(since)) {
			return fail(fasthttp.StatusConflict, "a region was retired or its store lost data before %s, so this list would lack what that region had counted in open windows. "+
				"The audit trail names it, and an earlier export has its figures. %s Then run `weir accept-loss` to go on with what is left", since.Format(time.RFC3339), regrant)
		} else if !since.IsZero() {
			return fail(fasthttp.StatusConflict, "the store lost its data before %s, so this list would not be whole. Restore the store from a backup. "+
				"Or import the accounts and give the credits again, and then run `weir accept-loss` to go on with what is left", since.Format(time.RFC3339))
		}
		return list(ctx)
	}
}

func (a *api) retiredAt(t time.Time) bool {
	return a.Regions != nil && slices.ContainsFunc(a.Regions.View().Members, func(m regions.Member) bool { return m.Retired == t.UnixMicro() })
}

func (a *api) acceptLoss(ctx *fasthttp.RequestCtx) error {
	a.latest()
	accepted, err := a.Loss.Accept(context.Background())
	if err != nil {
		return accountFailure(err, unsureOfAccount)
	} else if accepted {
		a.record(ctx, audit.Entry{Action: audit.Account, What: "Accept that the store has lost its data"})
	}
	return reply(ctx, map[string]bool{"accepted": accepted})
}
