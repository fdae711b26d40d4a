-- One route's or tenant's limits: a hash of counts, and a sorted set of leases by when they run out.
--
--   at            when the two buckets were last brought up to date, in milliseconds
--   requests      the requests taken, which drain at `requests_refill` a millisecond
--   spent         the tokens that ended calls have used, which drain at `refill` a millisecond
--   held          the sum of the leases' tokens
--   LEASE         one lease's tokens
local counts, leases = KEYS[1], KEYS[2]
local action, id, lease_ms = ARGV[1], ARGV[2], tonumber(ARGV[3])
-- One absurd usage figure must not close a route for good.
local MAX_DEBT_MS = 11 * 60 * 1000

local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000

local function get(field)
  return tonumber(redis.call('HGET', counts, field))
end

local elapsed = math.max(0, now - (get('at') or 0))
local held, refill, requests_refill = get('held') or 0, get('refill') or 0, get('requests_refill') or 0
local spent = math.max(0, (get('spent') or 0) - elapsed * refill)
local requests = math.max(0, (get('requests') or 0) - elapsed * requests_refill)

-- Keeps both keys until every lease has run out and both buckets are full.
local function keep()
  redis.call('PEXPIRE', counts, lease_ms + MAX_DEBT_MS)
  redis.call('PEXPIRE', leases, lease_ms + MAX_DEBT_MS)
end

local function save()
  redis.call('HSET', counts, 'at', now, 'spent', math.min(spent, refill * MAX_DEBT_MS), 'held', held,
    'refill', refill, 'requests', requests, 'requests_refill', requests_refill)
  keep()
end

-- Ends a lease and charges `used`, or without that all of its tokens. Ending it again does nothing.
local function release(lease, used)
  local amount = get(lease)
  redis.call('ZREM', leases, lease)
  if amount then
    redis.call('HDEL', counts, lease)
    held = math.max(0, held - amount)
    spent = spent + (used or amount)
  end
end

local function release_expired()
  for _, lease in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 1000)) do
    release(lease)
  end
  -- The server has evicted the leases and kept their sum.
  if held > 0 and redis.call('EXISTS', leases) == 0 then
    spent = spent + held
    held = 0
  end
end

-- How long until a bucket of `size` has drained enough to hold `taken`.
local function wait(taken, size, rate)
  return rate > 0 and math.max(0, (taken - size) / rate) or 0
end

local actions = {}

-- Returns -1 if the call may go, and otherwise the least wait in milliseconds. A number of zero is no limit.
function actions.acquire(requests_per_ms, burst, tokens_per_ms, tokens_burst, reserve, max_in_flight)
  release_expired()
  requests_refill, refill = requests_per_ms, tokens_per_ms
  local least_wait = math.max(wait(requests + 1, burst, requests_refill), wait(spent + reserve, tokens_burst, refill))
  local has_tokens = wait(spent + held + reserve, tokens_burst, refill) == 0
  local has_place = max_in_flight == 0 or redis.call('ZCARD', leases) < max_in_flight
  local fits = least_wait == 0 and has_tokens and has_place
  if fits and (refill > 0 or max_in_flight > 0) then
    redis.call('ZADD', leases, now + lease_ms, id)
    redis.call('HSET', counts, id, reserve)
    held = held + reserve
  end
  requests = requests_refill > 0 and requests + (fits and 1 or 0) or 0
  save()
  return fits and -1 or math.ceil(least_wait)
end

function actions.settle(used)
  if redis.call('EXISTS', counts) == 1 then
    release(id, used)
    save()
  end
  return 0
end

function actions.renew()
  redis.call('ZADD', leases, 'XX', now + lease_ms, id)
  keep()
  return 0
end

local numbers = {}
for index = 4, #ARGV do
  numbers[index - 3] = tonumber(ARGV[index])
end
return actions[action](unpack(numbers))
