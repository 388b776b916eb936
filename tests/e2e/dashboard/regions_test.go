//go:build e2e

package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir-limiter/weir/tests/rig"
)

func TestEachRegionsHealthAndTrafficAreShown(t *testing.T) {
	t.Parallel()
	world := rig.Regions(t, "eu", "us", "ap")
	start := func(region string) *rig.Service {
		s := world.Weir(region, "--admin-key", adminKey, "--api-key", apiKey, "--store-timeout", "2s")
		s.Key = apiKey
		return s
	}
	eu, us := start("eu"), start("us")
	ask(t, eu, "PUT", "rules", "rules: [{name: api, key: [client], rate: 1000/s}]")
	admitted(eu, mallory, 3)
	admitted(us, mallory, 4)
	b := signedIn(t, eu)
	b.seesIn(`[data-id="us"]`, "up")
	b.seesIn(`[data-id="us"]`, "away · no lag")
	b.seesIn(`[data-id="Allowed"]`, "\n7 in 24 hours")
	b.fits("regions")
	b.click("us")
	b.sees("all rules in us")
	b.seesIn(`[data-id="Allowed"]`, "\n4 in 24 hours")

	b.click("Rules")
	b.click("Edit api")
	b.click("More options")
	b.choose("The limit is", "for each region")
	b.click("Save rule")
	b.seesIn("tr", "in each region")
	expectRule(t, eu, "api", `{"name": "api", "key": ["client"], "rate": "1000/s", "scope": "region"}`)

	b.onPhone()
	b.click("Overview")
	b.click("All")
	world.CutOff("ap")
	b.seesIn(`[data-id="ap"]`, "down")
	b.seesIn(`[data-id="ap"]`, "its edits lag by")
	b.sees("Out of reach: ap")
	b.seesIn(".status", "Degraded")
	b.fits("phone-regions")
	world.Heal()
	b.seesIn(".status", "Healthy")
}

func TestOneRegionIsNotMentionedAndTheFormKeepsAScope(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", "rules: [{name: plain, rate: 1/s}, {name: edge, rate: 1/s, scope: region}]")
	b := signedIn(t, s)
	mentions := func() bool {
		return strings.Contains(strings.ToLower(evaluate[string](b, `(document.querySelector("dialog") ?? document.body).innerText`)), "region")
	}
	expect(t, "the overview mentions regions", mentions(), false)
	b.click("Rules")
	b.click("Edit plain")
	b.click("More options")
	expect(t, "the form mentions regions", mentions(), false)
	b.click("Cancel")
	b.click("Edit edge")
	b.fill("Rate", "2/s")
	b.click("Save rule")
	b.sees("Version 2 is in force")
	expectRule(t, s, "edge", `{"name": "edge", "rate": "2/s", "scope": "region"}`)
}

func TestAnAccountIsShownAndEditedWhileARegionIsDown(t *testing.T) {
	t.Parallel()
	world := rig.Regions(t, "eu", "us", "ap")
	eu := world.Weir("eu", "--admin-key", adminKey, "--api-key", apiKey, "--store-timeout", "2s")
	eu.Key = apiKey
	ask(t, eu, "PUT", "rules", "accounts: [tenant]\nrules: [{name: quota, key: [tenant], algorithm: fixed_window, rate: 100000/month}, {name: log, key: [tenant], algorithm: sliding_log, rate: 9/h}]")
	ask(t, eu, "PUT", "accounts/tenant/acme", `{"attributes": {"plan": "pro"}}`)
	spend(t, eu, "acme", 5)
	world.CutOff("ap")
	b := withKey(t, eu.URL+"/ui/#accounts?tenant=acme", adminKey)
	b.seesIn(`[data-id="quota"]`, "more may be spent than is shown")
	b.click("Edit account")
	b.fill("Attributes: value", "team"+kb.Enter)
	b.seesIn(".terms", "plan: team")

	tenant := "other" // one whose log has its home in ap
	for i := 0; !strings.Contains(string(eu.Do("GET", "/v1/admin/accounts/tenant/"+tenant, "", "X-Weir-Key", adminKey).Body), `"out_of_reach"`); i++ {
		expect(t, "a hundred keys without one at home in ap", i == 100, false)
		tenant = fmt.Sprint("t", i)
	}
	b.navigate(eu.URL + "/ui/#accounts?tenant=" + tenant)
	b.sees("these rules are not shown: log")
	b.find("body", "Add account")
}
