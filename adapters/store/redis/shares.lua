-- The twin of core/meter's shares.go, exchange.go and overdraft.go. It is spliced into call.lua after
-- the other kernels, so a call that meets no region's share skips it.

if any_shares then
  local SHARES, LOAN, TOLD, MOVE = '<BHBI7I7H', '<BBi7i7i7i7', '<Bi7i7i7i7i7', '<BBBi8i8H'
  local SHARES_SIZE, LOAN_SIZE, TOLD_SIZE, MAX_TOLD = 20, 30, 78, 64
  local FILED, EXCHANGE, UNSETTLED, LOAN_SPAN, LOAN_MEMORY, NOBODY = 10, 12, 1, 60e6, 5e6, 255
  local inner_judge, inner_commit, inner_pack = judge, commit, pack

  -- Told figures stay packed, since most calls only copy them.
  local function read_records(packed, from, n)
    local loans = {}
    for i = 1, n do
      local owner, borrower, born, ends, lent, back = decode(LOAN, packed, from + (i - 1) * LOAN_SIZE)
      loans[i] = { owner = owner, borrower = borrower, born = born, ends = ends, lent = lent, back = back }
    end
    return loans, sub(packed, from + n * LOAN_SIZE)
  end

  for i = 1, counters do
    local s = states[i]
    if s.shares then
      local _, _, self, terms, kept, n, from = decode(SHARES, s.shares)
      local loans, told = read_records(s.shares, from, n)
      s.shares = kept > now and { self = self, terms = terms, kept = kept, loans = loans, told = told, packed = s.shares }
    end
  end

  local function usable_until(n, c) return c.bucket and n.ends - c.period or n.ends end

  local function net(sh, c)
    local sum = 0
    for _, n in ipairs(sh.loans) do
      if n.owner == sh.self and now < n.ends then sum = sum - (n.lent - n.back)
      elseif n.borrower == sh.self and now < usable_until(n, c) then sum = sum + (n.lent - n.back) end
    end
    return sum
  end

  local function unsettled(s, c)
    if not s.shares then return c.wary end
    return (c.whole or 0) > 0 and s.shares.terms ~= c.terms
  end

  -- The size that the counter holds, and the whole limit's.
  local function held(s, c)
    local sh, split, size = s.shares, (c.whole or 0) > 0, c.size
    local whole, closed = max(c.whole or 0, size), c.op == OWE and c.entry <= now and c.entry or 0
    if not c.bucket and (not split or c.op == CATCH_UP or closed > 0) then
      size = whole
      for from = 1, sh and #sh.told or 0, TOLD_SIZE do
        local _, _, _, ends, in_use = decode(TOLD, sh.told, from)
        if ends == closed or closed == 0 and ends > now then size = size - in_use end
      end
    elseif split and sh then
      size = size + net(sh, c)
    end
    return min(max(size, 0), whole), whole
  end

  -- Runs a step of the other kernels with the held limit in the charge's place.
  local function on_share(s, c, step, a, b, d)
    if c.bucket and (c.whole or 0) == 0 then return step(a, b, d) end
    local size, count, level = c.size, c.count, c.level
    local now_held, whole = held(s, c)
    local need = max(c.cost, 1)
    local room = now_held - (level >= 0 and size - level - need or c.bucket and 0 or c.max_turns) -- less what it must leave
    c.size, c.away, c.level = now_held, whole - now_held, need > room and -need or room - need
    if c.bucket then c.count = max(now_held, 1) end
    local first, second = step(a, b, d)
    local short = (c.bucket and s.spent or s.sum) > c.level
    c.size, c.count, c.level, c.away = size, count, level, nil
    return first, second, short
  end

  -- The packed figures that are wanted.
  local function only_told(told, wanted)
    local kept = {}
    for from = 1, #told, TOLD_SIZE do
      if wanted(decode(TOLD, told, from)) then kept[#kept + 1] = sub(told, from, from + TOLD_SIZE - 1) end
    end
    return table.concat(kept)
  end

  local function pruned(sh)
    local loans, kept = {}, 0
    for _, n in ipairs(sh.loans) do
      local last = n.born == n.ends and n.ends or n.ends + LOAN_MEMORY
      if last > now then loans[#loans + 1], kept = n, max(kept, last) end
    end
    sh.told = only_told(sh.told, function(_, _, keep)
      if keep > now then kept = max(kept, keep) end
      return keep > now
    end)
    sh.loans, sh.kept, sh.packed = loans, kept, nil
    return kept > 0 and sh
  end

  local function merge_loan(loans, n)
    for _, had in ipairs(loans) do
      if had.owner == n.owner and had.borrower == n.borrower and had.born == n.born then
        had.ends, had.lent, had.back = max(had.ends, n.ends), max(had.lent, n.lent), max(had.back, n.back)
        return
      end
    end
    loans[#loans + 1] = n
  end

  local function merge_told(told, new)
    local peer, at, _, ends = decode(TOLD, new)
    local overtaken = false
    local others = only_told(told, function(had_peer, had_at, _, had_ends, _, had_born)
      local rival = had_peer == peer and (had_ends == ends or had_ends > now or had_born == 0)
      overtaken = overtaken or rival and had_at > at
      return not rival
    end)
    return overtaken and told or sub(others .. new, -MAX_TOLD * TOLD_SIZE)
  end

  local function give_back(sh, amount, wanted)
    local rest = max(amount, 0)
    for _, n in ipairs(sh.loans) do
      if n.borrower == sh.self and wanted(n) then
        local part = min(rest, n.lent - n.back)
        n.back, rest = n.back + part, rest - part
      end
    end
    return rest
  end

  local function lend(sh, c, used, to, ahead, their_room, keep)
    local room, base, idle, loan = c.size + net(sh, c) - used, c.size, 0
    for _, n in ipairs(sh.loans) do
      if now >= n.ends then
      elseif n.owner == sh.self then
        base = base - (n.lent - n.back)
        if n.borrower == to and (c.bucket or n.born == c.entry) then loan = n end
      elseif now >= usable_until(n, c) then
        idle = idle + n.lent - n.back
      end
    end
    give_back(sh, room + idle, function(n) return now < n.ends and now >= usable_until(n, c) end)

    local amount = c.cost
    if not ahead then
    elseif used > 0 then amount = max(amount, floor(max(room - their_room, 0) / 2))
    else amount = max(amount, floor(max(room + 1, 0) / 2)) end
    local rest = give_back(sh, min(amount, room - min(used, keep)), function(n) return n.owner == to and now < usable_until(n, c) end)
    local own, born, ends = rest, c.entry, c.entry
    if c.bucket then
      own, born, ends = min(rest, max(base, 0)), now, now + 2 * c.period + LOAN_SPAN
      give_back(sh, rest - own, function(n) return now < usable_until(n, c) end)
    end
    if loan then
      loan.lent, loan.ends = loan.lent + own, max(loan.ends, ends)
    elseif own > 0 and now < ends then
      sh.loans[#sh.loans + 1] = { owner = sh.self, borrower = to, born = born, ends = ends, lent = own, back = 0 }
    end
  end

  -- Takes the mark out of the loans, and returns it if there is one.
  local function take_mark(sh)
    for i, n in ipairs(sh.loans) do
      if n.owner == NOBODY then return table.remove(sh.loans, i) end
    end
  end

  local function reprice(w, over)
    if over ~= w.over then w.over, w.changed = over, max(now, w.changed + 1) end
  end

  local function overdraft(s, sh, c, marks, forgives)
    local w = { over = 0, changed = 0 }
    for _, each in ipairs(s.billing and s.billing.windows or {}) do
      if each.ends == c.entry then w = each end
    end
    local debt = max(s.sum - max(c.size + net(sh, c), 0), 0)
    if forgives then return reprice(w, max(min(debt, w.over), w.over - c.cost)) end
    local mark = take_mark(sh)
    if not mark or mark.born ~= c.terms or mark.ends ~= c.entry then
      mark = { owner = NOBODY, borrower = NOBODY, born = c.terms, ends = c.entry, lent = w.over, back = debt }
    end
    if marks then
      sh.loans[#sh.loans + 1] = mark
    elseif sh.terms == c.terms then
      reprice(w, min(max(mark.lent + debt - mark.back, 0), MAX_SPENT))
    end
  end

  local function exchange(s, c)
    local self, to, flags, their_room, keep, n, from = decode(MOVE, c.move)
    local settle, loans, told = flags % 2 == 1, read_records(c.move, from, n)
    local before, doubtful = held(s, c), unsettled(s, c)
    local sh = s.shares or { self = self, terms = c.terms, loans = {}, told = '' }
    if settle then sh.terms = c.terms elseif doubtful or sh.terms ~= c.terms then sh.terms = UNSETTLED end
    for _, loan in ipairs(loans) do
      if now < loan.ends and (loan.owner == sh.self or loan.borrower == sh.self) then merge_loan(sh.loans, loan) end
    end
    for at = 1, #told, TOLD_SIZE do sh.told = merge_told(sh.told, sub(told, at, at + TOLD_SIZE - 1)) end
    if flags % 4 >= 2 then lend(sh, c, c.bucket and s.spent or s.sum, to, flags % 8 >= 4, their_room, keep) end
    if flags >= 8 and not c.bucket and now < c.entry then overdraft(s, sh, c, flags % 16 >= 8, flags >= 32) end
    s.shares, s.fair, s.spec, s.changed_by = pruned(sh), nil, false, c

    local count, new_count = max(before, 1), max(held(s, c), 1)
    if c.bucket and new_count > count and s.at < now then s.at, s.carry = now - mul_div(now - s.at, count, new_count), 0 end
  end

  judge = function(s, c)
    if not s.shares and not c.whole then return inner_judge(s, c) end
    local fits, _, short = on_share(s, c, inner_judge, s, c)
    return fits and not (c.op == TAKE and (c.whole or 0) > 0 and not c.gathered and (short or unsettled(s, c)))
  end

  commit = function(s, c)
    if c.op == EXCHANGE then return exchange(s, c) end
    if not s.shares and not c.whole then return inner_commit(s, c) end
    on_share(s, c, inner_commit, s, c)
    if not s.shares then
    elseif c.bucket and (c.whole or 0) == 0 then
      s.shares = nil
    elseif c.op == RESET and take_mark(s.shares) then
      s.shares, s.changed_by = pruned(s.shares), c
    elseif c.op == FILED then
      s.shares.told = only_told(s.shares.told, function(_, _, _, ends) return ends ~= c.entry end)
      s.shares, s.changed_by = pruned(s.shares), c
    end
  end

  pack = function(key, s, c)
    local sh = s.shares
    if not sh then return inner_pack(key, s, c) end
    local stored, whole_at = on_share(s, c, inner_pack, key, s, c)
    if not sh.packed then
      local parts = { encode(SHARES, 7, SHARES_SIZE + #sh.loans * LOAN_SIZE + #sh.told, sh.self, sh.terms, sh.kept, #sh.loans) }
      for i, n in ipairs(sh.loans) do parts[i + 1] = encode(LOAN, n.owner, n.borrower, n.born, n.ends, n.lent, n.back) end
      sh.packed = table.concat(parts) .. sh.told
    end
    return sh.packed .. stored, max(whole_at, sh.kept)
  end
end
