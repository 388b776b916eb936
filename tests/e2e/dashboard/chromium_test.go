//go:build e2e

package dashboard_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/weir-limiter/weir/tests/rig"
)

type chromium struct{ ctx context.Context }

// startChromium fails the test at an exception, or a breach of the content security policy.
func startChromium(t *testing.T) driver {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(rig.Tool(t, "chromium")), chromedp.DisableGPU,
		chromedp.WindowSize(1440, 1000), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(func() { closeTab(); release() })
	c := chromium{ctx}
	rig.Must(t, c.navigate("about:blank"))
	messages, ended := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(ended)
		for message, err := range messages {
			// The tests provoke refused calls on purpose.
			if err == nil && message.Type != "debug" && message.Source != "network" && !strings.Contains(message.Text, "CORS") {
				t.Errorf("the console says: %s", message)
			}
		}
	}()
	t.Cleanup(func() { _ = chromedp.Cancel(ctx); <-ended })
	return c
}

func (c chromium) navigate(url string) error { return chromedp.Do(c.ctx, chromedp.Navigate(url)) }

func (c chromium) evaluate(expression string, into any) error {
	text, err := chromedp.Run(c.ctx, chromedp.Evaluate[string]("Promise.resolve("+expression+").then((value) => JSON.stringify(value ?? null))", chromedp.EvalAwaitPromise))
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), into)
}

func (c chromium) click(at point) error {
	if err := c.hover(at); err != nil {
		return err
	}
	return chromedp.Do(c.ctx, chromedp.MouseClickXY(at[0], at[1]))
}

func (c chromium) hover(at point) error {
	return chromedp.Do(c.ctx, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at[0], at[1]))
}

func (c chromium) press(keys string) error { return chromedp.Do(c.ctx, chromedp.KeyEvent(keys)) }

// do is for what only Chromium's tests need.
func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	rig.Must(b.t, chromedp.Do(b.driver.(chromium).ctx, steps...))
}

func (b *browser) reload() { b.t.Helper(); b.do(chromedp.Reload()) }

// clickAgain is the second click of a double click.
func (b *browser) clickAgain(at point) {
	b.t.Helper()
	b.do(chromedp.MouseClickXY(at[0], at[1], chromedp.ClickCount(2)))
}

// onPhone makes the window 390 px wide, and every click a tap.
func (b *browser) onPhone() {
	b.t.Helper()
	b.do(chromedp.EmulateViewport(390, 844, chromedp.EmulateTouch))
	b.tap = func(at point) { b.do(chromedp.TapXY(at[0], at[1])) }
}

// fits fails if anything has to be scrolled sideways, or if a table's cell spills over. name is for a screenshot.
func (b *browser) fits(name string) {
	b.t.Helper()
	if *screenshots != "" {
		picture, err := chromedp.Run(b.driver.(chromium).ctx, chromedp.CaptureScreenshot())
		rig.Must(b.t, err)
		rig.WriteFile(b.t, filepath.Join(*screenshots, name+".png"), string(picture))
	}
	expect(b.t, "what is too wide in "+name, evaluate[string](b,
		`[...document.querySelectorAll("html, dialog, .scroll, .card, .diff, td")].filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.tagName + "." + e.className).join()`), "")
}

// download clicks a control, and returns the file that the browser then saves.
func (b *browser) download(label string) (name, content string) {
	b.t.Helper()
	folder := b.t.TempDir()
	if _, err := chromedp.Call(b.driver.(chromium).ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, DownloadPath: folder}); err != nil {
		b.t.Fatal(err)
	}
	b.click(label)
	var files []string
	rig.Eventually(b.t, "the file", func() bool { files, _ = filepath.Glob(filepath.Join(folder, "*.csv")); return len(files) > 0 })
	text, err := os.ReadFile(files[0])
	if err != nil {
		b.t.Fatal(err)
	}
	return filepath.Base(files[0]), string(text)
}
