package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/errgroup"

	"github.com/weir-limiter/weir/core/rules"
)

// maxStates is how many rules an account's answer shows.
const maxStates = 100

// statesOf shows the counters whose whole key the account gives, under the rules that could apply to it.
func (a *api) statesOf(set *rules.Set, attribute, value string) ([]*keyState, error) {
	states, given := make([]*keyState, 0, maxStates), []rules.Attribute{{Name: attribute, Value: value}}
	var reads errgroup.Group
	defer reads.Wait() //nolint:errcheck // on the way out with another error
	for _, rule := range a.withBlocks(set).Rules {
		if value == "" || rule.Base == nil || rule.Mode == rules.Off || len(rule.Key) == 0 || len(states) == maxStates {
			continue
		}
		m, err := a.Engine.Locate(rule, given)
		if err != nil {
			return nil, err
		}
		if m.RulesOut(rule) || slices.ContainsFunc(m.AppendKey(nil, 0), func(part rules.Attribute) bool { return part.Value == "" }) {
			continue
		}
		state := new(keyState)
		states = append(states, state)
		reads.Go(func() error {
			limit, err := a.Engine.Inspect(context.Background(), rule, given)
			if *state = *stateOf(m, limit); len(state.DependsOn) > 0 {
				state.Message = "A request that also has " + strings.Join(state.DependsOn, " or ") + " may get another limit."
			}
			return err
		})
	}
	return states, reads.Wait()
}

// describeAccounts gives what a form for accounts needs, to a role that may not read the rules.
func (a *api) describeAccounts(ctx *fasthttp.RequestCtx, set *rules.Set) error {
	type attribute struct {
		Name   string `json:"name"`
		Secret bool   `json:"secret,omitempty"`
	}
	type rule struct {
		Name      string          `json:"name"`
		Algorithm rules.Algorithm `json:"algorithm"`
		Key       []string        `json:"key,omitempty"`
		Unit      string          `json:"unit,omitempty"`
		Limit     string          `json:"limit"`
	}
	attributes, limiting := []attribute{}, []rule{}
	for _, name := range set.AccountAttributes() {
		attributes = append(attributes, attribute{name, set.IsSecret(name)})
	}
	for _, r := range set.Rules {
		if r.Base != nil {
			limiting = append(limiting, rule{r.Name, r.Algorithm, r.Key, r.Unit, r.Describe(r.Base)})
		}
	}
	return reply(ctx, map[string]any{"attributes": attributes, "rules": limiting, "lost": a.Accounts.Lost() || !a.Loss.Since().IsZero()})
}
