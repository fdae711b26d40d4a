-- Appends a value to the stream in KEYS[1], which lives as long as its longest-lived value.
local list, value, ttl, max_length = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3]
local now = redis.call('TIME')[1] * 1000
local expires = string.format('%d', now + ttl)
redis.call('XADD', list, 'MAXLEN', '~', max_length, '*', 'expires', expires, 'value', value)
if redis.call('PTTL', list) < ttl then
  redis.call('PEXPIRE', list, ARGV[2])
end
-- A busy stream never expires, so each append removes up to two of its oldest values that have.
for _, row in ipairs(redis.call('XRANGE', list, '-', '+', 'COUNT', 2)) do
  if tonumber(row[2][2]) < now - 1000 then
    redis.call('XDEL', list, row[1])
  end
end
