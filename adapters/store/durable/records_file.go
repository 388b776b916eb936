package durable

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/weir-limiter/weir/core/store"
)

// The records' file has a bucket with its format, and one for each collection, whose sequence is
// its expiry. A value is the version, the body, and a checksum. tests/formats/README.md has the layout.
const (
	recordsFormat = "1"
	keyMark       = ':' // begins each name and id, since bbolt takes no empty key
	versionSize   = 10
)

func keyOf(text string) []byte { return append([]byte{keyMark}, text...) }

func checkRecords(_ *file, tx *bolt.Tx) error {
	switch meta := tx.Bucket(metaBucket); {
	case meta == nil:
		if first, _ := tx.Cursor().First(); first != nil {
			return fmt.Errorf("%w: it has no format", errDamaged)
		}
	case string(meta.Get(formatKey)) != recordsFormat:
		return errNewerFormat
	}
	return nil
}

// encodeRecord gives a body a new version. No body has neither version nor value.
func encodeRecord(id string, body []byte) (version string, value []byte) {
	if len(body) == 0 {
		return "", nil
	}
	version = rand.Text()[:versionSize]
	value = append(append(make([]byte, 0, versionSize+len(body)+sumSize), version...), body...)
	return version, binary.LittleEndian.AppendUint32(value, checksum(id, value))
}

// decodeRecord leaves out a body that fails its checksum, so that the record counts as unreadable.
func decodeRecord(id string, value []byte) store.Record {
	r, end := store.Record{ID: id}, len(value)-sumSize
	if end > versionSize && checksum(id, value[:end]) == binary.LittleEndian.Uint32(value[end:]) {
		r.Version, r.Body = string(value[:versionSize]), bytes.Clone(value[versionSize:end])
	} else if value != nil {
		r.Version = "damaged"
	}
	return r
}

func checksum(id string, value []byte) uint32 {
	return crc32.Update(crc32.Checksum([]byte(id), castagnoli), castagnoli, value)
}

// stored is a collection within a transaction. The zero value is an empty one.
type stored struct{ bucket *bolt.Bucket }

func storedIn(tx *bolt.Tx, name string) stored { return stored{tx.Bucket(keyOf(name))} }

func (s stored) get(id string) store.Record {
	if s.bucket == nil {
		return store.Record{ID: id}
	}
	return decodeRecord(id, s.bucket.Get(keyOf(id)))
}

// ids returns the first of those that are not less than from.
func (s stored) ids(from string, limit int) (ids []string) {
	if s.bucket == nil {
		return nil
	}
	cursor := s.bucket.Cursor()
	for key, _ := cursor.Seek(keyOf(from)); key != nil && len(ids) < limit; key, _ = cursor.Next() {
		ids = append(ids, string(key[1:]))
	}
	return ids
}

// writeRecords commits the changes, and returns about how many bytes of the file are in use.
// It commits nothing if nothing changes.
func writeRecords(f *file, all map[string]*changes, now int64, sweep bool) (used int64, err error) {
	err = f.guard(func() error {
		tx, err := f.db.Begin(true)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it fails after a commit
		used = tx.Size() - int64(f.db.Stats().FreeAlloc)
		var expired [][]byte
		if sweep {
			err = tx.ForEach(func(name []byte, b *bolt.Bucket) error {
				if until := int64(b.Sequence()); until != 0 && until <= now {
					expired = append(expired, name)
				}
				return nil
			})
		}
		if len(all)+len(expired) == 0 {
			return err
		}
		for _, name := range expired {
			err = cmp.Or(err, tx.DeleteBucket(name))
		}
		for name, c := range all {
			err = cmp.Or(err, c.put(tx, name))
		}
		if err = cmp.Or(err, markFormat(tx, recordsFormat)); err != nil {
			return err
		}
		return tx.Commit()
	})
	return used, err
}

// put goes in the order of the keys, since bbolt shifts a page's keys for each that it inserts.
func (c *changes) put(tx *bolt.Tx, name string) error {
	b, err := tx.CreateBucketIfNotExists(keyOf(name))
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(c.byID)) {
		if value := c.byID[id].value; value == nil {
			err = cmp.Or(err, b.Delete(keyOf(id)))
		} else {
			err = cmp.Or(err, b.Put(keyOf(id), value))
		}
	}
	return cmp.Or(err, b.SetSequence(max(b.Sequence(), uint64(c.until))))
}

// restoreDeleted writes a file that was deleted back to its place. One that was replaced is left to its successor.
func restoreDeleted(f *file) error {
	if exists(f.path) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	return replaceWith(io.NewSectionReader(f.handle, 0, math.MaxInt64), f.path)
}
