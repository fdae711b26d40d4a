-- Reads a page of the stream in KEYS[1]. Returns the id of its last row, and the values.
local list, after, count = KEYS[1], ARGV[1], ARGV[2]
local values = {}
for index, row in ipairs(redis.call('XRANGE', list, '(' .. after, '+', 'COUNT', count)) do
  after = row[1]
  values[index] = row[2][4]
end
return { after, values }
