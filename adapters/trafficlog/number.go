package trafficlog

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var (
	// The submatches are the whole part and the fraction.
	pointNumber = regexp.MustCompile(`^([1-9]\d{0,2}(?:[,' \x{a0}\x{202f}]\d{3})+|\d+)(?:\.(\d+))?$`)
	commaNumber = regexp.MustCompile(`^([1-9]\d{0,2}(?:[.' \x{a0}\x{202f}]\d{3})+|\d+)(?:,(\d+))?$`)
)

// parseAmount reads a cost or a latency. Where the file's separator leaves the decimal mark
// open, a number with two readings is an error.
func parseAmount(text string, eitherMark bool) (float64, error) {
	if n, digits, rest := leadingDigits(text, 18); digits > 0 && rest == "" {
		return float64(n), nil
	}
	withPoint, pointOK := parseDecimal(text)
	if !pointOK {
		withPoint, pointOK = parseGrouped(pointNumber, text)
	}
	if pointOK && !eitherMark {
		return withPoint, nil
	}
	withComma, commaOK := parseGrouped(commaNumber, text)
	switch {
	case pointOK && commaOK && withPoint != withComma:
		return 0, fatal{fmt.Errorf("%s could be %v or %v: save the column without thousands separators, or the file with commas", quote(text), withPoint, withComma)}
	case pointOK:
		return withPoint, nil
	case commaOK:
		return withComma, nil
	}
	return 0, fmt.Errorf("%s is not a number of 0 or more", quote(text))
}

func parseGrouped(spelling *regexp.Regexp, text string) (float64, bool) {
	parts := spelling.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	return parseDecimal(onlyDigits(parts[1]) + "." + parts[2])
}

func onlyDigits(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r < '0' || r > '9' }), "")
}

func parseDecimal(text string) (float64, bool) {
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && n >= 0 && !math.IsInf(n, 0)
}

// leadingDigits splits off up to most digits, and returns their value and count.
func leadingDigits(text string, most int) (n int64, count int, rest string) {
	for count < min(most, len(text)) && isDigit(text[count]) {
		n = n*10 + int64(text[count]-'0')
		count++
	}
	return n, count, text[count:]
}

// leadingFraction splits off a decimal mark and its digits, and returns them in billionths.
func leadingFraction(text string) (billionths int64, rest string) {
	if len(text) < 2 || text[0] != '.' && text[0] != ',' || !isDigit(text[1]) {
		return 0, text
	}
	billionths, count, rest := leadingDigits(text[1:], 9)
	for range 9 - count {
		billionths *= 10
	}
	for rest != "" && isDigit(rest[0]) {
		rest = rest[1:]
	}
	return billionths, rest
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// quote makes a value safe and short enough for a message.
func quote(text string) string { return fmt.Sprintf("%.60q", text) }
