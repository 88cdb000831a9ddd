-- Adds a query's result to the size index KEYS[1], and returns the digests of the
-- results to delete so that the index stays within its budget.
-- ARGV: the digest, the result's size, the budget, the result's ttl in milliseconds.
-- An index has a line "digest size" for each result, newest first.
local digest, total, budget = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local lines, evicted = { digest .. ' ' .. ARGV[2] .. '\n' }, {}
for line, other, size in string.gmatch(redis.call('MGET', KEYS[1])[1] or '', '((%S+) (%d+)\n)') do
  if other ~= digest then
    total = total + tonumber(size)
    if total > budget then
      evicted[#evicted + 1] = other
    else
      lines[#lines + 1] = line
    end
  end
end
local ttl = math.max(tonumber(ARGV[4]), redis.call('PTTL', KEYS[1]))
redis.call('SET', KEYS[1], table.concat(lines), 'PX', string.format('%.0f', ttl))
return evicted
