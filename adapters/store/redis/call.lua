-- Any call, on the kernels of kernels.lua.

local function save(key, s, c)
  local stored, whole_at = pack(key, s, c)
  if stored then call('SETEX', key, life_until(whole_at), stored) else call('EXPIRE', key, life_until(whole_at)) end
end

local states = {}
if not any_log then
  if not prior then read_all() end
  for i = 1, counters do states[i] = load(prior[i]) end
else
  prior = {}
  local most = HEADER + (FRONT + 1) * 14
  local last_byte = string.format('%d', most - 1)
  for i = 1, counters do
    local stored = call('GETRANGE', KEYS[i], '0', last_byte)
    local abridged = #stored == most and (stored:byte() < 4 or sub(stored, 1, 8) == '\5\0\0\0\0\0\0\0') -- or fair slots
    if abridged then
      stored = sub(stored, 1, -15) .. call('GETRANGE', KEYS[i], '-14', '-1')
    elseif #stored == most then -- usage, credits and a fair queue are read whole
      stored = call('GET', KEYS[i])
    end
    prior[i] = stored ~= '' and stored
    states[i] = load(prior[i])
    if abridged then states[i].abridged = i end
  end
  if number then prior[#KEYS] = call('GET', KEYS[#KEYS]) end
end
if late() then return redis.error_reply(LATE) end

-- billing.lua goes here.

-- fair.lua goes here.

-- shares.lua goes here.

-- A write of nothing shows whether the server is full.
local steps, full = ARGV[2], ARGV[8] and type(redis.pcall('SETRANGE', KEYS[1], '0', '')) == 'table'
if full then
  local rewritten, lacks_room = {}, false
  for i = 1, #ARGV[8] do
    local key, spec, flag = decode(STEP, steps, i * 5 - 4)
    lacks_room = lacks_room or not prior[key] and ARGV[8]:byte(i) == 1
    rewritten[i] = encode(STEP, key, spec, flag == LAST and lacks_room and LAST + 1 or flag) -- it only peeks
    lacks_room = lacks_room and flag == MORE
  end
  steps = table.concat(rewritten)
end

local fitting, n, admitted, group = {}, 0, true, 0
for from = 1, #steps, 5 do
  local key, spec, flag = decode(STEP, steps, from)
  local s, c = states[key], specs[spec]
  if not judge(s, c) then
    admitted = admitted and c.shadow
  elseif c.op == TAKE and c.cost == 0 and not c.opens then -- spends nothing
  elseif flag == LAST and n == 0 then
    if admitted then commit(s, c) end -- the usual group, of one charge
  else
    fitting[n + 1], fitting[n + 2], n = s, c, n + 2
  end
  if n > 0 and flag == LAST and admitted then
    for i = 1, n, 2 do commit(fitting[i], fitting[i + 1]) end
  end
  if flag ~= MORE then
    if not admitted or flag ~= LAST then note_refusal(group) end
    n, admitted, group = 0, true, group + 1
  end
end

for i = 1, counters do
  local s = states[i]
  if s.changed_by then
    -- A full server refuses only a script's first write, and not one that takes no memory.
    if full and not wrote then call('PERSIST', KEYS[i]) end
    save(KEYS[i], s, s.changed_by)
    wrote = true
  end
end
finish()
if full then prior[counters + 2] = 1 end
return prior
