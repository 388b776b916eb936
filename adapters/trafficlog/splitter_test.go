package trafficlog

import (
	"bufio"
	"encoding/json"
	"slices"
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

func TestBracesInTextDoNotMoveTheEndOfARecord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		notes := rapid.SliceOfN(rapid.StringOf(rapid.RuneFrom([]rune(`"\{},a`))), 1, 20).Draw(t, "notes")
		var records []any
		for _, note := range notes {
			records = append(records, map[string]any{"time": 1773568800, "properties": map[string]string{"note": note}})
		}
		text, _ := json.Marshal(map[string]any{"records": records})
		log, err := read(Options{Attributes: []string{"note"}}, string(text))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for r := range log.Requests() {
			got = append(got, r.Values[0])
		}
		if !slices.Equal(got, notes) {
			t.Fatalf("got %q from %s", got, text)
		}
	})
}
