package meter

// Op is what a charge does to a counter.
type Op uint8

// Only Take can be refused. The methods below go by this order.
const (
	// Take spends Cost if it fits. A cost of 0 needs room for 1. In a queue, its turn
	// is no earlier than Entry.
	Take Op = iota
	// Give returns Cost: to the ledger entry named by Entry, or to the bucket. In a
	// queue, Entry names the Take's turn, and Extra is the part of its cost that is not
	// returned. A future turn that the counter does not list returns nothing.
	Give
	// Owe spends Cost whether it fits or not: on the ledger entry named by Entry if
	// that is live, or else on a new one. With no Entry, it is a check that always fits.
	// On a fair bucket, Extra is the cost of a Take that was Unheard.
	Owe
	// CatchUp records Cost that was admitted elsewhere: a bucket goes no lower than
	// empty, and a ledger takes it only if Entry is still live.
	CatchUp
	// Reset makes the counter whole, but for its leases and booked turns.
	Reset
	// Lease prepays up to Cost tokens of a Leased bucket: as many as it holds, while
	// all leases together stay within Extra.
	Lease
	// Release ends the lease named by Entry. Cost is what it granted, and Extra of
	// that was not spent. A lease that has expired returns nothing.
	Release
	// Grant gives a fixed window a credit of Cost, good until Entry. Extra is its ID.
	Grant
	// Revoke ends the credit whose ID is Extra.
	Revoke
	// Note raises the Noted of the Window that ends at Entry to Extra.
	Note
	// Filed drops the Window that ends at Entry, if its Changed is still Extra.
	Filed
	// Read changes nothing, and its Outcome has the Billing.
	Read
	// Exchange carries out a Move between regions.
	Exchange
)

// counts reports whether it spends or returns a cost.
func (o Op) counts() bool { return o <= CatchUp }

// OnBilling reports whether it is about a fixed window's credits, usage or regions.
func (o Op) OnBilling() bool { return o >= Grant }

// LacksLimit reports whether its charge may come without the counter's own limit.
func (o Op) LacksLimit() bool { return o >= Note }

// Charge is one operation on one counter.
type Charge struct {
	Limit   *Limit
	Op      Op
	Shadow  bool  // a Take that spends if it fits, and never refuses its group
	Urgent  bool  // a Take in a queue that may spend Keep, ahead of its turn
	Legacy  bool  // store only what the first release reads: no Billing starts, and a queue loses its gaps and lends nothing past other turns
	Opens   bool  // a Take that opens its Window even at a cost of 0, so that a report can amend it
	Guessed bool  // the customer's own limit is not known, so an open Window keeps the Size that it has
	Fair    bool  // it has a mark: see JudgeFair. It states Keep and Urgent as a charge on a queue does.
	Cost    int64 // 0 to MaxSpent
	Keep    int64 // the part of the size that this Take may not touch; any charge on a queue states it
	Spare   int64 // what a plain Take must leave beyond Keep, with no help from credit; Remaining still counts it
	MaxWait int64 // how far ahead a Take may book a turn in a bucket
	Entry   int64 // an earlier Outcome's Entry
	Extra   int64 // see each Op

	Move     *Move // of an Exchange
	Gathered bool  // a Take on a share may spend credit, since the other shares are dry
}

// Verdict says whether a Take fits.
type Verdict uint8

// The verdicts.
const (
	Fits      Verdict = iota // now, or at a turn within MaxWait
	Later                    // after Wait
	Never                    // the cost is more than the limit ever holds
	QueueFull                // all Turns are booked
	QueueSlow                // the turn is further off than MaxWait
)

// Outcome is what a charge found. Its times are spans from the moment of the charge.
type Outcome struct {
	Verdict   Verdict
	Ahead     bool  // only the key's fair share refused it
	Unheard   bool  // a fair counter refused it, and will not remember what the key wants; an Owe of 0 tells it
	Wait      int64 // until the booked turn, or until a refused charge would fit
	Used      int64 // of the size, after the charge; debt takes it past the size
	Remaining int64 // the largest cost that would pass at once
	Reset     int64 // until the counter is whole
	Entry     int64 // names the ledger entry, turn or lease that the charge made
	Granted   int64 // by a Lease or a Grant, or what a Revoke took or a Give found to return in a ledger

	// Of a counter with Billing. Used is then the open window's usage, and Remaining includes credit.
	// Every check copies an Outcome, so the large parts are pointers.
	Billed  bool
	Unfiled bool     // a settled window waits to be copied
	Credit  int64    // the balance; negative if it is overdrawn
	Window  *Window  // a copy of the one that was charged, or else of the open one, if it is there
	Billing *Billing // a copy, for a Read, Grant, Revoke or Reset
}

// Room is the most that may be in use once this Take is charged, or 0 if it can never fit.
func (c *Charge) Room() int64 {
	need, room := max(c.Cost, 1), c.Limit.Size-c.Kept()-c.Spare
	switch {
	case need > room:
		return 0
	case c.Limit.Even:
		return need
	}
	return room
}

// Turns is how many may be booked, this one included. What a Take may not touch of the
// size, it may not touch of the queue, or a full queue would shut the reserve.
func (c *Charge) Turns() int64 {
	l := c.Limit
	if c.Kept() == 0 || c.Keep >= l.Size {
		return l.MaxTurns
	}
	turns, _ := mulDiv(l.MaxTurns, l.Size-c.Keep, l.Size)
	return max(turns, min(l.MaxTurns, 1))
}

// Spends reports whether it is a Take or an Owe, of which a check is made.
func (c *Charge) Spends() bool { return c.Op == Take || c.Op == Owe }

// IsPlainTake reports whether it is a Take that books no turn, has no mark and needs no credit.
func (c *Charge) IsPlainTake() bool {
	return c.Op == Take && !c.Fair && !c.Opens && !c.Guessed && c.MaxWait == 0 && c.Limit.MaxTurns == 0 && !c.Limit.Prepaid
}

// isCheck reports whether the charge is a request's own, and no amendment of an earlier one.
func (c *Charge) isCheck() bool { return c.Op == Take || c.Entry == 0 }

// Kept is the part of the size that the charge may not touch.
func (c *Charge) Kept() int64 {
	if c.Urgent {
		return 0
	}
	return c.Keep
}
