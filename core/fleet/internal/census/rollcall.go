package census

import (
	"context"
	"slices"

	"github.com/weir-limiter/weir/core/meter"
	"github.com/weir-limiter/weir/core/store"
)

// A roll call is one entry of a ledger that lies on the shard in question. An instance that
// is recovering opens one, and every instance adds 1 to the newest as soon as it owes that
// shard nothing. An entry that has reached the size of the fleet thus proves that all debts
// from before it are paid. It needs no clocks to agree.

// rollLife is short, so that the answer of an instance that has died since is not counted for long.
const rollLife = renewEach

type rollCall struct {
	called, calledAfter  int64 // the last that this instance opened, and the trouble that it did so for
	answered, answeredAt int64
}

// Shard is where an instance stands with a shard that answers.
type Shard struct {
	ID      byte
	Owed    bool
	Trouble int64 // if it is recovering, a number that changes with each failure
	// Paid is the result: no instance has debts there from before that trouble.
	Paid bool
}

func (c *Census) rollKey(shard byte) store.Key {
	key := store.KeyOf([]byte("\x00roll call\x00" + c.namespace))
	key[0] = shard
	return key
}

// CallRoll answers other instances' roll calls, and holds this one's own.
func (c *Census) CallRoll(ctx context.Context, shards []Shard) {
	reads := make([]*store.Group, len(shards))
	for i, sh := range shards {
		reads[i] = c.group(c.rollKey(sh.ID), meter.Charge{})
	}
	c.store.Apply(ctx, reads)
	for i, read := range reads {
		if sh := &shards[i]; read.Err == nil && !sh.Owed {
			sh.Paid = c.answer(ctx, sh, read)
		}
	}
}

func (c *Census) answer(ctx context.Context, sh *Shard, read *store.Group) (paid bool) {
	r, rolls := &c.rolls[sh.ID], read.Charges[0].State.Entries
	var newest int64
	if len(rolls) > 0 {
		newest = rolls[len(rolls)-1].Expiry
	}
	if sh.Trouble != 0 && (r.calledAfter != sh.Trouble || newest < r.called) {
		newest = max(read.Now+rollLife, newest+1, r.answered+1)
		r.called, r.calledAfter = newest, sh.Trouble
	}
	if newest > r.answered {
		g := c.apply(ctx, read.Charges[0].Key, meter.Charge{Op: meter.CatchUp, Cost: 1, Entry: newest})
		if g.Err == nil || store.MayHaveApplied(g.Err) { // never twice
			r.answered, r.answeredAt = newest, g.Began
		}
		if g.Err == nil {
			rolls = g.Charges[0].State.Entries
		}
	}
	// Instances of the first release do not answer.
	fleet := c.count.Load() - c.earlier.Load()
	return sh.Trouble != 0 && slices.ContainsFunc(rolls, func(e meter.Entry) bool { return e.Expiry >= r.called && e.Amount >= fleet })
}
