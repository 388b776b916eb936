//go:build e2e

package dashboard_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir-limiter/weir/tests/rig"
)

const (
	billingKey = "the-billing-key-0123456789"
	viewerKey  = "the-viewer-key-0123456789"
	plans      = `accounts: [api_key, tenant]
rules:
  - {name: pace, key: [tenant], rate: 5000/s}
  - name: quota
    key: [tenant]
    algorithm: fixed_window
    rate: 100/month
    usage: true
    overrides: [{match: {plan: pro}, rate: 1000/month}]
  - {name: prepaid, match: {paid: "*"}, key: [tenant], algorithm: fixed_window, rate: 0/month, unit: cents}
`
)

// selling is a service with plans, where acme is on pro.
func selling(t *testing.T) *rig.Service {
	t.Helper()
	s := weir(t, "--keys", "finance:billing:"+billingKey+",support:viewer:"+viewerKey)
	ask(t, s, "PUT", "rules", plans)
	ask(t, s, "PUT", "accounts/tenant/acme", `{"attributes": {"plan": "pro"}}`)
	return s
}

func spend(t *testing.T, s *rig.Service, tenant string, cost int) rig.Answer {
	t.Helper()
	a := s.Check(fmt.Sprintf(`{"attributes": {"tenant": %q}, "cost": %d}`, tenant, cost))
	expect(t, "the check of "+tenant, a.Status, 200)
	return a
}

func withKey(t *testing.T, address, key string) *browser {
	t.Helper()
	b := open(t, address)
	b.fill("Key", key+kb.Enter)
	return b
}

func (b *browser) pages() string {
	return evaluate[string](b, `[...document.querySelectorAll("nav a")].map((e) => e.innerText).join()`)
}

func TestBillingFindsEditsAndCreditsAnAccountOnAPhone(t *testing.T) {
	t.Parallel()
	s := selling(t)
	spend(t, s, "acme", 850)
	b := withKey(t, s.URL+"/ui/#rules", billingKey)
	b.onPhone()
	b.fill("Find an account", "plan=pro"+kb.Enter)
	expect(t, "the pages of billing", b.pages(), "Accounts,Usage")
	b.seesIn("tr", "plan: pro")
	b.fits("accounts")
	b.tabTo("acme")
	b.press(kb.Enter)
	b.seesIn(`[data-id="quota"]`, "150 of 1,000 left")
	b.seesIn(".usage", "850 of 1,000")

	b.tabTo("Edit account")
	b.press(kb.Enter)
	b.choose("Rule to give a limit for", "quota")
	b.click("Add limit")
	b.press("2000/day" + kb.Enter)
	b.seesIn(`[data-field="quota/rate"] .error`, "period")
	b.fits("account-form")
	b.fill("quota: rate", "2000/month"+kb.Enter)
	b.seesIn(`[data-id="quota"]`, "1,150 of 2,000 left")
	expect(t, "the limit of a check", spend(t, s, "acme", 1).Limits[1].Limit, 2000)

	b.seesIn(".usage", "851 of 2,000")

	b.tabTo("Credit in prepaid")
	b.press(kb.Enter)
	b.sees("Amount, in cents")
	b.press("12.50" + kb.Enter)
	b.seesIn(`[data-field="amount"] .error`, "whole number of cents")
	b.fits("credit")
	b.fill("Id", "order-7")
	b.fill("Amount, in cents", "1250"+kb.Enter)
	b.seesIn(`[data-id="prepaid"]`, "Credit: 1,250 cents")
	b.fits("account")
	b.click("Credit in prepaid")
	b.fill("Amount, in cents", "200"+kb.Enter)
	b.seesIn(`[data-id="prepaid"]`, "Credit: 1,450 cents")
	b.click("Credit in prepaid")
	b.click("Take back this id")
	b.seesIn(`[data-field="id"] .error`, "Enter the id")
	b.fits("credits")
	b.click("Take back 200 cents left of 200 cents, with no end")
	b.click("Take it back")
	b.seesIn(`[data-id="prepaid"]`, "Credit: 1,250 cents")
	b.click("Credit in prepaid")
	b.fill("Id", "order-7")
	b.click("Take back this id")
	b.sees("taken back, which removes 1,250 cents")

	b.click("Edit account")
	ask(t, s, "PUT", "accounts/tenant/acme", `{"attributes": {"plan": "theirs"}, "limits": {"quota": {"rate": "3000/month"}}}`)
	b.fill("Attributes: value", "mine"+kb.Enter)
	b.sees("They set attributes.plan to theirs, which your input replaces")
	b.fits("conflict")
	b.click("Save account")
	b.seesIn(".terms", "plan: mine · quota: 3000/month")
	b.click("Edit account")
	b.choose("Requests are", "Blocked")
	b.click("Save account")
	b.seesIn("h1", "blocked")
	expect(t, "a blocked account's check", s.Check(`{"attributes": {"tenant": "acme"}}`).Status, 403)

	b.click("Edit account")
	b.click("Delete…")
	b.click("Delete account")
	b.sees("has no account")
	b.seesIn(`[data-id="quota"]`, "0 of 100 left")
	expect(t, "billing asked for what it may not read", strings.Contains(s.Output(), "access denied"), false)
}

func TestACreditCountsOnceThoughItsAnswerIsLost(t *testing.T) {
	t.Parallel()
	s := selling(t)
	var sent atomic.Int32
	address := behindGateway(t, s, func(r *http.Response) error {
		if strings.HasSuffix(r.Request.URL.Path, "/credits") && sent.Add(1) <= 2 {
			return http.ErrHandlerTimeout
		}
		return nil
	})
	b := withKey(t, address+"/ui/#accounts?tenant=acme", billingKey)
	b.click("Credit in quota")
	b.fill("Amount, in requests", "50")
	evaluate[bool](b, `[1, 2].forEach(() => document.querySelector("dialog .primary").click())`) // both before any answer
	b.sees("it counts once")
	expect(t, "calls of a double click", sent.Load(), 1)
	b.click("Give credit")
	rig.Eventually(t, "the second try", func() bool { return sent.Load() == 2 })
	b.sees("it counts once")
	b.click("Close")
	b.click("Credit in quota")
	b.sees("Your last try got no clear answer")
	b.click("Give credit")
	b.sees("had been given already")
	b.seesIn(`[data-id="quota"]`, "Credit: 50")

	b.click("Credit in quota")
	b.fill("Amount, in requests", "50"+kb.Enter)
	b.seesIn(`[data-id="quota"]`, "Credit: 100")
	expect(t, "what is left", spend(t, s, "acme", 1).Limits[1].Remaining, 1099)
}

func TestUsageListsWhoIsNearAQuotaAndDownloadsAMonth(t *testing.T) {
	t.Parallel()
	const markup = `=<img src=x id=made>/../a&b#c`
	s := selling(t)
	for i := range 1200 { // more than a page of the API
		spend(t, s, fmt.Sprint("small-", i), 1)
	}
	spend(t, s, "acme", 810)
	spend(t, s, markup, 99)
	ask(t, s, "PUT", "accounts/tenant?value="+url.QueryEscape(markup), fmt.Sprintf(`{"attributes": {"note": %q}}`, markup))
	b := withKey(t, s.URL+"/ui/#usage", viewerKey)
	b.sees("The highest 200 of 1,202")
	b.fits("usage-wide")
	b.onPhone()
	b.choose("Show", "At 80% or more")
	b.sees("2 in all")
	b.seesIn("tbody tr:first-child", "99%")
	b.seesIn("tbody tr:last-child", "810 of 1,000")
	b.fits("usage")

	b.choose("Show", "Everyone")
	b.choose("Windows", "Ending in "+time.Now().UTC().Format("January 2006"))
	name, file := b.download("Download CSV")
	expect(t, "the file's name", name, "usage-quota-"+time.Now().UTC().Format("2006-01")+".csv")
	expect(t, "its lines", strings.Count(file, "\n"), 1203)
	expect(t, "it has the formula as text", strings.Contains(file, "quota,'"+markup+","), true)

	b.click("tenant=" + markup)
	b.seesIn("h1", markup)
	b.seesIn(".terms", "note: "+markup)
	b.seesIn(".usage", "99 of 100")
	expect(t, "elements made from text", evaluate[int](b, `document.querySelectorAll("#made").length`), 0)
	expect(t, "a viewer's buttons", evaluate[int](b, `document.querySelectorAll("main button").length`), 0)
}

func TestASecretAccountStaysOutOfThePageAndItsAddress(t *testing.T) {
	t.Parallel()
	const secret = "sk-live-4f9a"
	s := selling(t)
	spend(t, s, "acme", 7)
	b := withKey(t, s.URL+"/ui/", billingKey)
	b.choose("Accounts of", "api_key")
	b.click("Add account")
	b.fill("api_key", secret)
	b.click("+ Add attribute")
	b.press("tenant" + kb.Tab + "acme" + kb.Enter)
	b.seesIn("h1", "sha256:")
	b.seesIn(`[data-id="quota"]`, "993 of 1,000 left")
	b.seesIn(".usage", "7 of 1,000")
	expect(t, "the secret is shown", strings.Contains(evaluate[string](b, "location.href + document.body.innerHTML"), secret), false)

	b.reload()
	b.fill("api_key", "another"+kb.Enter)
	b.sees("not the value of this account")
	b.fill("api_key", secret+kb.Enter)
	b.seesIn(`[data-id="quota"]`, "993 of 1,000 left")
}

func TestUsageAppearsOnceARuleKeepsIt(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", "rules: [{name: quota, key: [user], algorithm: fixed_window, rate: 10/month}]")
	b := signedIn(t, s)
	expect(t, "the pages", b.pages(), "Overview,Rules,Keys,History,Audit")
	b.click("Rules")
	b.click("Edit quota")
	b.choose("Mode", "meter")
	b.click("More options")
	b.choose("Keep usage", "yes")
	b.fill("Notify at", "80%, 100%"+kb.Enter)
	b.sees("Version 2 is in force")
	const rule = `{"name":"quota","key":["user"],"algorithm":"fixed_window","rate":"10/month","mode":"meter"`
	expectRule(t, s, "quota", rule+`,"usage":{"notify":["80%","100%"]}}`)
	expect(t, "admitted by the meter", admitted(s, `{"attributes": {"user": "ann"}}`, 13), 13)

	b.click("Usage")
	b.seesIn("tr", "3 over")
	b.click("user=ann")
	b.seesIn("tr", "so far")
	b.press(kb.Escape)
	b.click("Keys")
	b.fill("user", "ann"+kb.Enter)
	b.sees("13 used")
	b.click("Credit…")
	b.fill("Amount, in requests", "5"+kb.Enter)
	b.seesIn(".outcome", "Credit: 5")

	b.click("Rules")
	b.click("Edit quota")
	b.fill("Notify at", kb.Backspace+kb.Enter)
	b.sees("Version 3 is in force")
	expectRule(t, s, "quota", rule+`,"usage":true}`)
	b.click("Edit quota")
	b.choose("Keep usage", "no")
	b.click("Save rule")
	b.sees("Version 4 is in force")
	expectRule(t, s, "quota", rule+"}")
}

func TestAResetAsksAndWhatWasUsedBeforeIsLabelled(t *testing.T) {
	t.Parallel()
	s := selling(t)
	spend(t, s, "acme", 500)
	b := signedIn(t, s)
	b.click("Keys")
	b.choose("Rule", "quota")
	b.fill("tenant", "acme"+kb.Enter)
	b.click("Reset key…")
	b.sees("gets all of its 1,000 back, under the rate 1000/month")
	expect(t, "left while it asks", spend(t, s, "acme", 1).Limits[1].Remaining, 499)
	b.fill("Note", "ticket 12"+kb.Enter)
	b.sees("501 used, all of it before a reset")
	expect(t, "the note is in the audit trail", strings.Contains(ask(t, s, "GET", "audit", ""), "ticket 12"), true)
	spend(t, s, "acme", 100)
	b.navigate(s.URL + "/ui/#accounts?tenant=acme")
	b.seesIn(`[data-id="quota"]`, "601 used, 501 of it before a reset")
	b.seesIn(".usage", "with use before a reset")
	b.seesIn(".share", "10%")
}

func TestAnAccountThatCannotBeReadIsNotLoading(t *testing.T) {
	t.Parallel()
	var works atomic.Bool
	address := behindGateway(t, selling(t), func(r *http.Response) error {
		if strings.HasSuffix(r.Request.URL.Path, "/accounts/tenant") && !works.Load() {
			return http.ErrHandlerTimeout
		}
		return nil
	})
	b := withKey(t, address+"/ui/#accounts?tenant=acme", billingKey)
	b.sees("The account could not be read")
	expect(t, "it says that it loads", evaluate[bool](b, `document.body.innerText.includes("Loading")`), false)
	works.Store(true)
	b.find("body", "Edit account")
}
