package limiter

import (
	"context"
	"errors"

	"github.com/weir-limiter/weir/core/rules"
)

// Accounts is where the engine finds what is on record for a request's values.
type Accounts interface {
	rules.Accounts
	// Fetch reads these accounts for a check that began then, and reports whether they all came in time.
	Fetch(values []rules.Attribute, began int64) bool
	// Read asks the store itself. It gives nil for a holder with no account, and leaves out one whose account cannot be read.
	Read(ctx context.Context, set *rules.Set, holders []rules.Holder) (map[rules.Holder]*rules.Terms, error)
}

// ErrAccountUnknown is the error of work on one counter, if an account may have a say in which one it is.
var ErrAccountUnknown = errors.New("the account could not be read")

// readAccounts fetches those that the decisions lack, and has each matched again. An account can
// name another, so that may take several rounds.
func (e *Engine) readAccounts(decisions []*Decision, began int64, rematch func(i int)) {
	for range rules.MaxAccountAttributes {
		var unread []rules.Attribute
		for _, d := range decisions {
			unread = append(unread, d.Matches.Unread...)
		}
		if len(unread) == 0 {
			return
		}
		inTime := e.options.Accounts.Fetch(unread, began)
		for i, d := range decisions {
			if len(d.Matches.Unread) > 0 {
				rematch(i)
			}
		}
		if !inTime {
			return
		}
	}
}

// Locate is rule.Counter with the accounts that the attributes name.
func (e *Engine) Locate(rule *rules.Rule, attributes []rules.Attribute) (*rules.Matches, error) {
	d := &Decision{Began: e.begin()}
	return &d.Matches, e.locate(d, rule, attributes)
}

func (e *Engine) locate(d *Decision, rule *rules.Rule, attributes []rules.Attribute) error {
	d.Matches.Accounts = e.options.Accounts
	match := func(int) { rule.Counter(&d.Matches, attributes, d.Began) }
	match(0)
	if e.readAccounts([]*Decision{d}, d.Began, match); len(d.Matches.Unread) > 0 {
		return ErrAccountUnknown
	}
	return nil
}

// doubt marks an answer that was made without an account that the request may have. That
// account might allow what was refused, so the caller is told of no spent limit.
func (d *Decision) doubt() {
	d.Degraded = true
	if d.Reason == "" || d.Reason == Banned || d.Reason.IsStoreTrouble() || d.Reason == Blocked && !d.Rule.DependsOnAccount() {
		return
	}
	if d.Reason = StoreDegraded; d.RetryAfter == 0 || d.RetryAfter > longestGuess {
		d.RetryAfter = longestGuess
	}
	for i := range d.Limits {
		if l := &d.Limits[i]; l.Exceeded {
			l.Wait, l.Reset = min(l.Wait, longestGuess), min(l.Reset, longestGuess)
		}
	}
}
