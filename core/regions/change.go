package regions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	// agreeFor is how long all instances must have listed a region before it joins. The two counts lag.
	agreeFor = 3 * meter.Second
	// notice is the time between the writing of a join and its start.
	notice = 5 * meter.Second
	// recount is how long the count of a fleet may still show the past of a store that has been emptied.
	recount = 5 * meter.Second
)

// oldDocuments show that a release that left no mark has used a store.
var oldDocuments = []string{"rules", "ticket-secret", "stats-seat-0"}

var errNotFounded = errors.New("the regions have not been founded yet")

// gate holds back an instance's documents until the store's past is on record, since they would pass for a past.
type gate struct {
	store.Documents
	watch  *Watch
	region *listed
}

func (g gate) Put(ctx context.Context, name string, doc store.Document, ttl time.Duration) (string, error) {
	g.watch.mu.Lock()
	shut := g.region.seen == nil && g.watch.View().Provisional
	g.watch.mu.Unlock()
	if shut {
		return "", errNotFounded
	}
	return g.Documents.Put(ctx, name, doc, ttl)
}

// Why a region was not retired. Any other error is a store's.
var (
	ErrNoSuchRegion = errors.New("there is no region of that name")
	ErrAnswers      = errors.New("its store still answers; stop its instances and its store first")
	ErrUnlisted     = errors.New("this instance has no address for it, so cannot tell that it is lost; ask one that lists it")
	ErrNotRetired   = errors.New("it is not retired")
	ErrGuest        = errors.New("this instance's own region has not joined yet; ask an instance of a member")
)

// settle makes the changes that are due. What fails is tried again.
func (w *Watch) settle(ctx context.Context) {
	w.changing <- struct{}{}
	defer func() { <-w.changing }()
	if roster, _ := w.known(); len(roster.Members) == 0 {
		w.found(ctx)
	}
	w.admit(ctx)
	w.spread(ctx)
	w.compareStores(ctx)
	w.logDifference()
}

func (w *Watch) known() (Roster, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.roster, w.stopped
}

// where returns the listed regions whose stores answer, and of which the condition holds.
func (w *Watch) where(holds func(*listed) bool) []*listed {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.listed), func(l *listed) bool { return w.stopped != nil || !l.answered || !holds(l) })
}

func each(all []*listed, do func(*listed)) {
	var running sync.WaitGroup
	for _, l := range all {
		running.Go(func() { do(l) })
	}
	running.Wait()
}

// founders is the first roster, as far as the stores' pasts are known. A store that was in use, or
// may have been, holds the open windows and the credits, so it founds alone. The others then join.
func (w *Watch) founders() (all Roster) {
	var unknown string
	for _, r := range w.options.Regions {
		l := w.find(r.Name)
		if l.seen != nil && l.seen.Used {
			return Roster{[]Member{{Name: r.Name}}}
		} else if l.seen == nil && (unknown == "" || !l.answered && w.find(unknown).answered) {
			unknown = r.Name
		}
		all.Members = append(all.Members, Member{Name: r.Name})
	}
	if unknown != "" {
		return Roster{[]Member{{Name: unknown}}}
	}
	return all
}

// found records each store's past, and then writes the first roster, which needs every store to answer.
func (w *Watch) found(ctx context.Context) {
	each(w.where(func(l *listed) bool {
		return l.Fleet.Counted() && store.Now()-l.emptied > recount && (l.seen == nil || !l.seen.Used && l.Fleet.WasOnlyStore())
	}), func(l *listed) {
		if used, err := wasUsed(ctx, l); err == nil {
			_ = w.update(ctx, l, func(s stored) *stored {
				s.Used = s.Used || used
				return &s
			})
		}
	})
	if len(w.where(func(l *listed) bool { return l.seen != nil })) < len(w.listed) || len(w.usedStores()) > 1 {
		return
	}
	// Instances that list the regions in another order still write here first, so one of them wins.
	first := slices.MinFunc(w.listed, func(a, b *listed) int { return cmp.Compare(a.Name, b.Name) })
	_ = w.update(ctx, first, func(s stored) *stored {
		if roster, _ := w.known(); len(roster.Members) > 0 {
			return nil
		}
		s.Roster = w.View().Roster
		return &s
	})
}

// usedStores names the stores that are no members and have been in use. One can found the
// regions, and no other can join, since what two of them hold would be counted twice.
func (w *Watch) usedStores() (names []string) {
	for _, l := range w.where(func(l *listed) bool { return w.roster.ID(l.Name) < 0 && (l.used || l.seen != nil && l.seen.Used) }) {
		names = append(names, l.Name)
	}
	return names
}

// refuseToStart stops a new instance that cannot tell which store has the fleet's counts. One that is serving only says so.
func (w *Watch) refuseToStart() {
	if used := w.usedStores(); len(used) > 1 && w.View().Provisional {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.stop(errors.New(whyNotFounded(used)))
	}
}

func wasUsed(ctx context.Context, l *listed) (bool, error) {
	if l.Fleet.WasOnlyStore() {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, l.ungated.Timeout*3)
	defer cancel()
	for _, name := range oldDocuments {
		if doc, err := l.ungated.Store.Get(ctx, name, ""); err != nil || doc.Version != "" {
			return true, err
		}
	}
	return false, nil
}

// admit lets the listed regions join, once all stores answer and every instance lists the same ones.
func (w *Watch) admit(ctx context.Context) {
	roster, _ := w.known()
	newcomers := w.newcomers(roster)
	if len(roster.Members) == 0 || len(newcomers) == 0 {
		return
	}
	each(w.where(func(l *listed) bool { return slices.Contains(newcomers, l.Name) && l.Fleet.Counted() }), func(l *listed) {
		used, err := wasUsed(ctx, l)
		w.mu.Lock()
		defer w.mu.Unlock()
		if l.fresh = err == nil && !used && (l.seen == nil || !l.seen.Used); err == nil {
			l.used = used
		}
	})
	members := w.where(func(l *listed) bool { return slices.Contains(roster.Names(), l.Name) })
	each(members, func(l *listed) { l.alike.Update(ctx) })
	agreed := w.where(func(l *listed) bool {
		return slices.Contains(newcomers, l.Name) && l.fresh || slices.Contains(members, l) && l.alike.IsAll()
	})
	if now := store.Now(); len(agreed) < len(roster.Names())+len(newcomers) || len(roster.Members)+len(newcomers) > MaxMembers {
		w.allAgree = 0
		return
	} else if w.allAgree = cmp.Or(w.allAgree, now); now-w.allAgree < agreeFor {
		return
	}
	_ = w.update(ctx, w.find(roster.Members[roster.Leader()].Name), func(s stored) *stored {
		if latest, _ := w.known(); !slices.Equal(latest.Members, roster.Members) {
			return nil
		}
		s.Members = slices.Clone(roster.Members)
		for _, name := range newcomers {
			s.Members = append(s.Members, Member{Name: name, Joined: store.Now() + notice})
		}
		return &s
	})
}

func (w *Watch) newcomers(roster Roster) []string {
	return slices.DeleteFunc(w.names(), func(name string) bool { return roster.ID(name) >= 0 })
}

// spread gives the roster to each member's store that lacks some of it.
func (w *Watch) spread(ctx context.Context) {
	each(w.where(func(l *listed) bool {
		return slices.Contains(w.roster.Names(), l.Name) && (l.seen == nil || !slices.Equal(l.seen.Members, w.roster.Members))
	}), func(l *listed) {
		_ = w.update(ctx, l, func(s stored) *stored {
			s.Roster, _ = w.known()
			return &s
		})
	})
}

// Retire ends a lost region's membership for good, and reports whether it was still a member.
func (w *Watch) Retire(ctx context.Context, name string) (bool, error) {
	w.changing <- struct{}{}
	defer func() { <-w.changing }()
	own := w.listed[0]
	if err := w.read(ctx, own); err != nil {
		return false, fmt.Errorf("this instance's own store does not answer, so ask an instance in another region: %w", err)
	}
	roster, _ := w.known()
	id := roster.ID(name)
	switch l := w.find(name); {
	case len(roster.Members) == 0:
		return false, errNotFounded
	case id < 0:
		return false, ErrNoSuchRegion
	case roster.Members[id].Retired != 0:
		return false, nil
	case l == nil:
		return false, ErrUnlisted
	case w.answers(ctx, l):
		return false, ErrAnswers
	case roster.ID(own.Name) < 0:
		return false, ErrGuest
	}
	return w.amend(ctx, id, func(m *Member) { m.Retired = cmp.Or(m.Retired, store.Now()) })
}

// Release gives a retired region's allowance to the others, and reports whether it was still forfeited.
func (w *Watch) Release(ctx context.Context, name string) (bool, error) {
	w.changing <- struct{}{}
	defer func() { <-w.changing }()
	roster, _ := w.known()
	id := roster.ID(name)
	switch {
	case roster.RetiredAt(name) == 0:
		return false, ErrNotRetired
	case roster.Members[id].Released != 0:
		return false, nil
	case roster.ID(w.options.Own) < 0:
		return false, ErrGuest
	}
	return w.amend(ctx, id, func(m *Member) { m.Released = cmp.Or(m.Released, max(store.Now(), m.Retired)) })
}

// amend changes a member in the own store, and then in the others.
func (w *Watch) amend(ctx context.Context, id int, change func(*Member)) (bool, error) {
	err := w.update(ctx, w.listed[0], func(s stored) *stored {
		latest, _ := w.known()
		s.Members = slices.Clone(latest.Members)
		change(&s.Members[id])
		return &s
	})
	w.spread(ctx)
	return err == nil, err
}

// answers asks twice, since one call can fail by chance.
func (w *Watch) answers(ctx context.Context, l *listed) bool {
	if w.read(ctx, l) == nil {
		return true
	}
	return w.read(ctx, l) == nil
}
