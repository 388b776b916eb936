package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

// A receipt tells later whether a call that got no reply has run. It is a key that one call
// holds at a time. Calls on it have rising even numbers, and a script that changes a counter
// stores its number there. To ask about a call that has not run stores the odd number
// after it. A script that finds its own number or a higher one applies nothing.
//
// Setting a TTL is a third of a receipt's cost, so a key gets one only when it is created.
// It serves calls for the first half of its life, and a new key then takes its place.
const (
	receiptLife = 2 * time.Hour // as in start.lua
	// A receipt is trusted for less than its life, since the server's clock may run fast.
	receiptTrusted = receiptLife - 5*time.Minute
	mostReceipts   = 256 // of one instance, for each hash tag
)

type receipt struct {
	tag    byte
	key    any // a string, boxed once
	number int64
	named  time.Time
}

// age goes by whichever of the two clocks has counted more, since either can miss some time.
func (r *receipt) age() time.Duration {
	now := time.Now()
	return max(now.Sub(r.named), now.Round(0).Sub(r.named))
}

// receipts lends receipts to calls. That of an unanswered call is kept back until it has been asked about.
type receipts struct {
	mu    sync.Mutex
	byTag [len(tags)]struct {
		free, kept []*receipt
		made       int
	}
}

func (rs *receipts) take(tag byte) *receipt {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	var r *receipt
	switch pool := &rs.byTag[tag]; {
	case len(pool.free) > 0:
		r, pool.free = pool.free[len(pool.free)-1], pool.free[:len(pool.free)-1]
	case len(pool.kept) > 0 && pool.kept[0].age() > receiptLife:
		r, pool.kept = pool.kept[0], pool.kept[1:]
	case len(pool.kept) > 0 && pool.made >= mostReceipts: // that call can no longer be told
		r, pool.kept = pool.kept[len(pool.kept)-1], pool.kept[:len(pool.kept)-1]
	default:
		pool.made++
		r = &receipt{tag: tag}
	}
	if r.age() > receiptLife/2 {
		r.key, r.named = probeKey(tag)+"r1"+rand.Text()[:16], time.Now() // RECEIPT_SIZE in start.lua
	}
	r.number += 2
	return r
}

func (rs *receipts) give(r *receipt) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.byTag[r.tag].free = append(rs.byTag[r.tag].free, r)
}

// keep holds a receipt back, and returns a copy that stays as it is now.
func (rs *receipts) keep(r *receipt) receipt {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.byTag[r.tag].kept = append(rs.byTag[r.tag].kept, r)
	return *r
}

// settled frees the receipt that keep made this copy of, unless another call has had it since.
func (rs *receipts) settled(kept receipt) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	pool := &rs.byTag[kept.tag]
	if i := slices.IndexFunc(pool.kept, func(r *receipt) bool { return *r == kept }); i >= 0 {
		pool.free = append(pool.free, pool.kept[i])
		pool.kept = slices.Delete(pool.kept, i, i+1)
	}
}

// fence keeps call number ARGV[1] from running, and returns what the receipt held, or 0.
var fence = newScript(fmt.Sprintf(`
	local held, number = tonumber(redis.call('GET', KEYS[2]) or 0), tonumber(ARGV[1])
	if held < number then
		redis.call('EXPIRE', KEYS[2], 0) -- a full server lets a script go on once it has written
		redis.call('SETEX', KEYS[2], %d, string.format('%%d', number + 1))
	end
	return {held}`, receiptLife/time.Second))

// inquiry returns the store.Unsure.Applied of the call that holds the receipt.
func (s *Store) inquiry(r *receipt) func(context.Context) (bool, error) {
	kept := s.receipts.keep(r)
	return store.AskUntilAnswered(func(ctx context.Context) (bool, error) {
		ran, err := s.ask(ctx, kept)
		if err == nil {
			s.receipts.settled(kept)
		}
		return ran, err
	})
}

// ask reports whether the call that held the receipt may have run, and if not, sees that it never does.
func (s *Store) ask(ctx context.Context, r receipt) (bool, error) {
	reply, err := s.eval(ctx, fence, []string{routingKey(r.tag), r.key.(string)}, r.number)
	if err != nil {
		return false, err
	}
	if len(reply) != 1 {
		return false, errors.New("redis: the script returned no receipt")
	}
	held, _ := reply[0].(int64)
	// A receipt that may have expired or been evicted, or that a later call has written, proves nothing.
	unproven := r.age() > receiptTrusted || held == 0 && s.layout.Load().evicts != "" || held > r.number+1
	return held == r.number || unproven, nil
}
