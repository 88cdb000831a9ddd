package invalidation

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	lua "github.com/yuin/gopher-lua"

	"github.com/gormcache/gormcache/internal/failpoint"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation/internal/protocol"
)

// simulatedRedis runs the real sync script on one Lua state. Entries and leases are modeled in Go.
type simulatedRedis struct {
	simulation *simulation
	state      *lua.LState
	script     *lua.LFunction
	serverID   int
	leaseCount int
	redisData
}

type redisData struct {
	control map[string]string
	entries map[string]redisEntry
}

// A redisEntry is a lease if lease is not 0, and otherwise a row.
type redisEntry struct {
	serverID, lease, version int
	stamp                    uint64
	leaseExpiry              time.Duration
}

func newSimulatedRedis(s *simulation) *simulatedRedis {
	r := &simulatedRedis{simulation: s, state: lua.NewState()}
	s.t.Cleanup(r.state.Close)
	r.flush()
	define := func(name string, getValue func() lua.LValue) {
		r.state.Register(name, func(l *lua.LState) int {
			l.Push(getValue())
			return 1
		})
	}
	define("getServerId", func() lua.LValue { return lua.LString(strconv.Itoa(r.serverID)) })
	define("getMicroseconds", func() lua.LValue { return lua.LNumber(1e15 + s.now.Microseconds()) })
	define("callRedis", r.handleCommand)
	require.NoError(s.t, r.state.DoString(`FAILPOINT = '`+string(failpoint.Disabled)+`'
		redis = { call = callRedis, error_reply = error }
		function formatFixedWidth(n) return string.format('%016.0f', n) end`))
	var err error
	r.script, err = r.state.LoadString(protocol.Script)
	require.NoError(s.t, err)
	return r
}

func (r *simulatedRedis) flush() {
	r.redisData = redisData{map[string]string{}, map[string]redisEntry{}}
}

func (r *simulatedRedis) takeSnapshot() redisData {
	return redisData{maps.Clone(r.control), maps.Clone(r.entries)}
}

func (r *simulatedRedis) restart(snapshot redisData) {
	r.redisData, r.serverID = snapshot, r.serverID+1
}

func (r *simulatedRedis) buildTable(values []string) *lua.LTable {
	table := r.state.CreateTable(len(values), 0)
	for _, value := range values {
		table.Append(lua.LString(value))
	}
	return table
}

func (r *simulatedRedis) getField(field string) lua.LValue {
	if value, exists := r.control[field]; exists {
		return lua.LString(value)
	}
	return lua.LFalse
}

// handleCommand runs the redis.call that is on the Lua stack.
func (r *simulatedRedis) handleCommand() lua.LValue {
	args := make([]string, r.state.GetTop())
	for i := range args {
		args[i] = r.state.Get(i + 1).String()
	}
	fieldCount := len(r.control)
	switch args[0] {
	case "HGET":
		return r.getField(args[2])
	case "HMGET":
		values := r.state.CreateTable(len(args), 0)
		for _, field := range args[2:] {
			values.Append(r.getField(field))
		}
		return values
	case "HKEYS":
		return r.buildTable(slices.Sorted(maps.Keys(r.control)))
	case "HSET":
		for pair := range slices.Chunk(args[2:], 2) {
			r.control[pair[0]] = pair[1]
		}
		return lua.LNumber(len(r.control) - fieldCount)
	case "HDEL":
		for _, field := range args[2:] {
			delete(r.control, field)
		}
		return lua.LNumber(fieldCount - len(r.control))
	case "DEL":
		for _, key := range args[1:] {
			delete(r.entries, key)
		}
	case "PUBLISH":
		for _, in := range r.simulation.instances {
			in.receiveMessage(args[2])
		}
	default:
		r.simulation.t.Fatalf("the sync script calls %s, which is not simulated", args[0])
	}
	return lua.LNumber(0)
}

func (r *simulatedRedis) runSync(request *protocol.Request) (*protocol.Reply, error) {
	var args []string
	for _, arg := range request.Encode() {
		args = append(args, fmt.Sprint(arg))
	}
	r.state.SetGlobal("KEYS", r.buildTable(append([]string{"control"}, request.DeleteKeys...)))
	r.state.SetGlobal("ARGV", r.buildTable(args))
	if err := r.state.CallByParam(lua.P{Fn: r.script, NRet: 1, Protect: true}); err != nil {
		require.ErrorContains(r.simulation.t, err, "LATE")
		return nil, err
	}
	defer r.state.Pop(1)
	return request.DecodeReply(convertLuaValue(r.state.Get(-1)).([]any))
}

func convertLuaValue(value lua.LValue) any {
	switch v := value.(type) {
	case lua.LNumber:
		return int64(v)
	case *lua.LTable:
		values := make([]any, v.Len())
		for i := range values {
			values[i] = convertLuaValue(v.RawGetInt(i + 1))
		}
		return values
	}
	return value.String()
}

// acquireLease returns key's row, or else a new lease, or else neither.
func (r *simulatedRedis) acquireLease(key string, stamp uint64) (e redisEntry, isHit bool) {
	e, exists := r.entries[key]
	if now := r.simulation.now; !exists || e.serverID != r.serverID || e.lease == 0 && e.stamp != stamp || e.lease != 0 && e.leaseExpiry <= now {
		r.leaseCount++
		r.entries[key] = redisEntry{serverID: r.serverID, lease: r.leaseCount, leaseExpiry: now + store.LeaseDuration}
		return r.entries[key], false
	}
	isHit, e.lease = e.lease == 0, 0
	return e, isHit
}

func (r *simulatedRedis) releaseLease(key string, lease, version int, stamp uint64) {
	if e := r.entries[key]; e.lease == lease && e.serverID == r.serverID {
		r.entries[key] = redisEntry{serverID: r.serverID, version: version, stamp: stamp}
	}
}
