package admin

import (
	"context"
	"slices"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/core/credited"
	"github.com/weir-limiter/weir/core/rules"
)

func (a *api) noteCredited(k *namedKey) error {
	return credited.Add(context.Background(), a.Documents, k.matches.List[0].Tier.Family())
}

// markCredited finds the restarts that would leave credit behind.
func (a *api) markCredited(restarts []rules.Restart) error {
	if !slices.ContainsFunc(restarts, func(r rules.Restart) bool { return len(r.Families) > 0 }) {
		return nil
	}
	families, err := credited.Read(context.Background(), a.Documents)
	if err != nil {
		return fail(fasthttp.StatusServiceUnavailable, "the store did not say which rules hold credit, so nothing was saved: %w", err)
	}
	for i := range restarts {
		if r := &restarts[i]; slices.ContainsFunc(r.Families, families.Has) {
			r.Credit, r.Asks, r.Message = true, true, r.Message+"; the credit that its keys were given is left behind"
		}
	}
	return nil
}
