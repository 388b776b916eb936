package durable

import (
	"cmp"
	"crypto/rand"
	"errors"
	"maps"
	"os"

	bolt "go.etcd.io/bbolt"
)

// save puts the unsaved records on disk, and once an hour deletes the collections that have expired.
func (r *keptRecords) save() error {
	r.saving.Lock()
	defer r.saving.Unlock()
	return r.saveLocked()
}

// saveLocked leaves mu free while it waits for the disk. Only its caller changes file and trouble.
func (r *keptRecords) saveLocked() error {
	if errors.Is(r.trouble, errClosed) {
		return errClosed
	}
	err := r.acquire()
	if err == nil && r.file != nil {
		err = r.writeOut()
	}
	switch {
	case errors.Is(err, errHeld) && r.trouble == nil:
		r.log.Warn("another process has the records' file; accounts cannot be changed here until that one stops")
	case err != nil && r.trouble == nil:
		r.log.Error("accounts and usage are not being kept on disk", "cause", err)
	case err == nil && r.trouble != nil:
		r.log.Info("accounts and usage are kept on disk again")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trouble = err
	return err
}

// acquire takes the file if there is one, or something to put in it. Until it can, it reads from a copy.
func (r *keptRecords) acquire() error {
	r.mu.RLock()
	needed := r.waiting > 0
	r.mu.RUnlock()
	switch {
	case r.file == nil || r.isCopy:
		if !needed && !r.isCopy && !exists(r.path) {
			return nil
		}
	case r.file.broken.Load():
		return errDamaged
	case !r.file.unlinked():
		return nil
	default:
		if err := restoreDeleted(r.file); err != nil {
			return err
		}
	}
	f, err := openToWrite(r.path, 0, checkRecords)
	if err == nil {
		r.use(f, false)
	} else if r.file == nil && !errors.Is(err, errNewerFormat) && !errors.Is(err, errDamaged) {
		r.use(openCopy(r.path, errors.Is(err, errHeld)), true)
	}
	return err
}

func (r *keptRecords) use(f *file, isCopy bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file != nil {
		_ = r.file.close() // all that it holds is elsewhere too
	}
	r.file, r.isCopy, r.swept = f, isCopy && f != nil, 0
}

// openCopy opens for reading a file that cannot be written, or a copy of one that is held. It returns nil if it cannot.
func openCopy(path string, held bool) *file {
	if held {
		draft := path + "." + rand.Text() + draftSuffix
		defer os.Remove(draft) // it lasts as long as it is open
		for range 3 {          // a copy that is made during a write can be torn
			before, err := os.Stat(path)
			if err = cmp.Or(err, copyFile(path, draft)); err != nil {
				return nil
			}
			if after, err := os.Stat(path); err == nil && after.ModTime().Equal(before.ModTime()) {
				break
			}
		}
		path = draft
	}
	f, _ := open(path, bolt.Options{ReadOnly: true}, checkRecords)
	return f
}

func (r *keptRecords) writeOut() error {
	r.mu.RLock()
	call, all := r.calls, map[string]*changes{}
	for name, c := range r.unsaved {
		all[name] = &changes{c.until, maps.Clone(c.byID)}
	}
	r.mu.RUnlock()
	now := r.clock()
	sweep := now-r.swept > sweepEvery
	if len(all) == 0 && !sweep {
		return nil
	}
	used, err := writeRecords(r.file, all, now, sweep)
	if err != nil {
		return err
	}
	if r.saved = call; sweep {
		r.swept = now
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onDisk, r.waiting = used, 0
	for name, c := range r.unsaved {
		maps.DeleteFunc(c.byID, func(_ string, c change) bool { return c.call <= call })
		if r.waiting += len(c.byID); len(c.byID) == 0 {
			delete(r.unsaved, name)
		}
	}
	return nil
}

// close saves, and frees the file. Trouble is an error only if something was left unsaved.
func (r *keptRecords) close() error {
	err := r.save()
	if r.release(); r.waiting == 0 {
		return nil
	}
	return r.explain(err)
}

func (r *keptRecords) release() {
	r.saving.Lock()
	defer r.saving.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file != nil {
		_ = r.file.close() // each commit was synced
	}
	r.file, r.trouble = nil, errClosed
}
