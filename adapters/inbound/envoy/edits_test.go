package envoy_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/weir-limiter/weir/adapters/envoyconfig"
	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/tests/rig"
)

// imported takes the descriptors of the domain edge, with "5/day" for a rate_limit of that size.
func imported(t *testing.T, descriptors string) string {
	config := strings.NewReplacer(
		"0/day", "rate_limit: {unit: day, requests_per_unit: 0}", "5/day", "rate_limit: {unit: day, requests_per_unit: 5}",
		"9/day", "rate_limit: {unit: day, requests_per_unit: 9}", "9/h", "rate_limit: {unit: hour, requests_per_unit: 9}",
		"named", "rate_limit: {unit: day, requests_per_unit: 5, name: q}",
	).Replace("domain: edge\ndescriptors: [" + descriptors + "]")
	text, err := envoyconfig.Import(rig.WriteFile(t, filepath.Join(t.TempDir(), "edge.yaml"), config))
	rig.Must(t, err)
	return string(text)
}

// edited serves other rules on the same counters.
func (c *caller) edited(ruleText string) *caller {
	set, err := rulefile.Parse([]byte(ruleText))
	rig.Must(c.t, err)
	next := serveEngine(c.t, limiter.New(limiter.Options{Store: c.store, Rules: limiter.Fixed(set)}))
	next.store = c.store
	return next
}

func (c *caller) wantsSpent(entries string, want uint32) {
	c.t.Helper()
	s := c.ask(request(costing(0, entries))).Statuses[0]
	if s.CurrentLimit == nil || s.CurrentLimit.RequestsPerUnit-s.LimitRemaining != want {
		c.t.Errorf("%s should have spent %d: %v", entries, want, s)
	}
}

func TestAnEditOfEnvoysConfigKeepsCounts(t *testing.T) {
	const nested, shared = "{key: t, descriptors: [{key: u, 5/day}]}", "{key: t, value: 'a*', share_threshold: true, "
	for name, edit := range map[string]struct{ entries, before, after string }{
		"no more shadow":    {"t=a", "{key: t, 9/day}, {key: t, value: a, shadow_mode: true, 5/day}", "{key: t, 9/day}, {key: t, value: a, 5/day}"},
		"a wildcard":        {"t=trial-1", "{key: t, 5/day}", "{key: t, 5/day}, {key: t, value: 'trial-*', 9/day}"},
		"an outer value":    {"t=a u=x", nested, nested + ", {key: t, value: a, descriptors: [{key: u, 9/day}]}"},
		"a default":         {"t=a", "{key: t, value: a, 5/day}", "{key: t, 9/day}, {key: t, value: a, 5/day}"},
		"a name":            {"t=a", "{key: t, 5/day}", "{key: t, named}"},
		"a secret":          {"api_key=a", "{key: api_key, value: a, 5/day}", "{key: api_key, 9/day}"},
		"a shared wildcard": {"t=ab", shared + "9/day}", shared + "named}"},
	} {
		story(t, name, imported(t, edit.before), func(c *caller) {
			c.ask(request(costing(3, edit.entries)))
			next := c.edited(imported(t, edit.after))
			next.wantsSpent(edit.entries, 3)
			if restarts := next.engine.Rules().RestartsFrom(c.engine.Rules()); len(restarts) > 0 {
				c.t.Error(restarts)
			}
			for name, sum := range c.engine.Rules().Lasting() {
				if next.engine.Rules().Lasting()[name] != sum {
					c.t.Errorf("%s would be logged as restarted", name)
				}
			}
		})
	}
	story(t, "the default's unit", imported(t, "{key: t, 9/day}, {key: t, value: a, 5/day}"), func(c *caller) {
		c.ask(request(costing(3, "t=a"), costing(3, "t=b")))
		next := c.edited(imported(t, "{key: t, 9/h}, {key: t, value: a, 5/day}"))
		next.wantsSpent("t=a", 3)
		next.wantsSpent("t=b", 0)
		if restarts := next.engine.Rules().RestartsFrom(c.engine.Rules()); len(restarts) != 1 || !restarts[0].Asks || !strings.Contains(restarts[0].Message, "period") {
			c.t.Error(restarts)
		}
	})
	story(t, "0 and back", imported(t, "{key: t, 5/day}"), func(c *caller) {
		c.ask(request(costing(3, "t=a")))
		shut := c.edited(imported(t, "{key: t, 0/day}"))
		shut.expect(request(costing(0, "t=a")), "OVER_LIMIT | OVER_LIMIT edge.t 0")
		if body := string(shut.ask(request(descriptor("t=b"))).RawBody); body == "" || strings.Contains(body, "credit") {
			c.t.Errorf("got %q", body)
		}
		c.wantsSpent("t=a", 3)
		c.wantsSpent("t=b", 1)
		if restarts := slices.Concat(shut.engine.Rules().RestartsFrom(c.engine.Rules()), c.engine.Rules().RestartsFrom(shut.engine.Rules())); len(restarts) > 0 {
			c.t.Error(restarts)
		}
	})
	story(t, "a rule for a descriptor that had its own limit", "rules: []", func(c *caller) {
		c.ask(request(limited(9, envoytype.RateLimitUnit_DAY, "t=a")))
		c.edited(imported(t, "{key: t, 5/day}")).wantsSpent("t=a", 1)
	})
}

func TestAnEditGivesNobodyAnothersCount(t *testing.T) {
	story(t, "another value", imported(t, "{key: t, value: acme, named}"), func(c *caller) {
		c.ask(request(costing(5, "t=acme")))
		c.edited(imported(t, "{key: t, value: globex, named}")).wantsSpent("t=globex", 0)
	})
	story(t, "another key", imported(t, "{key: t, named}"), func(c *caller) {
		c.ask(request(costing(5, "t=a")))
		c.edited(imported(t, "{key: T, named}")).wantsSpent("T=a", 0)
	})
	story(t, "another shared wildcard", imported(t, "{key: t, value: 'a*', share_threshold: true, named}"), func(c *caller) {
		c.ask(request(costing(5, "t=a")))
		c.edited(imported(t, "{key: t, value: 'b*', share_threshold: true, named}")).wantsSpent("t=b", 0)
	})
	text := imported(t, "{key: t, named}")
	story(t, "another domain", text, func(c *caller) {
		call := request(costing(5, "t=a"))
		c.ask(call)
		call.Domain = "core"
		c.edited(strings.ReplaceAll(text, "edge", "core")).expect(call, "OK | OK q 0")
	})
}

func TestRulesThatShareACounter(t *testing.T) {
	const same = "descriptor: t, key: t, counts_as: edge, algorithm: fixed_window"
	story(t, "charge it once, under the strictest", `rules:
  - {name: trial, rate: 1/h, mode: shadow, `+same+`}
  - {name: all, rate: 5/h, `+same+`}
  - {name: few, match: {t: a}, rate: 2/h, `+same+`}`, func(c *caller) {
		c.expect(request(descriptor("t=a"), descriptor("t=b")), "OK | OK few 1 | OK all 4")
		c.expect(request(descriptor("t=a"), descriptor("t=a")), "OVER_LIMIT | OK few 0 | OVER_LIMIT few 0")
	})
	story(t, "are looked up and reset without the values that they match", imported(t, "{key: t, value: a, named}, {key: t, 9/day}"), func(c *caller) {
		c.ask(request(costing(3, "t=a"), costing(3, "t=b")))
		rule := c.engine.Rules().Rule("q")
		if l, err := c.engine.Inspect(t.Context(), rule, nil); l.Used != 3 || err != nil {
			c.t.Errorf("got %d, %v", l.Used, err)
		}
		_, err := c.engine.Reset(t.Context(), rule, nil)
		rig.Must(c.t, err)
		c.wantsSpent("t=a", 0)
		c.wantsSpent("t=b", 3)
	})
	story(t, "count refusals until past the limit", imported(t, "{key: t, 5/day}"), func(c *caller) {
		for range 8 {
			c.ask(request(descriptor("t=a")))
		}
		c.edited(imported(t, "{key: t, 9/day}")).wantsSpent("t=a", 6)
	})
}

func TestNobodyPaysForARefusal(t *testing.T) {
	const rule = "rules: [{name: r, descriptor: t, key: t, algorithm: fixed_window, rate: 5/day"
	for _, more := range []string{"", ", counts_as: edge"} {
		story(t, "when usage is switched on"+more, rule+more+"}]", func(c *caller) {
			c.ask(request(costing(20, "t=a")))
			c.edited(rule+", usage: true}]").wantsSpent("t=a", 0)
		})
	}
	synctest.Test(t, func(t *testing.T) {
		c := serve(t, rule+", counts_as: edge}]")
		c.ask(request(costing(20, "t=a")))
		_, _, err := c.engine.Grant(t.Context(), c.engine.Rules().Rule("r"), []rules.Attribute{{Name: "t", Value: "a"}}, limiter.Credit{ID: "gift", Amount: 7})
		rig.Must(t, err)
		c.expect(request(costing(8, "t=a")), "OVER_LIMIT | OVER_LIMIT r 7")
		c.expect(request(costing(7, "t=a")), "OK | OK r 0")
	})
}
