package redis

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/weir-limiter/weir/adapters/store/internal/refresh"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
)

const (
	// A search runs on its own clock: it can take longer than a request may wait.
	searchTimeout = 5 * time.Second
	searchEvery   = time.Second            // at most
	headStart     = 250 * time.Millisecond // of one address, before the next is asked too
	lingering     = 5 * time.Second        // of a node that is no longer used, for calls on their way to it
)

// servers keeps the layout current. A node that stays in it keeps its connections.
type servers struct {
	at                   *address
	login, sentinelLogin atomic.Pointer[login]
	token                *refresh.Token // nil under a password
	namespace            string
	log                  *slog.Logger
	life                 context.Context
	end                  context.CancelFunc

	layout    atomic.Pointer[layout]
	searching singleflight.Group
	searches  upkeep.Throttle
	watching  sync.Once

	mu         sync.Mutex
	nodes      map[nodeName]*node
	remembered []string // by AddPeers
}

type nodeName struct {
	addr     string
	sentinel bool
}

// Peers returns the addresses of a cluster's nodes, or of the Sentinels, as last seen.
func (s *servers) Peers() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	peers := s.remembered
	if l := s.layout.Load(); l != nil {
		peers = l.peers
	}
	return slices.Compact(slices.Sorted(slices.Values(peers)))
}

// AddPeers takes what Peers returned in an earlier run, to ask if the URL's hosts do not answer.
func (s *servers) AddPeers(peers []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remembered = append(s.remembered, peers...)
}

// Close implements store.Backend.
func (s *servers) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end()
	for _, n := range s.nodes {
		n.close()
	}
	return nil
}

func (s *servers) node(addr string, sentinel bool) *node {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.nodes[nodeName{addr, sentinel}]
	if n == nil {
		if n = (&node{addr: addr, at: s.at, login: &s.login, sentinel: sentinel}); sentinel {
			n.login = &s.sentinelLogin
		}
		n.life, n.end = context.WithCancel(s.life)
		s.nodes[nodeName{addr, sentinel}] = n
	}
	return n
}

// connect returns the layout. It searches first if there is none, or if told to.
func (s *servers) connect(ctx context.Context, search bool) (*layout, error) {
	if s.token != nil {
		if err := s.token.Ensure(ctx); err != nil {
			return nil, err
		}
	}
	if search || s.layout.Load() == nil {
		if err := refresh.Await(ctx, s.searching.DoChan("", s.search), "Redis to answer"); err != nil {
			return nil, err
		}
	}
	return s.layout.Load(), nil
}

// doubt starts a search, unless one was started just now. The old layout serves meanwhile.
func (s *servers) doubt() {
	if s.searches.Allow(time.Now().UnixMicro(), searchEvery) {
		s.searching.DoChan("", s.search)
	}
}

// search asks one address after another, and adopts the first layout that it is told.
// An address that is slow to answer does not hold up the next.
func (s *servers) search() (any, error) {
	ctx, cancel := context.WithTimeout(s.life, searchTimeout)
	defer cancel()
	type answer struct {
		layout *layout
		err    error
	}
	var (
		old      = s.layout.Load()
		addrs    = s.candidates(old)
		answers  = make(chan answer)
		waiting  int
		resolved bool
		failure  error
	)
	for next := 0; ; {
		if next == len(addrs) && !resolved {
			addrs, resolved = appendNew(addrs, s.resolveHosts(ctx)...), true
		}
		if next < len(addrs) {
			addr := addrs[next]
			next, waiting = next+1, waiting+1
			go func() {
				l, err := s.survey(ctx, addr, old)
				// Another server may have taken over an address that is not in the URL.
				if errors.Is(err, store.ErrMisconfigured) && !slices.Contains(s.at.hosts, addr) {
					err = errors.New(addr + ": " + err.Error())
				}
				answers <- answer{l, err}
			}()
		}
		if waiting == 0 {
			return nil, failure
		}
		select {
		case a := <-answers:
			if waiting--; a.err == nil {
				go func() {
					for range waiting {
						<-answers
					}
				}()
				s.adopt(old, a.layout)
				return nil, nil
			}
			if failure == nil || errors.Is(a.err, store.ErrMisconfigured) {
				failure = a.err
			}
		case <-time.After(headStart):
		}
	}
}

// candidates lists the addresses to ask, the likeliest first.
func (s *servers) candidates(old *layout) []string {
	peers := s.Peers()
	rand.Shuffle(len(peers), func(i, j int) { peers[i], peers[j] = peers[j], peers[i] })
	if old == nil {
		return appendNew(slices.Clone(s.at.hosts), peers...)
	}
	var addrs []string
	// Sentinels learn of a failover at different times, so one is kept while its primary works.
	if old.sentinel != nil && old.home.failures.Load() == 0 {
		addrs = append(addrs, old.sentinel.addr)
	}
	for _, i := range rand.Perm(len(old.slots)) {
		if n := old.slots[i].primary; n.failures.Load() == 0 {
			addrs = appendNew(addrs, n.addr)
		}
	}
	return appendNew(appendNew(addrs, peers...), s.at.hosts...)
}

// resolveHosts returns the addresses of each host that has several. A dial
// by name would stop at the first that accepts, even if that node hangs.
func (s *servers) resolveHosts(ctx context.Context) (addrs []string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, addr := range s.at.hosts {
		host, port, _ := net.SplitHostPort(addr)
		if found, _ := s.at.resolve(ctx, host); len(found) > 1 { // the dial reports a name that fails
			for _, ip := range found {
				addrs = append(addrs, net.JoinHostPort(ip, port))
			}
		}
	}
	return addrs
}

func appendNew(list []string, more ...string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (s *servers) adopt(old, l *layout) {
	if l.evicts != "" && (old == nil || old.evicts == "") {
		s.log.Warn("Redis will evict counters when its memory is full, which resets their limits: set maxmemory-policy to noeviction",
			"policy", l.evicts)
	}
	if l.sentinel != nil {
		s.watching.Do(func() { go s.watchSentinels() })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.layout.Store(l)
	for name, n := range s.nodes {
		if !l.uses(n) {
			delete(s.nodes, name)
			time.AfterFunc(lingering, n.close)
		}
	}
}
