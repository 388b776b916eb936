// Package redis keeps counters and documents in Redis or Valkey: a single server, one that
// Sentinels watch, a cluster, or a proxy in front of shards. Which it is, is detected.
//
// A search (servers.go) asks the URL's hosts what they are, and gives a layout: the node for
// each of 32 hash tags. A call (call.go) is one script for the groups of one partition or
// node. No call is sent twice. One that gets no reply can be asked about later, by its receipt.
package redis

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/weir-limiter/weir/adapters/store/internal/refresh"
	"github.com/weir-limiter/weir/core/store"
)

// Options configure a Store.
type Options struct {
	URL        string     // redis:// or rediss://, with one host or several between commas
	Key        string     // the password, if the URL has none
	Credential Credential // if set, its tokens replace the password
	Namespace  string     // of documents, "default" if empty; a counter's key has it already
	Log        *slog.Logger
	// Clock, for tests on fake time, replaces the server's. Keys then live at least an hour.
	Clock func() int64
}

// Store implements store.Backend.
type Store struct {
	options Options
	servers
	receipts receipts
}

// Open checks the options. It does not connect.
func Open(options Options) (*Store, error) {
	at, err := parseAddress(options.URL)
	if err != nil {
		return nil, err
	}
	s := &Store{options: options, servers: servers{
		at: at, namespace: cmp.Or(options.Namespace, store.DefaultNamespace),
		log: cmp.Or(options.Log, slog.Default()), nodes: map[nodeName]*node{},
	}}
	var given login
	if password := cmp.Or(at.Password, options.Key); password != "" {
		given = login{at.Username, password}
	}
	s.login.Store(&given)
	s.sentinelLogin.Store(new(cmp.Or(at.sentinelLogin, given)))
	if options.Credential != nil {
		if at.TLSConfig == nil && slices.ContainsFunc(at.hosts, func(addr string) bool { return !isLoopback(addr) }) {
			return nil, errors.New("an Entra token is sent only over TLS: use rediss://")
		}
		s.token = &refresh.Token{Fetch: s.fetchToken, Log: s.log}
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s, nil
}

// Connect implements store.Backend. Of a cluster, it needs one primary to answer.
func (s *Store) Connect(ctx context.Context) error {
	_, err := s.connect(ctx, true)
	return err
}

// Traits implements store.Backend.
func (s *Store) Traits() store.Traits {
	return store.Traits{Name: s.at.name(), Timeout: 250 * time.Millisecond, Volatile: true}
}

// Shard implements store.Backend. Until the servers are known, they fail as one.
func (s *Store) Shard(first byte) byte {
	if l := s.layout.Load(); l != nil {
		return l.shards[tagOf(store.Key{first})]
	}
	return 0
}

// Partition implements store.Backend. Until the servers are known, they count as sharded.
func (s *Store) Partition(key store.Key) store.Key {
	if l := s.layout.Load(); l != nil && l.kind == single {
		return store.Key{}
	}
	return store.Key{tagOf(key)}
}
