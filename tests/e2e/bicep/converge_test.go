//go:build e2e

package bicep

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var madeUp = regexp.MustCompile(`serial\d+|\b[0-9a-f]{48}\b|127\.0\.0\.1:\d+`)

// outcome lists what two runs that end alike have in common.
func (c *cloud) outcome() []string {
	lines := []string{show([]any{c.Group, c.Registration, c.Principal, at(c.History, "properties", "parameters"), slices.Sorted(maps.Keys(c.Deleted))})}
	for _, resource := range c.Resources {
		if resource["type"] == roles { // named after a principal that is made up
			resource = properties(resource)
		}
		lines = append(lines, show(resource))
	}
	return slices.Sorted(slices.Values(mapped(lines, func(line string) string { return madeUp.ReplaceAllString(line, "") })))
}

var readsOnly = regexp.MustCompile(`^rest (/|https)|(list|list-deleted|show|exists|validate)$`)

// Each az command, and within the deployment each type of resource, is a step.
func TestARerunConvergesAfterAFailureAtEachStep(t *testing.T) {
	first := newCloud(t)
	first.deploys(privately...)
	deployed := func(t *testing.T) *cloud { return cloudFrom(t, []byte(show(first.state))) }
	deleted := func(t *testing.T) *cloud {
		c := released(t)
		c.deleteGroup()
		return c
	}
	for name, scenario := range map[string]struct {
		start  func(*testing.T) *cloud
		script string
		words  []string
		steps  string // the ones that no other scenario covers
	}{
		"first":   {newCloud, "deploy.sh", privately, "."},
		"upgrade": {released, "deploy.sh", privately, "keyvault|/secrets|^deployment|config-zip|Assigned|put Microsoft.(Web/sites|Cache/redisEnterprise|.*/namedValues)$"},
		"regions": {released, "deploy.sh", []string{"regions=" + two}, "^deployment group create|config-zip|put Microsoft.(Web/sites|Cache/redisEnterprise|.*/namedValues)$"},
		"recover": {deleted, "deploy.sh", nil, "^group|deleted|recover|rest put|/service/[^/]*$"},
		"destroy": {deployed, "destroy.sh", nil, "."},
	} {
		smooth := scenario.start(t)
		smooth.succeeds(scenario.script, scenario.words...)
		want := smooth.outcome()
		for _, step := range smooth.steps {
			for _, late := range []bool{false, true} {
				if late && readsOnly.MatchString(step) || !regexp.MustCompile(scenario.steps).MatchString(step) {
					continue
				}
				t.Run(fmt.Sprintf("%s/%s/late=%t", name, strings.ReplaceAll(step, "/", " "), late), func(t *testing.T) {
					t.Parallel()
					c := scenario.start(t)
					keys := c.secret("api-keys")
					c.failing, c.late = step, late
					if output, err := c.run(scenario.script, scenario.words...); err == nil || !c.down {
						t.Fatalf("the failure was not met, or not reported: %s", output)
					}
					c.succeeds(scenario.script, scenario.words...)
					if got := c.outcome(); !slices.Equal(got, want) {
						t.Errorf("differs in %v", slices.DeleteFunc(got, func(line string) bool { return slices.Contains(want, line) }))
					}
					if scenario.script == "deploy.sh" && (!c.limits() || c.gaps != nil || keys != "" && c.secret("api-keys") != keys) {
						t.Errorf("limits: %t, lifted by %v, keys %q then %q", c.limits(), c.gaps, keys, c.secret("api-keys"))
					}
				})
			}
		}
	}
}

func TestLateRolesAreWaitedFor(t *testing.T) {
	c := newCloud(t)
	c.roleDelay = 12
	output := c.deploys(append(slices.Clone(privately), "ATTEMPTS=20")...)
	for _, want := range []string{"the gateway may not read", "InaccessibleStorage", "WEIR_API_KEY\tAccessToKeyVaultDenied"} {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in: %s", want, output)
		}
	}
}

func TestAStoreWhoseCreationFailedIsMadeAgain(t *testing.T) {
	for store, kind := range map[string]string{"managed-redis": redis, "cosmos": cosmos} {
		c := newCloud(t)
		c.doomed = kind
		if output := c.deploys("store=" + store); !strings.Contains(output, "whose creation failed") {
			t.Errorf("%s: %s", store, output)
		}
		c.commands, c.failing = nil, "put "+sites
		c.step = func(name string, effect func()) {
			if name == c.failing {
				refuse("InternalServerError")
			}
			effect()
		}
		if c.fails("deploy.sh", "InternalServerError"); strings.Contains(strings.Join(c.commands, "\n"), "resource delete") {
			t.Errorf("%s: a store with data was deleted", store)
		}
	}
}

func TestADeploymentThatIsStillRunningIsWaitedFor(t *testing.T) {
	c := released(t)
	properties(c.History)["provisioningState"] = "Running"
	c.fails("deploy.sh", "is still running")
}

func TestDeployingAfterTheGroupWasDeletedRecoversTheKeys(t *testing.T) {
	c := newCloud(t)
	c.deploys(privately...)
	keys := c.secret("api-keys")
	c.deleteGroup()
	if c.fails("deploy.sh", "is in westeurope, and cannot move", "LOCATION=eastus"); c.Group != nil {
		t.Error("the group was made in the wrong region")
	}
	if c.deploys(privately...); c.secret("api-keys") != keys || c.public() != nil {
		t.Errorf("the keys changed, or %v are public", c.public())
	}
}

func TestDestroyLeavesNothingAndDeployingAgainWorks(t *testing.T) {
	c := newCloud(t)
	c.deploys(privately...)
	keys := c.secret("api-keys")
	if c.fails("destroy.sh", "set CONFIRM=limits", "CONFIRM="); !c.limits() {
		t.Fatal("something was deleted")
	}
	c.succeeds("destroy.sh")
	if c.Group != nil || len(c.Resources)+len(c.Deleted)+len(list(at(c.Registration, "spa", "redirectUris"))) > 0 {
		t.Fatalf("left: %v", c.outcome())
	}
	if c.deploys(privately...); c.secret("api-keys") == keys {
		t.Error("the old keys came back")
	}
}

func TestDestroyLeavesWhatIsNotItsOwn(t *testing.T) {
	c := released(t)
	c.fails("destroy.sh", "not tagged yet")
	c.deploys()
	c.Group = object{"tags": object{"weirDeployment": "weir"}}
	neighbour, otherVault := named(ownRedis, "weir-production"), theirs+"/providers/"+vaults+"/weir-abcdefghijklm"
	c.add(neighbour, ownRedis, object{})
	c.Deleted[otherVault] = object{}
	c.succeeds("destroy.sh")
	if left := slices.Concat(slices.Collect(maps.Keys(c.Resources)), slices.Collect(maps.Keys(c.Deleted))); c.History != nil ||
		!slices.Equal(left, []string{neighbour, otherVault}) || strings.Contains(strings.Join(c.commands, "\n"), "weir-abcdefghijklm") {
		t.Errorf("left %v and the history %v", left, c.History)
	}
}
