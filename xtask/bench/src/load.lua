-- Posts in turn the requests in the file named by the first argument. Each is a line with its path and its length, then
-- its body. Given a second argument, puts a new number in the place of that text each time.
function init(args)
  local file = assert(io.open(args[1], "rb"))
  wrk.headers["Content-Type"] = "application/json"
  requests, sent = {}, 0
  for line in file:lines() do
    local path, length = line:match("(%S+) (%d+)")
    table.insert(requests, wrk.format("POST", path, nil, file:read(tonumber(length))))
  end
  if args[2] then
    local whole = requests[1]
    local first, last = whole:find(args[2], 1, true)
    before, after, serial = whole:sub(1, first - 1), whole:sub(last + 1), tonumber(args[3])
  end
end

function request()
  sent = sent + 1
  if serial then
    return before .. string.format("%010d", serial + sent) .. after
  end
  return requests[sent % #requests + 1]
end

function done(summary)
  local errors = summary.errors
  print(summary.requests, errors.connect + errors.read + errors.write + errors.status)
end
