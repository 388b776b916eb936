package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/core/store"
)

// survey finds out what answers at an address, and returns the layout that it belongs to.
func (s *servers) survey(ctx context.Context, addr string, old *layout) (*layout, error) {
	if s.at.master != "" || old != nil && old.sentinel != nil {
		l, err := s.askSentinel(ctx, addr, old)
		return l, explain(err)
	}
	n := s.node(addr, false)
	if old != nil && old.kind == cluster {
		l, err := s.readSlots(ctx, n)
		if err == nil {
			l.abilities = old.abilities
		}
		if !isRefusal(err) {
			return l, err
		}
	}
	l, err := s.detect(ctx, n)
	if goredis.IsAuthError(err) || isUnknownCommand(err) { // as a Sentinel answers
		if l, err := s.askSentinel(ctx, addr, old); !errors.Is(err, errNoSentinel) {
			return l, explain(err)
		}
	}
	switch {
	case err != nil:
		return nil, explain(n.explainReplica(ctx, err))
	case l.kind != cluster && !slices.Contains(s.at.hosts, addr):
		return nil, errors.New(addr + " is not a node of a Redis cluster")
	case l.kind == single && len(s.at.hosts) > 1:
		return nil, store.Misconfigured("the Redis URL names several hosts, but %s is neither a cluster's node nor a Sentinel: name one server", addr)
	}
	return l, explain(s.check(ctx, l))
}

// countVisit counts, in KEYS[2], the scripts that have run on this server, up to ARGV[1].
const countVisit = `
	local visits = (redis.call('GET', KEYS[2]) or 0) + 1
	redis.call('EXPIRE', KEYS[2], 0) -- a full server lets a script go on once it has written
	if visits < tonumber(ARGV[1]) then redis.call('SETEX', KEYS[2], 10, visits) end
	return visits`

// detect sends a script for each hash tag, all with the same second key. A cluster refuses
// that, and so does a proxy that checks keys. A proxy that routes by the first key alone
// runs them on different servers. Only on one server does each see all before it.
func (s *servers) detect(ctx context.Context, n *node) (*layout, error) {
	commands, counter := make([]goredis.Cmder, len(tags)), "w{?}"+rand.Text()
	for tag := range byte(len(tags)) {
		commands[tag] = goredis.NewIntCmd(ctx, "eval", countVisit, 2, routingKey(tag), counter, len(tags))
	}
	n.do(ctx, commands...)
	var (
		visits  int64
		failure error
	)
	for _, command := range commands {
		seen, err := command.(*goredis.IntCmd).Result()
		switch {
		case isSharding(err):
			l, err := s.readSlots(ctx, n)
			if isRefusal(err) && !goredis.IsPermissionError(err) && !goredis.IsLoadingError(err) {
				return newLayout(proxied, n, nil), nil
			}
			return l, err
		case isScriptFault(err): // a check names the command that is missing
			return nil, cmp.Or(s.check(ctx, newLayout(single, n, nil)), err)
		case err != nil && !isRefusal(err):
			return nil, err
		case err != nil:
			failure = err
		}
		visits = max(visits, seen)
	}
	switch visits {
	case 0:
		return nil, failure
	case int64(len(tags)):
		return newLayout(single, n, nil), nil
	}
	return newLayout(proxied, n, nil), nil
}
