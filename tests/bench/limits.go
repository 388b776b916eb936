package main

// limitTables are the rules that people write: a bucket or a window, alone or beside a tenant's and
// a global one, on one server or a cluster. Every subject has the same numbers, in the algorithm that it has.
func limitTables() (tables []*table) {
	const bucket, window = "Weir, token_bucket", "Weir, fixed_window"
	for _, shape := range []struct {
		name, title string
		store       storeKind
		shared      bool
		lead        float64 // over the pipelined script
	}{
		{"server-1", "One server, one limit", nearRedis, false, 1.5},
		{"server-3", "One server, three limits", nearRedis, true, 2},
		{"cluster-1", "Cluster of 3, one limit", plainCluster, false, 1.5},
		{"cluster-3", "Cluster of 3, three limits", plainCluster, true, 2},
	} {
		buckets := manyKeys.on(shape.store).with(func(w *workload) { w.sharedLimits = shape.shared })
		windows := buckets.with(func(w *workload) { w.algorithm = "fixed_window" })
		cells := append([]*cell{variant(bucket, buckets), variant(window, windows)}, compare(buckets, pipelinedGCRA, pipelinedINCREX, envoy, redisRate)...)
		if shape.store == nearRedis { // it has no store, so a cluster would change nothing
			cells = append(cells, compare(buckets, gubernator)...)
		}
		if shape.store == nearRedis && !shape.shared {
			cells = append(cells, compare(buckets, empty)...)
		}
		tables = append(tables, &table{shape.name, shape.title, cells, []target{
			{"", throughput, bestPeer, 2, none},
			{bucket, throughput, peer(pipelinedGCRA), shape.lead, none},
			{bucket, redisCost, peer(pipelinedGCRA), 0.5, none},
			{window, throughput, peer(pipelinedINCREX), 1, none},
		}})
	}
	return tables
}
