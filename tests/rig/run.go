package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Run runs a program to its end and returns its output. A failure ends the test.
func Run(t testing.TB, dir string, env []string, program string, args ...string) string {
	t.Helper()
	command := exec.Command(program, args...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, out)
	}
	return string(out)
}

// Repository returns the path of a new git repository that holds the tree as it is now,
// committed or not, under that tag.
func Repository(t testing.TB, tag string) string {
	t.Helper()
	repository, root := t.TempDir(), Root(t)
	for _, args := range [][]string{{"init"}, {"add", "--all"}, {"commit", "--message", "Release"}, {"tag", tag}} {
		Run(t, root, []string{"GIT_DIR=" + repository, "GIT_WORK_TREE=" + root, "GIT_CONFIG_GLOBAL=" + os.DevNull},
			"git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	}
	return repository
}

// CSharp compiles the sources, which may use the named libraries of the SDK, and returns the command that runs them.
// It calls the compiler itself, since `dotnet build` would ask a registry for packages.
func CSharp(t testing.TB, sources string, libraries ...string) Command {
	t.Helper()
	dotnet, dir := Tool(t, "dotnet"), t.TempDir()
	sdks := strings.Split(strings.TrimSpace(Run(t, "", nil, dotnet, "--list-sdks")), "\n") // VERSION [FOLDER]
	version, folder, _ := strings.Cut(sdks[len(sdks)-1], " ")
	sdk := filepath.Join(strings.Trim(folder, "[]"), version)

	program := filepath.Join(dir, "program.dll")
	args := []string{"exec", filepath.Join(sdk, "Roslyn/bincore/csc.dll"), "-nologo", "-out:" + program, "-recurse:" + sources}
	references, err := filepath.Glob(filepath.Join(sdk, "../../packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll"))
	Must(t, err)
	for _, library := range libraries {
		Must(t, os.Symlink(filepath.Join(sdk, library), filepath.Join(dir, filepath.Base(library))))
		references = append(references, filepath.Join(sdk, library))
	}
	for _, reference := range references {
		args = append(args, "-r:"+reference)
	}
	Run(t, "", nil, dotnet, args...)
	return Command{Path: dotnet, Args: []string{"exec", "--runtimeconfig", filepath.Join(sdk, "Roslyn/bincore/csc.runtimeconfig.json"), program}}
}
