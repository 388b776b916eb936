package redis

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/core/store"
)

// stragglers is how long a check waits for the other nodes, once one has passed.
const stragglers = time.Second

// abilities are what a check found out about the servers.
type abilities struct {
	noScriptTime bool   // scripts may not call TIME
	spreads      bool   // a script may reach every slot of its node, and is stopped at any other
	evicts       string // the eviction policy, if it can drop counters
}

// check makes sure that the layout's servers can work, and readies them for the first call.
// It passes if one does and none is misconfigured: the rest of a cluster may be down.
func (s *servers) check(ctx context.Context, l *layout) error {
	type result struct {
		abilities
		err error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, asked := make(chan result, len(tags)), 0
	for tag, n := range l.byTag {
		if l.shards[tag] == byte(tag) {
			asked++
			go func() {
				found, err := s.checkNode(ctx, n, byte(tag))
				found.spreads = err == nil && l.trySpreading(ctx, byte(tag))
				results <- result{found, explain(err)}
			}()
		}
	}
	var (
		failure error
		passed  bool
		enough  <-chan time.Time
	)
	for range asked {
		select {
		case r := <-results:
			switch {
			case errors.Is(r.err, store.ErrMisconfigured):
				return r.err
			case r.err != nil:
				failure = r.err
			case !passed:
				l.abilities, passed, enough = r.abilities, true, time.After(stragglers)
			}
		case <-enough:
			return nil
		}
	}
	if passed {
		return nil
	}
	return failure
}

// tryCommands runs each command that the scripts use, on a key that is no counter's and is gone
// afterwards. Some are needed only by a long log, which would otherwise fail half saved.
// It returns the first that fails and its error, with TIME last.
const tryCommands = `
	local key = KEYS[2]
	for _, command in ipairs{
		{'expire', key, 0}, {'setex', key, 1, ''}, {'get', key}, {'mget', key}, {'getrange', key, 0, 0}, {'setrange', key, 0, ''},
		{'append', key, ''}, {'pexpire', key, 0}, {'hset', key, '', ''}, {'hget', key, ''}, {'persist', key}, {'expire', key, 0}, {'time'},
	} do
		local reply = redis.pcall(unpack(command))
		if type(reply) == 'table' and reply.err then
			redis.pcall('expire', key, 0)
			return {command[1], reply.err}
		end
	end
	return {}`

var (
	evictingPolicy = regexp.MustCompile(`(?m)^maxmemory_policy:((?:volatile|allkeys)-[a-z]+)`)
	noMemoryCap    = regexp.MustCompile(`(?m)^maxmemory:0\b`)
	// A server can refuse a command for a while: as a replica, or when it cannot save.
	passingFault = regexp.MustCompile(`READONLY|MISCONF|NOREPLICAS|MASTERDOWN|OOM|LOADING|(?i:cluster is down|non local key)`)
)

func (s *servers) checkNode(ctx context.Context, n *node, tag byte) (found abilities, err error) {
	var (
		tried = goredis.NewStringSliceCmd(ctx, "eval", tryCommands, 2, routingKey(tag), probeKey(tag))
		// An empty call leaves the script in the server's cache.
		loaded   = goredis.NewCmd(ctx, "eval", chargeScript.text, 1, routingKey(tag), "", "", "", "", "", 1)
		byHash   = goredis.NewCmd(ctx, "evalsha", chargeScript.hash, 1, routingKey(tag), "", "", "", "", "", 1)
		document = goredis.NewCmd(ctx, "hget", s.documentKey("rules"), "version")
		// Azure blocks CONFIG but not INFO. A server that blocks both goes unchecked.
		memory = goredis.NewStringCmd(ctx, "info", "memory")
		crdt   = goredis.NewStringCmd(ctx, "info", "crdt")
	)
	n.do(ctx, tried, loaded, byHash, document, memory, crdt)
	if strings.Contains(crdt.Val(), "crdt_config_version") {
		return found, store.Misconfigured("this Redis is active-active, so its regions would erase each other's charges: give each region a database of its own")
	}
	found.evicts = evictionOf(memory.Val())
	switch failed := tried.Val(); {
	case tried.Err() != nil:
		return found, tried.Err()
	case len(failed) != 2:
	case failed[0] == "time":
		found.noScriptTime = true
	case passingFault.MatchString(failed[1]):
		return found, errors.New(failed[1])
	default:
		return found, store.Misconfigured("Redis refuses '%s' in a script, and Weir needs each command and permission that docs/reference/redis.md lists: %s", failed[0], failed[1])
	}
	switch {
	case isScriptFault(loaded.Err()):
		return found, store.Misconfigured("this server cannot run Weir's script: %s", loaded.Err().Error())
	case goredis.IsPermissionError(byHash.Err()) || isUnknownCommand(byHash.Err()):
		return found, byHash.Err()
	case goredis.IsPermissionError(document.Err()):
		return found, document.Err()
	case found.noScriptTime:
		if err := n.readClock(ctx); err != nil {
			return found, fmt.Errorf("asking Redis for the time: %w", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, stragglers)
	defer cancel()
	n.warm(ctx)
	return found, nil
}

// readUndeclared reads the keys in ARGV, and returns the error of each, or "".
const readUndeclared = `
	local errors = {}
	for i, key in ipairs(ARGV) do
		local reply = redis.pcall('GET', key)
		errors[i] = type(reply) == 'table' and reply.err or ''
	end
	return errors`

// trySpreading reports whether one script can serve all the hash tags on this one's node. Only a
// server that refuses another node's key is trusted with that, or a counter could be kept twice.
func (l *layout) trySpreading(ctx context.Context, tag byte) bool {
	n := l.byTag[tag]
	foreign := slices.IndexFunc(l.byTag[:], func(other *node) bool { return other != n })
	if l.kind != cluster || foreign < 0 {
		return false
	}
	args := []any{"eval", readUndeclared, 0}
	for own := range byte(len(tags)) {
		if l.byTag[own] == n {
			args = append(args, probeKey(own))
		}
	}
	tried := goredis.NewStringSliceCmd(ctx, append(args, probeKey(byte(foreign)))...)
	n.do(ctx, tried)
	errs := tried.Val()
	return len(errs) > 1 && strings.Join(errs[:len(errs)-1], "") == "" && strings.Contains(errs[len(errs)-1], notLocal)
}

// explainReplica tells a URL that names a replica from a primary in the middle of a failover.
func (n *node) explainReplica(ctx context.Context, err error) error {
	if !strings.Contains(err.Error(), "READONLY") {
		return err
	}
	replication := goredis.NewStringCmd(ctx, "info", "replication")
	if n.do(ctx, replication); strings.Contains(replication.Val(), "master_link_status:up") {
		return store.Misconfigured("the Redis at %s is a replica: name its primary, or a Sentinel", n.addr)
	}
	n.renew() // the name may lead to the new primary by now
	return err
}
