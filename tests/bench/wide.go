package main

// wideTables each change one thing about the base: a POST for one of 100,000 keys, under one
// token bucket, on Redis, over 64 connections. Each table measures the base anew.
func wideTables() []*table {
	base, gateway := manyKeys, manyKeys.by(byGatewayPost)
	const memoryBatch, oneRule, idleRules = "Batch of 100, on memory", "1 rule", "1 rule, and 9,999 that do not match"
	return []*table{
		{name: "ways", title: "Ways in", cells: []*cell{
			variant("POST", base),
			variant("GET", base.by(byGet)),
			variant("Forward-auth", base.by(byForwardAuth)),
			variant("Batch of 100", base.by(byBatch).over(8)),
			variant(memoryBatch, base.by(byBatch).over(8).on(noStore)),
			variant("Check, then report", base.by(byCheckAndReport)),
			variant("Admin: read the rules", base.by(byAdmin)),
		}, targets: []target{{memoryBatch, throughput, nil, 500_000, none}}},
		algorithmTable("algorithms", "Algorithms", base),
		algorithmTable("hot-algorithms", "Algorithms on a hot key", hotKey),
		featureTable("features", "Features", base),
		featureTable("auth-features", "Features, by forward-auth", base.by(byForwardAuth)),
		featureTable("batch-features", "Features, in batches of 100", base.by(byBatch).over(8)),
		featureTable("grpc-features", "Features, by gRPC on a hot key", hotKey.by(byGRPC)),
		{name: "long-log", title: "A log of thousands of entries, on one connection", cells: []*cell{
			variant("token_bucket", hotKey.over(1)),
			variant("sliding_log", hotKey.over(1).with(func(w *workload) { w.algorithm, w.longLog = "sliding_log", true })),
		}, targets: []target{{"sliding_log", cpuCost, sibling("token_bucket"), 2, none}}},
		{name: "stores", title: "Stores", cells: []*cell{
			variant("Redis", base),
			variant("Memory", base.on(noStore)),
			variant("Redis Cluster: 3 nodes, TLS", base.on(redisCluster)),
			variant("Redis 1 ms away", base.on(farRedis)),
			variant("Redis down", base.on(deadRedis)),
			variant("Gossip: 3 nodes, one of them loaded", base.on(gossipFleet)),
			variant("Cosmos DB stand-in", base.on(cosmosStandIn)),
			variant("Cosmos DB stand-in, a hot key", hotKey.on(cosmosStandIn)),
		}},
		{name: "rules", title: "Rules, on a check with 5 attributes", cells: []*cell{
			variant(oneRule, gateway),
			variant("5 rules", gateway.with(func(w *workload) { w.extraRules = 4 })),
			variant(idleRules, gateway.with(func(w *workload) { w.idleRules = 9_999 })),
		}, targets: []target{{idleRules, cpuCost, sibling(oneRule), 1.5, none}}},
		{name: "connections", title: "Connections", cells: []*cell{
			variant("1", base.over(1)),
			variant("8", base.over(8)),
			variant("64", base),
			variant("256", base.over(256)),
			variant("1,024", base.over(1024)),
		}},
		{name: "keys", title: "Keys", cells: []*cell{
			variant("1,000", holding(1000)),
			variant("100,000", holding(100_000)),
			variant("100,000, skewed", base.with(func(w *workload) { w.skewed = true })),
			variant("1 million", holding(1_000_000)),
			variant("10 million, nearly all new", base.with(func(w *workload) { w.keys = 10_000_000 })),
		}},
		{name: "memory-keys", title: "Keys on memory", cells: []*cell{
			variant("100,000", holding(100_000).on(noStore)),
			variant("10 million", holding(10_000_000).on(noStore)),
		}},
	}
}

// holding is the base with all of its keys already in the store.
func holding(keys int) workload {
	return manyKeys.with(func(w *workload) { w.keys, w.filled = keys, true })
}

func algorithmTable(name, title string, base workload) *table {
	t := &table{name: name, title: title, targets: []target{{metric: cpuCost, against: sibling("token_bucket"), floor: 2, goal: none}}}
	for _, algorithm := range []string{"token_bucket", "leaky_bucket", "fixed_window", "sliding_window", "sliding_log", "concurrency"} {
		t.cells = append(t.cells, variant(algorithm, base.with(func(w *workload) { w.algorithm = algorithm })))
	}
	return t
}

// featureTable adds one feature at a time to a fixed window, or to a bucket if it needs one.
func featureTable(name, title string, base workload) *table {
	const plain = "None"
	windows := base.with(func(w *workload) { w.algorithm, w.filled = "fixed_window", w.keys > 1 })
	with := func(base workload, feature string) workload {
		return base.with(func(w *workload) { w.feature = feature })
	}
	return &table{name, title, []*cell{
		variant(plain, windows),
		variant("usage", with(windows, "usage: true")),
		variant("ban", with(windows, "ban: {after: 5, for: 1h}")),
		variant("fair", with(base, "fair: [user]")),
		variant("accounts", windows.with(func(w *workload) { w.accounts = true })),
	}, []target{{metric: cpuCost, against: sibling(plain), floor: 2, goal: none}}}
}
