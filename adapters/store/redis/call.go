package redis

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/weir-limiter/weir/adapters/store/internal/receipted"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

var (
	//go:embed start.lua
	scriptStart string
	//go:embed bucket.lua
	bucketKernel string
	//go:embed plain.lua
	plainCall string
	//go:embed kernels.lua
	arithmetic string
	//go:embed queue.lua
	queueKernel string
	//go:embed billing.lua
	billingKernel string
	//go:embed fair.lua
	fairKernel string
	//go:embed call.lua
	callLoop string

	chargeScript = newScript(scriptStart + bucketKernel + plainCall + arithmetic + queueKernel + strings.NewReplacer(
		"-- billing.lua goes here.", billingKernel, "-- fair.lua goes here.", fairKernel, "-- shares.lua goes here.", sharesKernel).Replace(callLoop))
)

// call is one run of the script: the groups of one partition, or of one node of a cluster,
// with each key and each distinct charge sent once.
type call struct {
	request
	tag          byte // of its receipt
	spread       bool // over several hash tags
	plain        bool // plain.lua may run it
	wantsReceipt bool
	receipt      *receipt
	mayBeFull    bool // the script is to look whether the server is full, and then create no counter
	full         bool // and so it was

	groups  []*store.Group
	keys    map[store.Key]int // to its place in names
	names   []byte            // the keys as Redis knows them, keySize each
	specs   []meter.Charge
	later   map[meter.Charge]int // the places in specs past the first few
	packed  []byte
	steps   []byte
	places  []int // of each charge's key, in order
	states  []meter.State
	exact   []int64 // each state's ExactUntil
	pointed []*meter.State

	demands       []demand // of each key, while the call is plain
	packedDemands []byte

	texts []string
}

var calls = sync.Pool{New: func() any {
	return &call{keys: map[store.Key]int{}, later: map[meter.Charge]int{}}
}}

func newCall(tag byte, routed bool) *call {
	c := calls.Get().(*call)
	if c.tag, c.spread, c.plain = tag, false, true; routed {
		c.place(store.Key{tag}) // the routingKey
		c.demands = append(c.demands, demand{})
	}
	return c
}

func (c *call) recycle() {
	c.request, c.wantsReceipt, c.mayBeFull, c.full = request{args: c.args}, false, false, false
	clear(c.groups)
	clear(c.keys)
	clear(c.specs)
	clear(c.later)
	c.specs, c.demands = c.specs[:0], c.demands[:0]
	clear(c.states)
	c.groups, c.names, c.packed, c.steps, c.places = c.groups[:0], c.names[:0], c.packed[:0], c.steps[:0], c.places[:0]
	calls.Put(c)
}

// The flags of a step.
const (
	last       = 1
	lastOfPeek = 2
)

func (c *call) add(g *store.Group) {
	c.groups = append(c.groups, g)
	for i := range g.Charges {
		charge := &g.Charges[i]
		place, spec := c.place(charge.Key), c.spec(&charge.Charge)
		c.plain = c.plain && c.demand(place, spec, g.Peek)
		c.wantsReceipt = c.wantsReceipt || !g.Peek && receipted.Wanted(charge)
		if c.places = append(c.places, place); charge.Fair {
			c.steps = append(binary.LittleEndian.AppendUint16(c.steps, uint16(c.place(charge.Mark)+1)), 0, 0, 0)
		}
		c.steps = binary.LittleEndian.AppendUint16(c.steps, uint16(place+1))
		c.steps = append(binary.LittleEndian.AppendUint16(c.steps, uint16(spec+1)), 0)
	}
	if c.steps[len(c.steps)-1] = last; g.Peek {
		c.steps[len(c.steps)-1] = lastOfPeek
	}
}

// spec returns the charge's place in specs. Most calls have a few, and a search of those beats a map.
func (c *call) spec(charge *meter.Charge) int {
	const few = 8
	for i := range min(len(c.specs), few) {
		if c.specs[i].Limit == charge.Limit && c.specs[i] == *charge {
			return i
		}
	}
	if len(c.specs) >= few {
		if i, seen := c.later[*charge]; seen {
			return i
		}
		c.later[*charge] = len(c.specs)
	}
	c.specs, c.packed = append(c.specs, *charge), appendSpec(c.packed, charge)
	c.plain = c.plain && isPlain(charge)
	return len(c.specs) - 1
}

func (c *call) place(key store.Key) int {
	place, seen := c.keys[key]
	if !seen {
		place = len(c.keys)
		c.keys[key], c.names = place, appendName(c.names, key)
	}
	return place
}

// moment is a call's time. The zero value leaves it to the script.
type moment struct {
	now  int64
	fake bool
}

// prepare fills in the request. See start.lua for its arguments.
func (c *call) prepare(when moment) {
	args := c.args[:0]
	args = append(args, nil, nil, 0)
	optional, given := [...]any{"", "", "", "", "", ""}, 1
	if c.plain && !c.mayBeFull {
		optional[0] = c.packDemands()
	}
	if c.receipt != nil {
		optional[1], given = &c.receipt.number, 2
	}
	if c.spread {
		names := c.names
		if c.receipt != nil {
			names = append(names, c.receipt.key.(string)...)
		}
		optional[2], given = names, 3
	} else {
		args = c.appendKeys(args)
		args[2] = len(args) - 3
	}
	if when != (moment{}) {
		optional[3], given = when.now, 4
	}
	if when.fake {
		optional[4], given = 3600, 5
	}
	if c.mayBeFull {
		optional[5], given = c.roomNeeds(), 6
	}
	args = append(append(args, c.packed, c.steps), optional[:given]...)
	c.request = request{script: chargeScript, args: args}
}

func (c *call) appendKeys(args []any) []any {
	names := string(c.names)
	c.texts = c.texts[:0]
	for at := 0; at < len(names); at += keySize {
		c.texts = append(c.texts, names[at:at+keySize])
	}
	for i := range c.texts {
		args = append(args, &c.texts[i]) // a pointer needs no allocation
	}
	if c.receipt != nil {
		args = append(args, c.receipt.key)
	}
	return args
}

// roomNeeds has a byte for each charge: 1 if a full server refuses it on a new key.
func (c *call) roomNeeds() (needs []byte) {
	for _, g := range c.groups {
		for i := range g.Charges {
			if g.Charges[i].Fair {
				needs = append(needs, 0) // for its mark, of which a counter has only so many
			}
			if needs = append(needs, 0); needsRoom(&g.Charges[i]) {
				needs[len(needs)-1] = 1
			}
		}
	}
	return needs
}

// needsRoom is false for the fleet's own few counters, and for a charge that leaves a new counter whole.
// It is false for a ticket's marker too, or each instance could settle the ticket; old markers expire as new ones come.
func needsRoom(c *store.Charge) bool {
	return c.Rule != "" && c.Rule != store.Tickets && (c.Cost > 0 || c.Opens) && c.Op != meter.Give && c.Op != meter.Reset && c.Op != meter.Release
}

// replay derives the results by running the groups on the states that the script started from.
func (c *call) replay() error {
	if c.full = c.mayBeFull && len(c.reply) == len(c.keys)+2; !c.full && len(c.reply) != len(c.keys)+1 {
		return fmt.Errorf("redis: the script returned %d values for %d keys", len(c.reply), len(c.keys))
	}
	now, _ := c.reply[len(c.keys)].(int64)
	c.states, c.exact = c.states[:0], c.exact[:0]
	for _, value := range c.reply[:len(c.keys)] {
		stored, _ := value.(string)
		state, err := meter.Decode(unsafe.Slice(unsafe.StringData(stored), len(stored)))
		if err != nil {
			return err
		}
		c.exact = append(c.exact, foldUnread(&state))
		c.states = append(c.states, state)
	}
	c.pointed = c.pointed[:0]
	for _, place := range c.places {
		c.pointed = append(c.pointed, &c.states[place])
	}
	states, places := c.pointed, c.places
	for _, g := range c.groups {
		if c.full && c.lacksRoom(g, places) {
			g.Peek = true // as the script ran it
			g.RunFair(states, g.Marks(c.state), now)
			if g.Peek = false; g.Admitted {
				g.Fail(store.ErrFull)
			}
		} else {
			g.RunFair(states, g.Marks(c.state), now)
		}
		states, places = states[len(g.Charges):], places[len(g.Charges):]
	}
	places = c.places
	for _, g := range c.groups {
		for i := range g.Charges {
			if g.Err == nil {
				g.Charges[i].State, g.Charges[i].ExactUntil = c.states[places[i]], c.exact[places[i]]
				if g.Charges[i].Fair {
					g.Charges[i].MarkState = new(*c.state(g.Charges[i].Mark))
				}
			}
		}
		places = places[len(g.Charges):]
	}
	return nil
}

func (c *call) state(key store.Key) *meter.State { return &c.states[c.keys[key]] }

// lacksRoom reports whether the group, if admitted, would create a counter that a full server refuses.
func (c *call) lacksRoom(g *store.Group, places []int) bool {
	for i := range g.Charges {
		if !g.Peek && c.reply[places[i]] == nil && needsRoom(&g.Charges[i]) {
			return true
		}
	}
	return false
}

// foldUnread mends a long log of which the script read only the front and the last entry:
// that entry takes on the amounts of those between. It returns its expiry, or 0 for a whole state.
func foldUnread(state *meter.State) (exactUntil int64) {
	unread := state.Sum
	for _, e := range state.Entries {
		unread -= e.Amount
	}
	if unread <= 0 || len(state.Entries) == 0 {
		return 0
	}
	last := &state.Entries[len(state.Entries)-1]
	last.Amount += unread
	return last.Expiry
}
