package admin

import (
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/core/rulebook"
)

// History says who owns the rules, and lists the versions kept, newest first.
type History struct {
	Owner    string              `json:"owner"` // store or file
	File     string              `json:"file,omitempty"`
	Problem  string              `json:"problem,omitempty"` // why the owner's latest rules are not in force
	Versions []rulebook.Revision `json:"versions"`
	// Changed has, by version, the names of the rules that it added, edited or deleted. It is given for ?changed.
	Changed map[int][]string `json:"changed,omitempty"`
}

// Version is one version's text, and how it differs from another.
type Version struct {
	rulebook.Revision
	Text string `json:"text"`
	Diff string `json:"diff"`
}

// history does not ask the store if told ?cached, so that a dashboard can poll it for free.
func (a *api) history(ctx *fasthttp.RequestCtx) error {
	e := a.Book.Current()
	if !ctx.QueryArgs().Has("cached") {
		e = a.latest()
	}
	h := History{Owner: "store", File: a.Book.File(), Versions: e.History()}
	if h.File != "" {
		h.Owner = "file"
	} else if h.Versions[len(h.Versions)-1].Version == 1 {
		h.Versions = append(h.Versions, rulebook.Revision{})
	}
	if ctx.QueryArgs().Has("changed") {
		h.Changed = a.changes.of(a.Book, e)
	}
	if e.Problem != nil {
		h.Problem = e.Problem.Error()
	}
	setTag(ctx, e.Tag)
	return reply(ctx, h)
}

// version compares with the version before, or with ?from.
func (a *api) version(ctx *fasthttp.RequestCtx) error {
	e := a.latest()
	v, err := a.find(e, below(ctx, "history/"))
	if err != nil {
		return err
	}
	from, _ := a.find(e, strconv.Itoa(v.Version-1))
	if ctx.QueryArgs().Has("from") {
		if from, err = a.find(e, string(ctx.QueryArgs().Peek("from"))); err != nil {
			return err
		}
	}
	if from != nil {
		v.Diff = difference(versionName(from.Version), from.Text, versionName(v.Version), v.Text)
	}
	return reply(ctx, v)
}

func (a *api) find(e *rulebook.Edition, number string) (*Version, error) {
	version, err := strconv.Atoi(number)
	if err != nil {
		return nil, malformed("a version is a number, not %.40q", number)
	}
	revision, text, held := a.Book.At(e, version)
	if kept := e.History(); !held {
		return nil, fail(fasthttp.StatusNotFound, "there is no version %d: the history runs from %d to %d", version, kept[len(kept)-1].Version, e.Version)
	}
	return &Version{Revision: revision, Text: text}, nil
}
