package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
)

const readTimeout = time.Second

// Saved is the answer to an edit.
type Saved struct {
	rulebook.Revision
	Rules int `json:"rules"`
	// Replaced and Diff are left out if the edit changed nothing.
	Replaced *rulebook.Revision `json:"replaced,omitempty"`
	Diff     string             `json:"diff,omitempty"`
	Review

	tag string
}

// Validity is the answer for a valid rule set that was not saved.
type Validity struct {
	Rules int    `json:"rules"`
	Diff  string `json:"diff"` // from the rules in force
	Review
}

// latest returns the store's rules, and takes up its changes to accounts, so that a caller reads its own
// edit through any instance. Without the store, it returns those that this one enforces.
func (a *api) latest() *rulebook.Edition {
	if a.refresh(a.Book.Refresh); a.Accounts != nil {
		a.refresh(a.Accounts.Sync)
	}
	return a.Book.Current()
}

func (a *api) refresh(read func(context.Context) error) {
	if a.Outage() == nil {
		ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
		defer cancel()
		_ = read(ctx)
	}
}

func (a *api) ruleSet(ctx *fasthttp.RequestCtx) error {
	if ctx.IsGet() {
		e := a.latest()
		return writeRules(ctx, e, []byte(e.Text))
	}
	text, err := readText(ctx)
	if err != nil {
		return err
	}
	return a.save(ctx, audit.Entry{Action: audit.Save, What: "Replace the rules"}, "", func(*rulebook.Edition) (string, error) { return text, nil })
}

func (a *api) validate(ctx *fasthttp.RequestCtx) error {
	text, err := readText(ctx)
	if err != nil {
		return err
	}
	set, err := a.Book.Compile(text)
	if err != nil {
		return err
	}
	e := a.latest()
	review, err := a.review(e.Set, set, false)
	if _, invalid := errors.AsType[rules.Faults](err); invalid { // without the store, only credit goes unmentioned
		return err
	}
	return reply(ctx, Validity{set.Count(), difference(versionName(e.Version), e.Text, "proposed", text), review})
}

// readText returns the body as UTF-8 with plain line ends, so that how it was saved shows in no difference.
func readText(ctx *fasthttp.RequestCtx) (string, error) {
	text, err := rulefile.ToUTF8(ctx.PostBody())
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), err
}

// writeRules answers with a part of the edition, as JSON unless the caller asks for YAML.
func writeRules(ctx *fasthttp.RequestCtx, e *rulebook.Edition, text []byte) error {
	convert, contentType := rulefile.ToJSON, "application/json"
	if bytes.Contains(ctx.Request.Header.Peek("Accept"), []byte("yaml")) || string(ctx.QueryArgs().Peek("format")) == "yaml" {
		convert, contentType = rulefile.ToYAML, "application/yaml"
	}
	body, err := convert(text)
	if err == nil {
		setTag(ctx, e.Tag)
		ctx.Response.Header.Set("Cache-Control", "no-store")
		ctx.Response.Header.Set("X-Content-Type-Options", "nosniff")
		ctx.Success(contentType, body)
	}
	return err
}

func setTag(ctx *fasthttp.RequestCtx, tag string) {
	ctx.Response.Header.Set("ETag", `"`+tag+`"`)
}

// rewrite returns the text that follows an edition's.
type rewrite = func(*rulebook.Edition) (string, error)

// save is edit, with its answer.
func (a *api) save(ctx *fasthttp.RequestCtx, change audit.Entry, defaultNote string, rewrite rewrite) error {
	saved, err := a.edit(ctx, change, cmp.Or(note(ctx), defaultNote), rewrite)
	if err != nil {
		return err
	}
	return saved.reply(ctx, saved)
}

// edit saves the rules, and records the change if there is one.
func (a *api) edit(ctx *fasthttp.RequestCtx, change audit.Entry, note string, rewrite rewrite) (*Saved, error) {
	var base *rulebook.Edition
	var review Review
	e, err := a.Book.Save(context.Background(), rulebook.Edit{
		Rule: change.Rule, Author: byline(ctx), Note: label(note),
		Rewrite: func(current *rulebook.Edition) (string, error) {
			base = current
			if err := checkTag(ctx, base); err != nil {
				return "", err
			}
			text, err := rewrite(base)
			if err != nil {
				return "", err
			}
			review, err = a.vet(ctx, base.Set, text, change.Action == audit.Rollback)
			if err == nil && isCareful(ctx) {
				err = newlyWide(base.Text, text)
			}
			return text, cmp.Or(a.checkDigests(base.Text, text), err)
		},
	})
	if err != nil {
		if change.Unsure = base != nil && errors.Is(err, rulebook.ErrStore); change.Unsure {
			a.record(ctx, change)
		}
		return nil, err
	}
	saved := savedAs(e)
	saved.Review = review
	if change.Version = e.Version; e.Version != base.Version {
		a.record(ctx, change)
		saved.Replaced, saved.Diff = &base.Revision, difference(versionName(base.Version), base.Text, versionName(e.Version), e.Text)
	}
	return saved, nil
}

func savedAs(e *rulebook.Edition) *Saved {
	return &Saved{Revision: e.Revision, Rules: e.Set.Count(), tag: e.Tag}
}

func (s *Saved) reply(ctx *fasthttp.RequestCtx, answer any) error {
	setTag(ctx, s.tag)
	return reply(ctx, answer)
}

// checkTag fails if the caller's If-Match names another version than the latest.
func checkTag(ctx *fasthttp.RequestCtx, latest *rulebook.Edition) error {
	if matches(string(ctx.Request.Header.Peek("If-Match")), latest.Tag) {
		return nil
	}
	return fail(fasthttp.StatusPreconditionFailed, "the rules changed after you read them, so nothing was saved. They are now at %s", Describe(latest.Revision))
}

// matches also takes a weak tag, since a proxy that compresses makes one of ours.
func matches(condition, tag string) bool {
	for listed := range strings.SplitSeq(condition, ",") {
		if listed = strings.Trim(listed, ` "W/`); listed == tag || listed == "*" {
			return true
		}
	}
	return condition == ""
}

// Describe names a version, with who saved it and when.
func Describe(r rulebook.Revision) string {
	if r.Version == 0 {
		return "version 0, the initial rules"
	}
	return fmt.Sprintf("%s, saved by %s at %s", versionName(r.Version), r.Author, r.Saved.Format(time.RFC3339))
}

func versionName(version int) string { return fmt.Sprint("version ", version) }

// difference is a unified diff of the texts as YAML, or "" if they are the same.
func difference(oldName, oldText, newName, newText string) string {
	_, unified, _ := bytes.Cut(diff.Diff(oldName, asYAML(oldText), newName, asYAML(newText)), []byte("\n"))
	return string(unified)
}

func asYAML(text string) []byte {
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		if converted, err := rulefile.ToYAML([]byte(text)); err == nil {
			return converted
		}
	}
	return []byte(strings.TrimSuffix(text, "\n") + "\n")
}
