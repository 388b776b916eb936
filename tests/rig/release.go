package rig

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/weir-limiter/weir/core/release"
)

// Releases are the commits whose stored data and running instances later ones must get on with.
var Releases = map[release.Number]string{release.First: "96fcb97", release.Second: "ce7b9a3"}

// Release builds that release's weir from the repository's history, and returns its path.
func Release(t testing.TB, n release.Number) string {
	t.Helper()
	dir := t.TempDir()
	build := exec.Command("sh", "-c", `git archive "$1" | tar -x -C "$2" && cd "$2" && go build -trimpath -o weir ./functions/weir`, "sh", Releases[n], dir)
	build.Dir = Root(t)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building commit %s, which needs a clone with its history: %v\n%s", Releases[n], err, out)
	}
	return filepath.Join(dir, "weir")
}
