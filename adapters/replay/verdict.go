package replay

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

const hardestKeys = 5

// Verdict is what one rule file made of the traffic.
type Verdict struct {
	File        string         `json:"rule_file"`
	Allowed     int            `json:"allowed"`
	Refused     int            `json:"refused"`
	WouldRefuse int            `json:"would_refuse"` // in all, if its shadow rules were enforced
	Queued      int            `json:"queued"`       // of the allowed
	Unmatched   int            `json:"unmatched"`    // of the allowed
	Rules       []*RuleVerdict `json:"rules"`
	Advice      *Advice        `json:"suggest,omitempty"`

	timeline timeline
}

// HasShadows reports whether any of the file's rules is a shadow.
func (v *Verdict) HasShadows() bool {
	return slices.ContainsFunc(v.Rules, func(r *RuleVerdict) bool { return r.Mode == rules.Shadow })
}

// HasShadows reports whether any file has a shadow rule.
func (r *Result) HasShadows() bool { return slices.ContainsFunc(r.Verdicts, (*Verdict).HasShadows) }

// RuleVerdict is one rule's part. What it matched and neither allowed nor refused,
// another rule refused. For a shadow rule, the counts are what it would have done.
type RuleVerdict struct {
	Name        string     `json:"name"`
	Mode        rules.Mode `json:"mode"`
	Limit       string     `json:"limit"`
	Cost        string     `json:"cost,omitempty"` // the columns that it was charged
	Matched     int        `json:"matched"`
	Allowed     int        `json:"allowed"`
	Refused     int        `json:"refused"`
	Queued      int        `json:"queued"`
	Wait        *Waits     `json:"wait_ms,omitempty"`
	RefusedKeys int        `json:"refused_keys"`
	Hardest     []KeyCount `json:"hardest_hit,omitempty"`

	refusals map[store.Key]uint32
	waits    map[int64]int // how many waited each number of milliseconds
}

// Waits describes the waits of queued requests, in milliseconds rounded up.
type Waits struct {
	Median int64 `json:"p50"`
	P99    int64 `json:"p99"`
	Max    int64 `json:"max"`
}

// KeyCount is a key and how often it was refused.
type KeyCount struct {
	Key     map[string]string `json:"key"`
	Refused int               `json:"refused"`

	id store.Key
}

// tally builds a Verdict from decisions.
type tally struct {
	*Verdict
	in *input
}

func newTally(file ruleFile, in *input) tally {
	v := &Verdict{File: file.path, Rules: []*RuleVerdict{}, timeline: newTimeline(in.log.Span())}
	for _, rule := range file.set.Rules {
		v.Rules = append(v.Rules, &RuleVerdict{
			Name: rule.Name, Mode: rule.Mode, Limit: rule.Describe(rule.Base), Cost: in.costOf(rule),
			refusals: map[store.Key]uint32{}, waits: map[int64]int{},
		})
	}
	return tally{v, in}
}

func (t tally) add(d *limiter.Decision) {
	t.timeline.add(d)
	if len(d.Matches.List) == 0 {
		t.Unmatched++
	}
	for i := range d.Matches.List {
		r := t.Rules[d.Matches.List[i].Rule.Index]
		if r.Matched++; d.Allowed {
			r.Allowed++
		}
	}
	if d.Reason == limiter.Blocked {
		t.Rules[d.Rule.Index].Refused++
	}
	for i := range d.Limits {
		l := &d.Limits[i]
		r := t.Rules[l.Rule.Index]
		if l.Exceeded {
			t.addRefusal(r, d, l)
		} else if l.Wait > 0 && d.Allowed {
			r.Queued++
			r.waits[(l.Wait+time.Millisecond-1).Milliseconds()]++
		}
	}
}

// addRefusal spells out only the keys that are among the hardest hit so far. Counts
// only grow, so no other key can end among them without passing through here.
func (t tally) addRefusal(r *RuleVerdict, d *limiter.Decision, l *limiter.Limit) {
	if r.Refused++; d.Allowed { // by a shadow
		r.Allowed--
	}
	if len(l.Rule.Key)+len(l.Rule.Fair) == 0 {
		return
	}
	id := d.Caller(l)
	r.refusals[id]++
	count := int(r.refusals[id])
	at := slices.IndexFunc(r.Hardest, func(k KeyCount) bool { return k.id == id })
	if at < 0 {
		if at = min(len(r.Hardest), hardestKeys-1); at < len(r.Hardest) && count <= r.Hardest[at].Refused {
			return
		}
		key := map[string]string{}
		for _, a := range d.Matches.AppendCaller(nil, l.Match) {
			key[a.Name] = strings.Clone(t.in.show(d, a))
		}
		r.Hardest = append(r.Hardest[:at], KeyCount{Key: key, id: id})
	}
	r.Hardest[at].Refused = count
	slices.SortStableFunc(r.Hardest, func(a, b KeyCount) int { return cmp.Compare(b.Refused, a.Refused) })
}

func (t tally) finish() *Verdict {
	for _, s := range t.timeline.slices {
		t.Allowed, t.Refused, t.Queued = t.Allowed+s.all()-s.Refused, t.Refused+s.Refused, t.Queued+s.Queued
	}
	for _, r := range t.Rules {
		if r.Queued > 0 {
			r.Wait = &Waits{r.waitAt(50), r.waitAt(99), r.waitAt(100)}
		}
		r.RefusedKeys, r.refusals = len(r.refusals), nil
	}
	return t.Verdict
}

// waitAt returns the shortest wait that at least that percentage of waits did not exceed.
func (r *RuleVerdict) waitAt(percent int) (wait int64) {
	var seen int
	for _, wait = range slices.Sorted(maps.Keys(r.waits)) {
		if seen += r.waits[wait]; seen*100 >= r.Queued*percent {
			break
		}
	}
	return wait
}
