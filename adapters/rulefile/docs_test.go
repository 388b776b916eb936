package rulefile

import (
	"os"
	"regexp"
	"testing"
)

func TestTheManualsExamplesAreValid(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/rules.md")
	must(t, err)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	if len(examples) == 0 {
		t.Fatal("no examples found")
	}
	for _, example := range examples {
		if _, err := Parse(example[1]); err != nil {
			t.Errorf("%s\n%v", example[1], err)
		}
	}
}
