package admin

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/inbound/httpapi"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/rules"
)

const (
	maxLabel     = 200 // characters of a name or a note
	auditTimeout = 10 * time.Second
)

// record adds the caller's change to the audit trail.
func (a *api) record(ctx *fasthttp.RequestCtx, change audit.Entry) {
	change.Author, change.Claimed = author(ctx)
	change.Note = note(ctx)
	a.Audit.Record(change)
}

// author returns who signed in, and any other name that it gave in ?author.
func author(ctx *fasthttp.RequestCtx) (name, claimed string) {
	name, claimed = label(httpapi.Caller(ctx).Name), label(string(ctx.QueryArgs().Peek("author")))
	if claimed == name {
		return name, ""
	}
	return name, claimed
}

// byline is the author on one line, for the rules' history.
func byline(ctx *fasthttp.RequestCtx) string {
	name, claimed := author(ctx)
	if claimed == "" {
		return name
	}
	return fmt.Sprintf("%s (says %q)", name, claimed)
}

func note(ctx *fasthttp.RequestCtx) string { return label(string(ctx.QueryArgs().Peek("note"))) }

// label makes a caller's text fit one line of a terminal.
func label(text string) string {
	words := strings.FieldsFunc(strings.ToValidUTF8(text, ""), func(r rune) bool { return !unicode.IsGraphic(r) })
	return strings.TrimSpace(fmt.Sprintf("%.*s", maxLabel, strings.Join(words, " ")))
}

type auditPage struct {
	Entries []audit.Entry `json:"entries"`
	Next    string        `json:"next,omitempty"`
	Partial string        `json:"partial,omitempty"`
}

func (a *api) listAudit(ctx *fasthttp.RequestCtx) error {
	query, limit, err := readQuery(ctx, "author", "action", "rule", "text", "since", "until")
	if err != nil {
		return err
	}
	wanted, err := auditFilter(query)
	if err != nil {
		return err
	}
	read, cancel := context.WithTimeout(context.Background(), auditTimeout)
	defer cancel()
	apart := a.Audit.Gather(read)
	entries, err := a.Audit.Entries(read)
	if err != nil {
		return fail(fasthttp.StatusServiceUnavailable, "the audit trail could not be read, but every change is also in the log: %w", err)
	}
	page := auditPage{Entries: []audit.Entry{}}
	if apart != nil {
		page.Partial = "The latest changes made in another region may be missing: " + apart.Error()
	}
	for _, e := range entries {
		if !wanted(e) {
			continue
		} else if len(page.Entries) == limit {
			page.Next = page.Entries[limit-1].ID
			break
		}
		page.Entries = append(page.Entries, e)
	}
	return reply(ctx, page)
}

var entryID = regexp.MustCompile(`^[0-9a-f]{14}\w+$`)

func auditFilter(query map[string]string) (func(audit.Entry) bool, error) {
	action, after, text := audit.Action(query["action"]), query["after"], strings.ToLower(query["text"])
	if action != "" && !slices.Contains(audit.Actions, action) {
		return nil, malformed("there is no action %.40q: give one of %s", action, audit.Actions)
	} else if after != "" && !entryID.MatchString(after) {
		return nil, malformed("%s, not %.40q", wrongAfter, after)
	}
	since, badSince := readTime(query, "since")
	until, badUntil := readTime(query, "until")
	return func(e audit.Entry) bool {
		return (after == "" || e.ID < after) && !e.Time.Before(since) && (until.IsZero() || e.Time.Before(until)) &&
			cmp.Or(action, e.Action) == e.Action && cmp.Or(query["rule"], e.Rule) == e.Rule && strings.EqualFold(cmp.Or(query["author"], e.Author), e.Author) &&
			(text == "" || strings.Contains(strings.ToLower(strings.Join([]string{e.What, e.Note, e.Author, e.Claimed}, "\n")), text))
	}, cmp.Or(badSince, badUntil)
}

func readTime(query map[string]string, name string) (time.Time, error) {
	text := query[name]
	if space := strings.LastIndexByte(text, ' '); space > len(time.DateOnly) {
		text = text[:space] + "+" + text[space+1:] // the offset's sign, which was not escaped
	}
	if moment, err := rules.ParseTime(text); err == nil || text == "" {
		return moment, nil
	}
	return time.Time{}, malformed("%q must be a date or a time, such as 2030-01-31T18:00:00Z, not %.40q", name, query[name])
}
