//go:build e2e

package dashboard_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir-limiter/weir/tests/rig"
)

const patience = 30 * time.Second

var screenshots = flag.String("screenshots", "", "a folder to save pictures of the pages in")

type point [2]float64

// driver is one tab of Chromium or Firefox.
type driver interface {
	navigate(url string) error
	evaluate(expression string, into any) error
	hover(at point) error
	click(at point) error
	press(keys string) error
}

// browser is driven as a person would: by what is on the screen.
type browser struct {
	t      *testing.T
	driver driver
	tap    func(point) // in place of a click, if set
}

func openIn(t *testing.T, start func(*testing.T) driver, url string) *browser {
	t.Helper()
	b := &browser{t: t, driver: start(t)}
	b.navigate(url)
	return b
}

func open(t *testing.T, url string) *browser { t.Helper(); return openIn(t, startChromium, url) }

func inBothBrowsers(t *testing.T, test func(t *testing.T, start func(*testing.T) driver)) {
	t.Parallel()
	t.Run("Chromium", func(t *testing.T) { test(t, startChromium) })
	t.Run("Firefox", func(t *testing.T) { test(t, startFirefox) })
}

func signedIn(t *testing.T, s *rig.Service) *browser {
	t.Helper()
	return open(t, s.URL+"/ui/").signIn()
}

func (b *browser) signIn() *browser {
	b.t.Helper()
	b.fill("Your name", "night shift")
	b.fill("Key", adminKey+kb.Enter)
	b.sees("Requests per second")
	return b
}

func (b *browser) navigate(url string) { b.t.Helper(); rig.Must(b.t, b.driver.navigate(url)) }

func evaluate[T any](b *browser, expression string) (result T) {
	b.t.Helper()
	if err := b.driver.evaluate(expression, &result); err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return result
}

// until polls a function of the topmost dialog, or else the page, until it returns something.
func until[T any](b *browser, what, function string, args ...string) T {
	b.t.Helper()
	list, _ := json.Marshal(args)
	expression := fmt.Sprintf(`(%s)([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body, ...%s ?? []) || null`, function, list)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		// An error is a page that is being replaced.
		if result := (*T)(nil); b.driver.evaluate(expression, &result) == nil && result != nil {
			return *result
		}
	}
	b.t.Fatalf("waited in vain for %s %q. The page says:\n%s", what, args, evaluate[string](b, "document.body.innerText"))
	panic("unreachable")
}

func (b *browser) sees(text string) { b.t.Helper(); b.seesIn("*", text) }

func (b *browser) seesIn(selector, text string) {
	b.t.Helper()
	until[bool](b, "the text", `(root, selector, text) => [...root.querySelectorAll(selector)].some((e) => e.checkVisibility() && e.innerText?.includes(text))`, selector, text)
}

// showsText waits until the YAML editor holds the text.
func (b *browser) showsText(text string) {
	b.t.Helper()
	until[bool](b, "the editor's text", `(root, text) => root.querySelector("textarea").value.includes(text)`, text)
}

// find brings into view the control that has that label or starts with that text, inside what the selector matches.
func (b *browser) find(selector, label string) point {
	b.t.Helper()
	return until[point](b, "the control", `(root, selector, label) => {
		const control = [...root.querySelectorAll(selector + " :is(a, button, label, input, textarea, summary)")].find((e) =>
			e.checkVisibility() && !e.disabled && !e.ariaBusy && (e.ariaLabel === label || e.innerText.trim() === label || e.innerText.startsWith(label + "\n")));
		control?.scrollIntoView({ block: "center" });
		const box = control?.getBoundingClientRect();
		const at = box && [box.x + box.width / 2, box.y + box.height / 2];
		return at && control.contains(document.elementFromPoint(...at)) && at;
	}`, selector, label)
}

func (b *browser) clickAt(at point) {
	b.t.Helper()
	if b.tap != nil {
		b.tap(at)
	} else {
		rig.Must(b.t, b.driver.click(at))
	}
}

func (b *browser) clickIn(selector, label string) { b.t.Helper(); b.clickAt(b.find(selector, label)) }

// click waits for the page that a link of the top bar opens, or the next step could find its control on the page before.
func (b *browser) click(label string) {
	b.t.Helper()
	at := b.find("body", label)
	opensPage := evaluate[bool](b, fmt.Sprintf(`!!document.elementFromPoint(%v, %v)?.closest("nav a")`, at[0], at[1]))
	if b.clickAt(at); opensPage {
		b.seesIn("nav [aria-current]", label)
	}
}

// fill types over what the field with that label holds.
func (b *browser) fill(label, keys string) {
	b.t.Helper()
	b.click(label)
	evaluate[bool](b, "void document.activeElement.select()")
	b.press(keys)
}

func (b *browser) press(keys string) { b.t.Helper(); rig.Must(b.t, b.driver.press(keys)) }

// choose picks the option that starts with that text, in the list with that label.
func (b *browser) choose(label, option string) {
	b.t.Helper()
	until[bool](b, "the option", `(root, label, text) => {
		const list = [...root.querySelectorAll("select")].find((e) => e.checkVisibility() && (e.ariaLabel ?? e.labels[0].innerText) === label);
		const option = [...list?.options ?? []].find((option) => option.text.startsWith(text));
		return option && (option.selected = true) && list.dispatchEvent(new Event("change", { bubbles: true }));
	}`, label, option)
}

func (b *browser) focused() string {
	return evaluate[string](b, "document.activeElement.ariaLabel ?? document.activeElement.labels?.[0]?.innerText ?? document.activeElement.innerText")
}

// tabTo reaches a control by the keyboard alone.
func (b *browser) tabTo(label string) {
	b.t.Helper()
	for range 40 {
		if b.press(kb.Tab); b.focused() == label {
			return
		}
	}
	b.t.Fatalf("the Tab key does not reach %q", label)
}
