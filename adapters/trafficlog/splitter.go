package trafficlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
)

const maxRecord = 64 << 20

// splitter finds where each value of a JSON stream ends, and leaves checking it to the parser.
// json.Decoder does both, and takes several times as long as all else that a replay does with a record.
type splitter struct {
	in   *bufio.Reader
	text []byte
}

// peek returns the next byte that is not white space.
func (s *splitter) peek() (byte, error) {
	for {
		c, err := s.in.ReadByte()
		if err != nil {
			return 0, err
		}
		if c > ' ' {
			return c, s.in.UnreadByte()
		}
	}
}

// accept reads past that mark if it comes next.
func (s *splitter) accept(mark byte) bool {
	c, _ := s.peek() // the next read has the same error
	if c == mark {
		_, _ = s.in.Discard(1)
	}
	return c == mark
}

func (s *splitter) expect(mark byte) error {
	if _, err := s.peek(); err != nil || s.accept(mark) {
		return err
	}
	return fmt.Errorf("a %q is missing", mark)
}

// value returns the next value, which is good until the one after.
func (s *splitter) value() (string, error) {
	if c, err := s.peek(); err != nil {
		return "", err
	} else if c == ',' || c == ':' || c == ']' || c == '}' {
		return "", fmt.Errorf("a %q is in the place of a value", c)
	}
	var at nesting
	for s.text = s.text[:0]; len(s.text) < maxRecord; {
		if _, err := s.in.Peek(1); err != nil {
			return "", err
		}
		chunk, _ := s.in.Peek(s.in.Buffered())
		length, ended := at.advance(chunk)
		s.text = append(s.text, chunk[:length]...)
		if _, err := s.in.Discard(length); err != nil || ended {
			return view(s.text), err
		}
	}
	return "", errors.New("it is over 64 MiB, or a quote or bracket is not closed")
}

// likelyObject returns what comes next, up to the brace that balances its first, if that is within so many bytes.
// It reads past nothing. It is much faster than value since it ignores quotes, so only a parser can tell if it is right.
func (s *splitter) likelyObject(within int) []byte {
	if c, _ := s.peek(); c != '{' {
		return nil
	}
	chunk, _ := s.in.Peek(min(within, s.in.Buffered()))
	for end, depth := 0, 0; ; {
		length := bytes.IndexByte(chunk[end:], '}') + 1
		if length == 0 {
			return nil
		}
		depth += bytes.Count(chunk[end:end+length], []byte("{")) - 1
		if end += length; depth == 0 {
			return chunk[:end]
		}
	}
}

// nesting is a place inside a value.
type nesting struct {
	depth           int
	quoted, escaped bool
}

// advance returns how much of the chunk belongs to the value, and whether the value ends there.
func (n *nesting) advance(chunk []byte) (length int, ended bool) {
	for i := 0; i < len(chunk); i++ {
		if n.quoted {
			for !n.escaped && i < len(chunk)-1 && chunk[i] != '"' && chunk[i] != '\\' {
				i++
			}
			n.quoted, n.escaped = n.escaped || chunk[i] != '"', !n.escaped && chunk[i] == '\\'
			continue
		}
		switch c := chunk[i]; c {
		case '"':
			n.quoted = true
		case '{', '[':
			n.depth++
		case '}', ']', ',', ':':
			if n.depth == 0 {
				return i, true
			}
			if c == '}' || c == ']' {
				if n.depth--; n.depth == 0 {
					return i + 1, true
				}
			}
		}
	}
	return len(chunk), false
}
