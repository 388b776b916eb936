//go:build e2e

package bicep

import (
	"maps"
	"slices"
	"strings"
)

// This file deploys a compiled template to the stand-in's Azure.

// A scope is one template with its parameters, at one place in a loop.
type scope struct {
	azure    *azure
	template object
	given    object
	group    string
	index    float64 // in the loop of a resource or an output
	inner    float64 // in the loop of a property
	items    object  // the variables of lambdas
	nodes    *[]*node
}

// A node is one resource or module of a template.
type node struct {
	*scope
	symbol, id string
	source     object
	done       bool
	outputs    object
}

func (s *scope) parameter(name string) any {
	if value, ok := s.given[name]; ok {
		return value
	}
	fallback := at(s.template, "parameters", name, "defaultValue")
	if fallback == nil {
		refuse("InvalidTemplate: the parameter %s has no value", name)
	}
	return s.value(fallback)
}

// validate checks the parameters, and returns them as a deployment's history shows them.
func (s *scope) validate() object {
	for name := range s.given {
		if at(s.template, "parameters", name) == nil {
			refuse("InvalidTemplate: there is no parameter %s", name)
		}
	}
	shown := object{}
	declared, _ := s.template["parameters"].(object)
	for name, declaration := range declared {
		value := s.parameter(name)
		if allowed := list(at(declaration, "allowedValues")); allowed != nil && !slices.Contains(allowed, value) {
			refuse("InvalidTemplate: %v is not an allowed value of %s", value, name)
		}
		if shown[name] = (object{"value": value}); strings.HasPrefix(strings.ToLower(text(declaration, "type")), "secure") {
			shown[name] = object{}
		}
	}
	return shown
}

func (s *scope) copies(loop any) (scopes []*scope) {
	if loop == nil {
		return []*scope{s}
	}
	for i := range int(s.value(at(loop, "count")).(float64)) {
		inner := *s
		if at(loop, "input") != nil && at(loop, "name") != nil {
			inner.inner = float64(i)
		} else {
			inner.index = float64(i)
		}
		scopes = append(scopes, &inner)
	}
	return scopes
}

func (s *scope) repeat(loop any) []any {
	return mapped(s.copies(loop), func(inner *scope) any { return inner.value(at(loop, "input")) })
}

// deploy takes the resources in a random order that their dependencies allow, so that a missing one shows.
func (s *scope) deploy() (outputs object) {
	s.validate()
	s.nodes = new([]*node)
	sources, named := s.template["resources"].(object)
	if !named {
		sources = object{}
		for i, source := range list(s.template["resources"]) {
			sources[show(i)] = source
		}
	}
	for _, symbol := range slices.Sorted(maps.Keys(sources)) {
		for _, inner := range s.copies(at(sources, symbol, "copy")) {
			n := &node{scope: inner, symbol: symbol, source: sources[symbol].(object)}
			n.id = resourceID(n.parent(), text(n.source, "type"), strings.Split(n.field("name"), "/"))
			if n.source["existing"] == nil && slices.ContainsFunc(*s.nodes, func(other *node) bool { return other.id == n.id && other.source["existing"] == nil }) {
				refuse("InvalidTemplate: %s is defined twice", n.id)
			}
			*s.nodes = append(*s.nodes, n)
		}
	}
	for _, i := range s.azure.random.Perm(len(*s.nodes)) {
		(*s.nodes)[i].deploy()
	}
	outputs = object{}
	declared, _ := s.template["outputs"].(object)
	for name, output := range declared {
		if loop := at(output, "copy"); loop != nil {
			outputs[name] = object{"value": s.repeat(loop)}
		} else {
			outputs[name] = s.value(output)
		}
	}
	return outputs
}

func (n *node) field(name string) string { return text(n.value(n.source[name])) }

func (n *node) parent() string {
	if group := n.field("resourceGroup"); group != "" {
		return "/subscriptions/" + n.field("subscriptionId") + "/resourceGroups/" + group
	}
	if owner := n.field("scope"); owner != "" {
		return n.group + "/providers/" + owner
	}
	return n.group
}

func (n *node) is(name string) bool {
	return name == n.symbol || name == n.id || name == text(n.source, "copy", "name") || name == n.symbol+"["+show(n.index)+"]"
}

func (n *node) deploy() {
	if n.done {
		return
	}
	n.done = true
	if n.value(n.source["condition"]) == false || n.source["existing"] != nil {
		return
	}
	for _, name := range words(list(n.value(n.source["dependsOn"]))) {
		for _, other := range *n.nodes {
			if other.is(name) {
				other.deploy()
			}
		}
	}
	if n.source["type"] == "Microsoft.Resources/deployments" {
		given := object{}
		for name, parameter := range n.value(at(n.source, "properties", "parameters")).(object) {
			given[name] = at(parameter, "value")
		}
		module := scope{azure: n.azure, template: at(n.source, "properties", "template").(object), given: given, group: n.parent()}
		n.outputs = module.deploy()
		return
	}
	resource := object{"id": n.id, "name": n.field("name"), "type": n.source["type"], "properties": object{}}
	for _, part := range []string{"location", "tags", "sku", "identity", "properties"} {
		if value := n.value(n.source[part]); value != nil {
			resource[part] = value
		}
	}
	n.azure.put(resource)
}

func (s *scope) reference(name string, full bool) any {
	for _, n := range *s.nodes {
		if n.is(name) && n.source["type"] == "Microsoft.Resources/deployments" {
			return object{"outputs": n.outputs}
		} else if n.is(name) {
			name = n.id
		}
	}
	if full {
		return s.azure.get(name)
	}
	return s.azure.get(name)["properties"]
}
