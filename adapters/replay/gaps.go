package replay

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/rules"
)

// check compares what the rules need with what the log has. A gap that would make
// the counts meaningless is an error; any other gets a note.
func (in *input) check(files []ruleFile, suggest string) error {
	for i, columns := range in.amounts {
		switch name, lacking := strings.Join(columns, "+"), in.log.Len()-in.log.WithAmount(i); {
		case lacking == in.log.Len():
			return fmt.Errorf("no request has a number in %q to take a cost from", name)
		case lacking > 0:
			in.note("The log gives no %s for %s. As in a check, each costs 1, or 0 of a unit.", name, counted(lacking, "request"))
		}
	}
	in.findGaps()
	if i := slices.IndexFunc(in.accounts, func(a accounts.Saved) bool { return in.gaps[a.Attribute].absent }); i >= 0 {
		name := in.accounts[i].Attribute
		return fmt.Errorf("the accounts are those of %s; %s", in.whichLack(name), in.remedy(name))
	}
	for i := range files {
		file := &files[i]
		hasDomain := in.noteDescriptors(file.set)
		if err := in.leaveOut(file, suggest, hasDomain); err != nil {
			return fmt.Errorf("%s: %w", file.path, err)
		}
		for _, rule := range activeRules(file.set) {
			in.checkAttributes(rule, hasDomain)
			in.checkOutcomes(rule)
		}
		in.checkSharedCost(activeRules(file.set))
	}
	in.checkUnits(files)
	return nil
}

func (in *input) checkUnits(files []ruleFile) {
	for _, c := range in.costs {
		charged := func(r *rules.Rule) bool { return strings.EqualFold(r.Unit, c.unit) }
		if c.unit != "" && !slices.ContainsFunc(files, func(f ruleFile) bool { return slices.ContainsFunc(f.set.Rules, charged) }) {
			in.note("No rule has the unit %q, so its --cost is charged to none.", c.unit)
		}
	}
}

// leaveOut turns off the rules that cannot apply to the log. It fails if that leaves none,
// or not the one to suggest for, or if the cause is a wrong --attribute.
func (in *input) leaveOut(file *ruleFile, suggest string, hasDomain bool) error {
	var names []string
	needing, active := map[string][]string{}, activeRules(file.set)
	for _, rule := range active {
		lacking := in.lacks(rule, hasDomain)
		for _, name := range lacking {
			if needing[name] = append(needing[name], rule.Name); len(needing[name]) == 1 {
				names = append(names, name)
			}
		}
		if len(lacking) > 0 {
			file.off = append(file.off, rule.Index)
		}
	}
	if len(file.off) == 0 {
		return nil
	}
	var reasons []string
	for _, name := range names {
		reasons = append(reasons, in.whyNot(needing[name], name))
	}
	misnamed := slices.ContainsFunc(names, func(name string) bool { return in.sources[name] != "" })
	if misnamed || len(file.off) == len(active) || suggest != "" && slices.Contains(file.off, file.set.Rule(suggest).Index) {
		return errors.New(strings.Join(reasons, "\n"))
	}
	for _, reason := range reasons {
		in.note("Left out: %s.", reason)
	}
	d, err := newDraft(*file, nil)
	if err == nil {
		file.set, err = rules.Compile(d.root)
	}
	return err
}

// lacks lists what the rule cannot do without, and the log does not have.
func (in *input) lacks(rule *rules.Rule, hasDomain bool) (names []string) {
	read, params := rule.Attributes()
	needed := slices.Concat(rule.Key, rule.Fair)
	if rule.Descriptor != nil {
		for i, key := range rule.Descriptor {
			needed = append(needed, rules.EntryName(rule.Descriptor[:i], key))
		}
		if !hasDomain {
			needed = append(needed, "domain")
		}
	}
	for _, name := range read {
		if in.gaps[name].absent && !slices.Contains(params, name) && slices.ContainsFunc(needed, func(n string) bool { return strings.EqualFold(n, name) }) {
			names = append(names, name)
		}
	}
	return names
}

func (in *input) whyNot(ruleNames []string, name string) string {
	subject := "rule " + ruleNames[0] + " is"
	if others := len(ruleNames) - 1; others > 0 {
		subject = fmt.Sprintf("rule %s and %s are", ruleNames[0], counted(others, "other"))
	}
	if in.log.NoAddress != "" && in.gaps[name].column == name && slices.Contains([]string{"client", "ip", "remote_address"}, name) {
		return fmt.Sprintf("%s keyed on %q, and no request in the log has an address: %s", subject, name, in.log.NoAddress)
	}
	return fmt.Sprintf("%s keyed on %s; %s", subject, in.whichLack(name), in.remedy(name))
}

func (in *input) checkAttributes(rule *rules.Rule, hasDomain bool) {
	read, params := rule.Attributes()
	for _, name := range read {
		switch {
		case !in.gaps[name].absent && slices.Contains(params, name):
			in.note("Rule %s takes %q from the log's column, not from {%[2]s} in its path. If the gateway does not send that attribute, rename the parameter.", rule.Name, name)
		case slices.Contains(params, name) || name == "domain" && hasDomain && rule.Descriptor != nil:
		case in.gaps[name].absent:
			in.note("Rule %s looks at %s; %s.", rule.Name, in.whichLack(name), in.remedy(name))
		default:
			in.notePartialGap(rule, name)
		}
	}
}

func (in *input) checkOutcomes(rule *rules.Rule) {
	if lacking := in.log.Len() - in.withLatency; rule.Hold > 0 && lacking > 0 {
		in.note("Rule %s is understated: the log gives no latency for %s, so each frees its slot at once. If a column holds it, give --attribute latency_ms=COLUMN, or latency_s for seconds.",
			rule.Name, counted(lacking, "request"))
	}
	if lacking := in.log.Len() - in.withStatus; rule.ReadsStatus() && lacking > 0 {
		in.note("Rule %s is overstated: the log gives no status for %s, so none earns a refund or reset. If a column holds it, give --attribute status=COLUMN.",
			rule.Name, counted(lacking, "request"))
	}
	if a := rule.Adaptive; a != nil && (a.Latency > 0 || a.ErrorRatio+a.CPU+a.QueueLength > 0) {
		in.note("Rule %s stays at its rate: a log cannot show how the backend would have fared under another load.", rule.Name)
	}
}

// checkSharedCost notes a plain --cost that was likely meant for a unit alone.
func (in *input) checkSharedCost(active []*rules.Rule) {
	plain := slices.IndexFunc(active, func(r *rules.Rule) bool { return r.Unit == "" && in.costOf(r) != "" })
	for _, rule := range active {
		if plain >= 0 && rule.Unit != "" && in.costOf(rule) == in.costOf(active[plain]) {
			in.note("Rule %s has no unit, and is charged --cost too. To charge it 1 a request, give --cost %s=%s.", active[plain].Name, rule.Unit, in.costOf(rule))
		}
	}
}

func (in *input) note(format string, args ...any) {
	// Rule files side by side tend to share their rules' names, and so their notes.
	if note := fmt.Sprintf(format, args...); !slices.Contains(in.notes, note) {
		in.notes = append(in.notes, note)
	}
}
