package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/release"
)

var (
	// limitFields mean something only in a rule whose action is limit.
	limitFields = []string{
		"key", "algorithm", "rate", "burst", "limit", "hold", "timezone", "anchor_day", "start", "overrides", "unit", "cost", "renamed_from",
		"queue", "reserve", "adaptive", "ban", "lease", "refund_on", "charge_on", "reset_on", "on_store_failure", "fallback_factor", "usage",
		"fair", "scope", "counts_as",
	}
	ruleFields = slices.Concat([]string{"name", "match", "unless", "action", "mode", "response", "hidden"}, limitFields, []string{"descriptor", "replaces"})

	// onlyFor lists the fields that not every algorithm has a use for.
	onlyFor = []struct {
		fields     []string
		algorithms []Algorithm
	}{
		{[]string{"burst", "lease"}, []Algorithm{TokenBucket}},
		{[]string{"queue"}, []Algorithm{TokenBucket, LeakyBucket, Concurrency}},
		{[]string{"timezone", "anchor_day", "start", "usage", "counts_as"}, []Algorithm{FixedWindow}},
		{[]string{"fair"}, []Algorithm{TokenBucket, Concurrency}},
		{[]string{"limit", "hold"}, []Algorithm{Concurrency}},
		{[]string{"reserve"}, []Algorithm{TokenBucket, FixedWindow, SlidingWindow, SlidingLog, Concurrency}},
		{[]string{"rate", "adaptive", "ban", "refund_on", "charge_on", "reset_on"}, []Algorithm{TokenBucket, LeakyBucket, FixedWindow, SlidingWindow, SlidingLog}},
	}
)

// draft is a rule while it is being read.
type draft struct {
	*Rule
	fields object
}

func (c *compiler) readRule(r *Rule, node *Node) {
	o := c.object(&Field{Name: "a rule", Line: node.Line, Value: node}, ruleFields...)
	if o == nil {
		return
	}
	const nameMend = "give it a name of up to 128 of a-z, 0-9, dot, dash and underscore"
	if f := o["name"]; f == nil {
		c.fault(node.Line, "the rule has no name", nameMend)
	} else if r.Name == "" && c.has(f, Scalar, nameMend) {
		c.wrong(f, "is not allowed", nameMend)
	}
	r.Line, r.params = node.Line, map[slot]int{}
	d := &draft{Rule: r, fields: o}
	r.Action = choice(c, o["action"], Limit, Block, Exempt)
	r.Mode = choice(c, o["mode"], Enforce, Shadow, Meter, Off)
	c.descriptor(d)
	r.match = c.conditions(d, o["match"], true)
	c.coverHead(&r.match)
	r.unless = c.unless(d)
	for _, name := range []string{"cost", "charge_on", "hidden"} {
		if o[name] != nil {
			c.set.uses(name, release.Second)
		}
	}
	switch r.Action {
	case Limit:
		c.limit(d)
	case Exempt:
		c.forbid(o, "means nothing in a rule that never refuses", "remove it", "response", "hidden")
		fallthrough
	case Block:
		c.checkMeter(d)
		c.forbid(o, fmt.Sprintf("means nothing with action: %s, which counts nothing", r.Action), "remove it, or remove action", limitFields...)
	}
	r.Response, r.Hidden = c.response(o["response"]), choice(c, o["hidden"], "false", "true") == "true"
	if len(c.faults) == 0 {
		c.checkRule(d)
	}
}

func (c *compiler) limit(d *draft) {
	o := d.fields
	c.key(d)
	c.renamedFrom(d)
	c.countsAs(d)
	cost, _ := c.count(o["cost"], 1, meter.MaxCount)
	d.Cost = max(cost, 1)
	d.Unit, _ = read(c, o["unit"], "name an entry of a check's costs, such as tokens", parseUnit)
	d.Algorithm = choice(c, o["algorithm"], TokenBucket, LeakyBucket, FixedWindow, SlidingWindow, SlidingLog, Concurrency)
	d.namesAlgorithm = o["algorithm"] != nil
	c.forbidUnused(o, d.Algorithm)
	c.checkMeter(d)

	d.Hold = c.hold(d)
	if d.Queue = c.queue(o["queue"]); d.QueuesForSlots() {
		c.set.uses("queue on concurrency", release.Second)
	}
	d.Reserve = c.positive(o["reserve"], 1, "write a share above 0% and up to 100%, such as 20%")
	d.RefundOn, d.ResetOn = c.statuses(o["refund_on"]), c.statuses(o["reset_on"])
	d.ChargeOn = c.chargeOn(o)
	d.Lease = c.lease(d)
	c.fair(d)
	d.Base = c.tier(d, o, d.Line, 0)
	d.calendar = c.calendar(d)
	d.Overrides = c.overrides(d)
	d.Adaptive = c.adaptive(d)
	d.Ban = c.ban(d)
	d.Usage = c.usage(d)
	d.Fallback, d.Regions = c.fallback(d), c.regions(d)
	if len(c.faults) == 0 {
		d.finish()
	}
}

func parseUnit(text string) (string, error) {
	_, err := parseAttributeName(text)
	return text, err
}

// forbidUnused refuses the fields that the algorithm has no use for.
func (c *compiler) forbidUnused(o object, algorithm Algorithm) {
	for _, only := range onlyFor {
		given := slices.ContainsFunc(only.fields, func(name string) bool { return o[name] != nil })
		if given && algorithm != "" && !slices.Contains(only.algorithms, algorithm) {
			names := strings.ReplaceAll(strings.Trim(fmt.Sprint(only.algorithms), "[]"), " ", " or ")
			c.forbid(o, "means nothing to "+string(algorithm), "remove it, or use algorithm: "+names, only.fields...)
		}
	}
}

// finish works out what follows from a valid rule's fields.
func (r *Rule) finish() {
	r.Base.finish(r, "")
	r.slowest, r.fastest = r.Base, r.Base
	for _, o := range r.Overrides {
		r.finishOverride(o)
	}
}

func (r *Rule) finishOverride(o *Override) {
	o.Tier.finish(r, o.scope)
	o.generous = o.Tier.Size > r.Base.Size || o.Tier.Rate.exceeds(r.Base.Rate)
	if o.Tier.Rate.exceeds(r.fastest.Rate) {
		r.fastest = o.Tier
	} else if r.slowest.Rate.exceeds(o.Tier.Rate) {
		r.slowest = o.Tier
	}
}
