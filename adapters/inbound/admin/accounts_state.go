package admin

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/core/rules"
)

// maxStates is how many rules an account's answer shows.
const maxStates = 100

// standing is where an account stands under the rules.
type standing struct {
	Rules      []*keyState `json:"rules"`
	OutOfReach []string    `json:"out_of_reach,omitempty"` // the rules whose counters are in a region that does not answer
}

// statesOf shows the counters whose whole key the account gives, under the rules that could apply to it.
func (a *api) statesOf(set *rules.Set, attribute, value string) (standing, error) {
	states, given := make([]*keyState, 0, maxStates), []rules.Attribute{{Name: attribute, Value: value}}
	var failures [maxStates]error
	var reads sync.WaitGroup
	defer reads.Wait()
	for _, rule := range a.withBlocks(set).Rules {
		if value == "" || rule.Base == nil || rule.Mode == rules.Off || len(rule.Key) == 0 || len(states) == maxStates {
			continue
		}
		m, err := a.Engine.Locate(rule, given)
		if err != nil {
			return standing{}, err
		}
		if m.RulesOut(rule) || slices.ContainsFunc(m.AppendKey(nil, 0), func(part rules.Attribute) bool { return part.Value == "" }) {
			continue
		}
		state, failure := new(keyState), &failures[len(states)]
		states = append(states, state)
		reads.Go(func() {
			limit, err := a.Engine.Inspect(context.Background(), rule, given)
			if *state = *stateOf(m, limit); len(state.DependsOn) > 0 {
				state.Message = "A request that also has " + strings.Join(state.DependsOn, " or ") + " may get another limit."
			}
			*failure = err
		})
	}
	reads.Wait()
	shown := standing{Rules: []*keyState{}}
	for i, state := range states {
		switch {
		case failures[i] == nil:
			shown.Rules = append(shown.Rules, state)
		case a.Regions == nil:
			return standing{}, failures[i]
		default:
			shown.OutOfReach = append(shown.OutOfReach, state.Rule)
		}
	}
	return shown, nil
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
