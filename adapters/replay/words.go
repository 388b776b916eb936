package replay

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/weir-limiter/weir/core/rules"
)

// The wording that the table and the page share.

const listedLogs = 10 // a day of a load balancer is hundreds of files

var english = message.NewPrinter(language.English)

func number(n int) string { return english.Sprint(n) }

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

func percent(part, whole int) string {
	share := 100 * float64(part) / float64(max(whole, 1))
	if part > 0 && share < 0.01 {
		return "<0.01%"
	}
	return fmt.Sprintf("%.2f%%", share)
}

// printable keeps a log's text from steering the terminal.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(text)
}

// Summary says how much traffic there was, and when.
func (t *Traffic) Summary() string {
	return fmt.Sprintf("%s from %s to %s UTC", counted(t.Requests, "request"), t.From.Format(time.DateTime), t.To.Format(time.DateTime))
}

// Sources says how each log was understood.
func (t *Traffic) Sources() (lines []string) {
	for i, log := range t.Logs {
		if i == listedLogs && len(t.Logs) > i+1 {
			return append(lines, "and "+counted(len(t.Logs)-i, "more log"))
		}
		lines = append(lines, printable(fmt.Sprintf("%s: %s, %s, timed by %q", log.Name, counted(log.Requests, "request"), log.Format, log.TimeColumn)))
	}
	return lines
}

// Warnings lists the unreadable lines and what had to be assumed.
func (t *Traffic) Warnings() (lines []string) {
	if t.Skipped > 0 {
		lines = append(lines, "Skipped "+counted(t.Skipped, "unreadable line")+", starting with:")
	}
	for _, p := range t.Problems {
		lines = append(lines, "  "+printable(fmt.Sprintf("%s: line %d: %s", p.File, p.Line, p.Reason)))
	}
	for _, note := range t.Notes {
		lines = append(lines, printable(note))
	}
	return lines
}

// Title is the rule's name, with its mode unless it is enforced.
func (r *RuleVerdict) Title() string {
	if r.Mode == rules.Enforce {
		return r.Name
	}
	return fmt.Sprintf("%s (%s)", r.Name, r.Mode)
}

// Terms is the rule's limit, with what it counts unless that is requests.
func (r *RuleVerdict) Terms() string {
	if r.Cost == "" {
		return r.Limit
	}
	return r.Limit + ", of " + printable(r.Cost)
}

func (w *Waits) String() string {
	if w == nil {
		return "-"
	}
	ms := func(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
	return fmt.Sprintf("%v / %v / %v", ms(w.Median), ms(w.P99), ms(w.Max))
}

// Label spells the key.
func (k KeyCount) Label() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(k.Key)) {
		value := fmt.Sprintf("%.100s", k.Key[name])
		if value == "" {
			value = "(absent)"
		}
		parts = append(parts, name+"="+printable(value))
	}
	return strings.Join(parts, " ")
}

// Heading says what the choices have in common.
func (a *Advice) Heading() string {
	return fmt.Sprintf("The smallest limits at which %s refuses at most %v of its %s", a.Rule, a.MaxRefused, counted(a.Matched, "request"))
}
