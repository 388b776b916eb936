package limiter

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/weir-limiter/weir/core/store"
)

// Nobody knows when a slot will be free, so no turn can be booked for it. A request that finds
// none is refused by the store, which spends nothing, and waits in this instance's line for that
// counter. When the line calls it, its whole check runs again.
//
// Each line posts notices of its waiters on a ledger in the store. They tell the other instances
// who is ahead, and the ledger is a gate that sends new arrivals to the back.

// lineKey names the waiters that take their turns in order, and their gate. Those under a lower
// limit, or with another fair share, wait apart: they would hold up others for whom there is room.
func lineKey(slot *store.Charge) store.Key {
	return keyBeside(slot.Key, string(binary.AppendVarint(append([]byte("line"), slot.Mark[:]...), slot.Limit.Size)))
}

// addLineGate keeps a request from passing those who wait, unless it has waited its turn among
// them. A high priority that cannot wait is let by, since it would have been first.
func (e *Engine) addLineGate(r *Request, d *Decision, l *Limit, mayQueue bool) {
	key := lineKey(&d.group.Charges[l.charge])
	urgent := r.Priority == High && (!mayQueue || r.Defer || r.Peek || e.patience(r, l.Rule.Queue) == 0)
	if !l.Shadow && !urgent && !slices.Contains(r.calledBy, key) {
		d.addGate(l, gate(key, &noticeLimit, l.Rule.Name, l.Rule.Regions))
	}
}

// AwaitedSlot returns the limit whose slot a refused request can wait for, if any, and the name of
// its line. A request starts to wait only if nothing else refuses it. Once it is waiting, its other
// limits have a say only when it has a slot.
func (d *Decision) AwaitedSlot(waiting bool) (awaited *Limit, line store.Key) {
	if d.Allowed || d.Reason == CostExceedsLimit {
		return nil, line
	}
	for i := range d.Limits {
		switch l := &d.Limits[i]; {
		case !l.Exceeded || l.Shadow:
		case !l.Rule.QueuesForSlots():
			if !waiting {
				return nil, line
			}
		case awaited == nil || l.charge < awaited.charge:
			awaited = l
		}
	}
	if awaited != nil {
		line = lineKey(&d.group.Charges[awaited.charge])
	}
	return awaited, line
}

// awaitSlot holds a request that was refused for want of a slot, and reports whether it did.
func (e *Engine) awaitSlot(ctx context.Context, r *Request, d *Decision) (held bool) {
	l, line := d.AwaitedSlot(false)
	if l == nil || r.Defer || r.Peek || e.patience(r, l.Rule.Queue) == 0 {
		return false
	}
	w := &slotWaiter{waiter: waiter{priority: r.Priority, began: d.Began}, start: time.Now(), calls: make(chan Reason, 1)}
	again, refusal := *r, Reason("")
	for refusal == "" {
		if l != nil {
			refusal = e.joinLine(w, line, l, &d.group.Charges[l.charge])
		}
		if refusal == "" {
			refusal = e.awaitCall(ctx, r, w)
		}
		if refusal != "" {
			break
		}
		if again.waited = time.Since(w.start); !slices.Contains(again.calledBy, w.line.key) {
			again.calledBy = append(again.calledBy, w.line.key)
		}
		e.decide(ctx, &again, d)
		if l, line = d.AwaitedSlot(true); l == nil && d.Reason != Busy && d.Reason != StoreUnavailable {
			break
		} else if l == nil { // the store failed it, and may not next time
			e.queue.answerCall(w)
		}
	}
	e.endWait(ctx, r, d, w, refusal)
	return true
}

// awaitCall returns "" when it is time to try again.
func (e *Engine) awaitCall(ctx context.Context, r *Request, w *slotWaiter) Reason {
	left := duration(e.patience(r, w.rule.Queue)) - time.Since(w.start)
	if !r.Deadline.IsZero() {
		left = min(left, time.Until(r.Deadline))
	}
	if left <= 0 {
		return QueueTimeout
	}
	timeout := time.NewTimer(left)
	defer timeout.Stop()
	select {
	case refusal := <-w.calls:
		return refusal
	case <-timeout.C:
	case <-ctx.Done():
	case <-e.queue.stopped:
	}
	return QueueTimeout
}

// endWait takes the waiter out of its line, and makes the decision that of the whole wait.
func (e *Engine) endWait(ctx context.Context, r *Request, d *Decision, w *slotWaiter, refusal Reason) {
	hurried := !r.Deadline.IsZero()
	// A process may be frozen once it has answered, and its notice would keep a slot idle.
	if withdrawn := e.queue.leaveLine(w); withdrawn != nil && !hurried {
		<-withdrawn
	}
	if d.Allowed && (ctx.Err() != nil || hurried && time.Now().After(r.Deadline)) { // it left while it was taking its slot
		e.giveBack(d.group.Undo().Charges)
		refusal, d.Delay = QueueTimeout, 0
	}
	if refusal == "" {
		e.countStrikes(ctx, d)
	} else {
		d.refuse(refusal, w.rule, max(w.retryAfter-time.Since(w.refused), troubleRetry))
	}
	d.Request = r
	d.NoteWait(w.key, w.began, time.Since(w.start))
}

// NoteWait makes the decision that of a request that began earlier, and waited for the counter's slot.
func (d *Decision) NoteWait(counter store.Key, began int64, waited time.Duration) {
	d.Began, d.Waited = began, waited
	for i := range d.Limits {
		if l := &d.Limits[i]; l.Key == counter && d.Allowed {
			l.Wait = waited
		}
	}
}
