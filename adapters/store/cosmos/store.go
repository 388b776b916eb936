// Package cosmos keeps counters and documents in Azure Cosmos DB for NoSQL.
//
// A counter is one item. The kernels run here, and a write counts only if the
// item's ETag is still the one that they ran on.
package cosmos

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/weir-limiter/weir/core/store"
)

// Options says which container to use, and how to get in.
type Options struct {
	// URL is cosmos://[:KEY@]HOST/DATABASE/CONTAINER, or cosmos+http:// on loopback.
	URL        string
	Key        string                 // used if the URL has none
	Credential azcore.TokenCredential // if set, used instead of any key
	Namespace  string                 // "default" if empty
	Log        *slog.Logger
	Clock      func() int64 // Unix microseconds; the default never steps
	TrustClock bool         // use Clock as it is, for tests on fake time
}

// Store is a store.Backend on one container.
type Store struct {
	id        uint32 // tells this instance from its rivals
	namespace string
	clock     *clock
	wire      *wire
	account   *account
	cache     *cache
	failedAt  atomic.Int64 // when a request last got no answer, or a 5xx
	// Each request for a record takes a place in one of these.
	forChecks, forBulk chan struct{}
}

var _ store.Backend = (*Store)(nil)

// Open checks the options. It does no I/O.
func Open(o Options) (*Store, error) {
	address, err := parseAddress(o.URL)
	if err != nil {
		return nil, err
	}
	log := cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	clock := newClock(o.Clock, o.TrustClock, log)
	wire := newWire(address, clock)
	account, err := newAccount(address, cmp.Or(address.key, o.Key), o.Credential, wire)
	if err != nil {
		return nil, err
	}
	namespace := cmp.Or(o.Namespace, store.DefaultNamespace)
	return &Store{
		id: rand.Uint32(), namespace: namespace, clock: clock, wire: wire, account: account, cache: newCache(cacheBytes),
		forChecks: make(chan struct{}, checkRequests), forBulk: make(chan struct{}, bulkRequests),
	}, nil
}

// Connect reaches the account and checks it and the container.
func (s *Store) Connect(ctx context.Context) error {
	_, err := s.account.connect(ctx)
	return err
}

// Partition is the key itself, since an ETag guards one item.
func (*Store) Partition(key store.Key) store.Key { return key }

// Shard is the same for all keys: an account fails as one.
func (*Store) Shard(byte) byte { return 0 }

// Traits implements store.Backend.
func (s *Store) Traits() store.Traits {
	at := s.account.address
	name := "cosmos://" + at.endpoint.Host + "/" + at.database + "/" + at.container
	return store.Traits{Name: name, Timeout: 750 * time.Millisecond, Races: true, Metered: true}
}

// RequestUnits is what Cosmos DB has charged this Store so far.
func (s *Store) RequestUnits() float64 { return float64(s.wire.milliUnits.Load()) / 1000 }

// Close ends background work and drops the connections.
func (s *Store) Close() error {
	s.account.close()
	s.wire.client.CloseIdleConnections()
	return nil
}
