-- For each key: 'E' and its entry, 'G' and the lease granted, 'W' to wait for
-- another's lease ('R' once that is renewed), or 'X' when Redis has no memory for one.
-- ARGV: token, lease time in microseconds, the two entry prefixes accepted,
-- then for each key the header of an entry that is outdated.
local token, answers, now = ARGV[1], {}, nil
for i, key in ipairs(KEYS) do
  local entry, lease, expiry = splitValue(values[i])
  local prefix = string.sub(entry, 1, 9)
  if #entry <= 17 or (prefix ~= ARGV[3] and prefix ~= ARGV[4]) then
    entry = ''
  end
  if entry ~= '' and string.sub(entry, 1, 17) ~= ARGV[4 + i] then
    answers[i] = 'E' .. entry
  else
    now = now or getMicroseconds()
    if lease and expiry and expiry > now then
      local renewed = expiry > (tonumber(string.sub(lease, 17)) or 0) + ARGV[2]
      answers[i] = string.sub(lease, 1, 16) == token and 'G' .. lease or renewed and 'R' or 'W'
    else
      -- With the time in it, a delayed copy of this call cannot bring back a
      -- lease that a write has deleted.
      lease = token .. formatFixedWidth(now)
      answers[i] = setLease(key, lease, now + ARGV[2], entry) and 'G' .. lease or 'X'
    end
  end
end
return answers
