package rig

import "testing"

// LambdaInvocations is the path at which the emulator takes events, one at a time.
const LambdaInvocations = "/2015-03-31/functions/function/invocations"

// Lambda starts AWS's Runtime Interface Emulator, which starts the package in dir at the first event and ends it with itself.
// If env sets PID_FILE, the function's process id is written there.
func Lambda(t testing.TB, dir string, env ...string) *Service {
	t.Helper()
	addr := Addr(t)
	return &Service{Addr: addr, URL: "http://" + addr, Process: Start(t, Command{
		Path: Tool(t, "aws-lambda-rie"), Dir: dir, Env: env,
		Args: []string{"--runtime-interface-emulator-address", addr, "--runtime-api-address", Addr(t),
			"/bin/sh", "-c", `echo $$ >"${PID_FILE:-/dev/null}"; exec ./bootstrap`},
		Ready: func() bool { return Listening(addr) },
	})}
}
