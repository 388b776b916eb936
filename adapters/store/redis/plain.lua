-- Most calls only take from buckets and windows, with no queue, lease or fair share, and spend no credit. They
-- end here, before the rest of the script is set up. A counter or a moment that needs more than
-- this sends the call on, with nothing written.

-- What each key's charges take, and how many of them do, where some may not fit.
local function admit(specs, used)
  local steps, taken, takes, fitting, n, admitted, group = ARGV[2], {}, {}, {}, 0, true, 0
  for i = 1, counters do taken[i], takes[i] = 0, 0 end
  for from = 1, #steps, 5 do
    local key, spec, flag = decode(STEP, steps, from)
    local c = specs[spec]
    if used[key] + taken[key] > c.level then admitted = admitted and c.shadow
    elseif c.cost > 0 then fitting[n + 1], fitting[n + 2], n = key, c.cost, n + 2 end
    if flag ~= MORE then
      for i = 1, admitted and flag == LAST and n or 0, 2 do
        key = fitting[i]
        taken[key], takes[key] = taken[key] + fitting[i + 1], takes[key] + 1
      end
      if not admitted then note_refusal(group) end
      n, admitted, group = 0, true, group + 1
    end
  end
  return taken, takes
end

-- A ledger's live sum, and the amount and the bytes of its entries before the one that c charges.
local function read_ledger(stored, sum, c)
  local from, last = HEADER + 1, #stored - 13
  local expiry, amount = decode(ENTRY, stored, last)
  if expiry <= now then return 0, 0, '' end
  if expiry == c.expiry and from == last then return sum, 0, '' end
  if expiry > c.expiry or c.calendar and expiry < c.expiry then return end
  while from < last do
    local first, expired = decode(ENTRY, stored, from)
    if first > now then break end
    sum, from = sum - expired, from + 14
  end
  if expiry < c.expiry then return sum, sum, sub(stored, from) end
  return sum, sum - amount, sub(stored, from, last - 1)
end

-- Where the open window of a counter with usage starts, and whether it has credit. It returns
-- nothing if a take would do more than add to that window: see spend and commit in billing.lua.
local function find_usage(stored, c)
  local _, windows, credits, from = decode(BILLING, stored, HEADER + 1)
  local open = from + (windows - 1) * 77
  local entry = open + 77 + credits * 35
  if windows == 0 or entry + 13 ~= #stored or decode(ENTRY, stored, entry) ~= c.expiry then return end
  local ends, _, changed, used, paid, _, _, kept, _, since_credit = decode(WINDOW, stored, open)
  if ends ~= c.expiry or kept < ends + c.count or changed >= ends or used < paid or max(used, since_credit) > MAX_SPENT / 2 then return end
  for closed = from, open - 1, 77 do
    if select(8, decode(WINDOW, stored, closed)) <= now then return end
  end
  for credit = open + 77, entry - 1, 35 do
    local _, good_until, _, left, forget = decode(CREDIT, stored, credit)
    if forget <= now and (left == 0 or good_until <= now) then return end
  end
  return open, credits > 0
end

local function add_usage(stored, open, c, sum, cost, takes)
  local ends, born, changed, used, paid, _, noted, kept, _, since_credit, over, after = decode(WINDOW, stored, open)
  return encode(LONG, 4, now, 0, 0, sum) .. sub(stored, HEADER + 1, open - 1)
    .. encode(WINDOW, ends, born, max(now - 1, changed) + takes, used + cost, paid, c.size, noted, kept, sum, since_credit + cost, over)
    .. sub(stored, after, -15) .. encode(ENTRY, ends, sum)
end

local function run_plain()
  local specs, packed, prior, now = {}, ARGV[1], prior, now
  for position = 1, #packed, SPEC_SIZE do
    local _, kernel, _, shadow, size, count, period, _, step, tail, starts, ends, calendar, cost, level = decode(SPEC, packed, position)
    local expiry = kernel > 0 and (step > 0 and now - now % step + step or now) + tail
    if calendar > 0 then
      if starts == 0 or now < starts or now >= ends then return end
      expiry = ends
    end
    specs[#specs + 1] = { -- one that bills has a size, and its count is how long it keeps usage
      count = count, period = period, expiry = expiry, calendar = calendar > 0, cost = cost, level = level, shadow = shadow == 1, size = kernel == 3 and size,
    }
  end

  local first_counter = plain:byte() == 0 and 2 or 1 -- past a routing key
  -- A table for each key would double the cost, so a state is a place in three lists: what is used,
  -- and a bucket's time and carry, or what read_ledger or find_usage returns. Copying a list is the quickest way to size one.
  local used, second, third, ample = { unpack(prior) }, { unpack(prior) }, { unpack(prior) }, true
  for i = first_counter, counters do
    local spec, total = decode(PLAIN, plain, i * 10 - 9)
    local c, stored = specs[spec], prior[i]
    local ledger, format, at, spent, carry, sum = c.expiry, 1, now, 0, 0, 0
    if stored then
      local size = #stored
      if size == 12 then format, at, spent, carry = decode(SHORT, stored)
      elseif size >= HEADER then format, at, spent, carry, sum = decode(LONG, stored)
      else return end
      if format ~= (size == 12 and 1 or c.size and size > HEADER + 15 and 4 or 2) or at > now or (ledger and spent + carry or size - HEADER) > 0 then return end
    end
    if not ledger then
      local tokens = 0
      if spent > 0 then tokens, at, carry = earn(at, carry, c.count, c.period, now) end
      if spent > tokens then spent = spent - tokens else spent, at, carry = 0, now, 0 end
    elseif c.size then
      if format ~= 4 then return end
      spent, at, carry = sum, find_usage(stored, c)
      if not at or carry and sum + total > c.level then return end
    elseif sum > 0 then
      spent, at, carry = read_ledger(stored, sum, c)
      if not spent then return end
    else
      at, carry = 0, ''
    end
    used[i], second[i], third[i] = spent, at, carry
    if spent + total > c.level then ample = false end -- which leaves room for a charge of nothing too
  end

  local taken, counted
  if not ample then taken, counted = admit(specs, used) end
  for i = first_counter, counters do
    local spec, total, takes = decode(PLAIN, plain, i * 10 - 9)
    if taken then total, takes = taken[i], counted[i] end
    if total > 0 then
      local c, spent = specs[spec], used[i] + total
      local expiry, stored = c.expiry
      if expiry and c.size then
        call('SETRANGE', KEYS[i], '0', add_usage(prior[i], second[i], c, spent, total, takes))
      elseif expiry then
        local earlier, entries = second[i], third[i]
        if entries == '' then stored = encode('<BI7I7I7I7I7I7', 2, now, 0, 0, spent, expiry, spent)
        else stored = encode(LONG, 2, now, 0, 0, spent) .. entries .. encode(ENTRY, expiry, spent - earlier) end
        -- A key that had this entry lives long enough, and setting a TTL would double the cost.
        if used[i] > earlier and #prior[i] == #stored then call('SETRANGE', KEYS[i], '0', stored)
        else call('SETEX', KEYS[i], life_until(expiry), stored) end
      else
        local at, carry, refill = second[i], third[i], spent * c.period / c.count
        stored = spent < 65536 and carry < 65536 and encode(SHORT, 1, at, spent, carry) or encode(LONG, 2, at, spent, carry, 0)
        call('SETEX', KEYS[i], life_until(at + (refill < HORIZON and refill or HORIZON)), stored)
      end
      wrote = true
    end
  end
  return true
end

if plain ~= '' then
  read_all()
  if late() then return redis.error_reply(LATE) end
  if run_plain() then return finish() end
end
