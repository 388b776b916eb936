//go:build e2e

// Package azurefunc runs the packaged zip under a stand-in for the Functions host.
package azurefunc

import (
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

func startHost(t *testing.T, dir string, settings ...string) *rig.Service {
	app := rig.FunctionsHost(t, dir, settings...)
	app.Key = apiKey
	return app
}
