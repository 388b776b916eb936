package cosmos

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"net/http"
	"regexp"
	"sync"
	"sync/atomic"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/azcosmos"

	"github.com/weir-limiter/weir/core/store"
)

const (
	recordFormat = 1
	// The most requests for records that an instance has in flight.
	checkRequests = 64
	bulkRequests  = 16
	// pageItems keeps one page of a query well within a second of the smallest container.
	pageItems = 1000

	// The ids of a collection's items begin alike. Cosmos DB indexes id under any policy, whereas a
	// field of their own would need a path in the policy, which every counter's write would pay for.
	// The SDK can run no more than a filter across partitions, so the order is the server's.
	listQuery = "SELECT * FROM c WHERE STARTSWITH(c.id, @prefix)"
)

// recordItem is a record as stored.
type recordItem struct {
	ID     string `json:"id"`
	Format int    `json:"format"`
	Record []byte `json:"record"` // its id
	Body   []byte `json:"body"`
	TTL    int64  `json:"ttl"`
	ETag   string `json:"_etag,omitempty"` // as a query gives it
}

var inURL = base64.RawURLEncoding

// record leaves out the body of an item in another format, so that it counts as unreadable.
func (item *recordItem) record(etag string) store.Record {
	r := store.Record{ID: string(item.Record), Document: store.Document{Version: inURL.EncodeToString([]byte(etag))}}
	if item.Format == recordFormat {
		r.Body = item.Body
	}
	return r
}

func (s *Store) prefixOf(in store.Collection) string {
	hash := store.KeyOfName(s.namespace, in.Name)
	return "rec" + hex.EncodeToString(hash[:])
}

// ReadRecords implements store.Records.
func (s *Store) ReadRecords(ctx context.Context, in store.Collection, ids []string) ([]store.Record, error) {
	found := make([]store.Record, len(ids))
	errs := s.eachRecord(ctx, in, ids, func(ctx context.Context, i int, entry *entry) error {
		var item recordItem
		etag, err := s.read(ctx, entry, "", &item)
		found[i] = item.record(etag)
		found[i].ID = ids[i]
		return err
	})
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return found, nil
}

// WriteRecords implements store.Records.
func (s *Store) WriteRecords(ctx context.Context, in store.Collection, writes []store.Write) {
	ids := make([]string, len(writes))
	for i, w := range writes {
		ids[i] = w.ID
	}
	errs := s.eachRecord(ctx, in, ids, func(ctx context.Context, i int, entry *entry) error {
		etag, err := s.writeRecord(ctx, in, entry, writes[i].Record)
		if f, failed := errors.AsType[*failure](err); failed && f.landed {
			return &store.Unsure{Err: err}
		} else if errors.Is(err, errLost) || errors.Is(err, errAbsent) {
			return store.ErrConflict
		} else if err == nil {
			writes[i].Version = inURL.EncodeToString([]byte(etag))
		}
		return err
	})
	for i, err := range errs {
		writes[i].Err = err
	}
}

func (s *Store) writeRecord(ctx context.Context, in store.Collection, entry *entry, r store.Record) (etag string, err error) {
	expected, err := inURL.DecodeString(r.Version)
	switch {
	case err != nil || len(expected) > 0 && !etagForm.Match(expected):
		return "", errLost
	case len(r.Body) > 0:
		item := recordItem{ID: entry.id, Format: recordFormat, Record: []byte(r.ID), Body: r.Body, TTL: forever}
		if in.Until != 0 {
			item.TTL = ttlFor(in.Until - s.clock.now())
		}
		return s.write(ctx, entry, string(expected), item)
	case r.Version == "": // there is nothing to delete, unless someone has created it
		if etag, err = s.read(ctx, entry, "", new(recordItem)); etag != "" {
			err = errLost
		}
		return "", err
	}
	_, err = s.call(ctx, entry, func(ctx context.Context, container *azcosmos.ContainerClient) (azcosmos.ItemResponse, error) {
		return container.DeleteItem(ctx, azcosmos.NewPartitionKeyString(entry.id), entry.id, &azcosmos.ItemOptions{IfMatchEtag: new(azcore.ETag(expected))})
	})
	return "", err
}

// etagForm keeps a made-up version out of a header, where "*" would match any item.
var etagForm = regexp.MustCompile(`^"?[\w-]+"?$`)

// eachRecord runs do for each id, several at a time, and returns their errors. After a failure
// of the store it tries no more.
func (s *Store) eachRecord(ctx context.Context, in store.Collection, ids []string, do func(context.Context, int, *entry) error) []error {
	var (
		errs, prefix = make([]error, len(ids)), s.prefixOf(in)
		next         atomic.Int64
		failed       atomic.Pointer[error]
		workers      sync.WaitGroup
	)
	for range min(len(ids), bulkRequests) {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < len(ids); i = int(next.Add(1) - 1) {
				if cause := failed.Load(); cause != nil {
					errs[i] = *cause
					continue
				}
				hash := sha256.Sum256([]byte(ids[i]))
				err := s.withRecord(ctx, prefix+hex.EncodeToString(hash[:16]), in.Bulk, func(ctx context.Context, entry *entry) error { return do(ctx, i, entry) })
				if errs[i] = err; store.IsFailure(err) && !errors.Is(err, store.ErrConflict) {
					if unsure, ok := errors.AsType[*store.Unsure](err); ok {
						err = unsure.Err // the others are not sent
					}
					failed.Store(&err)
				}
			}
		})
	}
	workers.Wait()
	return errs
}

// withRecord calls do in its turn, and again for as long as that may help. A bulk call
// stays out of the cache, where it would displace the counters.
func (s *Store) withRecord(ctx context.Context, id string, bulk bool, do func(context.Context, *entry) error) (err error) {
	if _, err := s.account.client(ctx); err != nil {
		return err
	}
	places, held := s.forChecks, &entry{id: id}
	if bulk {
		places, ctx = s.forBulk, asBulk(ctx)
	} else if held, err = s.cache.hold(ctx, id); err != nil {
		return err
	} else {
		defer s.cache.release(held)
	}
	select {
	case places <- struct{}{}:
		defer func() { <-places }()
	case <-ctx.Done():
		return fmt.Errorf("waiting for Cosmos DB: %w", ctx.Err())
	}
	for !bulk || s.wire.pace.wait(ctx) {
		if err = do(ctx, held); !repeatable(err) && (!bulk || !errors.Is(err, store.ErrThrottled)) {
			return err
		}
		if !sleep(ctx, jitter(clashWait)) {
			break
		}
	}
	return fmt.Errorf("waiting for Cosmos DB: %w", ctx.Err())
}

// ListRecords implements store.Records. A cursor is the query's continuation, and a checksum that ties it to the collection.
func (s *Store) ListRecords(ctx context.Context, in store.Collection, cursor string, limit int) (page []store.Record, next string, err error) {
	prefix := s.prefixOf(in)
	cursorOf := func(continuation string) string {
		return inURL.EncodeToString(binary.BigEndian.AppendUint32([]byte(continuation), crc32.ChecksumIEEE([]byte(prefix+continuation))))
	}
	options := azcosmos.QueryOptions{
		QueryParameters: []azcosmos.QueryParameter{{Name: "@prefix", Value: prefix}},
		PageSizeHint:    int32(min(limit, pageItems)), ResponseContinuationTokenLimitInKB: 1, EnableScanInQuery: true,
	}
	if cursor != "" {
		given, _ := inURL.DecodeString(cursor) // the comparison fails
		if options.ContinuationToken = new(string(given[:max(len(given)-crc32.Size, 0)])); cursorOf(*options.ContinuationToken) != cursor {
			return nil, "", store.ErrBadCursor
		}
	}
	var found azcosmos.QueryItemsResponse
	err = s.withRecord(ctx, "", true, func(ctx context.Context, entry *entry) error {
		var unread error
		reply, err := s.call(ctx, entry, func(ctx context.Context, container *azcosmos.ContainerClient) (azcosmos.ItemResponse, error) {
			found, unread = container.NewQueryItemsPager(listQuery, azcosmos.NewPartitionKey(), &options).NextPage(ctx)
			return azcosmos.ItemResponse{}, unread
		})
		if reply != nil && reply.StatusCode == http.StatusBadRequest && cursor != "" {
			return store.ErrBadCursor
		}
		return cmp.Or(err, unread)
	})
	if err != nil {
		return nil, "", err
	}
	for _, text := range found.Items {
		var item recordItem
		if err := json.Unmarshal(text, &item); err != nil {
			return nil, "", fmt.Errorf("reading a record from Cosmos DB: %w", err)
		}
		page = append(page, item.record(item.ETag))
	}
	if found.ContinuationToken != nil {
		next = cursorOf(*found.ContinuationToken)
	}
	return page, next, nil
}
