package gossip

import (
	"maps"
	"time"
)

// transferTicks is how long a snapshot may make no progress before it is given up.
const transferTicks = int(5 * time.Second / tickEvery)

// transfer is a request for a peer's counters. Journals alone would not do, since they are short:
// a node that joins needs one, and so does one that has missed more than they hold.
type transfer struct {
	donor   *peer
	joining bool // the donor has a longer history, so this node decides nothing meanwhile
	request uint64
	parts   map[int]*message
	waited  int
}

func (n *node) askForSnapshot(donor *peer, now int64) {
	n.messages++
	n.transfer = &transfer{donor: donor, joining: donor.since < n.since, request: n.messages, parts: map[int]*message{}}
	n.send(donor, true, false, now)
}

func (n *node) tickTransfer(now int64) {
	t := n.transfer
	if t == nil {
		return
	}
	if t.waited++; t.waited <= transferTicks {
		return
	}
	n.log.Warn("gossip peer did not send its counters; check that TCP is open between the nodes", "peer", t.donor.addr)
	for _, p := range n.peers {
		if !t.joining && n.hears(t.donor) {
			p.journal.skipTo(p.gone) // to go on with what it can get
		}
		p.gone = 0
	}
	n.endTransfer(now)
}

func (n *node) endTransfer(now int64) {
	joined := n.transfer.joining
	if n.transfer = nil; joined {
		n.resume(now)
	}
}

// heard returns how much of each node's journal the counters include.
func (n *node) heard() map[uint64]uint64 {
	heard := map[uint64]uint64{n.id: n.journal.head()}
	for _, p := range n.peers {
		heard[p.id] = p.journal.head()
	}
	return heard
}

func (n *node) sendSnapshot(p *peer, request uint64, now int64) {
	p.served = request
	n.journal.seal()
	n.replica.applyBacklog(now)
	parts, heard, final, known := n.replica.export(now), n.heard(), maps.Clone(n.replica.final), n.positions(now)
	for i, m := range parts {
		m.From, m.To, m.Since, m.Known = n.id, p.id, n.since, known
		*m.Snapshot = snapshot{request, i, len(parts), heard, final, m.Snapshot.History}
		n.outbox = append(n.outbox, envelope{p.addr, m})
	}
}

func (n *node) receivePart(p *peer, m *message, now int64) {
	t := n.transfer
	if t == nil || t.donor != p || m.To != n.id || t.request != m.Snapshot.Request {
		return
	}
	if t.parts[m.Snapshot.Part], t.waited = m, 0; len(t.parts) < m.Snapshot.Parts {
		return
	}
	theirs := newReplica(n.replica.maxKeys)
	for i := range len(t.parts) {
		if err := theirs.load(t.parts[i], now); err != nil {
			n.log.Warn("gossip peer's counters are unreadable", "peer", p.addr, "cause", err)
			return
		}
	}
	if maps.Copy(theirs.final, m.Snapshot.Final); m.fromFirstRelease() { // which says no more than Heard
		for id, heard := range m.Snapshot.Heard {
			theirs.final[id], m.Known = heard, append(m.Known, position{Origin: id, Heard: heard})
		}
	}
	n.adopt(theirs, m.Snapshot.Heard, now)
	n.learn(p, m.Known, now)
	for id, heard := range m.Snapshot.Heard {
		if id != n.id {
			n.peer(id).journal.skipTo(heard)
		}
	}
	n.since = min(n.since, m.Since)
	n.endTransfer(now)
	n.review(now)
}

// adopt takes a peer's counters, which include its journals up to heard, and adds the changes that they
// lack. If some of those have left the history, neither side has it all, and each key keeps the higher count.
func (n *node) adopt(theirs *replica, heard map[uint64]uint64, now int64) {
	ours := n.replica
	ours.applyBacklog(now)
	complete := n.journal.dropped <= heard[n.id]
	for origin, place := range ours.final {
		complete = complete && place <= heard[origin]
		theirs.final[origin] = max(theirs.final[origin], place)
	}
	news := theirs.after(n.heard())
	theirs.insert(ours.after(heard), now)
	if !complete {
		ours.insert(news, now)
		theirs.keepHigher(ours, now)
	}
	theirs.listArrivals()
	n.replica = theirs
}
