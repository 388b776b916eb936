// Package trafficlog reads traffic logs (those of proxies and clouds, CSV
// and JSON) into a compact list of requests in order of time.
package trafficlog

import (
	"cmp"
	"errors"
	"iter"
	"slices"
)

// Absent is an amount, status or latency that a line did not give.
const Absent = -1

// Request is one line of a log.
type Request struct {
	At      int64    // microseconds since the Unix epoch
	Values  []string // of Options.Attributes; "" is absent
	Amounts []int64  // of Options.Amounts, rounded up
	Status  int
	Latency int64 // microseconds
}

// Log holds the requests column by column, without pointers, and only the columns
// that were asked for: a request takes 12 bytes, plus 4 an attribute and 8 an amount.
type Log struct {
	Files     []File
	Skipped   int       // how many lines were unreadable
	Problems  []Problem // the first few of them
	Notes     []string  // what had to be assumed
	NoAddress string    // why the logs' format may lack addresses
	Columns   []string  // the names that the logs offer, quoted, up to maxColumns
	Sources   []string  // the column that each of Options.Attributes was looked for in

	times     []int64
	order     []uint32 // nil if the lines came in order
	values    [][]uint32
	amounts   [][]int64
	statuses  []int16
	latencies []int64
	texts     pool
}

// File says how one input was understood.
type File struct {
	Name       string `json:"name"`
	Format     string `json:"format"`
	TimeColumn string `json:"time_column,omitempty"`
	Requests   int    `json:"requests"`

	fromProxy, onlyMessages bool
}

// Problem is an unreadable line.
type Problem struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}

// Len is the number of requests, at least 1.
func (l *Log) Len() int { return len(l.times) }

// Span returns the times of the first and the last request.
func (l *Log) Span() (first, last int64) {
	return l.times[l.row(0)], l.times[l.row(l.Len()-1)]
}

// Requests yields the requests in order of time; equal times keep the order they
// were read in. The Request is reused, but its strings may be kept.
func (l *Log) Requests() iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		r := Request{Values: make([]string, len(l.values)), Amounts: make([]int64, len(l.amounts)), Status: Absent, Latency: Absent}
		for i := range l.times {
			row := l.row(i)
			r.At = l.times[row]
			for c, column := range l.values {
				r.Values[c] = l.texts.get(column[row])
			}
			for c, column := range l.amounts {
				r.Amounts[c] = column[row]
			}
			if l.statuses != nil {
				r.Status, r.Latency = int(l.statuses[row]), l.latencies[row]
			}
			if !yield(&r) {
				return
			}
		}
	}
}

// Lacking counts the requests that have no value for Options.Attributes[i], and names the files in which none has.
func (l *Log) Lacking(i int) (requests int, files []string) {
	column := l.values[i]
	for _, f := range l.Files {
		n := 0
		for _, ref := range column[:f.Requests] {
			if ref == 0 {
				n++
			}
		}
		if n == f.Requests {
			files = append(files, f.Name)
		}
		requests, column = requests+n, column[f.Requests:]
	}
	return requests, files
}

// Set gives every request that value for Options.Attributes[i].
func (l *Log) Set(i int, value string) error {
	if len(value) > maxValue {
		return errors.New("the value is over 64 KiB")
	}
	ref, err := l.texts.add(value)
	for row := range l.values[i] {
		l.values[i][row] = ref
	}
	return err
}

// WithAmount counts the requests that have a value for Options.Amounts[i].
func (l *Log) WithAmount(i int) int { return countPresent(l.amounts[i]) }

// WithOutcome counts the requests that have a status, and those that have a latency.
func (l *Log) WithOutcome() (statuses, latencies int) {
	return countPresent(l.statuses), countPresent(l.latencies)
}

func countPresent[T int16 | int64](column []T) (n int) {
	for _, v := range column {
		if v != Absent {
			n++
		}
	}
	return n
}

func (l *Log) deleteRows(from, to int) {
	l.times = slices.Delete(l.times, from, to)
	for i := range l.values {
		l.values[i] = slices.Delete(l.values[i], from, to)
	}
	for i := range l.amounts {
		l.amounts[i] = slices.Delete(l.amounts[i], from, to)
	}
	if l.statuses != nil {
		l.statuses, l.latencies = slices.Delete(l.statuses, from, to), slices.Delete(l.latencies, from, to)
	}
}

func (l *Log) row(i int) int {
	if l.order == nil {
		return i
	}
	return int(l.order[i])
}

func (l *Log) sort() {
	if slices.IsSorted(l.times) {
		return
	}
	l.order = make([]uint32, len(l.times))
	for i := range l.order {
		l.order[i] = uint32(i)
	}
	slices.SortFunc(l.order, func(a, b uint32) int {
		if l.times[a] != l.times[b] {
			return cmp.Compare(l.times[a], l.times[b])
		}
		return cmp.Compare(a, b)
	})
}
