package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/core/store"
)

var errNoSentinel = fmt.Errorf("%w: no Sentinel accepts Weir there (sentinel_password in the URL gives its password)", store.ErrMisconfigured)

// askSentinel returns the layout of the primary that a Sentinel names.
func (s *servers) askSentinel(ctx context.Context, addr string, old *layout) (*layout, error) {
	sentinel, master := s.node(addr, true), s.at.master
	if old != nil {
		master = cmp.Or(master, old.master)
	}
	if master == "" {
		var err error
		if master, err = onlyMaster(ctx, sentinel); err != nil {
			return nil, err
		}
	}
	primary := goredis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", master)
	others := goredis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", master)
	sentinel.do(ctx, primary, others)
	if err := primary.Err(); err != nil && !errors.Is(err, goredis.Nil) {
		return nil, sentinelError(err)
	} else if len(primary.Val()) != 2 {
		return nil, store.Misconfigured("the Sentinel at %s knows no primary named %q: correct master_name in the URL", addr, master)
	}
	l := newLayout(single, s.node(sentinel.locate(net.JoinHostPort(primary.Val()[0], primary.Val()[1])), false), nil)
	l.sentinel, l.master, l.peers = sentinel, master, []string{addr}
	for _, other := range others.Val() {
		l.peers = append(l.peers, sentinel.locate(net.JoinHostPort(other["ip"], other["port"])))
	}
	if old != nil && old.home == l.home {
		l.abilities = old.abilities
		return l, nil
	}
	return l, s.check(ctx, l)
}

func onlyMaster(ctx context.Context, sentinel *node) (string, error) {
	masters := goredis.NewMapStringStringSliceCmd(ctx, "sentinel", "masters")
	if sentinel.do(ctx, masters); masters.Err() != nil {
		return "", sentinelError(masters.Err())
	}
	var names []string
	for _, master := range masters.Val() {
		names = append(names, master["name"])
	}
	if slices.Sort(names); len(names) != 1 {
		return "", store.Misconfigured("the Sentinel at %s watches the primaries %q: name one with ?master_name= in the URL", sentinel.addr, names)
	}
	return names[0], nil
}

func sentinelError(err error) error {
	if goredis.IsAuthError(err) || goredis.IsPermissionError(err) || isUnknownCommand(err) {
		return fmt.Errorf("%w: %s", errNoSentinel, err.Error())
	}
	return err
}

// watchSentinels asks for the primary each second. After a planned failover the old one
// takes writes for some seconds more, so no error would tell of it.
func (s *servers) watchSentinels() {
	for ticks := time.Tick(searchEvery); ; {
		select {
		case <-ticks:
			s.searching.DoChan("", s.search)
		case <-s.life.Done():
			return
		}
	}
}
