//go:build e2e

// Package lambda runs the packaged zip under AWS's Runtime Interface Emulator, and lints the SAM template.
package lambda

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

const (
	apiKey   = "lambda-api-key-0123456789"
	adminKey = "lambda-admin-key-0123456789"
)

// function is one execution environment. It takes one event at a time.
type function struct {
	rig.Service
	t       testing.TB
	pidFile string
}

// startFunction starts the emulator, which starts the package in dir at the first event.
func startFunction(t testing.TB, dir, store string, settings ...string) *function {
	f := &function{t: t, pidFile: filepath.Join(t.TempDir(), "pid")}
	f.Service = *rig.Lambda(t, dir, append([]string{"PID_FILE=" + f.pidFile, "WEIR_STORE=" + store, "WEIR_STORE_TIMEOUT=10s",
		"WEIR_API_KEY=" + apiKey, "WEIR_ADMIN_KEY=" + adminKey}, settings...)...)
	return f
}

// signal sends a signal to the function's own process.
func (f *function) signal(signal syscall.Signal) {
	f.t.Helper()
	text, _ := os.ReadFile(f.pidFile)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err == nil {
		err = syscall.Kill(pid, signal)
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

// freeze stops the function, as Lambda does between events, for as long as meanwhile runs.
func (f *function) freeze(meanwhile func()) {
	f.signal(syscall.SIGSTOP)
	defer f.signal(syscall.SIGCONT)
	meanwhile()
}

// invoke sends an event and decodes the function's reply.
func invoke[Reply any](f *function, event any) (reply Reply) {
	f.t.Helper()
	payload, err := json.Marshal(event)
	if err != nil {
		f.t.Fatal(err)
	}
	body := f.Do("POST", rig.LambdaInvocations, string(payload)).Body
	decoder := json.NewDecoder(strings.NewReader(string(body)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&reply); err != nil {
		f.t.Fatalf("%v in %s", err, body)
	}
	return reply
}
