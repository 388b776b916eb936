package replay

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
)

// WriteJSON writes one object for each rule file.
func (r *Result) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	for _, verdict := range r.Verdicts {
		if err := encoder.Encode(struct {
			*Traffic
			*Verdict
		}{&r.Traffic, verdict}); err != nil {
			return err
		}
	}
	return nil
}

// WriteText writes the tables for a terminal.
func (r *Result) WriteText(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, r.Traffic.Summary())
	for _, line := range r.Traffic.Sources() {
		fmt.Fprintln(table, " ", line)
	}
	r.writeTotals(table)
	for _, v := range r.Verdicts {
		if len(r.Verdicts) > 1 {
			fmt.Fprintf(table, "\n== %s\n", printable(v.File))
		}
		v.writeRules(table)
		v.writeKeys(table)
		v.writeAdvice(table)
	}
	return table.Flush()
}

// WriteWarnings writes the unreadable lines and the notes, which are for standard error.
func (r *Result) WriteWarnings(w io.Writer) error {
	warnings := r.Traffic.Warnings()
	if len(warnings) == 0 {
		return nil
	}
	_, err := fmt.Fprintf(w, "\n%s\n", strings.Join(warnings, "\n"))
	return err
}

func row(table io.Writer, cells ...string) { fmt.Fprintln(table, strings.Join(cells, "\t")) }

func (r *Result) writeTotals(table io.Writer) {
	heads := []string{"\nRULE FILE", "ALLOWED", "QUEUED", "REFUSED", "SHARE", "NO RULE", "REFUSED IF ENFORCED"}
	if !r.HasShadows() {
		heads = heads[:len(heads)-1]
	}
	row(table, heads...)
	for _, v := range r.Verdicts {
		row(table, []string{
			printable(v.File), number(v.Allowed), number(v.Queued), number(v.Refused), percent(v.Refused, r.Traffic.Requests), number(v.Unmatched),
			fmt.Sprintf("%s (%s)", number(v.WouldRefuse), percent(v.WouldRefuse, r.Traffic.Requests)),
		}[:len(heads)]...)
	}
}

func (v *Verdict) writeRules(table io.Writer) {
	row(table, "\nRULE", "LIMIT", "MATCHED", "ALLOWED", "REFUSED", "SHARE", "QUEUED", "WAIT P50 / P99 / MAX")
	for _, r := range v.Rules {
		row(table, r.Title(), r.Terms(), number(r.Matched), number(r.Allowed), number(r.Refused), percent(r.Refused, r.Matched), number(r.Queued), r.Wait.String())
	}
}

func (v *Verdict) writeKeys(table io.Writer) {
	for _, r := range v.Rules {
		if r.RefusedKeys > 0 {
			fmt.Fprintf(table, "\nHit hardest by %s, of %s refused:\n", r.Title(), counted(r.RefusedKeys, "key"))
		}
		for _, key := range r.Hardest {
			row(table, "  "+key.Label(), number(key.Refused))
		}
	}
}

func (v *Verdict) writeAdvice(w io.Writer) {
	a := v.Advice
	if a == nil {
		return
	}
	fmt.Fprintf(w, "\n# %s.\n", a.Heading())
	for i, choice := range a.Choices {
		verb := "Or this, which refuses"
		if i == 0 {
			verb = "This refuses"
		}
		fmt.Fprintf(w, "\n  # %s %s (%s):\n", verb, number(choice.Refused), percent(choice.Refused, a.Matched))
		if choice.Caveat != "" {
			fmt.Fprintf(w, "  # %s\n", choice.Caveat)
		}
		for line := range strings.Lines(choice.YAML) {
			fmt.Fprint(w, "  ", line)
		}
	}
}
