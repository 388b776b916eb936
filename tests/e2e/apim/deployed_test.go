//go:build e2e

package apim

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

// tiers has one of each kind: with no limit by key, with a sliding window, and with a token bucket.
var tiers = []string{"Consumption", "Developer", "BasicV2"}

const audience = rig.OIDCAudience

// deployedFragments has Bicep work out the fragments that it would upload, for each tier with a key and with an identity.
// The sample API's policy is under "sample".
func deployedFragments(t *testing.T) map[string]map[string]string {
	dir := t.TempDir()
	for _, folder := range []string{"bicep", "infra/apim"} {
		rig.Must(t, os.CopyFS(filepath.Join(dir, folder), os.DirFS(filepath.Join(rig.Root(t), folder))))
	}
	source := "using 'all.bicep'\nimport { checkFragment, reportFragment } from 'bicep/modules/apim-fragments.bicep'\n" +
		"import { samplePolicy } from 'bicep/modules/apim-sample.bicep'\nparam all = {\nsample: { policy: samplePolicy }\n"
	for _, tier := range tiers {
		for _, audience := range []string{"", audience} {
			source += fmt.Sprintf("'%[1]s%[2]s': { 'weir-check': checkFragment('%[1]s', '%[2]s'), 'weir-report': reportFragment('%[1]s') }\n", tier, audience)
		}
	}
	rig.Must(t, os.WriteFile(filepath.Join(dir, "all.bicepparam"), []byte(source+"}\n"), 0o600))
	rig.Must(t, os.WriteFile(filepath.Join(dir, "all.bicep"), []byte("param all object\noutput all object = all\n"), 0o600))
	rig.Run(t, "", nil, rig.Tool(t, "bicep"), "build-params", "--no-restore", filepath.Join(dir, "all.bicepparam"))

	text, err := os.ReadFile(filepath.Join(dir, "all.json"))
	rig.Must(t, err)
	var built struct {
		Parameters struct {
			All struct{ Value map[string]map[string]string }
		}
	}
	rig.Must(t, json.Unmarshal(text, &built))
	return built.Parameters.All.Value
}

// withIdentity is on for a deployment that was given an audience.
func (g gateway) withIdentity(tier string) gateway {
	g.Tier, g.Fragments, g.key = tier, g.deployed[tier+audience], "unused"
	return g
}
