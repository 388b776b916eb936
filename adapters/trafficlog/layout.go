package trafficlog

import (
	"regexp"
	"strings"
)

// A layout spells a line of plain text, word by word:
//
//	{name}      a word, which fills that column
//	{name...}   the words up to the last [ that comes before ] "
//	"{name}"    text in quotes; without the closing one, the line may have been cut short
//	[{name}]    text in brackets
//	{name}:*    a word up to its last colon, and */{name} one after its last slash
//	{name}ms    a word with that ending
//	* and "*"   a word, or text in quotes, that is not kept
//	...         anything up to a quote
//	?           the line has what follows only as far as it goes
//
// Any other word stands for itself. More may follow a layout's end.
type layout struct {
	steps    []step
	required int
}

type step struct {
	column string
	cut    func(line string) (value, rest string, ok bool)
	check  func(value string) bool
}

// checks keep a layout from fitting by chance, as it might among the words of a prefix.
var checks = map[string]func(string) bool{
	"time": startsWithDigit, "request_time": startsWithDigit, "request_length": startsWithDigit, "bytes_received": startsWithDigit,
	"status": func(v string) bool { _, _, rest := leadingDigits(strings.TrimPrefix(v, "-"), 3); return rest == "" },
	"client": func(v string) bool { return v[len(v)-1] != ',' && v[len(v)-1] != '"' && v[len(v)-1] != ';' },
	"user":   func(v string) bool { return !strings.HasPrefix(v, "- ") && !strings.Contains(v, " - ") },
	"vhost":  isVirtualHost,
}

func startsWithDigit(v string) bool { return v != "" && isDigit(v[0]) }

// isVirtualHost tells shop.example and shop:443 from a time or a program's name.
func isVirtualHost(v string) bool {
	host := withoutPort(v)
	return (host != v || strings.Contains(v, ".")) && !strings.ContainsAny(host, "/,") && (v[0] == '[' || !strings.Contains(host, ":"))
}

func withoutPort(host string) string {
	if colon := strings.LastIndexByte(host, ':'); colon > 0 && startsWithDigit(host[colon+1:]) && isDigit(host[len(host)-1]) {
		return host[:colon]
	}
	return host
}

var layoutWord = regexp.MustCompile(`^(.*)\{(\w+)(\.*)\}(.*)$`)

func newLayout(text string) (l layout) {
	required, optional, _ := strings.Cut(text, " ? ")
	for word := range strings.FieldsSeq(required + " " + optional) {
		l.steps = append(l.steps, newStep(word))
	}
	l.required = len(strings.Fields(required))
	return l
}

func newStep(word string) step {
	parts := layoutWord.FindStringSubmatch(word)
	switch {
	case word == "*":
		return step{cut: cutWord}
	case word == `"*"`:
		return step{cut: cutQuoted}
	case word == "...":
		return step{cut: cutBeforeQuote}
	case parts == nil:
		return step{cut: cutWord, check: func(v string) bool { return v == word }}
	}
	s := step{column: parts[2], check: checks[parts[2]], cut: cutWord}
	switch before, after := parts[1], parts[4]; {
	case parts[3] != "":
		s.cut = cutPhrase
	case before == `"` && after == "":
		s.cut = cutOpenQuoted
	case before == `"`:
		s.cut = cutQuoted
	case before == "[":
		s.cut = cutBracketed
	case before != "":
		s.cut = partOfWord(func(w string) (string, bool) { at := strings.LastIndexByte(w, before[1]); return w[at+1:], at >= 0 })
	case strings.HasSuffix(after, "*"):
		s.cut = partOfWord(func(w string) (string, bool) { at := strings.LastIndexByte(w, after[0]); return w[:max(at, 0)], at > 0 })
	case after != "":
		s.cut = partOfWord(func(w string) (string, bool) { return strings.CutSuffix(w, after) })
	}
	return s
}

// match puts each step's value in values, and returns what is left of the line.
func (l *layout) match(line string, values []string) (rest string, ok bool) {
	for i := range l.steps {
		s := &l.steps[i]
		value, rest, ok := s.cut(line)
		if !ok || s.check != nil && !s.check(value) {
			clear(values[i:])
			return line, i >= l.required
		}
		values[i], line = value, rest
	}
	return line, true
}

func cutWord(line string) (value, rest string, ok bool) {
	if end := strings.IndexByte(line, ' '); end >= 0 {
		return line[:end], line[end+1:], end > 0
	}
	return line, "", line != ""
}

func partOfWord(part func(word string) (string, bool)) func(string) (string, string, bool) {
	return func(line string) (value, rest string, ok bool) {
		word, rest, _ := cutWord(line)
		value, ok = part(word)
		return value, rest, ok
	}
}

// cutPhrase takes a user's name, in which a caller may have put spaces and brackets.
func cutPhrase(line string) (value, rest string, ok bool) {
	if rest, found := strings.CutPrefix(line, "- ["); found {
		return "-", line[2:], rest != ""
	}
	before, _, found := strings.Cut(line, `] "`)
	if end := strings.LastIndex(before, " ["); found && end >= 0 {
		return line[:end], line[end+1:], true
	}
	return "", "", false
}

func cutBracketed(line string) (value, rest string, ok bool) {
	if !strings.HasPrefix(line, "[") {
		return "", "", false
	}
	value, rest, ok = strings.Cut(line[1:], "]")
	return value, strings.TrimPrefix(rest, " "), ok
}

func cutBeforeQuote(line string) (value, rest string, ok bool) {
	quote := strings.IndexByte(line, '"')
	return "", line[max(quote, 0):], quote >= 0
}

// cutQuoted cuts at the first quote that ends a word and has no backslash to escape it. Envoy escapes none.
func cutQuoted(line string) (value, rest string, ok bool) {
	if !strings.HasPrefix(line, `"`) {
		return "", "", false
	}
	for end := 1; ; end++ {
		next := strings.IndexByte(line[end:], '"')
		if next < 0 {
			return "", "", false
		}
		end += next
		value, rest = line[1:end], line[end+1:]
		if (rest == "" || rest[0] == ' ') && (line[end-1] != '\\' || (len(value)-len(strings.TrimRight(value, `\`)))%2 == 0) {
			return value, strings.TrimPrefix(rest, " "), true
		}
	}
}

func cutOpenQuoted(line string) (value, rest string, ok bool) {
	if value, rest, ok = cutQuoted(line); !ok {
		value, ok = strings.CutPrefix(line, `"`)
	}
	return value, rest, ok
}
