package durable

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

const (
	suffix      = ".db"
	draftSuffix = ".draft"
	// A file that another instance has taken over ends in this too. Only the newest few are kept.
	copiedSuffix = ".copied"
	copiedKept   = 8
	// A file with this ending says which file took over the one that it is named after.
	heirSuffix = ".heir"
)

var unfitForNames = regexp.MustCompile(`[^A-Za-z0-9.-]`)

// pathOf returns the file of the instance with that name, or with none the first that is free.
func pathOf(dir, name string) string {
	if name != "" {
		return filepath.Join(dir, "counters", unfitForNames.ReplaceAllString(name, "_")+suffix)
	}
	for i := 1; ; i++ {
		if path := pathOf(dir, strconv.Itoa(i)); !errors.Is(readStopped(path, nil), errHeld) {
			return path
		}
	}
}

// inherit gives an instance that has no file a copy of another's, so quotas outlast a change of name.
// That other instance may only have been restarting, so its file stays for its return.
func inherit(path string) (from string, err error) {
	if exists(path) {
		return "", nil
	}
	from = sourceFor(path)
	if err := inheritRecords(from, path); err != nil {
		return from, err
	}
	switch from {
	case "":
		return "", nil
	case path + copiedSuffix:
		_ = os.Remove(recordsBeside(from))
		return "", os.Rename(from, path)
	}
	if err := copyFile(from, path); err != nil {
		return from, err
	}
	// The rest is tidying, which may fail. The file's owner may have started during the copy.
	forget(path)
	if strings.HasSuffix(from, suffix) && isStopped(from) && os.WriteFile(from+heirSuffix, []byte(filepath.Base(path)), 0o600) == nil {
		_ = os.Rename(from, from+copiedSuffix)
		_ = os.Rename(recordsBeside(from), recordsBeside(from+copiedSuffix))
	}
	for age, old := range newestFirst(filepath.Dir(path), copiedSuffix) {
		if age >= copiedKept {
			forget(strings.TrimSuffix(old, copiedSuffix))
		}
	}
	return from, nil
}

// recordsBeside returns the records' file that goes with a counters' file. It is in a folder
// of its own, so that whoever deletes the counters to start afresh keeps the accounts.
func recordsBeside(counters string) string {
	return filepath.Join(filepath.Dir(filepath.Dir(counters)), "records", filepath.Base(counters))
}

// inheritRecords lets the records follow the counters. If those were deleted, an instance
// keeps the records that it has, or else takes the newest that have lost their counters.
func inheritRecords(from, path string) error {
	own := recordsBeside(path)
	switch {
	case exists(own):
		return nil
	case from != "" && exists(recordsBeside(from)):
		return copyFile(recordsBeside(from), own)
	}
	for _, orphan := range newestFirst(filepath.Dir(own), suffix) {
		if !exists(filepath.Join(filepath.Dir(path), filepath.Base(orphan))) {
			if f, err := open(orphan, bolt.Options{ReadOnly: true}, checkRecords); err == nil && f.close() == nil {
				return os.Rename(orphan, own)
			}
		}
	}
	return nil
}

// sourceFor returns the file that was written last, of those that no process has. An instance whose
// own file was taken over chooses only among that file and those that descend from it.
func sourceFor(path string) string {
	dir, own := filepath.Dir(path), path+copiedSuffix
	candidates := newestFirst(dir, suffix)
	if exists(own) {
		candidates = append(byTimeWritten(descendants(path)), own)
	}
	if i := slices.IndexFunc(candidates, func(file string) bool { return file == own || isStopped(file) }); i >= 0 {
		return candidates[i]
	}
	return ""
}

// descendants follows the heirs of an instance, and lists their files, the last heir's first.
func descendants(path string) (files []string) {
	for seen := []string{path}; ; seen = append(seen, path) {
		heir, err := os.ReadFile(path + heirSuffix)
		if path = filepath.Join(filepath.Dir(path), filepath.Base(string(heir))); err != nil || slices.Contains(seen, path) {
			return files
		}
		files = slices.Insert(files, 0, path, path+copiedSuffix)
	}
}

// forget removes what is left of a file that was taken over.
func forget(path string) {
	_ = os.Remove(path + copiedSuffix)
	_ = os.Remove(recordsBeside(path + copiedSuffix))
	_ = os.Remove(path + heirSuffix)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, os.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}

func isStopped(path string) bool { return readStopped(path, nil) == nil }

// newestFirst lists the files whose names end so, by when they were written.
func newestFirst(dir, end string) (paths []string) {
	entries, _ := os.ReadDir(dir) // a folder that cannot be read has none
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), end) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return byTimeWritten(paths)
}

// byTimeWritten puts the newest first, and leaves out the files that do not exist.
func byTimeWritten(paths []string) (found []string) {
	written := map[string]time.Time{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			found, written[path] = append(found, path), info.ModTime()
		}
	}
	slices.SortStableFunc(found, func(a, b string) int { return written[b].Compare(written[a]) })
	return found
}
