package regions_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/tests/simstore"
)

// parts reads ann's counter as an export does.
func (w *world) parts(i *instance) limiter.Visit {
	w.Helper()
	l, err := i.Inspect(w.Context(), i.Rules().Rules[0], ann)
	w.must(err)
	read := []limiter.Visit{{Key: l.Key, Op: meter.Read}}
	i.Visit(w.Context(), read)
	w.must(read[0].Err)
	return read[0]
}

// usage adds up the parts of ann's counter.
func (w *world) usage(i *instance) (sum meter.Window) {
	w.Helper()
	read, born := w.parts(i), map[int64]bool{}
	for _, part := range read.Billing.Windows {
		if born[part.Born] || part.Size != i.Rules().Rules[0].Base.Size {
			w.Errorf("the parts are %+v", read.Billing.Windows)
		}
		born[part.Born], sum.Used, sum.Credit, sum.Over = true, sum.Used+part.Used, sum.Credit+part.Credit, sum.Over+part.Over
	}
	sum.InUse = read.Billing.Balance(read.Now)
	return sum
}

// The same checks, credits and reports go to one store and, each in any region, to three.
func TestRegionsBillAsOneStoreDoes(t *testing.T) {
	for name, rule := range map[string]string{"enforced": monthly(300, ", usage: true"), "metered": monthly(300, ", usage: true, mode: meter"), "small": monthly(20, ", usage: true")} {
		t.Run(name, func(t *testing.T) {
			seeded(t, func(w *world) {
				w.found(1, three...)
				one := w.start("alone")
				anywhere := func() *instance { return w.in(three[w.random.IntN(3)]) }
				var tickets [][2]string
				for step := range 80 {
					time.Sleep(300 * time.Millisecond)
					switch kind, cost := w.random.IntN(12), 1+w.random.Int64N(25); {
					case kind == 0:
						for _, i := range []*instance{one, anywhere()} {
							_, _, err := i.Grant(w.Context(), i.Rules().Rules[0], ann, limiter.Credit{ID: string(rune('a' + step)), Amount: cost})
							w.must(err)
						}
					case kind < 3 && len(tickets) > 0:
						last := tickets[len(tickets)-1]
						tickets = nil
						for k, i := range []*instance{one, anywhere()} {
							w.must(i.Report(w.Context(), &limiter.Report{Ticket: last[k], Costs: limiter.Costs{Cost: &cost}}))
						}
					default:
						how := func(r *limiter.Request) { r.Ticket, r.Record = true, kind == 3 }
						want, got := one.ask(cost, how), anywhere().ask(cost, how)
						if got.Reason != want.Reason {
							w.Fatalf("step %d, a cost of %d: %q, and with one store %q", step, cost, got.Reason, want.Reason)
						} else if got.Allowed {
							tickets = append(tickets, [2]string{want.Ticket, got.Ticket})
						}
					}
					if step > 5 {
						if got, want := w.usage(anywhere()), w.usage(one); got != want {
							w.Fatalf("after step %d: %+v, and with one store %+v", step, got, want)
						}
					}
				}
			}, rule)
		})
	}
}

func TestCreditIsSpentOnceAndAfterTheAllowance(t *testing.T) {
	seeded(t, func(w *world) {
		w.found(2, three...)
		i := w.in(three[w.random.IntN(3)])
		_, _, err := i.Grant(w.Context(), i.Rules().Rules[0], ann, limiter.Credit{ID: "pack", Amount: 50})
		w.must(err)
		time.Sleep(2 * time.Second)
		w.expectShown(0, 150)
		for _, name := range three {
			atOnce(30, 1, w.running(name)[:1])
		}
		w.expect("credit spent within the allowance", w.usage(i).Credit, 0)
		w.expect("the rest", atOnce(600, 1, w.running()).admitted(), 60)
		if got := w.usage(i); got.Used != 150 || got.Credit != 50 || got.Over != 0 {
			w.Errorf("the usage is %+v", got)
		}
	}, monthly(100, ", usage: true"))
}

func TestATicketIsSettledOnceInAnyRegion(t *testing.T) {
	for name, rule := range hundreds {
		t.Run(name, func(t *testing.T) {
			seeded(t, func(w *world) {
				w.found(1, three...)
				for _, a := range atOnce(100, 1, w.running(three[w.random.IntN(3)]), withTicket) {
					refund := &limiter.Report{Ticket: a.Ticket, Costs: limiter.Costs{Cost: new(int64)}}
					w.must(w.in(three[w.random.IntN(3)]).Report(w.Context(), refund))
					if err := w.in(three[w.random.IntN(3)]).Report(w.Context(), refund); !errors.Is(err, limiter.ErrDuplicate) {
						w.Fatalf("a second report: %v", err)
					}
				}
				w.expect("after the refunds", atOnce(300, 1, w.running()).admitted(), 100)
			}, rule)
		})
	}
}

func TestARefundThatRacesACheckLeavesNoNeedlessOverageOrCredit(t *testing.T) {
	for name, rule := range map[string]string{"overage": monthly(2000, ", usage: true, mode: meter"), "credit": monthly(2000, ", usage: true")} {
		t.Run(name, func(t *testing.T) {
			for _, refunds := range three { // one is the key's home
				for _, left := range []int64{0, 100} { // the refund returns more than the check costs, or just that
					inWorld(t, 0, func(w *world) {
						w.found(1, three...)
						i := w.in(refunds)
						if name == "credit" {
							w.grant(i, "pack", 500)
						}
						ticket := i.ask(200, withTicket).Ticket
						w.expect("the rest", answers{i.ask(1800)}.admitted(), 1800)
						time.Sleep(3 * time.Second)
						var both sync.WaitGroup
						both.Go(func() {
							w.must(i.Report(w.Context(), &limiter.Report{Ticket: ticket, Costs: limiter.Costs{Cost: &left}}))
						})
						both.Go(func() { w.expect("the check", answers{w.in(without(refunds)[0]).ask(100)}.admitted(), 100) })
						both.Wait()
						time.Sleep(3 * time.Second)
						if got := w.usage(i); got.Used != 1900+left || got.Over != 0 || got.Credit != 0 {
							w.Errorf("with a refund in %s, the usage is %+v", refunds, got)
						}
					}, rule)
				}
			}
		})
	}
}

func TestARefundInACutReturnsCreditOnceTheRegionsMeet(t *testing.T) {
	for _, region := range three {
		inWorld(t, 0, func(w *world) {
			w.found(1, three...)
			i := w.in(region)
			w.grant(i, "pack", 50)
			ticket := i.ask(30, withTicket).Ticket
			w.expect("the rest", answers{i.ask(290)}.admitted(), 290)
			time.Sleep(3 * time.Second)
			w.fail(nil, []string{region})
			time.Sleep(5 * time.Second)
			w.must(i.Report(w.Context(), &limiter.Report{Ticket: ticket, Costs: limiter.Costs{Cost: new(int64)}}))
			time.Sleep(20 * time.Second)
			w.fail(nil, nil)
			time.Sleep(15 * time.Second)
			if got := w.usage(i); got.Used != 290 || got.Credit != 0 {
				w.Errorf("with a refund in %s, the usage is %+v", region, got)
			}
		}, monthly(300, ", usage: true"))
	}
}

func TestOverageIsExactWhileReportsCrossTheLimit(t *testing.T) {
	seeded(t, func(w *world) {
		w.found(1, three...)
		var requests sync.WaitGroup
		var used int64
		for range 60 {
			asked, told, cost := w.in(three[w.random.IntN(3)]), w.in(three[w.random.IntN(3)]), w.random.Int64N(30)
			used += cost
			requests.Go(func() {
				ticket := asked.ask(20, withTicket).Ticket
				w.must(told.Report(w.Context(), &limiter.Report{Ticket: ticket, Costs: limiter.Costs{Cost: &cost}}))
			})
			time.Sleep(time.Duration(w.random.IntN(60)) * time.Millisecond)
		}
		requests.Wait()
		time.Sleep(4 * time.Second)
		if got := w.usage(w.in("eu")); got.Used != used || got.Over != used-400 {
			w.Errorf("%d were used, and the usage is %+v", used, got)
		}
	}, monthly(400, ", usage: true, mode: meter"))
}

func TestARefundAfterARaisedLimitUndoesOnlyItsOwnOverage(t *testing.T) {
	for _, region := range three {
		inWorld(t, 0, func(w *world) {
			w.found(1, three...)
			i := w.in(region)
			ticket := i.ask(30, withTicket).Ticket
			i.ask(470)
			w.edit(monthly(1000, ", usage: true, mode: meter"))
			time.Sleep(3 * time.Second)
			i.ask(1)
			w.must(i.Report(w.Context(), &limiter.Report{Ticket: ticket, Costs: limiter.Costs{Cost: new(int64)}}))
			time.Sleep(4 * time.Second)
			var over int64
			for _, part := range w.parts(i).Billing.Windows {
				over += part.Over
			}
			w.expect("overage", over, 170)
		}, monthly(300, ", usage: true, mode: meter"))
	}
}

func TestACrashDuringAReportLosesNoTrueCost(t *testing.T) {
	for after := time.Duration(0); after < 2*far; after += far / 4 {
		inWorld(t, 0, func(w *world) {
			w.found(1, three...)
			report := limiter.Report{Ticket: w.in("eu").ask(20, withTicket).Ticket, Costs: limiter.Costs{Cost: new(int64(500))}}
			us := w.in("us")
			var first sync.WaitGroup
			first.Go(func() { _ = us.Report(w.Context(), new(report)) })
			time.Sleep(after)
			w.crash(us)
			first.Wait()
			if err := w.in("ap").Report(w.Context(), &report); err != nil && !errors.Is(err, limiter.ErrDuplicate) {
				w.Fatal(err)
			}
			w.expect(fmt.Sprint("after a crash at ", after), w.usage(w.in("eu")).Used, 500)
		}, monthly(3000, ", usage: true"))
	}
}

func TestATrueCostIsSettledWhileNoStoreAnswers(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.found(1, three...)
		i := w.in("eu")
		w.fail(three, nil)
		time.Sleep(10 * time.Second)
		report := limiter.Report{Ticket: i.ask(20, withTicket).Ticket, Costs: limiter.Costs{Cost: new(int64(500))}}
		w.must(i.Report(w.Context(), new(report)))
		w.fail(nil, nil)
		time.Sleep(15 * time.Second)
		if err := w.in("us").Report(w.Context(), &report); !errors.Is(err, limiter.ErrDuplicate) {
			w.Errorf("a second report: %v", err)
		}
		w.expect("used", w.usage(i).Used, 500)
	}, monthly(3000, ", usage: true"))
}

func TestALookHearsOfCreditInANewWindow(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.found(1, three...)
		w.grant(w.in("eu"), "pack", 50)
		time.Sleep(3 * time.Minute)
		for _, i := range w.running() {
			i.ask(0)
		}
		time.Sleep(2 * time.Second)
		w.expectShown(0, 150)
	}, "name: quota, key: [user], algorithm: fixed_window, rate: 100/2m")
}

func TestATakeWhoseReplyWasLostIsCountedOnce(t *testing.T) {
	for name, rules := range map[string][]string{"alone": {monthly(1000)}, "beside a bucket": {monthly(1000), "name: burst, key: [user], rate: 300/s"}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 0, func(w *world) {
				w.found(1, three...)
				i := w.in("eu")
				i.links["eu"].Set(simstore.Faults{LoseReplies: true})
				w.expect("admitted", answers{i.ask(7)}.admitted(), 7)
				w.mend(i)
				time.Sleep(5 * time.Second)
				w.expectUsed(7, 993)
			}, rules...)
		})
	}
}

func TestABalanceWhoseReplyWasLostPaysOnlyForWhatWasAdmitted(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.found(1, three...)
		i := w.in("eu")
		w.grant(i, "pack", 100)
		time.Sleep(5 * time.Second)
		for _, link := range i.links {
			link.Set(simstore.Faults{LoseReplies: true})
		}
		admitted := answers{i.ask(7)}.admitted()
		w.mend(i)
		time.Sleep(10 * time.Second)
		w.expectUsed(admitted, 100-admitted)
	}, monthly(0))
}

func TestUsageThatALostHomeIsOwedOutlivesItsRetirement(t *testing.T) {
	for _, lost := range three { // one is the key's home
		inWorld(t, 0, func(w *world) {
			w.found(1, three...)
			i := w.in(without(lost)[0])
			admitted := atOnce(2, 1, []*instance{i}).admitted()
			time.Sleep(2 * time.Second)
			w.crash(w.in(lost))
			w.fail([]string{lost}, nil)
			time.Sleep(10 * time.Second)
			admitted += atOnce(3, 1, []*instance{i}).admitted()
			w.expect("admitted", admitted, 5)
			_, err := i.Regions.Retire(w.Context(), lost)
			w.must(err)
			time.Sleep(30 * time.Second)
			w.expect("billed", w.usage(i).Used, admitted)
		}, monthly(20, ", usage: true"))
	}
}
