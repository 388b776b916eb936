package accountfile

import (
	"fmt"

	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/rules"
)

// Name finds whose account each row is. Where the value is faulty, the account has no Holder.
func Name(set *rules.Set, attribute string, rows []Row) (list []accounts.Saved, faults rules.Faults) {
	list = make([]accounts.Saved, len(rows))
	lines := Lines[rules.Holder]{}
	for i, row := range rows {
		if holder, value, fault := set.Holder(attribute, row.Value); fault != nil {
			faults = append(faults, onLine(row.Line, rules.Faults{*fault})...)
		} else {
			list[i] = accounts.Saved{Holder: holder, Value: value, Account: row.Account, Over: rows[i].Over}
			faults = append(faults, lines.Note(holder, row.Line)...)
		}
	}
	return list, faults
}

// Unfit returns what the rules find wrong with the accounts that Name made of the rows.
func Unfit(set *rules.Set, list []accounts.Saved, rows []Row) (faults rules.Faults) {
	for i := 0; i < len(list) && len(faults) <= maxFaults; i++ {
		if list[i].Attribute != "" {
			faults = append(faults, onLine(rows[i].Line, list[i].Faults(set))...)
		}
	}
	return faults
}

// Lines finds the accounts that a file has twice.
type Lines[K comparable] map[K]int

// Note returns a fault if the account was noted before.
func (l Lines[K]) Note(account K, line int) rules.Faults {
	if first, twice := l[account]; twice {
		return rules.Faults{{Line: line, Message: fmt.Sprintf("line %d has the same account", first), Mend: "keep one"}}
	}
	l[account] = line
	return nil
}
