//go:build e2e

// Package release_test installs Weir outside the checkout, in each documented way.
package release_test

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

const module = "github.com/weir-limiter/weir"

// The other systems' archives differ only in GOOS and GOARCH, and would take minutes to build.
func TestThisSystemsArchive(t *testing.T) {
	dir, name := t.TempDir(), "weir-"+runtime.GOOS+"-"+runtime.GOARCH+".tar.gz"
	rig.Run(t, rig.Root(t), nil, rig.Build(t, "./infra/pack"), "-release", "-only", name, "-out", dir, "-version", "v9.8.7")
	if runtime.GOOS == "linux" {
		rig.Run(t, dir, nil, "sha256sum", "-c", "checksums.txt")
	} else {
		rig.Run(t, dir, nil, "shasum", "-c", "checksums.txt")
	}
	rig.Run(t, dir, nil, "tar", "xzf", name, "weir", "LICENSE")
	expectService(t, dir, "v9.8.7")
}

func TestGoInstallFromAGitURL(t *testing.T) {
	repository, bin := rig.Repository(t, "v0.9.8"), t.TempDir()

	// A cache of its own keeps this made-up version out of the user's. The user's serves the dependencies.
	downloads := filepath.Join(strings.TrimSpace(rig.Run(t, "", nil, "go", "env", "GOMODCACHE")), "cache", "download")
	proxies := "file://" + downloads + "," + strings.TrimSpace(rig.Run(t, "", nil, "go", "env", "GOPROXY"))
	rig.Run(t, bin, []string{
		"GOBIN=" + bin, "GOMODCACHE=" + t.TempDir(), "GOPROXY=" + proxies, "GOPRIVATE=" + module, "GONOPROXY=" + module, "GOSUMDB=off",
		"GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0", // as the archive is built, so the two share compiled packages
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}, "go", "install", module+"/functions/weir@v0.9.8")
	expectService(t, bin, "v0.9.8")
}

// expectService runs dir/weir there, with no setting but where to listen and to save.
func expectService(t *testing.T, dir, version string) {
	program, addr := filepath.Join(dir, "weir"), rig.Addr(t)
	if got := rig.Run(t, dir, nil, program, "version"); got != "weir "+version+"\n" {
		t.Errorf("got %q, want version %s", got, version)
	}
	s := &rig.Service{URL: "http://" + addr, Process: rig.Start(t, rig.Command{
		Path: program, Dir: dir, Args: []string{"serve", "--listen", addr, "--data-dir", t.TempDir()},
		Ready: func() bool { return rig.AnswersOK("http://" + addr + "/readyz") },
	})}
	for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
		if answer := s.Check(`{"cost": 100}`); answer.Status != want {
			t.Errorf("got %d %s, want %d", answer.Status, answer.Body, want)
		}
	}
	assets := os.DirFS(filepath.Join(rig.Root(t), "adapters/inbound/dashboard/assets"))
	err := fs.WalkDir(assets, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		want, err := fs.ReadFile(assets, name)
		if reply := s.Do(http.MethodGet, "/ui/"+strings.TrimSuffix(name, "index.html"), ""); !bytes.Equal(reply.Body, want) {
			t.Errorf("%s: got %d %.80s", name, reply.Status, reply.Body)
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
