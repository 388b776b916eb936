//go:build e2e

package dashboard_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/weir-limiter/weir/tests/rig"
)

// firefox speaks Marionette, Firefox's own WebDriver protocol: JSON after its length and a colon.
type firefox struct {
	conn net.Conn
	in   *bufio.Reader
}

// offline keeps Firefox from calling any outside host. What is left of that meets a proxy at a closed port, which loopback goes round.
func offline(closedPort int) map[string]any {
	prefs := map[string]any{
		"network.proxy.type": 1, "network.proxy.http": "127.0.0.1", "network.proxy.http_port": closedPort,
		"network.proxy.ssl": "127.0.0.1", "network.proxy.ssl_port": closedPort,
		"network.dns.forceResolve": "127.0.0.1", "network.trr.mode": 5, "network.dns.disablePrefetch": true,
		"services.settings.server": "data:,#remote-settings-dummy/v1", "toolkit.telemetry.server": "data:,", "browser.region.network.url": "",
		"app.update.disabledForTesting": true, "browser.startup.page": 0, "browser.startup.homepage_override.mstone": "ignore",
	}
	for name := range strings.FieldsSeq(`network.proxy.failover_direct network.proxy.allow_bypass network.dns.native_https_query
		app.update.auto extensions.update.enabled extensions.systemAddon.update.enabled browser.search.update media.gmp-manager.updateEnabled
		toolkit.telemetry.enabled toolkit.telemetry.unified datareporting.healthreport.uploadEnabled datareporting.policy.dataSubmissionEnabled
		datareporting.usage.uploadEnabled app.normandy.enabled network.captive-portal-service.enabled network.connectivity-service.enabled
		browser.safebrowsing.malware.enabled browser.safebrowsing.phishing.enabled browser.safebrowsing.downloads.enabled
		dom.push.connection.enabled browser.newtabpage.enabled extensions.getAddons.cache.enabled signon.rememberSignons`) {
		prefs[name] = false
	}
	return prefs
}

func startFirefox(t *testing.T) driver {
	t.Helper()
	profile, port, prefs := t.TempDir(), rig.Port(t), offline(rig.Port(t))
	prefs["marionette.port"], prefs["devtools.console.stdout.content"] = port, true
	var lines strings.Builder
	for name, value := range prefs {
		fmt.Fprintf(&lines, "user_pref(%q, %#v);\n", name, value)
	}
	rig.WriteFile(t, filepath.Join(profile, "user.js"), lines.String())
	f := new(firefox)
	process := rig.Start(t, rig.Command{
		Path: rig.Tool(t, "firefox-esr"), Args: []string{"--headless", "--marionette", "--no-remote", "--profile", profile, "--window-size", "1440,1000"},
		Env:   []string{"HOME=" + profile, "MOZ_DISABLE_NONLOCAL_CONNECTIONS=1", "MOZ_REMOTE_SETTINGS_DEVTOOLS=1", "MOZ_CRASHREPORTER_DISABLE=1"},
		Ready: func() bool { f.conn, _ = net.Dial("tcp", fmt.Sprint("127.0.0.1:", port)); return f.conn != nil },
	})
	t.Cleanup(func() {
		f.conn.Close()
		for line := range strings.Lines(process.Output()) {
			if strings.HasPrefix(line, "JavaScript error: http://127.0.0.1") {
				t.Errorf("the console says: %s", line)
			}
		}
	})
	f.in = bufio.NewReader(f.conn)
	rig.Must(t, f.read(new(any))) // its greeting
	rig.Must(t, f.call("NewSession", object{}, nil))
	rig.Must(t, f.call("SetWindowRect", object{"width": 1440, "height": 1000}, nil))
	return f
}

type object = map[string]any

func (f *firefox) read(into any) error {
	_ = f.conn.SetDeadline(time.Now().Add(2 * patience)) // a failure shows in the read
	var length int
	if _, err := fmt.Fscanf(f.in, "%d:", &length); err != nil {
		return err
	}
	message := make([]byte, length)
	if _, err := io.ReadFull(f.in, message); err != nil {
		return err
	}
	return json.Unmarshal(message, into)
}

func (f *firefox) call(command string, parameters object, value any) error {
	message, _ := json.Marshal([]any{0, 1, "WebDriver:" + command, parameters}) // they are all plain values
	if _, err := fmt.Fprintf(f.conn, "%d:%s", len(message), message); err != nil {
		return err
	}
	var failure struct{ Message string }
	if err := f.read(&[]any{new(int), new(int), &failure, &struct{ Value any }{value}}); err != nil || failure.Message == "" {
		return err
	}
	return fmt.Errorf("%s: %s", command, failure.Message)
}

func (f *firefox) navigate(url string) error { return f.call("Navigate", object{"url": url}, nil) }

func (f *firefox) evaluate(expression string, into any) error {
	return f.call("ExecuteScript", object{"script": "return (" + expression + ")", "args": []any{}}, into)
}

func (f *firefox) perform(device string, actions ...object) error {
	return f.call("PerformActions", object{"actions": []object{{"type": device, "id": device, "actions": actions}}}, nil)
}

func moveTo(at point) object { return object{"type": "pointerMove", "x": int(at[0]), "y": int(at[1])} }

func (f *firefox) hover(at point) error { return f.perform("pointer", moveTo(at)) }

// click moves away first, or Marionette would count two clicks in a row as a double click.
func (f *firefox) click(at point) error {
	return f.perform("pointer", moveTo(point{}), moveTo(at), object{"type": "pointerDown", "button": 0}, object{"type": "pointerUp", "button": 0})
}

var webDriverKeys = strings.NewReplacer(kb.Backspace, "\ue003", kb.Tab, "\ue004", kb.Enter, "\ue006", "\n", "\ue006", kb.Escape, "\ue00c")

func (f *firefox) press(keys string) error {
	var actions []object
	for _, key := range webDriverKeys.Replace(keys) {
		actions = append(actions, object{"type": "keyDown", "value": string(key)}, object{"type": "keyUp", "value": string(key)})
	}
	return f.perform("key", actions...)
}
