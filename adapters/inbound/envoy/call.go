package envoy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/rules"
)

// The limits of a call.
const (
	MaxDescriptors = rules.MaxViews
	MaxEntries     = 256 // in all descriptors together
)

var (
	errNoDescriptors = errors.New("a call needs at least one descriptor")
	errTooLarge      = fmt.Errorf("a call may have at most %d descriptors, with %d entries in all", MaxDescriptors, MaxEntries)
)

// call is a RateLimitRequest. Its strings share memory with the message.
type call struct {
	message     []byte
	domain      string
	descriptors []rules.Descriptor
	entries     int
}

func (c *call) parse() error {
	c.domain, c.descriptors, c.entries = "", c.descriptors[:0], 0
	hits := int64(1)
	err := eachField(c.message, func(f field) error {
		switch f.id {
		case 1: // domain
			c.domain = view(f.bytes)
		case 2: // descriptors
			return c.addDescriptor(f.bytes)
		case 3: // hits_addend
			hits = max(int64(uint32(f.number)), 1)
		}
		return nil
	})
	for i := range c.descriptors {
		d := &c.descriptors[i]
		if d.Domain = c.domain; !d.OwnHits {
			d.Hits = hits
		}
		if d.Refund > 0 { // so far it only marks a refund
			d.Hits, d.Refund = 0, d.Hits
		}
	}
	if err == nil && len(c.descriptors) == 0 {
		return errNoDescriptors
	}
	return err
}

func (c *call) addDescriptor(message []byte) error {
	n := len(c.descriptors)
	if n == MaxDescriptors {
		return errTooLarge
	}
	c.descriptors = slices.Grow(c.descriptors, 1)[:n+1]
	d := &c.descriptors[n]
	*d = rules.Descriptor{Keys: d.Keys[:0], Attributes: d.Attributes[:0]}
	return eachField(message, func(f field) (err error) {
		switch f.id {
		case 1: // entries
			if c.entries++; c.entries > MaxEntries {
				return errTooLarge
			}
			err = addEntry(d, f.bytes)
		case 2: // limit
			d.Limit, err = readLimit(f.bytes)
		case 3: // hits_addend
			var hits uint64
			hits, err = unwrap(f.bytes)
			d.Hits, d.OwnHits = int64(min(hits, uint64(meter.MaxSpent))), true
		case 4: // is_negative_hits
			d.Refund = int64(min(f.number, 1))
		}
		return err
	})
}

func addEntry(d *rules.Descriptor, message []byte) error {
	var key, value string
	err := eachField(message, func(f field) error {
		switch f.id {
		case 1:
			key = view(f.bytes)
		case 2:
			value = view(f.bytes)
		}
		return nil
	})
	d.Attributes = append(d.Attributes, rules.Attribute{Name: rules.EntryName(d.Keys, key), Value: value})
	d.Keys = append(d.Keys, key)
	return err
}

// readLimit gives no limit for a period that Weir cannot count. An error would make Envoy skip the rules too.
func readLimit(message []byte) (limit rules.Rate, err error) {
	var unit, multiplier uint64
	err = eachField(message, func(f field) (err error) {
		switch f.id {
		case 1: // requests_per_unit
			limit.Count = int64(uint32(f.number))
		case 2:
			unit = f.number
		case 3:
			multiplier, err = unwrap(f.bytes)
		}
		return err
	})
	if unit > 0 && unit < uint64(len(rules.EnvoyUnits)) && multiplier <= uint64(meter.MaxPeriod/rules.EnvoyUnits[unit].Microseconds()) {
		limit.Period = rules.EnvoyUnits[unit] * time.Duration(max(multiplier, 1))
	}
	return limit, err
}

// unwrap reads a number that is wrapped in a message, so that it can be 0.
func unwrap(message []byte) (number uint64, err error) {
	err = eachField(message, func(f field) error {
		if f.id == 1 {
			number = f.number
		}
		return nil
	})
	return number, err
}

func has(d *rules.Descriptor, name string) bool { return find(d.Attributes, name) != nil }

func find(attributes []rules.Attribute, name string) *rules.Attribute {
	for i := range attributes {
		if a := &attributes[i]; len(a.Name) == len(name) && strings.EqualFold(a.Name, name) {
			return a
		}
	}
	return nil
}

// view returns the bytes as a string that is good only while they are unchanged.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
