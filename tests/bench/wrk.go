package main

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/tests/rig"
)

//go:embed wrk.lua
var wrkScript string

func (l load) wrk(s *scope, seconds int, readAll bool) tally {
	origin, path := splitURL(l.call.url)
	job := fmt.Sprintf("job = {method = %q, path = %q, body = %q, headers = %s, mark = %q, tenant_mark = %q, keys = %d, skewed = %t, seed = %d,\n"+
		"  settle = %t, read_all = %t, status = %d, has = %s, lacks = %s}\n",
		cmp.Or(l.call.method, http.MethodGet), path, l.call.body, luaList(l.call.headers), keyMark, tenantMark, l.keys, l.skewed, rand.Int32(),
		l.call.settle, readAll, l.want.status, luaList(l.want.has), luaList(l.want.lacks))
	threads := min(l.connections, max(1, runtime.NumCPU()/4))
	out := runTool(s, "wrk", "--threads", strconv.Itoa(threads), "--connections", strconv.Itoa(l.connections),
		"--duration", strconv.Itoa(seconds), "--timeout", "10", "--script", writeFile(s, "load.lua", job+wrkScript), origin)

	var seen struct {
		tally
		Broken, Refusals int
	}
	_, summary, _ := strings.Cut(out, "\nsummary: ")
	summary, wrong, _ := strings.Cut(summary, "\n")
	if err := json.Unmarshal([]byte(summary), &seen); err != nil {
		s.Fatalf("wrk gave no summary:\n%s", out)
	}
	wantRefusals := 0
	if l.want.status >= http.StatusBadRequest {
		wantRefusals = seen.Requests
	}
	switch {
	case wrong != "":
		s.Fatalf("wrong answer: %.600q", wrong)
	case seen.Broken > 0:
		s.Fatalf("%d requests got no answer", seen.Broken)
	case seen.Refusals != wantRefusals:
		s.Fatalf("wrong answers: %d of %d had a status of 400 or more, and %d should", seen.Refusals, seen.Requests, wantRefusals)
	}
	if l.call.settle {
		seen.Requests /= 2
	}
	return seen.tally
}

// splitURL does not parse, since a URL's key mark would read as a fragment.
func splitURL(url string) (origin, path string) {
	host, path, _ := strings.Cut(strings.TrimPrefix(url, "http://"), "/")
	return "http://" + host, "/" + path
}

func luaList(items []string) string {
	var list strings.Builder
	for _, item := range items {
		fmt.Fprintf(&list, "%q,", item)
	}
	return "{" + list.String() + "}"
}

func runTool(s *scope, name string, args ...string) string {
	out, err := exec.CommandContext(s.ctx, rig.Tool(s, name), args...).CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", name, err, out)
	}
	return string(out)
}

// writeFile puts content in a new folder and returns the file's path.
func writeFile(s *scope, name, content string) string {
	path := filepath.Join(s.TempDir(), name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}
