package main

import (
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/tests/rig"
)

// backing is the store behind one service.
type backing struct {
	addr, url string
	env       []string
	servers   []*rig.Process
}

func startStore(s *scope, w workload) backing {
	switch w.store {
	case noStore:
		return backing{url: "memory://"}
	case redisCluster, plainCluster:
		start := rig.RedisCluster
		if w.store == plainCluster {
			start = rig.PlainRedisCluster
		}
		cluster := start(s)
		b := backing{addr: cluster.Nodes[0].Addr, url: cluster.URL, env: []string{"SSL_CERT_FILE=" + cluster.CAFile}}
		for _, node := range cluster.Nodes {
			b.servers = append(b.servers, node.Process)
		}
		return b
	case cosmosStandIn:
		server := rig.Cosmos(s)
		return backing{url: server.URL, servers: []*rig.Process{server.Process}}
	case gossipFleet:
		return startGossipPeers(s, w)
	}
	server := rig.Redis(s)
	addr := server.Addr
	if w.store == farRedis {
		addr = startDelay(s, addr, time.Millisecond)
	}
	return backing{addr: addr, url: "redis://" + addr, servers: []*rig.Process{server.Process}}
}

// startGossipPeers starts two nodes that get no load, and only hear of what the subject spends.
func startGossipPeers(s *scope, w workload) backing {
	b := backing{url: "gossip://127.0.0.1:0", env: []string{"WEIR_STORE_KEY=the-benchmark-fleet-key"}}
	for range 2 {
		node := rig.WeirWithEnv(s, b.env, "--store", b.url, "--rules", writeFile(s, "rules.yaml", w.rules()))
		b.url, b.servers = "gossip://127.0.0.1:0?seeds="+node.GossipAddr(), append(b.servers, node.Process)
	}
	return b
}

// ping is the median round trip to Redis, in microseconds.
func (b backing) ping(s *scope) float64 {
	client := redis.NewClient(&redis.Options{Addr: b.addr})
	defer client.Close()
	trips := make([]time.Duration, 21)
	for i := range trips {
		began := time.Now()
		s.must(client.Ping(s.ctx).Err())
		trips[i] = time.Since(began)
	}
	slices.Sort(trips)
	return float64(trips[len(trips)/2].Microseconds())
}

// usedMemory is what Redis holds, apart from its clients' buffers.
func (b backing) usedMemory(s *scope) float64 {
	client := redis.NewClient(&redis.Options{Addr: b.addr})
	defer client.Close()
	info := client.InfoMap(s.ctx, "memory")
	s.must(info.Err())
	field := func(name string) float64 {
		value, err := strconv.ParseFloat(info.Item("Memory", name), 64)
		s.must(err)
		return value
	}
	return field("used_memory") - field("mem_clients_normal")
}

// inRedis opens a cell that weighs its subject's keys.
func inRedis(s *scope, c *cell) round {
	svc, store := start(s, c)
	before := store.usedMemory(s)
	svc.fill(s, c.keys)
	svc.Kill()
	size := (store.usedMemory(s) - before) / float64(c.keys)
	return func(int) figures { return figures{keyBytes: size} }
}
