// Package replica keeps the documents and records of several regions alike.
//
// An instance reads and writes one store, its home. That is its own region's, unless that is out
// of reach or is still being filled. Each package says how two copies of its data merge, in any
// order and any number of times. So all the rest is to copy, and anyone may repeat that.
//
// For each region, one instance at a time is the copier. It brings three things from every other store:
//
//   - Documents, which are few, so it polls them (topic.go).
//   - The records that a writer has named in a list of changes before writing them (changes.go).
//   - All records, after a region has joined, has been retired or has lost data (fill.go).
//
// A serverless process may never run again, so an edit does not wait for the copier. Its own
// instance copies it to the regions in reach before it is acknowledged.
package replica

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

const (
	// patience is how long a caller waits for one step with the other regions.
	patience = 2 * time.Second
	// stepTimeout is that of a step that nobody waits for, on a store that may throttle.
	stepTimeout = 30 * time.Second
	// inStep is the most that copies are behind while nothing is wrong.
	inStep = 4 * time.Second
)

// Options configure a Replica. All are required.
type Options struct {
	View  func() *regions.View
	Names []string // of all the regions that this instance has an address for
	Rules func() *rules.Set
	// PastRules yields their earlier versions, under which a store from before there were regions may have records.
	PastRules iter.Seq[*rules.Set]
	Log       *slog.Logger
	// OnGap is told, at least once, of a region whose latest writes may never be copied.
	OnGap func(context.Context, Gap) error
}

// Gap is the end of a region's data.
type Gap struct {
	Region  string
	Retired bool  // or else its store has lost data
	Emptied bool  // more than that of its last moments
	At      int64 // the same for all who tell of it
	Since   int64 // what it wrote before then has been copied
}

// Replica is one instance's part in the copying. It is safe for concurrent use, once all that is
// shared has been named. It is nil for a node with one store.
type Replica struct {
	options Options
	id      string
	watches map[string]*watch
	topics  []*Topic
	kinds   []*Records
}

// New does no I/O. Name what is shared, call LookFirst, and run the Tasks.
func New(o Options) *Replica {
	r := &Replica{options: o, id: rand.Text()[:10], watches: map[string]*watch{}}
	for _, name := range o.Names {
		r.watches[name] = newWatch()
	}
	return r
}

// Several reports whether the fleet has had more than one member. Until then nothing is copied.
func (r *Replica) Several() bool {
	if r == nil {
		return false
	}
	v := r.options.View()
	return len(v.Members) > 1 && !v.Provisional
}

// Tasks has separate ones for each store and each pair, so that none holds up another.
func (r *Replica) Tasks() (tasks []upkeep.Task) {
	const often = 250 * time.Millisecond
	for _, to := range r.options.Names {
		every := time.Second
		if to == r.options.View().Own.Name {
			every /= 2
		}
		tasks = append(tasks, upkeep.Task{Every: every, Run: func(ctx context.Context) { r.attend(ctx, to) }},
			upkeep.Task{Every: time.Second, Run: func(ctx context.Context) { r.closeLinks(ctx, to) }})
		for _, from := range r.options.Names {
			if from != to {
				tasks = append(tasks,
					upkeep.Task{Every: 3 * often, Run: r.asCopier(from, to, r.copyDocuments)},
					upkeep.Task{Every: 3 * often, Run: r.asCopier(from, to, r.copyChanges)},
					upkeep.Task{Every: often, Run: r.asCopier(from, to, r.fill)})
			}
		}
	}
	return tasks
}

// Member is a region that is not retired.
type Member struct {
	*regions.Region // with only a Name if this instance has no address for it
	ID              int
	// Away says why it is out of reach, or is nil.
	Away  error
	state *state // as last read; never nil
}

// Whole reports whether its store has been filled.
func (m Member) Whole() bool { return m.state.Whole }

// Count is the number of Members.
func (r *Replica) Count() (members int) {
	for _, m := range r.options.View().Members {
		if m.Retired == 0 {
			members++
		}
	}
	return members
}

// Members returns them in the order of their IDs.
func (r *Replica) Members() (all []Member) {
	v := r.options.View()
	for id, m := range v.Members {
		region := v.Regions[id]
		if m.Retired != 0 {
			continue
		} else if region == nil {
			all = append(all, Member{&regions.Region{Name: m.Name}, id, away(m.Name, errUnlisted), new(state)})
			continue
		}
		seen := r.watches[m.Name].seen.Load()
		all = append(all, Member{region, id, away(m.Name, cmp.Or(region.Fleet.Outage(), seen.err)), seen.state})
	}
	return all
}

func (r *Replica) member(name string) (Member, bool) {
	return first(r.Members(), func(m Member) bool { return m.Name == name })
}

func first(all []Member, is func(Member) bool) (Member, bool) {
	if i := slices.IndexFunc(all, is); i >= 0 {
		return all[i], true
	}
	return Member{}, false
}

func away(region string, cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("the region %s is out of reach: %w", region, cause)
}

// withEach calls do, side by side, for each member but one. It returns their errors, or why they are out of reach.
func (r *Replica) withEach(but Member, do func(Member) error) (others []Member, failures []error) {
	others = slices.DeleteFunc(r.Members(), func(m Member) bool { return m.Name == but.Name })
	failures = make([]error, len(others))
	var running sync.WaitGroup
	for i, m := range others {
		if failures[i] = m.Away; m.Away == nil {
			running.Go(func() {
				if err := do(m); err != nil {
					failures[i] = fmt.Errorf("copying between the regions %s and %s failed: %w", but.Name, m.Name, err)
				}
			})
		}
	}
	running.Wait()
	return others, failures
}

// withAll is withEach for a caller who needs only the first error.
func (r *Replica) withAll(but Member, do func(Member) error) error {
	_, failures := r.withEach(but, do)
	return cmp.Or(failures...)
}

// Lag is how old the oldest write may be that has yet to be copied between this instance's home and
// that region. For the home itself, it is the longest of those. It is 0 while the copying keeps up.
func (r *Replica) Lag(id int) (lag time.Duration) {
	if !r.Several() {
		return 0
	}
	home := r.Home()
	for _, m := range r.Members() {
		if m.Name != home.Name && (m.ID == id || home.ID == id) {
			lag = max(lag, home.state.lagBehind(m.Name), m.state.lagBehind(home.Name))
		}
	}
	return lag
}

// Parted reports whether the home may lack an edit that another region has acknowledged.
func (r *Replica) Parted() bool {
	if !r.Several() {
		return false
	}
	home := r.Home()
	return slices.ContainsFunc(r.Members(), func(m Member) bool {
		return m.Name != home.Name && (m.Away != nil || home.state.lagBehind(m.Name) > 0)
	})
}

// Name is that of this instance's region, or "" with one store.
func (r *Replica) Name() string {
	if r == nil {
		return ""
	}
	return r.options.View().Own.Name
}

// Arbiter is the first member in reach. While all are, every instance names the same one.
func (r *Replica) Arbiter() Member {
	if m, found := first(r.Members(), func(m Member) bool { return m.Away == nil }); found {
		return m
	}
	return r.Home()
}

// distant returns the member's records, for a caller that sets its own deadline and minds no breaker.
func (m Member) distant() *documents.Records {
	return &documents.Records{Store: m.Records.Store, Timeout: stepTimeout}
}

func since(moment int64) time.Duration { return time.Duration(store.Now()-moment) * time.Microsecond }
