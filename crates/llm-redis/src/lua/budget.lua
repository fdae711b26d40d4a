-- One budget in one period: a hash of counts, and a sorted set of leases by when they run out.
--
--   spent         what calls that have ended were charged
--   revision      rises when an operator sets `spent`
--   by:SOURCE     how much of one source's running total `spent` includes
--   held          the sum of the leases' amounts
--   LEASE         one lease's amount, and under LEASE:lost what it is charged if it runs out
--   lost          the sum of those charges, and under lost:ACCOUNT one account's part of it
--
-- The message is described in budgets/account.rs.
local counts, leases = KEYS[1], KEYS[2]
local message, lease_ms = cjson.decode(ARGV[1]), tonumber(ARGV[2])
local MAX_AMOUNT = 2 ^ 53

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function get(field)
  return tonumber(redis.call('HGET', counts, field))
end

local saved = { spent = get('spent'), revision = get('revision'), held = get('held'), lost = get('lost') }
local spent, revision = saved.spent or 0, saved.revision or 0
local held, lost = saved.held or 0, saved.lost or 0

local function lease_id(number)
  return string.format('%s-%.0f', message.account, number)
end

-- Ends a lease, and returns what it would be charged as a lost call. Ending it again does nothing.
local function release(lease)
  local amount, if_lost = get(lease), get(lease .. ':lost')
  redis.call('ZREM', leases, lease)
  if not amount then
    return 0
  end
  redis.call('HDEL', counts, lease, lease .. ':lost')
  held = math.max(0, held - amount)
  return if_lost or amount
end

local function grant(lease, amount, if_lost)
  redis.call('HSET', counts, lease, amount, lease .. ':lost', math.min(if_lost, amount))
  redis.call('ZADD', leases, now + lease_ms, lease)
  held = held + amount
end

-- The server may have lost data, so what the instance has seen comes first.
if message.seen.revision > revision then
  revision, spent = message.seen.revision, message.seen.spent
elseif message.seen.revision == revision then
  spent = math.max(spent, message.seen.spent)
end

for _, source in ipairs(message.sources) do
  local field, spend = 'by:' .. source[1], source[2]
  local counted = get(field) or 0
  if spend.total > counted then
    spent = math.min(MAX_AMOUNT, spent + spend.total - math.max(counted, spend.confirmed))
    redis.call('HSET', counts, field, spend.total)
  end
end

for _, number in ipairs(message.ended) do
  release(lease_id(number))
end

for _, renewal in ipairs(message.renew) do
  local lease = lease_id(renewal[1])
  release(lease)
  grant(lease, renewal[2].amount, renewal[2].if_lost)
end

for _, lease in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now, 'LIMIT', 0, 1000)) do
  local charge, field = release(lease), 'lost:' .. string.match(lease, '^[^-]*')
  lost = lost + charge
  redis.call('HSET', counts, field, (get(field) or 0) + charge)
end

-- The sender is alive and reports what its calls really used, so it is refunded for any that were taken as lost.
local refund = get('lost:' .. message.account)
if refund then
  lost = math.max(0, lost - refund)
  redis.call('HDEL', counts, 'lost:' .. message.account)
end

-- The server has evicted the leases and kept their sum.
if held > 0 and redis.call('EXISTS', leases) == 0 then
  held = 0
end

if message.set_spent then
  -- By the clock, a correction outranks earlier ones that the server has lost.
  spent, lost, revision = message.set_spent, 0, math.max(revision + 1, now)
end

-- This is `Claim::grant` of llm-limit.
local granted, held_by_others = -1, held
if message.reserve then
  local lease, claim = lease_id(message.reserve[1]), message.reserve[2]
  release(lease)
  held_by_others = held
  local unspent = math.max(0, claim.limit - spent - lost)
  local free = math.max(0, unspent - held)
  local needed = math.min(claim.enough, unspent)
  if unspent >= claim.least and free >= needed then
    local fits_whole = claim.most <= free and held > 0
    granted = fits_whole and claim.most or math.min(claim.most, math.max(needed, math.floor(free / 2)))
    grant(lease, granted, claim.if_lost)
  end
end

-- Only what has changed is written, so that reading an unused budget makes no key.
for _, count in ipairs({ { 'spent', spent }, { 'revision', revision }, { 'held', held }, { 'lost', lost } }) do
  if count[2] ~= (saved[count[1]] or 0) then
    redis.call('HSET', counts, count[1], count[2])
  end
end
redis.call('PERSIST', counts)
redis.call('PERSIST', leases)
return { revision, spent, lost, held_by_others, granted }
