package usage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// With several regions, each writes records in its own store, and has a part of its own in each
// window. All that a record says only grows, so copies merge. Each region sweeps, and has its own copy
// of each notice. Before a notice is sent, it is claimed for all regions.

func (k *Keeper) share() {
	k.Replica.ShareRecords(replica.Records{Prefix: "usage", Roots: roots, Under: k.under, Copy: k.copy})
}

func roots(set *rules.Set) (names []string) {
	for _, rule := range set.Rules {
		if rule.Usage != nil {
			names = append(names, cataloguePrefix+rule.FirstName(), choresName, outboxName)
		}
	}
	return names
}

func (k *Keeper) under(ctx context.Context, in *documents.Records, root string) ([]store.Collection, error) {
	switch root {
	case choresName:
		return []store.Collection{k.chores().Collection}, nil
	case outboxName:
		return []store.Collection{k.outbox().Collection}, nil
	}
	rule, untils := strings.TrimPrefix(root, cataloguePrefix), map[int64]int64{}
	catalogue := k.catalogue(rule, 0)
	catalogue.Records = in
	for page, err := range catalogue.All(ctx) {
		if err != nil {
			return nil, err
		}
		for _, e := range page {
			if p := e.Value; p != nil && p.Until > store.Now() {
				untils[p.End], catalogue.Until = max(untils[p.End], p.Until), max(catalogue.Until, p.Until)
			}
		}
	}
	if len(untils) == 0 {
		return nil, nil
	}
	all := []store.Collection{catalogue.Collection}
	for end, until := range untils {
		all = append(all, k.records(window{rule, end}, until).Collection)
	}
	return all, nil
}

func (k *Keeper) copy(ctx context.Context, from, to *documents.Records, in store.Collection, ids []string) ([]string, error) {
	c := copying{ctx, from, to, in, ids}
	switch {
	case in.Until != 0 && in.Until <= store.Now():
		return nil, nil
	case in.Name == choresName:
		return copyWith(c, k.mergeChores)
	case in.Name == outboxName:
		return copyWith(c, func(ours, theirs *notice) *notice { return cmp.Or(ours, &notice{Threshold: theirs.Threshold}) })
	case strings.HasPrefix(in.Name, cataloguePrefix):
		return copyWith(c, mergePeriods)
	case strings.HasPrefix(in.Name, claimsPrefix):
		return copyWith(c, mergeClaims)
	case strings.HasPrefix(in.Name, recordsPrefix):
		return copyWith(c, mergeRecords)
	}
	return nil, fmt.Errorf("a later release has written records of %q, which this one cannot merge", in.Name)
}

type copying struct {
	ctx      context.Context
	from, to *documents.Records
	in       store.Collection
	ids      []string
}

func copyWith[T any](c copying, merge func(ours, theirs *T) *T) ([]string, error) {
	from := documents.Collection[T]{Records: c.from, Collection: c.in, Format: format}
	return documents.CopyRecords(c.ctx, from, c.to, c.ids, func(_ string, ours, theirs *T) *T { return merge(ours, theirs) }, nil)
}

func mergeRecords(ours, theirs *record) *record {
	if ours == nil {
		return theirs
	}
	next := record{Owner: cmp.Or(ours.Owner, theirs.Owner), Parts: with(ours.Parts, theirs.Parts), Told: max(ours.Told, theirs.Told)}
	if next.Owner == ours.Owner && next.Told == ours.Told && slices.Equal(next.Parts, ours.Parts) {
		return ours
	}
	return &next
}

func mergePeriods(ours, theirs *period) *period {
	switch {
	case theirs.Until <= store.Now(), ours != nil && ours.Until >= theirs.Until && ours.Behind >= theirs.Behind:
		return ours
	case ours == nil:
		return theirs
	}
	next := *ours
	next.Until, next.Behind = max(ours.Until, theirs.Until), max(ours.Behind, theirs.Behind)
	return &next
}

// mergeChores takes only a sweep that has not begun. Otherwise two regions would hand it back and forth.
func (k *Keeper) mergeChores(ours, theirs *chore) *chore {
	if ours != nil || theirs.Due != theirs.End+meter.Settling {
		return ours
	}
	k.sweeper.lookBy(theirs.Due)
	return theirs
}

// spreadSettled gives every region the copies of the windows that are about to leave their counters.
func (k *Keeper) spreadSettled(ctx context.Context, jobs []*job) (err error) {
	if !k.Replica.Several() {
		return nil
	}
	settled := map[window][]*job{}
	for _, j := range jobs {
		if j.err == nil && j.settled() {
			settled[j.window] = append(settled[j.window], j)
		}
	}
	for w, jobs := range settled {
		ids, until := recordsOf(jobs)
		err = cmp.Or(err, k.Replica.Spread(ctx, k.records(w, until).Collection, ids))
	}
	return err
}

// watch has a key looked at after its last charge, if it may have crossed a threshold that no check
// saw: a region hears of the others' charges a little later. Some region then has an even part of it.
func (k *Keeper) watch(c *limiter.Billed, share int64) {
	w, near := c.Outcome.Window, false
	if !c.Changed || len(c.Rule.Usage.Notify) == 0 || !k.Replica.Several() {
		return
	}
	for _, p := range c.Rule.Usage.Notify {
		t := p * onePercent
		near = near || share < t && w.Noted <= t && share*int64(k.Replica.Count()) >= t
	}
	if !near {
		return
	}
	b, at := &k.backlog, place{c.Key, w.End}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting[at] == nil && len(b.waiting) < k.MaxWaiting/2 { // past that, its next charge or the sweep finds it
		b.waiting[at] = &job{Waiting: Waiting{window: window{c.Rule.FirstName(), w.End}, Counter: c.Key, Until: w.Kept}, indexed: true}
	}
	if j := b.waiting[at]; j != nil {
		j.touched = max(store.Now(), j.touched+1)
	}
}

// claimed is how all regions stand with one notice. It has the notice's id, and is a stored format.
type claimed struct {
	Changed int64    `json:"changed"`
	Due     int64    `json:"due"`
	Sent    []string `json:"sent,omitempty"`
}

func mergeClaims(ours, theirs *claimed) *claimed {
	if ours == nil {
		return theirs
	}
	next := *ours
	if next.Sent = union(slices.Clip(ours.Sent), theirs.Sent); theirs.Changed > ours.Changed {
		next.Changed, next.Due = theirs.Changed, theirs.Due
	} else if len(next.Sent) == len(ours.Sent) {
		return ours
	}
	return &next
}

// agree merges notices with what all regions know of them. With lease it claims them, and returns
// those that another region has claimed, or that could not be.
func (k *Keeper) agree(ctx context.Context, entries []documents.Entry[notice], lease bool) (others map[string]bool) {
	if !k.Replica.Several() {
		return nil
	}
	others, byEnd := map[string]bool{}, map[int64][]*notice{}
	for _, e := range entries {
		end := e.Value.Threshold.Row.To.UnixMicro()
		byEnd[end], others[e.ID] = append(byEnd[end], e.Value), true
	}
	for end, notices := range byEnd {
		claims := collection[claimed](k, fmt.Sprint(claimsPrefix, end), max(end, store.Now())+2*giveUp)
		claims.Bulk = false // so that it has a deadline
		for notices := range slices.Chunk(notices, 16) {
			ids, free := make([]string, len(notices)), make([]bool, len(notices))
			for i, n := range notices {
				ids[i] = n.Threshold.ID
			}
			_, err := k.Replica.Edit(ctx, claims.Collection, ids, func(at replica.Place) error {
				claims.Records = at.Records
				_, err := claims.Update(ctx, ids, func(i int, c *claimed) (*claimed, error) {
					n, now := notices[i], store.Now()
					c = cmp.Or(c, new(claimed))
					n.Sent = union(n.Sent, c.Sent)
					if free[i] = !lease || c.Due <= now && !k.courier.delivered(n); free[i] {
						c.Changed, c.Due, c.Sent = max(now, c.Changed+1), n.Due, n.Sent
					}
					return c, nil
				})
				return err
			})
			k.trouble(ctx, "usage threshold not delivered yet", err)
			for i, id := range ids {
				others[id] = err != nil || !free[i]
			}
		}
	}
	return others
}
