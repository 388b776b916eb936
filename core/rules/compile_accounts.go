package rules

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weir-limiter/weir/core/release"
)

const (
	// MaxAccountAttributes is the most that `accounts` may list.
	MaxAccountAttributes = 4
	// AccountBlockRule is the rule in whose name a blocked account is refused.
	AccountBlockRule = "blocked-accounts"
)

// accounts is a set's `accounts` field. It is zero if there is none.
type accounts struct {
	names  []string
	slots  []slot
	line   int
	serial uint64 // tells this set from all that have other rules or slots
	rule   *Rule
	added  bool // the rule is not the file's

	expected map[slot]*expected
}

var serials atomic.Uint64

// AccountAttributes returns those whose values can have an account, in the order in which they are looked up.
func (s *Set) AccountAttributes() []string { return s.accounts.names }

// AccountsLine is where the file lists them.
func (s *Set) AccountsLine() int { return s.accounts.line }

// Count is how many rules the file of a compiled set has.
func (s *Set) Count() int {
	if s.accounts.added {
		return len(s.Rules) - 1
	}
	return len(s.Rules)
}

func describesRequest(attribute string) bool {
	return attribute == "ip" || attribute == "method" || attribute == "host" || attribute == "path"
}

// accounts is read after the rules.
func (c *compiler) accounts(f *Field) {
	c.rule = ""
	s, a := c.set, &c.set.accounts
	if a.names = c.attributeNames(c.list(f, attributesMend), MaxAccountAttributes); len(a.names) == 0 || len(c.faults) > 0 {
		return
	}
	a.line, a.serial = f.Line, serials.Add(1)
	s.uses("accounts", release.Second)
	for _, name := range a.names {
		a.slots = append(a.slots, c.slot(name))
	}
	for _, r := range s.Rules {
		c.checkBesideAccounts(r)
		a.noteExpected(r)
	}
	a.added = s.Rule(AccountBlockRule) == nil
	a.rule = s.addBlockRule(AccountBlockRule)
}

// noteAccount marks conditions that an account could have a say in.
func (c *compiler) noteAccount(cs *conditions) {
	cs.readsAccount = slices.ContainsFunc(cs.all, func(on *condition) bool { return c.set.accountMayGive(on.slot) })
}

func (s *Set) accountMayGive(at slot) bool {
	return len(s.accounts.slots) > 0 && at != s.accounts.slots[0] && !describesRequest(s.slots.names[at])
}

func (c *compiler) checkBesideAccounts(r *Rule) {
	a := &c.set.accounts
	for _, cs := range r.allConditions() {
		c.noteAccount(cs)
	}
	_, params := r.Attributes()
	for _, name := range params {
		if c.rule = r.Name; slices.Contains(a.names, name) {
			c.fault(r.Line, fmt.Sprintf("its path gives {%s}, but accounts are looked up before any path is read", name),
				fmt.Sprintf("have the caller send %s as an attribute, and give the segment another name", name))
		}
	}
}
