// Package alerts tells people by webhook when the store degrades, recovers, turns slow, loses its data or
// fills up, when a region is lost or late, when a rule's refusals surge, and when callers are denied access. All of it runs in upkeep tasks.
// It also carries usage thresholds, which package usage keeps until they have arrived.
package alerts

import (
	"time"

	"github.com/weir-limiter/weir/core/usage"
)

// Event is what happened.
type Event string

// The events.
const (
	StoreDegraded   Event = "store_degraded"
	StoreRecovered  Event = "store_recovered"
	StoreSlow       Event = "store_slow"
	StoreFull       Event = "store_full"
	StoreLostData   Event = "store_lost_data"
	RegionDown      Event = "region_down"
	RegionRecovered Event = "region_recovered"
	RegionLagging   Event = "region_lagging"
	RegionsDiffer   Event = "regions_differ"
	AccessDenied    Event = "access_denied"
	RefusalsSurge   Event = "refusals_surge"
	UsageThreshold  Event = "usage_threshold"
)

var titles = map[Event]string{
	StoreDegraded: "the store is down", StoreRecovered: "the store is back",
	StoreSlow: "the store is slow", RefusalsSurge: "refusals are surging",
	StoreLostData: "the store has lost its data",
	RegionDown:    "a region is out of reach", RegionRecovered: "a region is back",
	RegionLagging: "a region's edits are late", RegionsDiffer: "instances list different regions",
	StoreFull: "the store is full", AccessDenied: "calls are denied access", UsageThreshold: "a key has reached a usage threshold",
}

// Alert is the body of a generic webhook. Title never holds a caller's text, but Text may.
type Alert struct {
	Event     Event     `json:"event"`
	Title     string    `json:"title"`
	Text      string    `json:"text"`
	Rule      string    `json:"rule,omitempty"`
	Namespace string    `json:"namespace"`
	Instance  string    `json:"instance"`
	Time      time.Time `json:"time"`

	// Of a UsageThreshold, which may come more than once under the same ID.
	ID      string     `json:"id,omitempty"`
	Percent float64    `json:"percent,omitempty"`
	Usage   *usage.Row `json:"usage,omitempty"`
}
