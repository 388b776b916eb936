package rig

import (
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Cluster is a Redis Cluster that speaks only TLS, unless it is plain.
type Cluster struct {
	Certificate
	Nodes []*RedisServer
	URL   string // the first node's

	t     testing.TB
	args  []string
	plain bool
}

// RedisCluster starts three primaries, each with the extra arguments, and waits
// until every slot is served.
func RedisCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	return (&Cluster{Certificate: NewCertificate(t), t: t, args: args}).start()
}

// PlainRedisCluster is RedisCluster without TLS.
func PlainRedisCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	return (&Cluster{Certificate: NewCertificate(t), t: t, args: args, plain: true}).start()
}

func (c *Cluster) start() *Cluster {
	c.t.Helper()
	create := []string{"--cluster-yes", "--cluster", "create"}
	for range 3 {
		create = append(create, c.startNode().Addr)
	}
	c.URL = c.Nodes[0].URL
	c.CLI(c.Nodes[0], create...)
	for _, node := range c.Nodes {
		c.await(node, "cluster_state:ok", "cluster", "info")
	}
	return c
}

// AddReplica starts a node that follows primary, and waits until it could take over.
func (c *Cluster) AddReplica(primary *RedisServer) *RedisServer {
	c.t.Helper()
	id := c.CLI(primary, "cluster", "myid")
	replica := c.startNode()
	host, port, _ := net.SplitHostPort(primary.Addr)
	bus := strings.Fields(c.CLI(primary, "config", "get", "cluster-port"))[1]
	c.CLI(replica, "cluster", "meet", host, port, bus)
	c.await(replica, "OK", "cluster", "replicate", id)
	c.await(replica, "master_link_status:up", "info", "replication")
	for _, node := range c.Nodes {
		c.await(node, replica.Addr, "cluster", "replicas", id)
	}
	// The primaries may know the replica before it knows them, and it asks for their votes only once.
	c.await(replica, "cluster_state:ok", "cluster", "info")
	Eventually(c.t, "the replica to reach every node", func() bool {
		return strings.Count(c.CLI(replica, "cluster", "nodes"), " connected") == len(c.Nodes)
	})
	return replica
}

// CLI runs redis-cli against a node and returns what it printed.
func (c *Cluster) CLI(node *RedisServer, args ...string) string {
	c.t.Helper()
	out, err := exec.Command(Tool(c.t, "redis-cli"), append([]string{"--cacert", c.CAFile, "-u", node.URL}, args...)...).CombinedOutput()
	if err != nil {
		c.t.Fatalf("redis-cli %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (c *Cluster) await(node *RedisServer, want string, args ...string) {
	c.t.Helper()
	Eventually(c.t, want+" on "+node.Addr, func() bool { return strings.Contains(c.CLI(node, args...), want) })
}

func (c *Cluster) startNode() *RedisServer {
	c.t.Helper()
	port := Port(c.t)
	addr := loopback(port)
	scheme, transport := "rediss://", []string{
		"--port", "0", "--tls-port", strconv.Itoa(port), "--tls-auth-clients", "no", "--tls-cluster", "yes", "--tls-replication", "yes",
		"--tls-cert-file", c.CAFile, "--tls-key-file", c.KeyFile, "--tls-ca-cert-file", c.CAFile,
	}
	if c.plain {
		scheme, transport = "redis://", []string{"--port", strconv.Itoa(port)}
	}
	process := startRedis(c.t, func() bool { return Listening(addr) }, slices.Concat(transport, []string{
		"--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(Port(c.t)), "--cluster-node-timeout", "2000",
		"--repl-diskless-sync-delay", "0",
	}, c.args))
	node := &RedisServer{Process: process, Addr: addr, URL: scheme + addr}
	c.Nodes = append(c.Nodes, node)
	return node
}
