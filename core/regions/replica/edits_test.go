package replica_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/accounts"
	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/core/limiter"
	"github.com/weir-limiter/weir/core/rulebook"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/simstore"
)

func TestAnEditInAnyRegionBindsEverywhereWithinTwoSeconds(t *testing.T) {
	for _, racing := range []bool{false, true} {
		t.Run(fmt.Sprint("racing ", racing), func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				w.racing = racing
				all := w.found("eu", "us", "ap")
				for i, editor := range all {
					address := fmt.Sprint("192.0.2.", i)
					for _, in := range all {
						in.spend(1, editor.region) // so that it remembers to have no account
					}
					for what, edit := range map[string]func() (func(*instance) bool, error){
						"rule": func() (func(*instance) bool, error) {
							return func(in *instance) bool { return in.hasRule(editor.region) }, editor.addRule(editor.region)
						},
						"block": func() (func(*instance) bool, error) {
							return func(in *instance) bool { return slices.Contains(in.blocked(), address) }, editor.block(address)
						},
						"account": func() (func(*instance) bool, error) {
							_, err := editor.setPlan(editor.region, "closed")
							return func(in *instance) bool { return !in.spend(1, editor.region).Allowed }, err
						},
					} {
						holds, err := edit()
						rig.Must(t, err)
						if !holds(editor) {
							t.Errorf("the %s is not in force on its own instance in %s", what, editor.region)
						}
						time.Sleep(2 * time.Second)
						for _, in := range all {
							if !holds(in) {
								t.Errorf("the %s from %s is not in force in %s", what, editor.region, in.region)
							}
						}
					}
				}
				for id, in := range all {
					if in.expectConflicts(); in.Replica.Lag(id) != 0 {
						t.Errorf("%s lags by %v", in.region, in.Replica.Lag(id))
					}
				}
			})
		})
	}
}

func TestEditsAtOnceInAllRegionsTakeTurns(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us", "ap")
		var editors sync.WaitGroup
		for _, in := range all {
			editors.Go(func() {
				for i := range 4 {
					rig.Must(t, in.addRule(fmt.Sprint(in.region, i)))
					_, err := in.Accounts.Change(t.Context(), in.Book.Current().Set, holder("acme"), func(old *accounts.Saved) (*accounts.Saved, error) {
						count, _ := strconv.Atoi(planOf(old))
						return onPlan("acme", strconv.Itoa(count+1)), nil
					})
					rig.Must(t, err)
				}
			})
		}
		editors.Wait()
		time.Sleep(2 * time.Second)
		for _, in := range all {
			if e := in.Book.Current(); e.Version != 12 || e.Set.Count() != 13 || in.plan("acme") != "12" {
				t.Errorf("%s has version %d with %d rules, and counted to %s", in.region, e.Version, e.Set.Count(), in.plan("acme"))
			}
			in.expectConflicts()
		}
	})
}

func TestRulesNeedTheLeaderAndAMajority(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us", "ap")
		for i, c := range []struct {
			away    string
			allowed []string
		}{{"ap", []string{"eu", "us"}}, {"eu", nil}} {
			w.cutOff(c.away)
			for _, in := range all { // the first does not know of the cut yet
				name := fmt.Sprint(in.region, i)
				if err, may := in.addRule(name), slices.Contains(c.allowed, in.region); may && err != nil || !may && !errors.Is(err, rulebook.ErrApart) {
					t.Errorf("without %s, an edit in %s gave %v", c.away, in.region, err)
				}
			}
			w.heal()
			time.Sleep(settle)
		}
		for _, in := range all {
			if !in.hasRule("eu0") || !in.hasRule("us0") || in.Book.Current().Version != 2 {
				t.Errorf("%s has the rules %s", in.region, in.Book.Current().Text)
			}
		}
	})
}

func TestAfterTheLeaderIsRetiredTheRestHaveAllThatAnyOfThemHad(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us", "ap")
		eu, us, ap := all[0], all[1], all[2]
		w.cutOff("us")
		time.Sleep(settle)
		rig.Must(t, errors.Join(eu.addRule("last"), eu.block("192.0.2.1")))
		eu.mustSetPlan("acme", "pro")
		w.cutOff("eu")
		eu.kill()
		us.retire("eu")
		rig.Must(t, retry(func() error { return us.addRule("next") }))
		time.Sleep(settle)
		for _, in := range []*instance{us, ap} {
			if !in.hasRule("last") || !in.hasRule("next") || in.plan("acme") != "pro" || len(in.blocked()) != 1 {
				t.Errorf("%s has the plan %q, the blocks %v and the rules %s", in.region, in.plan("acme"), in.blocked(), in.Book.Current().Text)
			}
			in.expectConflicts("The region eu was retired")
		}
	})
}

// retry waits for the instance to notice that a region is back.
func retry(edit func() error) (err error) {
	for range 10 {
		if err = edit(); !errors.Is(err, rulebook.ErrApart) {
			break
		}
		time.Sleep(time.Second)
	}
	return err
}

func TestOfTwoEditsMadeApartTheLaterStandsAndTheOtherIsNamed(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us")
		eu, us := all[0], all[1]
		for _, tenant := range []string{"both", "deleted", "repeated", "one"} {
			eu.mustSetPlan(tenant, "free")
		}
		rig.Must(t, eu.block("192.0.2.1", "192.0.2.2"))
		time.Sleep(settle)
		w.cutOff("us")
		us.mustSetPlan("both", "first")
		us.mustSetPlan("deleted", "kept")
		us.mustSetPlan("repeated", "other")
		us.mustSetPlan("one", "pro")
		rig.Must(t, errors.Join(us.unblock("192.0.2.1", "192.0.2.2"), us.block("192.0.2.3")))
		time.Sleep(time.Second)
		eu.mustSetPlan("both", "second")
		eu.mustSetPlan("deleted", "")
		eu.mustSetPlan("repeated", "free") // which changes nothing that eu knows of
		rig.Must(t, eu.block("192.0.2.1"))
		time.Sleep(time.Minute)
		if lag := eu.Replica.Lag(1); lag < time.Minute || lag > 2*time.Minute {
			t.Errorf("the lag is %v", lag)
		}
		w.heal()
		time.Sleep(settle)
		for _, in := range all {
			got := []string{in.plan("both"), in.plan("deleted"), in.plan("repeated"), in.plan("one")}
			if !slices.Equal(got, []string{"second", "", "free", "pro"}) || in.countAccounts() != 3 || !slices.Equal(in.blocked(), []string{"192.0.2.1", "192.0.2.3"}) {
				t.Errorf("%s has the plans %q, %d accounts and the blocks %v", in.region, got, in.countAccounts(), in.blocked())
			}
			in.expectConflicts(`tenant=both to {"attributes":{"plan":"first"}`, `"kept"`, `"other"`, "block of 192.0.2.1 to end it")
		}
	})
}

func TestOfTwoBlocksMadeApartTheLongerStands(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us", "ap")
		eu, us := all[0], all[1]
		blockFor := func(in *instance, span time.Duration, address string) {
			_, err := in.Blocks.Block(networks(address), time.Now().Add(span))
			rig.Must(t, err)
		}
		rig.Must(t, eu.block("192.0.2.3", "192.0.2.4"))
		w.cutOff("us")
		rig.Must(t, eu.block("192.0.2.1"))
		blockFor(us, 2*time.Minute, "192.0.2.1")
		blockFor(us, 2*time.Minute, "192.0.2.2")
		rig.Must(t, eu.block("192.0.2.2"))
		rig.Must(t, us.unblock("192.0.2.3", "192.0.2.4")) // which is how to shorten one
		blockFor(us, 2*time.Minute, "192.0.2.3")
		blockFor(us, 500*24*time.Hour, "192.0.2.4")
		w.heal()
		time.Sleep(3 * time.Minute)
		for _, in := range all {
			if !slices.Equal(in.blocked(), []string{"192.0.2.1", "192.0.2.2", "192.0.2.4"}) {
				t.Errorf("%s blocks %v", in.region, in.blocked())
			}
			for b := range in.Blocks.All() {
				if b.Until.IsZero() == (b.Network.Addr().String() == "192.0.2.4") {
					t.Errorf("%s has the block %v", in.region, b)
				}
			}
		}
	})
}

func manyAddresses(first byte, count int) (all []string) {
	for i := range count {
		all = append(all, fmt.Sprintf("10.%d.%d.%d", first, i/256, i%256))
	}
	return all
}

func TestLongListsOfBlocksMadeApartAddUp(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us")
		w.cutOff("us")
		rig.Must(t, errors.Join(all[0].block(manyAddresses(0, 2000)...), all[0].block(manyAddresses(1, 400)...), all[1].block(manyAddresses(2, 400)...)))
		w.heal()
		time.Sleep(settle)
		rig.Must(t, all[1].unblock(manyAddresses(0, 1000)...))
		time.Sleep(2 * time.Second)
		for _, in := range append(all, w.start("eu", "eu", "us")) {
			if count := len(in.blocked()); count != 1800 {
				t.Errorf("%s has %d blocks", in.region, count)
			}
		}
		time.Sleep(settle)
		before, _ := w.stores["eu"].Get(t.Context(), "blocks", "")
		time.Sleep(settle)
		if after, _ := w.stores["eu"].Get(t.Context(), "blocks", ""); after.Version != before.Version {
			t.Error("the regions never stop copying the list")
		}
	})
}

// fillUp gives the store one of each thing, and returns what expects them.
func fillUp(t *testing.T, in *instance) (expect func(*instance)) {
	rig.Must(t, errors.Join(in.addRule("saved"), in.block(manyAddresses(0, 600)...)))
	in.importMany("t", 2500)
	in.mustSetPlan("shut", "closed")
	in.Audit.Record(audit.Entry{Action: audit.Reset, What: "an old entry"})
	return func(in *instance) {
		t.Helper()
		if d := in.spend(1, "shut"); d.Allowed || !in.hasRule("saved") || len(in.blocked()) != 600 || in.countAccounts() != 2501 || len(in.trail(audit.Reset)) != 1 || in.Accounts.Lost() {
			t.Errorf("%s answers %q, and has %d blocks, %d accounts (lost: %v), the entries %q and the rules %s",
				in.region, d.Reason, len(in.blocked()), in.countAccounts(), in.Accounts.Lost(), in.trail(audit.Reset), in.Book.Current().Text)
		}
	}
}

func TestANewRegionHasEverythingFromItsFirstCheckAndKeepsItAlone(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		single := w.start("eu")
		time.Sleep(2 * time.Second)
		expect := fillUp(t, single)
		ticket := single.spend(1, "acme").Ticket
		single.stop()
		eu, us := w.start("eu", "us", "eu"), w.start("us", "us", "eu")
		for range 100 {
			if us.spend(1, "shut").Allowed || !us.hasRule("saved") || us.Accounts.Lost() {
				t.Fatalf("the newcomer lacks something, with its home in %s", us.Replica.Home().Name)
			}
			time.Sleep(300 * time.Millisecond)
		}
		if home := us.Replica.Home().Name; home != "us" {
			t.Errorf("its home is still %s", home)
		}
		rig.Must(t, us.Report(t.Context(), &limiter.Report{Ticket: ticket, Status: 500}))
		w.cutOff("eu")
		eu.kill()
		us.retire("eu")
		us.stop()
		us = w.start("us", "us")
		expect(us)
		if rig.Must(t, errors.Join(us.addRule("alone"), us.Loss.Look(t.Context()))); !us.Loss.Since().IsZero() {
			t.Error("the move passes for a loss of data")
		}
	})
}

func TestAStoreThatComesBackEmptyIsFilledAgain(t *testing.T) {
	for _, c := range []struct {
		name, emptied    string
		apart, restarted bool
	}{{"the leader", "eu", false, false}, {"while apart", "us", true, false}, {"with new instances", "us", false, true}} {
		t.Run(c.name, func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				all := w.found("eu", "us")
				expect := fillUp(t, all[1])
				time.Sleep(time.Minute)
				if c.apart {
					w.cutOff("us")
					time.Sleep(settle)
				} else if c.restarted {
					all[1].kill()
				}
				if w.stores[c.emptied].Wipe(); c.restarted {
					all[1] = w.start("us", "eu", "us")
					expect(all[1])
				}
				time.Sleep(settle)
				w.heal()
				time.Sleep(2 * settle)
				for _, in := range all {
					expect(in)
					if in.expectConflicts("region " + c.emptied + " lost data"); in.Replica.Home().Name != in.region || in.Loss.Since().IsZero() {
						t.Errorf("%s has its home in %s, and knows of a loss since %v", in.region, in.Replica.Home().Name, in.Loss.Since())
					}
				}
				accepted, err := all[0].Loss.Accept(t.Context())
				if rig.Must(t, errors.Join(err, all[1].Loss.Look(t.Context()))); !accepted || !all[1].Loss.Since().IsZero() {
					t.Error("the loss is not accepted everywhere")
				}
			})
		})
	}
}

func TestTheLossOfEveryStoreIsStillALossOfTheAccounts(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us")
		all[0].mustSetPlan("acme", "pro")
		time.Sleep(settle)
		w.stores["eu"].Wipe()
		w.stores["us"].Wipe()
		time.Sleep(time.Minute)
		for _, in := range all {
			if !in.Accounts.Lost() || in.Loss.Since().IsZero() {
				t.Errorf("%s has not noticed", in.region)
			}
		}
		all[0].importMany("t", 3)
		time.Sleep(settle)
		if all[0].Accounts.Lost() || all[1].Accounts.Lost() {
			t.Error("an import does not end the loss everywhere")
		}
	})
}

// In a fresh fleet, the first store to be filled is the home for a moment, and may alone hear of the first account.
func TestAHomeThatHasHeardOfNoAccountYetHasLostNone(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		eu := w.found("eu", "us")[0]
		w.set(func(_, to string) simstore.Faults { return simstore.Faults{Hang: to == "eu"} })
		time.Sleep(settle)
		_, err := w.stores["us"].Put(t.Context(), "accounts", store.Document{Body: []byte(`{"format":1,"id":"first"}`)}, 0)
		rig.Must(t, errors.Join(err, eu.Accounts.Refresh(t.Context())))
		w.heal()
		time.Sleep(settle)
		if eu.Replica.Home().Name != "eu" || eu.Accounts.Lost() {
			t.Errorf("its home is %s, and the accounts pass for lost: %t", eu.Replica.Home().Name, eu.Accounts.Lost())
		}
	})
}

func TestARegionWithNoInstancesIsKeptUpByTheOthers(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		eu := w.start("eu", "eu", "us")
		time.Sleep(settle)
		w.cutOff("us")
		time.Sleep(settle)
		eu.mustSetPlan("acme", "pro")
		w.heal()
		time.Sleep(settle)
		w.cutOff("us")
		if plan := w.start("us", "eu", "us").plan("acme"); plan != "pro" {
			t.Errorf("the plan is %q", plan)
		}
	})
}

func TestTheTrailListsEveryRegionsEntriesOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us", "ap")
		w.cutOff("ap")
		for _, in := range all {
			for i := range 450 {
				in.Audit.Record(audit.Entry{Action: audit.Credit, What: fmt.Sprint(in.region, i)})
			}
		}
		if err := all[0].Audit.Gather(t.Context()); err == nil || len(all[0].trail(audit.Credit)) != 900 {
			t.Errorf("during the cut eu lists %d, with the error %v", len(all[0].trail(audit.Credit)), err)
		}
		w.heal()
		time.Sleep(settle)
		for _, in := range all {
			if count := len(in.trail(audit.Credit)); count != 1350 {
				t.Errorf("%s lists %d", in.region, count)
			}
		}
	})
}

func TestATicketOfAFreshFleetIsGoodInEveryRegionAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		eu, us := w.start("eu", "eu", "us"), w.start("us", "eu", "us")
		for _, way := range [][2]*instance{{us, eu}, {eu, us}} {
			rig.Must(t, way[1].Report(t.Context(), &limiter.Report{Ticket: way[0].spend(1, "acme").Ticket, Status: 500}))
		}
		stranger := w.start("elsewhere")
		time.Sleep(settle)
		if err := eu.Report(t.Context(), &limiter.Report{Ticket: stranger.spend(1, "acme").Ticket, Status: 500}); !errors.Is(err, limiter.ErrBadTicket) {
			t.Errorf("another fleet's ticket gave %v", err)
		}
	})
}

// A failover, or a restart after a power cut, loses a second or two. That must not stop the exports.
func TestAStoreThatGoesBackIsRepairedAndABackupIsALoss(t *testing.T) {
	for lost, isLoss := range map[time.Duration]bool{1500 * time.Millisecond: false, 5 * time.Second: true, time.Minute: true} {
		t.Run(lost.String(), func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				all, us, tenants := w.found("eu", "us"), w.stores["us"], store.Collection{Name: "accounts/tenant"}
				all[0].mustSetPlan("acme", "old")
				state, _ := us.Get(t.Context(), "copying", "")
				backup, _, _ := us.ListRecords(t.Context(), tenants, "", 1)
				all[1].mustSetPlan("acme", "closed")
				time.Sleep(lost)
				latest, _ := us.Get(t.Context(), "copying", "")
				_, err := us.Put(t.Context(), "copying", store.Document{Body: state.Body, Version: latest.Version}, 0)
				rig.Must(t, err)
				held, _, _ := us.ListRecords(t.Context(), tenants, "", 1)
				held[0].Body = backup[0].Body
				us.WriteRecords(t.Context(), tenants, []store.Write{{Record: held[0]}})
				all[1].kill()
				restarted := w.start("us", "eu", "us")
				restarted.spend(1, "acme")
				time.Sleep(settle)
				if restarted.Replica.Home().Name != "us" || restarted.spend(1, "acme").Allowed {
					t.Errorf("its home is %s, with the plan %q", restarted.Replica.Home().Name, restarted.plan("acme"))
				}
				if rig.Must(t, all[0].Loss.Look(t.Context())); all[0].Loss.Since().IsZero() == isLoss {
					t.Errorf("eu knows of a loss since %v", all[0].Loss.Since())
				}
				all[0].expectConflicts("region us lost data")
			})
		})
	}
}

func TestWhileItsOwnStoreIsDownARegionUsesAnothers(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us", "ap")
		all[0].mustSetPlan("acme", "closed")
		w.set(func(_, to string) simstore.Faults { return simstore.Faults{Hang: to == "ap"} })
		time.Sleep(settle)
		rig.Must(t, errors.Join(all[2].addRule("meanwhile"), all[2].block("192.0.2.1")))
		if all[2].spend(1, "acme").Allowed || all[2].Accounts.Lost() {
			t.Error("it does not know the account")
		}
		w.heal()
		time.Sleep(settle)
		if in := w.start("ap", "eu", "us", "ap"); in.Replica.Home().Name != "ap" || !in.hasRule("meanwhile") || len(in.blocked()) != 1 || !all[2].Loss.Since().IsZero() {
			t.Error("its own store has not caught up, or passes for lost")
		}
	})
}

func TestTheInstanceThatReachesMostDoesTheCopying(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("eu", "us", "ap")
		all[1].kill()
		short := w.start("us", "us", "ap") // it has no address for eu
		w.set(func(from, to string) simstore.Faults { return simstore.Faults{Hang: from == "eu" && to == "us"} })
		time.Sleep(settle)
		all[0].mustSetPlan("acme", "pro")
		time.Sleep(2 * time.Second)
		if plan := short.plan("acme"); plan != "pro" {
			t.Errorf("the plan is %q", plan)
		}
	})
}

func TestAThirdRegionCarriesEachEditPromptly(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		all := w.found("us", "eu", "ap")
		w.set(func(from, to string) simstore.Faults {
			return simstore.Faults{Hang: from != to && from != "us" && to != "us"}
		})
		all[2].links["us"].Set(simstore.Faults{RoundTrip: 2 * distance, Hit: simstore.Everything}) // the copier can then come between its writes
		time.Sleep(settle)
		for i := range 40 {
			tenant := fmt.Sprint("tenant-", i)
			all[2].mustSetPlan(tenant, "pro")
			time.Sleep(2*time.Second + time.Duration(i)*19*time.Millisecond)
			if got := all[1].plan(tenant); got != "pro" {
				t.Errorf("edit %d has not arrived", i)
			}
		}
	})
}
