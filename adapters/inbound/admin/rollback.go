package admin

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
)

func (a *api) rollback(ctx *fasthttp.RequestCtx) error {
	const example = `{"version": 3}`
	var body struct{ Version *int }
	if err := readJSON(ctx, &body, example); err != nil {
		return err
	} else if body.Version == nil {
		return malformed("name the version to go back to, as in %s", example)
	}
	what := fmt.Sprint("Roll back to version ", *body.Version)
	return a.save(ctx, audit.Entry{Action: audit.Rollback, What: what}, what, func(e *rulebook.Edition) (string, error) {
		v, err := a.find(e, strconv.Itoa(*body.Version))
		if err != nil {
			return "", err
		}
		if v.Text, err = a.withLaterBlocks(e, v); err != nil {
			return "", err
		}
		if v.Text, err = a.withLaterNames(e.Set, v.Text); err != nil {
			return "", err
		}
		return withoutEndedOverrides(e, v)
	})
}

// withLaterNames gives each rule of an earlier text, in renamed_from, the names that it has had since.
// Accounts, temporary overrides and tickets may know it by those.
func (a *api) withLaterNames(now *rules.Set, text string) (string, error) {
	earlier, err := a.Book.Compile(text)
	if err != nil {
		return "", err
	}
	for _, later := range now.Rules {
		rule := earlier.Renamed(later.FirstName())
		if rule == nil || rule.FirstName() != later.FirstName() {
			continue
		}
		unknown := slices.DeleteFunc(append(slices.Clone(later.RenamedFrom), later.Name), func(name string) bool { return earlier.Renamed(name) != nil })
		if len(unknown) == 0 {
			continue
		}
		names := rulefile.List()
		for _, name := range slices.Compact(slices.Concat([]string{rule.FirstName()}, rule.RenamedFrom, unknown)) {
			names.Items = append(names.Items, rulefile.Scalar(name))
		}
		text, err = rulefile.EditRule(text, rule.Name, func(written *rules.Node) (*rules.Node, error) {
			return rulefile.With(written, "renamed_from", names), nil
		})
		if err != nil {
			return "", err
		}
	}
	return text, nil
}

// withoutEndedOverrides returns a version's text without the overrides that a later call has ended.
func withoutEndedOverrides(e *rulebook.Edition, v *Version) (text string, err error) {
	ended := map[string]bool{}
	for _, r := range e.History() {
		if rest, ends := strings.CutPrefix(r.Note, endNote); ends && r.Version > v.Version {
			id, _, _ := strings.Cut(rest, " ")
			ended[id] = true
		}
	}
	if text = v.Text; len(ended) > 0 {
		for _, t := range writtenIn(text) {
			if ended[t.ID] && err == nil {
				text, err = withoutOverride(text, t)
			}
		}
	}
	return text, err
}

// withLaterBlocks returns a version's text with the blocks and unblocks that were written into the rules after it.
func (a *api) withLaterBlocks(e *rulebook.Edition, v *Version) (string, error) {
	isBlocked, before := map[netip.Prefix]bool{}, v.Text
	for _, r := range slices.Backward(e.History()) {
		if r.Version > v.Version {
			_, after, _ := a.Book.At(e, r.Version)
			added, removed := blockedBy(r, before, after)
			for _, network := range slices.Concat(added, removed) {
				isBlocked[network] = holds(added, network)
			}
			before = after
		}
	}
	if len(isBlocked) == 0 {
		return v.Text, nil
	}
	changes := map[bool][]netip.Prefix{}
	for network, blocked := range isBlocked {
		changes[blocked] = append(changes[blocked], network)
	}
	return rulefile.EditRule(v.Text, rules.BlockRule, func(rule *rules.Node) (*rules.Node, error) {
		if len(changes[true]) > 0 && (rule == nil || blocksByAddress(rule)) {
			rule = withNetworks(rule, ordered(changes[true]))
		}
		return withoutNetworks(rule, ordered(changes[false])), nil
	})
}

// blockedBy returns what a version blocked and unblocked, if a call to block or unblock made it. Such a version changes
// no other rule. Its note says so, except that the first release, which takes one address, lets a caller replace the note.
func blockedBy(r rulebook.Revision, before, after string) (added, removed []netip.Prefix) {
	if r.Note == "" || !strings.Contains(before, rules.BlockRule) && !strings.Contains(after, rules.BlockRule) {
		return nil, nil
	}
	var lists [2][]netip.Prefix
	var others [2]*rules.Node
	for i, text := range []string{before, after} {
		root, err := rulefile.Decode([]byte(text))
		if err != nil {
			return nil, nil
		}
		others[i] = rulefile.List()
		for _, rule := range rulefile.Field(root, "rules").Items {
			if rulefile.Field(rule, "name").Text == rules.BlockRule {
				lists[i] = networksIn(listedIn(rule))
			} else {
				others[i].Items = append(others[i].Items, rule)
			}
		}
	}
	added, removed = except(lists[1], lists[0]), except(lists[0], lists[1])
	said := strings.HasPrefix(r.Note, "Block ") || strings.HasPrefix(r.Note, "Unblock ")
	if !rulefile.Same(others[0], others[1]) || !said && (r.Rule != "" || len(added)+len(removed) > 1) {
		return nil, nil
	}
	return added, removed
}

func except(networks, ordered []netip.Prefix) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(networks), func(network netip.Prefix) bool { return holds(ordered, network) })
}

// lastingNote is the note of a version that a rollback must recognise, so the caller's own comes second.
func lastingNote(ctx *fasthttp.RequestCtx, change audit.Entry) string {
	return strings.TrimSuffix(fmt.Sprintf("%.100s: %s", change.What, note(ctx)), ": ")
}
