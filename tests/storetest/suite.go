// Package storetest is the conformance suite that every store runs, on fake time.
package storetest

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// Epoch is where the fake clock starts: a midnight, in 2040. It lies ahead of the
// real clock, so a server never expires a counter that is live in fake time.
const Epoch = 25_600 * meter.Day

// Subject is a store under test.
type Subject struct {
	// Open returns a client that takes its time from clock, or from Group.Began.
	// All clients that it returns share their data. The suite finds out by itself
	// whether the client has partitions and documents.
	Open func(t *testing.T, clock func() int64) store.Store
	// Stored returns a counter as State.Encode would write it, read past the
	// client, or nil if the store does not hold it.
	Stored func(store.Key) ([]byte, error)
}

// Run checks that the store keeps the contract of package store.
func Run(t *testing.T, subject Subject) {
	t.Helper()
	t.Run("timelines", func(t *testing.T) { testTimelines(t, subject) })
	t.Run("groups", func(t *testing.T) { testGroups(t, subject) })
	t.Run("agrees with the model", func(t *testing.T) { testAgainstModel(t, subject) })
	t.Run("stores what the kernels do", func(t *testing.T) { testAgainstKernels(t, subject) })
	t.Run("bills as the model does", func(t *testing.T) { testBillingAgainstModel(t, subject) })
	t.Run("bills as the kernels do", func(t *testing.T) { testBillingAgainstKernels(t, subject) })
	t.Run("shares as the kernels do", func(t *testing.T) { testFairAgainstKernels(t, subject) })
	t.Run("plain takes", func(t *testing.T) { testPlainTakes(t, subject) })
	t.Run("lends as the kernels do", func(t *testing.T) { testRegionsAgainstKernels(t, subject) })
	t.Run("a sparing take gets no credit", func(t *testing.T) { testSparingBesideARegion(t, subject) })
	t.Run("long logs", func(t *testing.T) { testLongLogs(t, subject) })
	t.Run("queues", func(t *testing.T) { testQueues(t, subject) })
	t.Run("a long queue", func(t *testing.T) { testLongQueue(t, subject) })
	t.Run("concurrent histories", func(t *testing.T) { testConcurrently(t, subject) })
	if documents, ok := open(t, subject).Store.(store.Documents); ok {
		t.Run("documents", func(t *testing.T) { RunDocuments(t, documents) })
	}
	if records, ok := open(t, subject).Store.(store.Records); ok {
		t.Run("records", func(t *testing.T) { RunRecords(t, records) })
	}
}

// client is one connection to the subject, with the fake clock that drives it.
type client struct {
	store.Store
	now *atomic.Int64
}

func open(t *testing.T, subject Subject) client {
	t.Helper()
	now := new(atomic.Int64)
	now.Store(Epoch)
	c := client{subject.Open(t, now.Load), now}
	if backend, ok := c.Store.(store.Backend); ok {
		if err := backend.Connect(t.Context()); err != nil {
			t.Fatalf("connect: %v", err)
		}
	}
	return c
}

// apply sends the groups in one call, at the fake time.
func (c client) apply(groups ...*store.Group) {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	for _, g := range groups {
		g.Began = c.now.Load()
	}
	c.Apply(ctx, groups)
}

// optimistic reports whether the store takes one key a call, and races for it.
func (c client) optimistic() bool {
	backend, ok := c.Store.(store.Backend)
	return ok && backend.Traits().Races
}

// neighbours returns up to n unused keys that can be charged in one group.
func (c client) neighbours(n int) []store.Key {
	keys := []store.Key{newKey()}
	backend, partitioned := c.Store.(store.Backend)
	for len(keys) < n && !c.optimistic() {
		if key := newKey(); !partitioned || backend.Partition(key) == backend.Partition(keys[0]) {
			keys = append(keys, key)
		}
	}
	return keys
}

func newKey() store.Key { return store.KeyOf([]byte(rand.Text())) }

func groupOf(key store.Key, charges ...meter.Charge) *store.Group {
	g := &store.Group{}
	for _, c := range charges {
		g.Charges = append(g.Charges, store.Charge{Key: key, Charge: c})
	}
	return g
}

// unsent returns a copy of the group without its results.
func unsent(g *store.Group) *store.Group {
	fresh := &store.Group{Peek: g.Peek, Began: g.Began}
	for _, c := range g.Charges {
		fresh.Charges = append(fresh.Charges, store.Charge{Key: c.Key, Mark: c.Mark, Charge: c.Charge})
	}
	return fresh
}
