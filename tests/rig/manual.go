package rig

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Page returns the text of a page in docs.
func Page(t testing.TB, page string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), "docs", page))
	Must(t, err)
	return string(text)
}

// CodeBlocks returns the code in that language under a heading of a page in docs.
func CodeBlocks(t testing.TB, page, heading, language string) (code []string) {
	t.Helper()
	_, section, _ := strings.Cut(Page(t, page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, rest := range strings.Split(section, "```"+language+"\n")[1:] {
		block, _, _ := strings.Cut(rest, "```")
		code = append(code, block)
	}
	if len(code) == 0 {
		t.Fatalf("%s has no %s under %q", page, language, heading)
	}
	return code
}

// Follow runs commands of the manual in dir, with extra NAME=value variables. It expects
// the output that their #> lines show, and ends whatever they leave running.
func Follow(t testing.TB, dir, script string, env ...string) {
	t.Helper()
	var want strings.Builder
	for line := range strings.Lines(script) {
		if output, shown := strings.CutPrefix(line, "#> "); shown {
			want.WriteString(output)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	var got, problems strings.Builder
	shell := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	shell.Dir, shell.Env, shell.SysProcAttr = dir, append(os.Environ(), env...), childAttributes()
	shell.Stdout, shell.Stderr, shell.WaitDelay = &got, &problems, time.Second
	starting.Lock()
	err := shell.Start()
	starting.Unlock()
	Must(t, err)
	err = shell.Wait()
	_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // fails if nothing is left
	if err != nil || got.String() != want.String() {
		t.Fatalf("the commands printed (%v):\n%s%s\nThe page shows:\n%s", err, &got, &problems, &want)
	}
}
