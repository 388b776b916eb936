package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// counter names one rule's counter, with secret values as fingerprints.
type counter struct {
	Rule       string            `json:"rule"`
	Key        map[string]string `json:"key"`
	Override   int               `json:"override,omitempty"`    // which of the rule's applies, from 1; temporary ones count after its own
	OverrideID string            `json:"override_id,omitempty"` // of a temporary one
	Account    bool              `json:"account,omitempty"`     // the numbers are an account's own
}

func counterOf(m *rules.Matches, i int) counter {
	c := counter{Rule: m.List[i].Rule.Name, Key: map[string]string{}}
	for _, part := range m.AppendKey(nil, i) {
		c.Key[part.Name] = m.Show(part, nil)
	}
	if tier := m.List[i].Tier; tier != nil {
		c.Override, c.OverrideID, c.Account = max(tier.Index, 0), tier.ID, tier.OfAccount()
	}
	return c
}

type keyState struct {
	counter
	Limit     int64        `json:"limit"`
	Remaining int64        `json:"remaining"`
	ResetMS   int64        `json:"reset_ms"`
	Used      int64        `json:"used"`
	BannedMS  int64        `json:"banned_ms,omitempty"`
	Credit    int64        `json:"credit,omitempty"`
	Credits   []heldCredit `json:"credits,omitempty"`
	Degraded  bool         `json:"degraded,omitempty"` // a region is out of reach, and counts as it last told
	// DependsOn lists the attributes that were not given, and could have chosen other numbers.
	DependsOn []string `json:"depends_on,omitempty"`
	Message   string   `json:"message,omitempty"`
	// Rate and Size are the numbers in force, as an override would give them.
	Rate string `json:"rate,omitempty"`
	Size int64  `json:"size"`
	// OwnUntil is the end of the temporary override, if that is for this key and no other.
	OwnUntil time.Time `json:"own_override_until,omitzero"`
}

func stateOf(m *rules.Matches, limit limiter.Limit) *keyState {
	reset := (limit.Reset + time.Millisecond - 1).Milliseconds()
	state := &keyState{
		counter: counterOf(m, 0), Limit: limit.Size, Remaining: limit.Remaining, ResetMS: reset,
		Degraded: limit.Partial, Used: limit.Used, Credit: limit.Credit, Credits: heldCredits(limit.Credits), DependsOn: m.Undecided(store.Now()),
	}
	if state.Size = m.List[0].Tier.Size; m.List[0].Rule.Algorithm != rules.Concurrency {
		state.Rate = m.List[0].Tier.Rate.String()
	}
	state.BannedMS = (limit.Banned + time.Millisecond - 1).Milliseconds()
	if len(state.DependsOn) > 0 {
		state.Message = fmt.Sprintf("The limit in force depends on %s, which you did not give. These numbers are for a request without.", strings.Join(state.DependsOn, " and "))
	}
	return state
}

// whom spells the key for the audit trail.
func (c *counter) whom() string {
	var key []string
	for _, name := range slices.Sorted(maps.Keys(c.Key)) {
		key = append(key, label(name+"="+c.Key[name]))
	}
	return cmp.Or(strings.Join(key, " "), "everyone")
}

func (a *api) inspect(ctx *fasthttp.RequestCtx) error {
	state, err := a.onKey(ctx, a.Engine.Inspect, "")
	if err != nil {
		return err
	}
	return reply(ctx, state)
}

func (a *api) reset(ctx *fasthttp.RequestCtx) error {
	state, err := a.onKey(ctx, a.Engine.Reset, ", so the counter may or may not have been reset")
	if err == nil || store.MayHaveApplied(err) {
		what := fmt.Sprintf("Reset %s for %s", state.Rule, state.whom())
		a.record(ctx, audit.Entry{Action: audit.Reset, Rule: state.Rule, What: what, Unsure: err != nil})
	}
	if err != nil {
		return err
	}
	return reply(ctx, state)
}

type keyAction func(context.Context, *rules.Rule, []rules.Attribute) (limiter.Limit, error)

// onKey adds the consequence to the error of a store that does not answer.
func (a *api) onKey(ctx *fasthttp.RequestCtx, act keyAction, consequence string) (*keyState, error) {
	var name keyName
	if err := readJSON(ctx, &name, `{"rule": "default", "attributes": {"client": "alice"}}`); err != nil {
		return nil, err
	}
	k, err := a.findKey(name)
	if err != nil {
		return nil, err
	}
	limit, err := act(context.Background(), k.rule, k.attributes)
	if err != nil {
		err = fail(fasthttp.StatusServiceUnavailable, "the store did not answer%s: %w", consequence, err)
	}
	state := stateOf(k.matches, limit)
	if state.OverrideID != "" {
		state.OwnUntil = a.endOfOwnOverride(k, state.OverrideID)
	}
	return state, err
}

// keyName is how a body names a counter.
type keyName struct {
	Rule       string
	Attributes json.RawMessage
}

type namedKey struct {
	set        *rules.Set
	rule       *rules.Rule
	attributes []rules.Attribute
	matches    *rules.Matches
}

func (k *namedKey) names(attribute string) bool {
	return slices.ContainsFunc(k.attributes, func(a rules.Attribute) bool { return strings.EqualFold(a.Name, attribute) })
}

func (a *api) findKey(name keyName) (*namedKey, error) {
	if name.Attributes == nil {
		name.Attributes = []byte("{}")
	}
	check, err := httpapi.ReadCheck(fmt.Appendf(nil, `{"attributes":%s}`, name.Attributes))
	if err != nil {
		return nil, malformed("bad request: %w", err)
	}
	return a.locate(a.withBlocks(a.latest().Set), name.Rule, check.Attributes)
}

// withBlocks lays the latest blocks and temporary overrides over the rules.
func (a *api) withBlocks(set *rules.Set) *rules.Set {
	if a.refreshBlocks(); a.Blocks != nil {
		set = a.Blocks.Over(set, store.Now())
	}
	return set
}

func (a *api) locate(set *rules.Set, name string, attributes []rules.Attribute) (*namedKey, error) {
	rule := set.Rule(name)
	if rule == nil {
		return nil, noSuchRule(name)
	} else if rule.Base == nil {
		return nil, malformed("the rule %s has action: %s, which counts nothing", rule.Name, rule.Action)
	}
	m, err := a.Engine.Locate(rule, attributes)
	if err != nil {
		return nil, fail(fasthttp.StatusServiceUnavailable, "the store did not answer: %w", err)
	}
	k := &namedKey{set, rule, attributes, m}
	// A network's name finds its counter, but only an address in it meets the conditions of overrides.
	if inside := withinNetworks(k.attributes); !slices.Equal(inside, k.attributes) {
		if same, err := a.Engine.Locate(rule, inside); err == nil && slices.Equal(same.AppendKey(nil, 0), m.AppendKey(nil, 0)) {
			k.attributes, k.matches = inside, same
		}
	}
	for _, part := range m.AppendKey(nil, 0) {
		if err := refuseFingerprint(set, part.Name, part.Value); err != nil {
			return nil, err
		} else if part.Value == "" && !k.names(part.Name) {
			return nil, malformed(`the rule %s counts by %s: give %s too, or "" for the counter of requests without one`, rule.Name, strings.Join(rule.Key, ", "), part.Name)
		}
	}
	return k, nil
}

// withinNetworks puts each network's first address in its place.
func withinNetworks(attributes []rules.Attribute) []rules.Attribute {
	inside := slices.Clone(attributes)
	for i, a := range inside {
		if network, err := netip.ParsePrefix(a.Value); err == nil {
			inside[i].Value = network.Addr().String()
		}
	}
	return inside
}
