package envoy_test

import (
	"testing"
	"testing/synctest"

	"github.com/weir-limiter/weir/tests/rig"
)

func story(t *testing.T, name, ruleText string, steps func(*caller)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { steps(serve(t, ruleText)) }) })
}

func TestDescriptors(t *testing.T) {
	story(t, "a refusal spends on no descriptor", `rules:
  - {name: user, key: [user], rate: 1/s}
  - {name: tenant, key: [tenant], rate: 3/s}`, func(c *caller) {
		alice := request(descriptor("user=alice"), descriptor("tenant=acme"), descriptor("other=x"))
		c.expect(alice, "OK | OK user 0 | OK tenant 2 | OK")
		c.expect(alice, "OVER_LIMIT | OVER_LIMIT user 0 | OK tenant 2 | OK")
		c.expect(request(descriptor("user=bob"), descriptor("tenant=acme")), "OK | OK user 0 | OK tenant 1")
	})
	story(t, "one key with several values", `rules:
  - {name: a, match: {generic_key: a}, rate: 2/s}
  - {name: b, match: {generic_key: b}, key: [user], rate: 5/s}
  - {name: user, key: [user], rate: 9/s}`, func(c *caller) {
		r := request(descriptor("generic_key=a"), descriptor("generic_key=b user=alice"), descriptor("user=alice"))
		c.expect(r, "OK | OK a 1 | OK b 4 | OK user 8")
		c.expect(r, "OK | OK a 0 | OK b 3 | OK user 7")
		c.expect(r, "OVER_LIMIT | OVER_LIMIT a 0 | OK b 3 | OK user 7")
	})
	story(t, "one rule with several counters", `rules:
  - {name: group, key: [group], rate: 5/s}`, func(c *caller) {
		c.expect(request(costing(1, "group=x"), costing(4, "group=y"), costing(2, "group=x")), "OK | OK group 3 | OK group 1 | OK group 3")
		c.expect(request(costing(1, "group=x"), costing(4, "group=y")), "OVER_LIMIT | OK group 3 | OVER_LIMIT group 1")
	})
	story(t, "a rule for everybody is charged once", `rules:
  - {name: all, rate: 5/s}`, func(c *caller) {
		c.expect(request(descriptor("k=a"), descriptor("k=b")), "OK | OK all 4 | OK all 4")
	})
	story(t, "hits", `rules:
  - {name: calls, key: [user], rate: 10/s}
  - {name: bytes, match: {kind: bytes}, key: [user], rate: 1000/s}`, func(c *caller) {
		r := request(descriptor("user=alice"), costing(400, "user=alice kind=bytes"))
		c.expect(r, "OK | OK calls 9 | OK bytes 600")
		r.HitsAddend = 3
		c.expect(r, "OK | OK calls 6 | OK bytes 200")
		c.expect(request(costing(1<<63, "user=alice")), "OVER_LIMIT | OVER_LIMIT calls 6")
		c.expect(request(costing(0, "user=alice")), "OK | OK calls 6")
	})
	story(t, "a rule reads across descriptors", `rules:
  - {name: user, key: [user], rate: 1/s, overrides: [{match: {plan: pro}, rate: 7/s, burst: 7}]}`, func(c *caller) {
		c.expect(request(descriptor("user=alice"), descriptor("plan=pro")), "OK | OK user 6 | OK user 6")
	})
	story(t, "a key repeated in a descriptor", `rules:
  - {name: nested, match: {generic_key: a, generic_key_2: b}, rate: 5/s}`, func(c *caller) {
		c.expect(request(descriptor("generic_key=a generic_key=b")), "OK | OK nested 4")
		c.expect(request(descriptor("generic_key=b generic_key=a")), "OK | OK")
	})
	story(t, "no entry changes the domain", `rules:
  - {name: edge, match: {domain: edge}, rate: 5/s}`, func(c *caller) {
		c.expect(request(descriptor("domain=other")), "OK | OK edge 4")
		c.expect(request(descriptor("domain=a"), descriptor("Domain=b")), "OK | OK edge 3 | OK edge 3")
	})
	story(t, "the address is ip and client too", `rules:
  - {name: bad, match: {ip: [203.0.113.0/24]}, action: block}
  - {name: client, key: [client], rate: 5/s}`, func(c *caller) {
		c.expect(request(descriptor("user=x"), descriptor("remote_address=203.0.113.9")), "OVER_LIMIT | OK | OVER_LIMIT")
		c.expect(request(descriptor("remote_address=192.0.2.1")), "OK | OK client 4")
		c.expect(request(descriptor("remote_address=192.0.2.2")), "OK | OK client 4")
		c.expect(request(descriptor("remote_address=192.0.2.2"), descriptor("client=app")), "OK | OK | OK client 4")
	})
	story(t, "a shadow does not show", `rules:
  - {name: trial, key: [user], rate: 1/s, mode: shadow}`, func(c *caller) {
		c.expect(request(descriptor("user=x")), "OK | OK")
		c.expect(request(descriptor("user=x")), "OK | OK")
	})
}

func TestRulesWithADescriptor(t *testing.T) {
	story(t, "each reads its own descriptor", `rules:
  - {name: team, descriptor: [team], key: [team], algorithm: fixed_window, rate: 2/h}
  - {name: job, descriptor: [team, job], key: [team, job], algorithm: fixed_window, rate: 5/h}
  - {name: all, rate: 100/s}`, func(c *caller) {
		c.expect(request(descriptor("team=a job=x")), "OK | OK job 4")
		c.expect(request(descriptor("job=x team=a"), descriptor("Team=a")), "OK | OK all 98 | OK all 98")
		c.expect(request(descriptor("team=a"), descriptor("team=b job=x"), descriptor("team=a job=x")), "OK | OK team 1 | OK job 4 | OK job 3")
		c.expect(request(descriptor("team=a"), descriptor("team=a")), "OVER_LIMIT | OK team 1 | OVER_LIMIT team 1")
	})
	story(t, "values stay as sent, beside a rule that normalises them", `rules:
  - {name: sent, descriptor: [PATH], match: {path: [api, /A]}, rate: 2/s}
  - {name: normal, match: {path: /a}, rate: 10/s}`, func(c *caller) {
		c.expect(request(descriptor("PATH=/a/")), "OK | OK normal 9")
		c.expect(request(descriptor("PATH=api")), "OK | OK sent 1")
		c.expect(request(descriptor("PATH=/A")), "OK | OK sent 0")
		c.expect(request(descriptor("PATH=/a")), "OK | OK normal 7")
	})
	story(t, "an exemption is for one descriptor, and replaces for the call", `rules:
  - {name: user, descriptor: [user], key: [user], rate: 5/s}
  - {name: robot, descriptor: [user], match: {user: robot}, action: exempt}
  - {name: vip, descriptor: [vip], rate: 9/s, replaces: user}`, func(c *caller) {
		c.expect(request(descriptor("user=robot"), descriptor("user=alice")), "OK | OK | OK user 4")
		c.expect(request(descriptor("user=alice"), descriptor("vip=yes")), "OK | OK | OK vip 8")
		c.expect(request(descriptor("user=alice")), "OK | OK user 3")
	})
	story(t, "Envoy Gateway, as the manual has it", rig.CodeBlocks(t, "guides/envoy.md", "Envoy Gateway and Istio", "yaml")[0], func(c *caller) {
		const route = "httproute/default/api/rule/0/match/0/*"
		r := request(descriptor(route + "=" + route + " rule-0-match-0=alice"))
		c.expect(r, "OK | OK per-user 99")
		if headers := responseHeaders(c.ask(r)); headers["X-RateLimit-Limit"] != "" || headers["RateLimit"] == "" {
			c.t.Errorf("Envoy Gateway adds its own to %v", headers)
		}
	})
}
