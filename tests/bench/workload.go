package main

import "time"

// workload is the traffic of a cell and the set-up that serves it.
type workload struct {
	keys        int  // drawn at random
	skewed      bool // by Zipf's law
	filled      bool // all are in the store before the load starts
	refused     bool
	connections int // or gRPC streams
	store       storeKind
	way         way
	// sharedLimits adds one for the user's tenant, of which there are 1,000, and one for all requests.
	sharedLimits bool

	// These shape Weir's rules, and mean nothing to a peer.
	algorithm  string
	longLog    bool // a sliding log keeps a second's checks
	extraRules int  // apply to every check, beside the user's limit
	idleRules  int  // match no check
	lease      bool
	feature    string // more fields of the user's rule
	accounts   bool   // the user may have one, and has none
}

type storeKind int

const (
	nearRedis storeKind = iota
	farRedis
	deadRedis
	redisCluster // with TLS
	plainCluster
	cosmosStandIn
	gossipFleet
	noStore
)

// way is how a check reaches the service.
type way int

const (
	byPost way = iota
	byGatewayPost
	byGet
	byBatch
	byForwardAuth
	byCheckAndReport
	byAdmin
	byGRPC
)

var (
	hotKey     = workload{keys: 1, connections: 64}
	refusedKey = workload{keys: 1, connections: 64, refused: true}
	manyKeys   = workload{keys: 100_000, connections: 64}
)

const (
	day   = 24 * time.Hour
	ample = 1_000_000_000 // a daily limit that no run uses up
)

// perDay is the limit that every subject gives a key. Where there are many keys it is
// low, so that a bucket takes minutes to refill and its key stays in the store.
func (w workload) perDay() int {
	switch {
	case w.refused:
		return 1
	case w.keys == 1 || w.skewed:
		return ample
	}
	return max(1000, ample/10/w.keys)
}

// dailyLimit is one of a request's limits, as a peer is told of it.
type dailyLimit struct {
	name, key string
	perDay    int
}

func (w workload) limits() []dailyLimit {
	limits := []dailyLimit{{"user", user, w.perDay()}}
	if w.sharedLimits {
		limits = append(limits, dailyLimit{"tenant", tenant, ample}, dailyLimit{"all", "all", ample})
	}
	return limits
}

func (w workload) with(change func(*workload)) workload {
	change(&w)
	return w
}

func (w workload) on(store storeKind) workload { return w.with(func(w *workload) { w.store = store }) }
func (w workload) by(way way) workload         { return w.with(func(w *workload) { w.way = way }) }
func (w workload) over(connections int) workload {
	return w.with(func(w *workload) { w.connections = connections })
}
