package meter

// refill brings the bucket up to now. Leased tokens may still be spent at any
// moment, so the room that they take refills only once their lease has ended.
func (s *State) refill(l *Limit, now int64) {
	for l.Leased && len(s.Entries) > 0 && s.Entries[0].Expiry <= now {
		end := s.Entries[0].Expiry
		s.accrue(l, end)
		s.expire(end)
	}
	s.accrue(l, now)
	if len(s.Entries) > 0 && l.Queues() {
		s.passTurns(l, now)
		return
	}
	s.Line = nil
	s.expire(now)
}

// accrue takes whole tokens off Spent. The fraction of a token stays behind as
// the gap between At and now, so nothing is lost to rounding.
func (s *State) accrue(l *Limit, now int64) {
	if now < s.At {
		return
	}
	if s.Carry >= l.Count {
		s.Carry = 0 // left by another rate, and worth under a microsecond
	}
	var tokens, rest int64
	if s.Spent > 0 && l.Count > 0 {
		tokens, rest = mulDiv(now-s.At, l.Count, l.Period)
		if rest += s.Carry; rest >= l.Period {
			tokens, rest = tokens+rest/l.Period, rest%l.Period
		}
		s.At, s.Carry = now-rest/l.Count, rest%l.Count
	}
	s.unspend(l, tokens, now)
}

// unspend puts tokens back, as far as a full bucket.
func (s *State) unspend(l *Limit, tokens, now int64) {
	var floor int64
	if l.Leased {
		floor = min(s.Sum, s.Spent)
	}
	if s.Spent -= tokens; s.Spent <= floor {
		s.Spent, s.At, s.Carry = floor, now, 0
	}
}

// refilledAt is when the bucket will have earned that many more tokens.
func (s *State) refilledAt(l *Limit, tokens int64) int64 {
	if l.Count == 0 {
		return s.At + Horizon
	}
	span, rest := mulDiv(tokens, l.Period, l.Count)
	if rest > s.Carry {
		span++
	}
	return s.At + min(span, Horizon)
}

// freeAt is when Spent will be down to level, if no lease is returned.
func (s *State) freeAt(l *Limit, level int64) int64 {
	if s.Spent <= level {
		return s.At
	} else if !l.Leased { // spares a copy
		return s.refilledAt(l, s.Spent-level)
	}
	future := *s
	for future.Sum > level {
		future.refill(l, future.Entries[0].Expiry)
	}
	at := future.refilledAt(l, future.Spent-level)
	// The leases that are left can hold the level up on the way down.
	for len(future.Entries) > 0 && future.Entries[0].Expiry < at {
		future.refill(l, future.Entries[0].Expiry)
		at = future.refilledAt(l, future.Spent-level)
	}
	return at
}
