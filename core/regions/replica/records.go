package replica

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

// Records describes collections that all regions share. A deletion is not copied. Told and Filled are optional.
type Records struct {
	Prefix string // of their names, and of their roots'
	// Roots names what a set of rules can have records under, since a store cannot list its collections.
	Roots func(*rules.Set) []string
	// Under returns the collections of a root in one store.
	Under func(ctx context.Context, in *documents.Records, root string) ([]store.Collection, error)
	// Copy merges records into another store, and returns the ids of those that it may have changed. See documents.CopyRecords.
	Copy func(ctx context.Context, from, to *documents.Records, in store.Collection, ids []string) (changed []string, err error)
	// Told lets a store's instances know of changed records.
	Told func(ctx context.Context, to Member, in store.Collection, ids []string) error
	// Filled follows the copying of all that is under a root.
	Filled func(ctx context.Context, from, to Member) error
}

// ShareRecords names collections. Any instance can be a copier, so all must name the same.
func (r *Replica) ShareRecords(kind Records) {
	if r != nil {
		r.kinds = append(r.kinds, &kind)
	}
}

func (r *Replica) rootsOf(set *rules.Set) (roots []string) {
	for _, kind := range r.kinds {
		roots = append(roots, kind.Roots(set)...)
	}
	return roots
}

// kindOf returns nil for a collection that is not shared.
func (r *Replica) kindOf(name string) *Records {
	if i := slices.IndexFunc(r.kinds, func(k *Records) bool { return strings.HasPrefix(name, k.Prefix) }); i >= 0 {
		return r.kinds[i]
	}
	return nil
}

// copyRecords tells of those that it changes, or if they are news of all: an earlier try may have ended before it could.
func (r *Replica) copyRecords(ctx context.Context, from, to Member, in store.Collection, ids []string, news bool) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	kind := r.kindOf(in.Name)
	if kind == nil {
		return fmt.Errorf("a later release has written records of %q, which this one cannot merge", in.Name)
	}
	changed, err := kind.Copy(ctx, from.distant(), to.distant(), in, ids)
	if news && err == nil {
		changed = ids
	}
	if kind.Told != nil && len(changed) > 0 {
		err = cmp.Or(err, kind.Told(ctx, to, in, changed))
	}
	return err
}

// Place is the store in which an edit is made.
type Place struct {
	Records *documents.Records
	Region  int
	// Parted says that it may lack an edit that another region has acknowledged.
	Parted bool
}

// Edit lets edit read and write a few records at the Arbiter, which has every region's copy of them by
// then. So while all are in reach, edits are as much in order as on one store. It then copies the
// records to the regions in reach. behind says why the home does not have them yet.
func (r *Replica) Edit(ctx context.Context, in store.Collection, ids []string, edit func(Place) error) (behind, err error) {
	home, at := r.Home(), r.Arbiter()
	others, failures := r.gatherRecords(ctx, at, in, ids)
	if failureOf(home, others, failures) != nil {
		at = home
	}
	place := Place{&documents.Records{Store: r.announcing(at), Timeout: patience}, at.ID, cmp.Or(failures...) != nil}
	if err := edit(place); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if place.Parted { // a third region may carry it there, and its first copy may have come too early
		_ = announcing{replica: r, at: at}.list(ctx, in, ids) // the second copy makes up for a failure
	}
	told := make(chan struct{})
	go func() {
		defer close(told)
		if kind := r.kindOf(in.Name); kind.Told != nil && at.Name != home.Name {
			_ = kind.Told(ctx, at, in, ids) // Told keeps trying
		}
	}()
	others, failures = r.withEach(at, func(to Member) error { return r.copyRecords(ctx, at, to, in, ids, to.Name != home.Name) })
	<-told
	return failureOf(home, others, failures), nil
}

// patienceFor allows for a store that takes a call for each record.
func patienceFor(ids []string) time.Duration {
	return patience + time.Duration(len(ids))*5*time.Millisecond
}

func failureOf(m Member, all []Member, failures []error) error {
	if i := slices.IndexFunc(all, func(other Member) bool { return other.Name == m.Name }); i >= 0 {
		return failures[i]
	}
	return nil
}

func (r *Replica) gatherRecords(ctx context.Context, to Member, in store.Collection, ids []string) ([]Member, []error) {
	ctx, cancel := context.WithTimeout(ctx, patienceFor(ids))
	defer cancel()
	return r.withEach(to, func(from Member) error { return r.copyRecords(ctx, from, to, in, ids, false) })
}

// Spread gives the home's copy of the records to the regions in reach. It fails unless that is all of them.
func (r *Replica) Spread(ctx context.Context, in store.Collection, ids []string) error {
	if !r.Several() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patienceFor(ids))
	defer cancel()
	home := r.Home()
	return r.withAll(home, func(to Member) error { return r.copyRecords(ctx, home, to, in, ids, false) })
}

// Gather brings the home the other regions' copies, for an edit that is made there and needs no Arbiter.
func (r *Replica) Gather(ctx context.Context, in store.Collection, ids []string) Place {
	if !r.Several() {
		return Place{}
	}
	home := r.Home()
	_, failures := r.gatherRecords(ctx, home, in, ids)
	return Place{Region: home.ID, Parted: cmp.Or(failures...) != nil}
}

// CatchUp brings the home every record that a region has written, or says why it cannot. It returns
// the home's name, and does nothing if that is done: the name that an earlier call for the same work returned.
func (r *Replica) CatchUp(ctx context.Context, done string) (string, error) {
	if !r.Several() || r.Home().Name == done {
		return done, nil
	}
	home, err := r.filledHome()
	for began := time.Now(); err != nil && time.Since(began) < inStep && ctx.Err() == nil; home, err = r.filledHome() {
		if m, found := first(r.Members(), func(m Member) bool { return m.Away != nil }); found {
			return "", m.Away
		}
		time.Sleep(upkeep.Tick) // a fill of little data is soon over
	}
	if err != nil {
		return "", err
	}
	return home.Name, r.withAll(home, func(from Member) error { return r.copyListed(ctx, from, home) })
}

func (r *Replica) filledHome() (Member, error) {
	home := r.Home()
	era := home.state.era(r.options.View().Roster)
	for _, m := range r.Members() {
		if l := home.state.From[m.Name]; m.Name != home.Name && (l.Filled != era || l.Born != m.state.Born) {
			return home, fmt.Errorf("the records of the region %s are still being copied to %s", m.Name, home.Name)
		}
	}
	return home, nil
}
