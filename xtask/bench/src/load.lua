-- Posts the file named by the first argument. Given a second, puts a new number in the place of that text each time.
function init(args)
  local file = assert(io.open(args[1], "rb"))
  wrk.method, wrk.body = "POST", file:read("*a")
  wrk.headers["Content-Type"] = "application/json"
  whole = wrk.format()
  if args[2] then
    local first, last = whole:find(args[2], 1, true)
    before, after, serial = whole:sub(1, first - 1), whole:sub(last + 1), tonumber(args[3])
  end
end

function request()
  if not serial then
    return whole
  end
  serial = serial + 1
  return before .. string.format("%010d", serial) .. after
end

function done(summary)
  local errors = summary.errors
  print(summary.requests, errors.connect + errors.read + errors.write + errors.status)
end
