package stats

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/regions/replica"
)

// ErrNoRegion is the error of a name that no region has.
var ErrNoRegion = errors.New("there is no such region")

// regions names those whose statistics can be read, each from its own store. It is empty with one store.
func (a *Aggregator) regions() (names []string) {
	if a.Replica != nil {
		for _, m := range a.Replica.Members() {
			names = append(names, m.Name)
		}
	}
	return names
}

func (a *Aggregator) checkRegion(name string) error {
	names := a.regions()
	if name == "" || slices.Contains(names, name) {
		return nil
	} else if len(names) == 0 {
		return fmt.Errorf("%w as %.40q: this fleet has one store", ErrNoRegion, name)
	}
	return fmt.Errorf("%w as %.40q: give one of %s", ErrNoRegion, name, strings.Join(names, ", "))
}

// snapshot covers one region, or all for "". One that cannot be read is left out, but for this instance's own counts.
func (a *Aggregator) snapshot(ctx context.Context, region string) (all snapshot) {
	status := a.Status()
	if a.Replica == nil {
		f, err := a.read(ctx, "", a.Documents, status.Outage)
		if err != nil {
			f = a.ownSnapshot(status)
			f.partial = "The store cannot be read, so this is one instance's own view: " + err.Error()
		}
		return f
	}
	members := slices.DeleteFunc(a.Replica.Members(), func(m replica.Member) bool { return region != "" && m.Name != region })
	parts := make([]snapshot, len(members))
	var reading sync.WaitGroup
	for i, m := range members {
		reading.Go(func() {
			var err error
			if parts[i], err = a.read(ctx, m.Name, m.Documents, m.Away); err != nil && m.Name == a.Replica.Name() {
				parts[i] = a.ownSnapshot(status)
				parts[i].partial = fmt.Sprintf("Of the region %s, only this instance is counted: %v.", m.Name, err)
			} else if err != nil {
				parts[i].partial = fmt.Sprintf("The region %s is left out: %v.", m.Name, err)
			}
		})
	}
	reading.Wait()
	for _, p := range parts {
		all.reports, all.day, all.partial = append(all.reports, p.reports...), append(all.day, p.day...), strings.TrimSpace(all.partial+" "+p.partial)
	}
	return all
}

// claims is the store in which instances agree on who tells of an event.
func (a *Aggregator) claims() documents.Client {
	if a.Replica == nil {
		return a.Documents
	}
	return a.Replica.Arbiter().Documents
}
