package cosmos

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	forever = -1
	// An item outlives its use by this much, so that no clock's error can delete it early.
	ttlMargin = 60 * meter.Second
)

// ttlFor is the ttl, in seconds, of an item that is needed for that many microseconds.
func ttlFor(span int64) int64 {
	if seconds := (max(span, 0) + ttlMargin + meter.Second - 1) / meter.Second; seconds <= math.MaxInt32 {
		return seconds
	}
	return forever
}

// read decodes the entry's item into item and returns its ETag. If that is still
// have, item is left alone. An item that does not exist has no ETag.
func (s *Store) read(ctx context.Context, entry *entry, have string, item any) (etag string, err error) {
	var options azcosmos.ItemOptions
	if entry.session != "" {
		options.SessionToken = &entry.session // or a replica could answer with less than was seen already
	}
	if have != "" {
		ctx = policy.WithHTTPHeader(ctx, http.Header{"If-None-Match": {have}})
	}
	reply, err := s.call(ctx, entry, func(ctx context.Context, container *azcosmos.ContainerClient) (azcosmos.ItemResponse, error) {
		return container.ReadItem(ctx, azcosmos.NewPartitionKeyString(entry.id), entry.id, &options)
	})
	switch {
	case errors.Is(err, errAbsent):
		return "", nil
	case err != nil:
		return "", err
	case reply.StatusCode == http.StatusNotModified:
		return have, nil
	}
	if err := runtime.UnmarshalAsJSON(reply, item); err != nil {
		return "", fmt.Errorf("reading the Cosmos DB item %s: %w", entry.id, err)
	}
	return reply.Header.Get("Etag"), nil
}

// write replaces the item that has the given ETag, or with none creates it, and returns the new ETag.
func (s *Store) write(ctx context.Context, entry *entry, etag string, item any) (string, error) {
	body, err := json.Marshal(item)
	if err != nil {
		return "", err
	}
	partition := azcosmos.NewPartitionKeyString(entry.id)
	reply, err := s.call(ctx, entry, func(ctx context.Context, container *azcosmos.ContainerClient) (azcosmos.ItemResponse, error) {
		if etag == "" {
			return container.CreateItem(ctx, partition, body, nil)
		}
		return container.ReplaceItem(ctx, partition, entry.id, body, &azcosmos.ItemOptions{IfMatchEtag: new(azcore.ETag(etag))})
	})
	if err != nil {
		return "", err
	}
	return reply.Header.Get("Etag"), nil
}

type operation func(context.Context, *azcosmos.ContainerClient) (azcosmos.ItemResponse, error)

// call sends one request, and keeps what the reply says of the session and the account.
func (s *Store) call(ctx context.Context, entry *entry, send operation) (*http.Response, error) {
	container, err := s.account.client(ctx)
	if err != nil {
		return nil, err
	}
	var out exchange
	if _, err := send(context.WithValue(ctx, exchangeKey{}, &out), container); out.reply == nil && out.err == nil {
		return nil, err // it never reached the wire
	}
	if errors.Is(out.err, errLagging) {
		entry.session = "" // it may be that of a container since deleted, which no replica will reach
	} else if out.reply != nil {
		entry.session = cmp.Or(out.reply.Header.Get("X-Ms-Session-Token"), entry.session)
	}
	_, failed := errors.AsType[*failure](out.err)
	if failed {
		s.failedAt.Store(s.clock.now())
	}
	if failed || errors.Is(out.err, store.ErrMisconfigured) {
		s.account.suspect()
	}
	return out.reply, out.err
}

// repeatable reports whether a request did nothing and may pass if sent again.
func repeatable(err error) bool { return errors.Is(err, errClash) || errors.Is(err, errLagging) }
