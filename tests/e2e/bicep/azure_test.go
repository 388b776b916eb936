//go:build e2e

package bicep

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strings"
)

// This file is the stand-in's Azure: what its resources do, as Microsoft's documentation describes it.

const (
	subscription = "/subscriptions/s"
	group        = subscription + "/resourceGroups/limits"

	vaults    = "Microsoft.KeyVault/vaults"
	secrets   = vaults + "/secrets"
	gateways  = "Microsoft.ApiManagement/service"
	sites     = "Microsoft.Web/sites"
	storage   = "Microsoft.Storage/storageAccounts"
	redis     = "Microsoft.Cache/redisEnterprise"
	ownRedis  = "Microsoft.Cache/redis"
	cosmos    = "Microsoft.DocumentDB/databaseAccounts"
	networks  = "Microsoft.Network/virtualNetworks"
	peerings  = networks + "/virtualNetworkPeerings"
	endpoints = "Microsoft.Network/privateEndpoints"
	roles     = "Microsoft.Authorization/roleAssignments"
	alerts    = "Microsoft.Insights/scheduledQueryRules"
)

// state is all that outlasts a run of a script.
type state struct {
	Group        object            // nil while there is none
	Resources    map[string]object // by id
	History      object            // the last deployment
	Deleted      map[string]object `json:",omitempty"` // vaults and gateways that can be recovered, with their children
	Registration object            `json:",omitempty"`
	Principal    object            `json:",omitempty"` // the registration's, with its role assignments
	Providers    bool              // Microsoft.App is registered
	Serial       int
}

type azure struct {
	state
	random    *rand.Rand
	clock     int            // counts az commands
	roleDelay int            // how many of them a new role takes to work; twice as many for the app
	worksAt   map[string]int // by role assignment
	token     *bool          // whether the token that the gateway has cached holds the role check
	doomed    string         // a type whose next creation fails

	// step is called around everything that can fail.
	step func(name string, effect func())
}

func newAzure() *azure {
	return &azure{
		state:  state{Resources: map[string]object{}, Deleted: map[string]object{}},
		random: rand.New(rand.NewPCG(1, 2)), worksAt: map[string]int{},
		step: func(_ string, effect func()) { effect() },
	}
}

func (a *azure) get(id string) object {
	if a.Resources[id] == nil {
		refuse("ResourceNotFound: %s", id)
	}
	return a.Resources[id]
}

func (a *azure) all(kind string) (found []object) {
	for _, resource := range a.Resources {
		if resource["type"] == kind {
			found = append(found, resource)
		}
	}
	slices.SortFunc(found, func(x, y object) int { return strings.Compare(text(x, "id"), text(y, "id")) })
	return found
}

// one returns the resource of a type whose id ends as given, or nil.
func (a *azure) one(kind, ending string) object {
	for _, resource := range a.all(kind) {
		if strings.HasSuffix(text(resource, "id"), ending) {
			return resource
		}
	}
	return nil
}

func properties(resource object) object { return resource["properties"].(object) }

func (a *azure) serial() string {
	a.Serial++
	return fmt.Sprintf("serial%d", a.Serial)
}

var resourceIDs = regexp.MustCompile(`"(?:id|privateLinkServiceId|privateDnsZoneId|virtualNetworkSubnetId|subnetResourceId|serverFarmId|loggerId)":"(/[^"]+?)(?:/subnets/\w+)?"`)

func (a *azure) put(resource object) {
	id, kind := text(resource, "id"), text(resource, "type")
	a.step("put "+kind, func() {
		if strings.Count(kind, "/") > 1 {
			a.get(path.Dir(path.Dir(id)))
		}
		for _, match := range resourceIDs.FindAllStringSubmatch(show(resource["properties"]), -1) {
			a.get(match[1])
		}
		old := a.Resources[id]
		switch {
		case a.Deleted[id] != nil:
			refuse("Conflict: %s exists in a deleted state", id)
		case at(old, "properties", "resourceState") == "CreateFailed":
			refuse("Conflict: %s is busy or has failed", id)
		case at(old, "properties", "provisioningState") == "Failed":
			refuse("BadRequest: %s is in a failed provisioning state because the previous attempt to create it was not successful", id)
		case old == nil && kind == a.doomed:
			a.doomed, a.Resources[id] = "", resource
			properties(resource)["provisioningState"], properties(resource)["resourceState"] = "Failed", map[string]any{redis: "CreateFailed"}[kind]
			refuse("AllocationFailed: %s", id)
		}
		a.complete(resource, old)
		a.Resources[id] = resource
		if kind == sites && show(settings(old)) != show(settings(resource)) {
			a.resolveKeys(resource)
		}
	})
}

// complete adds what Azure works out, and refuses what it would.
func (a *azure) complete(resource, old object) {
	id, name, p := text(resource, "id"), text(resource, "name"), properties(resource)
	lasting := func(path ...any) string {
		if old != nil {
			return text(old, path...)
		}
		return a.serial()
	}
	switch resource["type"] {
	case "Microsoft.ManagedIdentity/userAssignedIdentities":
		p["principalId"], p["clientId"] = lasting("properties", "principalId"), lasting("properties", "clientId")
	case gateways:
		if p["virtualNetworkType"] == "External" && !slices.Contains([]string{"Developer", "StandardV2"}, text(resource, "sku", "name")) {
			refuse("this tier cannot join a virtual network")
		}
		resource["identity"] = object{"principalId": lasting("identity", "principalId")}
		p["gatewayUrl"], p["provisioningState"] = "https://gateway", "Succeeded"
	case gateways + "/namedValues":
		if uri := text(p, "keyVault", "secretIdentifier"); uri != "" {
			open := at(a.one(vaults, ""), "properties", "publicNetworkAccess") != "Disabled" || at(a.one(vaults, ""), "properties", "networkAcls", "bypass") == "AzureServices"
			if !open || !a.mayUse(text(a.get(path.Dir(path.Dir(id))), "identity", "principalId"), a.secretAt(uri)) {
				refuse("ValidationError: the gateway may not read %s", uri)
			}
			p["value"] = properties(a.secretAt(uri))["value"]
		}
	case roles:
		if old == nil {
			if a.worksAt[id] = a.clock + a.roleDelay; p["principalId"] == a.appPrincipal() {
				a.worksAt[id] += a.roleDelay
			}
		} else if properties(old)["principalId"] != p["principalId"] {
			refuse("RoleAssignmentUpdateNotPermitted: %s", id)
		}
	case secrets:
		p["secretUriWithVersion"] = "https://vault/" + path.Base(id) + "/" + a.serial()
	case redis:
		p["hostName"] = name + ".redis.example"
	case cosmos:
		p["documentEndpoint"] = "https://" + name + ".documents.example:443/"
	case storage:
		p["primaryEndpoints"] = object{"blob": "https://" + name + ".blob.example/"}
	case "Microsoft.Insights/components":
		p["ConnectionString"] = "InstrumentationKey=" + name
	case sites:
		if p["virtualNetworkSubnetId"] != nil && !a.Providers {
			refuse("MissingSubscriptionRegistration: Microsoft.App")
		}
		p["defaultHostName"] = cmp.Or(text(old, "properties", "defaultHostName"), name)
		for _, lasts := range []string{"access", "code", "resolved"} { // the last two: it has its code, and has read its keys
			resource[lasts] = at(old, lasts)
		}
	case peerings:
		own, other := a.get(path.Dir(path.Dir(id))), a.get(text(p, "remoteVirtualNetwork", "id"))
		if show(properties(own)["addressSpace"]) == show(properties(other)["addressSpace"]) {
			refuse("VnetAddressSpacesOverlap: %s", id)
		}
	case networks:
		if old != nil && len(a.all(peerings)) > 0 && show(properties(old)["addressSpace"]) != show(p["addressSpace"]) {
			refuse("VnetAddressSpaceCannotChangeDueToPeerings: %s", id)
		}
	case endpoints:
		if a.get(networkOf(text(p, "subnet", "id")))["location"] != resource["location"] {
			refuse("InvalidResourceReference: %s is not in its network's region", id)
		}
	}
}

func (a *azure) secretAt(uri string) object { return a.one(secrets, "/"+path.Base(path.Dir(uri))) }

// mayUse tells whether a role on the resource works for the principal yet.
func (a *azure) mayUse(principal string, resource object) bool {
	return slices.ContainsFunc(a.all(roles), func(role object) bool {
		id := text(role, "id")
		return properties(role)["principalId"] == principal && strings.HasPrefix(id, text(resource, "id")+"/providers/") && a.clock >= a.worksAt[id]
	})
}

func settings(site object) map[string]string {
	result := map[string]string{}
	for _, setting := range list(at(site, "properties", "siteConfig", "appSettings")) {
		result[text(setting, "name")] = text(setting, "value")
	}
	return result
}

func (a *azure) appPrincipal() string {
	return text(a.one("Microsoft.ManagedIdentity/userAssignedIdentities", ""), "properties", "principalId")
}

func (a *azure) resolveKeys(site object) {
	site["resolved"] = a.reaches(site, a.one(vaults, "")) &&
		a.mayUse(a.appPrincipal(), a.one(secrets, "/api-keys")) && a.mayUse(a.appPrincipal(), a.one(secrets, "/admin-keys"))
}

// privateLinks has, for each type, the group of its endpoint and the zone that its host name points into.
var privateLinks = map[any][2]string{
	redis:    {"redisEnterprise", "privatelink.redis.azure.net"},
	ownRedis: {"redisCache", "privatelink.redis.cache.windows.net"},
	cosmos:   {"Sql", "privatelink.documents.azure.com"},
	vaults:   {"vault", "privatelink.vaultcore.azure.net"},
	storage:  {"blob", "privatelink.blob.core.windows.net"},
	sites:    {"sites", "privatelink.azurewebsites.net"},
}

func isPublic(resource object) bool {
	return at(resource, "properties", "publicNetworkAccess") != "Disabled"
}

func networkOf(subnet string) string { return path.Dir(path.Dir(subnet)) }

// inNetwork tells whether the resource has an endpoint in the network or a peered one, with a record in the right zone, which is linked to the network.
func (a *azure) inNetwork(network string, resource object) bool {
	link := privateLinks[resource["type"]]
	peers := func(from, to string) bool {
		return text(a.Resources[from+"/virtualNetworkPeerings/"+path.Base(to)], "properties", "remoteVirtualNetwork", "id") == to
	}
	return slices.ContainsFunc(a.all(endpoints), func(endpoint object) bool {
		connection := at(endpoint, "properties", "privateLinkServiceConnections", 0, "properties")
		zone := text(a.Resources[text(endpoint, "id")+"/privateDnsZoneGroups/default"], "properties", "privateDnsZoneConfigs", 0, "properties", "privateDnsZoneId")
		there := networkOf(text(endpoint, "properties", "subnet", "id"))
		return at(connection, "privateLinkServiceId") == resource["id"] && at(connection, "groupIds", 0) == link[0] && path.Base(zone) == link[1] &&
			a.Resources[zone+"/virtualNetworkLinks/"+path.Base(network)] != nil && (there == network || peers(there, network) && peers(network, there))
	})
}

func (a *azure) reaches(site, resource object) bool {
	return resource != nil && (isPublic(resource) || a.inNetwork(networkOf(text(site, "properties", "virtualNetworkSubnetId")), resource))
}

func (a *azure) storeAt(url string) object {
	for _, store := range slices.Concat(a.all(redis), a.all(ownRedis), a.all(cosmos)) {
		if host := text(store, "properties", "hostName") + strings.TrimPrefix(text(store, "properties", "documentEndpoint"), "https://"); host != "" && strings.Contains(url, host) {
			return store
		}
	}
	return nil
}

// usesStores tells whether the app can reach, and is allowed into, each store in its settings.
func (a *azure) usesStores(site object) bool {
	return !slices.ContainsFunc(strings.Split(settings(site)["WEIR_STORE"]+settings(site)["WEIR_REGIONS"], ","), func(url string) bool {
		store := a.storeAt(url)
		for id, grant := range a.Resources {
			if strings.HasPrefix(id, text(store, "id")+"/") && strings.HasSuffix(text(grant, "type"), "Assignments") &&
				strings.Contains(show(grant["properties"]), `"`+a.appPrincipal()+`"`) {
				return !a.reaches(site, store)
			}
		}
		return true
	})
}

func (a *azure) storageOf(site object) object {
	return a.Resources[named(storage, settings(site)["AzureWebJobsStorage__accountName"])]
}

// oldCode is a release that knows no regions, and does not start without WEIR_STORE.
const oldCode = "old"

func runs(site object) bool {
	return site["resolved"] == true && (site["code"] == true || site["code"] == oldCode && settings(site)["WEIR_STORE"] != "")
}

// admits tells whether a caller on the internet gets past the app's front end.
func admits(site object, address string) bool {
	return site != nil && isPublic(site) && (at(site, "access", "ipSecurityRestrictionsDefaultAction") != "Deny" ||
		at(site, "access", "ipSecurityRestrictions", 0, "ipAddress") == address+"/32")
}

func (a *azure) siteAt(host string) object {
	for _, site := range a.all(sites) {
		if properties(site)["defaultHostName"] == host {
			return site
		}
	}
	return nil
}

func (a *azure) weirURL() string {
	return text(a.one(gateways+"/namedValues", "/weir-url"), "properties", "value")
}

// called returns the apps that the gateway is told of.
func (a *azure) called() []object {
	return mapped(strings.Split(a.weirURL(), ","), func(url string) object { return a.siteAt(path.Base(url)) })
}

func (a *azure) gatewayDecides() bool {
	return !slices.ContainsFunc(a.called(), func(site object) bool { return !a.decidesAt(site) })
}

func (a *azure) decidesAt(site object) bool {
	gateway := a.one(gateways, "")
	// A gateway of the user's own is taken to be peered as the guide says.
	network := networkOf(cmp.Or(text(gateway, "properties", "virtualNetworkConfiguration", "subnetResourceId"), text(site, "properties", "virtualNetworkSubnetId")))
	if !runs(site) || !admits(site, "198.51.100.1") && (at(gateway, "properties", "virtualNetworkType") != "External" || !a.inNetwork(network, site)) {
		return false
	}
	if key := a.one(gateways+"/namedValues", "/weir-api-key"); at(key, "properties", "keyVault") != nil {
		return slices.Contains(strings.Split(text(a.one(secrets, "/api-keys"), "properties", "value"), ","), text(key, "properties", "value"))
	}
	if a.token == nil {
		a.token = new(a.holds(text(gateway, "identity", "principalId"), "check"))
	}
	audience := settings(site)["WEIR_OIDC_AUDIENCE"]
	return *a.token && audience != "" && audience == a.Registration["appId"]
}

func (a *azure) holds(principal, role string) bool {
	return slices.ContainsFunc(list(a.Principal["assignments"]), func(assignment any) bool {
		return at(assignment, "principalId") == principal && slices.ContainsFunc(list(a.Registration["appRoles"]), func(appRole any) bool {
			return at(appRole, "value") == role && at(appRole, "id") == at(assignment, "appRoleId")
		})
	})
}

// limits tells whether a call to the gateway is judged by Weir, from its stores, in each region that the gateway may ask.
func (a *azure) limits() bool {
	return a.gatewayDecides() && !slices.ContainsFunc(a.called(), func(site object) bool { return !a.usesStores(site) })
}

func (a *azure) remove(id string) {
	kind, children := a.get(id)["type"], object{}
	for other, resource := range a.Resources {
		if other == id || strings.HasPrefix(other, id+"/") {
			if delete(a.Resources, other); resource["type"] != roles {
				children[other] = resource
			}
		}
	}
	if kind == vaults || kind == gateways {
		a.Deleted[id] = children
	}
}

// inUse tells whether a resource outside this one refers to it.
func (a *azure) inUse(id string) bool {
	for other, resource := range a.Resources {
		for _, match := range resourceIDs.FindAllStringSubmatch(show(resource["properties"]), -1) {
			if resource["type"] == peerings { // it is left disconnected
				continue
			}
			if match[1] == id && !strings.HasPrefix(other, id) && resource["type"] != endpoints || match[1] == id && a.Resources[id]["type"] == networks {
				return true
			}
		}
	}
	return false
}

func (a *azure) deleteGroup() {
	for _, id := range slices.Sorted(maps.Keys(a.Resources)) {
		if strings.HasPrefix(id, group+"/") && a.Resources[id] != nil {
			a.remove(id)
		}
	}
	a.Group, a.History = nil, nil
}

// restore brings a deleted resource back, without its roles and tags, and with a new identity.
func (a *azure) restore(id string) {
	if a.Deleted[id] == nil || a.Group == nil {
		refuse("ResourceNotFound: %s cannot be recovered", id)
	}
	for child, resource := range a.Deleted[id] {
		a.Resources[child] = resource.(object)
	}
	delete(a.Resources[id], "tags")
	if delete(a.Deleted, id); a.Resources[id]["type"] == gateways {
		a.Resources[id]["identity"], a.token = object{"principalId": a.serial()}, nil
	}
}
