//go:build e2e

package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir-limiter/weir/tests/rig"
)

func person(name, role string, lifetime int) rig.Claims {
	return rig.Claims{"preferred_username": name, "roles": []string{role}, "lifetime": lifetime}
}

// offered goes through every page, and lists the controls on them that would change something.
func offered(b *browser) string {
	b.t.Helper()
	seen := ""
	look := func() {
		seen += evaluate[string](b, `[...document.querySelectorAll("button")].filter((e) => e.checkVisibility()).map((e) => "<" + (e.title || e.innerText) + ">").join("")`)
	}
	b.click("Overview")
	b.seesIn(".feed", "203.0.113.9")
	look()
	b.click("Rules")
	b.click("List")
	b.sees("per client")
	look()
	b.click("YAML")
	b.showsText("5/h")
	look()
	b.click("Keys")
	b.fill("client", "mallory"+kb.Enter)
	b.sees("of 5 left")
	b.seesIn("tr", "192.0.2.1")
	look()
	b.click("History")
	b.click("v0 The initial rules")
	b.sees("Version 0")
	look()
	var changes []string
	for _, control := range []string{"Block…", "Block", "Unblock", "Reset key…", "Give an override…", "Add rule", "Edit", "Shadow", "Discard", "Roll back to this version…"} {
		if strings.Contains(seen, "<"+control+">") {
			changes = append(changes, control)
		}
	}
	return strings.Join(changes, ", ")
}

func TestEachRoleSignsInThroughTheProviderAndSeesOnlyItsActions(t *testing.T) {
	t.Parallel()
	provider := rig.OIDC(t)
	s := weir(t, provider.Flags()...)
	ask(t, s, "PUT", "rules", hourly)
	ask(t, s, "POST", "block", `{"ip": "192.0.2.1"}`)
	admitted(s, mallory, 6)
	b := open(t, s.URL+"/ui/#keys")

	provider.SignInAs(person("bill", "check", 3600))
	b.click("Sign in with your account")
	b.sees("bill has the role check")

	const operating = "Block…, Block, Unblock, Reset key…, Give an override…"
	for _, c := range [][2]string{{"viewer", ""}, {"admin", operating + ", Add rule, Edit, Shadow, Discard, Roll back to this version…"}, {"operator", operating}} {
		provider.SignInAs(person("ann", c[0], 3600))
		b.click("Sign in with your account")
		b.seesIn(".me", "ann · "+c[0])
		expect(t, "what is left of the provider's answer", evaluate[string](b, "location.search"), "")
		expect(t, "the actions of "+c[0], offered(b), c[1])
		if c[0] != "operator" {
			b.click("Sign out")
		}
	}
	b.click("Keys")
	b.fill("Note", "scraper")
	b.fill("Addresses to block", "203.0.113.9, 198.51.100.0/24"+kb.Enter)
	b.seesIn("tr", "198.51.100.0/24")
	expect(t, "a blocked address", s.Check(mallory).Status, 403)
	b.click("Audit")
	b.fill("Search the changes", "scraper"+kb.Enter)
	until[bool](b, "one change, by ann", `(root) => root.querySelectorAll("tbody tr").length === 1 && root.querySelector("tbody .name").innerText === "ann"`)

	b.click("Sign out")
	b.sees("Your name")
	b.navigate(s.URL + "/ui/?code=planted&state=planted")
	b.sees("did not start in this tab")
}

func TestATokenIsRenewedAndALapseLosesNoDraft(t *testing.T) {
	t.Parallel()
	provider := rig.OIDC(t)
	s := weir(t, provider.Flags()...)
	provider.SignInAs(person("first", "admin", 4))
	b := open(t, s.URL+"/ui/#rules")
	b.click("Sign in with your account")
	b.click("YAML")
	b.showsText("burst")
	b.fill("Rules as YAML", "rules: [] # a draft")

	provider.SignInAs(person("renewed", "admin", 4))
	b.seesIn(".me", "renewed")
	expect(t, "Weir refused a token before its renewal", strings.Contains(s.Output(), "access denied"), false)

	provider.SignInAs(rig.Claims{"aud": "another"})
	b.sees("What you were editing is still here")
	provider.SignInAs(person("again", "admin", 3600))
	b.click("Sign in with your account")
	b.seesIn(".me", "again")
	b.click("Save")
	b.sees("Version 1 is in force")
	expect(t, "the text", ask(t, s, "GET", "rules?format=yaml", ""), "rules: [] # a draft")
}

func TestLongListsComeByPages(t *testing.T) {
	t.Parallel()
	s := weir(t)
	for i := range 120 {
		ask(t, s, "POST", "block", fmt.Sprintf(`{"ip": "10.0.%d.0/24"}`, i))
	}
	b := signedIn(t, s)
	b.click("Keys")
	b.sees("Blocked addresses · 120")
	b.click("Next")
	b.seesIn("tr", "10.0.119.0/24")
	b.fill("Find a blocked address", "10.0.7.200"+kb.Enter)
	b.sees("1 block found")
	b.click("Unblock 10.0.7.0/24")
	b.sees("No block covers that")
	b.click("Audit")
	b.click("Show more")
	b.seesIn("tr", "Block 10.0.0.0/24")
}
