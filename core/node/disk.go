package node

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
	"github.com/weir-limiter/weir/core/usage"
)

// leaveTimeout bounds the paying of debts at a stop. What is left goes to the disk.
const leaveTimeout = 5 * time.Second

// Disk is where an instance of a fleet keeps what it needs to start and stop without the
// store. Several instances of one fleet may share it.
type Disk interface {
	store.Documents
	// Deposit keeps the body until some process withdraws it.
	Deposit(body []byte) error
	// Withdraw offers each deposit to accept, and removes those that it takes. No two processes get the same.
	Withdraw(accept func(body []byte) error) error
	// Strays names each deposit that was made for a store at another address, and where it would have to be for this one.
	Strays(found func(at, home string))
}

// fleetCopy is what an instance last knew of its fleet.
type fleetCopy struct {
	Instances int      `json:"instances"`
	Peers     []string `json:"peers,omitempty"`
}

// handover is what a process that stops leaves to the next.
type handover struct {
	fleet.Handover
	Usage    []usage.Waiting     `json:"usage,omitempty"`
	Unbilled []*limiter.Unbilled `json:"unbilled,omitempty"`
}

// clustered is a backend of several servers, any of which can lead to the others.
type clustered interface {
	Peers() []string
	AddPeers([]string)
}

var fleetKind, handoverKind = documents.Kind{Format: 1}, documents.Kind{Format: 1, Compressed: true}

func (n *Node) useDisk(l *link) []upkeep.Task {
	if l.disk == nil {
		return nil
	}
	var once sync.Once
	l.copies = documents.Copies{Store: l.disk, OnError: func(err error) {
		once.Do(func() { l.log.Warn("no copy kept for a start without the store: check --data-dir", "cause", err) })
	}}
	return []upkeep.Task{{Every: time.Second, Run: l.saveFleet}, {Every: 2 * time.Second, Run: func(context.Context) { n.payForOthers(l) }}}
}

func (l *link) saveFleet(context.Context) {
	known := fleetCopy{Instances: l.Fleet.Instances()}
	if backend, is := l.Backend.(clustered); is {
		known.Peers = backend.Peers()
	}
	if l.Fleet.Counted() && (known.Instances != l.saved.Instances || !slices.Equal(known.Peers, l.saved.Peers)) {
		l.saved = known
		documents.SaveCopy(l.copies, fleetKind, "fleet", &known)
	}
}

// resume goes on where an earlier process left off.
func (n *Node) resume(l *link) {
	if l.disk == nil {
		return
	}
	if saved := documents.LoadCopy[fleetCopy](l.copies, fleetKind, "fleet"); saved != nil {
		l.saved = *saved
	}
	if backend, is := l.Backend.(clustered); is {
		backend.AddPeers(l.saved.Peers)
	}
	entry, err := n.takeOver(l)
	if l.Fleet.Resume(l.saved.Instances, entry); err != nil {
		l.log.Error("unpaid usage not read", "cause", err)
	}
	if n.Regions != nil { // the other folders are those of the other regions
		return
	}
	l.disk.Strays(func(at, home string) {
		l.log.Error("unpaid usage waits for a store at another address; if that is this store, move the file", "file", at, "to", home)
	})
}

// payForOthers takes over from an instance that has stopped for good. During an outage a
// deposit stays, since a process that restarts needs it to keep to its share.
func (n *Node) payForOthers(l *link) {
	if l.Fleet.Outage() == nil && l.Fleet.Counted() {
		_, _ = n.takeOver(l) // the next start names a file that cannot be read
	}
}

// takeOver takes on what other processes left on the disk, and returns their newest entry in the census.
func (n *Node) takeOver(l *link) (entry int64, err error) {
	var unusable error
	err = l.disk.Withdraw(func(body []byte) error {
		h, err := documents.Decode[handover](handoverKind, body)
		if err == nil {
			n.Usage.Inherit(h.Usage)
			n.InheritUnbilled(h.Unbilled)
			if entry, unusable = max(entry, h.Entry), errors.Join(unusable, l.Fleet.Inherit(h.Unpaid)); len(h.Unpaid) > 0 {
				l.log.Info("unpaid usage taken over from an earlier process", "keys", len(h.Unpaid))
			}
		}
		return err
	})
	return entry, errors.Join(err, unusable)
}

// leave hands over what the stores could not be told.
func (n *Node) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	if n.chargeUnbilled(ctx); n.split != nil {
		n.split.Leave(ctx)
	}
	var others sync.WaitGroup
	defer others.Wait()
	for _, l := range n.links[1:] {
		others.Go(func() { n.handOver(l, handover{Handover: l.Fleet.Leave(ctx)}, 0) })
	}
	if n.Regions != nil {
		others.Go(func() { n.Regions.Leave(ctx) })
	}
	h := handover{Handover: n.own.Fleet.Leave(ctx), Unbilled: n.TakeUnbilled()}
	var unindexed int
	h.Usage, unindexed = n.Usage.Leave(ctx)
	n.handOver(n.own, h, unindexed)
}

// handOver writes to the disk, for the next process, or else to the log.
func (n *Node) handOver(l *link, h handover, unindexed int) {
	if len(h.Unpaid) == 0 && h.Entry == 0 && len(h.Usage) == 0 && len(h.Unbilled) == 0 {
		return
	}
	body, err := handoverKind.Encode(h)
	if l.disk == nil {
		err = errors.New("this instance has no data folder")
	} else if err == nil {
		err = l.disk.Deposit(body)
	}
	if err != nil {
		n.logLost(h.Handover, err)
		n.logUnindexed(unindexed, err)
		n.logUnbilled(h.Unbilled, err)
	} else if keys := len(h.Unpaid) + len(h.Unbilled); keys > 0 {
		l.log.Warn("unpaid usage kept for the next start", "keys", keys)
	}
}

// logLost writes one line for each rule. A key is given as the store knows it, which is a hash.
func (n *Node) logLost(handover fleet.Handover, cause error) {
	const keysListed = 100
	byRule := map[string][]fleet.Unpaid{}
	for _, u := range handover.Unpaid {
		if u.Rule != store.Tickets {
			byRule[u.Rule] = append(byRule[u.Rule], u)
		}
	}
	for rule, unpaid := range byRule {
		slices.SortFunc(unpaid, func(a, b fleet.Unpaid) int { return cmp.Compare(b.Amount, a.Amount) })
		total, largest := int64(0), map[string]int64{}
		for i, u := range unpaid {
			if total += u.Amount; i < keysListed {
				largest[hex.EncodeToString(u.Key)] = u.Amount
			}
		}
		n.options.Log.Error("unpaid usage lost", "rule", rule, "amount", total, "keys", len(unpaid), "largest", largest, "cause", cause)
	}
}
