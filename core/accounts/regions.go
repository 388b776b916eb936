package accounts

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// With several regions, each edit is stamped, and of two copies the later stands. A deleted account
// leaves a record with only its stamp, which outweighs the copies that other regions still have.

// stamp says when an edit was made, and what it followed. An edit from before there were regions has none.
type stamp struct {
	// Times holds, by the ID of each region, the time of the latest edit made there that led to this one.
	// The highest is its own.
	Times []int64 `json:"t,omitempty"`
}

func (s stamp) at() int64 { return slices.Max(append(slices.Clip(s.Times), 0)) }

func (s stamp) followedIn(region int) stamp {
	times := make([]int64, max(len(s.Times), region+1))
	copy(times, s.Times)
	times[region] = max(store.Now(), s.at()+1) // later, whatever the clocks say
	return stamp{times}
}

// knows reports whether its edit was made in sight of an earlier one.
func (s stamp) knows(earlier stamp) bool {
	region := slices.Index(earlier.Times, earlier.at())
	return region < 0 && len(s.Times) > 0 || region >= 0 && region < len(s.Times) && s.Times[region] >= earlier.at()
}

// live returns nil for a deleted account too.
func live(r *record) *record {
	if r == nil || r.Deleted {
		return nil
	}
	return r
}

func (r *record) says() []byte {
	content := *r
	content.stamp = stamp{}
	text, _ := json.Marshal(content) // it was JSON before
	return text
}

// stamped returns what to store in place of old, where nil stands for no account.
func (d *Directory) stamped(old, next *record, at replica.Place) *record {
	if !d.options.Replica.Several() && (old == nil || len(old.Times) == 0) {
		return next
	} else if next == nil && live(old) == nil {
		return old
	}
	next, before := cmp.Or(next, &record{Deleted: true}), cmp.Or(old, &record{Deleted: true})
	// A save that changes nothing here must still outweigh an earlier one that this region has not seen.
	if !at.Parted && bytes.Equal(next.says(), before.says()) {
		return old
	}
	next.stamp = before.followedIn(at.Region)
	return next
}

// edit runs a change of one account where it is in order with those of all regions. behind says
// why this instance's store does not have it yet.
func (d *Directory) edit(ctx context.Context, h rules.Holder, change func(documents.Collection[record], replica.Place) error) (behind, err error) {
	in := d.collection(h.Attribute)
	if !d.options.Replica.Several() {
		return nil, change(in, replica.Place{})
	}
	return d.options.Replica.Edit(ctx, in.Collection, []string{idOf(h)}, func(at replica.Place) error {
		in.Records = at.Records
		return change(in, at)
	})
}

// Replicated reports whether another region makes up for any accounts that a store has lost.
func (d *Directory) Replicated() bool {
	return d.options.Replica.AtWholeHome() && d.options.Replica.Count() > 1 && !d.Lost()
}

func (d *Directory) share() {
	d.options.Replica.ShareRecords(replica.Records{
		Prefix: prefix,
		Roots: func(set *rules.Set) (roots []string) {
			for _, attribute := range set.AccountAttributes() {
				roots = append(roots, prefix+attribute)
			}
			return roots
		},
		Under: func(_ context.Context, _ *documents.Records, root string) ([]store.Collection, error) {
			return []store.Collection{{Name: root}}, nil
		},
		Copy: d.copy, Told: d.tell, Filled: d.filled,
	})
}

func (d *Directory) copy(ctx context.Context, from, to *documents.Records, in store.Collection, ids []string) ([]string, error) {
	var lost []audit.Entry
	merge := func(id string, ours, theirs *record) *record {
		if ours == nil {
			return theirs
		}
		differs := bytes.Compare(theirs.says(), ours.says())
		if cmp.Or(cmp.Compare(theirs.at(), ours.at()), differs, slices.Compare(theirs.Times, ours.Times)) <= 0 {
			return ours
		} else if differs != 0 && !theirs.knows(ours.stamp) {
			lost = append(lost, d.conflict(strings.TrimPrefix(in.Name, prefix), id, ours, theirs))
		}
		return theirs
	}
	return documents.CopyRecords(ctx, documents.Collection[record]{Records: from, Collection: in, Format: format}, to, ids, merge, func() {
		d.options.OnConflict(ctx, lost)
		lost = nil
	})
}

func (d *Directory) conflict(attribute, id string, loser, winner *record) audit.Entry {
	set := d.options.Rules()
	spell := func(r *record) string {
		if r.Deleted {
			return "none"
		}
		text, _ := json.Marshal(Masked(set, r.account()))
		return string(text)
	}
	named := Saved{Holder: holderOf(attribute, id), Value: cmp.Or(loser.Value, winner.Value)}
	if set.HidesHolder(attribute, named.Value) {
		named.Value = ""
	}
	return audit.Conflicting(cmp.Or(loser.at(), winner.at(), 1), attribute+id,
		fmt.Sprintf("The change of the account of %s to %s gave way to a later one from another region, to %s", named.Name(), spell(loser), spell(winner)))
}

// feeds are this instance's ways to the feeds of the regions, by name.
type feeds struct{ sync.Map }

func (f *feeds) of(m replica.Member) *announcer {
	a, found := f.Load(m.Name)
	if !found {
		a, _ = f.LoadOrStore(m.Name, newAnnouncer(m.Documents))
	}
	return a.(*announcer)
}

// followedFeed is for news of one store, which must not go to another if the home changes.
func (d *Directory) followedFeed() *announcer {
	if !d.options.Replica.Several() {
		return d.announcer
	}
	return d.feeds.of(d.options.Replica.Home())
}

// hasMovedFrom reports whether another region still has that feed. The home has then changed, to a
// whole store that has had no news yet, and nothing is lost.
func (d *Directory) hasMovedFrom(ctx context.Context, seen feed) bool {
	return d.options.Replica.AtWholeHome() && slices.ContainsFunc(d.options.Replica.Members(), func(m replica.Member) bool {
		if m.Away != nil {
			return false
		}
		theirs := documents.Open[feed](m.Documents, feedKind, feedName)
		_, err := theirs.Read(ctx)
		return err == nil && theirs.Value != nil && theirs.Value.ID == seen.ID
	})
}

func (d *Directory) tell(ctx context.Context, to replica.Member, in store.Collection, ids []string) error {
	var n news
	for _, id := range ids {
		n.changed = append(n.changed, tagOf(holderOf(strings.TrimPrefix(in.Name, prefix), id)))
	}
	a := d.feeds.of(to)
	return a.announce(ctx, a.queue(n))
}

// filled is an import for a store that has lost its accounts, unless the other has lost them too.
func (d *Directory) filled(ctx context.Context, from, to replica.Member) error {
	theirs := documents.Open[feed](from.Documents, feedKind, feedName)
	if _, err := theirs.Read(ctx); err != nil || theirs.Value == nil {
		return err
	}
	a := d.feeds.of(to)
	err := a.announce(ctx, a.queue(news{changed: []tag{everything}, imported: from.Whole() && theirs.Value.Lost == 0}))
	if errors.Is(err, documents.ErrUnreadable) {
		return nil
	}
	return err
}

// spread gives a step of an import to the regions in reach. The others get it when they are back.
func (d *Directory) spread(ctx context.Context, in store.Collection, ids []string, last bool) {
	if _ = d.options.Replica.Spread(ctx, in, ids); last && d.options.Replica.Several() {
		for _, m := range d.options.Replica.Members() {
			if m.Backend != nil {
				d.feeds.of(m).queue(news{changed: []tag{everything}, imported: true})
			}
		}
	}
}

// retell repeats the announcements that other regions' feeds have not taken.
func (d *Directory) retell(ctx context.Context) {
	for _, m := range d.options.Replica.Members() {
		if m.Away == nil {
			a := d.feeds.of(m)
			_ = a.announce(ctx, a.queue(news{})) // the next call tries again
		}
	}
}
