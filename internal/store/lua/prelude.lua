-- Prefixed to every script, after FAILPOINT, which is '' outside tests (internal/failpoint).

-- Returns the replication ID prefix of this Redis
-- master: a restart or a failover may bring back deleted data, but changes it.
local function getServerId()
  local info = redis.pcall('INFO', 'replication')
  if type(info) ~= 'string' then
    error('UNSUPPORTED scripts cannot call INFO replication, so a failover could not be noticed: ' ..
      (type(info) == 'table' and info.err or 'no reply'))
  end
  local _, last = string.find(info, 'master_replid:', 1, true)
  if not last then
    error('UNSUPPORTED INFO replication shows no master_replid, so a failover could not be noticed')
  end
  if not string.find(info, 'role:master', 1, true) then
    error('READONLY this server is a replica')
  end
  return FAILPOINT == 'server-identity' and '000000000000' or string.sub(info, last + 1, last + 12)
end

local function getMicroseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- Concatenation would round a time to 14 digits.
local function formatFixedWidth(n)
  return string.format('%016.0f', n)
end
