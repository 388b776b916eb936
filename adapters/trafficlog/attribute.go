package trafficlog

import (
	"net/netip"
	"net/url"
	"strings"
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
		"client": address, "ip": address, "forwarded_for": address, "method": methodOf, "host": hostOf, "path": pathOf,
	}
	expectations = map[string]expectation{
		"path":   {"a path that starts with /", func(v string) bool { return v[0] == '/' }},
		"method": {"a method such as GET", isMethod},
		"ip":     {"an IP address", func(v string) bool { _, err := netip.ParseAddr(v); return err == nil }},
	}
)

func newAttribute(name, column string) attribute {
	a := attribute{name: name, column: column, extract: extractors[name], expected: expectations[name]}
	if a.extract == nil && column == "forwarded_for" {
		a.extract = address
	}
	return a
}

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

// address drops a port, and all but the last of a list, since only that one was written by a proxy.
// Text that holds no address, such as a client's name, stays whole.
func address(text string) string {
	if strings.IndexByte(text, ',') < 0 && strings.IndexByte(text, ':') < 0 && !strings.HasPrefix(text, "[") {
		return text
	}
	last := strings.TrimSpace(text[strings.LastIndexByte(text, ',')+1:])
	if strings.HasPrefix(last, "[") || strings.Count(last, ":") == 1 {
		last = strings.Trim(withoutPort(last), "[]")
	}
	if _, err := netip.ParseAddr(last); err != nil {
		return text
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
