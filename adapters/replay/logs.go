package replay

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/adapters/trafficlog"
)

// logs hands each file to the reader once, however many names and links lead to it.
type logs struct {
	reader   *trafficlog.Reader
	stdin    io.Reader
	progress *Progress

	// By their start, which spares comparing every pair and, unlike the size, holds while a log grows.
	seen    map[[256]byte][]fs.FileInfo
	repeats []string
}

func newLogs(o *Options, reader *trafficlog.Reader) *logs {
	return &logs{reader: reader, stdin: o.Stdin, progress: o.Progress, seen: map[[256]byte][]fs.FileInfo{}}
}

// readFolder reads all that is not hidden, at any depth: the clouds keep a folder for each day or hour.
func (l *logs) readFolder(folder string) error {
	found := false
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		switch hidden := name != "." && strings.HasPrefix(filepath.Base(name), "."); {
		case err != nil:
			return fmt.Errorf("%s: %w", folder, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden:
			return nil
		}
		path := filepath.Join(folder, name)
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a link to a folder could lead back here
			return err
		}
		found = true
		return l.read(path)
	})
	if err == nil && !found {
		return fmt.Errorf("the folder %s has no files", folder)
	}
	return err
}

func (l *logs) read(path string) error {
	if path == "-" {
		l.progress.start("Reading standard input", 0)
		return l.reader.Read("standard input", io.TeeReader(l.stdin, l.progress))
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return l.readFolder(path)
	}
	if l.isRepeat(file, info) {
		l.repeats = append(l.repeats, path)
		return nil
	}
	l.progress.start("Reading "+path, info.Size())
	return l.reader.Read(path, io.TeeReader(file, l.progress))
}

func (l *logs) isRepeat(file *os.File, info fs.FileInfo) bool {
	var start [256]byte
	_, _ = file.ReadAt(start[:], 0) // a pipe gives nothing, and loses nothing
	if slices.ContainsFunc(l.seen[start], func(seen fs.FileInfo) bool { return os.SameFile(seen, info) }) {
		return true
	}
	l.seen[start] = append(l.seen[start], info)
	return false
}
