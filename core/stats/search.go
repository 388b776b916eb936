package stats

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/rules"
)

// A report keeps one entry for each key and reason. The caps leave room for others beside a flood.
const (
	refusalsKept     = 80
	refusalsPerRule  = 40
	refusalsPerValue = 20
	fewValues        = 5 // of one attribute: a key that brings another stands out, whatever else it shares
	refusalsLast     = time.Hour
	refusalsShown    = 200
)

// latestRefusals takes and returns the oldest first. It adds up the entries of one key in the latest.
func latestRefusals(all []Refusal, now time.Time) (kept []Refusal) {
	places, perRule, perValue := map[string]int{}, map[string]int{}, map[[2]string]int{}
	variety := map[[2]string]int{} // by rule and attribute
	for _, r := range slices.Backward(all) {
		id, values := r.Rule+separator+r.Reason, map[[2]string]bool{{r.Rule, r.Address}: true}
		standsOut := false
		for _, part := range r.Key {
			standsOut = standsOut || part.Value != "" && perValue[[2]string{r.Rule, part.Value}] == 0 && variety[[2]string{r.Rule, part.Name}] < fewValues
			id, values[[2]string{r.Rule, part.Value}] = id+separator+part.Value, true
		}
		delete(values, [2]string{r.Rule, ""})
		room := len(kept) < refusalsKept && perRule[r.Rule] < refusalsPerRule
		for value := range values {
			room = room && (standsOut || perValue[value] < refusalsPerValue)
		}
		r.Count = max(r.Count, 1) // the first release stored no counts
		switch at, known := places[id]; {
		case now.Sub(r.Time) >= refusalsLast:
		case known:
			kept[at].Count += r.Count
		case room:
			places[id], kept = len(kept), append(kept, r)
			perRule[r.Rule]++
			for _, part := range r.Key {
				if perValue[[2]string{r.Rule, part.Value}] == 0 {
					variety[[2]string{r.Rule, part.Name}]++
				}
			}
			for value := range values {
				perValue[value]++
			}
		}
	}
	slices.Reverse(kept)
	return kept
}

// Refusals returns the fleet's latest refusals that meet every filter. A filter names rule,
// trace_id, request_id, ip, an attribute of a key or else region, in lower case; any other is an error.
func (a *Aggregator) Refusals(ctx context.Context, filters []rules.Attribute) (Refusals, error) {
	f, set, now := a.snapshot(ctx, ""), a.Rules().Set, wallClock()
	list := []Refusal{}
	for _, s := range f.reports {
		list = append(list, latestRefusals(s.Refusals, now)...)
	}
	known := filterNames(set, list)
	for _, filter := range filters {
		if filter.Name == "region" && !known[filter.Name] && a.Replica != nil {
			if err := a.checkRegion(filter.Value); err != nil {
				return Refusals{}, err
			}
			list = slices.DeleteFunc(list, func(r Refusal) bool { return filter.Value != "" && r.Region != filter.Value })
			continue
		} else if !known[filter.Name] {
			return Refusals{}, fmt.Errorf("no rule's key has the attribute %.40q; filter by %s",
				filter.Name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		meets := matcher(set, filter)
		list = slices.DeleteFunc(list, func(r Refusal) bool { return !meets(r) })
	}
	slices.SortFunc(list, func(x, y Refusal) int { return y.Time.Compare(x.Time) })
	return Refusals{Partial: f.partial, Refusals: list[:min(len(list), refusalsShown)]}, nil
}

// filterNames takes in the keys of the list, whose rules may have changed since.
func filterNames(set *rules.Set, list []Refusal) map[string]bool {
	names := map[string]bool{"rule": true, "trace_id": true, "request_id": true, "ip": true}
	for _, rule := range set.Rules {
		for _, name := range slices.Concat(rule.Key, rule.Fair) {
			names[name] = true
		}
	}
	for _, r := range list {
		for _, part := range r.Key {
			names[part.Name] = true
		}
	}
	return names
}

// matcher finds a value as a caller sent it or as it is shown, whether or not it was kept as a secret.
func matcher(set *rules.Set, filter rules.Attribute) func(Refusal) bool {
	var m rules.Matches
	set.Match(&m, []rules.Attribute{filter}, 0)
	counted := m.Value(filter.Name)
	forms := []string{filter.Value, printable(counted), rules.Fingerprint(counted)}
	return func(r Refusal) bool {
		switch {
		case filter.Name == "rule":
			return filter.Value == "" || r.Rule == filter.Value
		case filter.Name == "trace_id":
			return strings.EqualFold(r.TraceID, filter.Value)
		case filter.Name == "request_id":
			return slices.Contains(forms, r.RequestID)
		case filter.Name == "ip" && slices.Contains(forms, r.Address):
			return true
		}
		return slices.ContainsFunc(r.Key, func(part KeyPart) bool { return part.Name == filter.Name && slices.Contains(forms, part.Value) })
	}
}
