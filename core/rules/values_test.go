package rules_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/rules"
)

func TestWhichRequestsARuleTakes(t *testing.T) {
	for _, c := range []struct{ fields, takes, leaves string }{
		{`match: {host: "*.Shop.example."}`, "host=A.b.shop.example:443", "host=shop.example host=a.shop.example.evil"},
		{`match: {plan: "a*b*c"}`, "plan=abc plan=a*b*c plan=acbcc", "plan=acb plan=ABC"},
		{`match: {plan: "ab*ba"}`, "plan=abba", "plan=aba"},
		{`unless: [{plan: internal}, {probe: "*", zone: a}]`, "plan=pro probe=1", "plan=internal probe=1|zone=a"},
		{`unless: [{path: /health}, {plan: internal}]`, "path=/a/../health", "path=/health path=/a/../b|plan=internal"},
		{"match: {remote_address: 10.0.0.0/8}", "remote_address=10.1.2.3 remote_address=10.1.2.3:80 remote_address=10.0.0.0/8", "remote_address=11.0.0.1 remote_address=10"},
		{"match: {client: [alice, 198.51.100.0/24]}", "client=alice client=198.51.100.9 client=64:ff9b::198.51.100.9", "client=bob client=198.51.101.9"},
		{"match: {ip: 198.51.100.0/24}", "ip=64:ff9b::198.51.100.9 ip=2002:c633:6409::1", "ip=64:ff9b::198.51.101.9 ip=2001:db8::c633:6409"},
		{`match: {ip: "64:ff9b::/96"}`, "ip=64:ff9b::198.51.100.9", "ip=198.51.100.9"},
		{"match: {ip: 10.0.0.0/8}", "ip=10.0.0.1", "ip=2002:a00:1::1"},
		{"match: {method: [get, PUT]}", "method=GET method=head", "method=POST"},
		{"match: {method: GET}, unless: {method: HEAD}", "method=GET", "method=HEAD"},
		{"match: {method: HEAD}", "method=HEAD", "method=GET"},
	} {
		// Among others, a rule is found through the index.
		set := parse(t, "rules: [{name: r, action: block, "+c.fields+"}, {name: a, action: block, match: {x: a}}, {name: b, action: block, match: {x: b}}]")
		for want, requests := range []string{c.leaves, c.takes} {
			for given := range strings.FieldsSeq(requests) {
				if got := len(match(set, given).List); got != want {
					t.Errorf("%s: %s has %d matches", c.fields, given, got)
				}
			}
		}
	}
}

func TestWhichCounterARequestHas(t *testing.T) {
	for _, c := range []struct{ fields, given, key string }{
		{"key: ip/24", "ip=203.0.113.77:80", "203.0.113.0/24"},
		{"key: ip/24", "ip=2001:db8:1:2::3", "2001:db8:1::/48"},
		{"key: ip/24", "ip=203.0.113.0/24", "203.0.113.0/24"},
		{"key: ip/24", "ip=64:ff9b::203.0.113.77", "203.0.113.0/24"},
		{"key: ip/24", "ip=unknown", "unknown"},
		{"key: ip/24", "user=a", ""},
		{"key: [user, IP/20/56]", "ip=2001:db8:1:2ff::3|user=a", "a,2001:db8:1:200::/56"},
		{"key: ip/32/128", "ip=2001:db8::3", "2001:db8::3/128"},
		{"key: remote_address/16", "remote_address=::ffff:10.1.2.3", "10.1.0.0/16"},
		{"key: ip", "ip=64:ff9b::198.51.100.6", "198.51.100.6"},
		{"key: ip", "ip=64:ff9b:1::198.51.100.6", "198.51.100.6"},
		{"key: ip", "ip=::ffff:0:198.51.100.6", "198.51.100.6"},
		{"key: ip", "ip=::198.51.100.6", "198.51.100.6"},
		{"key: ip", "ip=2002:c633:6406:beef::1", "198.51.100.6"},
		{"key: client", "client=2001:0:4136:e378:8000:63bf:3fff:fdd2", "192.0.2.45"},
		{"key: ip", "ip=::1", "::/64"},
		{"key: method, match: {method: GET}", "method=HEAD", "GET"},
		{"key: method, match: {method: [GET, HEAD]}", "method=HEAD", "HEAD"},
	} {
		if got := keyOf(match(oneRule(t, "rate: 1/s, "+c.fields), c.given), 0); got != c.key {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestWhichNumbersAnOverrideGives(t *testing.T) {
	for _, c := range []struct {
		overrides, given string
		burst            int64
	}{
		{"{match: {a: b}, rate: 150/s}", "a=b", 1000},
		{"{match: {a: b}, rate: 100/s}", "a=b", 1000},
		{"{match: {a: b}, rate: 2000/s}", "a=b", 2000},
		{"{match: {a: b}, rate: 5/s}", "a=b", 5},
		{"{match: {a: b}, rate: 150/s, burst: 7}", "a=b", 7},
		{"{match: {method: GET}, burst: 7}", "method=HEAD", 7},
		{"{match: {method: GET}, burst: 7}, {match: {method: HEAD}, burst: 8}", "method=HEAD", 8},
	} {
		if got := match(oneRule(t, "rate: 100/s, burst: 1000, overrides: ["+c.overrides+"]"), c.given).List[0].Limit.Size; got != c.burst {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestAnOverrideForOneAddressDoesNotRefillItsNetwork(t *testing.T) {
	set := oneRule(t, "key: ip/24, rate: 1/s, overrides: [{match: {ip: 10.0.0.1}, rate: 100/s}]")
	if slices.Equal(match(set, "ip=10.0.0.1").AppendIdentity(nil, 0), match(set, "ip=10.0.0.2").AppendIdentity(nil, 0)) {
		t.Error("they share a bucket")
	}
}

func TestWhatTheFirstReleaseWouldMisreadIsNamed(t *testing.T) {
	for _, fields := range []string{
		"key: ip/24", `match: {a: "*b"}`, "match: {a: 10.0.0.0/8}", "unless: [{a: b}]", "start: a", "cost: 1", "charge_on: 200", "hidden: false",
		"renamed_from: a", `overrides: [{match: {a: "b*c"}, rate: 2/h}]`,
	} {
		if oneRule(t, "algorithm: fixed_window, rate: 1/h, "+fields).NewFieldSince(new(rules.Set), release.First) == "" {
			t.Error(fields)
		}
	}
	if oneRule(t, "algorithm: fixed_window, rate: 1/year").NewFieldSince(new(rules.Set), release.First) == "" || oneRule(t, "rate: 1/s, key: ip, match: {a: b*, ip: 10.0.0.0/8}, unless: {a: c}").NewFieldSince(new(rules.Set), release.First) != "" {
		t.Error("a year is new, and a prefix is not")
	}
}

func TestStarsAgreeWithRegularExpressions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		patterns := rapid.SliceOfN(rapid.StringMatching(`\*?[ab*]{1,7}`), 1, 60).Draw(t, "patterns")
		set := manyRules(t, len(patterns), func(i int) string { return fmt.Sprintf("x: %q", patterns[i]) })
		for _, text := range rapid.SliceOfN(rapid.StringMatching(`[abc]{1,20}|[ab]{1,20}`), 5, 5).Draw(t, "texts") {
			var got, want []int
			for i, p := range patterns {
				if regexp.MustCompile("^" + strings.ReplaceAll(p, "*", ".*") + "$").MatchString(text) {
					want = append(want, i)
				}
			}
			for _, m := range match(set, "x="+text).List {
				got = append(got, m.Rule.Index)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%q fits %v, want %v", text, got, want)
			}
		}
	})
}

// A matcher that backtracks would never end. The time for each byte must not grow with the value.
func BenchmarkHostileValue(b *testing.B) {
	set := manyRules(b, 400, func(i int) string {
		return fmt.Sprintf(`x: "*%s*%sb*"`, strings.Repeat("a", i+1), strings.Repeat("a*", 12))
	})
	for _, n := range []int{4 << 10, 64 << 10} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			given := request("x=" + strings.Repeat("a", n))
			var m rules.Matches
			for b.SetBytes(int64(n)); b.Loop(); {
				set.Match(&m, given, noon)
			}
		})
	}
}

func TestANetworkIsNotConcealedAsIfItWereOneValue(t *testing.T) {
	set := parse(t, "secret: [ip]\nrules: []")
	if set.Conceal("r", "client", "10.0.0.0/8") != nil || set.Conceal("r", "client", "2001:db8::/64") == nil {
		t.Error("only a subscriber's network is counted as one value")
	}
}
