package acceptance

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// roundTripRecorder is a go-redis hook that records the largest round trip.
type roundTripRecorder struct {
	mu                sync.Mutex
	maxArgs, maxBytes int
}

func (*roundTripRecorder) DialHook(next redis.DialHook) redis.DialHook { return next }

func (m *roundTripRecorder) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		defer m.record([]redis.Cmder{command})
		return next(ctx, command)
	}
}

func (m *roundTripRecorder) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		defer m.record(commands)
		return next(ctx, commands)
	}
}

func (m *roundTripRecorder) record(commands []redis.Cmder) {
	argCount, byteCount := 0, 0
	for _, command := range commands {
		argCount, byteCount = argCount+len(command.Args()), byteCount+countBytes(command.Args())
		switch reply := command.(type) {
		case *redis.Cmd:
			byteCount += countBytes(reply.Val())
		case *redis.StringSliceCmd:
			for _, value := range reply.Val() {
				byteCount += len(value)
			}
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.maxArgs, m.maxBytes = max(m.maxArgs, argCount), max(m.maxBytes, byteCount)
}

func countBytes(value any) (total int) {
	switch value := value.(type) {
	case string:
		return len(value)
	case []byte:
		return len(value)
	case []any:
		for _, element := range value {
			total += countBytes(element)
		}
	}
	return total
}

func (m *roundTripRecorder) requireBounded(t *testing.T) {
	t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	require.Positive(t, m.maxArgs)
	require.LessOrEqual(t, m.maxArgs, 12_100)
	require.LessOrEqual(t, m.maxBytes, 6<<20)
}

// startWithRecorder starts an instance whose Redis round trips are recorded by recorder.
func (f *fixture) startWithRecorder(t *testing.T, recorder *roundTripRecorder) *instance {
	t.Helper()
	client := f.redis.Client(t)
	client.AddHook(recorder)
	return f.startWithClient(t, client)
}

func (f *fixture) startWithClient(t *testing.T, client *redis.Client) *instance {
	t.Helper()
	db, counter := f.Open(t)
	cache := testenv.UseCache(t, db, gormcache.Config{Redis: client})
	*f.caches = append(*f.caches, cache)
	return &instance{db, f, cache, counter}
}

func newRealRedisFixture(t *testing.T, kind string, redisArgs ...string) *fixture {
	return newFixture(t, testenv.NewDatabase(t, kind), testenv.NewRealRedis(t, redisArgs...))
}

// runOnRealRedis is runSeriallyOnDatabases for one kind of database and a real redis-server.
func runOnRealRedis(t *testing.T, kind string, test func(t *testing.T, f *fixture)) {
	testenv.RunWithPauseRetry(t, kind, func(t *testing.T) { test(t, newRealRedisFixture(t, kind)) })
}

type document struct {
	ID   int64 `cache:"queries"`
	Body string
}

type redisOnlyDocument struct {
	ID   int64 `cache:"local:false"`
	Body string
}

func (redisOnlyDocument) TableName() string { return "documents" }

func createDocuments(t *testing.T, f *fixture, rowCount, bodyBytes int) {
	t.Helper()
	createTable[document](t, f)
	for id := 1; id <= rowCount; id++ {
		requireNoError(t, f.plain.Create(&document{Body: strings.Repeat(string(rune('a'+id%26)), bodyBytes)}))
	}
}

func waitForKeyCount(t *testing.T, client *redis.Client, pattern string, expected int) {
	t.Helper()
	require.Eventually(t, func() bool { return len(client.Keys(t.Context(), pattern).Val()) == expected }, testenv.WaitTimeout, testenv.WaitTimeout/1000)
}

func TestLargeRowsAreBatchedByBytes(t *testing.T) {
	const rowCount = 40
	runOnRealRedis(t, testenv.Postgres, func(t *testing.T, f *fixture) {
		createDocuments(t, f, rowCount, 1_000_000)
		recorder := new(roundTripRecorder)
		a, b := f.startWithRecorder(t, recorder), f.startWithRecorder(t, recorder)
		require.NoError(t, a.cache.Warm(t.Context(), a.Model(&redisOnlyDocument{}), gormcache.WarmOptions{}))
		b.requireConsistent(t, readAll[redisOnlyDocument](makeIDRange(1, rowCount)), readAll[document](makeIDRange(1, rowCount)))
		require.Positive(t, b.getTableStats(t).RedisHits)
		recorder.requireBounded(t)
	})
}

func TestLargeRowDataIsValidated(t *testing.T) {
	runOnRealRedis(t, testenv.SQLite, func(t *testing.T, f *fixture) {
		createDocuments(t, f, 1, 100_000)
		inst, client, read := f.startInstance(t), f.redis.Client(t), readFirst[redisOnlyDocument](1)
		inst.requireCached(t, read)
		dataKey := client.Keys(t.Context(), "*documents:1::data").Val()[0]
		oldData := client.Get(t.Context(), dataKey).Val()

		requireNoError(t, inst.Model(&redisOnlyDocument{ID: 1}).Update("body", strings.Repeat("z", 100_000)))
		inst.requireCached(t, read)
		// A load that began before the write stores its data late.
		require.NoError(t, client.Set(t.Context(), dataKey, oldData, 0).Err())
		inst.requireQueryCount(t, 1, read)
		inst.requireQueryCount(t, 0, read)

		require.NoError(t, client.Del(t.Context(), dataKey).Err())
		inst.requireQueryCount(t, 1, read)
		inst.requireQueryCount(t, 0, read)
	})
}

func TestOversizedRowReportsTooLarge(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createDocuments(t, f, 1, 1<<20+1)
		inst := f.startInstance(t)
		inst.requireQueryCount(t, 1, readFirst[document](1), readAll[document]("id > ?", 0))
		require.Equal(t, map[string]uint64{"too_large": 2}, inst.getTableStats(t).Bypasses)
		require.Zero(t, inst.getTableStats(t).Misses)
	})
}

func TestQueryResultsHaveByteBudget(t *testing.T) {
	runOnRealRedis(t, testenv.SQLite, func(t *testing.T, f *fixture) {
		createDocuments(t, f, 5, 100_000)
		client := f.redis.Client(t)
		getUsedMemory := func() int {
			used, err := strconv.Atoi(client.InfoMap(t.Context(), "memory").Item("Memory", "used_memory"))
			require.NoError(t, err)
			return used
		}
		before := getUsedMemory()
		// Successive instances share one budget.
		for round := range 3 {
			inst := f.startInstance(t)
			for i := range 100 {
				requireNoError(t, inst.Find(&[]document{}, "id > ?", -round*100-i))
			}
			require.NoError(t, inst.cache.Close())
		}
		require.Less(t, getUsedMemory()-before, 64<<20)

		newest := newRead(func(db *gorm.DB, dest *[]document) *gorm.DB { return db.Find(dest, "id > ?", -299) })
		f.startInstance(t).requireQueryCount(t, 0, newest)
	})
}

func TestReloadedQueryCountsOnceAgainstTheBudget(t *testing.T) {
	runOnRealRedis(t, testenv.SQLite, func(t *testing.T, f *fixture) {
		createDocuments(t, f, 1, 1_000_000)
		a, b, read := f.startInstance(t), f.startInstance(t), readAll[document]("id > ?", 0)
		for range 3 {
			testenv.Execute(t, a.DB, "UPDATE documents SET id = id WHERE id = 2")
			a.requireQueryCount(t, 1, read)
			b.requireQueryCount(t, 0, read)
		}
		waitForKeyCount(t, f.redis.Client(t), "*::query:*", 2)
	})
}

type counterRow struct {
	ID    int64 `cache:"on"`
	Total int64
}

func readCounter(table string, id int) read {
	return readFirst[counterRow](id).withScope(func(db *gorm.DB) *gorm.DB { return db.Table(table) })
}

// createCounters creates the table with row 1, and has the instance cache that.
func createCounters(t *testing.T, inst *instance, table string) {
	t.Helper()
	testenv.Execute(t, inst.fixture.plain, "CREATE TABLE "+table+" (id bigint PRIMARY KEY, total bigint)", "INSERT INTO "+table+" VALUES (1, 0)")
	inst.requireSameResult(t, readCounter(table, 1))
}

func TestLargeTransactionIsCoarsened(t *testing.T) {
	const tableCount, keysPerTable = 12, 9_000
	runOnRealRedis(t, testenv.Postgres, func(t *testing.T, f *fixture) {
		recorder := new(roundTripRecorder)
		writer, reader := f.startWithRecorder(t, recorder), f.startWithRecorder(t, recorder)
		var tables []string
		for i := range tableCount {
			tables = append(tables, fmt.Sprint("counters", i))
			createCounters(t, reader, tables[i])
		}
		createCounters(t, reader, "unwritten")
		createCounters(t, reader, "small")
		reader.requireCached(t, readCounter("unwritten", 1), readCounter("small", 1))

		update := func(tx *gorm.DB, table string) error {
			return tx.Table(table).Where("id IN ?", makeIDRange(1, keysPerTable)).Update("total", gorm.Expr("total + 1")).Error
		}
		require.NoError(t, writer.Transaction(func(tx *gorm.DB) error {
			for _, table := range tables {
				require.NoError(t, update(tx, table))
			}
			return tx.Exec("DELETE FROM small WHERE id = 2").Error
		}))
		reader.requireQueryCount(t, 0, readCounter("unwritten", 1), readCounter("small", 1))

		// Concurrent writes, each within the bound, do not add up in one command.
		var writers sync.WaitGroup
		for _, table := range tables {
			writers.Go(func() { assert.NoError(t, update(writer.DB, table)) })
		}
		writers.Wait()

		for _, table := range tables {
			// This many goroutines can delay syncs enough to cause an outage.
			requireHitsResume(t, testenv.WaitTimeout, []*instance{reader}, readCounter(table, 1))
		}
		recorder.requireBounded(t)
	})
}

func TestInsertWithSameNamedTablesIsCoarsened(t *testing.T) {
	const tenantCount, insertCount = 30, 2_000
	runOnRealRedis(t, testenv.Postgres, func(t *testing.T, f *fixture) {
		recorder := new(roundTripRecorder)
		reader := f.startWithRecorder(t, recorder)
		for i := range tenantCount {
			testenv.Execute(t, f.plain, fmt.Sprint("CREATE SCHEMA tenant", i))
			createCounters(t, reader, fmt.Sprintf("tenant%d.ps", i))
		}
		testenv.Execute(t, f.plain, "CREATE SCHEMA newcomer", "CREATE TABLE newcomer.ps (id bigint PRIMARY KEY, total bigint)")
		rows := make([]counterRow, insertCount)
		for i := range rows {
			rows[i].ID = int64(i + 2)
		}
		reader.requireCached(t, readCounter("tenant0.ps", 1))
		writer := f.withDSNOption(t, "search_path=newcomer").startWithRecorder(t, recorder)
		requireNoError(t, writer.Table("ps").Create(&rows))
		reader.requireQueryCount(t, 0, readCounter("tenant0.ps", 1))
		recorder.requireBounded(t)
	})
}

func TestWarmFailsWhileRedisRefusesToStore(t *testing.T) {
	f := newRealRedisFixture(t, testenv.SQLite, "--maxmemory-policy", "noeviction")
	createDocuments(t, f, 3, 100)
	inst, client := f.startInstance(t), f.redis.Client(t)
	warm := func() error { return inst.cache.Warm(t.Context(), inst.Model(&document{}), gormcache.WarmOptions{}) }
	inst.requireCached(t, readFirst[document](1))
	setMaxMemory := func(bytes string) { require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", bytes).Err()) }

	setMaxMemory("1")
	require.ErrorContains(t, warm(), "redis refused to store")
	inst.requireCached(t, readAll[document](makeIDRange(1, 3))) // in memory only

	setMaxMemory("0")
	load := inst.counter.HoldAfter(t, func(s testenv.Statement) bool { return strings.Contains(string(s), "SELECT * FROM") })
	wait := runAsync(t, warm)
	load.Wait()
	setMaxMemory("1")
	load.Release()
	require.ErrorContains(t, wait(), "redis refused to store", "Redis became full after it granted the leases")

	setMaxMemory("0")
	require.NoError(t, warm())
	f.startInstance(t).requireQueryCount(t, 0, readAll[document](makeIDRange(1, 3)))
}
