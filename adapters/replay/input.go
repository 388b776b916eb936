package replay

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/adapters/trafficlog"
	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
)

// input is the log, cut down to what the rules read.
type input struct {
	log        *trafficlog.Log
	attributes []string
	sources    map[string]string
	amounts    [][]string // each a sum of columns
	costs      []cost
	accounts   []accounts.Saved
	given      map[string]bool // the attributes that accounts give
	gaps       map[string]gap  // by attribute
	notes      []string
	progress   *Progress

	withStatus, withLatency int
}

// cost says which of the amounts a unit is charged. The plain cost has no unit.
type cost struct {
	unit   string
	amount int
}

func readInput(o *Options, files []ruleFile) (*input, error) {
	in := &input{progress: o.Progress, sources: map[string]string{}}
	for name, column := range o.Sources {
		in.sources[strings.ToLower(name)] = column
	}
	if err := in.parseCosts(o.Costs); err != nil {
		return nil, err
	}
	proxies, err := rules.ParseProxies(o.TrustedProxies)
	if err != nil {
		return nil, fmt.Errorf("--trusted-proxies: %w", err)
	}
	var outcomes bool
	for _, file := range files {
		for _, rule := range activeRules(file.set) {
			in.want(rule)
			outcomes = outcomes || awaitsOutcome(rule)
		}
	}
	if err := in.readAccounts(o.Accounts, files); err != nil {
		return nil, err
	}
	logs := newLogs(o, trafficlog.NewReader(trafficlog.Options{
		Time: o.Time, TimeUnit: o.TimeUnit, DateOrder: o.DateOrder, Sources: in.sources, Attributes: in.attributes, Amounts: in.amounts, Outcomes: outcomes,
		Proxies: proxies, ChargeOptions: o.ChargeOptions,
	}))
	for _, path := range o.Logs {
		if err := logs.read(path); err != nil {
			return nil, err
		}
	}
	if in.log, err = logs.reader.Log(); err != nil {
		return nil, err
	}
	if len(logs.repeats) > 0 {
		in.note("Left out %s, already read under this name or another.", firstOf(logs.repeats))
	}
	if err := in.fix(o.Fixed); err != nil {
		return nil, err
	}
	in.withStatus, in.withLatency = in.log.WithOutcome()
	return in, in.check(files, o.Suggest)
}

func activeRules(set *rules.Set) []*rules.Rule {
	return slices.DeleteFunc(slices.Clone(set.Rules), func(r *rules.Rule) bool { return r.Mode == rules.Off })
}

// awaitsOutcome reports whether the rule's counters change when a request ends. A
// unit's do not: the log already has the final amount.
func awaitsOutcome(r *rules.Rule) bool { return r.Hold > 0 || r.ReadsStatus() }

func (in *input) parseCosts(flags []string) error {
	for _, flag := range flags {
		unit, sum, hasUnit := strings.Cut(flag, "=")
		if !hasUnit {
			unit, sum = "", flag
		}
		unit = strings.TrimSpace(unit)
		if _, given := in.amountOf(unit); given {
			return fmt.Errorf("--cost %s: that cost is given twice; to add columns up, write COLUMN+COLUMN", flag)
		}
		in.addCost(unit, strings.Split(sum, "+"))
	}
	return nil
}

func (in *input) addCost(unit string, columns []string) {
	in.costs, in.amounts = append(in.costs, cost{unit, len(in.amounts)}), append(in.amounts, columns)
}

func (in *input) amountOf(unit string) (amount int, given bool) {
	for _, c := range in.costs {
		if strings.EqualFold(c.unit, unit) {
			return c.amount, true
		}
	}
	return 0, false
}

// want adds what the rule reads. A unit with no --cost of its own takes the plain
// one, or else the column of its name.
func (in *input) want(rule *rules.Rule) {
	read, _ := rule.Attributes()
	for _, name := range read {
		if !slices.Contains(in.attributes, name) {
			in.attributes = append(in.attributes, name)
		}
	}
	unit := rule.Unit
	if _, given := in.amountOf(unit); given || unit == "" {
		return
	}
	if plain, given := in.amountOf(""); given {
		in.costs = append(in.costs, cost{unit, plain})
	} else {
		in.addCost(unit, []string{unit})
	}
}

// costOf names the columns that the rule is charged, or is "" if each request costs 1.
func (in *input) costOf(rule *rules.Rule) string {
	if amount, given := in.amountOf(rule.Unit); given && rule.Base != nil {
		return strings.Join(in.amounts[amount], "+")
	}
	return ""
}

// show hides a value if it is a secret's, or comes from a secret column.
func (in *input) show(d *limiter.Decision, a rules.Attribute) string {
	if column := in.sources[a.Name]; d.Set.IsSecret(column) {
		a.Name = column
	}
	return d.Matches.Show(a, nil)
}

// fix gives attributes the values of --set.
func (in *input) fix(values map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		var err error
		switch i := slices.Index(in.attributes, strings.ToLower(name)); {
		case values[name] == "":
			err = errors.New("the value is empty")
		case in.sources[strings.ToLower(name)] != "":
			err = errors.New("--attribute names it too; give one of the two")
		case i < 0:
			in.note("No rule reads %q, so its --set has no effect.", name)
		default:
			err = in.log.Set(i, values[name])
		}
		if err != nil {
			return fmt.Errorf("--set %s: %w", name, err)
		}
	}
	return nil
}
