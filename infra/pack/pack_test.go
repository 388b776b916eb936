package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestTarKeepsTheExecutableBit(t *testing.T) {
	dir := t.TempDir()
	content, err := archive("weir.tar.gz", []entry{{"weir", 0o755, []byte("#!/bin/sh\necho ran")}})
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("sh", "-c", "tar xzf - && ./weir")
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(string(content))
	if output, err := cmd.CombinedOutput(); string(output) != "ran\n" {
		t.Fatalf("%v: %s", err, output)
	}
}

func TestInvalidRulesStopThePackaging(t *testing.T) {
	dir := t.TempDir()
	rules, out := filepath.Join(dir, "bad.yaml"), filepath.Join(dir, "dist")
	if err := os.WriteFile(rules, []byte("rules:\n  - {name: a, rate: fast}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := pack(options{out: out, rules: rules}); err == nil || !strings.Contains(err.Error(), "bad.yaml:2") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(out); err == nil {
		t.Error("something was written")
	}
}

func TestArchivesHaveEveryGatewayConfig(t *testing.T) {
	tracked, err := exec.Command("git", "-C", "../gateways", "ls-files").Output()
	if want := strings.Fields(string(tracked)); err != nil || !slices.Equal(gatewayConfigs, want) {
		t.Errorf("gatewayConfigs must be %q (%v)", want, err)
	}
}
