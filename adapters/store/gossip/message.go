package gossip

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-msgpack/v2/codec"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// A message is this byte, then MessagePack with each struct as an array. A reader skips
// fields past those that it knows, so releases can mix while fields are only added at the ends.
// Any other change to them, or to meter.Limit's, needs a new number.
const format = 1

// The most that each part takes on the wire. A datagram must fit an Ethernet frame.
const (
	datagramRoom = 1110 // after the header and the encryption
	changeSize   = 54
	limitSize    = 98 // and its rule's name
	positionSize = 28
)

var encoding = func() *codec.MsgpackHandle {
	h := &codec.MsgpackHandle{WriteExt: true}
	h.StructToArray = true
	return h
}()

// message is all that one node tells another.
type message struct {
	From, To uint64
	Addr     string // of the sender
	Number   uint64 // rises with each message, so a late or replayed one shows no life
	Since    int64  // when the sender's history begins
	Idle     bool   // the sender decides nothing: it is starting, catching up or stopping
	Deaf     bool   // the sender has not heard the receiver lately
	Hurry    bool   // a check waits for the answer
	Want     uint64 // names a request for a snapshot

	// Places in a journal count from 1.
	Heard   uint64 // how far the sender has applied the receiver's journal
	Head    uint64 // the end of the sender's own
	Gone    uint64 // the sender will not send its journal up to here again
	After   uint64 // Changes follow this place
	Limits  []meter.Limit
	Changes []change

	Snapshot *snapshot

	// The first release sends none of the rest.
	Now    int64      // the sender's clock
	Rules  []string   // one for each of Limits
	Behind bool       // the sender waits for a heartbeat
	Known  []position // in a heartbeat or a snapshot
	Ask    *position  // for what follows it
	Origin uint64     // in the answer to that: whose journal Gone, After and Changes are of
}

// change is a journal entry on the wire, or a counter of a snapshot.
type change struct {
	Key    store.Key
	Limit  int // in the message's Limits; -1 for a mark
	Op     meter.Op
	Marker bool // the rule is store.Tickets
	Cost   int64
	Entry  int64
	Age    int64  // its stamp is this long before the message's Now
	State  []byte // only in a snapshot

	Ceiling int64
}

// snapshot describes a message whose Changes are one part of the sender's counters.
type snapshot struct {
	Request     uint64
	Part, Parts int
	Heard       map[uint64]uint64 // how much of each node's journal the counters include

	Final   map[uint64]uint64 // and how much of that is not in History
	History []pastChange
}

// pastChange is a step of the sender's history. Its State is the undo.
type pastChange struct {
	Change        change
	Origin, Place uint64
}

// position says how much of a node's journal the sender has.
type position struct {
	Origin, Heard uint64
	Age           int64 // since the origin was last known to run
}

// fromFirstRelease reports whether the sender keeps no history, and so stamps no changes.
func (m *message) fromFirstRelease() bool { return m.Now == 0 }

// isHeartbeat reports whether Known lists all that the sender would tell.
func (m *message) isHeartbeat() bool {
	return len(m.Changes) == 0 && m.Ask == nil && m.Origin == 0 || m.fromFirstRelease()
}

// find returns the place of an entry's rule and limit in the message, or -1.
func (m *message) find(e *entry) int {
	for i := range m.Limits {
		if e.limit != nil && m.Limits[i] == *e.limit && m.Rules[i] == e.rule {
			return i
		}
	}
	return -1
}

func (m *message) hasRoom(e *entry) bool {
	size := (len(m.Changes) + 1) * changeSize
	for _, rule := range m.Rules {
		size += limitSize + len(rule)
	}
	if m.find(e) < 0 {
		size += limitSize + len(e.rule)
	}
	return size <= datagramRoom
}

// change returns an entry's form in the message, to which it adds the limit if need be.
func (m *message) change(e *entry) change {
	place := m.find(e)
	if place < 0 && e.limit != nil {
		place, m.Limits, m.Rules = len(m.Limits), append(m.Limits, *e.limit), append(m.Rules, e.rule)
	}
	return change{
		Key: e.key, Limit: place, Op: e.op, Marker: e.rule == store.Tickets,
		Cost: e.cost, Entry: e.entry, Age: m.Now - e.stamp, Ceiling: e.ceiling,
	}
}

// entry is the reverse of change, but for the origin and the place.
func (m *message) entry(c *change, now int64) *entry {
	e := &entry{key: c.Key, op: c.Op, cost: c.Cost, entry: c.Entry, ceiling: c.Ceiling, stamp: cmp.Or(m.Now, now) - c.Age}
	if e.at = min(e.stamp, now); c.Limit >= 0 {
		e.limit = &m.Limits[c.Limit]
	}
	if c.Marker {
		e.rule = store.Tickets
	} else if c.Limit >= 0 && c.Limit < len(m.Rules) {
		e.rule = m.Rules[c.Limit]
	}
	return e
}

func (m *message) encode() []byte {
	var body []byte
	codec.NewEncoderBytes(&body, encoding).MustEncode(m)
	return append([]byte{format}, body...)
}

func decode(data []byte) (*message, error) {
	if len(data) == 0 || data[0] != format {
		return nil, fmt.Errorf("a peer's message is not in format %d: run the same release on every node", format)
	}
	m := &message{}
	if err := codec.NewDecoderBytes(data[1:], encoding).Decode(m); err != nil {
		return nil, fmt.Errorf("a peer's message is unreadable: %w", err)
	}
	unknown := func(c change) bool { return c.Limit >= len(m.Limits) || c.Limit < 0 && m.Snapshot != nil }
	if s := m.Snapshot; s != nil && (s.Part < 0 || s.Part >= s.Parts) {
		return nil, errors.New("a peer's message is an impossible part of a snapshot")
	}
	if slices.ContainsFunc(m.Changes, unknown) ||
		m.Snapshot != nil && slices.ContainsFunc(m.Snapshot.History, func(p pastChange) bool { return unknown(p.Change) }) ||
		slices.ContainsFunc(m.Limits, func(l meter.Limit) bool { return l.Kernel == meter.BucketKernel && l.Period <= 0 }) {
		return nil, errors.New("a peer's message names an impossible limit")
	}
	return m, nil
}
