package main

import (
	"bufio"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/mattn/go-isatty"

	"github.com/weir-limiter/weir/adapters/inbound/answer"
	"github.com/weir-limiter/weir/adapters/replay"
	"github.com/weir-limiter/weir/adapters/trafficlog"
	"github.com/weir-limiter/weir/core/limiter"
)

type replayCommand struct {
	Rules    []string `required:"" sep:"none" placeholder:"FILE" help:"A rule file. Repeat the flag to compare several."`
	Accounts []string `sep:"none" placeholder:"[ATTRIBUTE=]FILE" help:"Accounts, as weir accounts export writes them. Name the attribute if the rules list several."`
	Logs     []string `arg:"" optional:"" name:"log" help:"Access logs, CSV or JSON, plain or gzipped, or folders or tar archives of them. None, or -, is standard input."`

	Time      string            `group:"Reading the log" placeholder:"COLUMN" help:"The time column, if it has no usual name."`
	TimeUnit  *string           `group:"Reading the log" placeholder:"s|ms|us|ns" enum:"s,ms,us,ns" help:"The unit of times that are plain numbers, if the log does not show it."`
	DateOrder *string           `group:"Reading the log" placeholder:"dmy|mdy" enum:"dmy,mdy" help:"How to read a date such as 03/05/2026, if the log does not show it."`
	Cost      []string          `group:"Reading the log" sep:"none" placeholder:"[UNIT=]COLUMN[+COLUMN]" help:"What a request costs, rounded up. With UNIT=, only rules of that unit are charged it; repeat the flag for other units."`
	Attribute map[string]string `group:"Reading the log" mapsep:"none" placeholder:"NAME=COLUMN" help:"Take an attribute or the status from a column of another name. For the latency, NAME is latency_s, latency_ms, latency_us or latency_ns."`
	Set       map[string]string `group:"Reading the log" mapsep:"none" placeholder:"NAME=VALUE" help:"Give an attribute, such as Envoy's domain, this value in every request."`

	TrustedProxies []string `group:"Reading the log" placeholder:"CIDR" help:"Proxies to skip, from the right, in a list of addresses such as forwarded_for."`
	ChargeOptions  bool     `group:"Reading the log" help:"Count OPTIONS requests. Otherwise they are taken for a browser's free preflights, except in Envoy's logs."`

	Suggest    string       `group:"Output" xor:"suggest" placeholder:"RULE" help:"Find the smallest limits for this rule that refuse at most --max-refused, by replaying the whole file some tens of times. The rate keeps the rule's period, and a token bucket gets up to three choices."`
	MaxRefused replay.Share `group:"Output" default:"0.1%" help:"The share of its requests that a suggested limit may refuse."`
	JSON       bool         `group:"Output" xor:"format" help:"Print the counts as JSON, one object for each rule file."`
	Decisions  bool         `group:"Output" xor:"format,suggest" help:"Print each check's JSON answer, one a line, in order of time and without tickets. Takes one rule file."`
	HTML       string       `group:"Output" placeholder:"FILE.html" help:"Also write one self-contained page with traffic and refusals over time."`
}

// Validate is called by kong.
func (c *replayCommand) Validate() error {
	// Otherwise `--html monday.log tuesday.log` would overwrite a log.
	if c.HTML != "" && !strings.HasPrefix(strings.ToLower(filepath.Ext(c.HTML)), ".htm") {
		return errors.New("--html takes the name of the page to write, ending in .html")
	}
	if len(c.Logs) == 0 && isatty.IsTerminal(os.Stdin.Fd()) {
		return errors.New("name a log, or pipe one in")
	}
	return nil
}

func (c *replayCommand) Run() error {
	// The log holds no pointers, so collecting often costs little and keeps the peak near its size.
	debug.SetGCPercent(30)
	// While the log is still small, that would be too often. This counts as heap, but is never touched.
	defer runtime.KeepAlive(make([]byte, 64<<20))
	out := bufio.NewWriterSize(os.Stdout, 1<<16)
	result, err := replay.Run(c.options(out))
	if err != nil {
		return err
	}
	if c.JSON {
		err = result.WriteJSON(out)
	} else if !c.Decisions {
		err = result.WriteText(out)
	}
	return errors.Join(err, out.Flush(), result.WriteWarnings(os.Stderr), c.writePage(result))
}

func (c *replayCommand) options(out *bufio.Writer) *replay.Options {
	o := &replay.Options{
		RuleFiles: c.Rules, Logs: c.Logs, Accounts: c.Accounts, Stdin: os.Stdin,
		Time: c.Time, Costs: c.Cost, Sources: c.Attribute, Fixed: c.Set, Suggest: c.Suggest, MaxRefused: c.MaxRefused,
		TrustedProxies: c.TrustedProxies, ChargeOptions: c.ChargeOptions,
	}
	if len(o.Logs) == 0 {
		o.Logs = []string{"-"}
	}
	if c.TimeUnit != nil {
		o.TimeUnit = trafficlog.Units[*c.TimeUnit]
	}
	if c.DateOrder != nil {
		o.DateOrder = trafficlog.DateOrder(*c.DateOrder)
	}
	if c.Decisions {
		o.Decided = func(d *limiter.Decision) error {
			_, err := out.Write(append(answer.AppendWholeJSON(out.AvailableBuffer(), d), '\n'))
			return err
		}
	} else if isatty.IsTerminal(os.Stderr.Fd()) {
		o.Progress = replay.NewProgress(os.Stderr)
	}
	return o
}

func (c *replayCommand) writePage(result *replay.Result) error {
	if c.HTML == "" {
		return nil
	}
	var page bytes.Buffer
	if err := result.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(c.HTML, page.Bytes(), 0o644)
}
