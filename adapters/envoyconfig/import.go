// Package envoyconfig turns Envoy ratelimit's configs into a rule file that gives the same answers.
package envoyconfig

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/rules"
)

// Import reads files, folders and, for "-", standard input, and returns a valid rule file. Its error lists
// all that is wrong with them or cannot be carried over, each with its file and line.
func Import(paths ...string) ([]byte, error) {
	r := &reader{seen: map[string]bool{}}
	for _, path := range paths {
		if err := r.readPath(path, false); err != nil {
			return nil, err
		}
	}
	if len(r.problems) == 0 && len(r.domains) == 0 {
		return nil, fmt.Errorf("there is no config in %s", strings.Join(paths, ", "))
	}
	if len(r.problems) > 0 {
		return nil, errors.Join(r.problems...)
	}
	t := &translator{byName: map[string]*rule{}}
	for _, domain := range r.domains {
		t.addDomain(domain)
	}
	if len(t.problems) > 0 {
		return nil, errors.Join(t.problems...)
	}
	t.settleNames()
	text, err := write(t.rules)
	if err != nil {
		return nil, err
	}
	return text, t.check(text)
}

// check puts what Weir would not accept down to the descriptor that it came from.
func (t *translator) check(text []byte) error {
	set, err := rulefile.Parse(text)
	faults, _ := errors.AsType[rules.Faults](err)
	if err == nil {
		faults = set.Mistakes(nil)
	}
	for _, f := range faults {
		if r := t.byName[f.Rule]; r != nil {
			t.add(r.from.at, "this cannot be carried over: %s", f.Message)
		} else {
			t.add("the rule file", "%s", f.Message)
		}
	}
	return errors.Join(t.problems...)
}

const maxProblems = 100

type problems []error

func (p *problems) add(at, format string, args ...any) {
	if len(*p) < maxProblems {
		*p = append(*p, fmt.Errorf("%s: %s", at, fmt.Sprintf(format, args...)))
	} else if len(*p) == maxProblems {
		*p = append(*p, errors.New("there are more: mend these to see the rest"))
	}
}
