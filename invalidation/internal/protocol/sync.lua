-- One instance's sync with the control state: it deletes the entries KEYS[2..], appends
-- its records to the log, and reads the log. script.go defines the upper-case durations,
-- in microseconds, and describes the arguments and the reply.
--
-- The control state is the one hash KEYS[1], so it is lost whole or not at all:
--   format, epoch, server   server is the master that last ran this script
--   first, last, bytes      the extent of the log
--   l:<number>  a record of the log       f:<id>      an active fence
--   t:<digest>  a registered table        g:<scope>   the last record that named the scope
--   tables, tableBytes      the number and total size of the t: fields
--   members     "id:delta " of each instance
--   m:<id>      "lastCallAt pollExpiry applied delta sequenceNumber oldestWrite reportedBarrier"
--   lastCallAt, lastSweepAt when any instance last called; when timed-out members were last removed
--   previousEpochPollExpiry       when the polls of a lost control state have expired
--   barrier, barrierMinEnd, barrierDeadline   the open recovery barrier; when it may end, and must
--   ''          deleted by each call that is refused for its older format
--   pausedUntil until when caching is off because of such a call
local key = KEYS[1]
local id, knownEpoch, cursor, delta = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
-- report is the barrier that the instance reports to, or 'waiting' to ask for ackWait.
local mode, report, nonce, knownMembers = ARGV[5], ARGV[6], ARGV[7], ARGV[8]
local sequenceNumber, knownPausedUntil, oldestWrite = tonumber(ARGV[9]), tonumber(ARGV[10]), tonumber(ARGV[11])
local FIRST_RECORD = 12

local MAX_RECORDS, MAX_BYTES = 4096, 4194304
local MAX_TABLES, MAX_TABLE_BYTES, MAX_REGISTRATION_BYTES = 20000, 33554432, 1048576
local WAKE_POLLING, WAKE_ALL = 'F', 'A'

-- Calls command once per 1,000 arguments, since unpack has a limit, and
-- concatenates the replies that are lists.
local function callInChunks(command, hash, arguments, from)
  local values = {}
  for i = from or 1, #arguments, 1000 do
    local to = math.min(i + 999, #arguments)
    local reply = hash and redis.call(command, hash, unpack(arguments, i, to)) or redis.call(command, unpack(arguments, i, to))
    for _, value in ipairs(type(reply) == 'table' and reply or {}) do
      values[#values + 1] = value
    end
  end
  return values
end

-- Begin with a write command: a read-only server then rejects polls as well as writes,
-- and Redis lets the script continue at maxmemory.
redis.call('HDEL', key, 'unused')
callInChunks('DEL', nil, KEYS, 2)

local now, serverId = getMicroseconds(), getServerId()
nonce = string.sub(nonce, 1, 8) .. string.sub(formatFixedWidth(now), 9) -- the client may repeat a call
local stored = redis.call('HMGET', key, 'format', 'epoch', 'server', 'first', 'last', 'bytes', 'members', 'lastCallAt',
  'lastSweepAt', 'previousEpochPollExpiry', 'barrier', 'barrierDeadline', 'barrierMinEnd', 'pausedUntil', 'tables', 'tableBytes')
local format = stored[1] and (tonumber(stored[1]) or FORMAT + 1)
if format and format > FORMAT then
  redis.call('HDEL', key, '')
  error('UNSUPPORTED the control state has format ' .. stored[1] .. ', which a newer version wrote')
end
local isUpgrading = format and format < FORMAT
if isUpgrading then
  redis.call('DEL', key)
  stored = {}
end
local hasOlderVersionCalled = redis.call('HSET', key, '', 1) == 1 and format
local epoch, isSameServer, members, barrier = stored[2], stored[3] == serverId, stored[7] or '', stored[11] or ''
local first, last, bytes = tonumber(stored[4]) or 1, tonumber(stored[5]) or 0, tonumber(stored[6]) or 0
local inactiveTime, lastSweepAt = now - (tonumber(stored[8]) or 0), tonumber(stored[9]) or 0
local previousEpochPollExpiry, pausedUntil = tonumber(stored[10]) or 0, tonumber(stored[14]) or 0
local barrierDeadline, barrierMinEnd = tonumber(stored[12]) or 0, tonumber(stored[13]) or 0
local tableCount, tableBytes = tonumber(stored[15]) or 0, tonumber(stored[16]) or 0
local wakeMessageKind

local function loadMember(name)
  local text = redis.call('HGET', key, 'm:' .. name)
  local lastCallAt, pollExpiry, applied, memberDelta, memberSequenceNumber, memberOldestWrite, reportedBarrier =
    string.match(text or '', '(%d+) (%d+) (%d+) (%d+) (%d+) (%d+) (%w*)')
  return lastCallAt and { lastCallAt = tonumber(lastCallAt), pollExpiry = tonumber(pollExpiry), applied = tonumber(applied),
    delta = tonumber(memberDelta), sequenceNumber = tonumber(memberSequenceNumber), oldestWrite = tonumber(memberOldestWrite), reportedBarrier = reportedBarrier }
end

local function saveMember(name, m)
  redis.call('HSET', key, 'm:' .. name, string.format('%.0f %.0f %.0f %.0f %.0f %.0f %s',
    m.lastCallAt, m.pollExpiry, m.applied, m.delta, m.sequenceNumber or 0, m.oldestWrite or 0, m.reportedBarrier))
end

local function addMember(name, memberDelta)
  if not string.find(members, name, 1, true) then
    members = members .. name .. ':' .. memberDelta .. ' '
    redis.call('HSET', key, 'members', members)
  end
end

local function iterateMembers(list)
  return string.gmatch(list, '(%w+):(%d+)')
end

local function removeMembers(shouldRemove)
  local remaining = ''
  for name, memberDelta in iterateMembers(members) do
    if shouldRemove(name, loadMember(name)) then
      redis.call('HDEL', key, 'm:' .. name)
    else
      remaining = remaining .. name .. ':' .. memberDelta .. ' '
    end
  end
  members = remaining
  redis.call('HSET', key, 'members', members)
end

local function setBarrier(name, isAfterOutage)
  barrier, barrierDeadline, wakeMessageKind = name, 0, WAKE_ALL
  barrierMinEnd = isAfterOutage and now + MIN_BARRIER_TIME or barrierMinEnd
  redis.call('HSET', key, 'barrier', barrier, 'barrierDeadline', 0, 'barrierMinEnd', formatFixedWidth(barrierMinEnd))
end

local function findFields(pattern)
  local found = {}
  for _, field in ipairs(redis.call('HKEYS', key)) do
    if string.find(field, pattern) then
      found[#found + 1] = field
    end
  end
  return found
end

local function deleteFields(pattern)
  callInChunks('HDEL', key, findFields(pattern))
end

local caller = loadMember(id)
if caller and sequenceNumber < caller.sequenceNumber then
  return redis.error_reply('LATE a later call of this instance has run')
end

-- Lost state or another server: a new epoch, with a barrier for every known member.
if not epoch or not isSameServer then
  deleteFields('^[lfgm]:')
  epoch, first, last, bytes = nonce, 1, 0, 0
  previousEpochPollExpiry = now + (isUpgrading and MAX_DELTA or delta)
  for name, memberDelta in iterateMembers(knownMembers) do
    addMember(name, memberDelta)
  end
  for name, memberDelta in iterateMembers(members) do
    saveMember(name, { lastCallAt = now, pollExpiry = now + memberDelta, applied = 0, delta = tonumber(memberDelta), reportedBarrier = '' })
    previousEpochPollExpiry = math.max(previousEpochPollExpiry, now + memberDelta)
  end
  redis.call('HSET', key, 'format', FORMAT, 'epoch', epoch, 'server', serverId, 'previousEpochPollExpiry', formatFixedWidth(previousEpochPollExpiry),
    'first', 1, 'last', 0, 'bytes', 0)
  setBarrier((members ~= '' or mode == 'down') and nonce or '', mode == 'down' or stored[2] and members ~= '')
  caller = loadMember(id)
elseif inactiveTime > INACTIVITY_TIMEOUT and (members ~= '' or mode == 'down') then
  -- No call arrived for so long that writes may have returned unpublished.
  setBarrier(nonce, inactiveTime > OUTAGE_INACTIVITY_THRESHOLD)
end

-- An older version cannot invalidate, so a barrier stays open while one runs.
-- Paused instances restore the pause after a flush.
local pauseEnd = hasOlderVersionCalled and now + UPGRADE_PAUSE or knownPausedUntil
if pauseEnd > math.max(now, pausedUntil) then
  pausedUntil = pauseEnd
  redis.call('HSET', key, 'pausedUntil', formatFixedWidth(pausedUntil))
  if barrier == '' then
    setBarrier(nonce)
  end
end

-- A removed member does not rejoin while it is down, or it would block the others.
if not caller and (mode ~= 'down' or knownEpoch == '') then
  addMember(id, ARGV[4])
  caller = { pollExpiry = 0, applied = 0, delta = delta, reportedBarrier = '' }
end
if mode == 'down' and caller and (barrier == '' or caller.reportedBarrier == barrier) then
  setBarrier(nonce)
end

local function appendRecord(record)
  last, bytes = last + 1, bytes + #record
  redis.call('HSET', key, 'l:' .. last, record)
  while first < last and (last - first >= MAX_RECORDS or bytes > MAX_BYTES) do
    bytes = bytes - #(redis.call('HGET', key, 'l:' .. first) or '')
    redis.call('HDEL', key, 'l:' .. first)
    first = first + 1
  end
  for scope in string.gmatch(string.match(record, '^[^\n]*', 18), '%S+') do
    if scope == '*' then
      deleteFields('^[tg]:')
      tableCount, tableBytes = 0, 0
      redis.call('HDEL', key, 'tables', 'tableBytes')
    end
    redis.call('HSET', key, 'g:' .. scope, last)
  end
  return last
end

-- Ends each generation that began after the record with this number. A registration begins
-- one for each scope of its table, and a dead instance may have written that table without a fence.
local function endGenerationsAfter(number)
  local fields, scopes = findFields('^g:.*::'), {}
  for i, generation in ipairs(callInChunks('HMGET', key, fields)) do
    if tonumber(generation) > number then
      scopes[#scopes + 1] = string.sub(fields[i], 3)
    end
  end
  if #scopes > 0 then
    appendRecord('L' .. nonce .. (#scopes > MAX_SCOPES and '*entries' or table.concat(scopes, ' ')) .. '\n')
  end
end

-- record.go describes the records: F is a fence, L a release and T a registration.
local numbers, previousLast, needsAcks = {}, last, false
for i = FIRST_RECORD, #ARGV do
  local record = ARGV[i]
  local kind, name = string.sub(record, 1, 1), string.sub(record, 2, 17)
  local number = 0
  if kind == 'F' then
    redis.call('HSET', key, 'f:' .. name, record)
    number, needsAcks = appendRecord(record), true
  elseif kind == 'L' then
    if redis.call('HDEL', key, 'f:' .. name) == 1 then
      number = appendRecord(record)
    end
  elseif redis.call('HGET', key, 't:' .. name) then
    number, needsAcks = last, true
  elseif tableCount < MAX_TABLES and #record <= math.min(MAX_REGISTRATION_BYTES, MAX_TABLE_BYTES - tableBytes) then
    tableCount, tableBytes = tableCount + 1, tableBytes + #record
    redis.call('HSET', key, 't:' .. name, record, 'tables', tableCount, 'tableBytes', tableBytes)
    number, needsAcks, wakeMessageKind = appendRecord(record), true, WAKE_ALL
  end
  numbers[#numbers + 1] = number
end

if caller then
  -- Until this reply arrives, the instance may still act on its last poll.
  caller.applied = caller.pollExpiry <= now and last or knownEpoch == epoch and math.min(cursor, last) or 0
  caller.lastCallAt, caller.sequenceNumber, caller.oldestWrite = now, sequenceNumber, knownEpoch == epoch and oldestWrite or 0
  if mode == 'poll' then
    caller.pollExpiry = now + delta
  end
  if barrier ~= '' and report == barrier then
    caller.reportedBarrier = barrier
    if barrierDeadline == 0 then
      barrierDeadline = now + BARRIER_TIMEOUT
      redis.call('HSET', key, 'barrierDeadline', formatFixedWidth(barrierDeadline))
    end
  end
  saveMember(id, caller)
end
if mode == 'leave' then
  removeMembers(function(name) return name == id end)
end

if barrier ~= '' and now >= pausedUntil then
  local function isUnreported(_, m) return not m or m.reportedBarrier ~= barrier end
  local isComplete = true
  for name in iterateMembers(members) do
    isComplete = isComplete and not isUnreported(name, loadMember(name))
  end
  if not isComplete and barrierDeadline > 0 and now > barrierDeadline then
    -- What the unreported members wrote will never be known.
    removeMembers(isUnreported)
    epoch, isComplete = FAILPOINT == 'barrier-timeout-epoch' and epoch or nonce, true
    redis.call('HSET', key, 'epoch', epoch)
  end
  if isComplete and now >= barrierMinEnd then
    if pausedUntil > 0 then
      epoch, pausedUntil = nonce, 0
      redis.call('HSET', key, 'epoch', epoch, 'pausedUntil', 0)
    end
    setBarrier('')
  end
elseif now - lastSweepAt > MEMBER_TIMEOUT / 5 then
  local oldestDeadWrite = last
  removeMembers(function(_, m)
    local isDead = not m or now - m.lastCallAt > MEMBER_TIMEOUT
    oldestDeadWrite = isDead and math.min(oldestDeadWrite, m and m.oldestWrite or 0) or oldestDeadWrite
    return isDead
  end)
  if oldestDeadWrite < last then
    endGenerationsAfter(oldestDeadWrite)
  end
  redis.call('HSET', key, 'lastSweepAt', formatFixedWidth(now))
end
if last ~= previousLast then
  redis.call('HSET', key, 'lastCallAt', formatFixedWidth(now), 'first', first, 'last', last, 'bytes', bytes)
elseif inactiveTime > INACTIVITY_TIMEOUT / 100 or not isSameServer then
  redis.call('HSET', key, 'lastCallAt', formatFixedWidth(now))
end

-- For writers: how long the other members' polls stay valid, and what all have applied.
local ackWait, appliedByAll = 0, 0
if #ARGV >= FIRST_RECORD or report == 'waiting' then
  appliedByAll = last
  if previousEpochPollExpiry > now then
    ackWait, appliedByAll = previousEpochPollExpiry - now, 0
  end
  for name in iterateMembers(members) do
    local m = name ~= id and loadMember(name)
    if m and m.pollExpiry > now then
      ackWait, appliedByAll = math.max(ackWait, math.min(m.pollExpiry - now, m.delta)), math.min(appliedByAll, m.applied)
    end
  end
  if needsAcks and appliedByAll < last then
    wakeMessageKind = wakeMessageKind or WAKE_POLLING
  end
end
if wakeMessageKind then
  redis.call('PUBLISH', key, wakeMessageKind .. id)
end

local isSnapshot = knownEpoch ~= epoch or cursor < first - 1 or cursor > last
local records = {}
if isSnapshot then
  local fields = findFields('^[ftg]:')
  for i, value in ipairs(callInChunks('HMGET', key, fields)) do
    local field = fields[i]
    records[i] = string.sub(field, 1, 1) == 'g' and 'G' .. formatFixedWidth(tonumber(value)) .. string.sub(field, 3) .. '\n' or value
  end
else
  for number = cursor + 1, last do
    records[#records + 1] = redis.call('HGET', key, 'l:' .. number)
  end
end
return { epoch, last, isSnapshot and 1 or 0, barrier, members == knownMembers and '=' or members, ackWait, appliedByAll,
  numbers, records, math.max(previousEpochPollExpiry - now, 0), pausedUntil }
