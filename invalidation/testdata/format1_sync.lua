-- Prefixed to every script. server() names this incarnation of this Redis
-- master: a restart or a failover may bring back deleted data, but changes it.
local function server()
  local info = redis.pcall('INFO', 'replication')
  if type(info) ~= 'string' then
    -- miniredis has no such section, and no past to bring back.
    if type(info) ~= 'table' or string.find(info.err, 'is not supported', 1, true) then
      return '000000000000'
    end
    error(info.err)
  end
  local _, last = string.find(info, 'master_replid:', 1, true)
  if not last then
    error('UNSUPPORTED INFO replication shows no master_replid, so a failover could not be noticed')
  end
  if not string.find(info, 'role:master', 1, true) then
    error('READONLY this server is a replica')
  end
  return string.sub(info, last + 1, last + 12)
end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- Concatenation would round a time to 14 digits.
local function digits(n)
  return string.format('%016.0f', n)
end
-- One instance's exchange with the control state: it deletes the row keys
-- KEYS[2..], appends its records to the log, and reads the log.
--
-- The control state is the one hash KEYS[1], so it is lost whole or not at all:
--   format, epoch, server
--   first, last, bytes   the extent of the log      l:<number>  a record
--   f:<token>  a standing fence      t:<digest>  a cached table
--   g:<scope>  the number of the last record that named the scope
--   roster     the instances' ids    m:<id>  "seen valid applied delta serial reported"
--   seen, swept, born    when anyone last called; the roster was last swept;
--                        polls of a lost predecessor are surely over
--   round, earliest, deadline   the open roll call; when it may end, and must
local key = KEYS[1]
local id, knownEpoch, cursor, delta = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local mode, report, nonce, remembered = ARGV[5], ARGV[6], ARGV[7], ARGV[8]
local serial = tonumber(ARGV[9])

local FORMAT = '1'
local SILENCE, ROLL_CALL, ABSENCE = 500000, 3000000, 5000000
-- After an outage of OUTAGE, instances that started during it have RETURN to call.
local OUTAGE, RETURN = 690000, 1200000
local MAX_RECORDS, MAX_BYTES, MAX_TABLES = 4096, 4194304, 20000

-- A script that begins with a write is refused by a server that takes none, so
-- readers notice what writers do; and it may go on when memory is full.
redis.call('HDEL', key, '')
for i = 2, #KEYS, 1000 do
  redis.call('DEL', unpack(KEYS, i, math.min(i + 999, #KEYS)))
end

local now, me = microseconds(), server()
nonce = string.sub(nonce, 1, 8) .. string.sub(digits(now), 9) -- the client may repeat a call
local state = redis.call('HMGET', key, 'format', 'epoch', 'server', 'first', 'last', 'bytes',
  'roster', 'seen', 'swept', 'born', 'round', 'deadline', 'earliest')
if state[1] and state[1] ~= FORMAT then
  error('UNSUPPORTED the control state has format ' .. state[1] .. ', which a newer release wrote')
end
local epoch, roster, round = state[2], state[7] or '', state[11] or ''
local first, last, bytes = tonumber(state[4]) or 1, tonumber(state[5]) or 0, tonumber(state[6]) or 0
local born, deadline = tonumber(state[10]) or 0, tonumber(state[12]) or 0
local earliest, silence = tonumber(state[13]) or 0, now - (tonumber(state[8]) or 0)
local wake -- 'F' has the busy instances poll, 'A' all of them

local function member(name)
  local text = redis.call('HGET', key, 'm:' .. name)
  local seen, valid, applied, window, calls, reported = string.match(text or '', '(%d+) (%d+) (%d+) (%d+) (%d+) (%w*)')
  return seen and { seen = tonumber(seen), valid = tonumber(valid), applied = tonumber(applied),
    delta = tonumber(window), serial = tonumber(calls), reported = reported }
end

local function save(name, m)
  redis.call('HSET', key, 'm:' .. name,
    string.format('%.0f %.0f %.0f %.0f %.0f %s', m.seen, m.valid, m.applied, m.delta, m.serial or 0, m.reported))
end

local function enrol(name, window)
  if not string.find(roster, name, 1, true) then
    roster = roster .. name .. ':' .. window .. ' '
    redis.call('HSET', key, 'roster', roster)
  end
end

local function members(list)
  return string.gmatch(list, '(%w+):(%d+)')
end

local function expel(unwanted)
  local kept = ''
  for name, window in members(roster) do
    if unwanted(name, member(name)) then
      redis.call('HDEL', key, 'm:' .. name)
    else
      kept = kept .. name .. ':' .. window .. ' '
    end
  end
  local changed = kept ~= roster
  roster = kept
  redis.call('HSET', key, 'roster', roster)
  return changed
end

local function setRound(name, afterOutage)
  round, deadline, wake = name, 0, 'A'
  earliest = afterOutage and now + RETURN or earliest
  redis.call('HSET', key, 'round', round, 'deadline', 0, 'earliest', digits(earliest))
end

local function fields(pattern)
  local found = {}
  for _, field in ipairs(redis.call('HKEYS', key)) do
    if string.find(field, pattern) then
      found[#found + 1] = field
    end
  end
  return found
end

local function forget(pattern)
  for _, field in ipairs(fields(pattern)) do
    redis.call('HDEL', key, field)
  end
end

local self = member(id)
if self and serial < self.serial then
  return redis.error_reply('LATE a later call of this instance has run')
end

-- Lost state or another server: a new epoch, with a roll call of everyone known.
if not epoch or state[3] ~= me then
  forget('^[lfgm]:')
  epoch, first, last, bytes = nonce, 1, 0, 0
  born = now + delta
  redis.call('HSET', key, 'format', FORMAT, 'epoch', epoch, 'server', me, 'born', digits(born),
    'first', 1, 'last', 0, 'bytes', 0)
  for name, window in members(remembered) do
    enrol(name, window)
  end
  for name, window in members(roster) do
    save(name, { seen = now, valid = now + window, applied = 0, delta = tonumber(window), reported = '' })
  end
  setRound((roster ~= '' or mode == 'down') and nonce or '', mode == 'down' or state[2] and roster ~= '')
  self = member(id)
elseif silence > SILENCE and (roster ~= '' or mode == 'down') then
  -- Nobody got through for so long that writers may have gone on unannounced.
  setRound(nonce, silence > OUTAGE)
end

-- One that was expelled stays out while it is down, or it would hold up the rest.
if not self and (mode ~= 'down' or knownEpoch == '') then
  enrol(id, ARGV[4])
  self = { valid = 0, applied = 0, delta = delta, reported = '' }
end
if mode == 'down' and self and (round == '' or self.reported == round) then
  setRound(nonce)
end

local function append(record)
  last, bytes = last + 1, bytes + #record
  redis.call('HSET', key, 'l:' .. last, record)
  while first < last and (last - first >= MAX_RECORDS or bytes > MAX_BYTES) do
    bytes = bytes - #(redis.call('HGET', key, 'l:' .. first) or '')
    redis.call('HDEL', key, 'l:' .. first)
    first = first + 1
  end
  for scope in string.gmatch(string.match(record, '^[^\n]*', 18), '%S+') do
    if scope == '*' then
      forget('^[tg]:')
    end
    redis.call('HSET', key, 'g:' .. scope, last)
  end
  return last
end

-- A record is its kind, a 16-character name, a line of scopes and a body.
local numbers, lastBefore, announced = {}, last, false
for i = 10, #ARGV do
  local record = ARGV[i]
  local kind, name = string.sub(record, 1, 1), string.sub(record, 2, 17)
  local number = 0
  if kind == 'F' then
    redis.call('HSET', key, 'f:' .. name, record)
    number, announced = append(record), true
  elseif kind == 'L' then
    if redis.call('HDEL', key, 'f:' .. name) == 1 then
      number = append(record)
    end
  elseif redis.call('HGET', key, 't:' .. name) then
    number, announced = last, true
  elseif #fields('^t:') < MAX_TABLES then
    redis.call('HSET', key, 't:' .. name, record)
    number, announced, wake = append(record), true, 'A'
  end
  numbers[#numbers + 1] = number
end

if self then
  -- Until this answer arrives, the instance may still act on its last poll.
  self.applied = self.valid <= now and last or knownEpoch == epoch and math.min(cursor, last) or 0
  self.seen, self.serial = now, serial
  if mode == 'poll' then
    self.valid = now + delta
  end
  if round ~= '' and report == round then
    self.reported = round
    if deadline == 0 then
      deadline = now + ROLL_CALL
      redis.call('HSET', key, 'deadline', digits(deadline))
    end
  end
  save(id, self)
end
if mode == 'leave' then
  expel(function(name) return name == id end)
end

if round ~= '' then
  local function silent(_, m) return not m or m.reported ~= round end
  local complete = true
  for name in members(roster) do
    complete = complete and not silent(name, member(name))
  end
  if not complete and deadline > 0 and now > deadline then
    -- What the silent ones wrote will never be known.
    expel(silent)
    epoch, complete = nonce, true
    redis.call('HSET', key, 'epoch', epoch)
  end
  if complete and now >= earliest then
    setRound('')
  end
elseif now - (tonumber(state[9]) or 0) > ABSENCE / 5 then
  expel(function(_, m) return not m or now - m.seen > ABSENCE end)
  redis.call('HSET', key, 'swept', digits(now))
end
if last ~= lastBefore then
  redis.call('HSET', key, 'seen', digits(now), 'first', first, 'last', last, 'bytes', bytes)
elseif silence > SILENCE / 100 or state[3] ~= me then
  redis.call('HSET', key, 'seen', digits(now))
end

-- For writers: how long others may act on their polls, and what they all know.
local wait, applied = 0, 0
if #ARGV > 9 or report == 'waiting' then
  applied = last
  if born > now then
    wait, applied = born - now, 0
  end
  for name in members(roster) do
    local m = name ~= id and member(name)
    if m and m.valid > now then
      wait, applied = math.max(wait, math.min(m.valid - now, m.delta)), math.min(applied, m.applied)
    end
  end
  if announced and applied < last then
    wake = wake or 'F'
  end
end
if wake then
  redis.call('PUBLISH', key, wake .. id)
end

local snapshot = knownEpoch ~= epoch or cursor < first - 1 or cursor > last
local records = {}
if snapshot then
  for i, field in ipairs(fields('^[ftg]:')) do
    local value = redis.call('HGET', key, field)
    records[i] = string.sub(field, 1, 1) == 'g' and 'G' .. digits(tonumber(value)) .. string.sub(field, 3) .. '\n' or value
  end
else
  for number = cursor + 1, last do
    records[#records + 1] = redis.call('HGET', key, 'l:' .. number)
  end
end
return { epoch, last, snapshot and 1 or 0, round, roster == remembered and '=' or roster, wait, applied, numbers, records }
