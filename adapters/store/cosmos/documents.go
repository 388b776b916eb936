package cosmos

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

const (
	documentFormat = 1
	clashWait      = 20 * time.Millisecond
)

// documentItem is a document as stored. Namespace and Name are for people who browse.
type documentItem struct {
	ID        string `json:"id"`
	Format    int    `json:"format"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Body      []byte `json:"body"`
	Expires   int64  `json:"expires"` // 0 is never; Cosmos DB deletes it some time after
	TTL       int64  `json:"ttl"`
}

// version carries the expiry with the ETag, so that neither a conditional read nor
// a write needs the item to tell whether it has expired.
type version struct {
	etag    string
	expires int64
}

func (v version) String() string { return fmt.Sprintf("%x.%d", v.etag, v.expires) }

func (v version) live(now int64) bool { return v.etag != "" && (v.expires == 0 || now < v.expires) }

// parseVersion returns the zero version for text that String did not make.
func parseVersion(text string) version {
	first, second, _ := strings.Cut(text, ".")
	etag, _ := hex.DecodeString(first)
	expires, _ := strconv.ParseInt(second, 10, 64)
	if v := (version{string(etag), expires}); v.String() == text {
		return v
	}
	return version{}
}

// Get implements store.Documents.
func (s *Store) Get(ctx context.Context, name, have string) (doc store.Document, err error) {
	err = s.withDocument(ctx, name, func(entry *entry) error {
		body, stored, err := s.readDocument(ctx, entry, parseVersion(have))
		if stored.live(s.clock.now()) {
			doc = store.Document{Body: body, Version: stored.String()}
		}
		return err
	})
	return doc, err
}

// Put implements store.Documents.
func (s *Store) Put(ctx context.Context, name string, doc store.Document, ttl time.Duration) (written string, err error) {
	if len(doc.Body) > store.MaxDocument {
		return "", fmt.Errorf("the document %s has %d bytes, and the most is %d", name, len(doc.Body), store.MaxDocument)
	}
	err = s.withDocument(ctx, name, func(entry *entry) error {
		etag, err := s.replaces(ctx, entry, doc.Version)
		if err != nil {
			return err
		}
		item := documentItem{ID: entry.id, Format: documentFormat, Namespace: s.namespace, Name: name, Body: doc.Body, TTL: forever}
		if ttl > 0 {
			item.Expires, item.TTL = s.clock.now()+ttl.Microseconds(), ttlFor(ttl.Microseconds())
		}
		if etag, err = s.write(ctx, entry, etag, item); err == nil {
			written = version{etag, item.Expires}.String()
		}
		return err
	})
	if errors.Is(err, errLost) || errors.Is(err, errAbsent) {
		return "", store.ErrConflict
	}
	return written, err
}

// replaces returns the ETag of the item that a Put over that version takes the place of.
func (s *Store) replaces(ctx context.Context, entry *entry, expected string) (string, error) {
	if expected != "" {
		if v := parseVersion(expected); v.live(s.clock.now()) {
			return v.etag, nil
		}
		return "", store.ErrConflict
	}
	// An expired document counts as none, but its item may still be there.
	_, stored, err := s.readDocument(ctx, entry, version{})
	if stored.live(s.clock.now()) {
		return "", store.ErrConflict
	}
	return stored.etag, err
}

func (s *Store) readDocument(ctx context.Context, entry *entry, have version) ([]byte, version, error) {
	var item documentItem
	etag, err := s.read(ctx, entry, have.etag, &item)
	switch {
	case etag == "":
		return nil, version{}, err
	case etag == have.etag:
		return nil, have, nil
	case item.Format != documentFormat:
		return nil, version{}, fmt.Errorf("the document %s has format %d, which this release cannot read", item.Name, item.Format)
	}
	return item.Body, version{etag, item.Expires}, nil
}

// withDocument calls do with the document's entry, again for as long as that may help.
func (s *Store) withDocument(ctx context.Context, name string, do func(*entry) error) error {
	if _, err := s.account.client(ctx); err != nil {
		return err
	}
	// A hash fits the 101 bytes of a partition key, whatever the names.
	key := store.KeyOfName(s.namespace, name)
	entry, err := s.cache.hold(ctx, "doc"+hex.EncodeToString(key[:]))
	if err != nil {
		return err
	}
	defer s.cache.release(entry)
	for {
		if err := do(entry); !repeatable(err) {
			return err
		}
		if !sleep(ctx, jitter(clashWait)) {
			return store.ErrBusy
		}
	}
}
