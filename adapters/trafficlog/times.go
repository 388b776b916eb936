package trafficlog

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/meter"
)

const (
	earliestClock = 7305 * meter.Day   // 1990-01-01
	lastTime      = 84_006 * meter.Day // 2200-01-01

	day = 24 * time.Hour

	// Spreadsheets count days from 1899-12-30. These are 1970, 2000 and 2100.
	serialEpoch, firstSerial, lastSerial = 25_569, 36_526, 73_051
)

var (
	errNotTime = errors.New("is not a time (write it as 2026-03-15T10:00:00Z, or as Unix seconds)")

	namedUnit = regexp.MustCompile(`(?i)(ms|millis|milliseconds)\W*$|[\W_](s|secs?|seconds|us|ns)\W*$`)

	exponentNumber = regexp.MustCompile(`^\d[.,]?\d{0,20}[eE][+-]?\d{1,2}$`)
	groupedNumber  = regexp.MustCompile(`^(\d{1,3}(?:[,.' \x{a0}\x{202f}]\d{3}){3,4})([.,]\d+|)$`) // a fifth group is the same instant as a fraction
	roundedNumber  = regexp.MustCompile(`^\d[.,]\d{1,5}E\+(09|1\d)$`)
)

// timeParser reads the times of one file.
type timeParser struct {
	dates *dateParser

	given       time.Duration // the unit of every plain number
	smallUnit   time.Duration // of a number too small to be a Unix time in milliseconds; the first one decides
	named       bool          // the column's name gave that unit
	withSeconds bool          // some time was spelled to the second or finer

	// Of the numbers that are too small to be a clock's:
	count, least, most int64
	fractions          bool
}

func (p *timeParser) setNamedUnit(column string) {
	switch found := namedUnit.FindStringSubmatch(column); {
	case found == nil:
	case found[1] != "":
		p.smallUnit, p.named = time.Millisecond, true
	default:
		p.smallUnit, p.named = cmp.Or(Units[strings.ToLower(found[2])], time.Second), true
	}
}

// inDoubt reports whether the unit was guessed, and a finer one would give a log of a likely length too.
func (p *timeParser) inDoubt() bool {
	switch span := p.most - p.least; {
	case p.named:
		return false
	case p.smallUnit == day:
		return span > 3650
	case p.fractions: // which a finer unit than the second seldom has
		return span > 7*86_400
	default:
		return span > 3600
	}
}

// parse returns microseconds since the Unix epoch. If the date could be read
// either way round, at is month first and at+swapped is day first.
func (p *timeParser) parse(text string) (at, swapped int64, err error) {
	whole, digits, rest := leadingDigits(text, 18)
	billionths, rest := leadingFraction(rest)
	switch {
	case p.given != 0 && digits > 0 && rest == "":
		at, p.withSeconds = scale(whole, billionths, p.given), true
	case digits == 14 && rest == "" && text[0] == '2':
		at, err = p.parseCompact(text)
	case digits == 18 && len(rest) == 1 && isDigit(rest[0]):
		at, p.withSeconds = whole/100, true // nanoseconds
	case digits > 0 && rest == "":
		at, err = p.fromNumber(whole, billionths)
	case digits == 1 && !strings.Contains(text, ":") && exponentNumber.MatchString(text):
		return p.parseExponent(text)
	case digits <= 3 && !strings.Contains(text, ":") && groupedNumber.MatchString(text):
		parts := groupedNumber.FindStringSubmatch(text)
		return p.parse(onlyDigits(parts[1]) + parts[2])
	default:
		at, swapped, err = p.parseSpelled(text)
	}
	if err == nil && (at < 0 || at >= lastTime) {
		err = errors.New("is not between 1970 and 2200")
	}
	return at, swapped, err
}

// fromNumber tells a Unix time's unit by its size.
func (p *timeParser) fromNumber(whole, billionths int64) (int64, error) {
	p.withSeconds = true
	switch {
	case p.named && p.smallUnit < time.Millisecond && whole < 1e14:
	case whole >= 1e17:
		return whole / 1000, nil
	case whole >= 1e14:
		return whole, nil
	case whole >= 1e11:
		return whole*meter.Millisecond + billionths/1e6, nil
	}
	if whole < earliestClock/meter.Second {
		if p.count++; p.count == 1 {
			p.least = whole
		}
		p.least, p.most, p.fractions = min(p.least, whole), max(p.most, whole), p.fractions || billionths > 0
	}
	isSerial := firstSerial <= whole && whole < lastSerial
	if p.smallUnit == 0 {
		if p.smallUnit = time.Second; isSerial {
			p.smallUnit = day
		}
	}
	switch {
	case p.smallUnit != day:
		return scale(whole, billionths, p.smallUnit), nil
	case !isSerial:
		return 0, errors.New("is not a spreadsheet day number, as the first time was")
	}
	milliseconds := (billionths*86_400 + 5e5) / 1e6
	return (whole-serialEpoch)*meter.Day + milliseconds*meter.Millisecond, nil
}

// scale returns microseconds, or lastTime if they would be more.
func scale(whole, billionths int64, unit time.Duration) int64 {
	if unit < time.Microsecond {
		return whole / 1000
	}
	each := unit.Microseconds()
	return min(whole, lastTime/each)*each + billionths*each/1e9
}

func (p *timeParser) parseExponent(text string) (at, swapped int64, err error) {
	if roundedNumber.MatchString(text) {
		return 0, 0, fatal{errors.New("was rounded by a spreadsheet: format the column as a number with all its digits and save it again")}
	}
	exact, _ := new(big.Rat).SetString(strings.Replace(text, ",", ".", 1))
	return p.parse(strings.TrimSuffix(exact.FloatString(9), ".000000000"))
}

func (p *timeParser) parseCompact(text string) (int64, error) {
	t, err := time.Parse("20060102150405", text)
	if err != nil {
		return 0, errNotTime
	}
	p.withSeconds = true
	return t.UnixMicro(), nil
}

// parseSpelled reads a date, then a time of day, then a zone. The date is apart
// because it seldom changes from line to line.
func (p *timeParser) parseSpelled(text string) (at, swapped int64, err error) {
	date, clock := splitClock(text)
	if date == "" && clock != "" {
		return 0, 0, errors.New("has no date: in a spreadsheet, format the column as yyyy-mm-dd hh:mm:ss.000 and save it again")
	}
	var sinceMidnight int64
	if clock != "" {
		if sinceMidnight, err = p.parseClock(clock); err != nil {
			return 0, 0, err
		}
	}
	midnight, swapped, err := p.dates.parse(date)
	return midnight + sinceMidnight, swapped, err
}

func splitClock(text string) (date, clock string) {
	colon := strings.IndexByte(text, ':')
	if colon < 0 {
		return text, ""
	}
	start := colon
	for start > 0 && isDigit(text[start-1]) {
		start--
	}
	if colon-start == 4 { // an access log's 15/Mar/2026:10:00:00
		return text[:colon], text[colon+1:]
	}
	return text[:start], text[start:]
}

func (p *timeParser) parseClock(text string) (int64, error) {
	hour, hourDigits, rest := leadingDigits(text, 2)
	minute, minuteDigits, rest := leadingDigits(strings.TrimPrefix(rest, ":"), 2)
	var second, billionths int64
	secondDigits := 2
	if after, found := strings.CutPrefix(rest, ":"); found {
		second, secondDigits, rest = leadingDigits(after, 2)
		billionths, rest = leadingFraction(rest)
		p.withSeconds = true
	}
	if rest = strings.TrimSpace(rest); len(rest) >= 2 && hour <= 12 {
		if strings.EqualFold(rest[:2], "AM") {
			hour, rest = hour%12, rest[2:]
		} else if strings.EqualFold(rest[:2], "PM") {
			hour, rest = hour%12+12, rest[2:]
		}
	}
	if hourDigits == 0 || minuteDigits != 2 || secondDigits != 2 || hour > 23 || minute > 59 || second > 60 {
		return 0, errNotTime
	}
	offset, err := parseZone(strings.TrimSpace(rest))
	return (hour*3600+minute*60+second-offset)*meter.Second + billionths/1000, err
}

// parseZone returns the seconds east of UTC. No zone is UTC.
func parseZone(zone string) (int64, error) {
	text := strings.TrimPrefix(strings.TrimPrefix(zone, "UTC"), "GMT")
	if text == "" || text == "Z" || text == "z" {
		return 0, nil
	}
	hours, digits, rest := leadingDigits(text[1:], 2)
	minutes, _, rest := leadingDigits(strings.TrimPrefix(rest, ":"), 2)
	offset := hours*3600 + minutes*60
	if digits > 0 && hours <= 14 && minutes < 60 && (rest == "" || rest[0] == ' ') { // the zone's name may follow
		switch text[0] {
		case '+':
			return offset, nil
		case '-':
			return -offset, nil
		}
	}
	return 0, fmt.Errorf("ends in %s, which is no offset such as Z or +01:00", quote(zone))
}
