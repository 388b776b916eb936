//go:build e2e

package bicep

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

var privately = []string{"network=private", "apimSku=StandardV2", "auth=entra"}

func TestDeployingAgainKeepsTheKeysAndShowsNone(t *testing.T) {
	const apiKey = "deploy-test-key-0123456789"
	c := newCloud(t)
	output := c.deploys("API_KEYS=" + apiKey + ",the-old-key-0123456789")
	apiKeys, adminKey := c.secret("api-keys"), c.secret("admin-keys")
	if len(adminKey) != 48 || !strings.Contains(output, "Weir answers at "+c.url) {
		t.Fatalf("admin key %q after: %s", adminKey, output)
	}
	if output += c.deploys(); c.secret("api-keys") != apiKeys || c.secret("admin-keys") != adminKey {
		t.Error("the keys changed")
	}
	shown := output + strings.Join(c.commands, "\n")
	for _, key := range []string{apiKey, adminKey, sampleKey} {
		if strings.Contains(shown, key) {
			t.Errorf("a key shows in: %s", shown)
		}
	}
}

func TestDeployingAgainChangesOnlyWhatIsGiven(t *testing.T) {
	c := newCloud(t)
	c.addTheirRedis()["publicNetworkAccess"] = "Disabled"
	c.addTheirGateway()
	c.deploys("auth=entra", "existingApimId="+theirGateway)
	given := map[string]string{
		"location": "northeurope", "store": "existing-redis", "redisSku": "Balanced_B5", "existingRedisId": theirRedis,
		"existingApimId": theirGateway, "apimSku": "Developer", "sampleApi": "true", "network": "private", "addressPrefix": "10.1.0.0/24",
		"regions": "northeurope", "regionsAddressPrefix": "10.2.0.0/20",
		"appAccess": "public", "auth": "entra", "existingEntraClientId": "the-client", "alwaysReady": "5", "rollingUpdates": "false",
		"maxInstances": "7", "concurrency": "9", "refusalAlertThreshold": "11", "dailyLogGb": "3", "alertEmails": `["a@example.com"]`,
		"alertPhones": `[{"countryCode":"44","number":"7700900000"}]`, "alertWebhooks": `["ftp://hooks.example/?a=b c"]`,
		"settings": `{"WEIR_NAMESPACE":"shop"}`,
	}
	scripts := strings.Fields("name operatorId apiKeys adminKeys rulesFile savedSettings closeNetwork entraClientId grantedGateway addGatewayDiagnostic gatewayInsightsId knownRegions servingRegions")
	words := []string{"RULES=shop.yaml"}
	for name := range c.template["parameters"].(object) {
		if value, ok := given[name]; ok {
			words = append(words, name+"="+value)
		} else if !slices.Contains(scripts, name) {
			t.Errorf("give %s a value in this test", name)
		}
	}
	c.deploys(words...)

	c.fails("deploy.sh", "had RULES=shop.yaml")
	c.deploys("RULES=", "alwaysReady=3")
	c.deploys()
	given["alwaysReady"] = "3"
	delete(given, "settings")
	for name, want := range given {
		if got := show(at(c.History, "properties", "parameters", name, "value")); got != want {
			t.Errorf("%s became %s", name, got)
		}
	}
	if got := settings(c.one(sites, ""))["WEIR_NAMESPACE"]; got != "shop" {
		t.Errorf("the namespace became %q", got)
	}
	c.deploys("settings={}")
	if c.deploys(); settings(c.one(sites, ""))["WEIR_NAMESPACE"] != "" {
		t.Error("the settings could not be emptied")
	}
}

func TestAnUpgradeKeepsEveryResourceParameterAndKey(t *testing.T) {
	before, c := released(t), released(t)
	c.deploys()
	for id, old := range before.Resources {
		if c.Resources[id] == nil {
			t.Errorf("%s is gone", id)
		} else if at(c.Resources[id], "tags", "weirDeployment") == nil && old["location"] != nil {
			t.Errorf("%s was replaced by one of another name", id)
		}
	}
	for _, kind := range []string{vaults, storage, redis, sites, gateways, secrets} {
		if len(c.all(kind)) != len(before.all(kind)) {
			t.Errorf("there is a new %s", kind)
		}
	}
	if added := len(c.all(roles)) - len(before.all(roles)); added != 1 { // Azure refuses an existing role under a new name
		t.Errorf("%d roles were added, and only the gateway's telemetry needs one", added)
	}
	for name, old := range at(before.History, "properties", "parameters").(object) {
		if got := at(c.History, "properties", "parameters", name); show(got) != show(old) {
			t.Errorf("%s was %v, and is %v", name, old, got)
		}
	}
	if old, now := settings(before.one(sites, "")), settings(c.one(sites, "")); !maps.Equal(old, now) || now["WEIR_NAMESPACE"] != "shop" {
		t.Errorf("the settings, with the keys' versions, were %v, and are %v", old, now)
	}
	if c.gaps != nil {
		t.Errorf("limits were lifted by %v", c.gaps)
	}
}

func TestARunningWeirMovesToAPrivateNetworkAndAnIdentityWithNoGap(t *testing.T) {
	c := released(t)
	c.deploys(privately...)
	if c.gaps != nil {
		t.Errorf("limits were lifted by %v", c.gaps)
	}
	if public := c.public(); public != nil {
		t.Errorf("still public: %v", public)
	}
	if key := c.one(gateways+"/namedValues", "/weir-api-key"); at(key, "properties", "keyVault") != nil || !c.holds("the-operator", "admin") {
		t.Errorf("the gateway has %v, and the roles are %v", key, c.Principal)
	}
	if scope := text(c.Registration, "requiredResourceAccess", 0, "resourceAccess", 0, "id"); len(scope) != 36 {
		t.Errorf("the dashboard may ask for %q", scope)
	}
	if got := text(c.Registration, "spa", "redirectUris", 0); got != c.url+"/app/ui/" {
		t.Errorf("the dashboard signs in at %q", got)
	}

	// A later run opens nothing but the app, and deploys once.
	c.commands = nil
	c.step = func(name string, effect func()) {
		if effect(); len(slices.DeleteFunc(c.public(), func(kind string) bool { return kind == sites })) > 0 || admits(c.one(sites, ""), "198.51.100.1") {
			t.Errorf("after %s, %v are public", name, c.public())
		}
	}
	if c.deploys(); strings.Count(strings.Join(c.commands, "\n"), "deployment group create") != 1 {
		t.Errorf("the commands were %v", c.commands)
	}
}

func TestAPrivateAppIsOpenedOnlyFromOutsideAndClosedAfterAFailure(t *testing.T) {
	c := newCloud(t)
	c.brokenCode = true
	if c.fails("deploy.sh", "opening it to "+operatorAddress+"/32", privately...); c.public() != nil {
		t.Errorf("left public: %v", c.public())
	}
	c.brokenCode, c.policyForbidsOpening = false, true
	c.fails("deploy.sh", "run this inside its network")
	c.insideNetwork = true
	if output := c.deploys(); strings.Contains(output, "opening") {
		t.Errorf("opened from inside: %s", output)
	}
}

func TestATierThatCannotReachAPrivateAppIsToldSo(t *testing.T) {
	c := newCloud(t)
	c.fails("deploy.sh", "the Consumption tier cannot reach a private app", "network=private", "appAccess=private")
	c.fails("deploy.sh", "needs network=private", "appAccess=private")
	if len(c.Resources) > 0 {
		t.Error("resources were deployed")
	}
	if output := c.deploys("network=private"); !strings.Contains(output, "The app stays public") || !slices.Equal(c.public(), []string{sites}) {
		t.Errorf("%v are public after: %s", c.public(), output)
	}

	c = newCloud(t)
	gateway, words := c.addTheirGateway(), []string{"network=private", "appAccess=private", "existingApimId=" + theirGateway}
	c.fails("deploy.sh", "the gateway is in no virtual network", words...)
	gateway["virtualNetworkType"] = "External"
	if c.deploys(words...); c.public() != nil {
		t.Errorf("still public: %v", c.public())
	}
}

func TestAnExistingRedisIsChecked(t *testing.T) {
	c := newCloud(t)
	cache, words := c.addTheirRedis(), []string{"store=existing-redis", "existingRedisId=" + theirRedis, "network=private"}
	c.fails("deploy.sh", "needs existingRedisId", words[0])
	for complaint, configuration := range map[string]object{
		"evicts keys when it is full (volatile-lru)": {"aad-enabled": "true"},
		"evicts keys when it is full (allkeys-lfu)":  {"aad-enabled": "true", "maxmemory-policy": "allkeys-lfu"},
		"turn Entra authentication on":               {"maxmemory-policy": "noeviction"},
	} {
		cache["redisConfiguration"] = configuration
		c.fails("deploy.sh", complaint, words...)
	}
	cache = c.addTheirRedis()
	c.fails("deploy.sh", "the cache is still public", words...)
	if cache["publicNetworkAccess"] = "Disabled"; !c.limits() {
		t.Error("Weir does not reach the closed cache")
	}
	c.deploys()
}

func TestAnExistingGatewayKeepsItsOwnDiagnostic(t *testing.T) {
	c := newCloud(t)
	c.addTheirGateway()
	diagnostic := theirGateway + "/diagnostics/applicationinsights"
	if output := c.deploys("existingApimId=" + theirGateway); c.Resources[diagnostic] == nil || !strings.Contains(output, "was not checked") {
		t.Errorf("no diagnostic, or no word of the missing check, after: %s", output)
	}
	c.add(theirGateway+"/loggers/own", gateways+"/loggers", object{"resourceId": "their-insights"})
	c.add(diagnostic, gateways+"/diagnostics", object{"loggerId": theirGateway + "/loggers/own"})
	c.deploys()
	if logger, scope := text(c.get(diagnostic), "properties", "loggerId"), text(c.one(alerts, "-no-decision"), "properties", "scopes", 0); !strings.HasSuffix(logger, "/own") || scope != "their-insights" {
		t.Errorf("the gateway logs to %s, and the alert reads %s", logger, scope)
	}
	c.gatewayCutOff = true
	c.fails("deploy.sh", "gave up waiting for the gateway to get a decision", "sampleApi=true")
}

func TestDeployNamesWhatIsWrong(t *testing.T) {
	c := newCloud(t)
	for complaint, word := range map[string]string{
		"set RESOURCE_GROUP": "RESOURCE_GROUP=", "DEPLOYMENT must be": "DEPLOYMENT=it's", "API_KEYS must be": "API_KEYS=short",
		"ADMIN_KEYS must be": `ADMIN_KEYS=0123456789abcdef"`, "set LOCATION": "LOCATION=",
	} {
		c.fails("deploy.sh", complaint, word)
	}
	c.fails("deploy.sh", "not an allowed value of store", "store=postgres")
	c.groupRightsOnly = true
	if c.fails("deploy.sh", "give existingEntraClientId", "auth=entra"); len(c.Resources) > 0 {
		t.Error("resources were deployed")
	}
	c.deploys() // rights on the group alone are enough for keys
}

func TestTheSmokeCheckFailsOnADeadStoreThatNoRuleUses(t *testing.T) {
	rules := rig.RuleFile(t, "rules: [{ name: other, match: { api: other }, rate: 1/s }]")
	c := newCloud(t)
	c.weir = rig.Weir(t, "--store", rig.Redis(t).URL, "--rules", rules)
	c.deploys()

	// As it is deployed, with the store as the owner of the rules, Weir knows at once.
	addr := rig.Addr(t)
	c.weir = &rig.Service{URL: "http://" + addr, Process: rig.Start(t, rig.Command{
		Path: rig.Build(t, "./functions/weir"), Ready: func() bool { return rig.Listening(addr) },
		Args: []string{"serve", "--listen", addr, "--data-dir", t.TempDir(), "--store", "redis://" + rig.Addr(t), "--initial-rules", rules},
	})}
	c.fails("deploy.sh", "gave up waiting for Weir to answer from its store")

	// With a file as their owner it takes a moment, which the script's pauses give it.
	c.weir = rig.Weir(t, "--store", "redis://"+rig.Addr(t), "--rules", rules)
	rig.Eventually(t, "Weir to miss its store", func() bool { return strings.Contains(string(c.weir.Do("GET", "/readyz", "").Body), `"degraded":true`) })
	c.fails("deploy.sh", "gave up waiting for Weir to answer from its store")
}

func TestTheSmokeCheckIsNotFooledByOneGoodAnswer(t *testing.T) {
	c := newCloud(t)
	c.flapping = true
	c.fails("deploy.sh", `"degraded":true`)
}

func TestTheSmokeCheckFailsWhenTheGatewayGetsNoDecision(t *testing.T) {
	c := newCloud(t)
	c.gatewayCutOff = true
	c.fails("deploy.sh", "The sample API answered: HTTP/1.1 503")
}

func TestAnUnhealthyHostGetsOneUploadAndItsErrorIsShown(t *testing.T) {
	for _, oldCLI := range []bool{false, true} {
		c := newCloud(t)
		c.brokenCode, c.oldCLI = true, oldCLI
		output := c.fails("deploy.sh", "Function host is not running", "UPLOAD_SECONDS=3")
		if want := map[bool]string{false: "appears to be unhealthy", true: "was stopped"}[oldCLI]; !strings.Contains(output, want) || c.uploads != 1 {
			t.Errorf("%d uploads, want %q in: %s", c.uploads, want, output)
		}
		c.brokenCode = false
		c.deploys()
	}
}
