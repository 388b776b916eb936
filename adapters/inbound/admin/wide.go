package admin

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/rules"
)

// tooWide is the error of a change, sent with ?careful=true, that blocks, refuses or exempts nearly everyone. Each sentence says how.
type tooWide []string

func (w tooWide) Error() string {
	return fmt.Sprintf("nothing was saved, since the change is very wide (%s). To save it all the same, leave out ?careful", w[0])
}

func isCareful(ctx *fasthttp.RequestCtx) bool {
	return string(ctx.QueryArgs().Peek("careful")) == "true"
}

// isWide reports a network that is larger than most providers have.
func isWide(network netip.Prefix) bool {
	return network.IsValid() && (network.Bits() < 16 || network.Addr().Is6() && network.Bits() < 32)
}

// wideBlocks returns nil or tooWide.
func wideBlocks(networks []netip.Prefix) error {
	var found tooWide
	for _, network := range networks {
		if isWide(network) && len(found) < maxDescribed {
			found = append(found, "This blocks "+reachOf(network))
		}
	}
	return found.orNil()
}

// newlyWide returns nil, or tooWide for the rules that the old text did not have so wide.
func newlyWide(old, now string) error {
	found := wideRules(now)
	if len(found) > 0 {
		known := wideRules(old)
		found = slices.DeleteFunc(found, func(sentence string) bool { return slices.Contains(known, sentence) })
	}
	return found[:min(len(found), maxDescribed)].orNil()
}

func (w tooWide) orNil() error {
	if len(w) == 0 {
		return nil
	}
	return w
}

func wideRules(text string) (found tooWide) {
	root, err := rulefile.Decode([]byte(text))
	if err != nil { // the save tells of it
		return nil
	}
	for _, rule := range rulefile.Field(root, "rules").Items {
		if effect := effectOf(rule); effect != "" && cmp.Or(rules.Mode(wordOf(rule, "mode")), rules.Enforce) == rules.Enforce {
			if whom := reachOfRule(rule); whom != "" {
				found = append(found, fmt.Sprintf("The rule %s %s %s", wordOf(rule, "name"), effect, whom))
			}
		}
	}
	return found
}

func wordOf(rule *rules.Node, field string) string {
	return strings.ToLower(rulefile.Field(rule, field).Text)
}

// effectOf says what a rule does to each request that it applies to, or "" if that depends on the traffic.
func effectOf(rule *rules.Node) string {
	if action := rules.Action(wordOf(rule, "action")); action == rules.Block || action == rules.Exempt {
		return string(action) + "s"
	}
	amount, _, _ := strings.Cut(cmp.Or(wordOf(rule, "rate"), wordOf(rule, "limit")), "/")
	if n, err := rules.ParseCount(strings.TrimSpace(amount)); err != nil || n > 0 || rulefile.Field(rule, "descriptor").Kind != rules.Null {
		return ""
	} else if rules.Algorithm(wordOf(rule, "algorithm")) == rules.FixedWindow {
		return "has a limit of 0, so without credit it refuses"
	}
	return "has a limit of 0, so it refuses"
}

// reachOfRule returns "" if some condition makes the rule narrow.
func reachOfRule(rule *rules.Node) string {
	whom := "every request"
	for _, condition := range rulefile.Field(rule, "match").Fields {
		alwaysThere := slices.Contains([]string{"ip", "client", "method", "host", "path"}, strings.ToLower(condition.Name))
		if !slices.ContainsFunc(valuesOf(condition.Value), func(value *rules.Node) bool {
			if network := parseNetwork(value.Text); isWide(network) {
				whom = reachOf(network)
				return true
			}
			return alwaysThere && (value.Text == "*" || value.Text == "/*")
		}) {
			return ""
		}
	}
	if rulefile.Field(rule, "unless").Kind != rules.Null || len(rulefile.Field(rule, "overrides").Items) > 0 {
		whom += ", but for its exceptions"
	}
	return whom
}

func reachOf(network netip.Prefix) string {
	family := "IPv4"
	if network.Addr().Is6() {
		family = "IPv6"
	}
	if network.Bits() == 0 {
		return "every " + family + " address"
	}
	return fmt.Sprintf("%v, which is 1 in %d of all %s addresses", network, int64(1)<<network.Bits(), family)
}
