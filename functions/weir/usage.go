package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/weir-limiter/weir/adapters/inbound/admin"
	"github.com/weir-limiter/weir/core/usage"
)

type usageCommand struct {
	adminClient
	Rule   string            `arg:"" help:"The rule's name."`
	At     string            `placeholder:"DATE" help:"The windows that hold this date or time. The default is now."`
	Month  string            `placeholder:"2030-01" help:"In place of --at: the windows whose last day is in this month, in the rule's time zone."`
	Since  string            `placeholder:"DATE" help:"In place of --at: the windows that end after this."`
	Until  string            `placeholder:"DATE" help:"In place of --at: the windows that end no later than this."`
	Over   string            `placeholder:"80%" help:"Only keys that have used this much of their limit."`
	Where  map[string]string `placeholder:"NAME=VALUE" mapsep:"none" help:"Only keys with this value of an attribute."`
	Format string            `enum:"csv,jsonl" default:"csv" help:"csv or jsonl."`
}

// usagePatience is how long a page is asked for again while the service cannot give it whole.
const usagePatience = 10 * time.Second

func (c *usageCommand) Run() error { return c.export(os.Stdout, os.Stderr) }

func (c *usageCommand) export(out, progress io.Writer) error {
	query := url.Values{"rule": {c.Rule}, "at": {c.At}, "month": {c.Month}, "since": {c.Since}, "until": {c.Until}, "over": {c.Over}, "limit": {"1000"}}
	for name, value := range c.Where {
		query.Set("key."+name, value)
	}
	var write func([]usage.Row) error
	for rows, told := 0, time.Now(); ; {
		page, err := c.page(query)
		if err == nil && write == nil {
			write = c.writer(out, page.Attributes)
		}
		if err == nil {
			err = write(page.Usage)
		}
		if err != nil && write != nil {
			admin.BreakUsageExport(out)
			err = fmt.Errorf("the export broke off after %d rows: %w", rows, err)
		}
		if err != nil {
			return err
		}
		if rows += len(page.Usage); page.Next == "" {
			fmt.Fprintf(progress, "Rows written: %d.\n%s", rows, c.hint(rows))
			return nil
		}
		if query.Set("after", page.Next); time.Since(told) >= time.Second {
			told = time.Now()
			fmt.Fprintf(progress, "Rows so far: %d\n", rows)
		}
	}
}

// hint explains why a period that ends on a month's last day lacks that month.
func (c *usageCommand) hint(rows int) string {
	if until, err := time.Parse(time.DateOnly, c.Until); err == nil && (rows == 0 || until.AddDate(0, 0, 1).Day() == 1) {
		return "--until leaves out the windows that are still open as that day begins. For that whole month, use --month " + until.Format("2006-01") + ".\n"
	}
	return ""
}

// page waits out a short outage in the middle of an export, which would otherwise have to start again.
func (c *usageCommand) page(query url.Values) (page admin.UsagePage, err error) {
	for began := time.Now(); ; time.Sleep(time.Second) {
		_, err = c.ask(adminCall{method: http.MethodGet, path: "usage", query: query}, &page)
		if statusOf(err) != http.StatusServiceUnavailable || !query.Has("after") || time.Since(began) > usagePatience {
			return page, err
		}
	}
}

func (c *usageCommand) writer(out io.Writer, attributes []string) func([]usage.Row) error {
	if c.Format == "csv" {
		return admin.NewUsageCSV(out, attributes).Write
	}
	return func(rows []usage.Row) (err error) {
		for i, lines := 0, json.NewEncoder(out); i < len(rows) && err == nil; i++ {
			err = lines.Encode(rows[i])
		}
		return err
	}
}
