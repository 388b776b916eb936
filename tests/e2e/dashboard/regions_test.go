//go:build e2e

package dashboard_test

import (
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

func TestEachRegionsHealthAndTrafficAreShown(t *testing.T) {
	t.Parallel()
	world := rig.Regions(t, "eu", "us", "ap")
	start := func(region string) *rig.Service {
		s := world.Weir(region, "--admin-key", adminKey, "--api-key", apiKey, "--store-timeout", "2s")
		s.Key = apiKey
		return s
	}
	eu, us := start("eu"), start("us")
	ask(t, eu, "PUT", "rules", "rules: [{name: api, key: [client], rate: 1000/s}]")
	admitted(eu, mallory, 3)
	admitted(us, mallory, 4)
	b := signedIn(t, eu)
	b.seesIn(`[data-id="us"]`, "up")
	b.seesIn(`[data-id="us"]`, "away · no lag")
	b.seesIn(`[data-id="Allowed"]`, "\n7 in 24 hours")
	b.fits("regions")
	b.click("us")
	b.sees("all rules in us")
	b.seesIn(`[data-id="Allowed"]`, "\n4 in 24 hours")

	b.onPhone()
	b.click("All")
	world.CutOff("ap")
	b.seesIn(`[data-id="ap"]`, "down")
	b.seesIn(`[data-id="ap"]`, "its edits lag by")
	b.sees("Out of reach: ap")
	b.seesIn(".status", "Degraded")
	b.fits("phone-regions")
	world.Heal()
	b.seesIn(".status", "Healthy")
}
