-- Runs every command that the other scripts use, so that one which is forbidden
-- or missing shows at start-up. KEYS[1] is a scratch key and ARGV[1] the wake channel.
local key = KEYS[1]
redis.call('DEL', key) -- a server that takes no writes for now fails here, with its own error

local function check(command, ...)
  local reply = redis.pcall(command, ...)
  if type(reply) == 'table' and reply.err then
    local outOfMemory = string.find(reply.err, 'OOM ', 1, true)
    error(outOfMemory and reply.err or 'UNSUPPORTED scripts cannot call ' .. command .. ': ' .. reply.err)
  end
end

getServerId()
check('TIME')
check('SET', key, '', 'PX', 1000)
check('GET', key)
check('MGET', key)
check('PTTL', key)
check('DEL', key)
check('HSET', key, 'f', '')
check('HGET', key, 'f')
check('HMGET', key, 'f')
check('HKEYS', key)
check('HDEL', key, 'f')
check('PUBLISH', ARGV[1], '')
return 0
