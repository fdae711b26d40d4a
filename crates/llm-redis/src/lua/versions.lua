-- Reads the version of each group in KEYS. A group that has none gets `fresh`.
local keep, fresh = tonumber(ARGV[1]), ARGV[2]
local versions = {}
for index, group in ipairs(KEYS) do
  local version = redis.call('GET', group)
  if not version then
    version = fresh
    redis.call('SET', group, version, 'PX', keep)
  elseif redis.call('PTTL', group) < keep then
    -- It is kept a minute longer than asked, so that most reads write nothing.
    redis.call('PEXPIRE', group, keep + 60000)
  end
  versions[index] = version
end
return versions
