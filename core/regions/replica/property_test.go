package replica_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/audit"
	"github.com/weir-limiter/weir/tests/rig"
	"github.com/weir-limiter/weir/tests/simstore"
)

var seeds = flag.Int("seeds", 12, "how many schedules of edits and faults to run")

// edit is one call, as its caller saw it.
type edit struct {
	subject, value string
	replaced       string // what the caller was shown, of an account
	began, ended   time.Time
	acknowledged   bool
}

// history is the edits of one run.
type history struct {
	mu                      sync.Mutex
	rules, accounts, blocks []edit
}

func (h *history) record(list *[]edit, e edit, call func(*edit) error) {
	e.began = time.Now()
	err := call(&e)
	e.ended, e.acknowledged = time.Now(), err == nil
	h.mu.Lock()
	defer h.mu.Unlock()
	*list = append(*list, e)
}

func TestNoAcknowledgedEditIsLostWithoutAWord(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				random := rand.New(rand.NewPCG(seed, 0))
				names := []string{"eu", "us", "ap"}[:2+seed%2]
				w.racing = seed%3 == 0
				all, h := w.found(names...), new(history)
				var calls sync.WaitGroup
				for step := range 120 {
					i := random.IntN(len(all))
					switch in, dice := all[i], random.IntN(100); {
					case dice < 12:
						w.set(someFaults(random, names))
					case dice < 16:
						in.kill()
						all[i] = w.start(in.region, names...)
					default:
						calls.Go(h.someEdit(random, in, step))
					}
					time.Sleep(time.Duration(random.ExpFloat64() * float64(500*time.Millisecond)))
				}
				w.heal()
				calls.Wait()
				time.Sleep(3 * settle)
				h.judge(t, all)
				for _, name := range names {
					if left := w.listedChanges(name); left != "" {
						t.Errorf("%s still has the lists %s", name, left)
					}
				}
			})
		})
	}
}

func someFaults(random *rand.Rand, names []string) func(from, to string) simstore.Faults {
	hit, kind := names[random.IntN(len(names))], random.IntN(8)
	return func(from, to string) simstore.Faults {
		crosses := (from == hit) != (to == hit)
		return [...]simstore.Faults{
			{}, {},
			{Hang: crosses},
			{Hang: crosses && from == hit},                // one way
			{Hang: crosses && from != "ap" && to != "ap"}, // a third region still reaches both
			{LoseReplies: crosses, Spared: 0.7},
			{LoseReplies: true, Spared: 0.9},
			{Hang: to == hit}, // the store itself
		}[kind]
	}
}

func (h *history) someEdit(random *rand.Rand, in *instance, step int) func() {
	dice, which, removes := random.IntN(10), random.IntN(4), random.IntN(4) == 0
	return func() {
		switch {
		case dice < 2:
			h.record(&h.rules, edit{value: fmt.Sprint("r", step)}, func(e *edit) error { return in.addRule(e.value) })
		case dice < 7:
			e := edit{subject: fmt.Sprint("t", which), value: fmt.Sprint("p", step)}
			if removes {
				e.value = ""
			}
			h.record(&h.accounts, e, func(e *edit) (err error) {
				if e.replaced, err = in.setPlan(e.subject, e.value); e.value == "" && e.replaced == "" {
					return fmt.Errorf("there is no such account (%v)", err != nil)
				}
				return err
			})
		case removes:
			h.record(&h.blocks, edit{subject: fmt.Sprint("192.0.2.", which)}, func(e *edit) error {
				if changed, err := in.Blocks.Unblock(networks(e.subject)); err != nil || changed == 0 {
					return fmt.Errorf("there is no such block (%v)", err != nil)
				}
				return nil
			})
		default:
			h.record(&h.blocks, edit{subject: fmt.Sprint("192.0.2.", which), value: "blocked"}, func(e *edit) error { return in.block(e.subject) })
		}
	}
}

// state is all that an instance has in force.
func (in *instance) state() map[string]string {
	state := map[string]string{"rules": in.Book.Current().Tag, "conflicts": strings.Join(slices.Sorted(maps.Keys(in.conflictIDs())), " ")}
	for i := range 4 {
		state[fmt.Sprint("t", i)] = in.plan(fmt.Sprint("t", i))
	}
	for _, address := range in.blocked() {
		state[address] = "blocked"
	}
	return state
}

func (in *instance) conflictIDs() map[string]bool {
	entries, err := in.Audit.Entries(in.w.Context())
	rig.Must(in.w, err)
	ids := map[string]bool{}
	for _, e := range entries {
		ids[e.ID] = true
	}
	return ids
}

func (h *history) judge(t *testing.T, all []*instance) {
	final, conflicts := all[0].state(), strings.Join(all[0].trail(audit.Conflict), "\n")
	for _, in := range all[1:] {
		if state := in.state(); !maps.Equal(state, final) {
			t.Errorf("%s has %v, and %s %v", all[0].region, final, in.region, state)
		}
	}
	acknowledged := 0
	for _, e := range h.rules {
		if e.acknowledged && !all[0].hasRule(e.value) {
			t.Errorf("the rule %s is lost", e.value)
		}
	}
	for _, e := range slices.Concat(h.accounts, h.blocks) {
		if !e.acknowledged {
			continue
		}
		acknowledged++
		// What is in force must be from this edit, or from one that was not over before it began.
		stands := func(other edit) bool {
			return other.subject == e.subject && other.value == final[e.subject] && (!other.ended.Before(e.began) || !other.acknowledged)
		}
		if !slices.ContainsFunc(slices.Concat(h.accounts, h.blocks), stands) {
			t.Errorf("%+v gave way to the earlier %q", e, final[e.subject])
		}
	}
	for _, e := range h.accounts {
		seen := slices.ContainsFunc(h.accounts, func(other edit) bool { return other.subject == e.subject && other.replaced == e.value })
		if e.acknowledged && e.value != "" && final[e.subject] != e.value && !seen && !strings.Contains(conflicts, `"`+e.value+`"}} gave way`) {
			t.Errorf("%+v is lost without a word; the conflicts are\n%s", e, conflicts)
		}
	}
	if acknowledged < 10 {
		t.Errorf("only %d edits were acknowledged", acknowledged)
	}
}
