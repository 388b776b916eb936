package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/adapters/accountfile"
	"github.com/weir-limiter/weir/adapters/inbound/admin"
	"github.com/weir-limiter/weir/core/rules"
)

// A part of a file starts small, and grows for as long as the store takes it quickly.
const (
	firstPart, largestPart = 250, 16_000 // accounts
	partBytes              = 2 << 20
	quickPart              = time.Second
)

type accountsImportCommand struct {
	Attribute string `arg:"" help:"One of the rules' accounts, such as tenant."`
	File      string `arg:"" help:"CSV or JSON Lines, plain or gzipped; - is standard input."`
	Check     bool   `help:"Only list the file's faults."`
	Note      string `short:"m" help:"Why, for the audit trail."`
}

func (c *accountsImportCommand) Run(parent *accountsCommand) error {
	rows, faults, err := c.read()
	if err != nil {
		return err
	}
	progress := newProgressLine()
	defer progress.clear()
	found, err := c.check(parent, rows, progress)
	if faults = accountfile.InOrder(append(faults, found.Faults...)); len(faults) > 0 {
		return errors.Join(errors.New(faults.In(c.File)), err, errors.New("Nothing was saved.")) //nolint:revive,staticcheck // it is printed as a sentence
	} else if err != nil {
		return err
	} else if len(rows) == 0 {
		return fmt.Errorf("%s has no accounts", c.File)
	}
	outcome := "%s is valid: %d accounts of %s.\n"
	if !c.Check {
		outcome = "Imported %s: %d accounts of %s.\n"
		saved, err := c.sendParts(parent, rows, url.Values{"note": {c.Note}}, progress.of("Saved", len(rows)), func([]accountfile.Row, admin.Imported) {})
		if err != nil {
			return fmt.Errorf("%w\nAt least the first %d of the %d accounts are saved. It is safe to import the whole file again", err, saved, len(rows))
		}
	}
	progress.clear()
	if fmt.Printf(outcome, c.File, len(rows), c.Attribute); found.Changed > 0 {
		fmt.Printf("With this file, %s.\n", found.Text())
	}
	printUnread(os.Stdout, found.Unread)
	return nil
}

func printUnread(out io.Writer, attributes []string) {
	if len(attributes) > 0 {
		fmt.Fprintf(out, "No rule reads these attributes, so they limit nothing: %q.\n", attributes)
	}
}

func (c *accountsImportCommand) read() (rows []accountfile.Row, faults rules.Faults, err error) {
	file := os.Stdin
	if c.File != "-" {
		if file, err = os.Open(c.File); err != nil {
			return nil, nil, err
		}
		defer file.Close()
	}
	if rows, faults, err = accountfile.Read(file, strings.ToLower(c.Attribute), accountfile.Bounds{}); err != nil {
		err = fmt.Errorf("%s: %w", c.File, err)
	}
	return rows, faults, err
}

// check has the service check each part, and itself finds the accounts that are in two of them.
func (c *accountsImportCommand) check(parent *accountsCommand, rows []accountfile.Row, progress *progressLine) (all admin.Imported, err error) {
	lines := accountfile.Lines[string]{}
	_, err = c.sendParts(parent, rows, url.Values{"check": {"true"}}, progress.of("Checked", len(rows)), func(part []accountfile.Row, answer admin.Imported) {
		all.Faults, all.Unread = append(all.Faults, answer.Faults...), append(all.Unread, answer.Unread...)
		all.Add(answer.Changes)
		for i := 0; len(answer.IDs) == len(part) && i < len(part); i++ {
			if id := answer.IDs[i]; id != "" {
				all.Faults = append(all.Faults, lines.Note(id, part[i].Line)...)
			}
		}
	})
	all.Unread = slices.Compact(slices.Sorted(slices.Values(all.Unread)))
	return all, err
}

func (c *accountsImportCommand) sendParts(parent *accountsCommand, rows []accountfile.Row, query url.Values, progress func(int), heard func([]accountfile.Row, admin.Imported)) (done int, err error) {
	for size := firstPart; done < len(rows); {
		var body bytes.Buffer
		end, out := done, accountfile.NewJSONLines(&body)
		for ; end < min(done+size, len(rows)) && body.Len() < partBytes; end++ {
			if columns := rows[end].Columns; end == done && columns != nil || end > done && !maps.Equal(columns, rows[end-1].Columns) {
				_ = json.NewEncoder(&body).Encode(accountfile.ColumnsLine{Columns: columns})
			}
			_ = out.Write(rows[end]) // to memory
		}
		var answer admin.Imported
		began := time.Now()
		if _, err := parent.ask(adminCall{method: http.MethodPost, path: accountsPath(c.Attribute), query: query, body: body.Bytes()}, &answer); err != nil {
			return done, err
		}
		heard(rows[done:end], answer)
		if took := time.Since(began); took < quickPart {
			size = min(2*size, largestPart)
		} else if took > 4*quickPart {
			size = max(size/4, firstPart)
		}
		done = end
		progress(done)
	}
	return done, nil
}

type accountsExportCommand struct {
	Attribute string `arg:"" help:"One of the rules' accounts, such as tenant."`
	Format    string `enum:"csv,jsonl" default:"csv" help:"csv or jsonl."`
}

func (c *accountsExportCommand) Run(parent *accountsCommand) error {
	out, line := bufio.NewWriterSize(os.Stdout, 1<<16), newProgressLine()
	defer line.clear()
	file, progress := accountfile.NewCSV(out), line.of("Exported", 0)
	if c.Format == "jsonl" {
		file = accountfile.NewJSONLines(out)
	}
	var unreadable []error
	for query, done := (url.Values{"limit": {"1000"}}), 0; ; {
		var page admin.AccountPage
		if _, err := parent.ask(adminCall{method: http.MethodGet, path: accountsPath(c.Attribute), query: query}, &page); err != nil {
			return fmt.Errorf("%w\nThe export is not complete", err)
		}
		for _, a := range page.Accounts {
			if a.Unreadable {
				unreadable = append(unreadable, fmt.Errorf("%s was left out: %s", a.Value, strings.Join(a.Problems, "; ")))
			} else if err := file.Write(accountfile.Row{Value: a.Value, Account: a.Account}); err != nil {
				return err
			}
		}
		done += len(page.Accounts)
		if progress(done); page.Next == "" {
			line.clear()
			return errors.Join(file.Close(), out.Flush(), errors.Join(unreadable...))
		}
		query.Set("after", page.Next)
	}
}
