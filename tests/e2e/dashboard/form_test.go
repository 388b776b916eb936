//go:build e2e

package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestTheFormSetsKeepsAndClearsEachField(t *testing.T) {
	t.Parallel()
	s := weir(t)
	b := signedIn(t, s)
	b.click("Rules")
	version := 0
	for i, c := range []struct {
		base, added string
		typed       []string // label, text, label, text
	}{
		{`"rate": "100/s"`, `"fair": ["team"], "cost": 3, "charge_on": [401, "5xx"], "queue": {"max_wait": "1s", "max_size": 5}`,
			[]string{"Share fairly among", "team", "Multiply the cost by", "3", "Charge only on", "401, 5xx", "Longest queue", "5", "Queue for up to", "1s"}},
		{`"rate": "100/s"`, `"key": ["ip/24/56"], "ban": {"for": "1h", "after": 5}, "adaptive": {"min": "10/s", "warm_up": "2min"}`,
			[]string{"Count per", "ip/24/56", "After refusals", "5", "Ban for", "1h", "Warm up over", "2min", "Adapt down to", "10/s"}},
		{`"algorithm": "concurrency", "limit": 100`, `"fair": ["team"], "queue": {"max_wait": "2s"}`, []string{"Share fairly among", "team", "Queue for up to", "2s"}},
		{`"algorithm": "fixed_window", "rate": "500/year", "key": ["user"]`, `"start": "signed_up"`, []string{"Windows count from", "signed_up"}},
	} {
		name := fmt.Sprint("rule-", i)
		base := fmt.Sprintf(`{"name": %q, %s`, name, c.base)
		edit := func(want string, change func()) {
			t.Helper()
			b.click("Edit " + name)
			until[bool](b, "the form", `(root) => root.querySelector("details")?.toggleAttribute("open", true)`)
			change()
			b.click("Save rule")
			until[bool](b, "the save", `(root) => root === document.body`)
			expectRule(t, s, name, want)
			version++
			b.seesIn("h1 + p", fmt.Sprintf("Version %d,", version))
		}
		ask(t, s, "PUT", "rules/"+name, base+"}")
		version++
		edit(base+", "+c.added+"}", func() {
			for at := len(c.typed) - 2; at >= 0; at -= 2 { // a field that needs another shows once that is filled
				b.fill(c.typed[at], c.typed[at+1])
			}
		})
		edit(base+", "+c.added+`, "hidden": true}`, func() { b.choose("Hide from callers", "yes") })
		edit(base+"}", func() {
			for at := 0; at < len(c.typed); at += 2 {
				b.fill(c.typed[at], kb.Backspace)
			}
			b.choose("Hide from callers", "no")
		})
	}
}

func TestTheFormEditsPatternsAndExceptions(t *testing.T) {
	t.Parallel()
	s := weir(t)
	b := signedIn(t, s)
	b.onPhone()
	b.click("Rules")
	b.click("Add rule")
	b.fill("Name", "search")
	b.fill("Rate", "0/s")
	b.clickIn(`[data-field="match"]`, "+ Add attribute")
	b.press("host" + kb.Tab + "*.shop.example")
	b.clickIn(`[data-field="unless"]`, "+ Add attribute")
	b.press("plan" + kb.Tab + "internal, staff-*")
	b.click("+ Add another exception")
	b.press("probe" + kb.Tab + "*")
	b.click("More options")
	b.fits("rule-form")
	b.click("Save rule")
	b.seesIn("tr", "unless plan: internal | staff-* or probe: *")
	const rule = `{"name": "search", "match": {"host": "*.shop.example"}, "rate": "0/s"`
	expectRule(t, s, "search", rule+`, "unless": [{"plan": ["internal", "staff-*"]}, {"probe": "*"}]}`)
	for attributes, want := range map[string]int{`"plan": "free"`: 429, `"plan": "staff-1"`: 200, `"probe": "a"`: 200} {
		expect(t, attributes, s.Check(`{"attributes": {"host": "a.shop.example", `+attributes+`}}`).Status, want)
	}

	b.click("Edit search")
	b.click("Remove from Unless")
	b.click("Save rule")
	b.seesIn("tr", "unless probe: *")
	b.click("Edit search")
	b.click("Remove from Unless")
	b.click("Save rule")
	b.sees("Version 3 is in force")
	expectRule(t, s, "search", rule+"}")
}

func TestABannedNetworkIsShownAndReleased(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", "rules: [{name: logins, key: [ip/24], algorithm: sliding_window, rate: 2/min, ban: {for: 10h}}]")
	admitted(s, mallory, 3)
	expect(t, "the reason", s.Check(mallory).Reason, "banned")
	b := signedIn(t, s)
	b.clickIn(`[aria-label="Most refused keys"]`, "ip=203.0.113.0/24")
	b.sees("Banned for another 10 h")
	b.fits("ban")
	b.click("Reset key and end ban…")
	b.click("Reset")
	b.sees("2 of 2 left")
	expect(t, "the next check", s.Check(mallory).Status, 200)
}

func TestWhatOnlyTrafficShowsIsAWarning(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", "rules: [{name: llm, key: [team], rate: 1000/s, unit: tokens}]")
	b := signedIn(t, s)
	admitted(s, `{"attributes": {"team": "a"}, "costs": {"token": 5}}`, 200)
	b.click("2 warnings")
	b.seesIn(`[aria-label="Warnings"]`, `a cost in "token"`)
	b.fits("warnings")
}

func TestAnEditThatRestartsAQuotaAsksFirst(t *testing.T) {
	t.Parallel()
	const rules = "rules:\n  - name: quota\n    key: [client]\n    algorithm: fixed_window\n    rate: 10/month\n"
	s := weir(t)
	ask(t, s, "PUT", "rules", rules)
	admitted(s, mallory, 4)
	left := func(rule string, want int64) {
		t.Helper()
		limit := s.Check(strings.Replace(mallory, "{", `{"peek": true, "cost": 0, `, 1)).Limits[0]
		expect(t, "the rule and what is left", fmt.Sprint(limit.Rule, limit.Remaining), fmt.Sprint(rule, want))
	}
	b := signedIn(t, s)
	b.click("Rules")
	b.click("Edit quota")
	b.fill("Name", "monthly"+kb.Enter)
	b.sees("Start these counters again?")
	b.fits("restarts")
	b.press(kb.Escape)
	b.sees("Nothing was saved")
	left("quota", 6)
	b.click("Save rule")
	b.click("Keep the counters")
	b.sees("Version 2 is in force")
	left("monthly", 6)

	b.click("Edit monthly")
	b.fill("Count per", "ip"+kb.Enter)
	b.click("Restart them")
	b.sees("Version 3 is in force")
	left("monthly", 10)

	b.click("History")
	b.click("v2 Edit quota")
	b.click("Roll back to this version…")
	b.click("Roll back")
	b.click("Restart them")
	b.sees("Version 4 is in force")
	left("monthly", 6)

	b.click("Rules")
	b.click("YAML")
	for _, text := range []string{strings.Replace(rules, "quota", "plan", 1), `rules: [{name: plan, key: [client], algorithm: fixed_window, rate: 10/month}]`} {
		ask(t, s, "PUT", "rules?restart=true", rules)
		until[bool](b, "the text", `(root, text) => root.querySelector("textarea").value === text`, rules)
		b.fill("Rules as YAML", text)
		b.seesIn(".findings", "quota")
		b.click("Save")
		b.click("Keep the counters")
		until[bool](b, "the save", `(root) => root.querySelector("textarea").value.includes("renamed_from") && root.querySelector("[title='Ctrl+S']").disabled`)
		left("plan", 6)
	}
}
