package admin_test

import (
	"fmt"
	"testing"

	"github.com/weir-limiter/weir/tests/simstore"
)

func TestAnOverrideOfAKeyReachesThatKeyAlone(t *testing.T) {
	for _, c := range []struct{ key, attribute, named, same, other string }{
		{"client", "client", "2001:db8::1", "2001:db8::2", "2001:db8:0:1::1"},
		{"client", "client", "2001:db8::/64", "2001:db8::2", "2001:db8:0:1::1"},
		{"ip", "ip", "2001:db8::/64", "2001:db8::2", "2001:db8:0:1::1"},
		{"ip", "ip", "unknown", "unknown", "192.0.2.1"},
		{"ip/24", "ip", "192.0.2.0/24", "192.0.2.9", "192.0.3.9"},
		{"ip/24", "ip", "192.0.2.7", "192.0.2.9", "192.0.3.9"},
		{"user", "user", "", "", "alice"},
		{"user", "user", "a*", "a*", "alice"},
		{"user", "user", "10.0.0.0/8", "10.0.0.0/8", "10.0.0.1"},
		{"api_key", "api_key", "sk-1", "sk-1", "sk-2"},
		{"path", "path", "/a/{b}", "/a/{b}", "/a/c"},
	} {
		withBilling(t, func(b *billing) {
			b.call("PUT rules?restart=true", fmt.Sprintf("rules: [{name: r, key: [%s], rate: 5/s}]", c.key), 200)
			key := fmt.Sprintf(`{%q: %q}`, c.attribute, c.named)
			b.call("POST override", `{"rule": "r", "key": `+key+`, "rate": "7/s", "burst": 9, "until": "2099-01-01"}`, 200)
			b.call("POST key", `{"rule": "r", "attributes": `+key+`}`, 200, `"limit":9`, `"rate":"7/s","size":9,"own_override_until":"2099-01-01`)
			for value, want := range map[string]int64{c.same: 9, c.other: 5} {
				if got := b.check(simstore.Request(1, c.attribute, value)).Limits[0].Size; got != want {
					t.Errorf("%+v: %q has a limit of %d, want %d", c, value, got, want)
				}
			}
		})
	}
	withBilling(t, func(b *billing) {
		b.call("PUT rules?restart=true", "rules: [{name: r, key: [user], rate: 5/s}]", 200)
		b.call("POST override", `{"rule": "r", "key": {}, "rate": "7/s", "for": "1h"}`, 400, "give user too")
		b.call("POST override", `{"rule": "r", "key": {"user": "a"}, "match": {}, "rate": "7/s", "for": "1h"}`, 400, "either")
		b.call("POST override", `{"rule": "r", "match": {}, "rate": "7/s", "for": "1h"}`, 200)
		b.call("POST key", `{"rule": "r", "attributes": {"user": "a"}}`, 200, "override_id", "!own_override_until")
	})
}

func TestACarefulCallerIsAskedBeforeAWideChange(t *testing.T) {
	withBilling(t, func(b *billing) {
		for ip, status := range map[string]int{"0.0.0.0/0": 409, "::ffff:0:0/96": 409, "10.0.0.0/8": 409, "2000::/3": 409, "10.1.0.0/16": 200, "2001:db8::/32": 200} {
			b.call("POST block?careful=true", `{"ip": "`+ip+`"}`, status)
		}
		b.call("GET blocks", "", 200, `"total":2`)
		for _, rule := range []string{"action: block", "action: Exempt", "rate: 0/s", "{algorithm: concurrency, limit: 0}", "{algorithm: fixed_window, rate: 0/month}",
			`{action: block, match: {path: "/*", ip: [192.0.2.1, 0.0.0.0/0]}}`} {
			b.call("PUT rules/all?careful=true", rule, 409, `"wide":["The rule all`)
		}
		b.call("PUT rules/all?careful=true", `{action: block, match: {path: /admin, ip: 0.0.0.0/0}}`, 200)
		b.call("PUT rules/all?careful=true", "{action: block, mode: shadow}", 200)
		b.call("PATCH rules/all?careful=true", "mode: enforce", 409, "blocks every request")
		b.call("PATCH rules/all", "mode: enforce", 200)
		b.call("PUT rules/another?careful=true", "rate: 1/s", 200)
		b.call("PUT rules/another?careful=true", "{rate: 0/s, match: {plan: none}}", 200)
	})
}

func TestAnAccountsLimitFollowsItsRuleThroughARollback(t *testing.T) {
	withBilling(t, func(b *billing) {
		const text = "accounts: [tenant]\nrules: [{name: %s, key: [tenant], algorithm: fixed_window, rate: 5/month}]"
		b.call("PUT rules?restart=true", fmt.Sprintf(text, "a"), 200, `"version":1`)
		b.call("PUT rules", fmt.Sprintf(text, "b, renamed_from: a"), 200)
		b.call("PUT accounts/tenant/early", `{"limits": {"b": {"rate": "20/month"}}}`, 200)
		b.call("PUT rules", fmt.Sprintf(text, "c, renamed_from: [a, b]"), 200)
		b.call("PUT accounts/tenant/late", `{"limits": {"c": {"rate": "30/month"}}}`, 200)
		for _, version := range []int{2, 1, 3, 1, 2} {
			b.call("POST rollback", fmt.Sprintf(`{"version": %d}`, version), 200)
			for tenant, want := range map[string]int64{"early": 20, "late": 30} {
				if got := b.check(simstore.Request(1, "tenant", tenant)).Limits[0]; got.Size != want || got.Rule.Name != "abc"[version-1:version] {
					t.Errorf("at version %d, %s has %d under %s, want %d", version, tenant, got.Size, got.Rule.Name, want)
				}
			}
		}
		b.call("POST key", `{"rule": "b", "attributes": {"tenant": "late"}}`, 200, `"used":5`)
	})
}

func TestTheHistoryNamesTheRulesThatEachVersionChanged(t *testing.T) {
	withBilling(t, func(b *billing) {
		b.call("PUT rules?restart=true", "rules: [{name: a, rate: 1/s}, {name: b, rate: 1/s}, {name: c, rate: 1/s}]", 200)
		b.call("PUT rules", "rules: [{name: d, rate: 1/s}, {rate: 1/s, name: b}, {name: c, rate: 2/s}]", 200)
		b.call("PUT rules", "rules: [{name: d, rate: 1/s}, {rate: 1/s, name: b}, {name: c, rate: 2/s}] # a comment", 200)
		for range 2 { // the second time from memory
			b.call("GET history?changed", "", 200, `":["a","c","d"]`, `":[]`)
		}
	})
}
