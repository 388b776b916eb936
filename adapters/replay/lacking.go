package replay

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/core/rules"
)

// gap is how far the logs lack an attribute.
type gap struct {
	requests int
	files    []string // in which no request has it
	column   string   // that it was looked for in
	absent   bool     // so no rule can be keyed on it
}

// alwaysSent reports whether a gateway gives every request that attribute, so that any gap is the log's.
func alwaysSent(name string) bool { return name == "host" || name == "method" || name == "path" }

func (in *input) findGaps() {
	in.gaps = map[string]gap{}
	for i, name := range in.attributes {
		g, all := gap{column: in.log.Sources[i]}, in.log.Len()
		if !in.given[name] {
			g.requests, g.files = in.log.Lacking(i)
		}
		// A log with no place for the host still shows it for the odd request that has it in its target.
		g.absent = g.requests == all || alwaysSent(name) && all-g.requests < all/10
		in.gaps[name] = g
	}
}

// notePartialGap says where the counts would look sound and not be. Requests may well lack
// such a thing as a user, which matters if they share a counter, or if a whole log is without it.
func (in *input) notePartialGap(rule *rules.Rule, name string) {
	g := in.gaps[name]
	pooled := slices.Contains(slices.Concat(rule.Key, rule.Fair), name) && rule.Descriptor == nil &&
		rule.Needs(func(needed string) bool { return needed == name }) == ""
	switch many := g.requests*100 >= in.log.Len(); {
	case pooled && (many || len(g.files) > 0):
		in.note("Rule %s is keyed on %s, so it counts those as one caller; %s.", rule.Name, in.whichLack(name), in.remedy(name))
	case alwaysSent(name) && many || len(g.files) > 0:
		in.note("Rule %s looks at %s; %s.", rule.Name, in.whichLack(name), in.remedy(name))
	}
}

// whichLack names an attribute and the requests that are without it.
func (in *input) whichLack(name string) string {
	g, subject := in.gaps[name], strconv.Quote(name)
	if g.column != name {
		subject += " from the column " + strconv.Quote(g.column)
	}
	if g.requests == in.log.Len() {
		return subject + ", which no request in the log has"
	}
	subject += fmt.Sprintf(", which is missing from %s of %s", number(g.requests), counted(in.log.Len(), "request"))
	if len(g.files) > 0 {
		subject += " (all of " + firstOf(g.files) + ")"
	}
	return subject
}

func (in *input) remedy(name string) string {
	others := slices.DeleteFunc(slices.Clone(in.log.Columns), func(column string) bool { return strings.EqualFold(column, strconv.Quote(in.gaps[name].column)) })
	return fmt.Sprintf("if one of %s holds it, give --attribute %s=COLUMN, or else --set %[2]s=VALUE for one value throughout", strings.Join(others, ", "), name)
}

func firstOf(files []string) string {
	if len(files) == 1 {
		return files[0]
	}
	return files[0] + " and " + counted(len(files)-1, "other file")
}
