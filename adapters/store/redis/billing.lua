-- The twin of core/meter's billing.go and credit.go. It is spliced into call.lua once the
-- counters are loaded, so a call that meets no usage or credit skips it.

if any_billing then
  local GRANT, REVOKE, NOTE, FILED, READ = 7, 8, 9, 10, 11
  local SETTLING, RECENT_WINDOWS, CREDIT_MEMORY, MAX_CREDITS, FOREVER = 900e6, 4, 30 * DAY, 1000, 2^53 - 1
  local insert, delete = table.insert, table.remove

  local function read_billing(stored)
    local overdrawn, n_windows, n_credits, from = decode(BILLING, stored, HEADER + 1)
    local windows, credits = {}, {}
    for i = 1, n_windows do
      local ends, born, changed, used, paid, size, noted, kept, in_use, since_credit, over, after = decode(WINDOW, stored, from)
      windows[i], from = {
        ends = ends, born = born, changed = changed, used = used, credit = paid, size = size,
        noted = noted, kept = kept, in_use = in_use, since_credit = since_credit, over = over,
      }, after
    end
    for i = 1, n_credits do
      local id, good_until, amount, left, forget, after = decode(CREDIT, stored, from)
      credits[i], from = { id = id, good_until = good_until, amount = amount, left = left, forget = forget }, after
    end
    return { overdrawn = overdrawn, windows = windows, credits = credits }
  end

  local function kept_until(w) return max(w.kept, max(w.ends, w.changed) + SETTLING) end

  local function all_kept_until(b)
    local last = b.overdrawn > 0 and FOREVER or 0
    for _, w in ipairs(b.windows) do last = max(last, kept_until(w)) end
    for _, k in ipairs(b.credits) do last = max(last, k.forget, k.left > 0 and k.good_until or 0) end
    return last
  end

  for i = 1, counters do
    local s = states[i]
    local b = s.entries:byte() == 4 and read_billing(s.entries)
    if b and all_kept_until(b) > max(s.at, now) then s.billing = b end
  end

  local function spendable(k, t) return t < k.good_until and k.left or 0 end

  local function draw(b, amount, t)
    local drawn = 0
    for _, k in ipairs(b.credits) do
      if drawn >= amount then break end
      if spendable(k, t) > 0 then
        local part = min(k.left, amount - drawn)
        k.left, k.forget, drawn = k.left - part, max(k.forget, t + DAY), drawn + part
      end
    end
    return drawn
  end

  local function put_back(b, amount, t)
    local placed = min(amount, b.overdrawn)
    b.overdrawn = b.overdrawn - placed
    for i = #b.credits, 1, -1 do
      local k = b.credits[i]
      if placed >= amount or t >= k.good_until then break end
      local part = min(amount - placed, k.amount - k.left)
      k.left, placed = k.left + part, placed + part
    end
    return placed
  end

  -- Takes the items that are not wanted out of a list, in place.
  local function keep_only(list, wanted, t)
    local n, all = 0, #list
    for i = 1, all do
      local item = list[i]
      list[i] = nil
      if wanted(item, t, all - i) then n = n + 1; list[n] = item end
    end
  end

  local function remembered(k, t) return t < k.forget or spendable(k, t) > 0 end

  local function needed(w, t, later)
    return t < kept_until(w) and (w.kept > 0 or later < RECENT_WINDOWS or w.ends > t)
  end

  local function find_credit(b, id)
    for i, k in ipairs(b.credits) do
      if k.id == id then return k, i end
    end
  end

  local function insert_credit(b, k)
    local i = #b.credits
    while i > 0 and b.credits[i].good_until > k.good_until do i = i - 1 end
    insert(b.credits, i + 1, k)
  end

  local function grant(b, c, t)
    keep_only(b.credits, remembered, t)
    if #b.credits >= MAX_CREDITS or find_credit(b, c.extra) then return end
    insert_credit(b, { id = c.extra, good_until = c.entry, amount = c.cost, left = c.cost, forget = t + CREDIT_MEMORY })
    b.overdrawn = b.overdrawn - draw(b, b.overdrawn, t)
  end

  local function revoke(b, id, t)
    local k, i = find_credit(b, id)
    if not k or t >= k.good_until then return end
    k.good_until, k.forget = t, t + CREDIT_MEMORY
    insert_credit(b, delete(b.credits, i))
  end

  -- The window that ends then, or nil, and its place.
  local function find_window(b, ends)
    local windows = b.windows
    local i = #windows
    while i > 0 and windows[i].ends > ends do i = i - 1 end
    if i > 0 and windows[i].ends == ends then return windows[i], i end
    return nil, i + 1
  end

  local function open(b, ends, c, t)
    local w, i = find_window(b, ends)
    if not w then
      w = { ends = ends, born = t, changed = 0, used = 0, credit = 0, size = c.size + (c.away or 0), noted = 0, kept = 0, in_use = 0, since_credit = 0, over = 0 }
      insert(b.windows, i, w)
    end
    w.changed = max(t, w.changed + 1)
    if c.retain then w.kept = max(w.kept, ends + c.retain) end
    return w
  end

  local function excess(cost, in_use, size) return max(cost - max(size - in_use, 0), 0) end

  local function start_billing(s, c, t)
    local b, stored, in_use = { overdrawn = 0, windows = {}, credits = {} }, long_form(s), 0
    for from = HEADER + 1, #stored, 14 do
      local expiry, amount = decode(ENTRY, stored, from)
      local w = open(b, expiry, c, t)
      w.used, w.over, w.in_use = amount, excess(amount, in_use, c.size), in_use + amount
      in_use = w.in_use
    end
    return b
  end

  local function spend(s, c, t)
    local b, ends, is_check = s.billing, c.entry, c.op == TAKE or c.entry == 0
    if is_check or c.op == OWE and ends <= t and not c.retain and not find_window(b, ends) then ends = expiry_of(c, t, s) end
    local w = open(b, ends, c, t)
    local cost, in_use = min(c.cost, MAX_SPENT - w.used), ends > t and s.sum or w.in_use
    if is_check and not c.guessed then w.size = c.size + (c.away or 0) end
    local size = w.size - (c.away or 0)
    if c.op == CATCH_UP then size = max(size, c.size) end
    local due = max(cost + min(w.used - w.credit, 0), 0)
    local beyond = excess(due, in_use, size - c.max_turns) -- a ledger's max_turns is its reserve
    local paid = draw(b, beyond, t)
    if c.prepaid then b.overdrawn, paid = min(b.overdrawn + beyond - paid, MAX_SPENT), beyond end
    w.since_credit = paid > 0 and beyond - paid or min(w.since_credit + due, MAX_SPENT)
    w.used, w.credit, w.in_use = w.used + cost, w.credit + paid, min(in_use + due - paid, MAX_SPENT)
    w.over = min(w.over + excess(due - paid, in_use, size), MAX_SPENT)
    if ends > t then add(s, ends, due - paid) end
  end

  local function take_back(s, c, t)
    local b = s.billing
    local w = open(b, c.entry, c, t)
    local cost = min(c.cost, MAX_SPENT + w.used)
    local recent, unknown = min(cost, w.since_credit), cost - max(w.used, 0)
    local paid = min(cost - recent, max(w.credit, 0))
    put_back(b, paid, t)
    if c.prepaid and unknown > 0 then paid = paid + put_back(b, min(unknown, cost - paid), t) end
    w.used, w.credit, w.since_credit = w.used - cost, w.credit - paid, w.since_credit - recent
    w.over, w.in_use = max(w.over - (cost - paid), 0), max(w.in_use - (cost - paid), 0)
    if w.ends > t then remove(s, w.ends, cost - paid) end
  end

  local function is_empty(b)
    if #b.credits > 0 or b.overdrawn > 0 then return false end
    for _, w in ipairs(b.windows) do
      if w.kept > 0 then return false end
    end
    return true
  end

  local plain_judge, plain_commit, plain_pack, plain_save = judge, commit, pack, save

  -- A take that must spare something gets no credit. Its level shows that only until a region's share changes it.
  for _, c in ipairs(specs) do c.spares = c.level >= 0 and c.level < c.size - c.max_turns - max(c.cost, 1) end

  judge = function(s, c)
    local charged = s.at
    local fits = plain_judge(s, c)
    if c.op >= NOTE and s.sum > 0 then s.at = charged end
    if fits or not s.billing or c.spares then return fits end
    local room = max(c.size - c.max_turns - s.sum, 0)
    for _, k in ipairs(s.billing.credits) do room = room + spendable(k, s.at) end
    return max(c.cost, 1) <= room
  end

  commit = function(s, c)
    local op, b, t = c.op, s.billing, max(s.at, now)
    if op == READ then return end
    if not b then
      if not c.starts then return op < GRANT and plain_commit(s, c) end
      b = start_billing(s, c, t)
      s.billing = b
    end
    if op == GIVE then
      if c.entry > 0 then take_back(s, c, t) end
    elseif op < RESET then
      spend(s, c, t)
    elseif op == RESET then
      clear(s)
      for _, w in ipairs(b.windows) do
        if w.ends > t then w.in_use = 0 end
      end
    elseif op == GRANT then
      grant(b, c, t)
    elseif op == REVOKE then
      revoke(b, c.extra, t)
    else
      local w, i = find_window(b, c.entry)
      if w and op == NOTE then w.noted = max(w.noted, c.extra) end
      if w and op == FILED and w.changed == c.extra then delete(b.windows, i) end
    end
    keep_only(b.credits, remembered, t)
    keep_only(b.windows, needed, t)
    if is_empty(b) then s.billing = nil end
    s.changed_by = c
  end

  pack = function(key, s, c)
    local b = s.billing
    if not b then return plain_pack(key, s, c) end
    local ledger = long_form(s)
    local parts = { '\4', sub(ledger, 2, HEADER), encode(BILLING, b.overdrawn, #b.windows, #b.credits) }
    local last = max(all_kept_until(b), s.sum > 0 and last_expiry(ledger) or s.at)
    for _, w in ipairs(b.windows) do
      parts[#parts + 1] = encode(WINDOW, w.ends, w.born, w.changed, w.used, w.credit, w.size, w.noted, w.kept, w.in_use, w.since_credit, w.over)
    end
    for _, k in ipairs(b.credits) do
      parts[#parts + 1] = encode(CREDIT, k.id, k.good_until, k.amount, k.left, k.forget)
    end
    parts[#parts + 1], s.forever = sub(ledger, HEADER + 1), last == FOREVER
    return table.concat(parts), last
  end

  save = function(key, s, c)
    plain_save(key, s, c)
    if s.forever then call('PERSIST', key) end
  end
end
