package cosmos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"
	"golang.org/x/sync/singleflight"

	"github.com/weir-limiter/weir/adapters/store/internal/refresh"
	"github.com/weir-limiter/weir/core/store"
)

const (
	checkTimeout = 3 * time.Second // a hung check must not outlast the outage by much
	checkEvery   = 4 * time.Minute
	checkTrouble = 2 * time.Second // the least time between checks after a failure
)

// account hands out a client for the container, once its set-up has been checked.
//
// Each check builds a new SDK client, away from any caller: a client's first request
// ignores cancellation, and its failure is remembered for five minutes. A new client
// also learns where the write region now is.
type account struct {
	address address
	key     azcosmos.KeyCredential
	tokens  *tokens // nil with a key
	wire    *wire
	life    context.Context
	close   context.CancelFunc
	flight  singleflight.Group

	mu        sync.Mutex
	container *azcosmos.ContainerClient
	checked   time.Time
	interval  time.Duration // from checked until the next check
}

func newAccount(address address, key string, credential azcore.TokenCredential, wire *wire) (*account, error) {
	a := &account{address: address, wire: wire}
	if credential == nil && key == "" {
		return nil, errors.New("no key for Cosmos DB: set WEIR_STORE_KEY, or use --store-auth entra")
	}
	if credential == nil && a.key.Update(key) != nil {
		return nil, errors.New("the Cosmos DB key is not base64: give the account's primary or secondary key, not a connection string")
	}
	a.life, a.close = context.WithCancel(context.Background())
	if credential != nil {
		scope := address.endpoint.Scheme + "://" + address.endpoint.Hostname() + "/.default"
		a.tokens = &tokens{source: credential, scope: scope}
		a.tokens.Fetch, a.tokens.Log = a.tokens.fetch, wire.clock.log
	}
	return a, nil
}

// client returns a client that is ready to use, and starts a check that is due.
func (a *account) client(ctx context.Context) (*azcosmos.ContainerClient, error) {
	a.mu.Lock()
	container, due := a.container, time.Since(a.checked) >= a.interval
	if due {
		a.checked, a.interval = time.Now(), checkEvery
	}
	a.mu.Unlock()
	if container == nil {
		return a.connect(ctx)
	}
	if due {
		a.flight.DoChan("", a.check)
	}
	return container, a.authorize(ctx)
}

// connect checks the set-up now.
func (a *account) connect(ctx context.Context) (*azcosmos.ContainerClient, error) {
	if err := refresh.Await(ctx, a.flight.DoChan("", a.check), "Cosmos DB to answer"); err != nil {
		return nil, err
	}
	return a.client(ctx)
}

// suspect brings the next check forward, in case the region or the set-up has changed.
func (a *account) suspect() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.interval = checkTrouble
}

func (a *account) authorize(ctx context.Context) error {
	if a.tokens == nil || a.life.Err() != nil {
		return a.life.Err()
	}
	return a.tokens.Ensure(ctx)
}

// check replaces the client. It keeps the old one through trouble that may pass.
func (a *account) check() (any, error) {
	container, err := a.open()
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil || errors.Is(err, store.ErrMisconfigured) {
		a.container, a.checked, a.interval = container, time.Now(), checkEvery
	}
	return nil, err
}

func (a *account) open() (*azcosmos.ContainerClient, error) {
	if err := a.authorize(a.life); err != nil {
		return nil, err
	}
	client, err := a.newClient()
	if err != nil {
		return nil, err
	}
	defer client.Close() // only lets go of caches that point operations and the gateway's queries do not use
	container, err := client.NewContainer(a.address.database, a.address.container)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(a.life, checkTimeout)
	defer cancel()
	if err := checkContainer(container.Read(ctx, nil)); err != nil {
		return nil, fmt.Errorf("%s/%s: %w", a.address.database, a.address.container, err)
	}
	return container, nil
}

func (a *account) newClient() (*azcosmos.Client, error) {
	options := &azcosmos.ClientOptions{ClientOptions: azcore.ClientOptions{
		Retry:            policy.RetryOptions{MaxRetries: -1},
		PerRetryPolicies: []policy.Policy{a.wire},
		Transport:        a.wire.client,
	}}
	if a.tokens != nil {
		return azcosmos.NewClient(a.address.endpoint.String(), a.tokens, options)
	}
	return azcosmos.NewClientWithKey(a.address.endpoint.String(), a.key, options)
}

func checkContainer(reply azcosmos.ContainerResponse, err error) error {
	if errors.Is(err, errAbsent) {
		return errNoContainer
	} else if err != nil {
		return err
	}
	container := reply.ContainerProperties
	if paths := container.PartitionKeyDefinition.Paths; !slices.Equal(paths, []string{"/id"}) {
		return store.Misconfigured("the container is partitioned by %q: create one with partition key /id", paths)
	}
	if container.DefaultTimeToLive == nil {
		return store.Misconfigured("the container has no default TTL, so counters would never be deleted: set its default TTL to -1")
	}
	return nil
}
