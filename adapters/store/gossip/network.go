package gossip

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/weir-limiter/weir/core/upkeep"
)

// listen starts memberlist, which finds the peers and encrypts all that passes between them.
func (s *Store) listen(a address, config *memberlist.Config) error {
	config.Name = strconv.FormatUint(s.node.id, 16)
	config.BindAddr, config.BindPort = a.bind.Addr().String(), int(a.bind.Port())
	if a.advertise.IsValid() {
		config.AdvertiseAddr, config.AdvertisePort = a.advertise.Addr().String(), int(a.advertise.Port())
	}
	config.SecretKey, config.EnableCompression = a.secret, false
	config.Delegate, config.Events, config.LogOutput = delegate{s}, delegate{s}, &s.gossiping
	list, err := memberlist.Create(config)
	if err != nil {
		return fmt.Errorf("cannot gossip on %s: %w", a.bind, err)
	}
	addr := list.LocalNode().Address()
	s.step(func(int64) { s.list, s.node.addr = list, addr })
	s.log.Info("gossip listening", "address", addr)
	return nil
}

// post sends datagrams at once, and snapshots over TCP in the background.
func (s *Store) post(list *memberlist.Memberlist, outbox []envelope) {
	var parts []func()
	for _, e := range outbox {
		addr, err := netip.ParseAddrPort(e.addr)
		to := &memberlist.Node{Addr: addr.Addr().AsSlice(), Port: addr.Port()}
		switch {
		case err != nil:
			s.sending.add(err)
		case e.Snapshot == nil:
			s.sending.add(list.SendBestEffort(to, e.encode()))
		default:
			parts = append(parts, func() { s.sending.add(list.SendReliable(to, e.encode())) })
		}
	}
	if len(parts) > 0 {
		go func() {
			for _, send := range parts {
				send()
			}
		}()
	}
}

// keepJoining looks the seeds up again and again, and joins those that are not
// members. That is what heals a partition after each side has given the other up.
func (s *Store) keepJoining(ctx context.Context, seeds []seed, every time.Duration, tried func()) {
	for ctx.Err() == nil {
		var joins sync.WaitGroup
		for _, seed := range seeds {
			joins.Go(func() { s.join(ctx, seed) })
		}
		joins.Wait()
		tried()
		select {
		case <-time.After(every):
		case <-ctx.Done():
		}
	}
}

func (s *Store) join(ctx context.Context, seed seed) {
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", seed.host)
	s.joining.add(err)
	var joins sync.WaitGroup
	for _, ip := range ips {
		addr := netip.AddrPortFrom(ip.Unmap(), seed.port).String()
		known := addr == s.Addr()
		s.step(func(int64) {
			known = known || slices.ContainsFunc(s.node.peers, func(p *peer) bool { return p.member && p.addr == addr })
		})
		if !known {
			joins.Go(func() {
				if _, err := s.list.Join([]string{addr}); err != nil && ctx.Err() == nil {
					s.joining.add(fmt.Errorf("a seed is down, or has another key or namespace: %w", err))
				}
			})
		}
	}
	joins.Wait()
}

// delegate hears from memberlist.
type delegate struct{ *Store }

func (d delegate) NotifyMsg(data []byte) {
	m, err := decode(slices.Clone(data))
	if d.reading.add(err); err != nil {
		return
	}
	d.step(func(now int64) {
		if d.list != nil {
			d.node.receive(m, now)
		}
	})
}

func (d delegate) NotifyJoin(member *memberlist.Node) {
	d.about(member, func(id uint64, now int64) { d.node.meet(id, member.Address(), now) })
}

func (d delegate) NotifyLeave(member *memberlist.Node) {
	d.about(member, func(id uint64, _ int64) { d.node.lose(id) })
}

func (d delegate) about(member *memberlist.Node, tell func(id uint64, now int64)) {
	if id, err := strconv.ParseUint(member.Name, 16, 64); err == nil && id != d.node.id {
		d.step(func(now int64) { tell(id, now) })
	}
}

func (delegate) NotifyUpdate(*memberlist.Node)   {}
func (delegate) NodeMeta(int) []byte             { return nil }
func (delegate) GetBroadcasts(_, _ int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}

// throttledLog logs one network error in ten seconds, so that stray packets cannot fill a log.
type throttledLog struct {
	log    *slog.Logger
	logged upkeep.Throttle
}

func (c *throttledLog) add(cause error) {
	if cause != nil && c.logged.Allow(time.Now().UnixMicro(), 10*time.Second) {
		c.log.Warn("gossip trouble", "cause", cause)
	}
}

// Write takes a line of memberlist's log.
func (c *throttledLog) Write(line []byte) (int, error) {
	if _, text, isError := strings.Cut(string(line), "[ERR] "); isError {
		c.add(errors.New(strings.TrimSpace(text)))
	}
	return len(line), nil
}
