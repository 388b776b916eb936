package durable

import (
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/weir-limiter/weir/core/counters"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// counterSet holds the latest record of each key.
type counterSet map[store.Key]counters.Record

func (set counterSet) add(r *counters.Record) { set[r.Key] = *r }

// merge adds to the table what another process did, while both ran, to the counters that
// both began with. base holds the batches that they began with.
func merge(table *counters.Table, base [][]byte, theirs counterSet, now int64) {
	began := counterSet{}
	for _, batch := range base {
		_ = readBatch(batch, func(r *counters.Record) { // a damaged one gave the table nothing either
			if _, changed := theirs[r.Key]; changed {
				began.add(r)
			}
		})
	}
	for key, their := range theirs {
		table.Restore(key, now, func(our counters.Record) counters.Record { return combine(our, began[key], their, now) })
	}
}

// combine returns ours + theirs − base.
func combine(ours, base, theirs counters.Record, now int64) counters.Record {
	switch {
	case sameCounter(&ours, &base):
		return theirs
	case sameCounter(&theirs, &base):
		return ours
	}
	sum, at := ours, max(ours.At, theirs.At)
	sum.Rule, sum.Fill, sum.At = theirs.Rule, max(ours.Fill, theirs.Fill), at
	sum.Spent = max(0, int64(math.Round(spentAt(&ours, at)+spentAt(&theirs, at)-spentAt(&base, at))))

	amounts := map[int64]int64{}
	for _, e := range slices.Concat(ours.Entries, theirs.Entries) {
		amounts[e.Expiry] += e.Amount
	}
	for _, e := range base.Entries {
		amounts[e.Expiry] -= e.Amount
	}
	sum.Ledger = meter.Ledger{Billing: meter.MergeBilling(ours.Billing, base.Billing, theirs.Billing, now)} // a queue loses its gaps, which either process may have filled
	for _, expiry := range slices.Sorted(maps.Keys(amounts)) {
		if amount := amounts[expiry]; amount > 0 {
			sum.Sum, sum.Entries = sum.Sum+amount, append(sum.Entries, meter.Entry{Expiry: expiry, Amount: amount})
		}
	}

	// A bucket is whole later by as long as their spending takes to refill.
	second := now / meter.Second
	later := max(0, int64(theirs.Expiry)-max(int64(base.Expiry), second))
	if sum.Expiry = max(ours.Expiry, theirs.Expiry); sum.Spent > 0 {
		sum.Expiry = max(sum.Expiry, uint32(min(max(int64(ours.Expiry), second)+later+1, math.MaxUint32)))
	}
	return sum
}

func sameCounter(a, b *counters.Record) bool {
	return a.Spent == b.Spent && a.At == b.At && slices.Equal(a.Entries, b.Entries) && reflect.DeepEqual(a.Billing, b.Billing)
}

// spentAt is what a bucket has spent at a later time. A record holds no rate, but says when all is refilled.
func spentAt(r *counters.Record, at int64) float64 {
	whole := int64(r.Expiry) * meter.Second
	if at >= whole {
		return 0
	}
	return float64(r.Spent) * float64(whole-at) / float64(whole-r.At)
}
