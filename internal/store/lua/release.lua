-- Ends or renews leases, each only if it is still there: a write deletes it.
-- ARGV: the lease time in microseconds to renew for, or 0; then for each key
-- its lease, the entry to store ('' to store nothing) and that entry's ttl.
-- Returns the number of entries that Redis refused to store.
local renewal, refusedCount = tonumber(ARGV[1]), 0
for i, key in ipairs(KEYS) do
  local old, lease = splitValue(values[i])
  if lease == ARGV[3 * i - 1] or FAILPOINT == 'lease-check' and renewal == 0 then
    if renewal > 0 then
      setLease(key, lease, getMicroseconds() + renewal, old)
    else
      local entry, ttl = ARGV[3 * i], ARGV[3 * i + 1]
      local stored = entry ~= '' and redis.pcall('SET', key, 'E' .. serverId .. entry, 'PX', ttl)
      if not stored or (type(stored) == 'table' and stored.err) then
        redis.call('DEL', key)
        refusedCount = refusedCount + (entry ~= '' and 1 or 0)
      end
    end
  end
end
return refusedCount
