-- Asks Weir about a request. It answers a refusal itself, and otherwise sets txn.weir to
-- "allow" or "unavailable". If the script fails, that stays unset and the request is denied.

local address = "127.0.0.1:8001"           -- where `listen weir` binds
local max_wait_ms = "1000"                 -- keep it below that section's server timeout
local identity_headers = { "x-user-id" }   -- those that the rules declare under `headers`

local key = os.getenv("WEIR_API_KEY")
local limit_headers = { "ratelimit", "ratelimit-policy", "x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset" }
local no_decision = { [401] = true, [403] = true, [404] = true, [429] = true } -- and 5xx
local refusal_headers = {
  "content-type", "cache-control", "retry-after",
  "access-control-allow-origin", "access-control-allow-credentials", "access-control-expose-headers", table.unpack(limit_headers),
}

-- A browser's CORS preflight has no body and no credentials.
local function is_preflight(txn)
  for _, name in ipairs({ "transfer-encoding", "authorization", "cookie", "upgrade", "x-http-method-override" }) do
    if txn.f:req_fhdr_cnt(name) > 0 then
      return false
    end
  end
  return txn.f:req_fhdr_cnt("access-control-request-method") > 0 and not txn.sf:req_fhdr("content-length"):find("[1-9]")
end

local function describe(txn)
  local facts = {
    ["x-forwarded-method"] = txn.sf:method(),
    ["x-forwarded-host"] = txn.sf:req_fhdr("host"),
    ["x-forwarded-uri"] = txn.sf:path(),
    ["x-forwarded-for"] = txn.sf:src(),
  }
  for _, name in ipairs(identity_headers) do
    facts[name] = txn.sf:req_fhdr(name)
  end
  local headers = { ["x-weir-max-wait-ms"] = { max_wait_ms }, ["x-weir-key"] = key and { key } }
  for name, value in pairs(facts) do
    headers[name] = { value }
  end
  headers["x-request-id"] = { txn.sf:unique_id() }
  -- Only well-formed ones are passed on: anything else could make the check fail.
  local trace = txn.sf:req_fhdr("traceparent")
  if #trace == 55 and trace:find("^[%x-]+$") then
    headers["traceparent"] = { trace }
  end
  local origin = txn.sf:req_fhdr("origin")
  if #origin <= 300 and origin:find("^[%w_.:/%[%]+-]+$") then
    headers["origin"] = { origin }
    headers["sec-fetch-site"] = txn.sf:req_fhdr("sec-fetch-site") == "same-site" and { "same-site" } or nil
    headers["x-weir-preflight"] = is_preflight(txn) and { "yes" } or nil
  end
  return headers
end

local function header(answer, name)
  local values = answer.headers and answer.headers[name]
  return values and values[0]
end

local function refuse(txn, answer)
  local reply = txn:reply({ status = answer.status, body = answer.body })
  for _, name in ipairs(refusal_headers) do
    if header(answer, name) then
      reply:add_header(name, header(answer, name))
    end
  end
  txn:done(reply)
end

local function allow(txn, answer)
  for _, name in ipairs(limit_headers) do
    if header(answer, name) then
      txn:set_var("txn." .. name:gsub("-", "_"), header(answer, name))
    end
  end
  if header(answer, "x-weir-ticket") then
    txn.http:req_set_header("X-Weir-Ticket", header(answer, "x-weir-ticket"))
  end
  txn:set_var("txn.weir", "allow")
end

core.register_action("weir", { "http-req" }, function(txn)
  local answer = core.httpclient():get({ url = "http://127.0.0.1/v1/auth", dst = address, headers = describe(txn) })
  local decision, status = header(answer, "x-weir-decision"), answer.status
  if decision == "allow" then
    allow(txn, answer)
  elseif decision or not (no_decision[status] or status >= 500) then
    refuse(txn, answer)
  elseif header(answer, "x-weir-relayed") then
    txn:set_var("txn.weir", "unavailable")
  else
    txn:Warning("weir.lua cannot reach `listen weir` at " .. address)
  end
end)
