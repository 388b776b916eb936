package trafficlog

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/meter"
)

// openDates remembers the rows whose date can be read either way round, until
// every log has been read and the order is known.
type openDates struct {
	runs    []dateRun
	example string // the first such date, and where it is
	portal  bool   // it came from the Azure portal in US English, which puts the month first
}

// dateRun is the rows up to the next run's, which move by swapped if the day is first.
type dateRun struct {
	from    int
	swapped int64
}

func (o *openDates) add(row int, swapped int64) {
	if n := len(o.runs); n == 0 && swapped != 0 || n > 0 && o.runs[n-1].swapped != swapped {
		o.runs = append(o.runs, dateRun{row, swapped})
	}
}

func (o *openDates) setExample(file string, line int, text string, fromAzure bool) {
	o.example = fmt.Sprintf("%s: line %d: the date in %s can be read day first or month first", file, line, quote(text))
	o.portal = fromAzure && (strings.HasSuffix(text, "AM") || strings.HasSuffix(text, "PM"))
}

func (o *openDates) resolve(log *Log, order DateOrder) error {
	const mend = "give --date-order dmy or --date-order mdy"
	switch {
	case len(o.runs) == 0 || order == MonthFirst:
	case order == DayFirst:
		end := log.Len()
		for _, run := range slices.Backward(o.runs) {
			for row := run.from; row < end; row++ {
				log.times[row] += run.swapped
			}
			end = run.from
		}
	case o.portal:
	case len(o.runs) == 1 && o.runs[0].from == 0 && slices.Max(log.times)-slices.Min(log.times) < meter.Day:
		// With a single date, the gaps between requests are the same either way.
		log.Notes = append(log.Notes, fmt.Sprintf("%s. It is the only date, and was read month first; if that matters, %s.", o.example, mend))
	default:
		return fmt.Errorf("%s: %s", o.example, mend)
	}
	return nil
}
