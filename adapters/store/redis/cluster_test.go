package redis

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
)

func nodeAt(cluster *rig.Cluster, addr string) *rig.RedisServer {
	return cluster.Nodes[slices.IndexFunc(cluster.Nodes, func(n *rig.RedisServer) bool { return n.Addr == addr })]
}

func TestOneLostNodeFailsOnlyItsOwnKeys(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "hung": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := rig.RedisCluster(t, "--cluster-require-full-coverage", "no")
			s, keys := clusterPlace(cluster).connect(t, Options{}), keyPerTag()
			expectUsed(t, s, 1, keys...)
			lost, before := cluster.Nodes[0], s.layout.Load()
			isLost := func(key store.Key) bool { return before.byTag[s.Shard(key[0])].addr == lost.Addr }
			healthy := slices.DeleteFunc(slices.Clone(keys), isLost)
			if held := strconv.Itoa(len(keys) - len(healthy) + 1); cluster.CLI(lost, "dbsize") != held { // and one script's receipt
				t.Fatalf("the node holds %s keys, and its shard %s", cluster.CLI(lost, "dbsize"), held)
			}

			lost.Signal(signal)
			used := int64(1)
			rig.Eventually(t, "the cluster to give the node up", func() bool {
				used++
				for _, g := range take(s, 2*time.Second, &daily, keys...) {
					if c := &g.Charges[0]; isLost(c.Key) != (g.Err != nil) || g.Err == nil && c.Outcome.Used != used {
						t.Fatalf("shard %d: %d used of %d, %v", s.Shard(c.Key[0]), c.Outcome.Used, used, g.Err)
					}
				}
				return used > 4 && strings.Contains(cluster.CLI(cluster.Nodes[1], "cluster", "nodes"), "master,fail ")
			})
			for _, key := range healthy {
				n := s.layout.Load().byTag[tagOf(key)]
				if n.mu.Lock(); n != before.byTag[tagOf(key)] || !n.renewed.IsZero() {
					t.Errorf("the connections to %s were replaced", n.addr)
				}
				n.mu.Unlock()
			}

			p := clusterPlace(cluster)
			listed := place{p.url + "," + cluster.Nodes[1].Addr, p.authority}.open(t, Options{})
			remembering := p.open(t, Options{})
			remembering.AddPeers(s.Peers())
			resolving := p.open(t, Options{})
			// The name stands for two addresses, and a dial by name reaches the lost one.
			_, port, _ := net.SplitHostPort(lost.Addr)
			resolving.at.resolve = func(context.Context, string) ([]string, error) { return []string{"127.0.0.1", "127.0.0.2"}, nil }
			dial := resolving.at.Dialer
			resolving.at.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
				return dial(ctx, network, strings.Replace(addr, "127.0.0.2:"+port, cluster.Nodes[1].Addr, 1))
			}
			for _, started := range []*Store{listed, remembering, resolving} {
				must(t, started.Connect(t.Context()))
				used++
				expectUsed(t, started, used, healthy...)
			}
		})
	}
}

func TestARememberedAddressThatIsNowAnotherServerIsNotUsed(t *testing.T) {
	dead, stranger := rig.Redis(t), rig.Redis(t)
	dead.Kill()
	s := place{url: dead.URL}.open(t, Options{})
	s.AddPeers([]string{stranger.Addr, rig.Redis(t, "--requirepass", "other").Addr})
	if err := s.Connect(t.Context()); err == nil || strings.Contains(err.Error(), store.ErrMisconfigured.Error()) {
		t.Errorf("got %v", err)
	}
}

func TestAMovingSlotIsFollowed(t *testing.T) {
	cluster := rig.RedisCluster(t)
	s, keys := clusterPlace(cluster).connect(t, Options{}), keyPerTag()
	expectUsed(t, s, 1, keys...)
	const tag = 0
	slot := cluster.CLI(cluster.Nodes[0], "cluster", "keyslot", probeKey(tag))
	from, to := nodeAt(cluster, s.layout.Load().byTag[tag].addr), nodeAt(cluster, s.layout.Load().byTag[len(tags)-1].addr)
	cluster.CLI(to, "cluster", "setslot", slot, "importing", cluster.CLI(from, "cluster", "myid"))
	cluster.CLI(from, "cluster", "setslot", slot, "migrating", cluster.CLI(to, "cluster", "myid"))
	fresh := keyPerTag()[tag]
	expectUsed(t, s, 1, fresh)
	expectUsed(t, s, 2, keys...)

	host, port, _ := net.SplitHostPort(to.Addr)
	for quoted := range strings.Lines(cluster.CLI(from, "--no-raw", "cluster", "getkeysinslot", slot, "10")) {
		_, name, _ := strings.Cut(strings.TrimSpace(quoted), " ")
		cluster.CLI(from, "--quoted-input", "migrate", host, port, name, "0", "5000")
	}
	expectUsed(t, s, 3, keys...)
	for _, node := range []*rig.RedisServer{to, from} {
		cluster.CLI(node, "cluster", "setslot", slot, "node", cluster.CLI(to, "cluster", "myid"))
	}
	used := int64(1)
	rig.Eventually(t, "the shards to follow the slot map", func() bool {
		used++
		expectUsed(t, s, used, fresh)
		return s.Shard(byte(len(tags)-1)) == tag
	})
}

func TestSlotsAreThoseOfRedis(t *testing.T) {
	for key, want := range map[string]int{"123456789": 0x31c3, "a{123456789}b{c}": 0x31c3} { // CRC-16's check value
		if got := slotOf(key); got != want {
			t.Errorf("%s is in slot %d, want %d", key, got, want)
		}
	}
}

func TestACallIsOneScriptOnEachNode(t *testing.T) {
	cluster := rig.RedisCluster(t)
	s, keys := clusterPlace(cluster).connect(t, Options{}), keyPerTag()
	expectUsed(t, s, 1, keys...)
	for _, node := range cluster.Nodes {
		cluster.CLI(node, "config", "resetstat")
	}
	expectUsed(t, s, 2, keys...)
	for _, node := range cluster.Nodes {
		if stats := cluster.CLI(node, "info", "commandstats"); !strings.Contains(stats, "cmdstat_evalsha:calls=1,") {
			t.Errorf("%s ran %s", node.Addr, stats)
		}
	}
	for _, key := range keys { // a script for one tag, as earlier releases send, finds the same counter
		expectUsed(t, s, 3, key)
	}
}
