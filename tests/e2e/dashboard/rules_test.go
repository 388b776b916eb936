//go:build e2e

package dashboard_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestWhatIsWideOrLossyAsksFirst(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", `# Ours.
rules:
  - &base {name: base, rate: 9/s} # Agreed.
  - {<<: *base, name: queued, queue: {max_wait: 1s}, overrides: [{match: {plan: pro}, rate: 20/s, burst: 50}, {match: {plan: trial}, burst: 2}]}
  - {name: leased, rate: 900/s, lease: true}
  - {name: monthly, algorithm: fixed_window, rate: 9/month, timezone: Europe/Paris, anchor_day: 3}
`)
	b := signedIn(t, s)
	b.click("Rules")
	b.clickIn(`[data-id="base"]`, "Off")
	b.sees("Version 2 is in force")
	text := ask(t, s, "GET", "rules?format=yaml", "")
	expect(t, "comments in "+text, strings.Count(text, "# Ours.")+strings.Count(text, "# Agreed."), 2)

	b.click("Edit queued")
	b.choose("Algorithm", "sliding window")
	b.click("Save rule")
	b.seesIn(".findings", "queue: {max_wait: 1s}")
	b.seesIn(".findings", "a part of overrides")
	b.fits("lossy")
	b.click("Remove them and save")
	b.sees("Version 3 is in force")
	expectRule(t, s, "queued", `{"name": "queued", "algorithm": "sliding_window", "rate": "9/s", "overrides": [{"match": {"plan": "pro"}, "rate": "20/s"}]}`)

	b.clickIn(`[data-id="leased"]`, "Shadow")
	b.click("Remove the lease")
	b.sees("Version 4 is in force")
	expectRule(t, s, "leased", `{"name": "leased", "rate": "900/s", "mode": "shadow"}`)

	b.click("Edit monthly")
	b.choose("Algorithm", "token bucket")
	b.fill("Rate", "9/s"+kb.Enter)
	b.click("Remove them and save")
	b.click("Restart them")
	b.sees("Version 5 is in force")
	expectRule(t, s, "monthly", `{"name": "monthly", "algorithm": "token_bucket", "rate": "9/s"}`)

	b.click("Add rule")
	b.choose("Action", "block")
	b.fill("Name", "all"+kb.Enter)
	b.sees("The rule all blocks every request")
	b.click("Cancel")
	b.sees("Nothing was saved")
	b.choose("Action", "limit")
	b.fill("Rate", "0/s"+kb.Enter)
	b.sees("The rule all has a limit of 0, so it refuses every request")
	expect(t, "a check", s.Check(mallory).Status, 200)
}

func TestEscapeAndBackAskBeforeTheyDiscardAForm(t *testing.T) {
	inBothBrowsers(t, func(t *testing.T, start func(*testing.T) driver) {
		b := openIn(t, start, weir(t).URL+"/ui/").signIn()
		b.click("Rules")
		b.click("Add rule")
		b.press(kb.Escape) // it is empty
		b.click("Add rule")
		b.fill("Name", "typed")
		escape, back := func() { b.press(kb.Escape) }, func() { evaluate[bool](b, "history.back()") }
		for _, leave := range []func(){escape, escape, back, back} {
			leave()
			b.sees("Discard what you entered?")
			escape()
			until[bool](b, "the form", `(root) => root.querySelector("[name=name]").value === "typed" && location.hash === "#rules"`)
		}
		back()
		b.click("Discard it")
		b.sees("Requests per second")
	})
}

func TestTryAnswersAsACheckDoes(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", "rules: [{name: calls, rate: 1000/s}, {name: llm, rate: 100/s, unit: tokens}]")
	b := signedIn(t, s)
	b.click("Rules")
	b.fill("Cost", "500"+kb.Enter)
	b.seesIn(".outcome", "Allowed")
	expect(t, "the check", s.Check(`{"cost": 500}`).Allowed, true)
	b.fill("Cost in tokens", "500"+kb.Enter)
	b.sees("Refused by llm")
	expect(t, "the check", s.Check(`{"cost": 500, "costs": {"tokens": 500}}`).Rule, "llm")
}

func TestARuleIsFoundAmongHundredsAndInTheHistory(t *testing.T) {
	t.Parallel()
	s, text := weir(t), "rules:\n"
	for i := range 300 {
		text += fmt.Sprintf("  - {name: api-%d, match: {job: j%[1]d}, key: [user], rate: 1/s}\n", i)
	}
	text += "  - {name: api, algorithm: sliding_window, rate: 5/s}\n"
	ask(t, s, "PUT", "rules", text)
	ask(t, s, "PUT", "rules", strings.Replace(text, "j217}", "moved}", 1))
	ask(t, s, "PATCH", "rules/api-3", "mode: off")
	b := signedIn(t, s)
	b.click("Rules")
	b.fill("Filter the rules", "api")
	b.seesIn("tbody tr:first-child", "5/s")
	b.click("Show more")
	b.click("Show more")
	b.sees("api-299")
	b.fill("Filter the rules", "sliding window shared by all")
	b.seesIn("h2", "1 rule")

	b.click("History")
	b.fill("Filter the versions by rule", "api-217")
	b.seesIn("h2", "2 versions")
	b.click("v2 Changed api-217")
	b.sees("It changed api-217.")
	b.fits("history")
}

func TestADraftIsMergedOrKept(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", hourly)
	b := signedIn(t, s)
	b.click("Rules")
	b.click("YAML")
	b.showsText("5/h")
	draft := strings.Replace(hourly, "5/h", "6/h", 1)
	b.fill("Rules as YAML", draft)
	b.click("Add rule")
	b.fill("Name", "added")
	b.fill("Rate", "1/s"+kb.Enter)
	b.sees("Version 2 is in force")

	b.click("Sign out")
	b.sees("will be lost")
	b.click("Cancel")
	b.click("Merge that into my draft")
	b.showsText("added")
	b.click("Save")
	b.sees("Version 3 is in force")
	expect(t, "the text", ask(t, s, "GET", "rules?format=yaml", ""), draft+"  - name: added\n    rate: 1/s\n")

	b.fill("Rules as YAML", strings.Replace(hourly, "5/h", "7/h", 1))
	ask(t, s, "PATCH", "rules/api", "rate: 8/h")
	b.click("Merge that into my draft")
	b.showsText("<<<<<<< your draft\n    rate: 7/h # for now\n=======\n    rate: 8/h # for now\n>>>>>>>")
	b.seesIn(".faults", "not valid YAML")
	b.click("Sign out")
	b.click("Discard it and sign out")
	b.sees("Your name")

	// Each word is a line, and one with a dash starts a rule.
	for _, c := range [][4]string{
		{"-a x -b x -c x", "-a y -b x -c y", "-a x -b z -c x", "-a y -b z -c y"},
		{"-a x", "-a x -b y", "-a x z", "-a x z -b y"},
		{"-a x", "-a x -b y", "-a x -c z", "-a x -b y -c z"},
		{"-a x -b x", "-a y -b x", "-a y -b x", "-a y -b x"},
		{"-a x", "-a x -b y", "-a x -b y", "-a x -b y"},
		{"-a x -b y", "-b y", "-a x -b y -c z", "-b y -c z"},
		{"-a x -b y", "-a x", "-a x -b y z", "-a x < = -b y z >"},
	} {
		lines := strings.NewReplacer(" ", "\n", "-", "- ", "<", "<<<<<<< your draft", "=", "=======", ">", ">>>>>>> saved meanwhile")
		texts, _ := json.Marshal([]string{lines.Replace(c[0]), lines.Replace(c[1]), lines.Replace(c[2])})
		expect(t, fmt.Sprintf("the merge of %q", c[:3]), evaluate[string](b, fmt.Sprintf(`import("./js/merge.js").then(({ merge }) => merge(...%s).text)`, texts)), lines.Replace(c[3]+" "))
	}
}

func TestTheFormSetsAndTriesAnEnvoyRule(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", "rules: [{name: team, descriptor: [team], rate: 9/s}, {name: job, rate: 0/s}]")
	b := signedIn(t, s)
	b.click("Rules")
	b.click("Edit job")
	b.click("More options")
	b.fill("Envoy descriptor's keys", "team, job")
	b.fill("Replaces the rules", "team"+kb.Enter)
	b.seesIn("tr", "descriptor (team, job)")
	expectRule(t, s, "job", `{"name": "job", "rate": "0/s", "descriptor": ["team", "job"], "replaces": ["team"]}`)

	b.fill("Attributes: attribute", "team"+kb.Tab+"a")
	b.click("+ Add attribute")
	b.press("job" + kb.Tab + "b" + kb.Enter)
	b.sees("No rule applies")
	b.fill("Envoy's descriptors", "team, job"+kb.Enter)
	b.sees("Refused by job")
}
