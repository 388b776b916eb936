package memory

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

// Documents implements store.Documents for one process.
type Documents struct {
	dir  string
	mu   sync.Mutex
	held map[string]document
}

type document struct {
	store.Document
	expiry time.Time
}

func (d document) expired(now time.Time) bool { return !d.expiry.IsZero() && !now.Before(d.expiry) }

// NewDocuments keeps each document that has no TTL as a file in dir, which is made
// when first needed. With no dir, all are lost with the process.
func NewDocuments(dir string) *Documents {
	return &Documents{dir: dir, held: map[string]document{}}
}

// Get implements store.Documents.
func (d *Documents) Get(_ context.Context, name, have string) (store.Document, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	doc, err := d.current(name)
	if doc.Version == have {
		doc.Body = nil
	}
	return doc, err
}

// Put implements store.Documents.
func (d *Documents) Put(_ context.Context, name string, doc store.Document, ttl time.Duration) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	stored, err := d.current(name)
	if err != nil {
		return "", err
	}
	if stored.Version != doc.Version {
		return "", store.ErrConflict
	}
	now := time.Now()
	next := document{Document: store.Document{Body: bytes.Clone(doc.Body), Version: rand.Text()}}
	if ttl > 0 {
		next.expiry = now.Add(ttl)
	} else if err := d.write(name, doc.Body); err != nil {
		return "", err
	}
	maps.DeleteFunc(d.held, func(_ string, doc document) bool { return doc.expired(now) })
	d.held[name] = next
	return next.Version, nil
}

func (d *Documents) current(name string) (store.Document, error) {
	doc, ok := d.held[name]
	switch {
	case doc.expired(time.Now()):
		return store.Document{}, nil
	case ok || d.dir == "":
		return doc.Document, nil
	}
	body, err := os.ReadFile(filepath.Join(d.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return store.Document{}, nil
	} else if err != nil {
		return store.Document{}, err
	}
	d.held[name] = document{Document: store.Document{Body: body, Version: rand.Text()}}
	return d.held[name].Document, nil
}

// write replaces the file by renaming, so that a crash leaves the old body or the new.
func (d *Documents) write(name string, body []byte) error {
	if d.dir == "" {
		return nil
	}
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(d.dir, "draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name()) // unless it has been renamed
	_, err = draft.Write(body)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), filepath.Join(d.dir, name))
}
