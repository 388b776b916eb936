// Pack builds what Weir ships: the zips for Azure Functions and Lambda and, for
// a release, an archive of weir for each system. Run it from the top folder.
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/weir-limiter/weir/adapters/rulefile"
)

// An artifact is one program, built for one system, in an archive with some files.
type artifact struct {
	name       string
	pkg        string
	executable string
	os, arch   string
	files      []source
}

// A source is a file on disk and its name in an archive.
type source struct{ name, path string }

var serverless = []artifact{
	{"weir-azure.zip", "./functions/azure", "weir", "linux", "amd64",
		[]source{{"host.json", "host.json"}, {"api/function.json", "functions/azure/function.json"}}},
	{"weir-lambda-arm64.zip", "./functions/lambda", "bootstrap", "linux", "arm64", nil},
	{"weir-lambda-amd64.zip", "./functions/lambda", "bootstrap", "linux", "amd64", nil},
}

// gatewayConfigs go into each archive of weir, so that its user needs no clone. They are
// named one by one, because a proxy that has run in its folder leaves logs and a key there.
var gatewayConfigs = []string{
	"caddy/Caddyfile", "envoy/envoy-gateway.yaml", "envoy/envoy.yaml", "envoy/istio.yaml",
	"haproxy/haproxy.cfg", "haproxy/weir.lua",
	"nginx/nginx.conf", "traefik/routes.yml", "traefik/traefik.yml",
}

func standalone() (artifacts []artifact) {
	var configs []source
	for _, name := range gatewayConfigs {
		configs = append(configs, source{"infra/gateways/" + name, "infra/gateways/" + name})
	}
	for _, system := range []struct{ os, executable, format string }{
		{"linux", "weir", "tar.gz"}, {"darwin", "weir", "tar.gz"}, {"windows", "weir.exe", "zip"},
	} {
		for _, arch := range []string{"amd64", "arm64"} {
			name := fmt.Sprintf("weir-%s-%s.%s", system.os, arch, system.format)
			artifacts = append(artifacts, artifact{name, "./functions/weir", system.executable, system.os, arch, configs})
		}
	}
	return artifacts
}

type options struct {
	out, version, rules, only string
	release                   bool
}

func main() {
	var o options
	flag.StringVar(&o.out, "out", "dist", "the `folder` to write to")
	flag.StringVar(&o.version, "version", "dev", "the version that the programs report")
	flag.StringVar(&o.rules, "rules", "", "a `file` of initial rules for the serverless zips")
	flag.StringVar(&o.only, "only", "", "build only the archive of this `name`")
	flag.BoolVar(&o.release, "release", false, "add the archives of weir and checksums.txt")
	flag.Parse()
	if err := pack(o); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func pack(o options) error {
	artifacts, err := o.artifacts()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return err
	}
	var checksums []byte
	for _, a := range artifacts {
		content, err := a.build(o.version)
		if err != nil {
			return fmt.Errorf("%s: %w", a.name, err)
		}
		path := filepath.Join(o.out, a.name)
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
		fmt.Printf("%s (%.1f MB)\n", path, float64(len(content))/1e6)
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(content), a.name)
	}
	if !o.release {
		return nil
	}
	return os.WriteFile(filepath.Join(o.out, "checksums.txt"), checksums, 0o644)
}

func (o options) artifacts() ([]artifact, error) {
	artifacts := slices.Clone(serverless)
	if o.rules != "" {
		if _, _, err := rulefile.Load(o.rules); err != nil {
			return nil, err
		}
		for i := range artifacts {
			artifacts[i].files = append(artifacts[i].files, source{"rules.yaml", o.rules})
		}
	}
	if o.release {
		artifacts = append(artifacts, standalone()...)
	}
	artifacts = slices.DeleteFunc(artifacts, func(a artifact) bool { return o.only != "" && a.name != o.only })
	if len(artifacts) == 0 {
		return nil, fmt.Errorf("-only: no archive is named %s", o.only)
	}
	return artifacts, nil
}

// build compiles the program and returns the archive.
func (a artifact) build(version string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "weir-pack")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	program := filepath.Join(dir, a.executable)
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-tags=lambda.norpc,grpcnotrace",
		"-ldflags=-s -w -X main.version="+version, "-o", program, a.pkg)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+a.os, "GOARCH="+a.arch)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}

	var entries []entry
	for _, file := range append([]source{{a.executable, program}, {"LICENSE", "LICENSE"}}, a.files...) {
		e := entry{name: file.name, mode: 0o644}
		if file.path == program {
			e.mode = 0o755
		}
		if e.content, err = os.ReadFile(file.path); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return archive(a.name, entries)
}
