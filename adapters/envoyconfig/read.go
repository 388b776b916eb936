package envoyconfig

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/core/rules"
)

// node is a domain or one of the descriptors below it.
type node struct {
	at             string // file:line
	key, value     string
	limit          *limit
	shadow, shared bool
	below          []*node
}

type limit struct {
	count    int64
	period   string // as a rate spells it, or "" if it is unlimited
	name     string
	replaces []string
}

// periods are Envoy ratelimit's units. It counts the long ones from the Unix epoch, not by the calendar.
var periods = map[string]string{"second": "s", "minute": "min", "hour": "h", "day": "day", "week": "7day", "month": "30day", "year": "365day"}

// reader gathers the domains of all files.
type reader struct {
	problems
	domains []*node
	file    string
	above   int             // lines of it, before the document that is being read
	seen    map[string]bool // files and folders, by their real paths
}

// readDomain joins the files of one domain, as MERGE_DOMAIN_CONFIG does.
func (r *reader) readDomain(root *rules.Node) {
	f := r.fields(root, "a config", "domain", "descriptors", "name")
	if f == nil {
		return
	}
	name := r.text(f, "domain")
	if name == "" {
		r.add(r.at(root), "the config has no domain")
	}
	i := slices.IndexFunc(r.domains, func(d *node) bool { return d.value == name })
	if i < 0 {
		i, r.domains = len(r.domains), append(r.domains, &node{key: "domain", value: name})
	}
	r.readBelow(r.domains[i], f)
}

func (r *reader) readBelow(parent *node, f fields) {
	first := map[[2]string]*node{}
	for _, n := range parent.below {
		first[[2]string{n.key, n.value}] = n
	}
	for _, item := range r.list(f, "descriptors") {
		n := r.readDescriptor(item)
		if n == nil {
			continue
		}
		if twin := first[[2]string{n.key, n.value}]; twin != nil {
			r.add(n.at, "this descriptor has the same key and value as the one at %s; keep one", twin.at)
			continue
		}
		first[[2]string{n.key, n.value}], parent.below = n, append(parent.below, n)
	}
}

func (r *reader) readDescriptor(item *rules.Node) *node {
	// The two metric fields need no counterpart: Weir's statistics show keys anyway.
	f := r.fields(item, "a descriptor", "key", "value", "rate_limit", "descriptors", "shadow_mode", "share_threshold",
		"detailed_metric", "value_to_metric", "quota_mode", "metadata")
	if f == nil {
		return nil
	}
	n := &node{at: r.at(item), key: r.text(f, "key"), value: r.text(f, "value"), shadow: r.flag(f, "shadow_mode"), shared: r.flag(f, "share_threshold")}
	switch {
	case n.key == "":
		r.add(n.at, "the descriptor has no key")
	case strings.TrimSpace(n.key) != n.key:
		r.add(n.at, "the key %q starts or ends with a space, which no attribute's name does; rename it", n.key)
	case n.value == "" && strings.Contains(n.key, "*"):
		r.add(n.at, "the key %q is a wildcard, and Weir has those only in values; list the keys that it stands for", n.key)
	case n.shared && !n.isWildcard():
		r.add(n.at, "share_threshold needs a value with a *")
	}
	if r.flag(f, "quota_mode") {
		r.add(r.at(f["quota_mode"]), "quota_mode cannot be carried over, since Weir sends Envoy no dynamic metadata; remove it, or write shadow_mode")
	}
	if m := f["metadata"]; m != nil && (m.Kind != rules.Map || len(m.Fields) > 0) {
		r.add(r.at(m), "metadata cannot be carried over, since Weir sends Envoy no dynamic metadata; remove it")
	}
	if f["rate_limit"] != nil {
		n.limit = r.readLimit(f["rate_limit"])
	}
	r.readBelow(n, f)
	return n
}

func (r *reader) readLimit(item *rules.Node) *limit {
	f := r.fields(item, "rate_limit", "unit", "requests_per_unit", "unlimited", "name", "replaces")
	if f == nil {
		return nil
	}
	unit := r.text(f, "unit")
	l := &limit{name: r.text(f, "name"), period: periods[strings.ToLower(unit)]}
	if unlimited := r.flag(f, "unlimited"); unlimited && l.period != "" {
		r.add(r.at(item), "the limit has a unit and is unlimited too; keep one")
	} else if !unlimited && l.period == "" {
		r.add(r.at(item), "the unit %.40q is not second, minute, hour, day, week, month or year", unit)
	}
	if text := r.text(f, "requests_per_unit"); text != "" {
		count, err := strconv.ParseUint(text, 0, 32)
		if l.count = int64(count); err != nil {
			r.add(r.at(f["requests_per_unit"]), "requests_per_unit %.40q is not a whole number from 0 to 4294967295", text)
		}
	}
	for _, entry := range r.list(f, "replaces") {
		if name := r.text(r.fields(entry, "an entry of replaces", "name"), "name"); name == "" || name == l.name {
			r.add(r.at(entry), "an entry of replaces needs the name of another limit")
		} else {
			l.replaces = append(l.replaces, name)
		}
	}
	return l
}

// fields are a map's values by name, without the null ones.
type fields map[string]*rules.Node

func (r *reader) at(n *rules.Node) string { return fmt.Sprintf("%s:%d", r.file, r.above+n.Line) }

func (r *reader) fields(n *rules.Node, what string, known ...string) fields {
	if n.Kind != rules.Map {
		r.add(r.at(n), "%s is %v, and must be a map of %s", what, n.Kind, strings.Join(known, ", "))
		return nil
	}
	all := fields{}
	for _, f := range n.Fields {
		switch at := r.at(&rules.Node{Line: f.Line}); {
		case !slices.Contains(known, f.Name):
			r.add(at, "%.40q is not a field of %s; it has %s", f.Name, what, strings.Join(known, ", "))
		case all[f.Name] != nil:
			r.add(at, "%s is given twice; keep one", f.Name)
		case f.Value.Kind != rules.Null:
			all[f.Name] = f.Value
		}
	}
	return all
}

// of returns a field that is of that kind, or else an empty node.
func (r *reader) of(f fields, name string, kind rules.Kind) *rules.Node {
	if n := f[name]; n != nil && n.Kind == kind {
		return n
	} else if n != nil {
		r.add(r.at(n), "%s is %v, and must be %v", name, n.Kind, kind)
	}
	return new(rules.Node)
}

func (r *reader) text(f fields, name string) string { return r.of(f, name, rules.Scalar).Text }

func (r *reader) list(f fields, name string) []*rules.Node { return r.of(f, name, rules.List).Items }

// flag reads the booleans of YAML 1.1, as Envoy ratelimit does.
func (r *reader) flag(f fields, name string) bool {
	text := strings.ToLower(r.text(f, name))
	set := slices.Contains([]string{"true", "yes", "y", "on"}, text)
	if !set && !slices.Contains([]string{"", "false", "no", "n", "off"}, text) {
		r.add(r.at(f[name]), "%s is %.40q, and must be true or false", name, text)
	}
	return set
}
