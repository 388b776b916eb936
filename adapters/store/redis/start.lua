-- The script is the twin of store.Group.Run. It admits and stores, and returns each key's prior
-- state and then the time, from which Go replays the call. call.go joins its files.
--
-- KEYS     the counters, and then the receipt if ARGV[4] is given
-- ARGV[1]  the distinct charges of the call, less their keys (SPEC each)
-- ARGV[2]  the charges in order: key number, spec number, flags (STEP each)
-- ARGV[3]  empty or, if plain.lua may run the call, each counter's demand (PLAIN each; see plain.go)
-- The rest may be empty or left out:
-- ARGV[4]  the call's number, for its receipt (see receipts.go)
-- ARGV[5]  in place of KEYS, which must all have one slot: the same keys, joined
-- ARGV[6]  the time, in place of the server's
-- ARGV[7]  the least seconds that a key lives
-- ARGV[8]  if the server may be full, a byte for each charge: 1 if it must then create no counter.
--          If the server is full, a 1 follows the time in the reply.

local SPEC, STEP, ENTRY = '<BBBBi8i8i8i8i8i8i8i8i8i8i8i8i8i8', '<HHB', '<I7I7'
local SHORT, LONG, PLAIN = '<BI7HH', '<BI7I7I7I7', '<BI7H'
local BILLING, WINDOW, CREDIT = '<i7I4I4', '<i7i7i7i7i7i7i7i7i7i7i7', '<i7i7i7i7i7'
local RECEIPT = '<I7I7H'
local SPEC_SIZE, KEY_SIZE, RECEIPT_SIZE = 116, 14, 22
local TAKE, GIVE, OWE, CATCH_UP, RESET, LEASE = 0, 1, 2, 3, 4, 5
local MORE, LAST = 0, 1 -- any other flag ends a group that only peeks
local DAY, MAX_SPENT, LEASE_LIFE = 86400e6, 1e15, 500e3
local HORIZON = 36525 * DAY
local HEADER, FRONT = 29, 64 -- the bytes before a LONG state's entries, and the entries first read of a log
local call, decode, encode, sub = redis.call, struct.unpack, struct.pack, string.sub
local floor, min, max = math.floor, math.min, math.max
local LATE = 'LATE this call was given up'

local KEYS, ARGV = KEYS, ARGV
local plain, number, joined = ARGV[3], ARGV[4] ~= '' and ARGV[4], ARGV[5] ~= '' and ARGV[5]
local counters = number and #KEYS - 1 or #KEYS
if joined then
  KEYS, counters = {}, (number and #joined - RECEIPT_SIZE or #joined) / KEY_SIZE
  for i = 1, counters do KEYS[i] = sub(joined, (i - 1) * KEY_SIZE + 1, i * KEY_SIZE) end
  if number then KEYS[counters + 1] = sub(joined, -RECEIPT_SIZE) end
end

local now = ARGV[6] and tonumber(ARGV[6])
if not now then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- Every key is read before any is written, so a call for one that has left this node changes nothing.
local prior
local function read_all()
  if not joined and #KEYS <= 4096 then -- unpack has a limit
    prior = call('MGET', unpack(KEYS))
    return
  end
  prior = {}
  for i = 1, #KEYS do prior[i] = call('GET', KEYS[i]) end
end

local function late() return number and prior[#KEYS] and decode(RECEIPT, prior[#KEYS]) >= number + 0 end

local least_life, life, life_text = ARGV[7] and tonumber(ARGV[7]) or 1
local takes_numbers = (redis.REDIS_VERSION_NUM or 0) >= 0x070400 -- earlier ones format them slowly, or as 1e+8
local function life_until(whole_at)
  local seconds = (whole_at - now + 1000) / 1e6 + 1
  seconds = seconds < least_life and least_life or seconds - seconds % 1
  if takes_numbers then return seconds end
  if seconds ~= life then life, life_text = seconds, string.format('%d', seconds) end -- formatting is slow
  return life_text
end

local wrote, refused = false, {}
local function note_refusal(group) if number then refused[#refused + 1] = encode('<H', group) end end

local function finish()
  if number and wrote then
    local receipt = encode(RECEIPT, number, now, #refused)
    if refused[1] then receipt = receipt .. table.concat(refused) end
    if prior[#KEYS] then call('SETRANGE', KEYS[#KEYS], '0', receipt) else call('SETEX', KEYS[#KEYS], '7200', receipt) end
  end
  prior[counters + 1] = now
  return prior
end
