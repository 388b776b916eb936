package limiter

import (
	"context"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/weir-limiter/weir/core/rules"
	"github.com/weir-limiter/weir/core/store"
)

const (
	defaultSlotPoll = 30 * time.Millisecond
	// Past this many lines, they poll less often, so that together they poll no more.
	quickLines = 250
	// The first waiter tries this often even with no slot in sight, since its rule or account may have changed.
	retryEvery = 250 * time.Millisecond
)

// slotLine is this instance's waiters for one counter's slots. The queue's mutex guards it.
type slotLine struct {
	key, counter store.Key
	rule         string
	scope        store.Scope
	waiters      []*slotWaiter // in the order of their turns; the line ends when it is empty
	joined       []*slotWaiter // since it last saw how many wait elsewhere
	elsewhere    int64

	called sync.WaitGroup // the waiters that have yet to answer a call
	wake   chan struct{}
	ended  chan struct{} // closed when its notices are withdrawn
}

type slotWaiter struct {
	waiter
	start  time.Time
	line   *slotLine
	calls  chan Reason // "" to try again
	called bool

	// From its last refusal.
	rule       *rules.Rule
	slot       store.Charge
	refused    time.Time
	retryAfter time.Duration
}

// MostWaiters is how long a request of that priority may make a line for the rule's slots. As in
// a bucket's queue, the reserve's share is kept for a high priority, and a low one gets half.
func MostWaiters(rule *rules.Rule, priority Priority) int64 {
	most := float64(rule.Queue.MaxSize)
	if priority != High {
		most *= 1 - rule.Reserve
	}
	if priority == Low {
		most /= 2
	}
	return max(int64(most+0.5), 1)
}

// joinLine puts the waiter in the line, unless it is there already or there is no room.
func (e *Engine) joinLine(w *slotWaiter, key store.Key, l *Limit, slot *store.Charge) (refusal Reason) {
	q := &e.queue
	if w.line != nil && w.line.key != key {
		q.leaveLine(w)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	w.key, w.rule, w.slot, w.refused, w.retryAfter = l.Key, l.Rule, *slot, time.Now(), l.Wait
	if w.line != nil {
		w.answer()
		return ""
	}
	line := q.slots[w.key][key]
	if q.isFull(&w.waiter) || line != nil && int64(len(line.waiters))+line.elsewhere >= MostWaiters(w.rule, w.priority) {
		return QueueFull
	}
	if line == nil {
		line = &slotLine{key: key, counter: w.key, rule: l.Rule.Name, scope: l.Rule.Regions, wake: make(chan struct{}, 1), ended: make(chan struct{})}
		if q.slots[w.key] == nil {
			q.slots[w.key] = map[store.Key]*slotLine{}
		}
		q.slots[w.key][key] = line
		q.slotLines++
		go e.serveLine(line)
	}
	place := sort.Search(len(line.waiters), func(i int) bool { return line.waiters[i].behind(&w.waiter) })
	w.line, line.waiters, line.joined = line, slices.Insert(line.waiters, place, w), append(line.joined, w)
	if q.count(&w.waiter, 1); place == 0 && len(line.waiters) > 1 {
		line.wakeUp()
	}
	return ""
}

// leaveLine returns the line's ended if the waiter was its last.
func (q *queue) leaveLine(w *slotWaiter) (ended <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	line := w.line
	if line == nil {
		return nil
	}
	w.answer()
	q.count(&w.waiter, -1)
	i := slices.Index(line.waiters, w)
	if w.line, line.waiters = nil, slices.Delete(line.waiters, i, i+1); len(line.waiters) > 0 {
		return nil
	}
	if delete(q.slots[line.counter], line.key); len(q.slots[line.counter]) == 0 {
		delete(q.slots, line.counter)
	}
	q.slotLines--
	line.wakeUp()
	return line.ended
}

func (w *slotWaiter) call(refusal Reason) {
	w.called = true
	w.line.called.Add(1)
	w.calls <- refusal
}

func (w *slotWaiter) answer() {
	if w.called {
		select {
		case <-w.calls: // it left before it heard
		default:
		}
		w.called = false
		w.line.called.Done()
	}
}

func (q *queue) answerCall(w *slotWaiter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	w.answer()
}

func (l *slotLine) wakeUp() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// slotFreed spares one of the counter's lines the wait for its next poll.
func (q *queue) slotFreed(counter store.Key) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, line := range q.slots[counter] {
		line.wakeUp()
		return
	}
}

// serveLine looks at the slots and the other instances' notices, and calls as many waiters as
// can go, until none is left. One store call serves a look, however many wait.
func (e *Engine) serveLine(line *slotLine) {
	defer close(line.ended)
	q, board, tried := &e.queue, noticeBoard{key: line.key, rule: line.rule, scope: line.scope}, time.Now()
	for {
		q.mu.Lock()
		now, joined, own := e.options.Clock(), line.joined, line.summary()
		line.joined = nil
		groups := []*store.Group{board.update(own, now)}
		if len(own) > 0 {
			groups = append(groups, &store.Group{Began: now, Peek: true, Charges: []store.Charge{line.waiters[0].slot}})
		}
		q.mu.Unlock()
		if e.options.Store.Apply(context.Background(), groups); len(own) == 0 {
			return
		}
		others := board.read(groups[0], e.options.Clock())

		q.mu.Lock()
		look, called := groups[1], 0
		if look.Admitted {
			called = line.callWhoFits(&look.Charges[0], others)
		}
		line.turnAwayExcess(joined, others.count(), called)
		if !look.Admitted && len(line.waiters) > 0 && !line.waiters[0].called && time.Since(tried) >= retryEvery {
			line.waiters[0].call("")
			called = 1
		}
		calls := slices.Clone(line.waiters[:called])
		pause := e.options.SlotPoll * time.Duration(max(q.slotLines, quickLines)) / quickLines
		q.mu.Unlock()

		if line.called.Wait(); q.anyLeft(line, calls) {
			continue
		} else if called > 0 {
			tried = time.Now()
		}
		timer := time.NewTimer(pause*3/4 + rand.N(pause/2)) // lines that poll in step would always win in the same order
		select {
		case <-timer.C:
		case <-line.wake:
			timer.Stop()
		}
	}
}

func (q *queue) anyLeft(line *slotLine, waiters []*slotWaiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(waiters, func(w *slotWaiter) bool { return w.line != line })
}

// callWhoFits hands out the free slots, less those that waiters ahead on other instances need.
func (l *slotLine) callWhoFits(look *store.Charge, others notices) (called int) {
	free := look.Outcome.Remaining + look.Kept()
	for _, w := range l.waiters {
		if free -= w.slot.Cost; free < w.slot.Kept()+others.ahead(w) {
			break
		}
		w.call("")
		called++
	}
	return called
}

// turnAwayExcess refuses those who joined when, unknown to this instance, the fleet's line was full.
func (l *slotLine) turnAwayExcess(joined []*slotWaiter, elsewhere int64, called int) {
	l.elsewhere = elsewhere
	all := int64(len(l.waiters)-called) + elsewhere
	for _, w := range slices.Backward(joined) {
		if w.line == l && !w.called && all > MostWaiters(w.rule, w.priority) {
			w.call(QueueFull)
			all--
		}
	}
}

// summary has a notice for each priority that waits.
func (l *slotLine) summary() (own notices) {
	for rest := l.waiters; len(rest) > 0; {
		first := rest[0]
		n := sort.Search(len(rest), func(i int) bool { return rest[i].priority < first.priority })
		own, rest = append(own, notice{priority: first.priority, waiters: int64(n), since: first.began, firstCost: first.slot.Cost}), rest[n:]
	}
	return own
}
