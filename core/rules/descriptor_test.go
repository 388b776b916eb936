package rules_test

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/rules"
)

func TestFaultsOfDescriptors(t *testing.T) {
	for fields, want := range map[string]string{
		"descriptor: []":                   "has 0 keys",
		"descriptor: {a: b}":               "must be a list",
		"descriptor: ['a*']":               "not a usable name",
		"descriptor: [a, a, a_2]":          "as an earlier key is",
		"replaces: [described]":            "nothing without descriptor",
		"descriptor: a, replaces: r":       "no other rule",
		"descriptor: a, replaces: [plain]": "no other rule",
		"descriptor: a, replaces: absent":  "no other rule",
		"descriptor: a, key: b":            `reads "b", which is no entry`,
		"descriptor: a, unless: {a_2: x}":  `reads "a_2", which is no entry`,

		"algorithm: fixed_window, counts_as: edge":                             "nothing without descriptor",
		"algorithm: fixed_window, descriptor: a, counts_as: []":                "is empty",
		"algorithm: fixed_window, descriptor: a, counts_as: edge, usage: true": "does not work with usage",
		"descriptor: a, counts_as: edge":                                       "nothing to token_bucket",

		"descriptor: [a, A, domain], key: [a_2, domain, domain_2], replaces: described": "",
	} {
		set, err := rulefile.Parse([]byte("rules: [{name: r, rate: 1/s, " + fields + "}, {name: plain, rate: 1/s}, {name: described, descriptor: b, rate: 1/s}]"))
		got := ""
		if err != nil {
			got = err.Error()
		} else {
			got = set.Mistakes(nil).Error()
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestAnAccountMayGiveADescriptorRuleMore(t *testing.T) {
	set := parse(t, "accounts: [user]\nrules: [{name: r, descriptor: user, key: user, rate: 1/s, overrides: [{match: {plan: pro}, rate: 9/s}]}]")
	if len(set.Warnings()) > 0 {
		t.Error(set.Warnings())
	}
}

func TestEarlierReleasesLackDescriptorsAndRouteNames(t *testing.T) {
	for _, fields := range []string{"descriptor: a", "key: ['httproute/shop/api/*']", "match: {httproute/shop/" + strings.Repeat("n", 128) + ": x}"} {
		if set := oneRule(t, "rate: 1/s, "+fields); set.NewFieldSince(new(rules.Set), release.Second) == "" || set.NewFieldSince(new(rules.Set), release.Third) != "" {
			t.Error(fields)
		}
	}
}
