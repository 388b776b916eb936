package rules

import (
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"
)

// value is an attribute in normal form. Both fields are empty if it is absent.
type value struct {
	compared string // with patterns
	counted  string // in keys
}

// form is the way in which an attribute is normalised.
type form uint8

const (
	plainForm form = iota
	foldedForm
	methodForm
	hostForm
	pathForm
	ipForm
	clientForm
	foldedClientForm
)

func (s *Set) formOf(name string) form {
	switch {
	case name == "method":
		return methodForm
	case name == "host":
		return hostForm
	case name == "path":
		return pathForm
	case name == "ip":
		return ipForm
	case name == "client" && s.folded[name]:
		return foldedClientForm
	case name == "client":
		return clientForm
	case s.folded[name]:
		return foldedForm
	}
	return plainForm
}

// scratch is the memory that one request's normal forms are built in.
type scratch struct {
	buf      []byte
	path     string
	spelling spelling // of the path
}

func (s *scratch) reset() {
	const worthKeeping = 4 << 10
	if cap(s.buf) > worthKeeping {
		s.buf = nil
	}
	s.buf, s.path, s.spelling = s.buf[:0], "", plain
}

// since returns what was appended after start, as a string that lasts until reset.
func (s *scratch) since(start int) string {
	built := s.buf[start:]
	return unsafe.String(unsafe.SliceData(built), len(built))
}

func (s *scratch) normalise(f form, text string) value {
	switch f {
	case plainForm:
	case foldedForm:
		text = s.fold(text)
	case methodForm:
		text = s.upper(text)
	case hostForm:
		if !isNormalHost(text) {
			text = s.fold(strings.TrimRight(withoutPort(strings.TrimSpace(text)), "."))
		}
	case pathForm:
		s.path, s.spelling = s.normalPath(text)
		text = s.path
	case ipForm:
		return s.ip(text)
	case clientForm:
		return s.client(text)
	case foldedClientForm:
		return s.client(s.fold(text))
	}
	return value{text, text}
}

// hostBytes are those of a name with no port or capitals.
var hostBytes = func() (table [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyz0123456789.-" {
		table[c] = true
	}
	return table
}()

func isNormalHost(text string) bool {
	for i := range len(text) {
		if !hostBytes[text[i]] {
			return false
		}
	}
	return !strings.HasSuffix(text, ".")
}

func needsFolding(text string) bool {
	for i := range len(text) {
		if c := text[i]; c-'A' < 26 || c >= utf8.RuneSelf {
			return true
		}
	}
	return false
}

// fold removes letter case. Bytes that are not UTF-8 stay as they are, and so stay distinct.
func (s *scratch) fold(text string) string {
	if !needsFolding(text) {
		return text
	}
	start := len(s.buf)
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if size == 1 {
			s.buf = append(s.buf, lowerASCII(text[i]))
		} else {
			s.buf = utf8.AppendRune(s.buf, unicode.ToLower(unicode.ToUpper(r)))
		}
		i += size
	}
	return s.since(start)
}

func folded(text string) string { return new(scratch).fold(text) }

func lowerASCII(c byte) byte {
	if c-'A' < 26 {
		return c + 'a' - 'A'
	}
	return c
}

func (s *scratch) upper(text string) string {
	start := len(s.buf)
	for i := range len(text) {
		c := text[i]
		if c-'a' < 26 {
			c -= 'a' - 'A'
		}
		s.buf = append(s.buf, c)
	}
	return s.since(start)
}

// Normal returns a value as requests with it are counted.
func (s *Set) Normal(attribute, text string) string {
	return new(scratch).normalise(s.formOf(attribute), text).counted
}
