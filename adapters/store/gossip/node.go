package gossip

import (
	"log/slog"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

const (
	// tickEvery is how often a node shares what it spent, when no check waits.
	tickEvery = 20 * time.Millisecond
	// maxUnsettled is how far a node may run ahead of its peers, in journal entries.
	maxUnsettled = 8192
)

// node is the protocol, with no I/O, clock or lock: it is told what happens and
// when, and leaves what it has to say in outbox.
type node struct {
	id       uint64
	addr     string
	since    int64 // when the oldest node whose counters this one has taken over began
	patience int   // in ticks: a peer that is silent for longer is not waited for
	log      *slog.Logger

	replica *replica
	journal journal
	peers   []*peer
	fleet   int // this node and the peers that are in step with it

	serving  bool
	transfer *transfer // the snapshot that this node waits for
	behind   bool      // it has been away, and decides nothing until it has caught up
	barrier  uint64    // the place in its journal where it came back
	back     int       // ticks since then
	hurried  uint64    // the place that peers were last asked to answer at once
	ticked   int64
	messages uint64
	outbox   []envelope
}

type envelope struct {
	addr string
	*message
}

func newNode(id uint64, maxKeys int, timeout time.Duration, log *slog.Logger, now int64) *node {
	return &node{
		id: id, since: now, ticked: now, fleet: 1, log: log,
		patience: int(max(timeout*4/5/tickEvery, 10)), // so that a check outlasts a peer's death
		replica:  newReplica(maxKeys), journal: journal{origin: id, unseen: map[store.Key]unseen{}},
	}
}

// serve lets the node decide, once its peers know that it does.
func (n *node) serve(now int64) {
	n.serving = true
	n.resume(now)
}

// leave ends the node's deciding. It may stop once it has handedOver what it spent.
func (n *node) leave(now int64) {
	n.serving = false
	n.resume(now)
}

func (n *node) handedOver(int64) bool { return n.journal.settled >= n.barrier }

// resume makes the node catch up with its peers.
func (n *node) resume(now int64) {
	n.behind, n.barrier, n.back = true, n.journal.mark(now), 0
	n.hurry(now)
	n.review(now)
}

func (n *node) idle() bool { return !n.serving || n.transfer != nil && n.transfer.joining }

// wasFrozen reports whether the peers may have stopped waiting for this process.
func (n *node) wasFrozen(now int64) bool {
	return now-n.ticked > int64(n.patience)*tickEvery.Microseconds()/2
}

// current reports whether the node knows enough to decide.
func (n *node) current(now int64) bool {
	return !n.idle() && !n.behind && !n.wasFrozen(now)
}

// try decides the group, or reports that it must wait for word from the peers.
// mark starts at 0, and is kept between the tries of one group.
func (n *node) try(g *store.Group, mark *uint64, now int64) (decided bool) {
	if !n.current(now) {
		return false
	}
	if n.fleet > 1 && !g.Peek && !n.mayDecide(g, *mark != 0 && n.journal.settled >= *mark, now) {
		if *mark == 0 {
			*mark = n.journal.mark(now)
		}
		n.hurry(now)
		return false
	}
	if changed := n.decide(g, now); changed && *mark != 0 {
		n.flush(now) // what was worth a wait is worth telling at once
	}
	return true
}

// decide applies the group, and records what it changed.
func (n *node) decide(g *store.Group, now int64) (changed bool) {
	r, undos := n.replica, make([]meter.State, 0, 8)
	for i := range g.Charges {
		state := r.table.Read(g.Charges[i].Key, now)
		undos = append(undos, undoOf(&g.Charges[i].Charge, &state))
	}
	r.table.Apply(g, now)
	for i := range g.Charges {
		c := &g.Charges[i]
		if !g.Changes(c) {
			continue
		}
		last := r.last(c.Key)
		e := entry{key: c.Key, op: c.Op, rule: c.Rule, limit: c.Limit, cost: c.Cost, entry: c.Entry, stamp: stampAfter(last, now), at: now}
		if c.Op == meter.Take || c.Op == meter.Owe {
			e.op, e.entry = meter.Owe, c.Outcome.Entry
		}
		if c.Op == meter.Take && c.Limit.Kernel == meter.BucketKernel {
			e.ceiling = c.Limit.Size + int64(n.fleet-1)*c.Cost
		}
		if added := n.journal.add(e, last); added != nil {
			r.remember(step{added, undos[i]})
			r.list(c.Key, counter{c.Rule, c.Limit}, now)
		}
		changed = true
	}
	return changed
}

// mayDecide keeps the fleet within a limit: a node spends unseen no more than its
// share of what is left. asked says that the peers have answered since the group came.
func (n *node) mayDecide(g *store.Group, asked bool, now int64) bool {
	g.Peek = true
	n.replica.table.Apply(g, now)
	if g.Peek = false; !g.Admitted {
		return true
	}
	for i := range g.Charges {
		c := &g.Charges[i]
		unseen := n.journal.unseen[c.Key].amount
		share := min(c.Outcome.Remaining+unseen, c.Limit.Size-c.Keep) / int64(n.fleet)
		switch {
		case !c.Spends() || c.Op == meter.Owe && c.Entry != 0 || c.Rule == store.Tickets: // it refers to a charge that a peer may have made
			if !asked {
				return false
			}
		case c.Shadow || c.Cost == 0 || c.Op == meter.Owe:
		case c.Cost > share: // such charges go one at a time
			if !asked || unseen > share {
				return false
			}
		case unseen+c.Cost > share:
			return false
		}
	}
	return n.journal.head()-n.journal.settled < maxUnsettled
}

// tick must be called every tickEvery.
func (n *node) tick(now int64) {
	if n.wasFrozen(now) {
		n.resume(now)
	}
	n.ticked, n.back = now, n.back+1
	n.journal.seal()
	n.tickPeers(now)
	n.tickTransfer(now)
	n.review(now)
	n.journal.trim(journalLength, n.journal.settled, now)
	n.replica.applyBacklog(now)
	n.replica.trim(now)
	n.fetch(now)
	for _, p := range n.peers {
		n.send(p, p.owed, false, now)
	}
}

// review counts the fleet and settles what all of it has confirmed.
func (n *node) review(now int64) {
	settled := n.journal.head()
	n.fleet = 1
	for _, p := range n.peers {
		if n.inStep(p) {
			n.fleet++
			settled = min(settled, p.confirmed)
		}
	}
	n.journal.settle(settled)
	if n.behind && n.transfer == nil && !slices.ContainsFunc(n.peers, n.awaits) {
		n.behind = false
		n.replica.applyBacklog(now)
	}
}

// awaits reports whether a node that is behind has yet to hear what the peer did and which
// journals it knows, or to fetch the end of the peer's own from another.
func (n *node) awaits(p *peer) bool {
	// The peer had stopped hearing this node while it was away, and is given time to hear it again.
	expected := n.inStep(p) || n.hears(p) && p.deaf && !p.idle && n.back < n.patience
	return expected && min(p.confirmed, p.announced) < n.barrier || n.mustFetch(p) && p.offered < p.journal.head()+maxLag
}

// progress changes whenever a check that waits should be tried again.
func (n *node) progress() progress { return progress{n.journal.settled, n.ticked, n.behind} }

type progress struct {
	settled uint64
	ticked  int64
	behind  bool
}

// hurry asks the peers to answer without waiting for their tick, one round at a time.
func (n *node) hurry(now int64) {
	if n.hurried > n.journal.settled {
		return
	}
	n.hurried = n.journal.head()
	for _, p := range n.peers {
		n.send(p, n.inStep(p), true, now)
	}
}

func (n *node) flush(now int64) {
	for _, p := range n.peers {
		n.send(p, false, false, now)
	}
}
