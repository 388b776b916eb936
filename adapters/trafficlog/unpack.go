package trafficlog

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/weir-limiter/weir/adapters/textfile"
)

const (
	tarMagic   = "ustar"
	tarMagicAt = 257
)

var hiddenPath = regexp.MustCompile(`(^|/)\.[^./]`)

// Read adds a file, or each file of a tar archive. Formats are told from the content. An empty file adds
// nothing, as a log that was just rotated is, and one that is cut short adds its whole lines.
func (r *Reader) Read(name string, raw io.Reader) error { return r.unpack(name, raw, false) }

func (r *Reader) unpack(name string, raw io.Reader, archived bool) error {
	plain, err := textfile.Gunzip(raw)
	if err != nil {
		return r.ended(name, err)
	}
	text := &wholeLines{in: bufio.NewReaderSize(plain, textfile.MaxLine)}
	switch text.fill(); {
	case !isTar(text.ready):
		err = r.readFile(name, text)
	case archived:
		err = errors.New("this is an archive within an archive: unpack the outer one")
	default:
		return r.readArchive(name, text)
	}
	if err == nil && text.cut {
		err = io.ErrUnexpectedEOF
	} else if !text.cut && errors.Is(err, io.ErrUnexpectedEOF) { // all of it is there, and its JSON is at fault
		return fmt.Errorf("%s: %w", name, err)
	}
	return r.ended(name, err)
}

// ended makes a note of a file that is cut short, as one that is still being packed or copied is.
func (r *Reader) ended(name string, err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		r.note("%s is cut short, so its last requests are missing. Copy or download it again.", name)
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func isTar(start []byte) bool {
	return len(start) > tarMagicAt && bytes.HasPrefix(start[tarMagicAt:], []byte(tarMagic)) && bytes.IndexByte(start[:tarMagicAt], 0) >= 0
}

func (r *Reader) readArchive(name string, in *wholeLines) error {
	in.binary = true
	for archive := tar.NewReader(in); ; {
		entry, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && in.cut:
			return r.ended(name, io.ErrUnexpectedEOF)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return r.ended(name, err)
		case entry.FileInfo().Mode().IsRegular() && entry.Typeflag != tar.TypeLink && entry.Typeflag != tar.TypeXGlobalHeader && !hiddenPath.MatchString(entry.Name):
			if err := r.unpack(name+"/"+entry.Name, archive, true); err != nil {
				return err
			}
		}
	}
}

// wholeLines ends at the last whole line of what is cut short: half a line could pass for another request.
type wholeLines struct {
	in     *bufio.Reader
	binary bool // so it has no lines to keep whole

	ready []byte // in the buffer of in
	err   error  // for when that is used up
	cut   bool
}

func (w *wholeLines) fill() {
	w.ready, w.err = w.in.Peek(w.in.Size())
	if w.cut = errors.Is(w.err, io.ErrUnexpectedEOF); w.cut {
		w.err = io.EOF
	}
	end := bytes.LastIndexAny(w.ready, "\r\n") + 1
	if (w.cut || w.err == nil && end > 0) && !w.binary && !isTar(w.ready) {
		w.ready = w.ready[:end]
	}
	_, _ = w.in.Discard(len(w.ready))
}

func (w *wholeLines) Read(p []byte) (int, error) {
	if len(w.ready) == 0 && w.err == nil {
		w.fill()
	}
	if len(w.ready) == 0 {
		return 0, w.err
	}
	n := copy(p, w.ready)
	w.ready = w.ready[n:]
	return n, nil
}
