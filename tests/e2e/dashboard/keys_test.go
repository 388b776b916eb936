//go:build e2e

package dashboard_test

import (
	"testing"

	"github.com/chromedp/chromedp/kb"
)

func TestAnOverrideAndAResetMeetTheKeyThatWasMeant(t *testing.T) {
	t.Parallel()
	s := weir(t)
	ask(t, s, "PUT", "rules", "rules: [{name: api, key: [client], rate: 1/day, burst: 5}]")
	limit := func(client string) int64 {
		return s.Check(`{"attributes": {"client": "` + client + `"}}`).Limits[0].Limit
	}
	limit("2001:db8::1")
	limit("")
	b := signedIn(t, s)
	for shown, client := range map[string]string{"2001:db8::/64": "2001:db8::2", "(none)": ""} {
		b.clickIn(`[aria-label="Hottest keys"]`, "client="+shown)
		b.click("Give an override…")
		b.fill("Burst", "40"+kb.Enter)
		b.sees("of 40 left")
		expect(t, "the limit of "+shown, limit(client), 40)

		b.click("Change the override…")
		b.choose("For", "15 minutes")
		b.click("Give override")
		until[bool](b, "the change", `(root) => !!root.querySelector(".outcome")`)
		expect(t, "the limit after a change of its time alone", limit(client), 40)
		b.press(kb.Escape)
	}
	b.seesIn(`[aria-label="Hottest keys"]`, "≈ ")

	expect(t, "admitted of another client", admitted(s, `{"attributes": {"client": "alice"}}`, 6), 5)
	b.click("Keys")
	b.sees("Overrides that expire · 2")
	b.seesIn("tr", "client: (none)")
	b.fill("client", "alice "+kb.Enter)
	b.sees("0 of 5 left")
	b.click("Reset key…")
	b.click("Reset")
	b.sees("client=alice is reset")
	expect(t, "admitted after the reset", admitted(s, `{"attributes": {"client": "alice"}}`, 6), 5)
}

func TestAWideBlockAsksAndAnUnblockSaysWhatStillBlocks(t *testing.T) {
	t.Parallel()
	s := weir(t)
	b := signedIn(t, s)
	b.click("Keys")
	b.fill("Addresses to block", "203.0.113.9, 0.0.0.0/0"+kb.Enter)
	b.sees("This blocks every IPv4 address")
	b.press(kb.Enter) // the focus is on Cancel
	b.sees("Nothing was saved")
	expect(t, "a check after the no", s.Check(mallory).Status, 200)
	b.click("Block")
	b.click("Yes, go ahead")
	b.click("Unblock 203.0.113.9")
	b.sees("203.0.113.9 is still blocked by 0.0.0.0/0")
	expect(t, "a check inside the range", s.Check(mallory).Status, 403)
}
