package trafficlog

import (
	"cmp"
	"net/netip"
	"net/url"
	"strings"

	"github.com/weir-limiter/weir/core/rules"
)

// attribute is one of Options.Attributes.
type attribute struct {
	name, column string
	extract      func(text string) string // finds the value in a column that holds more
	expected     expectation
}

// expectation is what an attribute that Weir knows looks like.
type expectation struct {
	what string
	fits func(value string) bool
}

var (
	extractors = map[string]func(string) string{
		"method": methodOf, "host": hostOf, "path": pathOf,
	}
	expectations = map[string]expectation{
		"path":   {"a path that starts with /", func(v string) bool { return v[0] == '/' }},
		"method": {"a method such as GET", isMethod},
		"ip":     {"an IP address", func(v string) bool { _, err := netip.ParseAddr(v); return err == nil }},
	}
)

func (r *Reader) newAttribute(name string) attribute {
	column := r.sources[name]
	if name == "remote_address" { // Envoy's name for it
		column = cmp.Or(column, r.sources["ip"])
	}
	if column == "" && isIP(name) && r.sources["client"] == "forwarded_for" { // a gateway gives them one value
		column = "forwarded_for"
	}
	a := attribute{name: name, column: cmp.Or(column, name), extract: extractors[name], expected: expectations[name]}
	if isIP(name) || name == "client" || a.extract == nil && a.column == "forwarded_for" {
		a.extract = r.addresses.client
	}
	return a
}

func isIP(name string) bool { return name == "ip" || name == "remote_address" }

func (a *attribute) value(f *format, cells []*cell) (text string) {
	for _, cell := range cells {
		if cell.text != "" && (cell.text != "-" || f.name == "") {
			text = cell.text
			break
		}
	}
	if a.extract != nil {
		text = a.extract(strings.TrimSpace(text))
	}
	if f.escaped {
		if sent, err := url.PathUnescape(text); err == nil {
			return sent
		}
	}
	return text
}

// addresses finds clients in lists such as X-Forwarded-For.
type addresses struct {
	proxies     rules.Proxies
	asked       bool   // the options name forwarded_for, so some proxy is in front
	listed      bool   // a list has been read
	likelyProxy string // the end of a list, if no proxy was named
}

// client drops a port, and of a list all but the entry that the service would take.
// Text that holds no address, such as a client's name, stays whole.
func (a *addresses) client(text string) string {
	if strings.IndexByte(text, ',') < 0 && strings.IndexByte(text, ':') < 0 && !strings.HasPrefix(text, "[") {
		return text
	}
	last, _ := a.proxies.Client(text)
	if strings.HasPrefix(last, "[") || strings.Count(last, ":") == 1 {
		last = strings.Trim(withoutPort(last), "[]")
	}
	address, err := netip.ParseAddr(last)
	if err != nil {
		return text
	}
	if strings.Contains(text, ",") {
		a.listed = true
		if a.likelyProxy == "" && len(a.proxies) == 0 && (a.asked || address.IsPrivate() || address.IsLoopback()) {
			a.likelyProxy = strings.Clone(last)
		}
	}
	return last
}

func isMethod(text string) bool {
	for i := range len(text) {
		if c := text[i] | ' '; (c < 'a' || c > 'z') && (i == 0 || text[i] != '-' && text[i] != '_') {
			return false
		}
	}
	return text != ""
}

// splitRequest splits GET /orders/1 HTTP/1.1.
func splitRequest(text string) (method, target string, ok bool) {
	method, target, found := strings.Cut(text, " ")
	if !found || !isMethod(method) {
		return "", "", false
	}
	if end := strings.LastIndexByte(target, ' '); end >= 0 && strings.HasPrefix(target[end:], " HTTP/") {
		target = target[:end]
	}
	return method, target, true
}

func methodOf(text string) string {
	if method, _, ok := splitRequest(text); ok {
		return method
	}
	return text
}

func targetOf(text string) string {
	if strings.HasPrefix(text, "/") {
		return text
	}
	if _, target, ok := splitRequest(text); ok && strings.Contains(target, "/") {
		return target
	}
	return text
}

func hostOf(text string) string {
	host, path, isURL := splitURL(targetOf(text))
	if !isURL && !strings.HasPrefix(path, "/") && path != "*" {
		return text
	}
	return host
}

func pathOf(text string) string {
	_, path, _ := splitURL(targetOf(text))
	return path
}

// splitURL drops the query and splits an absolute URL. Anything else is all path. Unlike
// url.Parse, it decodes nothing and refuses nothing: the rules must see what the gateway would send.
func splitURL(text string) (host, path string, isURL bool) {
	text, _, _ = strings.Cut(text, "?") // no rule sees the query, and it would fill the memory
	scheme, rest, _ := strings.Cut(text, "/")
	if !strings.HasSuffix(scheme, ":") || !strings.HasPrefix(rest, "/") {
		return "", text, false
	}
	rest = rest[1:]
	if end := strings.IndexByte(rest, '/'); end >= 0 {
		return rest[:end], rest[end:], true
	}
	return rest, "/", true
}
