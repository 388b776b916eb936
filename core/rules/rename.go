package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-limiter/weir/core/release"
)

const maxFormerNames = 16

// FirstName is the one that the rule's counters and usage are kept under.
func (r *Rule) FirstName() string {
	if len(r.RenamedFrom) > 0 {
		return r.RenamedFrom[0]
	}
	return r.Name
}

// Renamed returns the rule that has the name or has had it, or nil. It is for names that
// were written down before: in tickets, accounts, temporary overrides and usage.
func (s *Set) Renamed(name string) *Rule { return s.byName[cmp.Or(s.renamed[name], name)] }

func (c *compiler) renamedFrom(d *draft) {
	const mend = "give the rule's former name, or list several with the oldest first"
	items := c.list(d.fields["renamed_from"], mend)
	if len(items) > maxFormerNames {
		c.fault(items[0].Line, fmt.Sprintf("renamed_from has more than %d names", maxFormerNames), "keep the first and the latest")
		return
	}
	for i, item := range items {
		read(c, item, mend, func(name string) (string, error) {
			switch heir := c.set.renamed[name]; {
			case !ruleName.MatchString(name):
				return "", errors.New("is not a rule's name")
			case heir != "":
				return "", fmt.Errorf("is a former name of %s already", heir)
			case name == d.Name && i > 0:
				return "", errors.New("is the rule's name now")
			}
			c.set.uses("renamed_from", release.Second)
			c.set.renamed, d.RenamedFrom = with(c.set.renamed, name, d.Name), append(d.RenamedFrom, name)
			return name, nil
		})
	}
}

// checkFormerNames follows the last rule.
func (c *compiler) checkFormerNames() {
	for _, r := range c.set.Rules {
		if i := slices.IndexFunc(r.RenamedFrom, func(name string) bool { return name != r.Name && c.set.Rule(name) != nil }); i >= 0 {
			c.rule = r.Name
			c.fault(r.Line, "renamed_from names "+r.RenamedFrom[i]+", which is still a rule", "remove that rule, or give it a name that no rule has had")
		}
	}
}
