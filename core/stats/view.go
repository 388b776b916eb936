package stats

import "time"

// View is the fleet's statistics, the body of GET /v1/admin/stats. No list is null.
type View struct {
	At time.Time `json:"at"`
	// Partial is set if the store could not be read. The view then holds only what
	// this instance knows, and the text says why.
	Partial string `json:"partial,omitempty"`
	Store   string `json:"store"` // its kind: memory, redis, cosmos…
	// With several regions: their names, and the one that the view is limited to.
	Regions []string `json:"regions,omitempty"`
	Region  string   `json:"region,omitempty"`

	Live    Axis `json:"live"`    // the last two minutes, up to where instances have reported
	History Axis `json:"history"` // the last day; its last step is still filling

	All   Traffic       `json:"all"`   // each request once, however many rules it matched
	Rules []RuleTraffic `json:"rules"` // the rules in force, in their order, less idle ones after the first 100

	// The keys that were seen and refused most since KeysSince, highest first.
	KeysSince   time.Time  `json:"keys_since"`
	HotKeys     []KeyCount `json:"hot_keys"`
	RefusedKeys []KeyCount `json:"refused_keys"`

	Instances []Instance `json:"instances"` // those that still report, oldest first
}

// Axis gives the times of a curve: point i counts the step that begins at Start + i × StepSeconds.
type Axis struct {
	Start       time.Time `json:"start"`
	StepSeconds int64     `json:"step_seconds"`
	Points      int       `json:"points"`
}

// Traffic is what was decided.
type Traffic struct {
	Totals  Counts `json:"totals"` // of the last day
	Live    Curves `json:"live"`
	History Curves `json:"history"`
	Waiting int    `json:"waiting"` // requests held in a queue now
}

// RuleTraffic is one rule's part. A request counts as allowed by each rule that it
// passed, and as refused by the one rule that its answer names.
type RuleTraffic struct {
	Rule string `json:"rule"`
	Traffic
	// Rate is where an adaptive rule's rate stands, per second.
	Rate *float64 `json:"rate,omitempty"`
}

// Counts are numbers of decisions. Allowed and Refused add up to all of them.
type Counts struct {
	Allowed     int64 `json:"allowed"`
	Refused     int64 `json:"refused"`
	WouldRefuse int64 `json:"would_refuse"` // by a shadow rule
	Exempt      int64 `json:"exempt"`       // of Allowed
	Unmatched   int64 `json:"unmatched"`    // of Allowed: no rule applied
	Queued      int64 `json:"queued"`       // of Allowed: after a wait, or with a delay
	Degraded    int64 `json:"degraded"`     // answered without the store
}

// Curves hold a count for each point of an Axis. One that is all zeros is empty.
type Curves struct {
	Allowed     []int64 `json:"allowed"`
	Refused     []int64 `json:"refused"`
	WouldRefuse []int64 `json:"would_refuse"`
}

// KeyCount is the traffic of one counter. Past some hundreds of checks a second on
// an instance, it is estimated from a sample.
type KeyCount struct {
	Rule     string    `json:"rule"`
	Key      []KeyPart `json:"key"` // empty for a rule with one counter
	Requests int64     `json:"requests"`
	Refused  int64     `json:"refused"` // for a shadow rule, those that it would have
}

// KeyPart is one attribute of a key.
type KeyPart struct {
	Name  string `json:"name"`
	Value string `json:"value"` // empty if the request lacked it
	// Masked says that Value is a secret's fingerprint or was cut short, so that it
	// cannot be used to look the key up or reset it.
	Masked bool `json:"masked,omitempty"`
}

// Instance is one process, as it last reported.
type Instance struct {
	ID          string    `json:"id"`
	Host        string    `json:"host"`
	Region      string    `json:"region,omitempty"`
	Version     string    `json:"version"`
	RuleVersion int64     `json:"rule_version"`
	Started     time.Time `json:"started"`
	Seen        time.Time `json:"seen"`
	Self        bool      `json:"self,omitempty"` // it answered this call
	// Breaker is "closed", or "open" while the instance does without the store.
	Breaker string `json:"breaker"`
	// StoreLatency is left out if the instance has not called a shared store lately.
	StoreLatency *Latency `json:"store_latency,omitempty"`
}

// Latency describes an instance's calls to the store in the last minute or two.
type Latency struct {
	Calls int64   `json:"calls"`
	P50   float64 `json:"p50_ms"`
	P99   float64 `json:"p99_ms"`
}

// Refusals is the body of GET /v1/admin/refusals.
type Refusals struct {
	Partial string `json:"partial,omitempty"` // as in View
	// Refusals are the latest of each instance, newest first: 200 at most. The log accounts for all.
	Refusals []Refusal `json:"refusals"`
}

// Refusal is one refused request, which stands for Count of the same key and reason.
type Refusal struct {
	Time        time.Time `json:"time"`
	Count       int64     `json:"count"`
	Rule        string    `json:"rule"`
	Reason      string    `json:"reason"`
	Key         []KeyPart `json:"key"`
	Address     string    `json:"address"`         // the ip attribute, or empty
	Limit       string    `json:"limit,omitempty"` // a block has none, and no tier
	Tier        string    `json:"tier,omitempty"`
	Cost        int64     `json:"cost,omitempty"` // unless it is 1
	RuleVersion int64     `json:"rule_version"`
	Checksum    int64     `json:"rules_checksum,omitempty"`
	Degraded    bool      `json:"degraded,omitempty"`
	TraceID     string    `json:"trace_id,omitempty"`
	RequestID   string    `json:"request_id,omitempty"`
	Instance    string    `json:"instance"`
	Region      string    `json:"region,omitempty"`
}
