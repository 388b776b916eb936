package admin

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
)

// endNote starts the note of a version that ended an override, and the ID follows.
const endNote = "End override "

type listedOverride struct {
	ID string `json:"id"`
	*rules.Temporary
	Since   time.Time `json:"since,omitzero"`
	InRules bool      `json:"in_rules,omitempty"`
	Problem string    `json:"problem,omitempty"` // why it does not apply

	place int64 // in the order of the list
}

// cursor stays good when the override that it names has ended.
func (o *listedOverride) cursor() string { return fmt.Sprintf("%016x%s", o.place, o.ID) }

var overrideCursor = regexp.MustCompile(`^[0-9a-f]{32}$`)

type overridePage struct {
	Overrides []listedOverride `json:"overrides"`
	Total     int              `json:"total"`
	Next      string           `json:"next,omitempty"`
}

// allOverrides returns those that have yet to end, in the order in which they apply: the newest first, and then the rules' own.
func (a *api) allOverrides(e *rulebook.Edition) (list []listedOverride) {
	const half = math.MaxInt64 / 2
	places := map[string]int{}
	if a.refreshBlocks(); a.Blocks != nil {
		for i, g := range a.Blocks.Overrides(e.Set) {
			places[g.ID] = i
			list = append(list, listedOverride{ID: g.ID, Temporary: g.Temporary, Since: g.Since, Problem: g.Unfit, place: half - g.Since.UnixMicro()})
		}
	}
	for i, t := range a.written.of(e) {
		if twin, has := places[t.ID]; has {
			list[twin].InRules = true
		} else if time.Now().Before(t.Until) {
			places[t.ID] = len(list)
			list = append(list, listedOverride{ID: t.ID, Temporary: t, InRules: true, place: half + int64(i)})
		}
	}
	slices.SortFunc(list, func(x, y listedOverride) int { return cmp.Or(cmp.Compare(x.place, y.place), cmp.Compare(x.ID, y.ID)) })
	return list
}

func (a *api) listOverrides(ctx *fasthttp.RequestCtx) error {
	query, limit, err := readQuery(ctx, "rule", "value")
	if err != nil {
		return err
	} else if after := query["after"]; after != "" && !overrideCursor.MatchString(after) {
		return malformed("%s, not %.40q", wrongAfter, after)
	}
	e, page := a.latest(), overridePage{Overrides: []listedOverride{}}
	for _, o := range a.allOverrides(e) {
		if rule := e.Set.Renamed(o.Rule); rule != nil {
			o.Temporary = new(*o.Temporary)
			o.Rule = rule.Name
		}
		if cmp.Or(query["rule"], o.Rule) != o.Rule || query["value"] != "" && !names(e.Set, o.Temporary, query["value"]) {
			continue
		}
		switch page.Total++; {
		case page.Next != "" || o.cursor() <= query["after"]:
		case len(page.Overrides) == limit:
			page.Next = page.Overrides[limit-1].cursor()
		default:
			page.Overrides = append(page.Overrides, o)
		}
	}
	return reply(ctx, page)
}

// names reports whether the override's match has the value, or a secret with that fingerprint.
func names(set *rules.Set, t *rules.Temporary, wanted string) bool {
	for attribute, values := range t.Match {
		if slices.ContainsFunc(values, func(value string) bool {
			shown := showValue(set, attribute, value)
			return value == wanted || shown == wanted || shown == set.Show(attribute, wanted)
		}) {
			return true
		}
	}
	return false
}

func (a *api) endOverride(ctx *fasthttp.RequestCtx) (err error) {
	e, id := a.latest(), below(ctx, "overrides/")
	all := a.allOverrides(e)
	at := slices.IndexFunc(all, func(o listedOverride) bool { return o.ID == id })
	if outage := a.Outage(); at < 0 && outage != nil {
		return listFailure(outage)
	} else if at < 0 {
		return fail(fasthttp.StatusNotFound, "no override in force has the id %.40q. GET overrides lists them", id)
	}
	o, answer := all[at], overridden{savedAs(e), []string{id}}
	change := audit.Entry{Action: audit.EndOverride, Rule: o.Rule, What: endNote + id + " of " + describeOverride(e.Set, o.Temporary)}
	if !o.InRules {
		_, err = a.changeList(ctx, e, change, func() (int, error) { return a.Blocks.End(o.Temporary) })
	} else {
		answer.Saved, err = a.edit(ctx, change, lastingNote(ctx, change), func(e *rulebook.Edition) (string, error) { return withoutOverride(e.Text, o.Temporary) })
		if err == nil && !o.Since.IsZero() {
			_, err = a.Blocks.End(o.Temporary)
			err = listFailure(err)
		}
	}
	if err != nil {
		return err
	}
	return answer.reply(ctx, answer)
}
