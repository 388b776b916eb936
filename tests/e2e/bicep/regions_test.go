//go:build e2e

package bicep

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

const (
	two   = "westeurope,eastus"
	three = two + ",japaneast"
	five  = three + ",brazilsouth,australiasoutheast-2"
)

// requireFleet checks that each region has an app with a store beside it, and that every app lists them all and has the same keys.
func (a *azure) requireFleet(t *testing.T, regions string) {
	t.Helper()
	names, apps := strings.Split(regions, ","), a.called()
	if len(apps) != len(names) || !a.limits() {
		t.Fatalf("the gateway calls %s, and limits: %t", a.weirURL(), a.limits())
	}
	for i, site := range apps {
		got, first := settings(site), settings(apps[0])
		location, _, _ := strings.Cut(names[i], "-")
		stores := strings.Split(got["WEIR_REGIONS"], ",")
		if got["WEIR_REGION"] != names[i] || got["WEIR_STORE"] != "" || len(stores) != len(names) || !strings.HasPrefix(stores[i], names[i]+"=") {
			t.Fatalf("%s has the settings %v", names[i], got)
		}
		if store := a.storeAt(stores[i]); site["location"] != location || a.storageOf(site)["location"] != location || store["location"] != location && store["type"] != ownRedis {
			t.Errorf("the app, storage or store of %s is elsewhere", names[i])
		}
		for _, name := range []string{"WEIR_REGIONS", "WEIR_API_KEY", "WEIR_ADMIN_KEY", "AZURE_CLIENT_ID"} {
			if got[name] != first[name] {
				t.Errorf("%s is %s in %s, and %s in %s", name, got[name], names[i], first[name], names[0])
			}
		}
		if len(names) > 1 && !strings.Contains(a.weirURL(), location+"=https://"+text(site, "properties", "defaultHostName")) {
			t.Errorf("a gateway in %s does not find its app in %s", location, a.weirURL())
		}
	}
}

func TestFiveRegionsOnEachStoreAndNetwork(t *testing.T) {
	for _, store := range list(at(build(t), "parameters", "store", "allowedValues")) {
		for _, network := range []string{"public", "private"} {
			t.Run(show(store)+"/"+network, func(t *testing.T) {
				t.Parallel()
				a := expanded(t, object{"regions": five, "store": store, "network": network, "apimSku": "StandardV2"})
				delete(a.Resources, theirGateway)
				for _, site := range a.all(sites) {
					if site["code"] = true; !a.reaches(site, a.storageOf(site)) {
						t.Errorf("the app in %s does not reach its storage", site["location"])
					}
				}
				if a.requireFleet(t, five); network == "private" && a.public() != nil {
					t.Errorf("still public: %v", a.public())
				}
			})
		}
	}
}

func TestEachRegionAlertsFromItsOwnLogs(t *testing.T) {
	a := expanded(t, object{"regions": three})
	for _, site := range a.all(sites) {
		prefix := strings.TrimSuffix("/weir-"+text(site, "location"), "-westeurope")
		for _, name := range []string{"-degraded", "-regions-differ", "-cannot-run"} {
			alert := a.one(alerts, prefix+name)
			logs := a.get(text(alert, "properties", "scopes", 0))
			if alert["location"] != site["location"] || logs["location"] != site["location"] ||
				properties(logs)["ConnectionString"] != settings(site)["APPLICATIONINSIGHTS_CONNECTION_STRING"] {
				t.Errorf("%s does not read the app's logs in its region", alert["name"])
			}
		}
		if got := text(a.one(alerts, prefix+"-degraded"), "properties", "criteria", "allOf", 0, "dimensions", 0, "name"); got != "region" {
			t.Errorf("%s-degraded is split by %q", prefix, got)
		}
	}
	if a.one(alerts, "/weir-failover") == nil || a.one(alerts, "/weir-eastus-no-decision") != nil {
		t.Error("the gateway's alerts are not in the first region alone")
	}
}

func TestNamingOneRegionChangesNothing(t *testing.T) {
	plain, named := newCloud(t), newCloud(t)
	plain.deploys()
	named.deploys("regions=westeurope")
	plain.History, named.History = nil, nil
	if !slices.Equal(plain.outcome(), named.outcome()) || len(plain.all(alerts)) != 7 {
		t.Errorf("%v\nbecame\n%v", plain.outcome(), named.outcome())
	}
	named.fails("destroy.sh", "has nothing of a region westeurope", "ONLY_REGION=westeurope")
}

func TestAddingRegionsKeepsTheStoreAndLeavesNoGap(t *testing.T) {
	for name, words := range map[string][]string{"public": nil, "private": privately} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := released(t)
			before, store := maps.Clone(c.Resources), settings(c.one(sites, ""))["WEIR_STORE"]
			c.deploys(append([]string{"regions=eastus,westeurope"}, words...)...)
			c.requireFleet(t, two)
			c.deploys("regions=" + three)
			c.deploys()
			c.requireFleet(t, three)
			if got := settings(c.called()[2]); !strings.HasPrefix(got["WEIR_REGIONS"], "westeurope="+store+",") || got["WEIR_NAMESPACE"] != "shop" {
				t.Errorf("the store was %s, and the settings are %v", store, got)
			}
			for id := range before {
				c.get(id)
			}
			if len(c.all(redis)) != 3 || c.gaps != nil {
				t.Errorf("there are %d stores, and limits were lifted by %v", len(c.all(redis)), c.gaps)
			}
			if uris := list(at(c.Registration, "spa", "redirectUris")); words != nil && (c.public() != nil || len(uris) != 3) {
				t.Errorf("%v are public, and the dashboards sign in at %v", c.public(), uris)
			}
			if c.succeeds("destroy.sh"); slices.ContainsFunc(slices.Collect(maps.Keys(c.Resources)), func(id string) bool { return !strings.Contains(id, "/privateDnsZones/") }) {
				t.Errorf("left: %v", c.outcome())
			}
		})
	}
}

func TestAWrongListOfRegionsChangesNothing(t *testing.T) {
	c := released(t)
	for regions, complaint := range map[string]string{
		"eastus,japaneast": "must include westeurope", "westeurope,East US": "such as westeurope,eastus",
		two + ",eastus": "5 different names", five + ",uksouth": "up to 5", two + ",": "with commas between them",
	} {
		c.fails("deploy.sh", complaint, "regions="+regions)
	}
	if slices.ContainsFunc(c.commands, func(command string) bool { return strings.HasPrefix(command, "deployment group create") }) {
		t.Error("something was deployed")
	}
}

func TestARegionLeavesOnlyOnceItIsRetired(t *testing.T) {
	for gone, left := range map[string]string{"eastus": "westeurope,japaneast", "westeurope": "eastus,japaneast"} {
		t.Run(gone, func(t *testing.T) {
			t.Parallel()
			c := newCloud(t)
			c.deploys(append([]string{"regions=" + three}, privately...)...)
			c.fails("deploy.sh", gone+" is left out", "regions="+left)
			c.fails("deploy.sh", "cannot go back", "regions=")
			c.fails("deploy.sh", "must keep one of", "regions=uksouth", "RETIRED="+three)
			c.fails("destroy.sh", "set CONFIRM", "ONLY_REGION="+gone, "CONFIRM=")
			c.fails("destroy.sh", "leave it unset", "ONLY_REGION=")
			c.requireFleet(t, three)

			if output := c.deploys("regions="+left, "RETIRED="+gone); len(c.all(redis)) != 3 || !strings.Contains(output, "ONLY_REGION="+gone) {
				t.Errorf("%d stores after: %s", len(c.all(redis)), output)
			}
			c.succeeds("destroy.sh", "ONLY_REGION="+gone, "ATTEMPTS=5")
			if c.requireFleet(t, left); len(c.all(redis)) != 2 || len(c.all(sites)) != 2 {
				t.Errorf("%d stores and %d apps are left", len(c.all(redis)), len(c.all(sites)))
			}
			c.fails("deploy.sh", "such as "+gone+"-2", "regions="+three)
			c.deploys("regions=" + left + "," + gone + "-2")
			c.requireFleet(t, left+","+gone+"-2")
		})
	}
}

func TestTheLastRegionKeepsItsListAndItsStore(t *testing.T) {
	c := newCloud(t)
	c.deploys("regions=" + two)
	c.succeeds("destroy.sh", "ONLY_REGION=eastus")
	c.deploys("regions=westeurope", "RETIRED=eastus")
	c.fails("destroy.sh", "is the last region", "ONLY_REGION=westeurope")
	c.requireFleet(t, "westeurope")
}

func TestOnlyTheAccountWhoseCreationFailedIsDeleted(t *testing.T) {
	c := newCloud(t)
	c.deploys("store=cosmos")
	first := text(c.one(cosmos, ""), "id")
	c.doomed = cosmos
	if output := c.deploys("regions=" + two); !strings.Contains(output, "whose creation failed") || slices.Contains(c.commands, "resource delete --ids "+first+" --output none") {
		t.Errorf("the first store was deleted, or none was: %s", output)
	}
}
