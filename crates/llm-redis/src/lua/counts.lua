-- One limit or budget: a hash of counts, and a sorted set of leases by when they run out.
-- `spent` is what ended calls have used, less `refill` a millisecond (none for a budget). `held` is the sum of the
-- leases' amounts, each of which is also a field of the hash under its lease's id.
local counts, leases = KEYS[1], KEYS[2]
local action, id, lease_ms = ARGV[1], ARGV[2], tonumber(ARGV[3])
local MAX_AMOUNT = 2 ^ 53
-- One absurd usage figure must not close a route for good.
local MOST_DEBT_MS = 11 * 60 * 1000

local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local saved = redis.call('HMGET', counts, 'at', 'spent', 'held', 'refill', 'requests', 'requests_refill')
for index = 1, 6 do
  saved[index] = tonumber(saved[index]) or 0
end
local elapsed = math.max(0, now - saved[1])
local held, refill, requests_refill = saved[3], saved[4], saved[6]
local spent = math.max(0, saved[2] - elapsed * refill)
local requests = math.max(0, saved[5] - elapsed * requests_refill)

-- Keeps both keys for at least `ms` more.
local function keep(ms)
  ms = math.ceil(math.max(ms, redis.call('PTTL', counts)))
  redis.call('PEXPIRE', counts, ms)
  redis.call('PEXPIRE', leases, ms)
end

local function save(keep_ms)
  spent = math.min(spent, refill > 0 and refill * MOST_DEBT_MS or MAX_AMOUNT)
  redis.call('HSET', counts, 'at', now, 'spent', spent, 'held', held, 'refill', refill,
    'requests', requests, 'requests_refill', requests_refill)
  keep(keep_ms)
end

local function grant(amount)
  redis.call('ZADD', leases, now + lease_ms, id)
  redis.call('HSET', counts, id, amount)
  held = held + amount
end

-- Ends a lease and charges `used`, or without that its amount. Ending it again does nothing.
local function release(lease, used)
  local amount = tonumber(redis.call('HGET', counts, lease))
  redis.call('ZREM', leases, lease)
  if amount then
    redis.call('HDEL', counts, lease)
    held, spent = math.max(0, held - amount), spent + (used or amount)
  end
end

local function release_expired()
  for _, lease in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 1000)) do
    release(lease)
  end
  -- The server evicted the leases and kept their sum.
  if held > 0 and redis.call('EXISTS', leases) == 0 then
    held, spent = 0, spent + held
  end
end

local actions = {}

-- Returns -1 if the call may go, else the least wait in milliseconds. A number of zero is no limit.
function actions.enter(per_ms, burst, tokens_per_ms, tokens_burst, reserve, max_in_flight)
  release_expired()
  requests_refill, refill = per_ms, tokens_per_ms
  local function wait(taken, size, rate)
    return rate > 0 and math.max(0, (taken - size) / rate) or 0
  end
  local least = math.max(wait(requests + 1, burst, per_ms), wait(spent + reserve, tokens_burst, refill))
  local fits = least == 0 and wait(spent + held + reserve, tokens_burst, refill) == 0
    and (max_in_flight == 0 or redis.call('ZCARD', leases) < max_in_flight)
  if fits and id ~= '' then
    grant(reserve)
  end
  requests = per_ms > 0 and requests + (fits and 1 or 0) or 0
  spent = refill > 0 and spent or 0
  save(lease_ms + MOST_DEBT_MS)
  return fits and -1 or math.ceil(least)
end

-- Returns the verdict and what is spent. `known` is what the caller has seen spent, should the server have lost it.
function actions.reserve(limit, least, most, known, ends)
  spent = math.max(spent, known)
  release_expired()
  local unspent = math.max(0, limit - spent)
  local free = math.max(0, unspent - held)
  local verdict = least > unspent and 'spent' or least > free and 'held' or 'reserved'
  if verdict == 'reserved' then
    grant(math.min(most, free))
  end
  -- An hour more, for instances whose clocks are behind.
  save(math.max(0, ends * 1000 - now) + 3600 * 1000)
  return { verdict, spent }
end

function actions.used(known)
  return math.max(spent, known) + held
end

function actions.settle(used)
  if redis.call('EXISTS', counts) == 1 then
    release(id, used)
    save(lease_ms)
  end
  return spent
end

function actions.renew()
  redis.call('ZADD', leases, 'XX', now + lease_ms, id)
  keep(lease_ms + MOST_DEBT_MS)
  return 0
end

local numbers = {}
for index = 4, #ARGV do
  numbers[index - 3] = tonumber(ARGV[index])
end
return actions[action](unpack(numbers))
