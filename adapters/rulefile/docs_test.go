package rulefile

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestTheManualsExamplesAreValid(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*/*.md")
	ruleSet := regexp.MustCompile("```yaml\n((?:[^`]*\n)?rules:[^`]*)```")
	var examples [][][]byte
	for _, name := range append(pages, "../../README.md") {
		page, err := os.ReadFile(name)
		must(t, err)
		examples = append(examples, ruleSet.FindAllSubmatch(page, -1)...)
	}
	if len(examples) == 0 {
		t.Fatal("no examples found")
	}
	for _, example := range examples {
		if _, err := Parse(example[1]); err != nil {
			t.Errorf("%s\n%v", example[1], err)
		}
	}
}
