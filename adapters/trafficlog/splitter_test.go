package trafficlog

import (
	"bufio"
	"encoding/json"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestAValueEndsWhereItDoesHoweverItArrives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune(`"\{}[],: a`)))
		value, _ := json.Marshal(rapid.OneOf(text.AsAny(), rapid.Int().AsAny(), rapid.MapOf(text, rapid.SliceOf(text)).AsAny()).Draw(t, "value"))
		stream := "\n " + string(value) + `,"next"`
		for _, in := range []*bufio.Reader{bufio.NewReader(strings.NewReader(stream)), bufio.NewReader(iotest.OneByteReader(strings.NewReader(stream)))} {
			s := splitter{in: in}
			if got, err := s.value(); err != nil || got != string(value) || !s.accept(',') {
				t.Fatalf("got %s of %s: %v", got, stream, err)
			}
		}
	})
}
