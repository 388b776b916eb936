package admin

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/blocks"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
)

// maxDescribed is how many overrides of one call the audit trail describes, or an answer finds fault with.
const maxDescribed = 10

// overridden is the answer to an override, or to its end. Saved names the rules in force.
type overridden struct {
	*Saved
	IDs []string `json:"ids"`
}

func (a *api) override(ctx *fasthttp.RequestCtx) error {
	e := a.latest()
	list, err := a.readOverrides(ctx, e.Set)
	if err != nil {
		return err
	}
	answer, change := overridden{Saved: savedAs(e)}, overrideEntry(e.Set, list)
	for _, t := range list {
		answer.IDs = append(answer.IDs, t.ID)
	}
	switch {
	case a.Blocks == nil:
		return fail(fasthttp.StatusConflict, "these instances share no documents, so an override would bind only this one. Add it to each one's rule file")
	case !a.Upgrading():
		_, err = a.changeList(ctx, e, change, func() (int, error) { return a.Blocks.Override(list) })
	case a.Book.File() != "":
		return notWhileUpgrading("an override beside a rule file")
	default: // an earlier release sees only the rules, and the list keeps the override when they are replaced
		write := func(e *rulebook.Edition) (string, error) { return withOverrides(e.Text, list) }
		if answer.Saved, err = a.edit(ctx, change, cmp.Or(note(ctx), change.What), write); err == nil {
			_, err = a.Blocks.Override(list)
			err = listFailure(err)
		}
	}
	if err != nil {
		return err
	}
	return answer.reply(ctx, answer)
}

// readOverrides reads one override or a list of them, and fails unless all suit their rules.
func (a *api) readOverrides(ctx *fasthttp.RequestCtx, set *rules.Set) ([]*rules.Temporary, error) {
	body, err := rulefile.Decode(ctx.PostBody())
	if err != nil && len(ctx.PostBody()) > 0 {
		return nil, malformed("the body cannot be read: %v", err)
	} else if err != nil || body.Kind != rules.Map && len(body.Items) == 0 {
		return nil, malformed(`the body must be a map of fields, or a list of them, such as {"rule": "api", "match": {"tenant": "acme"}, "rate": "100/s", "for": "2h"}`)
	}
	items := body.Items
	if body.Kind == rules.Map {
		items = []*rules.Node{body}
	} else if len(items) > blocks.MaxOverrides {
		return nil, fail(fasthttp.StatusRequestEntityTooLarge, "at most %d overrides can be in force", blocks.MaxOverrides)
	}
	list, faults, now := make([]*rules.Temporary, len(items)), make([]error, len(items)), time.Now()
	for i, item := range items {
		list[i], faults[i] = a.readOverride(set, item, now)
	}
	_, unfit := set.Overriding(slices.DeleteFunc(slices.Clone(list), func(t *rules.Temporary) bool { return t == nil }))
	var listed []string
	for i, t := range list {
		if why := unfit[t]; why != "" {
			faults[i] = malformed("%s", why)
		}
		if faults[i] != nil {
			listed = append(listed, fmt.Sprintf("Item %d, on line %d: %v", i+1, items[i].Line, faults[i]))
		}
	}
	if body.Kind == rules.Map || listed == nil {
		return list, faults[0]
	}
	return nil, malformed("nothing was saved, since %d of the %d overrides cannot be used. %s", len(listed), len(list), strings.Join(listed[:min(len(listed), maxDescribed)], ". "))
}

func (a *api) readOverride(set *rules.Set, item *rules.Node, now time.Time) (*rules.Temporary, error) {
	if item.Kind != rules.Map || len(item.Fields) > maxFields {
		return nil, malformed("an override must be a map of fields")
	}
	item, err := a.withKeyAsMatch(item)
	if err != nil {
		return nil, err
	}
	name, span := rulefile.Field(item, "rule").Text, rulefile.Field(item, "for").Text
	switch {
	case rulefile.Field(item, "match").Kind == rules.Null:
		return nil, malformed(`say whom the override is for, as in "match": {"tenant": "acme"}; {} means everyone`)
	case (span == "") == (rulefile.Field(item, "until").Text == ""):
		return nil, malformed(`say when the override ends, with either "for", such as "2h", or "until", such as "2030-01-31T18:00:00Z"`)
	case set.Rule(name) == nil:
		return nil, noSuchRule(name)
	case span != "":
		end, err := endAfter(now, span)
		if err != nil {
			return nil, err
		}
		item = rulefile.With(item, "until", rulefile.Scalar(end.Format(time.RFC3339)))
	}
	item, err = conceal(set, name, nil, rulefile.With(rulefile.With(item, "rule", new(rules.Node)), "for", new(rules.Node)))
	if err = cmp.Or(err, vetMatch(set, item)); err != nil {
		return nil, err
	}
	t, err := rules.ReadTemporary(name, item)
	if faults, invalid := errors.AsType[rules.Faults](err); invalid {
		return nil, malformed("%s; %s", faults[0].Message, faults[0].Mend)
	} else if !t.Until.After(now) {
		return nil, malformed(`%s is not a time to come, such as "2030-01-31T18:00:00Z"`, t.Until.Format(time.RFC3339))
	} else if err := blocks.CheckSize(t); err != nil {
		return nil, malformed("%w", err)
	}
	return t, nil
}

// vetMatch refuses a condition that is most likely a slip, or would store a secret.
func vetMatch(set *rules.Set, override *rules.Node) error {
	for _, condition := range rulefile.Field(override, "match").Fields {
		name := condition.Name
		for _, h := range set.Headers {
			if strings.EqualFold(h.Name, name) && !strings.EqualFold(h.Attribute, name) && !set.Reads(name) {
				return malformed("%s is a header: match on its attribute, %s", h.Name, h.Attribute)
			}
		}
		if !set.Knows(name) {
			return malformed("the rules name no attribute %.60q, so the override might never apply. If checks do send it, name it in a rule first", name)
		}
		for _, value := range valuesOf(condition.Value) {
			if secret := set.SecretInPattern(name, value.Text); secret != "" {
				return malformed("this path would be saved as it is, with the secret %s in it: give the whole path, or match on %[1]s", secret)
			}
		}
	}
	return nil
}

func overrideEntry(set *rules.Set, list []*rules.Temporary) audit.Entry {
	var described []string
	for _, t := range list[:min(len(list), maxDescribed)] {
		described = append(described, describeOverride(set, t))
	}
	if more := len(list) - maxDescribed; more > 0 {
		described = append(described, fmt.Sprintf("and %d more", more))
	}
	change := audit.Entry{Action: audit.Override, What: "Override " + strings.Join(described, "; ")}
	if !slices.ContainsFunc(list, func(t *rules.Temporary) bool { return t.Rule != list[0].Rule }) {
		change.Rule = list[0].Rule
	}
	return change
}

func describeOverride(set *rules.Set, t *rules.Temporary) string {
	var whom, numbers []string
	for _, name := range slices.Sorted(maps.Keys(t.Match)) {
		for _, value := range t.Match[name] {
			whom = append(whom, label(name+"="+showValue(set, name, value)))
		}
	}
	for _, f := range t.Node().Fields {
		if f.Name != "match" && f.Name != "until" {
			numbers = append(numbers, f.Name+" "+f.Value.Text)
		}
	}
	return fmt.Sprintf("%s to %s for %s until %s", t.Rule, strings.Join(numbers, ", "), cmp.Or(strings.Join(whom, " "), "everyone"), t.Until.Format(time.RFC3339))
}

// endAfter reads a "for".
func endAfter(now time.Time, span string) (time.Time, error) {
	length, err := rules.ParseDuration(span)
	if err != nil || length <= 0 {
		return time.Time{}, malformed(`%.40q is not a span such as "90m" or "7d"`, span)
	}
	return roundUp(now.Add(length).UTC()), nil
}

func roundUp(moment time.Time) time.Time { return moment.Add(time.Second - 1).Truncate(time.Second) }
