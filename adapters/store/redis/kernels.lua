-- With bucket.lua, the twin of core/meter, less all that only describes a result.

-- A long log is read abridged: its FRONT entries and its last. That serves a take, so its
-- cost does not grow with the log. Whatever needs the entries between them reads it whole.
local any_billing, any_fair, any_shares = false, false, false -- whether the call needs billing.lua, fair.lua and shares.lua

local function read_whole(s)
  local i = s.abridged
  if i then
    prior[i] = call('GET', KEYS[i])
    s.entries, s.abridged = prior[i], nil
  end
end

-- Entries stay packed in one string, where the live ones start at s.from. Lua hashes each
-- string that it makes, so changes are gathered by expiry, and made once, as the state is saved.

-- Where the entry with that expiry is or belongs, and its amount before the changes.
local function find(s, expiry)
  read_whole(s)
  local entries, from = s.entries, s.from
  local low, high = 0, (#entries + 1 - from) / 14
  while low < high do
    local middle = floor((low + high) / 2)
    if decode('<I7', entries, from + middle * 14) < expiry then low = middle + 1 else high = middle end
  end
  local place = from + low * 14
  if place > #entries then return place, 0 end
  local found, amount = decode(ENTRY, entries, place)
  return place, found == expiry and amount or 0
end

local function change(s, expiry, amount)
  if amount == 0 then return end
  local changes = s.changes or {}
  s.changes, changes[expiry], s.sum = changes, (changes[expiry] or 0) + amount, s.sum + amount
end

local function add(s, expiry, amount)
  change(s, expiry, min(amount, MAX_SPENT - s.sum))
end

local function remove(s, expiry, amount)
  local _, stored = find(s, expiry)
  amount = min(amount, stored + (s.changes and s.changes[expiry] or 0))
  change(s, expiry, -amount)
  return amount
end

local function clear(s)
  s.entries, s.from, s.sum, s.changes = '', 1, 0, nil
end

local function unspend(s, c, tokens, t)
  local least = c.leased and min(s.sum, s.spent) or 0
  s.spent = s.spent - tokens
  if s.spent <= least then s.spent, s.at, s.carry = least, t, 0 end
end

local function accrue(s, c, t)
  if t < s.at then return end
  local tokens = 0
  if s.spent > 0 then tokens, s.at, s.carry = earn(s.at, s.carry, c.count, c.period, t) end
  unspend(s, c, tokens, t)
end

local function last_expiry(stored) return (decode('<I7', stored, #stored - 13)) end

local function advance(s, c)
  local t, entries, from = s.at > now and s.at or now, s.entries, s.from
  while from < #entries do
    local expiry, amount = decode(ENTRY, entries, from)
    if expiry > t and amount > 0 then break end -- an entry of nothing is a queue's note
    if c.leased and amount > 0 then accrue(s, c, expiry) end
    s.sum, from = s.sum - amount, from + 14
    if s.abridged and from > HEADER + FRONT / 2 * 14 then -- time to save it without its expired entries
      read_whole(s)
      entries = s.entries
    end
  end
  s.from = from
  if c.bucket then return accrue(s, c, t) end
  local edges = c.edges -- see core/meter/renewal.go. A state with changes is at t already.
  if edges and s.at < edges[1] and edges[1] <= t and t < edges[2] and s.sum > 0 and last_expiry(entries) ~= edges[2] then clear(s) end
  s.at = t
end

-- Whether the charge fits.
local function judge(s, c)
  if s.spec ~= c then
    if s.abridged and not (c.log and c.op == TAKE and c.cost > 0) then read_whole(s) end
    advance(s, c)
    s.spec = c
  end
  local over = (c.bucket and s.spent or s.sum) - c.level
  if over <= 0 or c.op ~= TAKE then return true end
  if s.abridged and s.from + over * 14 > #s.entries then read_whole(s) end -- the wait may end past the front
  return false
end

local long_form

local function expiry_of(c, t, s)
  if c.step > 0 then return t - t % c.step + c.step + c.tail end
  if not c.edges then return t + c.tail end
  if c.edges[1] == 0 then
    local open = s.billing and s.billing.windows[#s.billing.windows]
    if open and open.ends > t then return open.ends end
    if s.sum > 0 then return last_expiry(long_form(s)) end
  end
  for _, edge in ipairs(c.edges) do
    if t < edge then return edge end
  end
  return t + min(DAY, c.edges[3] - c.edges[2])
end

local function commit(s, c)
  local op, cost, t = c.op, c.cost, s.at > now and s.at or now
  if not c.bucket then
    if op == GIVE then remove(s, c.entry, cost)
    elseif op == RESET then clear(s)
    elseif op ~= TAKE and c.entry > t then add(s, c.entry, cost)
    elseif op == TAKE or op == OWE then add(s, expiry_of(c, t, s), cost) end
  elseif op == TAKE then
    s.spent = s.spent + cost
  elseif op == GIVE then
    remove(s, c.entry, 1)
    unspend(s, c, cost, t)
  elseif op == OWE then
    s.spent = min(s.spent + cost, MAX_SPENT)
  elseif op == CATCH_UP then
    s.spent = max(s.spent, min(s.spent + cost, c.size))
  elseif op == RESET then
    if not c.leased then clear(s) end
    unspend(s, c, s.spent, t)
  elseif op == LEASE then
    local granted = max(0, min(cost, c.size - s.spent, c.extra - s.sum))
    s.spent = s.spent + granted
    add(s, t + LEASE_LIFE, granted)
  else -- release
    unspend(s, c, min(remove(s, c.entry, cost), c.extra), t)
  end
  s.changed_by = c
end

local function load(stored)
  local format, at, spent, carry, sum, entries, from = 1, 0, 0, 0, 0, '', 1
  if stored and #stored == 12 then
    format, at, spent, carry = decode(SHORT, stored)
  elseif stored and #stored >= HEADER then
    format, at, spent, carry, sum, from = decode(LONG, stored)
    entries = stored
  end
  if format == 5 and #stored > 42 and stored:byte(43) < 4 then
    local s = load(sub(stored, 43))
    s.prefixed, any_fair = true, true -- with what only fair.lua reads
    return s
  elseif format == 7 then
    local size = decode('<H', stored, 2)
    if size >= #stored or stored:byte(size + 1) > 4 then error('unknown counter format') end
    local s = load(sub(stored, size + 1))
    s.shares, any_shares = sub(stored, 1, size), true -- which only shares.lua reads
    return s
  elseif format == 4 and #stored >= HEADER + 15 then
    local windows, credits = decode('<I4I4', stored, from + 7) -- which only billing.lua reads
    from, any_billing = from + 15 + windows * 77 + credits * 35, true
    if from > #stored + 1 then error('unknown counter format') end
  elseif stored and format ~= (#stored == 12 and 1 or 2) then
    if format ~= 3 or #stored < HEADER + 4 then error('unknown counter format') end
    local gaps, loans = decode('<HH', stored, from) -- which only queue.lua reads
    from = from + 4 + (gaps + loans) * 14
  end
  return { spent = spent, at = at, carry = carry, sum = sum, entries = entries, from = from, spec = false, changed_by = false }
end

-- Adds a call's one new entry to the end of a log, in place, and returns its expiry.
-- The log's expired entries stay, and count in its sum.
local function extend(key, s)
  local expiry, amount = next(s.changes)
  if next(s.changes, expiry) or expiry <= last_expiry(s.entries) then return false end
  local prefix = s.prefix or ''
  local _, _, spent, carry, sum = decode(LONG, s.entries, #prefix + 1)
  call('SETRANGE', key, '0', prefix .. encode(LONG, 2, s.at, spent, carry, sum + amount))
  call('APPEND', key, encode(ENTRY, expiry, amount))
  return expiry
end

long_form = function(s)
  local parts, expiries, from = { encode(LONG, 2, s.at, s.spent, s.carry, s.sum) }, {}, s.from
  if s.prefix then parts[1] = s.prefix .. parts[1] end
  if s.changes then
    for expiry in pairs(s.changes) do expiries[#expiries + 1] = expiry end
    if #expiries > 1 then table.sort(expiries) end
  end
  for i = 1, #expiries do
    local place, old = find(s, expiries[i])
    local new = old + s.changes[expiries[i]]
    parts[2 * i], parts[2 * i + 1] = sub(s.entries, from, place - 1), new > 0 and encode(ENTRY, expiries[i], new) or ''
    from = old > 0 and place + 14 or place
  end
  parts[#parts + 1] = sub(s.entries, from)
  return table.concat(parts)
end

-- The state's stored form, unless it was extended in place, and a time by which it is whole.
local function pack(key, s, c)
  local whole_at, stored = s.at
  local extended_to = s.abridged and extend(key, s)
  if extended_to then
    whole_at = extended_to
  elseif s.sum == 0 and s.spent < 65536 and s.carry < 65536 then
    stored = encode(SHORT, 1, s.at, s.spent, s.carry)
  else
    stored = long_form(s)
    if s.sum > 0 and (c.leased or not c.bucket) then whole_at = last_expiry(stored) end
  end
  local refill = s.spent > 0 and s.spent * c.period / c.count or 0
  return stored, whole_at + (refill < HORIZON and refill or HORIZON)
end

local specs, position, any_log, any_queue = {}, 1, false, false
while position < #ARGV[1] do
  local op, kernel, leased, shadow, size, count, period, max_turns, step, tail, edge1, edge2, edge3,
    cost, level, max_wait, entry, extra, after = decode(SPEC, ARGV[1], position)
  local log = kernel == 1 and step == 0 and edge3 == 0 and size > FRONT
  any_log = any_log or log
  specs[#specs + 1], position = {
    op = op, bucket = kernel ~= 1, leased = leased == 1, shadow = shadow == 1, size = size, count = count,
    period = period, max_turns = max_turns, step = step, tail = tail, edges = edge3 > 0 and { edge1, edge2, edge3 },
    cost = cost, level = level, max_wait = max_wait, entry = entry, extra = extra, log = log,
  }, after
  if leased == 2 then -- a fair charge, whose terms follow
    local c = specs[#specs]
    c.shared, c.short, c.longest_wait, position = decode('<i8i8i8', ARGV[1], position)
    any_fair = true
  elseif leased >= 4 then -- a region's share: see shares.go
    local c = specs[#specs]
    c.whole, c.terms, c.wary, c.gathered, any_shares = max_wait, extra, leased % 16 >= 8, leased >= 16, true
    if op == 12 then c.move, position = decode('<Hc0', ARGV[1], position) end
  end
  if kernel == 2 then -- a queue has terms of its own in place of a ledger's
    local c = specs[#specs]
    c.queue, c.keep, c.all_turns, c.even, c.urgent, c.legacy = true, step, tail, edge1 == 1, edge2 == 1, edge3 == 1
    any_queue = true
  elseif kernel == 3 then -- a ledger that bills has its terms in place of a bucket's
    local c = specs[#specs]
    c.bucket, c.retain, c.prepaid, c.starts, c.opens = false, count > 0 and count, period % 2 == 1, period % 4 >= 2, period % 8 >= 4
    c.guessed = period >= 8
    any_billing = true
  end
end
