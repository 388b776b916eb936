-- wrk.go puts a table named job above this script.

local threads = {}

function setup(thread)
  table.insert(threads, thread)
  thread:set("id", #threads)
end

local function next_key()
  -- A power of a uniform number follows Zipf's law, with exponent 1.
  local key = job.skewed and job.keys ^ math.random() - 1 or job.keys * math.random()
  return string.format("%08d", math.floor(key))
end

-- requests returns a function that builds the next request.
local function requests()
  local headers = {}
  for _, header in ipairs(job.headers) do
    local name, value = header:match("(.-): (.*)")
    headers[name] = value
  end
  local template = wrk.format(job.method, job.path, headers, job.body ~= "" and job.body or nil)
  local parts = {}
  for text in (template .. job.mark):gmatch("(.-)" .. job.mark) do
    table.insert(parts, text)
    table.insert(parts, "")
  end
  local before, after = parts[#parts - 1]:match("(.*)" .. job.tenant_mark .. "(.*)")
  if before then
    return function()
      local key = next_key()
      return parts[1] .. key .. before .. key:sub(-#job.tenant_mark) .. after
    end
  end
  return function()
    for i = 2, #parts - 2, 2 do parts[i] = next_key() end
    return table.concat(parts)
  end
end

local function check(status, headers, body)
  local text = body
  for name, value in pairs(headers) do text = text .. "\n" .. name .. ": " .. value end
  local right = status == job.status
  for _, piece in ipairs(job.has) do right = right and text:find(piece, 1, true) end
  for _, piece in ipairs(job.lacks) do right = right and not text:find(piece, 1, true) end
  if not right then wrong = status .. " " .. text end
end

-- settle follows each check with a report of its ticket.
local function settle(next_check)
  local tickets = {}
  request = function()
    local ticket = table.remove(tickets)
    return ticket and wrk.format("POST", "/v1/report", {}, '{"ticket":"' .. ticket .. '","cost":0,"status":200}') or next_check()
  end
  response = function(status, headers, body)
    if body:find('"settled":true', 1, true) then return end
    if job.read_all or not headers["X-Weir-Ticket"] then check(status, headers, body) end
    table.insert(tickets, headers["X-Weir-Ticket"])
  end
end

function init()
  math.randomseed(job.seed + id)
  request = requests()
  if job.keys == 1 then
    local only = request()
    request = function() return only end
  end
  if job.settle then settle(request)
  elseif job.read_all then response = check end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('\nsummary: {"requests":%d,"seconds":%f,"p50":%d,"p99":%d,"broken":%d,"refusals":%d}\n',
    summary.requests, summary.duration / 1e6, latency:percentile(50), latency:percentile(99),
    errors.connect + errors.read + errors.write + errors.timeout, errors.status))
  for _, thread in ipairs(threads) do io.write(thread:get("wrong") or "") end
end
