// Command redisrate is the limiter that a team would write for itself: redis_rate
// behind net/http, with fixed limits and no rules, headers or metrics.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"time"

	redisrate "github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
)

type question struct {
	Attributes struct {
		User   string `json:"user"`
		Tenant string `json:"tenant"`
	} `json:"attributes"`
}

type verdict struct {
	Allowed      bool  `json:"allowed"`
	Remaining    int   `json:"remaining"`
	RetryAfterMS int64 `json:"retry_after_ms"`
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "address to serve on")
	store := flag.String("redis", "127.0.0.1:6379", "address of Redis, or of a cluster's node")
	perDay := flag.Int("per-day", 1000, "each user's rate and burst")
	shared := flag.Int("shared-per-day", 0, "if set, the limit of each tenant, and of all requests")
	flag.Parse()
	var client redis.UniversalClient = redis.NewClient(&redis.Options{Addr: *store, PoolSize: 64})
	if client.ClusterInfo(context.Background()).Err() == nil {
		client = redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{*store}, PoolSize: 64})
	}
	limits := []redisrate.Limit{daily(*perDay)}
	if *shared > 0 {
		limits = append(limits, daily(*shared), daily(*shared))
	}
	log.Fatal(http.ListenAndServe(*listen, check(redisrate.NewLimiter(client), limits)))
}

func daily(size int) redisrate.Limit {
	return redisrate.Limit{Rate: size, Burst: size, Period: 24 * time.Hour}
}

func check(limiter *redisrate.Limiter, limits []redisrate.Limit) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var q question
		if err := json.NewDecoder(r.Body).Decode(&q); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		var result *redisrate.Result
		for i, key := range []string{q.Attributes.User, q.Attributes.Tenant, "all"}[:len(limits)] { // it has no call for several
			var err error
			if result, err = limiter.Allow(r.Context(), key, limits[i]); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			} else if result.Allowed == 0 {
				break
			}
		}
		w.Header().Set("Content-Type", "application/json")
		if result.Allowed == 0 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_ = json.NewEncoder(w).Encode(verdict{result.Allowed > 0, result.Remaining, result.RetryAfter.Milliseconds()}) // the caller has left
	}
}
