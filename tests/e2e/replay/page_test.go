//go:build e2e

package replay

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/weir-limiter/weir/tests/rig"
)

func TestTheWholeReportIsOnAPhonesScreen(t *testing.T) {
	s := newSample(t)
	_, _, err := s.weir("replay --rules guess.yaml --rules shadow.yaml --suggest per-client --html report.html access.log", "")
	rig.Must(t, err)

	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(rig.Tool(t, "chromium")),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	defer release()
	tab, closeTab := chromedp.NewContext(allocator)
	defer closeTab()

	page := url.URL{Scheme: "file", Path: filepath.Join(s.dir, "report.html")}
	rig.Must(t, chromedp.Do(tab, chromedp.EmulateViewport(390, 800), chromedp.Navigate(page.String())))
	outside, err := chromedp.Run(tab, chromedp.Evaluate[[]string](
		`[document.querySelector("svg"), ...document.querySelectorAll("body *")].filter(e => { const box = e.getBoundingClientRect(); return box.left < 0 || box.right > 390 }).map(e => e.tagName)`))
	rig.Must(t, err)
	if len(outside) > 0 {
		t.Errorf("off the screen: %.200s", outside)
	}
}
