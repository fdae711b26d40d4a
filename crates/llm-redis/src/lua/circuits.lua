-- A hash of the latest news of each circuit, for instances that were not listening. Each value is when the news
-- runs out, a space, and the message.
local notes = KEYS[1]
local MAX_NOTES = 1024
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Returns the milliseconds left and the message of each note, and deletes those that have run out.
local function current()
  local all, found = redis.call('HGETALL', notes), {}
  for index = 1, #all, 2 do
    local ends, message = string.match(all[index + 1], '^(%d+) (.*)$')
    local left = (tonumber(ends) or 0) - now
    if left > 0 then
      found[#found + 1] = { left, message }
    else
      redis.call('HDEL', notes, all[index])
    end
  end
  return found
end

if #ARGV == 0 then
  return current()
end

-- Publishes a message, files it under a field, and deletes the fields that follow.
local channel, message, field, lasts = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
redis.call('PUBLISH', channel, message)
for index = 5, #ARGV do
  redis.call('HDEL', notes, ARGV[index])
end
if redis.call('HDEL', notes, field) == 1 or redis.call('HLEN', notes) < MAX_NOTES or #current() < MAX_NOTES then
  redis.call('HSET', notes, field, string.format('%.0f %s', now + lasts, message))
end
return {}
