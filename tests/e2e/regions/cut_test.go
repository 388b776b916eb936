//go:build e2e

package regions_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

const meteredRules = `
rules:
  - { name: meter, key: [tenant], algorithm: fixed_window, rate: 100/year, mode: meter, usage: true }
  - { name: backend, key: [tenant], algorithm: fixed_window, rate: 500/year, scope: region }
`

func TestOverageFromACutIsBilled(t *testing.T) {
	t.Parallel()
	w := rig.Regions(t, "eu", "us")
	var all []editor
	for _, name := range w.Names {
		all = append(all, startEditor(t, w, name, "--rules", rig.RuleFile(t, meteredRules)))
	}
	for _, e := range all {
		e.await("usage?rule=meter", `"usage"`)
	}
	expect := func(route, body, want string) {
		t.Helper()
		if reply := all[1].expect(http.StatusOK, "POST", route, body); !strings.Contains(string(reply.Body), want) {
			t.Errorf("%s lacks %s: %s", route, want, reply.Body)
		}
	}
	expect("credits", `{"rule": "backend", "attributes": {"tenant": "acme"}, "amount": 5, "id": "a"}`, "the credit of us alone")
	w.CutOff("us")
	for _, e := range all {
		e.spend("acme", 50)
		e.spend("acme", 50)
	}
	expect("key", `{"rule": "meter", "attributes": {"tenant": "acme"}}`, `"degraded":true`)
	w.Heal()
	all[0].await("usage?rule=meter", `"used":200,"limit":100,"credit_used":0,"overage":100`)
}
