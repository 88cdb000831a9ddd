//go:build unix

package faults

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// localInstance is an instance within the test's own process.
type localInstance struct {
	t       *testing.T
	db      *gorm.DB
	counter *testenv.Counter
	cache   *gormcache.Cache
	log     *testenv.LogBuffer
}

func newDatabase(t *testing.T) *testenv.Database {
	database := testenv.NewDatabase(t, testenv.Postgres)
	db, _ := database.Open(t)
	require.NoError(t, createTables(db))
	return database
}

func openInstance(t *testing.T, database *testenv.Database, client redis.UniversalClient) (*localInstance, error) {
	a := &localInstance{t: t, log: &testenv.LogBuffer{}}
	t.Cleanup(func() { _ = client.Close() })
	a.db, a.counter = database.Open(t)
	a.cache = testenv.NewCache(t, gormcache.Config{Redis: client, Logger: slog.New(slog.NewTextHandler(a.log, nil))})
	return a, a.db.Use(a.cache)
}

func startLocalInstance(t *testing.T, database *testenv.Database, client redis.UniversalClient) *localInstance {
	a, err := openInstance(t, database, client)
	require.NoError(t, err)
	return a
}

// startWarmPair starts two instances that have item 1 cached.
func startWarmPair(t *testing.T) (writer, reader *localInstance, node *testenv.RedisNode) {
	t.Parallel()
	database, topology := newDatabase(t), testenv.NewTopology(t, testenv.Standalone)
	writer, reader = startLocalInstance(t, database, topology.Endpoint().Client()), startLocalInstance(t, database, topology.Endpoint().Client())
	writer.waitForHit(1, 0)
	reader.waitForHit(1, 0)
	return writer, reader, topology.Shards[0].Master
}

// requireVersion reads an item, and reports whether that was a hit.
func (a *localInstance) requireVersion(id, version int32) bool {
	a.t.Helper()
	var item Item
	queries := a.counter.Queries()
	require.NoError(a.t, a.db.First(&item, id).Error)
	require.Equal(a.t, version, item.Version, "item %d", id)
	return a.counter.Queries() == queries
}

func (a *localInstance) setVersion(id, version int32) {
	a.t.Helper()
	require.NoError(a.t, a.db.Model(&Item{ID: id}).Update("version", version).Error)
}

// waitForHit reads an item until the read is a hit, and verifies every result.
func (a *localInstance) waitForHit(id, version int32) {
	a.t.Helper()
	for deadline := time.Now().Add(testenv.WaitTimeout); !a.requireVersion(id, version) || a.cache.Stats().Redis.State != "up"; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			a.t.Fatalf("caching did not resume: %q", a.log.TakeLines())
		}
	}
}

func TestCallsSucceedUnderEveryRedisFault(t *testing.T) {
	t.Parallel()
	link := func(link testenv.LinkFaults) func(*testing.T, *testenv.RedisNode) func() {
		return func(_ *testing.T, n *testenv.RedisNode) func() {
			n.Proxy.SetFaults(link)
			return func() { n.Proxy.SetFaults(testenv.LinkFaults{}) }
		}
	}
	for name, injectFault := range map[string]func(*testing.T, *testenv.RedisNode) (clearFault func()){
		"dropping": link(testenv.LinkFaults{Refuse: true}),
		"stalled":  link(testenv.LinkFaults{Stall: true}),
		"slow":     link(testenv.LinkFaults{Delay: 700 * time.Millisecond}),
		"refused, then back with the old row": func(_ *testing.T, n *testenv.RedisNode) func() {
			n.Do("SAVE")
			n.Kill()
			return func() { n.StartFromSnapshot() }
		},
		"out of memory": func(_ *testing.T, n *testenv.RedisNode) func() {
			n.Do("CONFIG", "SET", "maxmemory", 1)
			return func() { n.Do("CONFIG", "SET", "maxmemory", 0) }
		},
		"read-only": func(_ *testing.T, n *testenv.RedisNode) func() {
			n.Do("REPLICAOF", "127.0.0.1", n.Port)
			return func() { n.Do("REPLICAOF", "NO", "ONE") }
		},
		"loading": restartSlowly,
	} {
		t.Run(name, func(t *testing.T) {
			writer, reader, node := startWarmPair(t)
			clearFault := injectFault(t, node)
			start := time.Now()
			const rounds = 100
			for version := range int32(rounds) {
				writer.setVersion(1, version+1)
				reader.requireVersion(1, version+1)
				writer.requireVersion(1, version+1)
			}
			require.Less(t, time.Since(start), testenv.WaitTimeout, "only the first calls may wait for Redis")
			clearFault()
			reader.waitForHit(1, rounds)
			writer.waitForHit(1, rounds)
		})
	}
}

// restartSlowly makes the server reply LOADING until clearFault is called.
func restartSlowly(t *testing.T, n *testenv.RedisNode) (clearFault func()) {
	n.Do("EVAL", "for i = 1, 20000 do redis.call('SET', 'padding' .. i, string.rep(redis.sha1hex(i), 4)) end return 1", 0)
	n.Do("SAVE")
	n.Kill()
	started := make(chan error, 1)
	go func() {
		started <- n.Start("--key-load-delay", "5000", "--loading-process-events-interval-bytes", "1024")
	}()
	require.Equal(t, "1", n.Info("loading"))
	clearFault = sync.OnceFunc(func() {
		n.Do("CONFIG", "SET", "key-load-delay", 0)
		require.NoError(t, <-started)
	})
	t.Cleanup(clearFault)
	return clearFault
}

func TestUseSucceedsWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	server := testenv.NewRealRedis(t)
	server.Kill()
	a := startLocalInstance(t, newDatabase(t), server.Client(t))
	a.setVersion(1, 1)
	require.False(t, a.requireVersion(1, 1))
	require.False(t, a.requireVersion(1, 1))

	require.NoError(t, server.Start())
	require.NoError(t, testenv.WaitForReady(t, a.cache))
	a.waitForHit(1, 1)
}

func TestUseReportsRedisAuthErrors(t *testing.T) {
	t.Parallel()
	database, server := newDatabase(t), testenv.NewRealRedis(t)
	admin := server.Client(t)
	for user, rules := range map[string][]any{
		"full":      {"~*", "+@all"},
		"noscripts": {"~*", "+@all", "-@scripting"},
		"nokeys":    {"~other:*", "+@all"},
		"nowrites":  {"~*", "+@all", "-@write"},
		"default":   {"~*", "+@all"},
	} {
		require.NoError(t, admin.Do(t.Context(), slices.Concat([]any{"ACL", "SETUSER", user, "on", ">secret", "&*"}, rules)...).Err())
	}
	const denied = "permission|can't run this command"
	for _, c := range []struct{ user, password, cause string }{
		{"full", "mistaken", "password"},
		{"", "", "password|auth"},
		{"noscripts", "secret", denied},
		{"nokeys", "secret", denied},
		{"nowrites", "secret", denied},
	} {
		_, err := openInstance(t, database, redis.NewClient(&redis.Options{Addr: server.Addr, Username: c.user, Password: c.password}))
		require.Error(t, err, c.user)
		require.Regexp(t, c.cause, strings.ToLower(err.Error()))
		require.NotRegexp(t, "secret|mistaken", err.Error())
	}
	startLocalInstance(t, database, redis.NewClient(&redis.Options{Addr: server.Addr, Username: "full", Password: "secret"})).waitForHit(1, 0)
}

func TestUseRejectsARing(t *testing.T) {
	t.Parallel()
	_, err := openInstance(t, newDatabase(t), redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": testenv.NewRealRedis(t).Addr}}))
	require.ErrorContains(t, err, "Ring")
}

func TestApplicationClosesTheRedisClient(t *testing.T) {
	t.Parallel()
	client := testenv.NewRealRedis(t).Client(t)
	a := startLocalInstance(t, newDatabase(t), client)
	a.waitForHit(1, 0)
	require.NoError(t, client.Close())
	a.setVersion(1, 1)
	a.requireVersion(1, 1)
	require.Eventually(t, func() bool { return a.cache.Stats().Redis.State == "closed" }, testenv.WaitTimeout, 5*time.Millisecond)
	require.False(t, a.requireVersion(1, 1))
	require.NoError(t, a.cache.Close())
}

func TestAStallKeepsTheCacheWarm(t *testing.T) {
	writer, reader, node := startWarmPair(t)
	const written, rows = 10, 300
	for id := range int32(rows) {
		reader.waitForHit(id+1, 0)
	}
	versions := make([]int32, rows+1)
	require.NoError(t, node.Suspend())
	for i, end := int32(1), time.Now().Add(2*time.Second); time.Now().Before(end); i++ {
		id := 1 + i%written
		versions[id] = i
		writer.setVersion(id, i)
		reader.requireVersion(id, i)
		time.Sleep(10 * time.Millisecond)
	}
	require.NoError(t, node.Resume())
	for id := int32(1); id <= written; id++ {
		reader.waitForHit(id, versions[id])
	}
	hits := 0
	for id := int32(written + 1); id <= rows; id++ {
		if reader.requireVersion(id, 0) {
			hits++
		}
	}
	require.GreaterOrEqual(t, hits, (rows-written)*95/100, "%q", reader.log.TakeLines())
}

func TestUpdatesAreVisibleAfterScriptFlush(t *testing.T) {
	writer, reader, node := startWarmPair(t)
	node.Kill()
	node.StartFromSnapshot()
	for version := range int32(20) {
		writer.setVersion(1, version+1)
		reader.waitForHit(1, version+1)
		if version%5 == 4 {
			node.Do("SCRIPT", "FLUSH")
		}
	}
}

func TestEachChangeOfStateIsLoggedOnce(t *testing.T) {
	t.Parallel()
	topology := testenv.NewTopology(t, testenv.Standalone)
	a, proxy := startLocalInstance(t, newDatabase(t), topology.Endpoint().Client()), topology.Shards[0].Master.Proxy
	a.waitForHit(1, 0)
	a.log.TakeLines()

	proxy.SetFaults(testenv.LinkFaults{Refuse: true})
	for version := range int32(50) {
		a.setVersion(1, version+1)
		a.requireVersion(1, version+1)
		time.Sleep(20 * time.Millisecond) // lets the cache try Redis again several times
	}
	require.Equal(t, "down", a.cache.Stats().Redis.State)
	require.Len(t, a.log.TakeLines(), 1)

	proxy.SetFaults(testenv.LinkFaults{})
	a.waitForHit(1, 50)
	var messages []string
	require.Eventually(t, func() bool {
		for _, line := range a.log.TakeLines() {
			_, message, _ := strings.Cut(line, "msg=")
			messages = append(messages, message)
		}
		return strings.Contains(strings.Join(messages, ""), "Redis is up")
	}, testenv.WaitTimeout, 5*time.Millisecond)
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(messages))), len(messages), "%q", messages)
}
