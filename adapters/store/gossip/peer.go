package gossip

import (
	"cmp"
	"slices"
	"time"
)

const (
	heartbeatTicks = 3
	resendTicks    = 3
	// strangerTicks is how long a silent peer is written to if memberlist does not list it.
	strangerTicks = int(10 * time.Second / tickEvery)
	// peerLife outlasts every copy of a peer's journal, so that nothing is applied twice.
	peerLife = 2 * journalLife

	// messagesPerTick caps the traffic to one peer, and the messages held out of order.
	messagesPerTick = 80
	// window is how many entries may be on their way to one peer.
	window = 2048
	// maxLag is how many entries two nodes may lack of each other and still wait for each other.
	maxLag = 2 * maxUnsettled
)

// peer is another node, as this one knows it.
type peer struct {
	id     uint64
	addr   string
	member bool  // of memberlist
	alive  int64 // when it is last known to have run

	// Its latest word.
	number     uint64
	since      int64
	idle, deaf bool
	silent     int // ticks since then

	// Its journal.
	journal tail       // as far as this node has heard it
	head    uint64     // as far as it says that it goes
	gone    uint64     // what lies before here can come only in a snapshot
	early   []*message // in order of After
	owed    bool       // it has not been told how far this node has heard
	hurries bool       // and wants to be, as soon as that is all
	source  *peer      // another node that has it
	offered uint64     // up to here

	// This node's journal. A place is confirmed once the peer has it, and this node
	// has all that the peer did before it got it.
	sent, acked, confirmed uint64
	announced              uint64 // what it had when it last listed the journals that it knows
	stuck                  int    // ticks in which acked has not moved

	quiet, budget int    // ticks since a heartbeat to it, and messages left in this tick
	served        uint64 // its last request for a snapshot
}

func (n *node) peer(id uint64) *peer {
	if i := slices.IndexFunc(n.peers, func(p *peer) bool { return p.id == id }); i >= 0 {
		return n.peers[i]
	}
	p := &peer{id: id, silent: strangerTicks, budget: messagesPerTick}
	n.peers = append(n.peers, p)
	return p
}

// meet waits for a new member from the start: it may be spending already.
func (n *node) meet(id uint64, addr string, now int64) {
	p := n.peer(id)
	if p.member, p.addr = true, addr; p.number == 0 {
		p.silent = 0
	}
	n.review(now)
}

func (n *node) lose(id uint64) { n.peer(id).member = false }

func (n *node) hears(p *peer) bool { return p.silent < n.patience }

// inStep reports whether the peer shares the limits with this node, which then waits
// for it. One that is far behind after a partition holds nobody up while it catches up.
func (n *node) inStep(p *peer) bool {
	heard := p.journal.head()
	return n.hears(p) && !p.idle && !p.deaf &&
		(p.number == 0 || n.journal.head() < p.acked+maxLag && p.head < heard+maxLag && p.gone <= heard)
}

// tickPeers counts ticks and not time, so a process that was frozen blames no peer.
func (n *node) tickPeers(now int64) {
	n.peers = slices.DeleteFunc(n.peers, func(p *peer) bool {
		forget := now-p.alive > peerLife && p.silent > strangerTicks && !p.member
		if forget {
			delete(n.replica.final, p.id)
		}
		return forget
	})
	for _, p := range n.peers {
		p.quiet, p.budget = p.quiet+1, messagesPerTick
		if p.silent++; p.silent == n.patience {
			n.journal.mark(now) // whoever misses this for too long takes a snapshot, with all that the peer spent
			if !p.idle {
				n.log.Warn("gossip peer silent; deciding without it", "peer", p.addr)
			}
		}
		if p.stuck++; p.stuck > resendTicks || p.sent <= p.acked {
			p.sent, p.stuck = p.acked, 0
		}
		p.journal.trim(copyLength, p.journal.head(), now)
	}
}

// send gives the peer a heartbeat if one is due, and the entries that it lacks. With always, it sends something.
func (n *node) send(p *peer, always, hurry bool, now int64) {
	if !p.member && p.silent >= strangerTicks {
		return
	}
	gone := max(p.acked, n.journal.dropped)
	p.sent = max(p.sent, gone)
	// A peer with a shorter history takes a snapshot first.
	listening := p.number > 0 && n.hears(p) && p.since <= n.since
	for p.budget > 0 {
		more, due := listening && p.sent < min(n.journal.head(), gone+window), p.quiet >= heartbeatTicks
		if !more && !always && !due {
			return
		}
		m := n.header(p, now)
		if m.Hurry, m.Gone, m.After = hurry, gone, p.sent; more && !due {
			n.journal.fill(m)
		} else {
			n.announce(m, now)
			p.quiet = 0
		}
		p.sent += uint64(len(m.Changes))
		p.owed, always = false, false
		n.post(p, m)
	}
}

func (n *node) header(p *peer, now int64) *message {
	n.journal.seal()
	n.messages++
	m := &message{
		From: n.id, To: p.id, Addr: n.addr, Number: n.messages, Since: n.since, Now: now,
		Idle: n.idle(), Deaf: !n.hears(p), Behind: n.behind, Heard: p.journal.head(), Head: n.journal.head(),
	}
	if n.transfer != nil && n.transfer.donor == p {
		m.Want = n.transfer.request
	}
	return m
}

func (n *node) post(p *peer, m *message) {
	p.budget--
	n.outbox = append(n.outbox, envelope{p.addr, m})
}

// receive takes messages in any order, and any number of times.
func (n *node) receive(m *message, now int64) {
	if m.From == n.id {
		return
	}
	p := n.peer(m.From)
	if m.Snapshot != nil {
		n.receivePart(p, m, now)
		return
	}
	if m.Number > p.number {
		n.noteLife(p, m, now)
	}
	if m.To == n.id { // or it is for an earlier process at this address
		n.exchange(p, m, now)
	}
	n.review(now)
}

func (n *node) noteLife(p *peer, m *message, now int64) {
	if p.number == 0 || !n.hears(p) {
		n.log.Info("gossip peer heard", "peer", m.Addr)
	}
	p.addr, p.number, p.since, p.idle, p.deaf = m.Addr, m.Number, m.Since, m.Idle, m.Deaf && m.To == n.id
	p.silent, p.alive = 0, now
	if n.transfer == nil && p.since < n.since && !p.idle {
		n.askForSnapshot(p, now)
	}
}

func (n *node) exchange(p *peer, m *message, now int64) {
	if m.Heard > p.acked {
		p.acked, p.stuck = min(m.Heard, n.journal.head()), 0
	}
	if m.Want > p.served {
		n.sendSnapshot(p, m.Want, now)
	}
	if m.Ask != nil {
		n.relay(p, *m.Ask, now)
	}
	if p.head = max(p.head, m.Head); m.Since >= n.since {
		n.learn(p, m.Known, now)
		n.applyInOrder(p, m, now)
	}
	if m.isHeartbeat() {
		p.announced = max(p.announced, m.Heard)
	}
	heard := p.journal.head()
	if heard >= p.head {
		p.confirmed = p.acked
	} else if heard >= m.Head {
		p.confirmed = max(p.confirmed, min(m.Heard, p.acked))
	}
	if p.hurries = p.hurries || m.Hurry; p.hurries && heard >= p.head {
		p.hurries = false
		if m.Behind {
			p.quiet = heartbeatTicks // it waits for one
		}
		n.send(p, true, false, now)
		n.flush(now) // so that a third node seldom hears a refund before its charge
	}
}

// applyInOrder takes the message's part of a journal: the sender's own, or one that it relays.
func (n *node) applyInOrder(sender *peer, m *message, now int64) {
	p := n.peer(cmp.Or(m.Origin, sender.id))
	if p.gone = max(p.gone, m.Gone); m.Gone > p.journal.head() && n.transfer == nil {
		n.log.Info("gossip peer knows more than its journals hold; taking its counters", "peer", sender.addr)
		n.askForSnapshot(sender, now)
	}
	if len(m.Changes) > 0 {
		i, _ := slices.BinarySearchFunc(p.early, m, func(a, b *message) int { return cmp.Compare(a.After, b.After) })
		p.early, p.owed = slices.Insert(p.early, i, m), true
	}
	had := len(p.journal.entries)
	for len(p.early) > 0 && p.early[0].After <= p.journal.head() {
		next := p.early[0]
		for i := p.journal.head() - next.After; i < uint64(len(next.Changes)); i++ {
			e := next.entry(&next.Changes[i], now)
			if e.origin, e.place = p.id, next.After+i+1; next.fromFirstRelease() {
				e.stamp = stampAfter(n.replica.last(e.key), e.stamp) // it has no place in the order, so it comes last
			}
			p.journal.entries = append(p.journal.entries, e)
		}
		p.early = slices.Delete(p.early, 0, 1)
	}
	p.early = p.early[:min(len(p.early), 2*messagesPerTick)]
	n.replica.receive(p.journal.entries[had:], now)
}
