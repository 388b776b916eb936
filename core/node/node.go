// Package node wires one running instance of Weir: the engine, its rules, its place in a
// fleet and its upkeep. The three programs and the embedded client all stand on it.
package node

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/adaptive"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/blocks"
	"github.com/weir-limiter/weir/core/documents"
	"github.com/weir-limiter/weir/core/fleet"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/loss"
	"github.com/weir-limiter/weir/core/regions"
	"github.com/weir-limiter/weir/core/regions/replica"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/core/upkeep"
	"github.com/weir-limiter/weir/core/usage"
	"github.com/weir-limiter/weir/core/warnings"
)

// Options configure a Node.
type Options struct {
	// Store is a store.Backend, which makes the node one of a fleet, or a store in this
	// process, which needs Documents beside it. Stop closes it if it can be closed.
	Store     store.Store
	Documents store.Documents
	Fleet     fleet.Options // its Namespace counts for any Store
	Disk      Disk          // optional, and only for a fleet
	// Regions, with the name of this node's own, stand in place of Store and Disk.
	Regions []Region
	Region  string

	// Rules is the text of RuleFile if that is set. Otherwise the store owns the rules,
	// and these are in force until a set is saved.
	Rules    []byte
	RuleFile string
	// BuiltIn says that nobody chose Rules, so they never stand in for saved ones that cannot be read.
	BuiltIn bool
	Compile func(text []byte) (*rules.Set, error)
	Merge   func(onto, before, after, rule string) (string, error) // see rulebook.Options

	TicketKeys []string                // sign tickets; without any, a secret is kept in the store
	Observe    func(*limiter.Decision) // optional; see limiter.Options
	Log        *slog.Logger
	AuditLog   *slog.Logger // if it is not Log
}

// Node is an engine with all that it needs to run.
type Node struct {
	*limiter.Engine
	Book      *rulebook.Book
	Blocks    *blocks.List
	Accounts  *accounts.Directory
	Pacer     *adaptive.Pacer
	Documents documents.Client
	Copies    documents.Copies
	Records   *documents.Records // nil if the store has none
	Usage     *usage.Keeper
	Warnings  *warnings.Watch
	Loss      *loss.Watch
	Audit     *audit.Trail
	Regions   *regions.Watch   // nil with one store
	Replica   *replica.Replica // likewise
	Crossings regions.Crossings

	options     Options
	secret      *limiter.StoredSecret // nil with TicketKeys
	secretTopic *replica.Topic
	tasks       []upkeep.Task
	schedule    *upkeep.Schedule
	bans        *banLog
	halted      atomic.Bool
	membership
	start
}

// New does not call the store. Call Start before the first check.
func New(o Options) (*Node, error) {
	if len(o.Regions) > 0 {
		if err := o.useOwnRegion(); err != nil {
			return nil, err
		}
	}
	n := &Node{options: o, bans: newBanLog(), Documents: documents.Client{Store: o.Documents, Timeout: time.Second}}
	engine := limiter.Options{
		Store: o.Store, Namespace: o.Fleet.Namespace, Rules: n.rules, Secrets: limiter.Keys(o.TicketKeys...),
		CatchUp: n.catchUp, Upgrading: n.Upgrading, Observe: n.observe, Bill: n.bill, MaxUnbilled: n.maxDebts(),
	}
	if backend, shared := o.Store.(store.Backend); shared {
		n.join(backend)
		if engine.Store = n.own.Fleet; n.split != nil {
			engine.Store = n.split
		}
	}
	if n.traits.Metered {
		engine.SlotPoll = 200 * time.Millisecond
	}
	if n.Regions != nil {
		n.openReplica()
	}
	n.Audit = audit.New(n.Documents, n.Replica, cmp.Or(o.AuditLog, o.Log))
	n.tasks = append(n.tasks, n.Audit.Task())
	n.openRecords()
	if len(o.TicketKeys) == 0 {
		if n.secret = limiter.NewStoredSecret(n.Documents); n.secretTopic != nil {
			n.secret.Gather = n.secretTopic.Pull
		}
		engine.Secrets, n.tasks = n.secret, append(n.tasks, upkeep.Task{Every: time.Second, Run: n.secret.Sync})
	}
	if err := n.openRules(); err != nil {
		return nil, err
	}
	n.Pacer = adaptive.New(adaptive.Options{Documents: n.LocalDocuments(), Rules: n.rules, Instances: n.Instances, OnStep: n.logStep})
	engine.Pacer, n.tasks = n.Pacer, append(n.tasks, n.Pacer.Task())
	engine.Accounts, engine.Reported = n.Accounts, n.Warnings.Report
	n.Engine = limiter.New(engine)
	n.openUsage()
	return n, nil
}

// Stop refuses the requests that are held, ends the upkeep and lets go of the store.
// lastWords, if set, runs while the store can still be reached.
func (n *Node) Stop(lastWords func()) error {
	n.StopHolding()
	if n.schedule.Stop(); lastWords != nil {
		lastWords()
	}
	if n.own != nil {
		n.leave()
	} else {
		n.leaveUsage()
		n.logUnbilled(n.TakeUnbilled(), limiter.ErrAccountUnknown)
	}
	var err error
	if closer, ok := n.options.Store.(io.Closer); ok {
		err = closer.Close()
	}
	for _, l := range n.links {
		if l != n.own {
			err = errors.Join(err, l.Backend.Close())
		}
	}
	return err
}

// catchUp runs before each call, since a process that was frozen has missed its timers.
func (n *Node) catchUp(now int64) (waited bool) {
	n.schedule.Poke(now)
	if n.awaitStart() { // which has read all there is, or has waited long enough
		return true
	}
	waited = n.Regions != nil && n.Regions.CatchUp(now)
	return n.catchUpWithEdits(now) || waited
}

// catchUpWithEdits waits for the rules, the blocks and the changes to accounts, but never for a second timeout.
func (n *Node) catchUpWithEdits(now int64) (waited bool) {
	late := func() bool { return waited && store.Now()-now >= n.Documents.Timeout.Microseconds() }
	waited = n.Book.CatchUp(now)
	waited = !late() && n.Blocks.CatchUp(now) || waited
	return !late() && n.Accounts.CatchUp(now) || waited
}

func (n *Node) observe(d *limiter.Decision) {
	n.logBans(d)
	n.Warnings.Check(d)
	if n.Pacer.Observe(d); n.options.Observe != nil {
		n.options.Observe(d)
	}
}

func (n *Node) logStep(step adaptive.Step) {
	log := n.options.Log.With("rule", step.Rule, "from", step.From, "to", step.To, "reason", step.Reason)
	if step.Alone != nil {
		log.Warn("adaptive rate changed on this instance alone", "cause", step.Alone)
	} else {
		log.Info("adaptive rate changed")
	}
}
