package main

import "slices"

func suites() []suite {
	return []suite{
		{name: "peers", title: "Weir and its peers over HTTP", rounds: 4, seconds: 2, tables: peerTables()},
		{name: "limits", title: "Buckets and windows, on 100,000 keys", rounds: 4, seconds: 2, tables: limitTables()},
		{name: "wide", title: "Weir, one change at a time", rounds: 3, seconds: 1, tables: wideTables()},
		{name: "grpc", title: "Weir and its peers over gRPC", rounds: 3, seconds: 1, tables: grpcTables()},
		{name: "lease", title: "Leases", rounds: 3, seconds: 2, tables: leaseTables()},
		{name: "regions", title: "Three regions, 80 ms apart", rounds: 3, seconds: 9, tables: regionTables()},
		{name: "inprocess", title: "In process, on one goroutine", rounds: 3, seconds: 1, tables: inProcessTables()},
		{name: "size", title: "Redis memory", rounds: 1, seconds: 1, tables: sizeTables()},
	}
}

func suiteNames() (names []string) {
	for _, s := range suites() {
		names = append(names, s.name)
	}
	return names
}

func subjectNames() (names []string) {
	for _, s := range suites() {
		for _, t := range s.tables {
			for _, c := range t.cells {
				names = append(names, c.subject.name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// compare gives each subject the same workload.
func compare(w workload, subjects ...subject) (cells []*cell) {
	for _, s := range subjects {
		cells = append(cells, &cell{subject: s, workload: w, open: underLoad})
	}
	return cells
}

// variant is one of several cells of Weir's in a table.
func variant(name string, w workload) *cell {
	return &cell{subject: weir, variant: name, workload: w, open: underLoad}
}

func peerTables() []*table {
	lead := func(speed, cost float64) []target {
		return []target{
			{metric: throughput, against: bestPeer, floor: speed, goal: 2},
			{metric: cpuCost, against: bestPeer, floor: cost, goal: 1.0 / 3},
			{metric: p99, against: bestPeer, floor: 1, goal: none},
		}
	}
	return []*table{
		{"hot", "Hot key, admitted", compare(hotKey, weir, envoy, gubernator, redisRate, empty), lead(2, 1/2.5)},
		{"refused", "Hot key, refused", compare(refusedKey, weir, envoy, gubernator, redisRate), lead(2, 1/2.5)},
		{"keys", "100,000 keys", compare(manyKeys, weir, envoy, gubernator, redisRate), lead(1.5, 0.5)},
		{"single", "Hot key, one connection", compare(hotKey.over(1), weir, envoy, gubernator, redisRate, empty), []target{
			{metric: throughput, against: peer(redisRate), floor: 0.9, goal: none},
			{metric: p50, against: peer(redisRate), floor: 1.1, goal: none},
		}},
	}
}

func grpcTables() []*table {
	cheaper := []target{{metric: cpuCost, against: bestPeer, floor: 1, goal: 0.5}}
	return []*table{
		{"hot", "Hot key, admitted, 64 streams", compare(hotKey.by(byGRPC), weir, envoy, gubernator), cheaper},
		{"refused", "Hot key, refused, 64 streams", compare(refusedKey.by(byGRPC), weir, envoy, gubernator), cheaper},
	}
}

func leaseTables() []*table {
	const leased = "Weir, leased"
	beside := func(w workload, others ...subject) []*cell {
		return append([]*cell{variant(leased, w.with(func(w *workload) { w.lease = true }))}, compare(w, others...)...)
	}
	return []*table{
		{"hot", "Hot key, admitted", beside(hotKey, weir, empty), []target{{leased, cpuCost, peer(empty), 1.4, none}}},
		{"far", "Hot key, one connection, Redis 1 ms away", beside(hotKey.over(1).on(farRedis), weir, envoy, redisRate),
			[]target{{leased, p50, bestPeer, 1.0 / 5, none}}},
	}
}

func sizeTables() []*table {
	cells := compare(manyKeys, weir, envoy, redisRate)
	for _, algorithm := range []string{"fixed_window", "sliding_window"} {
		cells = append(cells, variant("Weir, "+algorithm, manyKeys.with(func(w *workload) { w.algorithm = algorithm })))
	}
	for _, c := range cells {
		c.open = inRedis
	}
	cells[0].variant = "Weir, token_bucket"
	return []*table{{"redis", "100,000 keys, charged once", cells, []target{{cells[0].variant, keyBytes, nil, 140, none}}}}
}
