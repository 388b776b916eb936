//go:build e2e

package bicep

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// This file evaluates the expressions of a compiled template, as far as Weir's templates use them.

type object = map[string]any

// A refusal is an error of the stand-in's Azure. It is raised as a panic, and ends the az command.
type refusal string

func refuse(format string, args ...any) { panic(refusal(fmt.Sprintf(format, args...))) }

// An expression is parsed into a function of its scope.
type expression func(*scope) any

// value evaluates every expression in a part of a template. As in Azure, a null property is left out.
func (s *scope) value(node any) any {
	switch node := node.(type) {
	case string:
		if !strings.HasPrefix(node, "[") || !strings.HasSuffix(node, "]") {
			return node
		}
		return (&parser{node[1 : len(node)-1]}).expression()(s)
	case []any:
		return mapped(node, s.value)
	case object:
		result := object{}
		for key, child := range node {
			if key == "copy" {
				for _, loop := range list(child) {
					result[text(loop, "name")] = s.repeat(loop)
				}
			} else if value := s.value(child); value != nil {
				result[s.value(key).(string)] = value
			}
		}
		return result
	}
	return node
}

type parser struct{ rest string }

func (p *parser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimLeft(p.rest, " "), prefix)
	return found
}

func (p *parser) until(delimiters string) (word string) {
	end := strings.IndexAny(p.rest, delimiters)
	if end < 0 {
		end = len(p.rest)
	}
	word, p.rest = p.rest[:end], p.rest[end:]
	return word
}

func constant(value any) expression { return func(*scope) any { return value } }

func (p *parser) expression() expression {
	result := p.operand()
	for {
		var key expression
		switch {
		case p.take("."):
			key = constant(p.until(".[](),"))
		case p.take("["):
			key = p.expression()
			p.take("]")
		default:
			return result
		}
		container := result
		result = func(s *scope) any {
			found := at(container(s), key(s))
			if found == nil {
				refuse("InvalidTemplate: there is no %v", key(s))
			}
			return found
		}
	}
}

func (p *parser) operand() expression {
	if p.take("'") {
		var literal strings.Builder
		for {
			literal.WriteString(p.until("'"))
			if p.rest = p.rest[1:]; !strings.HasPrefix(p.rest, "'") {
				return constant(literal.String())
			}
			literal.WriteByte('\'')
			p.rest = p.rest[1:]
		}
	}
	name := p.until("(),]")
	if number, err := strconv.ParseFloat(name, 64); err == nil {
		return constant(number)
	}
	var args []expression
	for p.take("("); !p.take(")"); p.take(",") {
		args = append(args, p.expression())
	}
	return func(s *scope) any {
		switch name {
		case "if":
			if args[0](s).(bool) {
				return args[1](s)
			}
			return args[2](s)
		case "lambda":
			return func(item any) any {
				inner := *s
				inner.items = object{}
				maps.Copy(inner.items, s.items)
				inner.items[show(args[0](s))] = item
				return args[1](&inner)
			}
		}
		return s.call(name, mapped(args, func(arg expression) any { return arg(s) }))
	}
}

// call runs a function that depends on where it is called.
func (s *scope) call(name string, args []any) any {
	switch name {
	case "parameters":
		return s.parameter(text(args, 0))
	case "variables":
		return s.value(at(s.template, "variables", args[0]))
	case "lambdaVariables":
		return s.items[text(args, 0)]
	case "copyIndex":
		if len(args) > 0 {
			return s.inner
		}
		return s.index
	case "reference":
		return s.reference(text(args, 0), strings.EqualFold(text(args, 2), "full"))
	case "resourceGroup":
		return object{"id": s.group, "location": "westeurope"}
	case "resourceId":
		return resourceID(s.group, text(args, 0), words(args[1:]))
	}
	if namespace, member, defined := strings.Cut(name, "."); defined {
		for _, functions := range list(s.template["functions"]) {
			if function := at(functions, "members", member); function != nil && text(functions, "namespace") == namespace {
				inner := *s
				inner.given = object{}
				for i, parameter := range list(at(function, "parameters")) {
					inner.given[text(parameter, "name")] = args[i]
				}
				return inner.value(at(function, "output", "value"))
			}
		}
	}
	if pure[name] == nil {
		panic("the stand-in lacks the template function " + name)
	}
	return pure[name](args)
}

var pure = map[string]func(a []any) any{
	"null":        func([]any) any { return nil },
	"true":        func([]any) any { return true },
	"false":       func([]any) any { return false },
	"not":         func(a []any) any { return !a[0].(bool) },
	"and":         func(a []any) any { return !slices.Contains(a, any(false)) },
	"or":          func(a []any) any { return slices.Contains(a, any(true)) },
	"equals":      func(a []any) any { return reflect.DeepEqual(a[0], a[1]) },
	"greater":     func(a []any) any { return a[0].(float64) > a[1].(float64) },
	"add":         func(a []any) any { return a[0].(float64) + a[1].(float64) },
	"length":      func(a []any) any { return float64(reflect.ValueOf(a[0]).Len()) },
	"empty":       func(a []any) any { return a[0] == nil || reflect.ValueOf(a[0]).Len() == 0 },
	"tryGet":      func(a []any) any { return at(a[0], a[1:]...) },
	"coalesce":    func(a []any) any { return a[slices.IndexFunc(a, func(v any) bool { return v != nil })] },
	"createArray": func(a []any) any { return a },
	"string":      func(a []any) any { return show(a[0]) },
	"json":        func(a []any) any { return parse(text(a, 0)) },
	"trim":        func(a []any) any { return strings.TrimSpace(text(a, 0)) },
	"toLower":     func(a []any) any { return strings.ToLower(text(a, 0)) },
	"replace":     func(a []any) any { return strings.ReplaceAll(text(a, 0), text(a, 1), text(a, 2)) },
	"join":        func(a []any) any { return strings.Join(words(list(a[0])), text(a, 1)) },
	"map":         func(a []any) any { return mapped(list(a[0]), a[1].(func(any) any)) },
	"filter": func(a []any) any {
		return slices.DeleteFunc(slices.Clone(list(a[0])), func(item any) bool { return a[1].(func(any) any)(item) == false })
	},
	"split": func(a []any) any {
		return mapped(strings.Split(text(a, 0), text(a, 1)), func(part string) any { return part })
	},
	"contains": func(a []any) any {
		return slices.Contains(list(a[0]), a[1]) || strings.Contains(text(a, 0), text(a, 1))
	},
	"startsWith": func(a []any) any { return strings.HasPrefix(text(a, 0), text(a, 1)) },
	"endsWith":   func(a []any) any { return strings.HasSuffix(text(a, 0), text(a, 1)) },
	"format": func(a []any) any {
		pairs := []string{"{{", "{", "}}", "}"}
		for i, arg := range a[1:] {
			pairs = append(pairs, fmt.Sprintf("{%d}", i), show(arg))
		}
		return strings.NewReplacer(pairs...).Replace(text(a, 0))
	},
	"createObject": func(a []any) any {
		result := object{}
		for pair := range slices.Chunk(a, 2) {
			result[text(pair, 0)] = pair[1]
		}
		return result
	},
	"concat":  func(a []any) any { return slices.Concat(mapped(a, list)...) },
	"last":    func(a []any) any { return list(a[0])[len(list(a[0]))-1] },
	"indexOf": func(a []any) any { return float64(slices.Index(list(a[0]), a[1])) },
	"take":    func(a []any) any { return text(a, 0)[:min(len(text(a, 0)), int(a[1].(float64)))] },
	"union": func(a []any) any {
		if _, lists := a[0].([]any); lists {
			var distinct []any
			for _, item := range slices.Concat(mapped(a, list)...) {
				if !slices.Contains(distinct, item) {
					distinct = append(distinct, item)
				}
			}
			return distinct
		}
		result := object{}
		for _, part := range a {
			maps.Copy(result, part.(object))
		}
		return result
	},
	"items": func(a []any) any {
		return mapped(slices.Sorted(maps.Keys(a[0].(object))), func(key string) any { return object{"key": key, "value": at(a[0], key)} })
	},
	"uniqueString":           func(a []any) any { return digest(a...)[:13] },
	"guid":                   func(a []any) any { return digest(a...)[:32] },
	"cidrSubnet":             func(a []any) any { return fmt.Sprintf("part %v of %v", a[2], a[0]) },
	"subscriptionResourceId": func(a []any) any { return resourceID(subscription, text(a, 0), words(a[1:])) },
	"extensionResourceId":    func(a []any) any { return resourceID(text(a, 0), text(a, 1), words(a[2:])) },
	"tenant":                 func([]any) any { return object{"tenantId": "the-tenant"} },
	"environment": func([]any) any {
		return object{"suffixes": object{"storage": "core.windows.net"}, "authentication": object{"loginEndpoint": "https://login.example/"}}
	},
}

func resourceID(parent, kind string, names []string) string {
	kinds := strings.Split(kind, "/")
	id := parent + "/providers/" + kinds[0]
	for i, name := range names {
		id += "/" + kinds[i+1] + "/" + name
	}
	return id
}

func digest(parts ...any) string {
	sum := sha256.Sum256([]byte(show(parts)))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:]))
}

// at follows names and indexes into JSON, and gives nil where there is nothing.
func at(node any, path ...any) any {
	for _, step := range path {
		if name, ok := step.(string); ok {
			fields, _ := node.(object)
			node = fields[name]
		} else if i := int(reflect.ValueOf(step).Convert(reflect.TypeFor[int]()).Int()); i < len(list(node)) {
			node = list(node)[i]
		} else {
			return nil
		}
	}
	return node
}

func text(node any, path ...any) string {
	found, _ := at(node, path...).(string)
	return found
}

func list(node any) []any {
	items, _ := node.([]any)
	return items
}

func words(items []any) []string { return mapped(items, show) }

func mapped[A, B any](items []A, f func(A) B) []B {
	result := make([]B, len(items))
	for i, item := range items {
		result[i] = f(item)
	}
	return result
}

// show gives a string as it is, and anything else as JSON.
func show(value any) string {
	if s, ok := value.(string); ok {
		return s
	}
	encoded, _ := json.Marshal(value)
	return string(encoded)
}

func parse(source string) (value any) {
	if err := json.Unmarshal([]byte(source), &value); err != nil {
		refuse("not JSON: %s", source)
	}
	return value
}
