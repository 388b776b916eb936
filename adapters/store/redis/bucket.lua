-- A bucket's arithmetic. Numbers are doubles: none may pass 2^53, and a % b is
-- exact only while a + b does not.

-- a*b/c and its remainder. A quotient too large to matter comes back as 2^52.
local function mul_div(a, b, c)
  local product = a * b
  if product < 2^52 then
    local rest = product % c
    return (product - rest) / c, rest
  elseif product / c > 2^52 then
    return 2^52, 0
  end
  local a_rest = a % c
  local a_whole, quotient, rest = (a - a_rest) / c, 0, 0
  for shift = 42, 0, -6 do -- long multiplication in base 64; b and c are below 2^45
    local digit = floor(b / 2^shift) % 64
    local part = rest * 64 + a_rest * digit
    rest = part % c
    quotient = quotient * 64 + a_whole * digit + (part - rest) / c
  end
  return quotient, rest
end

-- The whole tokens that a bucket has earned by t, and its time and carry after that.
local function earn(at, carry, count, period, t)
  if carry >= count then carry = 0 end
  if count == 0 then return 0, at, carry end
  local tokens, rest = 0, (t - at) * count
  if rest >= 2^51 then tokens, rest = mul_div(t - at, count, period) end
  rest = rest + carry
  local left = rest % period
  carry = left % count
  return tokens + (rest - left) / period, t - (left - carry) / count, carry
end
