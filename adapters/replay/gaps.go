package replay

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/rules"
)

// check compares what the rules need with what the log has. A gap that would make
// the counts meaningless is an error; any other gets a note.
func (in *input) check(files []ruleFile) error {
	for i, columns := range in.amounts {
		switch name, lacking := strings.Join(columns, "+"), in.log.Len()-in.log.WithAmount(i); {
		case lacking == in.log.Len():
			return fmt.Errorf("no request has a number in %q to take a cost from", name)
		case lacking > 0:
			in.note("The log gives no %s for %s. As in a check, each costs 1, or 0 of a unit.", name, counted(lacking, "request"))
		}
	}
	absent := map[string]bool{}
	for i, name := range in.attributes {
		absent[name] = !in.log.HasAttribute(i) && !in.given[name]
	}
	if i := slices.IndexFunc(in.accounts, func(a accounts.Saved) bool { return absent[a.Attribute] }); i >= 0 {
		return fmt.Errorf("the accounts are those of %q, which no request in the log has; if one of %s holds it, give --attribute %[1]s=COLUMN",
			in.accounts[i].Attribute, strings.Join(in.log.Columns, ", "))
	}
	for _, file := range files {
		hasDomain := in.noteDescriptors(file.set)
		for _, rule := range activeRules(file.set) {
			if err := in.checkAttributes(rule, absent, hasDomain); err != nil {
				return fmt.Errorf("%s: %w", file.path, err)
			}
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

func (in *input) checkAttributes(rule *rules.Rule, absent map[string]bool, hasDomain bool) error {
	read, params := rule.Attributes()
	for _, name := range read {
		switch {
		case !absent[name] && slices.Contains(params, name):
			in.note("Rule %s takes %q from the log's column, not from {%[2]s} in its path. If the gateway does not send that attribute, rename the parameter.", rule.Name, name)
		case !absent[name] || slices.Contains(params, name) || name == "domain" && hasDomain && rule.Descriptor != nil:
		case slices.Contains(rule.Key, name) && (name == "client" || name == "ip") && in.log.NoAddress != "":
			return fmt.Errorf("rule %s is keyed on %q, and no request in the log has an address: %s", rule.Name, name, in.log.NoAddress)
		case slices.Contains(rule.Key, name) || slices.Contains(rule.Fair, name):
			return fmt.Errorf("rule %s is keyed on %q, which no request in the log has; if one of %s holds it, give --attribute %[2]s=COLUMN",
				rule.Name, name, strings.Join(in.log.Columns, ", "))
		default:
			in.note("Rule %s looks at %q, which no request in the log has. If a column holds it, give --attribute %[2]s=COLUMN.", rule.Name, name)
		}
	}
	return nil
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
