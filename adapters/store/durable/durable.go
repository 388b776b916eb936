// Package durable is the memory store, with its records and its counters of over a minute kept on disk.
//
// Checks use memory alone. A goroutine appends the counters that changed to a log, five
// times a second, and a start reads the log back in order. When the log is twice as long as
// it needs to be, a sweep appends every live counter, some at a time, and then deletes all
// that came before it. The log lies in a bbolt file, which makes each write atomic. One item
// for each counter would be simpler, but keys are random, so under a flood every commit
// would rewrite most of the file.
//
// Records lie in a second file, and are read from it as they are needed (records.go).
//
// Trouble with the disk never fails a check. It is logged once, and the store goes on from
// memory and keeps trying.
package durable

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	writeEvery = 200 * time.Millisecond
	retryEvery = time.Second
	// handoverWait lets an earlier process finish, or at least write all that it had when this one started.
	handoverWait = time.Second
)

// Options configure a Store.
type Options struct {
	Dir string // required; it is made if need be
	// Name tells this instance from others that share Dir, and stays the same through its
	// restarts. Without one, it takes the first number that no running instance has.
	Name    string
	MaxKeys int // memory.DefaultMaxKeys if 0
	Log     *slog.Logger
}

// Store holds the counters, documents and records of one process.
type Store struct {
	*memory.Store
	*memory.Documents
	*keptRecords
	flushes  chan chan struct{}
	stop     context.CancelFunc
	stopped  chan struct{}
	closeErr error // set before stopped is closed
}

// Apply implements store.Store. A credit is on the disk before it is acknowledged.
func (s *Store) Apply(ctx context.Context, groups []*store.Group) {
	s.Store.Apply(ctx, groups)
	for _, g := range groups {
		if len(g.Charges) == 1 && (g.Charges[0].Op == meter.Grant || g.Charges[0].Op == meter.Revoke) {
			s.flush()
		}
	}
}

// Open returns a store with the counters that were kept in the folder.
func Open(o Options) (*Store, error) {
	if o.Dir == "" || o.MaxKeys < 0 {
		return nil, errors.New("a durable store needs a Dir, and a MaxKeys that is not negative")
	}
	k := newKeeper(o, store.Now)
	s := &Store{
		Store: memory.On(k.table), Documents: memory.NewDocuments(o.Dir), keptRecords: k.kept,
		flushes: make(chan chan struct{}), stopped: make(chan struct{}),
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	go s.keepSaving(ctx, k)
	return s, nil
}

func (s *Store) keepSaving(ctx context.Context, k *keeper) {
	defer close(s.stopped)
	for {
		next := time.After(writeEvery)
		if k.save() != nil {
			next = time.After(retryEvery)
		}
		select {
		case <-next:
		case done := <-s.flushes:
			_ = k.save() // which logs its trouble
			close(done)
		case <-ctx.Done():
			s.closeErr = k.close()
			return
		}
	}
}

// flush returns once the changes so far have been written, or that has failed.
func (s *Store) flush() {
	done := make(chan struct{})
	select {
	case s.flushes <- done:
		<-done
	case <-s.stopped:
	}
}

// Close writes the last changes and frees the file for the next process.
func (s *Store) Close() error {
	s.stop()
	<-s.stopped
	return s.closeErr
}
