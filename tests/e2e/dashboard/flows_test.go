//go:build e2e

package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir-limiter/weir/tests/rig"
)

const (
	hourly = `# Agreed with sales.
rules:
  - name: api
    key: [client]
    algorithm: sliding_window
    rate: 5/h # for now
    overrides:
      - {match: {plan: pro}, rate: 50/h}
`
	mallory = `{"attributes": {"client": "mallory", "ip": "203.0.113.9"}}`
)

func admitted(s *rig.Service, check string, times int) (n int) {
	for range times {
		if s.Check(check).Allowed {
			n++
		}
	}
	return n
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestAnOperatorHandlesAFlood(t *testing.T) { inBothBrowsers(t, handleAFlood) }

func handleAFlood(t *testing.T, start func(*testing.T) driver) {
	s := weir(t, "--store", rig.Redis(t).URL, "--store-timeout", "5s")
	ask(t, s, "PUT", "rules", hourly)
	b := openIn(t, start, s.URL+"/ui")
	b.fill("Key", apiKey+kb.Enter)
	b.sees("An API key does not open the dashboard")
	b.fill("Your name", "night shift")
	b.fill("Key", adminKey+kb.Enter)
	b.sees("No checks in this period")

	expect(t, "admitted of the flood", admitted(s, mallory, 40), 5)
	b.seesIn(`[data-id="Refused"]`, "35 in 24 hours")
	b.seesIn("tr", "203.0.113.9")
	b.seesIn(".legend", "Refused")

	b.clickIn(`[aria-label="Most refused keys"]`, "client=mallory")
	b.sees("0 of 5 left")
	b.click("Reset key…")
	b.click("Reset")
	b.sees("5 of 5 left")
	expect(t, "admitted after the reset", admitted(s, mallory, 10), 5)
	b.press(kb.Escape)

	b.click("Rules")
	b.click("Edit api")
	b.fill("Rate", "8 an hour"+kb.Enter)
	b.seesIn(`[data-field="rate"] .error`, "has no period")
	b.fill("Rate", "8/h"+kb.Enter)
	b.sees("Version 2 is in force")
	expect(t, "the text", ask(t, s, "GET", "rules?format=yaml", ""), strings.Replace(hourly, "5/h", "8/h", 1))
	expect(t, "admitted after the edit", admitted(s, mallory, 10), 3)

	b.click("Shadow")
	b.sees("Version 3 is in force")
	expect(t, "a shadow would refuse", s.Check(mallory).Limits[0].WouldRefuse, true)
	b.click("Off")
	b.sees("Version 4 is in force")
	expect(t, "limits once it is off", len(s.Check(mallory).Limits), 0)

	b.click("History")
	b.seesIn(".versions", "night shift")
	b.click("v2 Edit api")
	b.seesIn("ins", "rate: 8/h")
	b.click("Roll back to this version…")
	b.seesIn("del", "mode:")
	b.click("Roll back")
	b.sees("Version 5 is in force")
	expect(t, "admitted after the rollback", admitted(s, mallory, 3), 0)

	b.click("Keys")
	b.fill("client", "mallory"+kb.Enter)
	b.sees("0 of 8 left")
	b.click("Give an override…")
	b.fill("Rate", "10/h"+kb.Enter)
	b.seesIn("tr", "client: mallory")
	expect(t, "admitted under the override", admitted(s, mallory, 5), 2)
	b.sees("of 10 left")
	b.click("End the override for client: mallory")
	b.sees("The limit in force depends on plan")
	b.sees("None in force")
	expect(t, "the limit after it", s.Check(mallory).Limits[0].Limit, 8)
	b.fill("Addresses to block", "203.0.113.0/24"+kb.Enter)
	b.sees("is blocked")
	expect(t, "a blocked address", s.Check(mallory).Status, 403)
	b.click("Unblock 203.0.113.0/24")
	b.sees("No address is blocked")
	expect(t, "an unblocked address", s.Check(mallory).Status, 429)

	b.click("Audit")
	b.seesIn("tr", "Reset api for client=mallory")
	b.seesIn("tr", "says “night shift”")

	b.click("Sign out")
	b.sees("Your name")
	expect(t, "the stored key", evaluate[string](b, `sessionStorage.getItem("weir.pass")`), "null")
}

func TestTheTotalsAreTheWholeFleets(t *testing.T) {
	t.Parallel()
	store := []string{"--store", rig.Redis(t).URL, "--store-timeout", "5s"}
	fleet := []*rig.Service{weir(t, store...), weir(t, store...), weir(t, store...)}
	ask(t, fleet[0], "PUT", "rules", "rules: [{name: api, key: [client], rate: 1/s, burst: 50}]")
	b, allowed := signedIn(t, fleet[0]), 0
	for _, s := range fleet {
		allowed += admitted(s, mallory, 300)
	}
	b.seesIn(`[data-id="Allowed"]`, fmt.Sprintf("\n%d in 24 hours", allowed))
	b.seesIn(`[data-id="Refused"]`, fmt.Sprintf("\n%d in 24 hours", 900-allowed))
	b.seesIn(`[data-id="Instances"] strong`, "3")

	b.click("Block 203.0.113.9")
	b.click("Block")
	b.sees("is blocked")
	expect(t, "a blocked address", fleet[0].Check(mallory).Status, 403)

	until[bool](b, "the block's refusal", `(root) => [...root.querySelectorAll(".refusals tr")].find((row) => row.innerText.includes("blocked-addresses")).querySelector(".link").click() ?? true`)
	b.sees("203.0.113.9 is blocked.")
	b.click("Unblock 203.0.113.9")
	b.sees("203.0.113.9 is no longer blocked")
}

func TestRulesAreAddedTriedAndEditedAsYAML(t *testing.T) { inBothBrowsers(t, addTryAndEdit) }

func addTryAndEdit(t *testing.T, start func(*testing.T) driver) {
	s := weir(t)
	b := openIn(t, start, s.URL+"/ui/").signIn()
	b.press("2")
	b.click("Add rule")
	b.fill("Name", "default")
	b.fill("Rate", "1/s"+kb.Enter)
	b.sees("exists already")
	b.fill("Name", "login")
	b.click("+ Add attribute")
	b.press("path" + kb.Tab + "login" + kb.Enter)
	b.seesIn(`[data-field="match"] .error`, "does not start with /")
	b.fill("Applies when: value", "/login, /signin"+kb.Enter)
	b.sees("Version 1 is in force")
	expect(t, "the rule", ask(t, s, "GET", "rules/login?format=yaml", ""), "name: login\nmatch:\n  path: [/login, /signin]\nrate: 1/s\n")

	b.fill("Attributes: attribute", "path"+kb.Tab+"/signin")
	b.fill("Cost", "2"+kb.Enter)
	b.sees("Refused by login")

	b.click("YAML")
	b.showsText("/signin")
	b.fill("Rules as YAML", "rules:\n- {name: all, rat: 3/s}")
	b.seesIn(".faults", "Line 2: ")
	b.seesIn(".faults", "did you mean rate?")
	b.fill("Rules as YAML", "rules:\n- {name: all, rate: 3/s}")
	b.sees("Valid, 1 rule")
	b.click("Save")
	b.sees("Version 2 is in force")
	expect(t, "the limit", s.Check("{}").Limits[0].Limit, 3)

	b.click("List")
	b.click("Edit all")
	b.click("Delete…")
	b.click("Delete rule")
	b.sees("Every request is allowed until you add one")
}

func TestAnotherEditorIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", hourly)
	b := signedIn(t, s)
	b.click("Rules")
	b.click("Edit api")
	ask(t, s, "PUT", "rules/other", "rate: 1/s")
	b.fill("Rate", "6/h"+kb.Enter)
	b.sees("Version 3 is in force") // the other edit was of another rule

	b.click("Edit api")
	ask(t, s, "PATCH", "rules/api", "rate: 7/h")
	b.fill("Rate", "9/h"+kb.Enter)
	b.sees("They set rate to 7/h, which your input replaces")
	b.press(kb.Escape)
	b.click("Discard it")

	b.click("YAML")
	b.showsText("7/h")
	b.fill("Rules as YAML", "rules: []")
	ask(t, s, "PATCH", "rules/other", "rate: 2/s")
	b.sees("were saved while you were editing")
	b.click("Save")
	b.sees("nothing was saved")
	expect(t, "the text", ask(t, s, "GET", "rules?format=yaml", ""), strings.Replace(hourly, "5/h", "7/h", 1)+"  - name: other\n    rate: 2/s\n")
	b.click("Discard")
	b.click("Cancel")
	b.showsText("rules: []")
	b.click("Discard")
	b.click("Discard draft")
	b.showsText("2/s")

	b.click("List")
	b.click("Edit other")
	ask(t, s, "PATCH", "rules/other", "{burst: 4, match: {plan: free}}")
	b.fill("Rate", "3/s"+kb.Enter)
	b.sees("They set burst to 4.")
	b.click("Save rule")
	b.sees("other is saved")
	expectRule(t, s, "other", `{"name": "other", "rate": "3/s", "burst": 4, "match": {"plan": "free"}}`)
}

func TestMarkupStaysTextAndSecretsStayHidden(t *testing.T) {
	t.Parallel()
	const markup, secret = `<img src=x onerror=document.title=1><b id=made>`, "sk-live-4f9a"
	s := weir(t)
	ask(t, s, "PUT", "rules?note="+url.QueryEscape(markup)+"&author="+url.QueryEscape(markup),
		fmt.Sprintf("rules:\n- {name: closed, key: [client, api_key], rate: 0/s, unless: {plan: %q}, response: {message: %[1]q}}", markup))
	admitted(s, fmt.Sprintf(`{"attributes": {"client": %q, "ip": %[1]q, "api_key": %q}}`, markup, secret), 3)
	b := signedIn(t, s)
	shows := func(selector string) {
		t.Helper()
		b.seesIn(selector, markup)
		expect(t, "elements made from text", evaluate[int](b, `document.querySelectorAll("#made, img[src=x]").length`), 0)
		expect(t, "the secret is in the page", strings.Contains(evaluate[string](b, "document.body.innerHTML"), secret), false)
	}
	shows(".ranking")
	shows(".feed")
	b.seesIn(".ranking", "api_key=sha256:")
	b.click("Rules")
	shows("tr")
	b.click("Try it")
	shows(".outcome")
	b.click("History")
	shows(".versions")
	shows(".diff")
	b.click("Audit")
	shows(".audit")
}

func TestAPageOfAnotherOriginCannotUseTheAdminAPI(t *testing.T) {
	t.Parallel()
	s := weir(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html><p>elsewhere") }))
	defer other.Close()
	b := signedIn(t, s)
	attempt := func(options string) string {
		return evaluate[string](b, fmt.Sprintf(`fetch(%q, {method: "POST", body: '{"ip": "203.0.113.9"}', credentials: "include", %s})
			.then((response) => response.type, () => "refused")`, s.URL+"/v1/admin/block", options))
	}
	withKey := fmt.Sprintf(`headers: {"X-Weir-Key": %q}`, adminKey)
	b.navigate(other.URL)
	expect(t, "with the key", attempt(withKey), "refused")
	expect(t, "sent blind", attempt(`mode: "no-cors"`), "opaque")
	expect(t, "the check after both", s.Check(mallory).Status, 200)

	b.navigate(s.URL + "/ui/")
	expect(t, "from the dashboard's origin", attempt(withKey), "basic")
	expect(t, "the check after that", s.Check(mallory).Status, 403)
}

func TestItWorksUnderAGatewaysPrefixAndSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	file, redis := filepath.Join(t.TempDir(), "rules.yaml"), rig.Redis(t)
	write := func(text string) { rig.WriteFile(t, file, text) }
	write(hourly)
	s := weir(t, "--rules", file, "--store", redis.URL)
	target, _ := url.Parse(s.URL)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	gateway := httptest.NewServer(http.StripPrefix("/stage", proxy))
	t.Cleanup(gateway.Close)

	b := open(t, gateway.URL+"/stage/ui")
	b.fill("Key", adminKey+kb.Enter)
	b.click("Rules")
	b.sees("The file " + file + " owns the rules")
	expect(t, "controls that edit", evaluate[int](b, `document.querySelectorAll("tr button:enabled").length`), 0)

	write("rules:\n  - {name: api, rate: fast}\n")
	b.seesIn(".notice", "rules.yaml:2: rule api")
	redis.Kill()
	b.sees("The store is not answering")
	s.Kill()
	b.sees("Not connected")
	write(hourly)
	redis.Restart()
	s.Restart()
	b.sees("Healthy")
}
