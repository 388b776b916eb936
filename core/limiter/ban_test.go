package limiter_test

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/adapters/store/memory"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/simstore"
)

const banning = "name: logins, key: [ip], algorithm: sliding_log, rate: 2/min, ban: {after: 3, for: 1h}"

var guesser, bystander = simstore.Request(1, "ip", "192.0.2.1"), simstore.Request(1, "ip", "192.0.2.2")

// onEachStandIn runs the story on a stand-in with the traits of Redis, of a cluster and of Cosmos DB.
func onEachStandIn(t *testing.T, story func(*testing.T, *simstore.Store)) {
	for _, layout := range []string{"single", "sharded", "racing"} {
		t.Run(layout, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backend := simstore.New()
				backend.Sharded, backend.Racing = layout != "single", layout == "racing"
				backend.Set(simstore.Faults{RoundTrip: ms})
				story(t, backend)
			})
		})
	}
}

func wantAnswer(t *testing.T, d *limiter.Decision, reason limiter.Reason, from, to time.Duration) {
	t.Helper()
	if d.Reason != reason || d.RetryAfter < from || d.RetryAfter > to {
		t.Fatalf("got %q with a retry in %v, want %q in %v to %v", d.Reason, d.RetryAfter, reason, from, to)
	}
}

func TestABanStartsHoldsEverywhereAndEndsOnTime(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		const rule = "name: logins, key: [ip], algorithm: sliding_log, rate: 2/10s, ban: {after: 3, for: 1min}"
		fleet := simstore.Instances(t, backend, 3, rule)
		fleet[0].Admits(2, guesser)
		wantAnswer(t, fleet[0].Ask(guesser), limiter.RateLimited, 9*time.Second, 10*time.Second)
		wantAnswer(t, fleet[0].Ask(guesser), limiter.RateLimited, 9*time.Second, 10*time.Second) // from memory
		wantAnswer(t, fleet[1].Ask(guesser), limiter.RateLimited, time.Minute, time.Minute)
		end := time.Now().Add(time.Minute)
		fleet = append(fleet, simstore.Instances(t, backend, 1, rule)...)
		for n := 0; time.Until(end) > 200*ms; n++ {
			left, d := time.Until(end), fleet[n%4].Ask(guesser)
			if wantAnswer(t, d, limiter.Banned, left-10*ms, left+10*ms); d.Limits[0].Remaining != 0 || d.Limits[0].StartsBan {
				t.Fatalf("%+v", d.Limits[0])
			}
			time.Sleep(100 * ms)
		}
		wantAnswer(t, fleet[2].Ask(bystander), "", 0, 0)
		time.Sleep(fleet[2].Ask(guesser).RetryAfter)
		if got := fleet[2].Admits(2, guesser); got != 2 || time.Since(end) > 20*ms {
			t.Errorf("%d passed, %v after its end", got, time.Since(end))
		}
		wantAnswer(t, fleet[3].Ask(guesser), limiter.RateLimited, 9*time.Second, 10*time.Second)
	})
}

func TestRefusalsFurtherApartThanThePeriodBanNobody(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		e := simstore.Instances(t, backend, 1, banning)[0]
		for range 3 {
			if got := e.Admits(4, guesser); got != 2 {
				t.Fatalf("%d passed", got)
			}
			time.Sleep(61 * time.Second)
		}
	})
}

func TestAFloodStartsOneBanWhichCostsTheStoreLittle(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		fleet := simstore.Instances(t, backend, 3, banning, "name: all, algorithm: fixed_window, rate: 100/day")
		var started atomic.Int64
		flood := func(n int, span time.Duration) (calls int) {
			backend.Calls()
			var wg sync.WaitGroup
			for i := range n {
				wg.Go(func() {
					if fleet[i%3].Ask(guesser).Limits[0].StartsBan {
						started.Add(1)
					}
				})
				time.Sleep(span / time.Duration(n))
			}
			wg.Wait()
			calls, _ = backend.Calls()
			return calls
		}
		flood(300, 0)
		idle, busy := flood(1, 5*time.Second), flood(1500, 5*time.Second)
		t.Logf("1,500 checks in 5 s on 3 instances took %d calls", busy-idle)
		keys := map[bool]int{false: 1, true: 3}[backend.Sharded]
		if left := fleet[0].Ask(bystander).Limits[1].Remaining; started.Load() != 1 || busy-idle > 3*(5*4+5)*keys || left != 97 {
			t.Errorf("%d bans started, %d calls were made, and the shared limit has %d left", started.Load(), busy-idle, left)
		}
	})
}

func TestAResetEndsABanEverywhere(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		fleet := simstore.Instances(t, backend, 2, banning)
		rule := fleet[0].Rules().Rule("logins")
		fleet[1].Admits(6, guesser)
		if l, err := fleet[0].Inspect(t.Context(), rule, guesser.Attributes); err != nil || l.Banned < 59*time.Minute || l.Used != 2 {
			t.Fatalf("the look-up gave %+v, %v", l, err)
		}
		outage := func() *limiter.Decision {
			backend.Set(simstore.Faults{Err: simstore.ErrDown})
			defer time.Sleep(10 * time.Second)
			defer backend.Set(simstore.Faults{})
			time.Sleep(2 * time.Minute)
			return fleet[1].Ask(guesser)
		}
		wantAnswer(t, outage(), limiter.Banned, 57*time.Minute, 58*time.Minute)
		wantAnswer(t, fleet[1].Ask(guesser), limiter.Banned, 57*time.Minute, 58*time.Minute)
		if l, err := fleet[0].Reset(t.Context(), rule, guesser.Attributes); err != nil || l.Banned != 0 {
			t.Fatalf("the reset gave %+v, %v", l, err)
		}
		time.Sleep(250 * ms)
		wantAnswer(t, fleet[1].Ask(guesser), "", 0, 0)
		wantAnswer(t, outage(), "", 0, 0)

		fleet[0].Admits(4, bystander)
		_, _ = fleet[0].Reset(t.Context(), rule, bystander.Attributes)
		fleet[0].Admits(2, bystander)
		wantAnswer(t, fleet[0].Ask(bystander), limiter.RateLimited, time.Second, time.Minute) // its two refusals went too
	})
}

func TestABanHoldsThroughAnOutageOfARuleThatAllowsThen(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		e := simstore.Instances(t, backend, 3, banning+", on_store_failure: allow")[0]
		e.Admits(5, guesser)
		backend.Set(simstore.Faults{Err: simstore.ErrDown})
		time.Sleep(2 * time.Minute)
		if wantAnswer(t, e.Ask(guesser), limiter.Banned, 57*time.Minute, time.Hour); e.Admits(10, bystander) != 10 {
			t.Error("the outage refused another key")
		}
	})
}

func TestABanThatStartsInAnOutageReachesTheStore(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		fleet := simstore.Instances(t, backend, 2, banning)
		backend.Set(simstore.Faults{Err: simstore.ErrDown})
		fleet[0].Admits(5, guesser)
		wantAnswer(t, fleet[0].Ask(guesser), limiter.Banned, 59*time.Minute, time.Hour)
		backend.Set(simstore.Faults{})
		time.Sleep(2 * time.Minute)
		wantAnswer(t, fleet[1].Ask(guesser), limiter.Banned, 57*time.Minute, 58*time.Minute)
	})
}

func TestOnlyTheRulesOwnRefusalsBan(t *testing.T) {
	const once = "name: r, key: [ip], algorithm: sliding_log, rate: 9/min, ban: {for: 1h}"
	for name, refuse := range map[string]func(*testing.T, *simstore.Store, simstore.Instance){
		"a peek": func(t *testing.T, _ *simstore.Store, e simstore.Instance) {
			e.Admits(9, guesser)
			wantAnswer(t, e.Ask(&limiter.Request{Attributes: guesser.Attributes, Peek: true}), limiter.RateLimited, 1, time.Minute)
		},
		"recorded work": func(_ *testing.T, _ *simstore.Store, e simstore.Instance) {
			e.Admits(20, &limiter.Request{Attributes: guesser.Attributes, Record: true})
		},
		"a cost that never fits": func(t *testing.T, _ *simstore.Store, e simstore.Instance) {
			wantAnswer(t, e.Ask(simstore.Request(10, "ip", "192.0.2.1")), limiter.CostExceedsLimit, 0, 0)
		},
		"another rule": func(t *testing.T, _ *simstore.Store, e simstore.Instance) {
			r := simstore.Request(1, "ip", "192.0.2.1", "path", "/slow")
			e.Ask(r)
			wantAnswer(t, e.Ask(r), limiter.RateLimited, 1, time.Second)
		},
		"a share": func(t *testing.T, backend *simstore.Store, e simstore.Instance) {
			backend.Set(simstore.Faults{Err: simstore.ErrDown})
			e.Admits(8, guesser)
			wantAnswer(t, e.Ask(guesser), limiter.StoreDegraded, 1, 5*time.Second)
		},
		"a busy store": func(t *testing.T, backend *simstore.Store, e simstore.Instance) {
			backend.Set(simstore.Faults{Err: store.ErrBusy})
			wantAnswer(t, e.Ask(guesser), limiter.Busy, 1, time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				backend := simstore.New()
				e := simstore.Instances(t, backend, 3, once, "name: slow, match: {path: /slow}, rate: 1/s")[0]
				time.Sleep(5 * time.Second) // for the census
				refuse(t, backend, e)
				backend.Set(simstore.Faults{})
				time.Sleep(2 * time.Minute)
				if got := e.Admits(10, guesser); got != 9 {
					t.Fatalf("%d passed afterwards", got)
				}
				wantAnswer(t, e.Ask(guesser), limiter.Banned, time.Hour, time.Hour)
			})
		})
	}
}

func TestAShadowShowsItsBanAndEnforcesNone(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		shadow := simstore.Instances(t, backend, 1, banning+", mode: shadow")[0]
		shadow.Admits(4, guesser)
		if d := shadow.Ask(guesser); !d.Allowed || !d.Limits[0].StartsBan {
			t.Fatalf("the third refusal gave %+v", d)
		}
		time.Sleep(2 * time.Minute)
		if d := shadow.Ask(guesser); !d.Allowed || !d.Limits[0].Exceeded || d.Limits[0].Banned < 57*time.Minute {
			t.Errorf("later: %+v", d)
		}
		wantAnswer(t, simstore.Instances(t, backend, 1, banning)[0].Ask(guesser), "", 0, 0)
	})
}

func TestABanCoversAKeysOverridesAndCountsOncePerRequest(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		e := simstore.Instances(t, backend, 1, "name: r, key: [ip], rate: 1/s, overrides: [{match: {plan: pro}, rate: 2/s}], ban: {after: 2, for: 1h}")[0]
		pro := simstore.Request(1, "ip", "192.0.2.1", "plan", "pro")
		both := &limiter.Request{Views: [][]rules.Attribute{guesser.Attributes, pro.Attributes}}
		e.Ask(pro)
		e.Ask(both)
		wantAnswer(t, e.Ask(both), limiter.RateLimited, 1, time.Second)
		wantAnswer(t, e.Ask(guesser), limiter.RateLimited, time.Hour, time.Hour)
		time.Sleep(time.Minute)
		wantAnswer(t, e.Ask(pro), limiter.Banned, 58*time.Minute, 59*time.Minute)
	})
}

const failures = "name: logins, key: [ip], algorithm: sliding_window, rate: 10/15m, ban: {after: 5, for: 1h}, "

// rush checks n logins before any is reported, and returns the tickets of those that passed.
func rush(fleet []simstore.Instance, n int) (tickets []string) {
	for i := range n {
		if d := fleet[i%len(fleet)].Ask(guesser); d.Allowed {
			tickets = append(tickets, d.Ticket)
		}
	}
	return tickets
}

func reportAll(t *testing.T, e simstore.Instance, tickets []string, status int) {
	t.Helper()
	for _, ticket := range tickets {
		if err := e.Report(t.Context(), &limiter.Report{Ticket: ticket, Status: status}); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRefusalsForChargesThatAreGivenBackLeaveNoBan(t *testing.T) {
	for _, refund := range []string{"charge_on: [401]", "refund_on: [2xx]", "reset_on: [2xx]"} {
		onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
			fleet := simstore.Instances(t, backend, 1, failures+refund)
			for _, n := range []int{15, 14, 14, 100} { // nor do the refusals of several rushes add up
				tickets := rush(fleet, n)
				if banned := fleet[0].Ask(&limiter.Request{Attributes: guesser.Attributes, Peek: true}).Reason == limiter.Banned; len(tickets) != 10 || banned != (n > 14) {
					t.Fatalf("%s: %d of %d passed, and banned is %v", refund, len(tickets), n, banned)
				}
				reportAll(t, fleet[0], tickets, 200)
			}
			reportAll(t, fleet[0], rush(fleet, 15), 401)
			wantAnswer(t, fleet[0].Ask(guesser), limiter.Banned, 59*time.Minute, time.Hour)
		})
	}
}

func TestRefusalsFromMemoryAfterARefundElsewhereLeaveNoBan(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		fleet := simstore.Instances(t, backend, 2, failures+"charge_on: [401]")
		tickets := rush(fleet[:1], 10)
		fleet[1].Ask(guesser)
		reportAll(t, fleet[0], tickets, 200)
		if got := fleet[1].Admits(5, guesser); got != 0 {
			t.Fatalf("%d were not refused from memory", got)
		}
		time.Sleep(250 * ms)
		wantAnswer(t, fleet[1].Ask(guesser), "", 0, 0)
	})
}

func TestARefundInAnOutageEndsTheBan(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		fleet := simstore.Instances(t, backend, 1, failures+"charge_on: [401]")
		time.Sleep(5 * time.Second) // for the census
		backend.Set(simstore.Faults{Err: simstore.ErrDown})
		tickets := rush(fleet, 15)
		wantAnswer(t, fleet[0].Ask(guesser), limiter.Banned, 59*time.Minute, time.Hour)
		reportAll(t, fleet[0], tickets, 200)
		wantAnswer(t, fleet[0].Ask(guesser), "", 0, 0)
		backend.Set(simstore.Faults{})
		time.Sleep(time.Minute)
		wantAnswer(t, fleet[0].Ask(guesser), "", 0, 0)
	})
}

func TestABanOutlivesEditsButNotItsRulesPresentTerm(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		edited := func(fields string) simstore.Instance {
			return simstore.Instances(t, backend, 1, "key: [ip], "+fields)[0]
		}
		edited("name: r, algorithm: sliding_window, rate: 1/s, ban: {for: 1h}").Admits(2, guesser)
		for _, fields := range []string{
			"name: r, algorithm: sliding_window, rate: 30/min, ban: {for: 1h}",
			"name: r, rate: 5/s, ban: {after: 9, for: 1day}",
			"name: s, renamed_from: r, algorithm: fixed_window, rate: 5/day, ban: {for: 1h}",
		} {
			wantAnswer(t, edited(fields).Ask(guesser), limiter.Banned, 59*time.Minute, time.Hour)
		}
		wantAnswer(t, edited("name: r, rate: 5/s").Ask(guesser), "", 0, 0)
		e := edited("name: r, rate: 5/s, ban: {for: 1m}")
		if l, err := e.Inspect(t.Context(), e.Rules().Rule("r"), guesser.Attributes); err != nil || l.Banned != time.Minute {
			t.Errorf("the look-up gave %v, %v", l.Banned, err)
		}
		wantAnswer(t, e.Ask(guesser), limiter.Banned, time.Minute, time.Minute)
		time.Sleep(30 * time.Second)
		wantAnswer(t, e.Ask(guesser), limiter.Banned, 29*time.Second, 30*time.Second)
		time.Sleep(30 * time.Second)
		wantAnswer(t, e.Ask(guesser), "", 0, 0)
		wantAnswer(t, edited("name: r, rate: 5/s, ban: {for: 1h}").Ask(guesser), "", 0, 0)
	})
}

func TestABatchsRefusalsCount(t *testing.T) {
	onEachStandIn(t, func(t *testing.T, backend *simstore.Store) {
		e := simstore.Instances(t, backend, 1, banning)[0]
		var requests []*limiter.Request
		var decisions []*limiter.Decision
		for range 6 {
			requests, decisions = append(requests, guesser), append(decisions, new(limiter.Decision))
		}
		_ = e.CheckAll(t.Context(), requests, decisions, nil)
		var reasons []limiter.Reason
		for _, d := range decisions {
			reasons = append(reasons, d.Reason)
		}
		if got := fmt.Sprint(reasons); got != "[  rate_limited rate_limited rate_limited banned]" {
			t.Error(got)
		}
	})
}

func TestAFloodOfKeysLiftsNoBanAndNoLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counters := memory.New(1000)
		e := simstore.Instance{Engine: limiter.New(limiter.Options{Store: counters, Rules: limiter.Fixed(simstore.Rules(t, banning))})}
		e.Admits(5, guesser)
		e.Admits(2, bystander)
		for n := range 5000 {
			time.Sleep(ms)
			e.Admits(5, simstore.Request(1, "ip", strconv.Itoa(n)))
		}
		wantAnswer(t, e.Ask(guesser), limiter.Banned, 59*time.Minute, time.Hour)
		if wantAnswer(t, e.Ask(bystander), limiter.RateLimited, 1, time.Minute); counters.Len() > 1000 {
			t.Errorf("%d keys are held", counters.Len())
		}
	})
}
