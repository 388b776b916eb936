// Package rig starts the real components that tests run against. Everything
// listens on 127.0.0.1 and ends with the test.
package rig

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// components names what tests/install.sh calls the programs that go by another name there.
var components = map[string]string{
	"redis-server": "redis", "redis-cli": "redis", "npm": "node",
	"cosmosdb-server": "cosmos", "tsc": "typescript", "dotnet": "bicep", "oauth2-mock-server": "oidc", "firefox-esr": "firefox",
}

// ToolsDir is the folder that tests/install.sh installs into.
func ToolsDir() string {
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(os.Getenv("HOME"), ".cache"))
	return cmp.Or(os.Getenv("WEIR_TOOLS"), filepath.Join(cache, "weir", "tools"))
}

// Tool returns the path of an installed program. A missing one fails the test.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{filepath.Join(ToolsDir(), "bin", name), name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed: run tests/install.sh %s", name, cmp.Or(components[name], name))
	return ""
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
