// Package replay runs a traffic log through the real engine, on the log's own clock,
// to show what a set of rules would have done and which limits would fit.
package replay

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/trafficlog"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

// Options describe a replay. docs/guides/replay.md explains them as flags.
type Options struct {
	RuleFiles []string
	Logs      []string // files or folders; "-" is Stdin
	Stdin     io.Reader
	Accounts  []string // [ATTRIBUTE=]FILE

	Time      string
	TimeUnit  time.Duration
	DateOrder trafficlog.DateOrder
	Costs     []string          // [UNIT=]COLUMN[+COLUMN]
	Sources   map[string]string // the column for an attribute that has another name
	Fixed     map[string]string // attributes that have one value for every request

	TrustedProxies []string // addresses and CIDRs to skip, from the right, in a list of addresses
	ChargeOptions  bool     // count OPTIONS requests

	Suggest    string // the rule to find limits for
	MaxRefused Share

	Decided  func(*limiter.Decision) error // hears each decision
	Progress *Progress                     // may be nil
}

// Result is what each rule file made of the same traffic.
type Result struct {
	Traffic  Traffic
	Verdicts []*Verdict
}

// Traffic describes the logs.
type Traffic struct {
	Requests int                  `json:"requests"`
	Skipped  int                  `json:"skipped"`
	From     time.Time            `json:"from"`
	To       time.Time            `json:"to"`
	Logs     []trafficlog.File    `json:"logs"`
	Problems []trafficlog.Problem `json:"problems,omitempty"`
	Notes    []string             `json:"notes,omitempty"`
}

type ruleFile struct {
	path string
	text []byte
	set  *rules.Set
	off  []int // the rules that cannot apply to the log
}

// Run reads the logs once and replays them under each rule file.
func Run(o *Options) (*Result, error) {
	defer o.Progress.clear()
	files, err := loadRules(o)
	if err != nil {
		return nil, err
	}
	in, err := readInput(o, files)
	if err != nil {
		return nil, err
	}
	first, last := in.log.Span()
	result := &Result{Traffic: Traffic{
		Requests: in.log.Len(), Skipped: in.log.Skipped, From: time.UnixMicro(first).UTC(), To: time.UnixMicro(last).UTC(),
		Logs: in.log.Files, Problems: in.log.Problems, Notes: slices.Concat(in.log.Notes, in.notes),
	}}
	for _, file := range files {
		verdict, err := judge(o, in, file)
		if err != nil {
			return nil, err
		}
		result.Verdicts = append(result.Verdicts, verdict)
	}
	return result, nil
}

func loadRules(o *Options) ([]ruleFile, error) {
	if len(o.RuleFiles) > 1 && o.Decided != nil {
		return nil, errors.New("--decisions takes one rule file")
	}
	var files []ruleFile
	for _, path := range o.RuleFiles {
		set, text, err := rulefile.Load(path)
		if err != nil {
			return nil, err
		}
		if o.Suggest != "" {
			if err := checkSuggestible(set, o.Suggest); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
		files = append(files, ruleFile{path: path, text: text, set: set})
	}
	return files, nil
}

// refusedIfEnforced replays a file again with its shadow rules enforced. Adding up their refusals would
// not do: a request that one of them refuses then spends nothing on the other rules.
func refusedIfEnforced(in *input, file ruleFile, v *Verdict) (refused int, err error) {
	if !v.HasShadows() {
		return v.Refused, nil
	}
	set, err := enforced(file)
	if err != nil {
		return 0, err
	}
	in.progress.start("Replaying "+file.path+" as if enforced", int64(in.log.Len()))
	err = newPlayer(in, set).play(func(d *limiter.Decision) error {
		if !d.Allowed {
			refused++
		}
		return nil
	})
	return refused, err
}

func judge(o *Options, in *input, file ruleFile) (*Verdict, error) {
	t := newTally(file, in)
	o.Progress.start("Replaying "+file.path, int64(in.log.Len()))
	err := newPlayer(in, file.set).play(func(d *limiter.Decision) error {
		t.add(d)
		if o.Decided != nil {
			return o.Decided(d)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	verdict := t.finish()
	if verdict.WouldRefuse, err = refusedIfEnforced(in, file, verdict); err != nil {
		return nil, fmt.Errorf("%s: %w", file.path, err)
	}
	if o.Suggest != "" {
		rule := file.set.Rule(o.Suggest)
		if verdict.Advice, err = suggest(o, in, file, rule, verdict.Rules[rule.Index].Matched); err != nil {
			return nil, fmt.Errorf("%s: rule %s: %w", file.path, rule.Name, err)
		}
	}
	return verdict, nil
}
