//go:build unix

package faults

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gormcache/gormcache/test/faults/history"
	"github.com/gormcache/gormcache/test/testenv"
)

// fault is one kind of failure. run returns when the failure has been cleared.
type fault struct {
	name string
	run  func(*harness)
	// topologies lists the topologies that the fault applies to. Empty means all.
	topologies []string
	// blocksDatabase is set if the database itself may make calls wait, for a
	// restart or for the row locks of a frozen instance.
	blocksDatabase bool
}

var evictionPolicies = []string{
	"noeviction", "allkeys-lru", "allkeys-lfu", "allkeys-random",
	"volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl",
}

func listFaults() []fault {
	all := []fault{
		{name: "kill-redis", run: killRedis},
		{name: "freeze-redis", run: freezeRedis},
		{name: "old-snapshot", run: restartFromOldSnapshot},
		{name: "flushall", run: flushAll},
		{name: "script-flush", run: func(h *harness) { h.pickShard().Master.Do("SCRIPT", "FLUSH") }},
		{name: "read-only", run: makeReadOnly, topologies: []string{testenv.Standalone}},
		{name: "failover", run: newFailoverFault(false), topologies: []string{testenv.Sentinel, testenv.Cluster}},
		{name: "freeze-failover", run: newFailoverFault(true), topologies: []string{testenv.Sentinel, testenv.Cluster}},
		{name: "move-slots", run: moveSlots, topologies: []string{testenv.Cluster}},
		{name: "drop", run: dropConnections},
		{name: "refuse", run: func(h *harness) { h.injectLinkFaults(testenv.LinkFaults{Refuse: true}, h.sleepRandomly) }},
		{name: "stall", run: func(h *harness) { h.injectLinkFaults(testenv.LinkFaults{Stall: true}, h.sleepRandomly) }},
		{name: "delay", run: func(h *harness) {
			h.injectLinkFaults(testenv.LinkFaults{Delay: h.pickDuration(time.Millisecond, 300*time.Millisecond)}, h.sleepRandomly)
		}},
		{name: "slow-loads", run: delayLoads},
		{name: "kill-instance", run: killInstance(false)},
		{name: "kill-at-commit", run: killInstance(true)},
		{name: "kill-in-outage", run: killInOutage},
		{name: "freeze-instance", run: func(h *harness) { h.suspendInstance(h.pickInstance(), false, h.sleepRandomly) }, blocksDatabase: true},
		{name: "freeze-at-commit", run: func(h *harness) { h.suspendInstance(h.pickInstance(), true, h.sleepRandomly) }, blocksDatabase: true},
		{name: "flush-while-frozen", run: flushWhileFrozen, blocksDatabase: true},
		{name: "restart-database", run: restartDatabase, blocksDatabase: true},
	}
	for _, policy := range evictionPolicies {
		all = append(all, fault{name: "maxmemory-" + policy, run: exhaustMemory(policy)})
	}
	return all
}

// Names lists the faults.
func Names() (names []string) {
	for _, f := range listFaults() {
		names = append(names, f.name)
	}
	return names
}

func chooseFaults(topology string, names []string) ([]fault, error) {
	for _, name := range names {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("unknown fault %q: expected some of %s", name, strings.Join(Names(), ", "))
		}
	}
	chosen := slices.DeleteFunc(listFaults(), func(f fault) bool {
		return len(names) > 0 && !slices.Contains(names, f.name) || f.topologies != nil && !slices.Contains(f.topologies, topology)
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("none of the faults %v suits the topology %q", names, topology)
	}
	return chosen, nil
}

func (h *harness) pickShard() *testenv.Shard {
	return h.redis.Shards[h.random.IntN(len(h.redis.Shards))]
}

func (h *harness) pickInstance() int { return h.random.IntN(h.Instances) }

// pickDuration returns a log-uniform duration from minimum to maximum, so that faults end both before and
// after each of the cache's timeouts.
func (h *harness) pickDuration(minimum, maximum time.Duration) time.Duration {
	return time.Duration(float64(minimum) * math.Pow(float64(maximum)/float64(minimum), h.random.Float64()))
}

func (h *harness) sleepRandomly() {
	time.Sleep(h.pickDuration(100*time.Millisecond, 2500*time.Millisecond))
}

// waitForWrites sleeps long enough that an earlier copy of Redis's data is stale.
func waitForWrites() { time.Sleep(400 * time.Millisecond) }

func killRedis(h *harness) {
	node := h.pickShard().Master
	node.Kill()
	node.RemoveSnapshot()
	h.sleepRandomly()
	node.StartFromSnapshot()
}

func freezeRedis(h *harness) {
	node := h.pickShard().Master
	h.must(node.Suspend())
	h.sleepRandomly()
	h.must(node.Resume())
}

func restartFromOldSnapshot(h *harness) {
	node := h.pickShard().Master
	node.Do("SAVE")
	waitForWrites()
	node.Kill()
	node.StartFromSnapshot()
}

func flushAll(h *harness) { h.pickShard().Master.Do("FLUSHALL") }

func exhaustMemory(policy string) func(*harness) {
	return func(h *harness) {
		node := h.pickShard().Master
		used, err := strconv.Atoi(node.Info("used_memory"))
		h.must(err)
		// The limit ranges from evicting a few keys to rejecting every write.
		limit := max(1, used-1<<(12+h.random.IntN(9)))
		node.Do("CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", limit)
		time.Sleep(h.pickDuration(100*time.Millisecond, time.Second))
		node.Do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", 0)
	}
}

// makeReadOnly makes the server a replica of itself. Replication never succeeds, so it keeps its data.
func makeReadOnly(h *harness) {
	node := h.pickShard().Master
	node.Do("REPLICAOF", "127.0.0.1", node.Port)
	h.sleepRandomly()
	node.Do("REPLICAOF", "NO", "ONE")
}

func newFailoverFault(freezeFirst bool) func(*harness) {
	return func(h *harness) {
		shard := h.pickShard()
		shard.Replica.PauseReplication()
		waitForWrites()
		if freezeFirst {
			h.must(shard.Master.Suspend())
			h.sleepRandomly()
		}
		h.redis.Failover(shard)
		// The cache has to find the new master without a hint from the old one.
		h.cleanups = append(h.cleanups, func() { h.redis.Rejoin(shard) })
	}
}

// moveSlots moves the slots of a few entries, and the one with the control
// state, whose keys alone have a hash tag.
func moveSlots(h *harness) {
	type move struct {
		key  string
		from int
	}
	var moves []move
	for from, shard := range h.redis.Shards {
		keys, _ := shard.Master.Do("KEYS", "*").([]any)
		slots := map[any]bool{}
		for i, key := range keys {
			if i >= 4 && !strings.Contains(fmt.Sprint(key), "{") {
				continue
			}
			if slot := shard.Master.Do("CLUSTER", "KEYSLOT", key); !slots[slot] && len(slots) < 8 {
				slots[slot], moves = true, append(moves, move{fmt.Sprint(key), from})
			}
		}
	}
	for _, m := range moves {
		shards := h.redis.Shards
		h.redis.MoveSlot(m.key, shards[m.from], shards[(m.from+1)%len(shards)], func() { time.Sleep(10 * time.Millisecond) })
	}
}

func dropConnections(h *harness) {
	for range 5 {
		for _, node := range h.redis.Nodes() {
			node.Proxy.CloseConnections()
		}
		time.Sleep(h.pickDuration(time.Millisecond, 200*time.Millisecond))
	}
}

func (h *harness) injectLinkFaults(link testenv.LinkFaults, during func()) {
	set := func(link testenv.LinkFaults) {
		for _, node := range h.redis.Nodes() {
			node.Proxy.SetFaults(link)
		}
	}
	set(link)
	during()
	set(testenv.LinkFaults{})
}

func delayLoads(h *harness) {
	h.shared.slowLoadPercent.Store(50)
	time.Sleep(time.Second)
	h.shared.slowLoadPercent.Store(defaultSlowLoadPercent)
}

func killInstance(atCommit bool) func(*harness) {
	return func(h *harness) {
		i := h.pickInstance()
		if atCommit {
			h.blockAtCommit(i)
		}
		h.killAndResolveWrites(i)
		// A new process could invalidate the stale entries, and so hide them.
		time.Sleep(300 * time.Millisecond)
		h.spawn(i)
	}
}

// killInOutage kills an instance that has unpublished invalidations.
func killInOutage(h *harness) {
	i := h.pickInstance()
	h.injectLinkFaults(testenv.LinkFaults{Refuse: true}, func() {
		time.Sleep(1200 * time.Millisecond)
		h.killAndResolveWrites(i)
	})
	h.spawn(i)
}

// flushWhileFrozen deletes the fence of a suspended writer, which then resumes and must publish again.
func flushWhileFrozen(h *harness) {
	h.suspendInstance(h.pickInstance(), h.random.IntN(2) == 0, func() {
		flushAll(h)
		h.sleepRandomly()
	})
}

func restartDatabase(h *harness) {
	// Calls that began before the crash may also fail.
	h.shared.errorsExpectedUntil.Store(math.MaxInt64)
	h.must(h.server.Restart())
	// The pools find their dead connections one by one; pgx pings those idle for a second.
	time.Sleep(1200 * time.Millisecond)
	h.shared.errorsExpectedUntil.Store(int64(history.Now()))
}
