package rules

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"
)

// origin is what decides an attribute's value, apart from the request. After a change to it,
// one customer's requests may have another value than before, and so other counters.
type origin struct {
	form     form
	header   string
	accounts []string // that could give it
}

func (s *Set) originOf(attribute string) origin {
	o := origin{form: s.formOf(attribute)}
	for _, h := range s.Headers {
		if h.Attribute == attribute {
			o.header += folded(h.Name) + " "
		}
	}
	if o.accounts = s.accounts.names; describesRequest(attribute) || s.IsSecret(attribute) {
		o.accounts = nil
	} else if at := slices.Index(o.accounts, attribute); at >= 0 {
		o.accounts = o.accounts[:at]
	}
	return o
}

// recounted says why the set may count the same requests under other values of the key, or is "".
// A new header or attribute with accounts does not count: it has given no value yet.
func (s *Set) recounted(old *Set, key []string) string {
	for _, name := range key {
		was, is := old.originOf(name), s.originOf(name)
		gone := slices.IndexFunc(was.accounts, func(giver string) bool { return !slices.Contains(is.accounts, giver) })
		switch {
		case was.form != is.form:
			return "ignore_case changes for " + name + ", so each value with a capital letter starts from nothing"
		case was.header != "" && was.header != is.header:
			return "its key's " + name + " no longer comes from the same header, so a value that differs starts from nothing"
		case gone >= 0:
			return "accounts of " + was.accounts[gone] + " can no longer give its key's " + name + ", so a request that had it from one moves to another counter"
		}
	}
	return ""
}

// strandedAccounts lists the attributes whose accounts were saved under another spelling than requests will have.
func (s *Set) strandedAccounts(old *Set) (list []Restart) {
	for _, name := range s.accounts.names {
		if slices.Contains(old.accounts.names, name) && old.formOf(name) != s.formOf(name) {
			list = append(list, Restart{Rule: AccountBlockRule, Asks: true, Message: "ignore_case changes for " + name +
				", so a value with a capital letter loses its account, with its attributes, limits and block, until that is saved again"})
		}
	}
	return list
}

// Lasting sums up how each rule with a period of a day or more counts, by its counters' name. Where the
// earlier rules are not at hand, a sum that has changed or gone shows that counters were left behind.
func (s *Set) Lasting() map[string]string {
	const most = 1000
	sums := map[string]string{}
	for _, r := range s.Rules {
		if r.Base != nil && r.isLasting() && len(sums) < most {
			text := slices.Clone(r.Base.family[:])
			for _, name := range r.Key {
				text = fmt.Append(text, s.folded[name])
			}
			name := r.counterName()
			if r.CountsAs != nil { // rules of several periods may have it
				name += " " + r.Base.Rate.Period.String()
			}
			sums[name] = fmt.Sprintf("%.8x", sha256.Sum256(text))
		}
	}
	return sums
}

func (r *Rule) isLasting() bool { return r.Base.Rate.Period >= 24*time.Hour }
