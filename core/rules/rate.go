package rules

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/meter"
)

// Rate is a count in a period.
type Rate struct {
	Count  int64
	Period time.Duration // a month is taken as 30 days, and a year as 365

	calendar span   // set if the period was written as one day, week, month or year
	written  string // the period as the user wrote it
}

// String returns the rate as a rule file spells it, or a concurrency limit in words.
func (r Rate) String() string {
	if r.Period == 0 {
		return fmt.Sprintf("%d at once", r.Count)
	}
	return fmt.Sprintf("%d/%s", r.Count, cmp.Or(r.written, strconv.FormatFloat(r.Period.Seconds(), 'f', -1, 64)+"s"))
}

// PerSecond returns the rate as one number, or 0 for a concurrency limit.
func (r Rate) PerSecond() float64 {
	if r.Period == 0 {
		return 0
	}
	return float64(r.Count) / r.Period.Seconds()
}

func (r Rate) exceeds(other Rate) bool {
	return big.NewRat(r.Count, max(int64(r.Period), 1)).Cmp(big.NewRat(other.Count, max(int64(other.Period), 1))) > 0
}

func (r Rate) samePeriod(other Rate) bool {
	return r.Period == other.Period && max(r.calendar, day) == max(other.calendar, day)
}

// span is a period of the calendar, at its usual length.
type span time.Duration

const (
	day   = span(24 * time.Hour)
	week  = 7 * day
	month = 30 * day
	year  = 365 * day
	// lifetime is one window from the epoch, as long as a counter can last.
	lifetime = span(meter.Horizon) * span(time.Microsecond)
)

func (s span) varies() bool { return s >= month }

var (
	units = map[string]time.Duration{
		"ms": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": time.Duration(day), "day": time.Duration(day),
		"w": time.Duration(week), "week": time.Duration(week),
		"month": time.Duration(month),
		"y":     time.Duration(year), "yr": time.Duration(year), "year": time.Duration(year),
	}
	periodSyntax = regexp.MustCompile(`^(\d{1,18}(?:\.\d{1,9})?)? *([a-zA-Z]+)$`)
	numberSyntax = regexp.MustCompile(`^(\d+(_\d+)*(\.\d+)?|\.\d+)([eE][-+]?\d{1,3})?$`)
)

const maxPeriodDays = meter.MaxPeriod / meter.Day

func parseRate(text string) (Rate, error) {
	countText, periodText, found := strings.Cut(text, "/")
	if !found {
		return Rate{}, errors.New("has no period")
	}
	rate := Rate{written: strings.TrimSpace(periodText)}
	var err error
	if rate.Count, err = ParseCount(strings.TrimSpace(countText)); err != nil {
		return Rate{}, fmt.Errorf("has a count that %w", err)
	}
	if rate.Period, rate.calendar, err = parsePeriod(rate.written, maxPeriodDays); err != nil {
		return Rate{}, fmt.Errorf("has a period that %w", err)
	}
	return rate, nil
}

// ParseDuration reads a length of time as a rule file spells it, such as 90s or 7d.
func ParseDuration(text string) (time.Duration, error) { return parseDurationUpTo(text, maxPeriodDays) }

func parseDurationUpTo(text string, days int64) (time.Duration, error) {
	d, calendar, err := parsePeriod(text, days)
	if calendar.varies() {
		err = errors.New("has no fixed length")
	}
	return d, err
}

// parsePeriod reads a unit with an optional number before it, of that many days at most.
func parsePeriod(text string, days int64) (time.Duration, span, error) {
	parts := periodSyntax.FindStringSubmatch(text)
	if parts == nil {
		return 0, 0, errors.New("is not a number and a unit")
	}
	if parts[2] == "M" {
		return 0, 0, errors.New("could mean minutes or months")
	}
	name := strings.ToLower(parts[2])
	if name == "lifetime" && parts[1] == "" {
		return time.Duration(lifetime), lifetime, nil
	}
	if len(name) > len("ms") {
		name = strings.TrimSuffix(name, "s")
	}
	unit, known := units[name]
	if !known {
		return 0, 0, errors.New("is not in ms, s, min, h, day, week, month or year")
	}
	micros, _ := new(big.Rat).SetString(cmp.Or(parts[1], "1"))
	micros.Mul(micros, big.NewRat(unit.Microseconds(), 1))
	switch {
	case micros.Cmp(big.NewRat(meter.Millisecond, 1)) < 0 || micros.Cmp(big.NewRat(days*meter.Day, 1)) > 0:
		return 0, 0, fmt.Errorf("is not between 1ms and %d days", days)
	case !micros.IsInt():
		return 0, 0, errors.New("is finer than a microsecond")
	}
	period := time.Duration(micros.Num().Int64()) * time.Microsecond
	switch {
	case period == unit && span(unit) >= day:
		return period, span(unit), nil
	case span(unit) == month:
		return 0, 0, errors.New("is in months, but is not one month")
	case span(unit) == year:
		return 0, 0, errors.New("is in years, but is not one year")
	}
	return period, 0, nil
}

func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	switch {
	case !numberSyntax.MatchString(text):
		return 0, errors.New("is not a number of 0 or more")
	case err != nil || number > float64(meter.MaxCount):
		return 0, errors.New("is over 10^12")
	}
	return number, nil
}

// ParseCount reads a whole number as a rule file spells it.
func ParseCount(text string) (int64, error) {
	number, err := parseNumber(text)
	switch {
	case err != nil:
	case number != float64(int64(number)):
		return 0, errors.New("is not a whole number")
	case number > 0 && number < 1000 && strings.HasSuffix(text, ".000"): // as much of Europe writes thousands
		return 0, fmt.Errorf("could be %v or %[1]v000", number)
	}
	return int64(number), err
}

// ParseTime reads a date or a time as a rule file's until spells it.
func ParseTime(text string) (time.Time, error) {
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil && !t.IsZero() {
			return t, nil
		}
	}
	return time.Time{}, errors.New("is not a date, or a time with an offset")
}
