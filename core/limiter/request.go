package limiter

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

// Request describes a request that wants to go. The zero value costs 1.
type Request struct {
	Attributes []rules.Attribute
	Costs
	Priority Priority
	MaxWait  *time.Duration // shortens the rules' max_wait
	Defer    bool           // do not hold a queued request: tell it its Delay
	Peek     bool           // answer without spending
	Record   bool           // charge work that is already done: nothing refuses it
	Ticket   bool           // return a ticket even if no rule needs one

	// ID and Traceparent are the caller's request id and W3C trace context, for observers.
	ID, Traceparent string

	// Deadline, if set, ends a hold even before its turn. MaxWait bounds only the turn that is
	// booked, and the time taken to reach the store comes on top of that.
	Deadline time.Time

	// Views, if set, replace Attributes for a request in which a name has several values.
	Views [][]rules.Attribute
	// CostOf, if set, replaces Cost for a request that spends unlike amounts on its counters.
	CostOf func(*rules.Match) int64
	// Descriptors are what the rules that have one see of a request from Envoy.
	Descriptors []rules.Descriptor
	// OwnersOf, if set, gives a bit for each of the Descriptors that a counter belongs to. Their refunds are then given,
	// and their late amounts charged.
	OwnersOf func(*rules.Match) uint64

	// Of the engine's copy of a request that waits for a slot.
	waited   time.Duration
	calledBy []store.Key // the lines in which it has had its turn
}

// Costs is what a request spends. A negative amount counts as 0.
type Costs struct {
	Cost  *int64     // of rules with no unit; in a check, nil is 1
	Units []UnitCost // of rules with a unit; in a check, one left out is 0
}

// UnitCost is an amount of a named unit, such as tokens.
type UnitCost struct {
	Unit   string
	Amount int64
}

// of returns the amount given for a rule's unit, if there is one.
func (c *Costs) of(unit string) (amount int64, given bool) {
	if unit == "" && c.Cost != nil {
		amount, given = *c.Cost, true
	}
	for _, u := range c.Units {
		if unit != "" && strings.EqualFold(u.Unit, unit) {
			amount, given = u.Amount, true
		}
	}
	return min(max(amount, 0), meter.MaxSpent), given
}

// ofCheck is what a check spends. With no amount given, that is 1, or 0 if the rule has a unit.
func (c *Costs) ofCheck(unit string) int64 {
	if unit == "" && c.Cost == nil {
		return 1
	}
	amount, _ := c.of(unit)
	return amount
}

// Priority orders waiters, and opens a rule's reserve.
type Priority int8

// The priorities.
const (
	Low Priority = iota - 1
	Normal
	High
)

// ParsePriority reads low, normal or high, in any letter case. No text is normal.
func ParsePriority(text string) (Priority, error) {
	switch {
	case text == "" || strings.EqualFold(text, "normal"):
		return Normal, nil
	case strings.EqualFold(text, "low"):
		return Low, nil
	case strings.EqualFold(text, "high"):
		return High, nil
	}
	return Normal, fmt.Errorf("priority must be low, normal or high, not %.40q", text)
}
