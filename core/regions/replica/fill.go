package replica

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/store"
)

// fill copies every record, once in each era. It notes its place after each page, so that another copier can go on from there.
func (r *Replica) fill(ctx context.Context, w route) error {
	if l, now := w.link(), w.from.state; l.Born < now.Born {
		if l.Born == 0 {
			for set := range r.options.PastRules {
				w.change(func(s *state) { s.addRoots(r.rootsOf(set)) })
			}
		} else if err := r.options.OnGap(ctx, Gap{Region: w.from.Name, Emptied: now.Emptied, At: now.Born, Since: cmp.Or(l.through(), l.Born)}); err != nil {
			return err
		}
		w.note(func(l *link) { l.age = now.age })
	}
	s := w.snapshot()
	era, at := s.era(r.options.View().Roster), w.link().Filling
	if at.Era != era {
		at = progress{Era: era}
	}
	for _, root := range slices.Concat(s.Roots, w.from.state.Roots) {
		if kind := r.kindOf(root); kind != nil && !slices.Contains(at.Done, root) {
			if at.Root != root {
				at.Root, at.Collection, at.Cursor = root, "", ""
			}
			if err := r.fillRoot(ctx, w, kind, &at); err != nil || w.ended.Load() {
				return err
			}
			at = progress{Era: era, Done: append(slices.Clip(at.Done), root)}
			w.note(func(l *link) { l.Filling = at })
		}
	}
	if w.link().Filled != era {
		w.note(func(l *link) { l.Filled = era })
	}
	return nil
}

func (r *Replica) fillRoot(ctx context.Context, w route, kind *Records, at *progress) error {
	bounded, cancel := context.WithTimeout(ctx, stepTimeout)
	collections, err := kind.Under(bounded, w.from.distant(), at.Root)
	if cancel(); err != nil {
		return err
	}
	slices.SortFunc(collections, func(a, b store.Collection) int { return strings.Compare(a.Name, b.Name) })
	for _, in := range collections {
		if in.Bulk = true; in.Name < at.Collection {
			continue
		} else if in.Name > at.Collection {
			at.Collection, at.Cursor = in.Name, ""
		}
		for more := true; more && !w.ended.Load(); more = at.Cursor != "" {
			if at.Cursor, err = r.fillPage(ctx, w, in, at.Cursor); err != nil {
				return err
			}
			w.note(func(l *link) { l.Filling = *at })
		}
	}
	if kind.Filled == nil || w.ended.Load() {
		return nil
	}
	return kind.Filled(ctx, w.from, w.to)
}

func (r *Replica) fillPage(ctx context.Context, w route, in store.Collection, cursor string) (next string, err error) {
	bounded, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	page, next, err := w.from.Records.Store.ListRecords(bounded, in, cursor, pageSize)
	if errors.Is(err, store.ErrBadCursor) && cursor != "" {
		return r.fillPage(ctx, w, in, "")
	} else if err != nil || len(page) == 0 {
		return next, err
	}
	ids := make([]string, len(page))
	for i, record := range page {
		ids[i] = record.ID
	}
	return next, r.copyRecords(ctx, w.from, w.to, in, ids, false)
}

// closeLinks tells of the regions that have been retired, and deletes the lists of changes that were kept for them.
func (r *Replica) closeLinks(ctx context.Context, name string) {
	t := r.watches[name].term.Load()
	at, isMember := r.member(name)
	if t == nil || !isMember || at.Away != nil {
		return
	}
	for _, m := range r.options.View().Members {
		s := t.snapshot()
		l := s.From[m.Name]
		// By then no instance adds to the lists.
		if m.Retired == 0 || l.Closed || since(m.Retired) < inStep {
			continue
		}
		var err error
		if l.Born != 0 {
			err = r.options.OnGap(ctx, Gap{Region: m.Name, Retired: true, At: m.Retired, Since: cmp.Or(l.through(), l.Born)})
		}
		for _, list := range []string{toCopy, toRecheck} {
			if changes := changesIn(at.distant(), list, m.Name); len(s.Roots) > 0 {
				err = cmp.Or(err, eachPage(ctx, changes, func(ctx context.Context, page []documents.Entry[change]) error { return remove(ctx, changes, page) }))
			}
		}
		if r.trouble(ctx, t, err, "retired", m.Name); err == nil {
			t.change(func(s *state) { s.From[m.Name] = link{Closed: true} })
		}
	}
}
