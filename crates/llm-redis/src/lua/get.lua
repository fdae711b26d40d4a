-- Reads an answer (the first key) and the versions of its groups (the other keys).
local keep, fresh = tonumber(ARGV[1]), ARGV[2]
local versions = {}
for index = 2, #KEYS do
  local version = redis.call('GET', KEYS[index])
  if not version then
    version = fresh
    redis.call('SET', KEYS[index], version, 'PX', keep)
  elseif redis.call('PTTL', KEYS[index]) < keep then
    -- A minute more than asked, so that most reads write nothing.
    redis.call('PEXPIRE', KEYS[index], keep + 60000)
  end
  versions[index - 1] = version
end
return { redis.call('GET', KEYS[1]), versions }
