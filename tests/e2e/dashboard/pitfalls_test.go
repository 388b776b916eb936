//go:build e2e

package dashboard_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestADoubleClickOnResetResetsNoOtherKey(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", hourly)
	admitted(s, mallory, 5)
	b := signedIn(t, s)
	b.click("Keys")
	b.fill("client", "alice"+kb.Enter)
	b.sees("5 of 5 left")
	b.click("Reset key…")
	b.sees("This cannot be undone")
	evaluate[bool](b, `[1, 2].forEach(() => document.querySelector("dialog .primary").click())`) // both before any answer
	b.sees("client=alice is reset")
	b.fill("client", "mallory"+kb.Enter)
	b.seesIn(".outcome", "client=mallory")
	expect(t, "admitted after a look", admitted(s, mallory, 1), 0)
}

func TestTheOverviewSaysWhoIsRefused(t *testing.T) {
	t.Parallel()
	s, long := weir(t), strings.Repeat("long-name-", 12)
	ask(t, s, "PUT", "rules", fmt.Sprintf(`rules:
  - {name: trial, match: {client: "*"}, key: [client], rate: 0/s, mode: shadow}
  - {name: %s, match: {user: "*"}, key: [user], rate: 0/s}`, long))
	for i := range 16 { // they fill the ranking
		admitted(s, fmt.Sprintf(`{"attributes": {"client": "c%d"}}`, i), 2)
	}
	admitted(s, `{"attributes": {"user": "alice"}}`, 1)
	b := signedIn(t, s)
	b.seesIn(".feed", "user=alice")
	b.seesIn(`[aria-label="Most refused keys"]`, "trial · shadow")
	expect(t, "tables whose figures a long name pushes out of sight",
		evaluate[int](b, `[...document.querySelectorAll(".scroll")].filter((e) => e.scrollWidth > e.clientWidth).length`), 0)
	b.click(long)
	b.seesIn(".split-cell", "None among the top keys")
}

// A gateway makes an ETag weak when it compresses, which it does by the answer's type and size.
func TestAWeakenedETagIsNoConflict(t *testing.T) {
	t.Parallel()
	s := weir(t)
	gateway := behindGateway(t, s, func(r *http.Response) error {
		if tag := r.Header.Get("ETag"); tag != "" && strings.Contains(r.Header.Get("Content-Type"), "json") {
			r.Header.Set("ETag", "W/"+tag)
		}
		return nil
	})

	b := open(t, gateway+"/ui/#rules")
	b.fill("Key", adminKey+kb.Enter)
	b.click("YAML")
	b.showsText("burst")
	b.fill("Rules as YAML", "rules: []")
	b.sees("Valid, 0 rules")
	expect(t, "a conflict is shown", evaluate[bool](b, `document.body.innerText.includes("were saved while")`), false)
	b.click("Save")
	b.sees("Version 1 is in force")
}
