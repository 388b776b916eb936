//go:build e2e

package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir-limiter/weir/tests/rig"
)

const closed = "rules: [{name: closed, key: [ip], rate: 0/s}, {name: other, match: {job: x}, rate: 1/s}]"

func refuse(s *rig.Service, ip string) { s.Check(fmt.Sprintf(`{"attributes": {"ip": %q}}`, ip)) }

func TestNoRowMovesUnderThePointerOrTheFocus(t *testing.T) { inBothBrowsers(t, aimDuringFloods) }

func aimDuringFloods(t *testing.T, start func(*testing.T) driver) {
	s, floods := weir(t), 0
	ask(t, s, "PUT", "rules", closed)
	b := openIn(t, start, s.URL+"/ui/").signIn()
	// flood would put three new addresses above all others, in the feed and in the rankings.
	flood := func() {
		for range 3 {
			floods++
			for range floods {
				refuse(s, fmt.Sprint("198.51.100.", floods))
			}
		}
		b.seesIn(".feed", fmt.Sprint("198.51.100.", floods))
	}
	flood()
	at := b.find(".feed", "Block 198.51.100.2")
	rig.Must(t, b.driver.hover(at))
	flood()
	b.clickAt(at)
	b.sees("Block 198.51.100.2?")
	b.press(kb.Escape)

	rig.Must(t, b.driver.hover(point{1, 1}))
	b.tabTo("Block 198.51.100.1")
	const place = "document.activeElement.ariaLabel + document.activeElement.getBoundingClientRect().y"
	before := evaluate[string](b, place)
	flood()
	expect(t, "the focus and its place", evaluate[string](b, place), before)

	b.click("Live")
	b.seesIn(".feed tbody tr:first-child", fmt.Sprint("198.51.100.", floods)) // let go, the list is in order again
}

func TestEverythingIsDoneByKeyboard(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", closed)
	ask(t, s, "POST", "block", `{"ip": "192.0.2.1"}`)
	refuse(s, "203.0.113.9")
	b := open(t, s.URL+"/ui/")
	b.sees("Your name")
	b.press(adminKey + kb.Enter)
	use := func(label, then string) {
		t.Helper()
		b.find("body", label)
		b.tabTo(label)
		b.press(kb.Enter)
		b.sees(then)
	}
	focusIsIn := func(selector string) {
		t.Helper()
		until[bool](b, "the focus in", `(_, selector) => !document.querySelector("dialog") && !!document.activeElement.closest(selector)`, selector)
	}
	b.find("body", "Block 203.0.113.9")
	b.tabTo("Skip to the refusals")
	b.press(kb.Enter + kb.Enter)
	b.sees("Block 203.0.113.9?")
	use("Block", "203.0.113.9 is blocked")
	focusIsIn(".feed")

	b.press("3")
	use("Unblock 192.0.2.1", "has ended")
	b.press(kb.Enter) // still on the row that has gone, and not on the next
	expect(t, "the other address", s.Check(mallory).Status, 403)
	use("Unblock 203.0.113.9", "No address is blocked")
	focusIsIn(".card")

	b.press("2")
	use("Shadow", "closed is set to shadow")
	expect(t, "the focus", b.focused(), "Shadow")
	for _, name := range []string{"closed", "other"} {
		use("Edit "+name, "Applies when")
		use("Delete…", "The history can bring it back")
		expect(t, "the focus in a question", b.focused(), "Cancel")
		use("Delete rule", name+" is deleted")
		focusIsIn(".rule-list")
	}

	use("Add rule", "Applies when")
	evaluate[bool](b, "history.back()")
	b.sees("Look up a key")
	focusIsIn("main")
}

func TestEverythingIsDoneOnAPhone(t *testing.T) {
	t.Parallel()
	const client, address = "2001:db8:85a3:8d3:1319:8a2e:370:7348", "2001:db8:85a3:8d3::/64"
	s, long := weir(t), strings.Repeat("long-name-", 8)
	ask(t, s, "PUT", "rules", fmt.Sprintf(`rules:
  - {name: %s, match: {path: "/api/v1/%[1]s/*"}, key: [tenant, user], algorithm: sliding_window, rate: 1000000/day, ban: {for: 1h}}
  - {name: login, key: [ip], algorithm: fixed_window, rate: 1/h, usage: true}`, long))
	ask(t, s, "POST", "override", fmt.Sprintf(`{"rule": %q, "match": {"tenant": %[1]q}, "rate": "2000000/day", "for": "1h"}`, long))
	for range 3 {
		refuse(s, client)
	}
	b := open(t, s.URL+"/ui/")
	b.onPhone()
	b.signIn()
	inSight := func(selector string) {
		t.Helper()
		until[bool](b, "the top of this to be in sight:", `(root, selector) => {
			const box = root.querySelector(selector)?.getBoundingClientRect();
			return box?.top >= 0 && box.top < innerHeight - 40;
		}`, selector)
	}
	b.seesIn(".feed", address)
	b.fits("phone-overview")
	b.find("body", "Block "+address)
	b.fits("phone-refusals")
	b.click("Block " + address)
	b.fits("phone-block")
	b.click("Block")
	b.sees("is blocked")

	b.press("3")
	b.sees("Look up a key")
	expect(t, "how far a new page is scrolled", evaluate[float64](b, "scrollY"), 0)
	b.choose("Rule", "login")
	b.fill("ip", client+kb.Enter)
	inSight(".outcome")
	b.fits("phone-key")
	b.find("body", "Unblock "+address)
	b.seesIn("tr", "2000000/day")
	b.fits("phone-keys")

	b.click("Rules")
	b.clickIn(`[data-id="login"]`, "Meter")
	b.sees("Version 2 is in force")
	b.fits("phone-rules")
	b.click("Try it")
	inSight(".outcome")
	b.click("YAML")
	b.showsText("meter")
	b.fits("phone-yaml")
	expect(t, "a toast is in the window's lower half", evaluate[bool](b, `import("./js/action.js").then(({ toast, toasts }) =>
		(toast("good", "Saved."), toasts.lastChild.getBoundingClientRect().top > innerHeight / 2))`), false)

	b.click("History")
	b.click("v1 Changed default, login, " + long)
	b.seesIn("ins", long)
	inSight(".diff")
	b.fits("phone-history")
	b.click("Audit")
	b.seesIn("tr", "Block "+address)
	b.fits("phone-audit")
}
