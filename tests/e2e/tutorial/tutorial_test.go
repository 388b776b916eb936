//go:build e2e

// Package tutorial_test follows docs/start/tutorial.md outside the checkout, once for each way to install.
package tutorial_test

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

const (
	page       = "start/tutorial.md"
	installing = "Install Weir"
)

var (
	headings = regexp.MustCompile(`(?m)^## (.+)$`)
	ports    = regexp.MustCompile(`\b(3000|6380|8000|8080|8082)\b`)
	timeouts = regexp.MustCompile(`(_timeout) \d+m?s`)
)

// inABrowser stands in for the reader's eyes: the dashboard loads, and its figures name Acme.
var inABrowser = map[string]string{"Look at the dashboard": `
curl -sf 127.0.0.1:8080/ui/ | grep -c '<title>'
#> 1
until [[ $(curl -s -H "X-Weir-Key: $WEIR_ADMIN_KEY" 127.0.0.1:8080/v1/admin/stats) == *refused_keys*acme.example* ]]; do sleep 0.2; done
`}

func TestFromAClone(t *testing.T) {
	dir := t.TempDir()
	rig.Run(t, dir, nil, "git", "clone", "file://"+rig.Repository(t, "v0.9.8"), ".")
	rig.Run(t, dir, nil, "make", "build") // a first build can take longer than the tutorial is given
	follow(t, dir, rig.CodeBlocks(t, page, installing, "sh")[0])
}

func TestFromAnArchive(t *testing.T) {
	source, dir, archive := t.TempDir(), t.TempDir(), "weir-"+runtime.GOOS+"-"+runtime.GOARCH+".tar.gz"
	rig.Run(t, source, nil, "git", "clone", rig.Repository(t, "v0.9.8"), ".")
	rig.Run(t, source, nil, "make", "dist", "ONLY="+archive)
	rig.Must(t, os.Rename(filepath.Join(source, "dist", archive), filepath.Join(dir, "weir-linux-amd64.tar.gz")))
	rig.Must(t, os.RemoveAll(source))
	follow(t, dir, rig.CodeBlocks(t, page, installing, "sh")[1])
}

// follow installs Weir in dir and runs the rest of the page. Only the ports and the timeouts differ from a reader's.
func follow(t *testing.T, dir, install string) {
	free := map[string]string{}
	onFreePorts := func(text string) string {
		return ports.ReplaceAllStringFunc(text, func(port string) string {
			if free[port] == "" {
				free[port] = strconv.Itoa(rig.Port(t))
			}
			return free[port]
		})
	}
	config, err := os.ReadFile(filepath.Join(rig.Root(t), "infra/gateways/caddy/Caddyfile"))
	rig.Must(t, err)
	patient := rig.WriteFile(t, filepath.Join(t.TempDir(), "Caddyfile"), timeouts.ReplaceAllString(onFreePorts(string(config)), "$1 30s"))

	// The installed config must be the shipped one before this test's takes its place.
	script := install + `cmp infra/gateways/caddy/Caddyfile "$SHIPPED" && cp "$PATIENT" infra/gateways/caddy/Caddyfile || exit` + "\n"
	for _, heading := range headings.FindAllStringSubmatch(rig.Page(t, page), -1) {
		if heading[1] != installing {
			script += strings.Join(rig.CodeBlocks(t, page, heading[1], "sh"), "") + inABrowser[heading[1]]
		}
	}
	path, scratch := os.Getenv("PATH"), t.TempDir()
	for _, tool := range []string{"caddy", "redis-server", "python3"} {
		path = filepath.Dir(rig.Tool(t, tool)) + ":" + path
	}
	t.Cleanup(func() {
		if logs, _ := filepath.Glob(filepath.Join(scratch, "*", "*.log")); t.Failed() && len(logs) > 0 {
			t.Log(rig.Run(t, "", nil, "tail", logs...))
		}
	})
	rig.Follow(t, dir, onFreePorts(script), "PATH="+path, "TMPDIR="+scratch, "XDG_DATA_HOME="+scratch, "MAKEFLAGS=--silent",
		"WEIR_STORE_TIMEOUT=3s", "PATIENT="+patient, "SHIPPED="+filepath.Join(rig.Root(t), "infra/gateways/caddy/Caddyfile"))
}
