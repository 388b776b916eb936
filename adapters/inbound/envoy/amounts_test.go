package envoy_test

import (
	"crypto/sha256"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/tests/simstore"
)

// kinds are ways to write 1,000 an hour.
var kinds = []string{
	"algorithm: fixed_window", "algorithm: sliding_window", "algorithm: sliding_log", "burst: 1000", "burst: 1000, queue: {max_wait: 1s}",
	"algorithm: fixed_window, usage: true", "algorithm: fixed_window, descriptor: [user]", "burst: 1000, descriptor: [user]",
}

func refunding(hits uint64, entries string) *common.RateLimitDescriptor {
	d := costing(hits, entries)
	d.IsNegativeHits = true
	return d
}

func limited(count uint32, unit envoytype.RateLimitUnit, entries string) *common.RateLimitDescriptor {
	d := descriptor(entries)
	d.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: count, Unit: unit}
	return d
}

func TestAmountsAfterTheResponse(t *testing.T) {
	for _, kind := range kinds {
		story(t, kind, "rules: [{name: tokens, key: [user], rate: 1000/h, "+kind+"}]", func(c *caller) {
			served := 0
			for range 10 {
				if c.ask(request(costing(0, "user=alice"))).OverallCode == rls.RateLimitResponse_OK {
					served++
					c.ask(request(costing(600, "user=alice")))
				}
			}
			if served != 2 {
				c.t.Errorf("%d were served", served)
			}
		})
	}
	story(t, "one that does not fit keeps no other from being charged", `rules:
  - {name: in, descriptor: [in], algorithm: fixed_window, rate: 100/h}
  - {name: out, descriptor: [out], algorithm: fixed_window, rate: 100/h}`, func(c *caller) {
		c.expect(request(costing(0, "in=a"), costing(0, "out=a")), "OK | OK in 100 | OK out 100")
		c.expect(request(costing(30, "in=a"), costing(150, "out=a")), "OVER_LIMIT | OK in 70 | OVER_LIMIT out 0")
		c.expect(request(costing(30, "in=a"), costing(150, "out=a")), "OVER_LIMIT | OK in 40 | OVER_LIMIT out 0")
		c.expect(request(refunding(250, "out=a")), "OK | OK out 50")
	})
	story(t, "a key that has not asked with 0 lately pays for no refusal", "rules: [{name: r, key: [user], rate: 10/s}]", func(c *caller) {
		c.ask(request(costing(0, "user=alice")))
		c.expect(request(costing(11, "user=bob")), "OVER_LIMIT | OVER_LIMIT r 10")
		time.Sleep(2 * time.Hour)
		c.expect(request(costing(11, "user=alice")), "OVER_LIMIT | OVER_LIMIT r 10")
	})
	story(t, "a bucket's debt is bounded", "rules: [{name: r, rate: 10/s}]", func(c *caller) {
		c.ask(request(costing(0, "user=alice")))
		c.expect(request(costing(1<<63, "user=alice")), "OVER_LIMIT | OVER_LIMIT r 0")
		time.Sleep(1500 * time.Millisecond)
		c.expect(request(costing(0, "user=alice")), "OK | OK r 5")
	})
	story(t, "a refusal is no usage", "rules: [{name: r, descriptor: [user], algorithm: fixed_window, rate: 10/h, usage: true}]", func(c *caller) {
		c.expect(request(costing(11, "user=alice")), "OVER_LIMIT | OVER_LIMIT r 10")
	})
}

func TestRefunds(t *testing.T) {
	for _, kind := range kinds {
		story(t, kind, "rules: [{name: r, key: [user], rate: 1000/h, "+kind+"}]", func(c *caller) {
			c.expect(request(costing(1000, "user=alice")), "OK | OK r 0")
			c.expect(request(refunding(300, "user=alice")), "OK | OK r 300")
			c.expect(request(refunding(5000, "user=alice")), "OK | OK r 1000")
			c.expect(request(costing(1000, "user=alice")), "OK | OK r 0")
		})
	}
	story(t, "the newest charges go first", "rules: [{name: r, algorithm: sliding_window, rate: 30/h}]", func(c *caller) {
		for range 3 {
			c.ask(request(costing(10, "k=v")))
			time.Sleep(15 * time.Minute)
		}
		c.expect(request(refunding(25, "k=v")), "OK | OK r 25")
		time.Sleep(17 * time.Minute)
		c.expect(request(costing(0, "k=v")), "OK | OK r 30")
	})
	story(t, "a refusal beside it does not stop one", `rules:
  - {name: a, descriptor: [a], algorithm: fixed_window, rate: 5/h}
  - {name: b, descriptor: [b], algorithm: fixed_window, rate: 1/h}`, func(c *caller) {
		c.expect(request(costing(5, "a=x"), descriptor("b=x")), "OK | OK a 0 | OK b 0")
		c.expect(request(refunding(2, "a=x"), descriptor("b=x")), "OVER_LIMIT | OK a 2 | OVER_LIMIT b 0")
	})
}

func TestADescriptorsOwnLimit(t *testing.T) {
	const hour, minute = envoytype.RateLimitUnit_HOUR, envoytype.RateLimitUnit_MINUTE
	story(t, "a change of limit keeps what was spent", `rules:
  - {name: user, descriptor: [user], key: [user], algorithm: fixed_window, rate: 2/h}
  - {name: bad, descriptor: [user], match: {user: mallory}, action: block}`, func(c *caller) {
		c.expect(request(descriptor("user=alice")), "OK | OK user 1")
		c.expect(request(limited(10, hour, "user=alice")), "OK | OK user 8")
		c.expect(request(limited(10, minute, "user=alice")), "OK | OK (descriptor-limit) 9")
		c.expect(request(descriptor("user=alice")), "OVER_LIMIT | OVER_LIMIT user 0")
		c.expect(request(limited(10, hour, "user=mallory")), "OVER_LIMIT | OVER_LIMIT")
	})
	saved := fmt.Sprintf("'digest:sha256:%x'", sha256.Sum256([]byte("search")))
	story(t, "also under a value that was saved as a digest", "rules: [{name: r, descriptor: generic_key, match: {generic_key: "+saved+"}, algorithm: fixed_window, rate: 2/h}]", func(c *caller) {
		c.expect(request(descriptor("generic_key=search")), "OK | OK r 1")
		c.expect(request(limited(10, hour, "generic_key=search")), "OK | OK r 8")
	})
	story(t, "with no rule of its own", "rules: [{name: all, rate: 4/h, burst: 4, hidden: true}]", func(c *caller) {
		alice := limited(2, hour, "user=alice")
		c.expect(request(alice, alice), "OK | OK (descriptor-limit) 0 | OK (descriptor-limit) 0")
		c.expect(request(alice, limited(1, hour, "user=bob")), "OVER_LIMIT | OVER_LIMIT (descriptor-limit) 0 | OK (descriptor-limit) 1")
		c.expect(request(limited(0, hour, "user=carol")), "OVER_LIMIT | OVER_LIMIT (descriptor-limit) 0")
		c.expect(request(limited(0, 99, "user=carol")), "OK | OK")
		half := limited(1, minute, "user=dave")
		half.Limit.UnitMultiplier = wrapperspb.UInt32(30)
		if s := c.ask(request(half)).Statuses[0]; s.DurationUntilReset.AsDuration() != 30*time.Minute {
			c.t.Errorf("got %v", s)
		}
		c.ask(request(descriptor("k=v")))
		c.expect(request(limited(9, hour, "user=erin")), "OVER_LIMIT | OVER_LIMIT (descriptor-limit) 9")
	})
}

func TestAnAmountIsPaidThoughAnotherInstanceWasAskedInAnOutage(t *testing.T) {
	for _, kind := range []string{"descriptor: [user]", "usage: true"} {
		synctest.Test(t, func(t *testing.T) {
			backend := simstore.New()
			fleet := simstore.Instances(t, backend, 2, "name: tokens, key: [user], algorithm: fixed_window, rate: 1000/day, "+kind)
			a, b := serveEngine(t, fleet[0].Engine), serveEngine(t, fleet[1].Engine)
			if time.Sleep(2 * time.Second); kind == "usage: true" { // nobody is billed on a guess
				b.ask(request(costing(0, "user=bob")))
			}
			backend.Set(simstore.Faults{Err: simstore.ErrDown})
			for range 3 {
				a.ask(request(costing(0, "user=alice")))
				b.ask(request(costing(1200, "user=alice")))
			}
			backend.Set(simstore.Faults{})
			time.Sleep(10 * time.Second)
			l, err := a.engine.Inspect(t.Context(), a.engine.Rules().Rule("tokens"), []rules.Attribute{{Name: "user", Value: "alice"}})
			if l.Used != 3600 || err != nil {
				t.Errorf("%s: %d of 3600 are charged: %v", kind, l.Used, err)
			}
		})
	}
}

func TestAResetClearsTheCounterOfADescriptorsOwnLimit(t *testing.T) {
	story(t, "in another unit", "rules: [{name: r, descriptor: [user], match: {domain: edge}, key: [user], algorithm: fixed_window, rate: 4/day}]", func(c *caller) {
		call := request(limited(1, envoytype.RateLimitUnit_HOUR, "user=alice"))
		call.Domain = "edge"
		c.expect(call, "OK | OK (descriptor-limit) 0")
		if _, err := c.engine.Reset(c.t.Context(), c.engine.Rules().Rule("r"), []rules.Attribute{{Name: "user", Value: "alice"}}); err != nil {
			c.t.Fatal(err)
		}
		c.expect(call, "OK | OK (descriptor-limit) 0")
	})
}
