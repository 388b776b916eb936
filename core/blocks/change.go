package blocks

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

const (
	// maxEntries is what fits in the base's documents, whatever the addresses and times are.
	maxEntries = 1_500_000
	// bytesPerEntry is how much of an override takes the room of one address.
	bytesPerEntry = 16
	// remember is how long an unblock is kept, to outweigh older copies. A copy that is older still is dropped.
	remember = 7 * 24 * time.Hour
	// rememberParted is that time for an unblock that some region has not heard of.
	rememberParted = 365 * 24 * time.Hour
)

// Why a change failed, apart from documents.ErrUnreadable and the store's own errors, after which nothing has changed.
var (
	ErrFull     = errors.New("the list is full, so nothing was saved")
	ErrUnshared = errors.New("the change is in force on this instance alone, until the store takes it")
)

// change puts the subject of each entry in force until its time, or with a time of 0 ends it.
type change struct {
	wanted []entry
	parted bool // from a region, whose changes may be unknown here

	done    chan struct{}
	changed int
	err     error
}

// Block blocks the networks, which must be masked, until that time or, if it is zero, for good.
// It shortens no block, and returns how many it made or lengthened.
func (l *List) Block(networks []netip.Prefix, until time.Time) (changed int, err error) {
	if until.IsZero() {
		return l.carryOut(blocking(networks, forever))
	}
	return l.carryOut(blocking(networks, until.UnixMicro()))
}

// Unblock ends the blocks of exactly these networks, and returns how many there were.
func (l *List) Unblock(networks []netip.Prefix) (changed int, err error) {
	return l.carryOut(blocking(networks, 0))
}

func blocking(networks []netip.Prefix, until int64) *change {
	c := &change{wanted: make([]entry, len(networks))}
	for i, network := range networks {
		c.wanted[i] = entry{subject: subject{network: network}, until: until}
	}
	return c
}

// carryOut makes the change in sight of the other regions' latest, and passes it on to those in reach.
func (l *List) carryOut(c *change) (int, error) {
	c.parted = l.topic.Pull(context.Background()) != nil || l.options.Replica.Parted()
	if l.enqueue(c); c.err == nil {
		_ = l.topic.Push(context.Background()) // the others get it when they are back
	}
	return c.changed, c.err
}

// enqueue lets whoever gets the turn write all the changes that wait for it.
func (l *List) enqueue(c *change) {
	c.done = make(chan struct{})
	l.mu.Lock()
	l.changes = append(l.changes, c)
	l.mu.Unlock()
	select {
	case <-c.done:
	case l.turn <- struct{}{}:
		l.mu.Lock()
		changes := l.changes
		l.changes = nil
		l.mu.Unlock()
		if len(changes) > 0 {
			l.commit(changes)
		}
		<-l.turn
	}
}

func (l *List) commit(changes []*change) {
	ctx, cancel := context.WithTimeout(context.Background(), syncTimeout)
	defer cancel()
	unread := l.pull(ctx)
	var unshared error
	if unread == nil {
		for _, c := range changes {
			c.changed, c.err = l.apply(c)
		}
		unshared = l.push(ctx)
		l.saveCopy()
	}
	for _, c := range changes {
		if unread != nil {
			c.err = unread
		} else if unshared != nil && c.err == nil {
			c.err = fmt.Errorf("%w: %w", ErrUnshared, unshared)
		}
		close(c.done)
	}
}

// apply puts the change in force on this instance.
func (l *List) apply(c *change) (changed int, err error) {
	v, now := l.view.Load(), store.Now()
	entries, adds, newest := c.wanted[:0], false, max(now, l.derived.Load().given.newest)
	repeated, kept := 0, remember
	if c.parted {
		kept = rememberParted
	}
	for i, e := range c.wanted {
		old := v.find(e.subject)
		switch e.at = now; {
		case e.until == 0 && now < old.until:
			e.until = lifted
		case e.isOverride() && e.until > now: // these times order the overrides
			e.at, adds = newest+int64(len(c.wanted)-i), true
		case e.until > max(old.until, now):
			adds = true
		case c.parted && e.until > now: // it must outweigh an unblock that was made earlier, elsewhere
			e.until, repeated = old.until, repeated+1
		default:
			continue
		}
		e.at = max(e.at, old.at+1) // later, whatever the clocks say
		e.keep = max(e.until, min(old.keep, now+kept.Microseconds()))
		if !e.isOverride() && old.keep > max(old.until, now) && e.keep == e.until && e.until != forever {
			e.keep++ // see onlyAdds
		}
		entries = append(entries, e)
	}
	news := sorted(entries)
	recent := merge(v.recent.table, news)
	if adds {
		if err := checkRoom(v.base.table, recent, now); err != nil {
			return 0, err
		}
	}
	l.publish(&view{v.base, indexOf(recent)})
	l.unsaved = l.unsaved || len(news) > 0
	return max(len(news)-repeated, 0), nil
}

func checkRoom(base, recent table, now int64) error {
	inForce, size := 0, 0
	for _, e := range needed(base.overrides(), recent.overrides(), now) {
		if size += len(e.override.Value()); now < e.until {
			inForce++
		}
	}
	if inForce > MaxOverrides || size > maxOverrideBytes {
		return fmt.Errorf("%w: it holds at most %d overrides in force, and %d MiB with those ended in the last 7 days", ErrFull, MaxOverrides, maxOverrideBytes>>20)
	}
	if room := maxEntries - size/bytesPerEntry; len(base)+len(recent) > room && len(needed(base, recent, now)) > room {
		return fmt.Errorf("%w: it holds at most %d addresses, counting those unblocked in the last 7 days", ErrFull, room)
	}
	return nil
}
