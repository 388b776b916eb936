package envoyconfig

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/weir-limiter/weir/adapters/rulefile"
	"github.com/weir-limiter/weir/adapters/textfile"
	"github.com/weir-limiter/weir/core/rules"
)

var (
	// noConfig is what a folder holds besides configs. Kubernetes hides the copies that it keeps.
	noConfig      = regexp.MustCompile(`(?i)^\.|^kustomization\.ya?ml$|^readme$|(\.(md|txt|bak|orig)|~)$`)
	documentBreak = regexp.MustCompile(`(?m)^---[ \t]*(#.*)?\r?$`)
	hasContent    = regexp.MustCompile(`(?m)(^|\r)\s*[^#\s]`)
	configName    = regexp.MustCompile(`(?i)\.(ya?ml|json)$`)
	looksLikeOne  = regexp.MustCompile(`\b(descriptors|rate_limit)"?\s*:`)
	hasDomain     = regexp.MustCompile(`(?m)^domain\s*:`)
)

// readPath reads a file, or the configs below a folder. Envoy ratelimit takes a file of any name, so one
// that was only found in a folder is passed over if neither its name nor its text is like a config's.
func (r *reader) readPath(path string, found bool) error {
	if path == "-" {
		return r.readFile("standard input", os.Stdin, false)
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		resolved = path // a pipe has no such name, and Stat explains any other error better
	}
	info, err := os.Stat(path)
	if err != nil || r.seen[resolved] {
		return err
	}
	if r.seen[resolved] = true; !info.IsDir() {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		return r.readFile(path, file, found && !configName.MatchString(path))
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if err == nil && !noConfig.MatchString(entry.Name()) {
			err = r.readPath(filepath.Join(path, entry.Name()), true)
		}
	}
	return err
}

func (r *reader) readFile(path string, file io.Reader, doubtful bool) error {
	var text []byte
	in, _, err := textfile.Open(file)
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(in, rulefile.MaxBytes+1))
	}
	if err == nil && len(text) > rulefile.MaxBytes {
		err = fmt.Errorf("it is over %d MiB", rulefile.MaxBytes>>20)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if doubtful && !looksLikeOne.Match(text) && !hasDomain.Match(text) {
		return nil
	}
	above := 0
	for _, document := range documentBreak.Split(string(text), -1) {
		if hasContent.MatchString(document) {
			r.readDocument(path, r.decode(path, above, document))
		}
		above += strings.Count(document, "\n")
	}
	return nil
}

// decode reads a document that has so many lines of its file above it.
func (r *reader) decode(file string, above int, text string) *rules.Node {
	r.file, r.above = file, above
	root, err := rulefile.Decode([]byte(text))
	if faults, invalid := errors.AsType[rules.Faults](err); invalid {
		r.add(r.at(&rules.Node{Line: faults[0].Line}), "%s", faults[0].Message) // its mend is for a rule file
	}
	return root
}

// readDocument reads a config, or those in a Kubernetes object. A manifest has other objects too, and other ConfigMaps.
func (r *reader) readDocument(path string, root *rules.Node) {
	if root == nil {
		return
	}
	switch child(root, "kind").Text {
	case "":
		r.readDomain(root)
	case "List", "ConfigMapList":
		for _, item := range child(root, "items").Items {
			r.readConfigMap(path, item)
		}
	default:
		r.readConfigMap(path, root)
	}
}

func (r *reader) readConfigMap(path string, object *rules.Node) {
	for _, f := range child(object, "data").Fields {
		if !looksLikeOne.MatchString(f.Value.Text) {
			continue
		}
		if config := r.decode(fmt.Sprintf("%s[%s]", path, f.Name), 0, f.Value.Text); config != nil {
			r.readDomain(config)
		}
	}
}

// child returns a map's value, or else an empty node.
func child(n *rules.Node, name string) *rules.Node {
	for _, f := range n.Fields {
		if f.Name == name {
			return f.Value
		}
	}
	return new(rules.Node)
}
