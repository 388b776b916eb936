package cosmos

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-limiter/weir/adapters/store/internal/receipted"
	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// counterItem is a counter as stored. State begins with its format version.
type counterItem struct {
	ID       string            `json:"id"`
	State    []byte            `json:"state"`
	Marks    map[string][]byte `json:"marks,omitempty"`
	TTL      int64             `json:"ttl"`
	Rivals   []rival           `json:"rivals,omitempty"`
	Receipts []byte            `json:"receipts,omitempty"`
}

var errTwoKeys = errors.New("a call on Cosmos DB can charge only one key")

// Apply runs the groups, which must all be on one key, and saves them in one write.
func (s *Store) Apply(ctx context.Context, groups []*store.Group) {
	err := s.apply(ctx, groups)
	if err == nil {
		return
	}
	f, failed := errors.AsType[*failure](err)
	for _, g := range groups {
		if failed && f.landed && g.Admitted {
			g.Fail(&store.Unsure{Err: err, Ask: f.ask})
		} else {
			g.Fail(err)
		}
	}
}

func (s *Store) apply(ctx context.Context, groups []*store.Group) error {
	key, err := onlyKey(groups)
	if err != nil {
		return err
	}
	// Connecting sets the clock, so it comes before any arithmetic.
	if _, err := s.account.client(ctx); err != nil {
		return err
	}
	entry, err := s.cache.hold(ctx, counterID(key))
	if err != nil {
		return err
	}
	defer s.cache.release(entry)

	if !sleep(ctx, min(time.Until(entry.resume), timeLeft(ctx)/3)) {
		return store.ErrBusy
	}
	if s.clock.stalled() || entry.contended(s.id, s.clock.now()) { // a read sets the clock too
		return s.race(ctx, entry, groups, false)
	}
	inRun := entry.inRun(time.Now())
	changed, err := s.guess(ctx, entry, groups)
	if changed && !outrun(err) {
		return err
	}
	return s.race(ctx, entry, groups, changed && inRun)
}

// Pause is how long until this instance's next turn on the key. Apply waits for it
// anyway, but a caller that does so first can go on gathering groups meanwhile.
func (s *Store) Pause(key store.Key) time.Duration {
	return max(0, time.Until(s.cache.resume(counterID(key))))
}

func counterID(key store.Key) string { return hex.EncodeToString(key[:]) }

// guess runs the groups on the remembered counter, and lets the write prove it current.
// Without a write nothing is proved, and a refund elsewhere may have made room.
func (s *Store) guess(ctx context.Context, entry *entry, groups []*store.Group) (changed bool, err error) {
	if entry.deleted != 0 && entry.deleted < s.clock.now() {
		entry.remember("", counterItem{})
	}
	return s.step(ctx, entry, groups, attempt{began: time.Now()})
}

// attempt is one try at a counter.
type attempt struct {
	began time.Time
	retry bool // the one before lost a race
}

// race reads and writes until a write holds or none is needed, or time runs out.
func (s *Store) race(ctx context.Context, entry *entry, groups []*store.Group, retry bool) error {
	for ; ; retry = true {
		began := time.Now()
		err := s.reread(ctx, entry)
		if err == nil {
			_, err = s.step(ctx, entry, groups, attempt{began, retry})
		}
		if err != nil && retry && timeLeft(ctx) <= 0 {
			return fmt.Errorf("%w: %w", store.ErrBusy, err) // the races used the time up, not the store
		}
		if !outrun(err) {
			return err
		}
		// A write that the deadline cut off could spend for a request that is refused.
		took := time.Since(began)
		if wait := jitter(took / 2); timeLeft(ctx) < wait+took || !sleep(ctx, wait) {
			return store.ErrBusy
		}
	}
}

// outrun reports whether an attempt did nothing, and a new one may do better.
func outrun(err error) bool {
	return errors.Is(err, errLost) || errors.Is(err, errAbsent) || repeatable(err)
}

func (s *Store) reread(ctx context.Context, entry *entry) error {
	var item counterItem
	etag, err := s.read(ctx, entry, entry.etag, &item)
	if err == nil && etag != entry.etag {
		entry.remember(etag, item)
	}
	return err
}

// step runs the groups on the entry's counter, and writes it if they change it.
func (s *Store) step(ctx context.Context, entry *entry, groups []*store.Group, try attempt) (changed bool, err error) {
	state, err := meter.Decode(entry.state)
	if err != nil {
		return false, err
	}
	var shares marks
	if slices.ContainsFunc(groups, (*store.Group).IsFair) || len(entry.marks) > 0 {
		if shares, err = decodeMarks(entry.marks); err != nil {
			return false, err
		}
	}
	now := s.clock.now()
	changed, wholeAt := run(groups, &state, shares, now)
	if !changed {
		return false, nil
	}
	item := counterItem{ID: entry.id, State: state.Encode(nil), TTL: ttlFor(wholeAt - now), Rivals: entry.signed(s.id, now, try.retry)}
	if shares != nil {
		item.Marks = shares.encode(now)
	}
	var own *receipt
	if wantsReceipt(groups) {
		own = new(newReceipt(entry.etag))
	}
	item.list(entry.receipts, own, s.spare())
	sent := time.Now()
	etag, err := s.write(ctx, entry, entry.etag, item)
	if err == nil || outrun(err) {
		entry.timed(time.Since(sent))
	}
	if f, failed := errors.AsType[*failure](err); failed && own != nil {
		f.ask = s.inquiry(&lostWrite{id: entry.id, etag: entry.etag, receipt: *own, at: now, lapses: max(wholeAt, now) + ttlMargin/2})
	}
	if err != nil {
		return true, err
	}
	entry.won(try.began, item.Rivals)
	entry.remember(etag, item)
	if item.TTL != forever {
		entry.deleted = now + item.TTL*meter.Second
	}
	return true, nil
}

// run applies the groups to their one counter, and says until when it must be kept.
func run(groups []*store.Group, state *meter.State, shares marks, now int64) (changed bool, wholeAt int64) {
	var states []*meter.State
	for _, g := range groups {
		for len(states) < len(g.Charges) {
			states = append(states, state)
		}
		changed = g.RunFair(states, g.Marks(shares.find), now) || changed
	}
	var last *meter.Limit
	for _, g := range groups {
		for i := range g.Charges {
			c := &g.Charges[i]
			if c.State = *state; c.Fair {
				c.MarkState = shares.find(c.Mark)
			}
			if c.Limit != last {
				last, wholeAt = c.Limit, max(wholeAt, state.KeptUntil(c.Limit))
			}
		}
	}
	return changed, wholeAt
}

func wantsReceipt(groups []*store.Group) bool {
	for _, g := range groups {
		for i := range g.Charges {
			if c := &g.Charges[i]; g.Changes(c) && receipted.Wanted(c) {
				return true
			}
		}
	}
	return false
}

func onlyKey(groups []*store.Group) (key store.Key, err error) {
	seen := false
	for _, g := range groups {
		for i := range g.Charges {
			if seen && g.Charges[i].Key != key {
				return key, errTwoKeys
			}
			key, seen = g.Charges[i].Key, true
		}
	}
	return key, nil
}
