package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mattn/go-isatty"

	"github.com/weir-limiter/weir/adapters/inbound/admin"
	"github.com/weir-limiter/weir/adapters/rulefile"
)

type rulesCommand struct {
	adminClient
	Get      rulesGetCommand      `cmd:"" help:"Print the rules in force, as a file to edit and apply."`
	Apply    rulesApplyCommand    `cmd:"" help:"Put a rule file in force on every instance."`
	Diff     rulesDiffCommand     `cmd:"" help:"Show what applying a file would change, or what a version changed."`
	History  rulesHistoryCommand  `cmd:"" help:"List the versions, with who saved them and when."`
	Rollback rulesRollbackCommand `cmd:"" help:"Put an earlier version in force again, as a new one."`
}

// A file that get wrote starts with the version that it is based on, so that apply can tell
// whether someone else has saved since.
const stampFormat = "# Based on version %s. `weir rules apply` refuses this file if the rules have changed since.\n"

var stampLine = regexp.MustCompile(`(?m)^# Based on version (\d+-[0-9a-f]+)\.[^\r\n]*\r?\n?`)

func stamped(tag string, text []byte) []byte {
	return append(fmt.Appendf(nil, stampFormat, tag), stampLine.ReplaceAll(text, nil)...)
}

// ruleFile is a file's text without its stamp, and the stamp's tag if it has one.
type ruleFile struct {
	path, tag string
	text      []byte
}

func readRuleFile(path string) (*ruleFile, error) {
	_, text, err := rulefile.Load(path) // before the stamp goes, so that faults have the file's own lines
	f := &ruleFile{path: path, text: stampLine.ReplaceAll(text, nil)}
	if stamp := stampLine.FindSubmatch(text); stamp != nil {
		f.tag = string(stamp[1])
	}
	return f, err
}

// restamp leaves a pipe alone: nobody reads it any more, so a write could wait for ever.
func (f *ruleFile) restamp(tag string) error {
	if info, err := os.Stat(f.path); err != nil || !info.Mode().IsRegular() {
		return err
	}
	return os.WriteFile(f.path, stamped(tag, f.text), 0o600)
}

type rulesGetCommand struct {
	JSON bool `help:"Print JSON in place of YAML."`
}

func (c *rulesGetCommand) Run(parent *rulesCommand) error {
	call := adminCall{method: http.MethodGet, path: "rules", query: url.Values{"format": {"yaml"}}}
	if c.JSON {
		call.query.Set("format", "json")
	}
	text, tag, err := parent.send(call)
	if err != nil {
		return err
	}
	if !c.JSON {
		text = stamped(tag, text)
	}
	_, err = os.Stdout.Write(text)
	return err
}

type rulesApplyCommand struct {
	File  string `arg:"" help:"A YAML or JSON rule file."`
	Note  string `short:"m" help:"Why, for the history."`
	Force bool   `help:"Apply a file from get even if someone has saved since."`
	restartFlag
}

func (c *rulesApplyCommand) Run(parent *rulesCommand) error {
	file, err := readRuleFile(c.File)
	if err != nil {
		return err
	}
	call := adminCall{method: http.MethodPut, path: "rules", body: file.text, query: url.Values{"note": {c.Note}}}
	if !c.Force {
		call.ifMatch = file.tag
	}
	tag, err := parent.save(call, c.Restart)
	if refused, is := errors.AsType[refusal](err); is && refused.Code == http.StatusPreconditionFailed {
		return fmt.Errorf("%w\nTo see what you would undo: weir rules diff %s\nThen get the rules again and redo your edit, or overwrite theirs with --force", err, c.File)
	} else if file.tag != "" {
		for i := range refused.Faults {
			refused.Faults[i].Line++ // the service did not see the stamp's line
		}
	}
	if err != nil || file.tag == "" {
		return err
	}
	if err := file.restamp(tag); err != nil {
		fmt.Fprintf(os.Stderr, "The file still names its old version, so get the rules again before your next edit: %v\n", err)
	}
	return nil
}

type rulesDiffCommand struct {
	Target string `arg:"" name:"file-or-version" help:"A rule file, or a version's number."`
	From   *int   `placeholder:"N" help:"The version to compare a version with. The default is the one before it."`
}

func (c *rulesDiffCommand) Run(parent *rulesCommand) error {
	call := adminCall{method: http.MethodGet, path: "history/" + c.Target}
	if c.From != nil {
		call.query = url.Values{"from": {strconv.Itoa(*c.From)}}
	}
	if _, notNumber := strconv.Atoi(c.Target); notNumber != nil {
		file, err := readRuleFile(c.Target)
		if err != nil {
			return err
		} else if c.From != nil {
			return errors.New("--from compares two versions; a file is always compared with the rules in force")
		}
		call = adminCall{method: http.MethodPost, path: "validate", body: file.text}
	}
	var answer admin.Validity
	if _, err := parent.ask(call, &answer); err != nil {
		return err
	}
	if answer.Diff == "" {
		fmt.Fprintln(os.Stderr, "No differences.")
	}
	_, err := fmt.Print(answer.Diff)
	printReview(answer.Review)
	return err
}

type rulesHistoryCommand struct{}

func (rulesHistoryCommand) Run(parent *rulesCommand) error {
	var history admin.History
	if _, err := parent.ask(adminCall{method: http.MethodGet, path: "history"}, &history); err != nil {
		return err
	}
	if history.Problem != "" {
		fmt.Fprintf(os.Stderr, "The latest rules are not in force:\n%s\n\n", history.Problem)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "VERSION\tSAVED\tBY\tNOTE")
	for _, v := range history.Versions {
		if v.Version == 0 {
			fmt.Fprintln(table, "0\t-\t-\tThe initial rules")
		} else {
			fmt.Fprintf(table, "%d\t%s\t%s\t%s\n", v.Version, v.Saved.Local().Format(time.RFC3339), v.Author, v.Note)
		}
	}
	return table.Flush()
}

type rulesRollbackCommand struct {
	Version int    `arg:"" help:"A version that history lists."`
	Note    string `short:"m" help:"Why, for the history."`
	restartFlag
}

func (c *rulesRollbackCommand) Run(parent *rulesCommand) error {
	body, _ := json.Marshal(map[string]int{"version": c.Version})
	_, err := parent.save(adminCall{method: http.MethodPost, path: "rollback", body: body, query: url.Values{"note": {c.Note}}}, c.Restart)
	return err
}

// save sends an edit, and prints what it changed and whose version it replaced.
func (c *rulesCommand) save(call adminCall, restart bool) (tag string, err error) {
	if restart {
		call.query.Set("restart", "true")
	}
	var saved admin.Saved
	tag, err = c.ask(call, &saved)
	switch refused, _ := errors.AsType[refusal](err); {
	case len(refused.Restarts) > 0:
		if printReview(admin.Review{Restarts: refused.Restarts}); agrees("Restart these counters?") {
			return c.save(call, true)
		}
		return "", errors.New("nothing was saved: to restart these counters, add --restart")
	case err != nil:
	case saved.Replaced == nil:
		fmt.Printf("Nothing changed: the rules are still at version %d.\n", saved.Version)
	default:
		fmt.Printf("%sVersion %d is in force. It replaces %s.\nTo undo: weir rules rollback %d\n",
			saved.Diff, saved.Version, admin.Describe(*saved.Replaced), saved.Replaced.Version)
		printReview(saved.Review)
	}
	return tag, err
}

type restartFlag struct {
	Restart bool `help:"Do not ask before restarting a quota of a day or more, or leaving credit behind."`
}

func printReview(review admin.Review) {
	for _, w := range review.Warnings {
		fmt.Fprintln(os.Stderr, "Warning:", w.Text())
	}
	for _, r := range review.Restarts {
		fmt.Fprintln(os.Stderr, "Restarts", r.Text())
	}
}

// agrees asks only a person at a terminal.
func agrees(question string) bool {
	if !isatty.IsTerminal(os.Stdin.Fd()) || !isatty.IsTerminal(os.Stderr.Fd()) {
		return false
	}
	fmt.Fprintf(os.Stderr, "%s [y/N] ", question)
	var answer string
	_, _ = fmt.Scanln(&answer) // no answer is no
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}
