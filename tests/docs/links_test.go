// Package docs_test checks that the repository's Markdown and code name only pages and headings that exist.
package docs_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weir-limiter/weir/tests/rig"
)

var (
	fenced    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inline    = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
	namedPage = regexp.MustCompile(`(?:^|[^\w/])(?:\.\./)*(docs/[\w/-]+\.\w+(?:#[\w-]+)?)`)
)

func TestEveryLinkAndNamedPageExists(t *testing.T) {
	root := rig.Root(t)
	files := strings.Split(strings.TrimSuffix(rig.Run(t, root, nil, "git", "ls-files", "-z"), "\x00"), "\x00")
	files = slices.DeleteFunc(files, func(file string) bool { return file == "tests/docs/links_test.go" })
	for _, fault := range broken(os.DirFS(root), files) {
		t.Error(fault)
	}
}

func TestTheContentsListEveryPage(t *testing.T) {
	contents := rig.Page(t, "README.md")
	pages, _ := fs.Glob(os.DirFS(rig.Root(t)+"/docs"), "*/*.md")
	if len(pages) == 0 {
		t.Fatal("found no pages")
	}
	for _, page := range pages {
		if !strings.Contains(contents, "]("+page+")") {
			t.Errorf("docs/README.md lacks %s", page)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	tree := fstest.MapFS{
		"docs/a.md": {Data: []byte("# One `two`, three\n## Same\n## Same\n```\n# Code\n[x](ignored.md)\n```\n`[x](ignored.md)`\n" +
			"[ok](#one-two-three) [ok](../docs/a.md#same-1) [ok](https://example.com/b.md) [ok](../docs)\n[x](b.md) [x](#code)")},
		"main.go": {Data: []byte("// See docs/a.md#same, docs/b.md, ../docs/a.md#gone and https://example.com/docs/c.md.")},
	}
	want := []string{"docs/a.md: b.md", "docs/a.md: #code", "main.go: docs/b.md", "main.go: docs/a.md#gone"}
	if got := broken(tree, []string{"docs/a.md", "main.go"}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// broken lists the links in Markdown files, and the pages named in any other, that lead nowhere.
func broken(tree fs.FS, files []string) (faults []string) {
	for _, file := range files {
		text, _ := fs.ReadFile(tree, file) // one that is deleted, but not yet committed, names nothing
		pattern, from := namedPage, ""
		if path.Ext(file) == ".md" {
			pattern, from, text = link, file, inline.ReplaceAll(fenced.ReplaceAll(text, nil), nil)
		} else if !strings.Contains(string(text), "docs/") {
			continue
		}
		for _, match := range pattern.FindAllStringSubmatch(string(text), -1) {
			if target := strings.Join(match[1:], ""); !strings.Contains(target, ":") && !resolves(tree, from, target) {
				faults = append(faults, file+": "+target)
			}
		}
	}
	return faults
}

func resolves(tree fs.FS, from, target string) bool {
	file, anchor, _ := strings.Cut(target, "#")
	if file != "" {
		from = path.Join(path.Dir(from), file)
	}
	if anchor == "" {
		_, err := fs.Stat(tree, from)
		return err == nil
	}
	text, _ := fs.ReadFile(tree, from) // no file, no anchors
	return slices.Contains(anchors(text), anchor)
}

// anchors names a page's headings as GitHub does.
func anchors(page []byte) (names []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllSubmatch(fenced.ReplaceAll(page, nil), -1) {
		name := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(string(match[1])), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprint(name, "-", seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}
