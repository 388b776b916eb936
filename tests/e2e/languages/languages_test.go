//go:build e2e

// Package languages_test runs the examples of docs/guides/languages.md, and a generated client, against a real Weir.
package languages_test

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/tests/rig"
)

const (
	page      = "guides/languages.md"
	generated = "A generated client"
	apiKey    = "languages-api-key-0123456789"
	adminKey  = "languages-admin-key-0123456789"
)

// A project is a folder of source files that call one Weir.
type project struct {
	*rig.Service
	t   *testing.T
	dir string
}

func newProject(t *testing.T) project {
	rules := rig.RuleFile(t, "rules: [{ name: once, key: [client], match: { client: alice }, algorithm: sliding_window, rate: 1/h }]")
	return project{rig.Weir(t, "--initial-rules", rules, "--api-key", apiKey, "--admin-key", adminKey), t, t.TempDir()}
}

// example is the page's code, with this Weir's address and timeouts that suit a busy machine.
func (p project) example(heading, language string) string {
	return strings.NewReplacer("localhost:8080", p.Addr, "timeout=2", "timeout=60", "(2000)", "(60000)", "Seconds(2)", "Seconds(60)").
		Replace(rig.CodeBlocks(p.t, page, heading, language)[0])
}

func (p project) write(name, text string) string {
	return rig.WriteFile(p.t, filepath.Join(p.dir, name), text)
}

// expectDecisions runs an example three times: allowed, refused, and with a key that gets no decision.
func (p project) expectDecisions(program string, args ...string) {
	for _, want := range []string{"allowed\n", "rate_limited\n"} {
		if got := rig.Run(p.t, p.dir, []string{"WEIR_API_KEY=" + apiKey}, program, args...); got != want {
			p.t.Errorf("printed %q, want %q", got, want)
		}
	}
	denied := exec.Command(program, args...)
	denied.Dir, denied.Env = p.dir, append(os.Environ(), "WEIR_API_KEY=a-wrong-key-0123456789")
	if out, err := denied.CombinedOutput(); err == nil || !strings.Contains(string(out), "X-Weir-Key") {
		p.t.Errorf("with a wrong key it must fail with Weir's message: %v\n%s", err, out)
	}
}

func TestPython(t *testing.T) {
	p := newProject(t)
	p.expectDecisions(rig.Tool(t, "python3"), p.write("check.py", p.example("Python", "python")))
}

func TestNode(t *testing.T) {
	p := newProject(t)
	p.expectDecisions(rig.Tool(t, "node"), p.write("check.mjs", p.example("Node", "js")))
}

func TestCSharp(t *testing.T) {
	p := newProject(t)
	p.write("Program.cs", p.example("C#", "csharp"))
	p.write("Usings.cs", "global using System; global using System.Net.Http;") // implicit in a project from `dotnet new`
	program := rig.CSharp(t, filepath.Join(p.dir, "*.cs"))
	p.expectDecisions(program.Path, program.Args...)
}

func TestAGeneratedTypeScriptClient(t *testing.T) {
	p := newProject(t)
	generator, node := rig.Tool(t, "openapi-typescript"), rig.Tool(t, "node")
	rig.Must(t, os.Symlink(filepath.Join(rig.ToolsDir(), "openapi-typescript", "node_modules"), filepath.Join(p.dir, "node_modules")))
	rig.Run(t, p.dir, []string{"PATH=" + filepath.Dir(generator) + ":" + os.Getenv("PATH")}, "bash", "-ec", p.example(generated, "sh"))

	admin, err := os.ReadFile("testdata/admin.ts")
	rig.Must(t, err)
	p.write("package.json", `{"type": "module"}`)
	rig.Run(t, p.dir, nil, rig.Tool(t, "tsc"), "--strict", "--skipLibCheck", "--module", "nodenext", "--target", "es2022",
		p.write("check.ts", p.example(generated, "ts")), p.write("admin.ts", string(admin)))
	p.expectDecisions(node, "check.js")
	rig.Run(t, p.dir, []string{"WEIR_URL=" + p.URL, "WEIR_API_KEY=" + apiKey, "WEIR_ADMIN_KEY=" + adminKey}, node, "admin.js")
}

func TestTheDescriptionHasNothingThatGeneratorsMisread(t *testing.T) {
	var description any
	rig.Must(t, json.Unmarshal(newProject(t).Do(http.MethodGet, "/openapi.json", "").Body, &description))
	if got := misread("", description); len(got) > 0 {
		t.Error(strings.Join(got, "\n"))
	}
	rig.Must(t, json.Unmarshal([]byte(`{"a": [{"type": "object"}, {"type": "integer"}], "b": {"type": "number", "default": 1}}`), &description))
	if got := misread("", description); len(got) != 3 {
		t.Errorf("of three faults, the check finds %q", got)
	}
}

func misread(path string, part any) (faults []string) {
	switch part := part.(type) {
	case []any:
		for _, inner := range part {
			faults = append(faults, misread(path, inner)...)
		}
	case map[string]any:
		switch {
		case part["type"] == "object" && part["properties"] == nil && part["additionalProperties"] == nil:
			faults = append(faults, path+": an object with no properties becomes one that must be empty")
		case part["type"] == "integer" && part["format"] != "int64":
			faults = append(faults, path+": an integer with no format gets 32 bits")
		case part["type"] != nil && part["default"] != nil && !strings.Contains(path, "/parameters"):
			faults = append(faults, path+": a field with a default becomes required")
		}
		for name, inner := range part {
			faults = append(faults, misread(path+"/"+name, inner)...)
		}
	}
	return faults
}
