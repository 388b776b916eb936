package rig

import (
	"net"
	"os"
	"path/filepath"
	"testing"
)

// RatelimitServer is a running Envoy ratelimit.
type RatelimitServer struct {
	*Process
	HTTP, GRPC string // addresses
	Configs    string // the folder
}

// Ratelimit starts Envoy ratelimit on a Redis, with the configs by their file names and extra NAME=value settings.
func Ratelimit(t testing.TB, redis string, configs map[string]string, env ...string) *RatelimitServer {
	t.Helper()
	root := t.TempDir()
	s := &RatelimitServer{HTTP: Addr(t), GRPC: Addr(t), Configs: filepath.Join(root, "ratelimit", "config")}
	Must(t, os.MkdirAll(s.Configs, 0o700))
	for name, text := range configs {
		WriteFile(t, filepath.Join(s.Configs, name), text)
	}
	port := func(addr string) string {
		_, port, _ := net.SplitHostPort(addr)
		return port
	}
	s.Process = Start(t, Command{
		Path: Tool(t, "envoy-ratelimit"),
		Env: append([]string{
			// It listens on every interface, and sends statistics, unless told not to.
			"HOST=127.0.0.1", "GRPC_HOST=127.0.0.1", "DEBUG_HOST=127.0.0.1",
			"PORT=" + port(s.HTTP), "GRPC_PORT=" + port(s.GRPC), "DEBUG_PORT=" + port(Addr(t)),
			"USE_STATSD=false", "DISABLE_STATS=true", "TRACING_ENABLED=false",
			"RUNTIME_ROOT=" + root, "RUNTIME_SUBDIRECTORY=ratelimit", "RUNTIME_WATCH_ROOT=false",
			"HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED=true", "REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + redis,
		}, env...),
		Ready: func() bool { return AnswersOK("http://" + s.HTTP + "/healthcheck") },
	})
	return s
}
