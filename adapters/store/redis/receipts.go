package redis

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

// A receipt tells later what a call that got no reply has done. It is a key that one call
// holds at a time. Calls on it have rising even numbers, and a script that changes a counter
// stores its number there, with the time and the groups that it refused. To ask about a call that
// has not run stores the odd number after it. A script that finds its own number or a higher one applies nothing.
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
		r.key, r.named = probeKey(tag)+"r2"+rand.Text()[:16], time.Now() // RECEIPT_SIZE in start.lua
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

// fence keeps call number ARGV[1] from running. It returns what the receipt held: see RECEIPT in start.lua.
var fence = newScript(fmt.Sprintf(`
	local held, number = redis.call('GET', KEYS[2]) or struct.pack('<I7I7H', 0, 0, 0), tonumber(ARGV[1])
	local last, at, refusals, from = struct.unpack('<I7I7H', held)
	if last < number then
		redis.call('EXPIRE', KEYS[2], 0) -- a full server lets a script go on once it has written
		redis.call('SETEX', KEYS[2], %d, struct.pack('<I7I7H', number + 1, 0, 0))
	end
	return {last, at, held:sub(from, from + 2 * refusals - 1)}`, receiptLife/time.Second))

// callFate is what a receipt says of its call.
type callFate struct {
	store.Inquiry
	refused map[int]bool // by the group's place in the call
}

// failUnsure fails the groups of a call that may have run. If it held a receipt, they can be asked about.
func (s *Store) failUnsure(groups []*store.Group, err error, r *receipt) {
	if r == nil {
		store.FailAll(groups, &store.Unsure{Err: err})
		return
	}
	kept := s.receipts.keep(r)
	askOfCall := store.AskUntilAnswered(func(ctx context.Context) (callFate, error) {
		call, err := s.ask(ctx, kept)
		if err == nil {
			s.receipts.settled(kept)
		}
		return call, err
	})
	for i, g := range groups {
		g.Fail(&store.Unsure{Err: err, Ask: func(ctx context.Context) (store.Inquiry, error) {
			call, err := askOfCall(ctx)
			if call.refused[i] {
				call.Fate = store.Refused
			}
			return call.Inquiry, err
		}})
	}
}

// ask reads the fate of the call that held the receipt. If that has not run, it never will.
func (s *Store) ask(ctx context.Context, r receipt) (call callFate, err error) {
	reply, err := s.eval(ctx, fence, []string{routingKey(r.tag), r.key.(string)}, r.number)
	if err != nil {
		return call, err
	}
	if len(reply) != 3 {
		return call, errors.New("redis: the script returned no receipt")
	}
	switch held, _ := reply[0].(int64); {
	case held == r.number:
		call.Fate, call.refused = store.Applied, map[int]bool{}
		call.At, _ = reply[1].(int64)
		refused, _ := reply[2].(string)
		for group := range slices.Chunk([]byte(refused), 2) {
			call.refused[int(binary.LittleEndian.Uint16(group))] = true
		}
	// A receipt that may have expired or been evicted, or that a later call has written, proves nothing.
	case r.age() > receiptTrusted, held == 0 && s.layout.Load().evicts != "", held > r.number+1:
	default:
		call.Fate = store.Lost
	}
	return call, nil
}
