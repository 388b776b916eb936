package rules

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/release"
	"github.com/weir-limiter/weir/core/store"
)

const (
	defaultHold       = time.Minute
	defaultQueueSize  = 1000
	maxQueueSize      = 100_000
	maxQueueWait      = time.Hour
	maxFallbackFactor = 1000
	maxResponseText   = 16 << 10
)

// The range of adaptive.warm_up. The rate moves once a second.
const (
	minWarmUp = 2 * time.Second
	MaxWarmUp = time.Hour
)

var statusSyntax = regexp.MustCompile(`^[1-5](\d\d|xx)$`)

func (c *compiler) hold(d *draft) time.Duration {
	if d.Algorithm != Concurrency {
		return 0
	}
	return cmp.Or(c.duration(d.fields["hold"]), defaultHold)
}

func (c *compiler) queue(f *Field) *Queue {
	o := c.object(f, "max_wait", "max_size")
	if o == nil {
		return nil
	}
	size, _ := c.count(o["max_size"], 1, maxQueueSize)
	q := &Queue{MaxWait: c.duration(o["max_wait"]), MaxSize: cmp.Or(size, defaultQueueSize)}
	if o["max_wait"] == nil {
		c.fault(f.Line, "queue has no max_wait", "say how long a request may wait, such as max_wait: 500ms")
	} else if q.MaxWait > maxQueueWait {
		c.wrong(o["max_wait"], "is over an hour", "shorten it")
	}
	return q
}

func (c *compiler) lease(d *draft) bool {
	f := d.fields["lease"]
	if choice(c, f, "false", "true") != "true" {
		return false
	}
	for _, other := range []string{"queue", "reserve", "adaptive"} {
		if d.fields[other] != nil {
			c.fault(f.Line, "lease does not work with "+other, "remove one of them")
		}
	}
	if d.Mode == Shadow {
		c.fault(f.Line, "lease does not work with mode: shadow", "remove lease until the rule is enforced")
	}
	return true
}

func (c *compiler) statuses(f *Field) Statuses {
	const mend = "list statuses or classes, such as [200, 5xx]"
	var statuses Statuses
	for _, item := range c.list(f, mend) {
		read(c, item, mend, func(text string) (string, error) {
			if text = strings.ToLower(text); !statusSyntax.MatchString(text) {
				return "", errors.New("is not an HTTP status")
			}
			from, _ := strconv.Atoi(strings.ReplaceAll(text, "x", "0"))
			to, _ := strconv.Atoi(strings.ReplaceAll(text, "x", "9"))
			statuses = append(statuses, struct{ From, To int }{from, to})
			return text, nil
		})
	}
	return statuses
}

func (c *compiler) chargeOn(o object) Statuses {
	f := o["charge_on"]
	if f != nil && f.Value.Kind == List && len(f.Value.Items) == 0 {
		c.fault(f.Line, "charge_on is empty", "list the statuses that are charged, such as [2xx]")
	} else if f != nil && o["refund_on"] != nil {
		c.fault(f.Line, "charge_on does not work with refund_on, its opposite", "remove one of them")
	}
	return c.statuses(f)
}

// regions reads scope. Only plain buckets and windows can be split: the rest need one order of all their charges.
func (c *compiler) regions(d *draft) store.Scope {
	if d.fields["scope"] != nil {
		c.set.uses("scope", release.Third)
	}
	plain := d.Queue == nil && d.Adaptive == nil && d.Reserve == 0 && len(d.Fair) == 0 && !d.Lease
	if choice(c, d.fields["scope"], "global", "region") == "region" {
		return store.EachRegion
	} else if plain && (d.Algorithm == TokenBucket || d.Algorithm == FixedWindow) {
		return store.Shared
	}
	return store.AtHome
}

func (c *compiler) fallback(d *draft) store.Fallback {
	word := choice(c, d.fields["on_store_failure"], "local", "allow", "deny")
	mode := map[string]store.FailureMode{"local": store.Local, "allow": store.Allow, "deny": store.Deny}[word]
	if mode == store.Allow || mode == store.Deny {
		c.forbid(d.fields, "means nothing with on_store_failure: "+word, "remove it, or use on_store_failure: local", "fallback_factor")
	}
	f := d.usualFallback()
	f.Mode, f.Factor = mode, cmp.Or(c.positive(d.fields["fallback_factor"], maxFallbackFactor, "write a number above 0 and up to 1000, such as 1.5"), f.Factor)
	return f
}

// usualFallback lets an instance exceed its share in an outage only under a short limit that allows bursts.
func (r *Rule) usualFallback() store.Fallback {
	f := store.Fallback{Mode: store.Local, Factor: 2, Quota: r.Base != nil && r.Base.Rate.Period > time.Minute}
	if f.Quota || r.Algorithm == LeakyBucket || r.Algorithm == Concurrency {
		f.Factor = 1
	}
	return f
}

func (c *compiler) adaptive(d *draft) *Adaptive {
	f := d.fields["adaptive"]
	o := c.object(f, "min", "max", "latency", "error_ratio", "cpu", "queue_length", "warm_up")
	if o == nil {
		return nil
	}
	a := &Adaptive{
		Latency:     c.duration(o["latency"]),
		ErrorRatio:  c.positive(o["error_ratio"], 1, "write a share above 0% and up to 100%, such as 5%"),
		CPU:         c.positive(o["cpu"], 1, "write a share above 0% and up to 100%, such as 80%"),
		QueueLength: c.positive(o["queue_length"], float64(meter.MaxCount), "write a number above 0, such as 100"),
	}
	if a.WarmUp = c.duration(o["warm_up"]); a.WarmUp > 0 {
		if c.set.uses("warm_up", release.Second); a.WarmUp < minWarmUp || a.WarmUp > MaxWarmUp {
			c.wrong(o["warm_up"], "is not from 2s to 1h", "write a time such as 30s")
		}
	}
	if cmp.Or(o["latency"], o["error_ratio"], o["cpu"], o["queue_length"], o["warm_up"]) == nil {
		c.fault(f.Line, "adaptive has no threshold to follow", "add latency, error_ratio, cpu or queue_length, or a warm_up")
	}
	if o["min"] == nil {
		c.fault(f.Line, "adaptive has no min", "say how low the rate may go, such as min: 10/s")
	}
	a.Min, _ = c.rate(o["min"])
	a.Max, _ = c.rate(o["max"])
	if d.Base != nil {
		a.Max = cmp.Or(a.Max, d.Base.Rate)
		c.checkRange(d, o, a)
	}
	return a
}

func (c *compiler) checkRange(d *draft, o object, a *Adaptive) {
	rate := d.Base.Rate
	switch {
	case d.Algorithm == FixedWindow && rate.calendar != 0:
		c.fault(d.fields["adaptive"].Line, "adaptive cannot steer a calendar quota", "put it on a rule with a short period")
	case a.Min.Period == 0: // missing or faulty, and reported
	case a.Min.Count == 0:
		c.wrong(o["min"], "would leave no traffic to learn from", "give a rate above 0")
	case a.Min.exceeds(rate):
		c.wrong(o["min"], "is above the rule's rate", "make it "+rate.String()+" or less")
	case a.WarmUp > 0 && !rate.exceeds(a.Min):
		c.wrong(o["min"], "leaves warm_up nothing to rise from", "make it less than "+rate.String())
	case rate.exceeds(a.Max):
		c.wrong(o["max"], "is below the rule's rate", "make it "+rate.String()+" or more")
	case d.Algorithm == SlidingLog && a.Max.exceeds(Rate{Count: MaxEntries, Period: rate.Period}):
		c.wrong(o["max"], fmt.Sprintf("is over sliding_log's most, %d in a period", MaxEntries), "use algorithm: sliding_window")
	}
}

func (c *compiler) response(f *Field) *Response {
	o := c.object(f, "status", "message", "body", "content_type")
	if o == nil {
		return nil
	}
	status, _ := c.count(o["status"], 400, 599)
	r := &Response{Status: int(status), Message: c.responseText(o["message"]), Body: c.responseText(o["body"])}
	if o["body"] == nil {
		c.forbid(o, "means nothing without a body", "add body, or remove it", "content_type")
	}
	r.ContentType, _ = read(c, o["content_type"], "write a media type, such as text/html; charset=utf-8", parseContentType)
	if r.Body != "" && r.ContentType == "" {
		r.ContentType = "text/plain; charset=utf-8"
		if json.Valid([]byte(r.Body)) {
			r.ContentType = "application/json"
		}
	}
	return r
}

func (c *compiler) responseText(f *Field) string {
	if !c.has(f, Scalar, "put the text in quotes") {
		return ""
	}
	if len(f.Value.Text) > maxResponseText {
		c.wrong(f, "is over 16 KiB", "shorten it")
	}
	return f.Value.Text
}

func parseContentType(text string) (string, error) {
	media, _, err := mime.ParseMediaType(text)
	if err != nil || !strings.Contains(media, "/") || strings.ContainsFunc(text, unicode.IsControl) {
		return "", errors.New("is not a media type")
	}
	return text, nil
}
