// Package textfile opens text and CSV as people's tools save them.
package textfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the size of an opened file's buffer.
const MaxLine = 1 << 20

// JSONDocumentStart matches the first line of a JSON array, or of an object that spans lines.
var JSONDocumentStart = regexp.MustCompile(`^(\[\s*(\{|\]|$)|\{$)`)

// Gunzip undoes gzip, if there is any.
func Gunzip(raw io.Reader) (io.Reader, error) {
	packed := bufio.NewReaderSize(raw, 1<<16)
	if magic, _ := packed.Peek(2); string(magic) == "\x1f\x8b" {
		return gzip.NewReader(packed)
	}
	return packed, nil
}

// Open undoes gzip, UTF-16 and bare CR line ends, and also returns how the text starts.
func Open(raw io.Reader) (in *bufio.Reader, head string, err error) {
	if raw, err = Gunzip(raw); err != nil {
		return nil, "", err
	}
	in = bufio.NewReaderSize(transform.NewReader(raw, unicode.BOMOverride(transform.Nop)), MaxLine)
	start, err := in.Peek(MaxLine)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, "", err
	}
	if head = string(start); strings.Count(head, "\r") > 2*strings.Count(head, "\n") {
		return bufio.NewReaderSize(returnsToNewlines{in}, MaxLine), strings.ReplaceAll(head, "\r", "\n"), nil
	}
	return in, head, nil
}

type returnsToNewlines struct{ io.Reader }

func (r returnsToNewlines) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

// DiscardLine reads past the next line end.
func DiscardLine(in *bufio.Reader) error {
	for {
		if _, err := in.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// DiscardLines reads past that many.
func DiscardLines(in *bufio.Reader, count int) error {
	for range count {
		if err := DiscardLine(in); err != nil {
			return err
		}
	}
	return nil
}
