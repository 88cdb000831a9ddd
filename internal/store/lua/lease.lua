-- Prefixed to the scripts that work on entry keys, whose value is one of
--   'E' server(12) entry
--   'L' server(12) lease(32) expiry(16) [entry]
-- What another server wrote is ignored.
local serverId = getServerId()

local function splitValue(value)
  if not value or string.sub(value, 2, 13) ~= serverId then
    return ''
  end
  if string.sub(value, 1, 1) == 'L' then
    return string.sub(value, 62), string.sub(value, 14, 45), tonumber(string.sub(value, 46, 61))
  end
  return string.sub(value, 14)
end

-- The key outlives the lease, so a slow holder whose lease was not replaced can store.
local function setLease(key, lease, expiry, entry)
  local ttl = 10000
  if entry ~= '' then
    ttl = math.max(ttl, redis.call('PTTL', key))
  end
  local done = redis.pcall('SET', key, 'L' .. serverId .. lease .. formatFixedWidth(expiry) .. entry, 'PX', ttl)
  return type(done) == 'string' or (type(done) == 'table' and not done.err)
end

local values = redis.call('MGET', unpack(KEYS))
