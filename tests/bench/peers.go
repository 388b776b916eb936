package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/tests/rig"
)

// gubernatorProgram is installed with the dependencies that it chose.
const gubernatorProgram = "github.com/gubernator-io/gubernator/v2/cmd/gubernator@v2.13.0"

var (
	envoy      = subject{name: "envoy", title: "Envoy ratelimit", start: startEnvoy}
	gubernator = subject{name: "gubernator", title: "Gubernator", start: startGubernator, storeless: true}
	redisRate  = subject{name: "redis_rate", title: "redis_rate", start: ownLimiter("redisrate")}
	empty      = subject{name: "empty", title: "Empty handler", start: startEmpty, storeless: true}

	pipelinedGCRA   = subject{name: "gcra", title: "Pipelined GCRA script", start: ownLimiter("pipelined")}
	pipelinedINCREX = subject{name: "increx", title: "Pipelined INCREX", start: ownLimiter("pipelined", "-windows")}
)

// startEnvoy tunes it: one pipelined connection to Redis, and a local cache of refusals.
// Its window is the UTC day, so a refused cell that spans midnight fails.
func startEnvoy(s *scope, c *cell, store backing) service {
	limits, descriptors := "domain: bench\ndescriptors:\n", []string(nil)
	for _, l := range c.limits() {
		limits += fmt.Sprintf("  - {key: %s, rate_limit: {unit: day, requests_per_unit: %d}}\n", l.name, l.perDay)
		descriptors = append(descriptors, fmt.Sprintf(`{"entries":[{"key":%q,"value":%q}]}`, l.name, l.key))
	}
	kind := "SINGLE"
	if c.store == plainCluster {
		kind = "CLUSTER"
	}
	server := rig.Ratelimit(s, store.addr, map[string]string{"bench.yaml": limits}, "REDIS_TYPE="+kind, "REDIS_POOL_SIZE=1", "LOCAL_CACHE_SIZE_IN_BYTES=10000000")
	process, web, rpc := server.Process, server.HTTP, server.GRPC
	if c.way == byGRPC {
		return service{Process: process, call: shouldRateLimit(rpc, c.perDay())}
	}
	check := post("http://"+web+"/json", `{"domain":"bench","descriptors":[`+strings.Join(descriptors, ",")+`]}`)
	check.admitted = answer{status: 200, has: []string{`"overallCode":"OK"`, `"currentLimit"`}}
	check.refused = answer{status: 429, has: []string{`"overallCode":"OVER_LIMIT"`}}
	return service{Process: process, call: check}
}

// startGubernator makes a cluster of one, which owns every key and so never forwards a call.
func startGubernator(s *scope, c *cell, _ backing) service {
	web, rpc := rig.Addr(s), rig.Addr(s)
	gossip := unclaimedAddr(s)
	process := rig.Start(s, rig.Command{Path: install(s, gubernatorProgram), Env: []string{
		// It gossips on every interface, and exports traces, unless told not to.
		"GUBER_HTTP_ADDRESS=" + web, "GUBER_GRPC_ADDRESS=" + rpc, "GUBER_ADVERTISE_ADDRESS=" + rpc,
		"GUBER_PEER_DISCOVERY_TYPE=member-list", "GUBER_MEMBERLIST_BIND_ADDRESS=" + gossip,
		"GUBER_MEMBERLIST_ADDRESS=" + gossip, "GUBER_MEMBERLIST_KNOWN_NODES=" + gossip,
		"OTEL_TRACES_EXPORTER=none", "OTEL_TRACES_SAMPLER=always_off", "GUBER_TRACING_LEVEL=ERROR", "GUBER_CACHE_SIZE=1000000",
	}})
	period := int(day.Milliseconds())
	if c.way == byGRPC {
		check := grpcCall("http://"+rpc+"/pb.gubernator.V1/GetRateLimits",
			textField(1, textField(1, "bench")+textField(2, user)+numberField(3, 1)+numberField(4, c.perDay())+numberField(5, period)))
		// Inside the first response, UNDER_LIMIT is left out and the limit comes first. An error has no limit.
		check.grpcSkip += 2
		check.admitted = answer{status: 200, has: []string{fmt.Sprintf("^%x", numberField(2, c.perDay()))}}
		check.refused = answer{status: 200, has: []string{fmt.Sprintf("^%x", numberField(1, 1))}}
		return service{Process: process, call: check}
	}
	var requests []string
	for _, l := range c.limits() {
		requests = append(requests, fmt.Sprintf(`{"name":"bench","unique_key":%q,"hits":1,"limit":%d,"duration":%d}`, l.key, l.perDay, period))
	}
	check := post("http://"+web+"/v1/GetRateLimits", `{"requests":[`+strings.Join(requests, ",")+`]}`)
	check.admitted = answer{status: 200, has: []string{`"status":"UNDER_LIMIT"`, `"error":""`}}
	check.refused = answer{status: 200, has: []string{`"status":"OVER_LIMIT"`, `"error":""`}}
	return service{Process: process, call: check}
}

// ownLimiter starts a limiter of the servers folder.
func ownLimiter(name string, more ...string) func(*scope, *cell, backing) service {
	return func(s *scope, c *cell, store backing) service {
		args := append([]string{"-redis", store.addr, "-per-day", strconv.Itoa(c.perDay())}, more...)
		if !c.sharedLimits {
			return startOwnServer(s, name, args...)
		}
		svc := startOwnServer(s, name, append(args, "-shared-per-day", strconv.Itoa(ample))...)
		svc.call.body = tenantCheck
		return svc
	}
}

func startEmpty(s *scope, _ *cell, _ backing) service { return startOwnServer(s, "empty") }

// startOwnServer runs a program of the servers folder. Each takes the request that Weir does.
func startOwnServer(s *scope, name string, args ...string) service {
	addr, dir := rig.Addr(s), filepath.Join(rig.Root(s), "bin", "bench")
	goInstall(s, "./servers/"+name, dir)
	process := rig.Start(s, rig.Command{Path: filepath.Join(dir, name), Args: append(args, "-listen", addr)})
	check := post("http://"+addr+"/v1/check", userCheck)
	check.admitted = answer{status: 200, has: []string{`"allowed":true`}}
	check.refused = answer{status: 429, has: []string{`"allowed":false`}}
	return service{Process: process, call: check}
}

// install builds package@version once, and returns the program's path.
func install(s *scope, program string) string {
	pkg, version, _ := strings.Cut(program, "@")
	binary := filepath.Join(rig.ToolsDir(), "peers", version, path.Base(pkg))
	if _, err := os.Stat(binary); err != nil {
		log.Printf("installing %s, which takes minutes the first time", program)
		goInstall(s, program, filepath.Dir(binary))
	}
	return binary
}

func goInstall(s *scope, program, dir string) {
	cmd := exec.CommandContext(s.ctx, "go", "install", program)
	cmd.Env = append(os.Environ(), "GOBIN="+dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		s.Fatalf("go install %s: %v\n%s", program, err, out)
	}
}

// unclaimedAddr is for a server that needs UDP too, which rig.Addr holds on to.
func unclaimedAddr(s *scope) string {
	brief := &scope{ctx: s.ctx}
	defer brief.close()
	return rig.Addr(brief)
}
