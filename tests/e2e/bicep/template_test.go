//go:build e2e

// Package bicep checks the Azure templates with the Bicep compiler, and their scripts against a stand-in
// for az and Azure, which evaluates the compiled templates. Nothing here reaches Azure.
package bicep

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

const mainFile = "../../../bicep/main.bicep"

// The compiler has no types for these two API versions.
var knownWarning = regexp.MustCompile(`Warning BCP081: Resource type "Microsoft\.(Cache/redisEnterprise[A-Za-z/]*@2025-07-01|ApiManagement/[A-Za-z/]*@2024-05-01)"`)

// compile runs bicep and returns its output and its complaints. Type errors are only warnings to it.
func compile(t *testing.T, args ...string) (output []byte, complaints []string) {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(rig.Tool(t, "bicep"), append(args, "--no-restore", "--stdout")...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	complaints = slices.DeleteFunc(slices.Collect(strings.Lines(stderr.String())), knownWarning.MatchString)
	if err != nil {
		complaints = append(complaints, err.Error())
	}
	return output, complaints
}

var compiled struct {
	sync.Mutex
	template object
}

// build returns the compiled template, which its callers must not change.
func build(t *testing.T) object {
	t.Helper()
	compiled.Lock()
	defer compiled.Unlock()
	if compiled.template == nil {
		output, complaints := compile(t, "build", mainFile)
		if len(complaints) > 0 {
			t.Fatal(complaints)
		}
		rig.Must(t, json.Unmarshal(output, &compiled.template))
	}
	return compiled.template
}

// expanded returns the resources that the template makes of some parameters, with no script.
func expanded(t *testing.T, given object) *azure {
	a := newAzure()
	a.Providers = true
	a.addTheirRedis()
	a.addTheirGateway()
	given["apiKeys"], given["adminKeys"], given["existingRedisId"] = "the-api-key-0123456789", "the-admin-key-0123456789", theirRedis
	(&scope{azure: a, template: build(t), given: given, group: group}).deploy()
	return a
}

// resources returns every resource of a type, in any module.
func resources(node any, kind string) (found []map[string]any) {
	switch node := node.(type) {
	case []any:
		for _, child := range node {
			found = append(found, resources(child, kind)...)
		}
	case map[string]any:
		if node["type"] == kind && node["existing"] == nil {
			return []map[string]any{node}
		}
		for _, child := range node {
			found = append(found, resources(child, kind)...)
		}
	}
	return found
}

// Types that have no address, and the three that keep a public one: the gateway, and the logs, which take only Entra tokens.
var neverPrivate = regexp.MustCompile(`^Microsoft\.(Network/|Authorization/|ManagedIdentity/|Web/serverfarms|Insights/(actionGroups|scheduledQueryRules)|` +
	`ApiManagement/|Insights/components|OperationalInsights/)`)

// public lists the types of the deployment's other resources that can be reached from the internet. A new type counts until it is closed.
func (a *azure) public() (kinds []string) {
	for id, resource := range a.Resources {
		if kind := text(resource, "type"); strings.HasPrefix(id, group+"/") && strings.Count(kind, "/") == 1 && !neverPrivate.MatchString(kind) && isPublic(resource) {
			kinds = append(kinds, kind)
		}
	}
	slices.Sort(kinds)
	return kinds
}

func TestEachStoreTierAndNetwork(t *testing.T) {
	choices := func(name string) []any { return list(at(build(t), "parameters", name, "allowedValues")) }
	joins := map[any]bool{"Developer": true, "StandardV2": true}
	for _, store := range choices("store") {
		for _, tier := range choices("apimSku") {
			for _, network := range choices("network") {
				t.Run(fmt.Sprintf("%s/%s/%s", store, tier, network), func(t *testing.T) {
					a := expanded(t, object{"store": store, "apimSku": tier, "network": network})
					delete(a.Resources, theirGateway)
					site := a.one(sites, "")
					if site["code"] = true; !a.limits() || !a.reaches(site, a.storageOf(site)) {
						t.Error("the gateway does not reach the app, or the app its data")
					}
					if network == "public" {
						if !slices.Contains(a.public(), vaults) || len(a.all(networks))+len(a.all(endpoints)) > 0 {
							t.Errorf("only %v are public, or there is a network", a.public())
						}
						return
					}
					if want := map[bool][]string{false: {sites}}[joins[tier]]; !slices.Equal(a.public(), want) {
						t.Errorf("%v are public, want %v", a.public(), want)
					}
					if !a.inNetwork(text(a.one(networks, ""), "id"), a.storeAt(settings(site)["WEIR_STORE"])) || at(a.one("Microsoft.Insights/components", ""), "properties", "DisableLocalAuth") != true {
						t.Error("the store has no endpoint, or the logs take a key")
					}
					delegations := mapped(list(at(a.one(networks, ""), "properties", "subnets")), func(subnet any) string {
						return text(subnet, "properties", "delegations", 0, "properties", "serviceName")
					})
					if want := []string{"", "Microsoft.App/environments", map[bool]string{true: "Microsoft.Web/serverFarms"}[tier != "Developer"]}; !slices.Equal(delegations, want) {
						t.Errorf("the subnets are delegated to %q", delegations)
					}
				})
			}
		}
	}
}

func TestAFloodsLogIsBoundedAndUpdatesRoll(t *testing.T) {
	a := expanded(t, object{})
	workspace, diagnostic := a.one("Microsoft.OperationalInsights/workspaces", ""), properties(a.one(gateways+"/diagnostics", ""))
	for want, got := range map[string]any{
		`{"dailyQuotaGb":1}`:                      properties(workspace)["workspaceCapping"],
		text(workspace, "id"):                     at(a.one(alerts, "-log-cap"), "properties", "scopes", 0),
		`{"percentage":1,"samplingType":"fixed"}`: diagnostic["sampling"],
		"null":          diagnostic["alwaysLog"],
		"true":          at(a.one(gateways+"/apis", "/weir-sample"), "properties", "subscriptionRequired"),
		"RollingUpdate": at(a.one(sites, ""), "properties", "functionAppConfig", "siteUpdateStrategy", "type"),
	} {
		if show(got) != want {
			t.Errorf("got %s, want %s", show(got), want)
		}
	}
}

func TestAMisspeltPropertyIsNoticed(t *testing.T) {
	source, err := os.ReadFile("../../../bicep/modules/function-app.bicep")
	rig.Must(t, err)
	file := filepath.Join(t.TempDir(), "typo.bicep")
	rig.Must(t, os.WriteFile(file, bytes.Replace(source, []byte("perInstanceConcurrency"), []byte("concurrency"), 1), 0o600))
	if _, complaints := compile(t, "build", file); len(complaints) == 0 {
		t.Error("the compiler did not complain")
	}
}

func TestGatewayModulesFitTheLastTypesThatTheCompilerHas(t *testing.T) {
	dir := t.TempDir()
	for _, folder := range []string{"bicep", "infra/apim"} {
		rig.Must(t, os.CopyFS(filepath.Join(dir, folder), os.DirFS(filepath.Join(rig.Root(t), folder))))
	}
	modules, _ := filepath.Glob(filepath.Join(dir, "bicep/modules/apim-*.bicep"))
	if len(modules) == 0 {
		t.Fatal("no module found")
	}
	for _, module := range modules {
		source, err := os.ReadFile(module)
		rig.Must(t, err)
		if !bytes.Contains(source, []byte("@2024-05-01")) || bytes.Contains(source, []byte("@2022-08-01")) {
			t.Errorf("%s must use 2024-05-01, which the v2 tiers need", filepath.Base(module))
		}
		rig.Must(t, os.WriteFile(module, bytes.ReplaceAll(source, []byte("@2024-05-01"), []byte("@2022-08-01")), 0o600))
	}
	if _, complaints := compile(t, "build", filepath.Join(dir, "bicep/main.bicep")); len(complaints) > 0 {
		t.Error(complaints)
	}
}

// The compiler cannot check these, so the test holds them to values from the published 2025-07-01 schema.
func TestManagedRedisIsUnshardedPersistentAndNeverEvicts(t *testing.T) {
	got, err := json.Marshal(resources(build(t), "Microsoft.Cache/redisEnterprise/databases")[0]["properties"])
	rig.Must(t, err)
	const want = `{"accessKeysAuthentication":"Disabled","clientProtocol":"Encrypted","clusteringPolicy":"NoCluster",` +
		`"evictionPolicy":"NoEviction","persistence":{"aofEnabled":true,"aofFrequency":"1s"},"port":10000}`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestKeysGoOnlyToTheVault(t *testing.T) {
	template := build(t)
	if found := regexp.MustCompile(`(?i)\blist[a-z]*(keys|secrets|value|strings)\(`).FindString(show(template)); found != "" {
		t.Errorf("the template reads a secret with %s", found)
	}
	keys := regexp.MustCompile(`parameters\('(apiKeys|adminKeys)'\)`)
	for _, module := range resources(template, "Microsoft.Resources/deployments") {
		properties := module["properties"].(map[string]any)
		passed, _ := json.Marshal(properties["parameters"])
		outputs, _ := json.Marshal([]any{template["outputs"], properties["template"].(map[string]any)["outputs"]})
		if keys.Match(outputs) || keys.Match(passed) && len(resources(module, "Microsoft.KeyVault/vaults")) == 0 {
			t.Errorf("a key leaves through an output or through %v", module["name"])
		}
	}
	for _, name := range []string{"apiKeys", "adminKeys"} {
		if text(template, "parameters", name, "type") != "securestring" {
			t.Errorf("%s is not secure", name)
		}
	}
}
