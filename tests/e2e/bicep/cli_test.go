//go:build e2e

package bicep

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/jmespath/go-jmespath"
)

// This file is the stand-in's az: the commands and flags that the scripts use, and no others.

type flags map[string][]string

func (f flags) one(name string) string { return strings.Join(f[name], " ") }

type command struct {
	flags string
	run   func(c *cloud, f flags) any
}

// does makes a command that prints nothing.
func does(accepted string, run func(c *cloud, f flags)) command {
	return command{accepted, func(c *cloud, f flags) any { run(c, f); return nil }}
}

func anys(resources []object) []any { return mapped(resources, func(r object) any { return r }) }

var commands = map[string]command{
	"account show":           {"", func(*cloud, flags) any { return object{"id": "s", "user": object{"type": "user"}} }},
	"ad signed-in-user show": {"", func(*cloud, flags) any { return object{"id": "the-operator"} }},
	"provider show": {"namespace", func(c *cloud, _ flags) any {
		return object{"registrationState": map[bool]string{true: "Registered", false: "NotRegistered"}[c.Providers]}
	}},
	"provider register": does("namespace wait", func(c *cloud, _ flags) { c.Providers = true }),

	"group exists": {"name", func(c *cloud, _ flags) any { return c.Group != nil }},
	"group show":   {"name", func(c *cloud, _ flags) any { return c.Group }},
	"group delete": does("name yes", func(c *cloud, _ flags) { c.deleteGroup() }),
	"group create": does("name location tags", func(c *cloud, f flags) {
		key, value, _ := strings.Cut(f.one("tags"), "=")
		c.Group = object{"tags": object{key: value}}
	}),

	"deployment group list":     {"resource-group", func(c *cloud, _ flags) any { return []any{c.History} }},
	"deployment group delete":   does("resource-group name", func(c *cloud, _ flags) { c.History = nil }),
	"deployment group validate": {"resource-group name template-file parameters", (*cloud).validate},
	"deployment group create":   {"resource-group name template-file parameters", (*cloud).create},

	"resource list": {"resource-group", func(c *cloud, _ flags) any {
		var found []any
		for _, id := range slices.Sorted(maps.Keys(c.Resources)) {
			if kind := text(c.Resources[id], "type"); strings.HasPrefix(id, group+"/") && kind != roles &&
				(strings.Count(kind, "/") == 1 || strings.HasSuffix(kind, "/virtualNetworkLinks")) {
				found = append(found, c.Resources[id])
			}
		}
		return found
	}},
	"resource delete": does("ids", func(c *cloud, f flags) {
		if c.inUse(f.one("ids")) {
			refuse("InUse: %s", f.one("ids"))
		}
		c.remove(f.one("ids"))
	}),
	"resource update": does("ids api-version set", func(c *cloud, f flags) {
		key, value, _ := strings.Cut(strings.TrimPrefix(f.one("set"), "properties."), "=")
		if c.policyForbidsOpening && value == "Enabled" {
			refuse("RequestDisallowedByPolicy")
		}
		properties(c.get(f.one("ids")))[key] = value
	}),

	"keyvault list": {"resource-group", func(c *cloud, _ flags) any { return anys(c.all(vaults)) }},
	"keyvault update": does("name resource-group enabled-for-template-deployment", func(c *cloud, f flags) {
		properties(c.get(named(vaults, f.one("name"))))["enabledForTemplateDeployment"] = true
	}),
	"keyvault recover": does("name resource-group location", func(c *cloud, f flags) { c.restore(named(vaults, f.one("name"))) }),
	"keyvault purge":   does("name location", func(c *cloud, f flags) { delete(c.Deleted, named(vaults, f.one("name"))) }),
	"keyvault list-deleted": {"resource-type", func(c *cloud, _ flags) any {
		return c.deleted(vaults, func(id string) any { return object{"properties": object{"vaultId": id, "location": "westeurope"}} })
	}},
	"apim deletedservice list": {"", func(c *cloud, _ flags) any {
		return c.deleted(gateways, func(id string) any { return object{"serviceId": id, "location": "West Europe"} })
	}},
	"apim deletedservice purge": does("service-name location", func(c *cloud, f flags) { delete(c.Deleted, named(gateways, f.one("service-name"))) }),

	"functionapp deployment source config-zip": does("resource-group name src build-remote", (*cloud).upload),
	"rest": {"method url body headers", (*cloud).rest},
}

func named(kind, name string) string { return resourceID(group, kind, []string{name}) }

func (c *cloud) deleted(kind string, describe func(id string) any) []any {
	if c.groupRightsOnly {
		refuse("AuthorizationFailed")
	}
	ids := slices.DeleteFunc(slices.Collect(maps.Keys(c.Deleted)), func(id string) bool { return !strings.Contains(id, kind) })
	return mapped(ids, describe)
}

// az runs one command, and returns the lines that it prints.
func (c *cloud) az(args []string) (lines []string) {
	var verbs []string
	f, flag := flags{}, ""
	for _, arg := range args {
		if name, isFlag := strings.CutPrefix(arg, "--"); isFlag {
			flag, f[name] = name, nil
		} else if flag == "" {
			verbs = append(verbs, arg)
		} else {
			f[flag] = append(f[flag], expand(arg))
		}
	}
	name := strings.Join(verbs, " ")
	command, known := commands[name]
	for flag := range f {
		known = known && slices.Contains(strings.Fields(command.flags+" query output"), flag)
	}
	if !known {
		panic("the stand-in does not know: az " + strings.Join(args, " "))
	}
	if f["resource-group"] != nil && c.Group == nil {
		refuse("ResourceGroupNotFound")
	}
	c.clock++
	var result any
	c.step(strings.Join(strings.Fields(name+" "+f.one("method")+" "+f.one("url")+" "+f.one("set")), " "), func() { result = command.run(c, f) })
	if f["query"] != nil {
		var err error
		if result, err = jmespath.Search(f.one("query"), result); err != nil {
			panic(err)
		}
	}
	if f.one("output") != "tsv" || result == nil {
		return nil
	}
	if _, many := result.([]any); !many {
		result = []any{result}
	}
	return mapped(list(result), func(row any) string {
		if cells, ok := row.([]any); ok {
			return strings.Join(words(cells), "\t")
		}
		return strings.ReplaceAll(show(row), "https://", c.url+"/")
	})
}

// expand replaces @FILE, alone or after the first =, with the file.
func expand(arg string) string {
	before, file, found := strings.Cut(arg, "@")
	if !found || before != "" && strings.Index(before, "=") != len(before)-1 {
		return arg
	}
	content, err := os.ReadFile(file)
	if err != nil {
		refuse("%v", err)
	}
	return before + strings.TrimRight(string(content), "\n")
}

func (c *cloud) scope(f flags) *scope {
	if _, err := os.Stat(f.one("template-file")); err != nil {
		panic(err)
	}
	given := object{}
	for _, arg := range f["parameters"] {
		if !strings.HasPrefix(arg, "{") {
			name, value, _ := strings.Cut(arg, "=")
			if given[name] = value; !strings.HasSuffix(text(c.template, "parameters", name, "type"), "string") {
				given[name] = parse(value)
			}
			continue
		}
		for name, parameter := range parse(arg).(object) {
			given[name] = at(parameter, "value")
			if vault := text(parameter, "reference", "keyVault", "id"); vault != "" {
				p := properties(c.get(vault))
				if p["enabledForTemplateDeployment"] != true || !isPublic(c.get(vault)) && at(p, "networkAcls", "bypass") != "AzureServices" {
					refuse("KeyVaultParameterReferenceSecretRetrieveFailed")
				}
				given[name] = properties(c.get(vault + "/secrets/" + text(parameter, "reference", "secretName")))["value"]
			}
		}
	}
	return &scope{azure: c.azure, template: c.template, given: given, group: group}
}

func (c *cloud) validate(f flags) any {
	return object{"properties": object{"parameters": c.scope(f).validate()}}
}

func (c *cloud) create(f flags) any {
	s := c.scope(f)
	record := object{"parameters": s.validate(), "provisioningState": "Failed"}
	c.History = object{"name": f.one("name"), "properties": record}
	record["outputs"] = s.deploy()
	record["provisioningState"] = "Succeeded"
	return c.History
}

const checkingHealth = "WARNING: Checking the health of the function app\n"

// endless ends an az that never returns.
const endless = "\n(no end)"

func (c *cloud) upload(f flags) {
	site := c.get(named(sites, f.one("name")))
	if !c.insideNetwork && (!admits(site, operatorAddress) || site["access"] != nil && at(site, "access", "scmIpSecurityRestrictionsUseMain") != true) {
		refuse("Status Code: 403, Ip Forbidden")
	}
	if !c.mayUse(c.appPrincipal(), c.storageOf(site)) || !c.reaches(site, c.storageOf(site)) {
		refuse("InaccessibleStorageException")
	}
	c.uploads++
	if site["code"] = !c.brokenCode; !runs(site) && c.oldCLI {
		refuse(checkingHealth + endless)
	} else if !runs(site) {
		refuse(checkingHealth + "Deployment was successful but the app appears to be unhealthy.")
	}
}

func (c *cloud) rest(f flags) any {
	url, method := f.one("url"), f.one("method")
	var body object
	if f["body"] != nil {
		body = parse(f.one("body")).(object)
	}
	if address, ok := strings.CutPrefix(url, "https://graph.microsoft.com/v1.0/"); ok {
		return c.graph(method, address, body, f.one("headers") == "Prefer=create-if-missing")
	}
	id, _, versioned := strings.Cut(strings.Replace(url, "{subscriptionId}", "s", 1), "?api-version=")
	if !versioned {
		refuse("MissingApiVersionParameter")
	}
	is := func(wanted, ending string) bool { return method == wanted && strings.HasSuffix(id, ending) }
	app, _, _ := strings.Cut(id, "/config/")
	switch {
	case is("", "/secrets"):
		return object{"value": mapped(c.all(secrets), func(secret object) any {
			return object{"name": path.Base(text(secret, "id")), "properties": object{"contentType": properties(secret)["contentType"]}}
		})}
	case is("", "/redisEnterprise"):
		return object{"value": anys(c.all(redis))}
	case is("", "/diagnostics"):
		return object{"value": mapped(c.all(gateways+"/diagnostics"), func(diagnostic object) any {
			return object{"name": path.Base(text(diagnostic, "id")), "properties": diagnostic["properties"]}
		})}
	case is("", "/config/configreferences/appsettings"):
		status := map[bool]string{true: "Resolved", false: "AccessToKeyVaultDenied"}[c.get(app)["resolved"] == true]
		return object{"value": []any{object{"name": "WEIR_API_KEY", "properties": object{"status": status}}}}
	case is("", ""):
		return c.get(id)
	case is("post", "/config/configreferences/appsettings/refresh"):
		c.resolveKeys(c.get(app))
	case is("post", "/listSecrets"):
		c.get(path.Dir(id))
		return object{"primaryKey": sampleKey}
	case is("patch", "/config/web"):
		site := c.get(path.Dir(path.Dir(id)))
		access, _ := site["access"].(object)
		site["access"] = pure["union"]([]any{access, body["properties"]})
	case is("delete", "/networkConfig/virtualNetwork"):
		delete(properties(c.get(path.Dir(path.Dir(id)))), "virtualNetworkSubnetId")
	case method == "put" && at(body, "properties", "restore") == true:
		c.restore(id)
	default:
		panic("the stand-in does not know: " + method + " " + url)
	}
	return nil
}

func (c *cloud) graph(method, address string, body object, upsert bool) any {
	if c.groupRightsOnly && method != "" {
		refuse("Authorization_RequestDenied")
	}
	target := &c.Principal
	if strings.HasPrefix(address, "applications(uniqueName='") {
		target = &c.Registration
	}
	if *target == nil && !upsert {
		refuse("Request_ResourceNotFound")
	} else if *target == nil {
		*target = object{"id": "the-object", "appId": "the-client"}
	}
	switch {
	case method == "patch":
		maps.Copy(*target, body)
	case method == "post":
		c.Principal["assignments"] = append(list(c.Principal["assignments"]), pure["union"]([]any{body, object{"id": "an-assignment"}}))
	case strings.HasSuffix(address, "/appRoleAssignedTo"):
		return object{"value": c.Principal["assignments"]}
	default:
		return pure["union"]([]any{*target, object{"appRoles": c.Registration["appRoles"]}})
	}
	return nil
}
