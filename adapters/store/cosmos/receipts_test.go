package cosmos

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
	"github.com/weir-limiter/weir/tests/rig"
)

var plenty = meter.Bucket(1, meter.Day, 1000)

func takeOne(s *Store, key store.Key) *store.Group {
	return applyWithin(patience, s, group(key, meter.Charge{Limit: &plenty, Cost: 1}))
}

// unanswered takes 1 in a write whose request or reply is lost.
func unanswered(t *testing.T, server *rig.CosmosServer, s *Store, key store.Key, arrives bool) *store.Unsure {
	t.Helper()
	server.Inject(rig.CosmosFaults{Status: 408, Applied: arrives, LoseReplies: true, WritesOnly: true})
	defer server.Heal()
	groups := []*store.Group{group(key, meter.Charge{Limit: &plenty, Cost: 1}), group(key, meter.Charge{Limit: &plenty})}
	unsure, ok := errors.AsType[*store.Unsure](applyWithin(patience, s, groups...).Err)
	if !ok || !store.MayHaveApplied(groups[1].Err) {
		t.Fatalf("got %v and %v", groups[0].Err, groups[1].Err)
	}
	return unsure
}

func expectFate(t *testing.T, unsure *store.Unsure, want store.Fate) {
	t.Helper()
	for range 2 {
		if got, err := unsure.Ask(t.Context()); err != nil || got.Fate != want || got.At == 0 {
			t.Fatalf("got %+v, %v; want fate %v", got, err, want)
		}
	}
}

func TestALostRequestIsToldFromALostReply(t *testing.T) {
	t.Parallel()
	server, s := connected(t)
	other := open(t, server, Options{})
	for _, arrives := range []bool{false, true} {
		for _, before := range []int64{0, 1} {
			for _, since := range []int64{0, 1, 20} {
				t.Run(fmt.Sprintf("arrives=%v,before=%d,since=%d", arrives, before, since), func(t *testing.T) {
					key := newKey()
					for range before {
						takeOne(s, key)
					}
					unsure := unanswered(t, server, s, key, arrives)
					for i := range since {
						expect(t, takeOne([]*Store{s, other}[i%2], key).Err, nil)
					}
					if expectFate(t, unsure, map[bool]store.Fate{true: store.Applied, false: store.Lost}[arrives]); !arrives {
						takeOne(s, key)
					}
					expectUsed(t, takeOne(other, key), true, before+since+2)
				})
			}
		}
	}
}

func TestALostAttemptToCreateAnOldCounterIsTold(t *testing.T) {
	t.Parallel()
	server, s := connected(t)
	key, other := newKey(), open(t, server, Options{})
	for range mostReceipts + 5 {
		takeOne(other, key)
	}
	expectFate(t, unanswered(t, server, s, key, true), store.Lost)
}

func TestTheListIsLongerForAWhileAfterAFailure(t *testing.T) {
	t.Parallel()
	server := rig.Cosmos(t)
	var now atomic.Int64
	now.Store(store.Now())
	s, key := open(t, server, Options{Clock: now.Load, TrustClock: true}), newKey()
	takeOne(s, key)
	unsure := unanswered(t, server, s, key, false)
	for range 2 * mostReceipts {
		takeOne(s, key)
	}
	expectFate(t, unsure, store.Lost)
	now.Add(spareFor)
	takeOne(s, key)
	if kept := len(stored(t, s, key).Receipts) / receiptSize; kept != mostReceipts {
		t.Errorf("%d receipts are kept", kept)
	}
}

func TestALateWriteFailsOnceItWasAskedAbout(t *testing.T) {
	t.Parallel()
	server, s := connected(t)
	for _, before := range []int64{0, 1} {
		key, late := newKey(), &entry{}
		for range before {
			takeOne(s, key)
		}
		late.id = counterID(key)
		expect(t, s.reread(t.Context(), late), nil)
		unsure := unanswered(t, server, s, key, false)

		server.Inject(rig.CosmosFaults{LoseReplies: true, WritesOnly: true})
		if _, err := unsure.Ask(t.Context()); err == nil {
			t.Error("answered before it knew that its fence held")
		}
		server.Heal()
		expectFate(t, unsure, store.Lost)
		_, err := s.write(t.Context(), late, late.etag, counterItem{ID: late.id, TTL: forever})
		expect(t, err, errLost)
		expectUsed(t, takeOne(s, key), true, before+1)
	}
}

func TestWhatCannotBeToldIsUntold(t *testing.T) {
	t.Parallel()
	server, s := connected(t)
	for _, blur := range []func(store.Key){
		func(key store.Key) {
			for range mostReceipts + spareReceipts + 1 {
				takeOne(s, key)
			}
		},
		func(key store.Key) { // as the release before receipts writes
			e := &entry{id: counterID(key)}
			expect(t, s.reread(t.Context(), e), nil)
			_, err := s.write(t.Context(), e, e.etag, counterItem{ID: e.id, State: e.state, TTL: forever})
			expect(t, err, nil)
		},
	} {
		key := newKey()
		takeOne(s, key)
		unsure := unanswered(t, server, s, key, false)
		blur(key)
		expectFate(t, unsure, store.Untold)
	}
	unsure := unanswered(t, server, s, newKey(), false)
	s.clock.trusted = true
	s.clock.offset.Add(2 * meter.Day) // a counter that it created would have been deleted by now
	expectFate(t, unsure, store.Untold)
}

func TestReceiptsKeepAnItemWithin1KB(t *testing.T) {
	for rivals := range 13 {
		item := counterItem{ID: counterID(newKey()), State: make([]byte, 12), TTL: 86400}
		for range rivals {
			item.Rivals = append(item.Rivals, rival{1 << 31, store.Now(), 12_500})
		}
		for range 100 {
			item.list(item.Receipts, new(newReceipt("etag")), 0)
		}
		body, err := json.Marshal(item)
		if expect(t, err, nil); len(body) > priceStep-240 || rivals == 0 && len(item.Receipts) != mostReceipts*receiptSize {
			t.Errorf("with %d rivals: %d bytes, and %d receipts", rivals, len(body), len(item.Receipts)/receiptSize)
		}
	}
}

func TestAShortLimitLeavesNoReceipt(t *testing.T) {
	t.Parallel()
	_, s := connected(t)
	key := newKey()
	expect(t, applyWithin(patience, s, group(key, meter.Charge{Limit: new(meter.Bucket(1, meter.Second, 10)), Cost: 1})).Err, nil)
	if receipts := stored(t, s, key).Receipts; receipts != nil {
		t.Errorf("left %x", receipts)
	}
}
