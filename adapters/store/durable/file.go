package durable

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// A file has one bucket with its format, and one with batches under rising numbers.
const format = "1"

var metaBucket, formatKey, logBucket = []byte("meta"), []byte("format"), []byte("log")

var (
	errHeld        = errors.New("another process has the file")
	errDamaged     = errors.New("damaged")
	errNewerFormat = errors.New("a later release wrote the file, so this one leaves it alone")
)

// visitor is given each batch in order. The bytes are its own only until it returns.
type visitor func(number uint64, batch []byte) error

// file is a bbolt file. That of the counters holds a log of batches.
type file struct {
	path   string
	db     *bolt.DB
	handle *os.File
	broken atomic.Bool // bbolt panicked, and may still hold its own locks
	last   uint64      // the number of the last batch
	size   int         // of all batches
}

// openFile takes the file for this process alone, making it if need be, and reads it.
func openFile(path string, wait time.Duration, visit visitor) (*file, error) {
	return openToWrite(path, wait, visit.read)
}

// inspector looks at a file that has just been opened.
type inspector func(*file, *bolt.Tx) error

func (visit visitor) read(f *file, tx *bolt.Tx) error { return f.read(tx, visit) }

func openToWrite(path string, wait time.Duration, inspect inspector) (*file, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	_, missing := os.Stat(path)
	f, err := open(path, bolt.Options{Timeout: wait}, inspect)
	if errors.Is(missing, os.ErrNotExist) && err != nil && !errors.Is(err, errHeld) {
		_ = os.Remove(path) // half made, on a full disk, it would pass for a damaged one
	}
	return f, err
}

// readFile reads a file without changing it, even if another process has it.
func readFile(path string, visit visitor) error {
	err := readStopped(path, visit)
	if !errors.Is(err, errHeld) {
		return err
	}
	draft := path + draftSuffix
	defer os.Remove(draft)
	for range 3 { // a copy that is made during a write can be torn
		_ = os.Remove(draft) // the last try may have left it locked
		if err = copyFile(path, draft); err == nil {
			err = readStopped(draft, visit)
		}
		if !errors.Is(err, errDamaged) {
			break
		}
	}
	return err
}

// readStopped reads a file that no process has. With no visitor it checks only the format.
func readStopped(path string, visit visitor) error {
	f, err := open(path, bolt.Options{ReadOnly: true}, visit.read)
	if err != nil {
		return err
	}
	return f.close()
}

func open(path string, options bolt.Options, inspect inspector) (*file, error) {
	f := &file{path: path}
	options.Timeout = max(options.Timeout, 1) // 0 waits for ever
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		f.handle, err = os.OpenFile(name, flag, mode)
		return f.handle, err
	}
	err := f.guard(func() (err error) {
		if f.db, err = bolt.Open(path, 0o600, &options); err != nil {
			return err
		}
		return f.db.View(func(tx *bolt.Tx) error { return inspect(f, tx) })
	})
	if err != nil {
		_ = f.close() // nothing was written
		return nil, err
	}
	return f, nil
}

// read passes over a damaged batch, and reports it at the end.
func (f *file) read(tx *bolt.Tx, visit visitor) (damage error) {
	meta, log := tx.Bucket(metaBucket), tx.Bucket(logBucket)
	if first, _ := tx.Cursor().First(); first == nil {
		return nil // a new file
	}
	switch {
	case meta != nil && meta.Get(formatKey) != nil && string(meta.Get(formatKey)) != format:
		return errNewerFormat
	case log == nil:
		return fmt.Errorf("%w: it has no log", errDamaged)
	case visit == nil:
		return nil
	}
	cursor := log.Cursor()
	for key, batch := cursor.First(); key != nil; key, batch = cursor.Next() {
		if len(key) != 8 || binary.BigEndian.Uint64(key) <= f.last {
			return fmt.Errorf("%w: its batches are out of order", errDamaged)
		}
		f.last, f.size = binary.BigEndian.Uint64(key), f.size+len(batch)
		if err := visit(f.last, batch); errors.Is(err, errDamaged) {
			damage = err
		} else if err != nil {
			return err
		}
	}
	f.last = max(f.last, log.Sequence())
	return damage
}

// write appends the batches, and in the same commit deletes those with numbers up to needless.
func (f *file) write(batches [][]byte, needless uint64) error {
	if len(batches) == 0 && needless == 0 {
		return nil
	}
	last, size := f.last, f.size
	err := f.guard(func() error {
		return f.db.Update(func(tx *bolt.Tx) error {
			log, err := logOf(tx)
			if err != nil {
				return err
			}
			log.FillPercent = 1 // it is only appended to
			for _, batch := range batches {
				last, size = last+1, size+len(batch)
				err = cmp.Or(err, log.Put(binary.BigEndian.AppendUint64(nil, last), batch))
			}
			var old [][]byte
			cursor := log.Cursor()
			for key, batch := cursor.First(); key != nil && binary.BigEndian.Uint64(key) <= needless; key, batch = cursor.Next() {
				old, size = append(old, key), size-len(batch)
			}
			for _, key := range old {
				err = cmp.Or(err, log.Delete(key))
			}
			return cmp.Or(err, log.SetSequence(last))
		})
	})
	if err == nil {
		f.last, f.size = last, size
	}
	return err
}

func logOf(tx *bolt.Tx) (*bolt.Bucket, error) {
	if log := tx.Bucket(logBucket); log != nil {
		return log, nil
	}
	if err := markFormat(tx, format); err != nil {
		return nil, err
	}
	return tx.CreateBucket(logBucket)
}

// markFormat gives a new file its format.
func markFormat(tx *bolt.Tx, format string) error {
	if tx.Bucket(metaBucket) != nil {
		return nil
	}
	meta, err := tx.CreateBucket(metaBucket)
	if err != nil {
		return err
	}
	return meta.Put(formatKey, []byte(format))
}

// guard runs a call to bbolt, which panics or faults on a damaged page, and names its errors.
func (f *file) guard(call func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			f.broken.Store(true)
			err = fmt.Errorf("%w: %v", errDamaged, cause)
		}
	}()
	switch err = call(); {
	case errors.Is(err, bolterrors.ErrTimeout):
		return errHeld
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum), errors.Is(err, bolterrors.ErrVersionMismatch),
		err != nil && strings.Contains(err.Error(), "file size too small"):
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return err
}

// unlinked reports whether someone has deleted or replaced the file.
func (f *file) unlinked() bool {
	ours, err := f.handle.Stat()
	there, missing := os.Stat(f.path)
	return errors.Is(missing, os.ErrNotExist) || err == nil && missing == nil && !os.SameFile(ours, there)
}

func (f *file) close() error {
	switch {
	case f.broken.Load():
		return f.handle.Close()
	case f.db != nil:
		return f.db.Close()
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return replaceWith(source, to)
}

// replaceWith writes a whole file, or leaves the path as it was.
func replaceWith(source io.Reader, path string) error {
	draft := path + draftSuffix
	defer os.Remove(draft)
	target, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if err = errors.Join(err, target.Sync(), target.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
