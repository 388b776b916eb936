package redis

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
)

// unanswered takes from the keys, in a call that must be sent and get no reply.
func unanswered(t *testing.T, s *Store, limit *meter.Limit, keys ...store.Key) *store.Unsure {
	t.Helper()
	s.layout.Load().byTag[tagOf(keys[0])].warm(t.Context())
	groups := take(s, 300*time.Millisecond, limit, keys...)
	unsure, ok := errors.AsType[*store.Unsure](groups[0].Err)
	if !ok || !store.MayHaveApplied(groups[len(groups)-1].Err) {
		t.Fatalf("got %v, and for the last group %v", groups[0].Err, groups[len(groups)-1].Err)
	}
	return unsure
}

func answerOn(t *testing.T, unsure error) (answer store.Inquiry) {
	t.Helper()
	group, _ := errors.AsType[*store.Unsure](unsure)
	rig.Eventually(t, "an answer", func() bool {
		var err error
		answer, err = group.Ask(t.Context())
		return err == nil
	})
	return answer
}

func expectFate(t *testing.T, unsure error, want store.Fate) {
	t.Helper()
	for range 2 {
		if got := answerOn(t, unsure); got.Fate != want {
			t.Fatalf("the fate is %v, want %v", got.Fate, want)
		}
	}
}

// lose returns the error of a call that held the receipt, and was never sent.
func lose(s *Store, r *receipt) error {
	g := &store.Group{}
	s.failUnsure([]*store.Group{g}, context.DeadlineExceeded, r)
	return g.Err
}

func awaitUsed(t *testing.T, s *Store, key store.Key, used int64) {
	t.Helper()
	rig.Eventually(t, "the call to land", func() bool {
		g := &store.Group{Peek: true, Charges: []store.Charge{{Key: key, Charge: meter.Charge{Limit: &daily}}}}
		s.Apply(t.Context(), []*store.Group{g})
		return g.Err == nil && g.Charges[0].Outcome.Used == used
	})
}

func TestALostRequestIsToldFromALostReply(t *testing.T) {
	server := rig.Redis(t)
	link, direct := rig.Toxiproxy(t, server.Addr), place{url: server.URL}.connect(t, Options{})
	client := admin(t, server)
	s := asDocumentedUser(t, place{url: "redis://" + link.Addr}, on(t, server)).connect(t, Options{})
	for _, full := range []string{"0", "1"} {
		keys := keyPerTag()[:3]
		expectUsed(t, s, 1, keys...)
		must(t, client.ConfigSet(t.Context(), "maxmemory", full).Err())
		expectUsed(t, s, 2, keys...)

		link.LoseReplies()
		lostReply := unanswered(t, s, &daily, keys...)
		awaitUsed(t, direct, keys[0], 3)
		hasty, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if _, err := lostReply.Ask(hasty); err == nil {
			t.Error("answered with no server")
		}
		cancel()
		link.Heal()
		awaitUsed(t, s, keys[0], 3)

		link.Hang()
		lostRequest := unanswered(t, s, &daily, keys...)
		link.Heal()
		awaitUsed(t, s, keys[0], 3)

		expectUsed(t, s, 4, keys...) // later calls do not disturb the receipts
		expectFate(t, lostReply, store.Applied)
		expectFate(t, lostRequest, store.Lost)
		expectUsed(t, s, 5, keys...)
	}
}

func TestAReceiptTellsWhichGroupsFittedAndWhen(t *testing.T) {
	server := rig.Redis(t)
	link := rig.Toxiproxy(t, server.Addr)
	s, direct := place{url: "redis://" + link.Addr}.connect(t, Options{}), place{url: server.URL}.connect(t, Options{})
	for _, limit := range []*meter.Limit{&daily, &dailyLog} { // the plain script, and the general one
		for _, costs := range [][]int64{{limit.Size, 1, limit.Size, 1, limit.Size}, {1, 1}} { // a short list after a longer one
			key, other := newKey(), newKey()
			expectUsed(t, s, 1, key)
			var groups []*store.Group
			for _, cost := range costs {
				groups = append(groups, &store.Group{Charges: []store.Charge{
					{Key: newKey(), Rule: "rule", Charge: meter.Charge{Limit: limit, Cost: 1}},
					{Key: other, Rule: "rule", Charge: meter.Charge{Limit: limit, Cost: cost}},
				}})
			}
			began := take(s, patience, limit, other)[0].Now
			s.layout.Load().byTag[0].warm(t.Context())
			link.LoseReplies()
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			s.Apply(ctx, append(groups, &store.Group{Charges: []store.Charge{{Key: key, Rule: "rule", Charge: meter.Charge{Limit: &daily, Cost: 1}}}}))
			cancel()
			awaitUsed(t, direct, key, 2)
			link.Heal()
			ended := take(direct, patience, limit, other)[0].Now
			for i, g := range groups {
				want := map[bool]store.Fate{true: store.Applied, false: store.Refused}[costs[i] == 1]
				if got := answerOn(t, g.Err); got.Fate != want || got.At <= began || got.At >= ended {
					t.Errorf("group %d of %v: %+v, want fate %v between %d and %d", i, costs, got, want, began, ended)
				}
			}
		}
	}
}

func TestALateCallAppliesNothingOnceItWasAskedAbout(t *testing.T) {
	onBothClients(t, func(t *testing.T, p place, _ func(...string)) {
		s := p.connect(t, Options{})
		for _, limit := range []*meter.Limit{&daily, &dailyLog} {
			key := newKey()
			c := newCall(tagOf(key), false)
			c.add(&store.Group{Charges: []store.Charge{{Key: key, Rule: "rule", Charge: meter.Charge{Limit: limit, Cost: 1}}}})
			sent := *s.receipts.take(c.tag)
			c.receipt = &sent
			c.prepare(moment{})
			expectFate(t, lose(s, new(sent)), store.Lost)
			for used := range int64(2) { // before and after the receipt has served another call
				s.send(t.Context(), s.layout.Load().byTag[c.tag], []*request{&c.request})
				if g := take(s, patience, limit, key)[0]; c.err == nil || g.Charges[0].Outcome.Used != used+1 {
					t.Fatalf("the late call gave %v, and %d are used", c.err, g.Charges[0].Outcome.Used)
				}
			}
		}
	})
}

func TestACallThatAHungServerRunsLaterIsChargedOnce(t *testing.T) {
	cluster := rig.RedisCluster(t, "--cluster-node-timeout", "60000")
	s, key := clusterPlace(cluster).connect(t, Options{}), newKey()
	expectUsed(t, s, 1, key)
	node := nodeAt(cluster, s.layout.Load().byTag[tagOf(key)].addr)
	s.layout.Load().byTag[tagOf(key)].warm(t.Context())
	node.Signal(syscall.SIGSTOP)
	unsure := unanswered(t, s, &daily, key)
	node.Signal(syscall.SIGCONT)
	if answerOn(t, unsure).Fate == store.Lost {
		expectUsed(t, s, 2, key)
	}
	expectUsed(t, s, 3, key)
}

func TestWhatCannotBeToldIsUntold(t *testing.T) {
	server := rig.Redis(t)
	s := place{url: server.URL}.connect(t, Options{})
	var first, last error
	for i := range mostReceipts {
		if last = lose(s, s.receipts.take(0)); i == 0 {
			first = last
		}
	}
	expectUsed(t, s, 1, newKey()) // on the last one's receipt, since no more are made
	expectFate(t, last, store.Untold)
	expectFate(t, first, store.Lost)
	if made := s.receipts.byTag[0].made; made != mostReceipts {
		t.Errorf("made %d receipts", made)
	}

	kept := s.receipts.keep(s.receipts.take(1))
	kept.named = kept.named.Add(-receiptLife)
	if call, err := s.ask(t.Context(), kept); err != nil || call.Fate != store.Untold {
		t.Errorf("of a receipt that may have expired: %v, %v", call, err)
	}

	s = place{url: rig.Redis(t, "--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru").URL}.connect(t, Options{})
	expectFate(t, lose(s, s.receipts.take(0)), store.Untold)
}

func TestOnlyLastingChargesLeaveAReceipt(t *testing.T) {
	server := rig.Redis(t)
	s, client := place{url: server.URL}.connect(t, Options{}), admin(t, server)
	receipts := func() []string { return client.Keys(t.Context(), "w{?}r2????????????????").Val() }
	short := meter.Bucket(10, meter.Second, 10)
	if take(s, patience, &short, keyPerTag()...); len(receipts()) != 0 {
		t.Errorf("a short limit left %q", receipts())
	}
	s.Apply(t.Context(), []*store.Group{{Charges: []store.Charge{{Key: newKey(), Rule: "rule", Charge: meter.Charge{Limit: &short, Op: meter.Owe, Cost: 1}}}}})
	if len(receipts()) != 1 {
		t.Errorf("a debt left %q", receipts())
	}
	for range 100 {
		expectUsed(t, s, 1, keyPerTag()...)
	}
	if left := receipts(); len(left) != 1 || client.TTL(t.Context(), left[0]).Val() < receiptTrusted {
		t.Errorf("100 calls, one after another, left %q", left)
	}
	r := s.receipts.byTag[0].free[0]
	r.named = r.named.Add(-receiptLife / 2)
	if expectUsed(t, s, 1, newKey()); len(receipts()) != 2 {
		t.Errorf("a key in the second half of its life served a call: %q", receipts())
	}
}
