//go:build e2e

package bicep

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/tests/rig"
)

func TestWeirReadsEverySettingThatTheTemplatesEmit(t *testing.T) {
	files, err := filepath.Glob("../../../functions/internal/app/*.go")
	rig.Must(t, err)
	var source []byte
	for _, file := range files {
		text, err := os.ReadFile(file)
		rig.Must(t, err)
		source = append(source, text...)
	}
	sam, err := os.ReadFile("../../../infra/aws/template.yaml")
	rig.Must(t, err)
	for _, name := range regexp.MustCompile(`WEIR_\w+`).FindAllString(show(build(t))+string(sam), -1) {
		if !strings.Contains(string(source), `env:"`+name+`"`) {
			t.Errorf("Weir does not read %s", name)
		}
	}
}

// The queries cannot be run here. What they look for must at least be something that Weir or its policy writes.
func TestEachAlertLooksForWordsThatAreWritten(t *testing.T) {
	sought := regexp.MustCompile(`msg == ("[^"]+")|startswith "(Weir[^"]+)"`)
	var all []string
	for _, alert := range slices.Concat(expanded(t, object{}).all(alerts), expanded(t, object{"regions": two}).all(alerts)) {
		for _, match := range sought.FindAllStringSubmatch(text(alert, "properties", "criteria", "allOf", 0, "query"), -1) {
			all = append(all, strings.Trim(match[1]+match[2], `"`))
			grep := exec.Command("grep", "-rqF", "--exclude=*_test.go", match[1]+match[2], "core", "adapters", "functions", "infra/apim")
			if grep.Dir = rig.Root(t); grep.Run() != nil {
				t.Errorf("nothing writes %s, which %s looks for", match[0], alert["name"])
			}
		}
	}
	for _, want := range []string{"access denied", "cannot run", "Weir gave no decision", "Weir answered from another region", "the list of regions differs from the fleet's"} {
		if !slices.Contains(all, want) {
			t.Errorf("no alert looks for %q", want)
		}
	}
}

// The test resolves each reference as Azure would, to a local store, token server and key.
func TestTheEmittedSettingsAreEnoughToLimit(t *testing.T) {
	for _, regions := range []string{"", two} {
		entra, local := rig.Entra(t, time.Hour), map[string]string{}
		for _, site := range expanded(t, object{"store": "cosmos", "regions": regions}).all(sites) {
			addr := rig.Addr(t)
			env := append([]string{"FUNCTIONS_CUSTOMHANDLER_PORT=" + strings.TrimPrefix(addr, "127.0.0.1:")}, entra.Env...)
			for name, value := range settings(site) {
				if strings.HasPrefix(value, "@Microsoft.KeyVault(") {
					value = "the-secret-of-" + name
				}
				env = append(env, name+"="+regexp.MustCompile(`cosmos://[^,]+`).ReplaceAllStringFunc(value, func(url string) string {
					if local[url] == "" {
						local[url] = rig.Cosmos(t).KeylessURL
					}
					return local[url]
				}))
			}
			process := rig.Start(t, rig.Command{Path: rig.Build(t, "./functions/azure"), Env: env, Ready: func() bool { return rig.Listening(addr) }})
			app := rig.Service{Process: process, URL: "http://" + addr, Key: "the-secret-of-WEIR_API_KEY"}
			rig.Eventually(t, "a decision made by the store", func() bool {
				got := app.Check(`{}`)
				return got.Allowed && !got.Degraded
			})
		}
		if len(entra.Issued()) == 0 {
			t.Error("the managed identity was not used")
		}
	}
}
