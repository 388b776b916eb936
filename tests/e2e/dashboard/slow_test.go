//go:build e2e

package dashboard_test

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir-limiter/weir/tests/rig"
)

var rawError = regexp.MustCompile(`context |deadline|i/o|tcp |redis:|breaker is`)

func onSlowStore(t *testing.T) *rig.Service {
	t.Helper()
	link := rig.Toxiproxy(t, rig.Redis(t).Addr)
	s := weir(t, "--store", "redis://"+link.Addr, "--store-timeout", "5s")
	ask(t, s, "PUT", "rules", hourly)
	ask(t, s, "POST", "block", `{"ip": ["192.0.2.1", "192.0.2.2", "192.0.2.3"]}`)
	link.Slow(150 * time.Millisecond)
	return s
}

// valve holds a gateway's answers to some calls while it is shut.
type valve struct {
	sync.RWMutex
	arrived atomic.Int32
}

func (v *valve) before(t *testing.T, s *rig.Service, holds func(*http.Request) bool) string {
	return behindGateway(t, s, func(r *http.Response) error {
		if holds(r.Request) {
			v.arrived.Add(1)
			v.RLock()
			defer v.RUnlock()
		}
		return nil
	})
}

// shutDuring holds the answers while meanwhile runs.
func (v *valve) shutDuring(meanwhile func()) {
	v.Lock()
	defer v.Unlock()
	v.arrived.Store(0)
	meanwhile()
}

func TestWhatIsShownIsSavedOverNoOtherVersion(t *testing.T) {
	t.Parallel()
	s, v := onSlowStore(t), new(valve)
	var readTheirs atomic.Bool // from then on, the poll hangs before it draws
	b := open(t, v.before(t, s, func(r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/admin/rules") && v.arrived.Load() == 0 {
			readTheirs.Store(true)
		}
		return readTheirs.Load() && strings.HasSuffix(r.URL.Path, "/warnings")
	})+"/ui/").signIn()
	b.click("Rules")
	b.sees("5/h")
	readTheirs.Store(false)
	v.shutDuring(func() {
		ask(t, s, "PATCH", "rules/api", "rate: 7/h")
		rig.Eventually(t, "the page to read their edit", func() bool { return v.arrived.Load() > 0 })
		b.click("Edit api")
	})
	b.fill("Message for those refused", "Wait."+kb.Enter)
	until[bool](b, "an outcome", `(root) => /Someone changed this rule|api is saved/.test(root.innerText)`)
	expect(t, "their edit stays", strings.Contains(ask(t, s, "GET", "rules/api", ""), "7/h"), true)

	evaluate[bool](b, `document.querySelector("dialog[open]")?.close()`)
	b.click("History")
	b.click("v0 The initial rules")
	b.click("Roll back to this version…")
	b.sees("This changes the rules in force")
	ask(t, s, "PATCH", "rules/api", "rate: 8/h")
	until[bool](b, "the page behind to show their version", `() => document.querySelector(".versions").innerText.split("Edit api").length > 2`)
	b.click("Roll back")
	b.sees("nothing was saved")
}

func TestAnActionRunsOnceAndTheLastClickWins(t *testing.T) {
	t.Parallel()
	s, v := onSlowStore(t), new(valve)
	b := open(t, v.before(t, s, func(r *http.Request) bool { return r.Method != "GET" && !strings.HasSuffix(r.URL.Path, "/validate") })+"/ui/").signIn()
	twice := func(label, then string) {
		t.Helper()
		at := b.find("body", label)
		v.shutDuring(func() {
			b.clickAt(at)
			b.clickAgain(at)
			b.seesIn("[aria-busy]", strings.Fields(label)[0])
		})
		b.sees(then)
		b.clickAt(at) // a third, once the answer has come
		until[bool](b, "all work to end", `(root) => !root.querySelector("[aria-busy]")`)
		expect(t, "calls of "+label, v.arrived.Load(), 1)
	}
	b.click("Keys")
	twice("Unblock 192.0.2.1", "The block of 192.0.2.1 has ended")
	b.seesIn(".gone", "192.0.2.1")
	b.click("Rules")

	v.shutDuring(func() {
		b.click("Off")
		b.click("Shadow")
		b.click("Enforce")
		b.seesIn(`.pending [aria-pressed="true"]`, "Enforce")
	})
	b.sees("api is set to enforce. Version 3")
	expect(t, "limits in force", len(s.Check(mallory).Limits), 1)

	b.click("YAML")
	b.showsText("enforce")
	b.fill("Rules as YAML", "rules: []")
	b.sees("Valid, 0 rules")
	twice("Save", "Version 4 is in force")
}

func TestThePageSaysWhenTheStoreOrWeirHangs(t *testing.T) {
	t.Parallel()
	link := rig.Toxiproxy(t, rig.Redis(t).Addr)
	s := weir(t, "--store", "redis://"+link.Addr)
	b := signedIn(t, s)
	b.seesIn(".status", "Healthy")
	s.Signal(syscall.SIGSTOP)
	b.seesIn(".status", "No answer") // the call itself waits for 30 s, and then says "Not connected"
	s.Signal(syscall.SIGCONT)
	b.seesIn(".status", "Healthy")

	b.click("Keys")
	b.sees("No address is blocked")
	b.fill("client", "bob"+kb.Enter)
	b.click("Reset key…")
	link.Hang()
	b.click("Reset")
	b.sees("The store did not answer, so the counter may or may not have been reset")
	b.click("Cancel")
	b.fill("client", "alice"+kb.Enter)
	b.fill("Addresses to block", "192.0.2.1"+kb.Enter)
	b.seesIn("form .notice", "he store")
	b.sees("The key could not be read")
	expect(t, "a raw error on the page", rawError.FindString(evaluate[string](b, "document.body.innerText")), "")
}
