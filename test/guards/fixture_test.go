package guards_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type item struct{ ID, Price int64 }

// A fixture is a database with a table of items, and a Redis unless its instance is SingleProcess.
type fixture struct {
	*testenv.Database
	t         *testing.T
	redis     *testenv.Redis
	plain     *gorm.DB // has no plugin
	instances []*instance
}

// newFixture makes the items 1 to rows, each with its id as its price.
func newFixture(t *testing.T, d *testenv.Database, redis *testenv.Redis, rows int) *fixture {
	f := &fixture{Database: d, t: t, redis: redis}
	f.plain, _ = d.Open(t)
	switch numbers := f.buildSeriesSQL(rows); d.Kind {
	case testenv.Postgres:
		f.execExternally("CREATE TABLE items (id bigserial, price bigint)", "INSERT INTO items SELECT n, n FROM "+numbers,
			"ALTER TABLE items ADD PRIMARY KEY (id)", fmt.Sprintf("SELECT setval('items_id_seq', %d)", rows))
	default:
		require.NoError(t, f.plain.AutoMigrate(&item{}))
		f.execExternally("INSERT INTO items SELECT n, n FROM " + numbers)
	}
	return f
}

func newRedisFixture(t *testing.T, kind string, rows int) *fixture {
	return newFixture(t, testenv.NewDatabase(t, kind), testenv.NewRedis(t), rows)
}

func runOnDatabases(t *testing.T, rows int, test func(t *testing.T, f *fixture)) {
	for _, kind := range testenv.Kinds {
		t.Run(kind, func(t *testing.T) { test(t, newRedisFixture(t, kind, rows)) })
	}
}

// runWithFakeClock runs test on a SingleProcess fixture, in a synctest bubble.
func runWithFakeClock(t *testing.T, rows int, test func(t *testing.T, f *fixture)) {
	d := testenv.NewDatabase(t, testenv.SQLite)
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, d, nil, rows)) })
}

// advanceClock advances the fake clock by d, and waits until background goroutines are idle.
func advanceClock(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// buildSeriesSQL returns a table expression whose column n runs from 1 to last.
func (f *fixture) buildSeriesSQL(last int) string {
	return fmt.Sprintf(map[string]string{
		testenv.SQLite:   "(WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n+1 FROM r WHERE n < %d) SELECT n FROM r)",
		testenv.Postgres: "generate_series(1, %d) n",
		testenv.MariaDB:  "(WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n+1 FROM r WHERE n < 199) SELECT a.n*200+b.n+1 n FROM r a, r b ORDER BY 1 LIMIT %d) numbers",
	}[f.Kind], last)
}

// execExternally runs statements without the plugin.
func (f *fixture) execExternally(statements ...string) {
	f.t.Helper()
	testenv.Execute(f.t, f.plain, statements...)
}

// An instance is one process of an application.
type instance struct {
	*gorm.DB
	t       *testing.T
	cache   *gormcache.Cache
	counter *testenv.Counter
	log     testenv.LogBuffer
	// Queries at the driver: for rows, and those that begin a filter's scan.
	loadCount, scanCount atomic.Int64
}

func isLoad(s testenv.Statement) bool     { return strings.HasPrefix(string(s), "SELECT * FROM") }
func isScan(s testenv.Statement) bool     { return strings.Contains(string(s), "gormcache:bloom") }
func isScanPage(s testenv.Statement) bool { return isScan(s) && strings.Contains(string(s), "LIMIT") }
func isAudit(s testenv.Statement) bool    { return strings.Contains(string(s), "gormcache:audit") }

// openInstance returns an instance that has no plugin yet.
func (f *fixture) openInstance() *instance {
	inst := &instance{t: f.t}
	inst.DB, inst.counter = f.Open(f.t)
	inst.counter.Before(func(_ context.Context, statement testenv.Statement) error {
		if isLoad(statement) {
			inst.loadCount.Add(1)
		} else if isScan(statement) && !isScanPage(statement) {
			inst.scanCount.Add(1)
		}
		return nil
	})
	return inst
}

// attachCache registers a cache on inst. If tag is not empty, item is cached with it.
func (f *fixture) attachCache(inst *instance, tag string, config gormcache.Config) error {
	if config.SingleProcess = f.redis == nil; f.redis != nil {
		config.Redis = f.redis.Client(f.t)
	}
	if tag != "" {
		config.Models = []any{gormcache.Tagged(&item{}, tag)}
	}
	config.Logger = slog.New(slog.NewTextHandler(&inst.log, nil))
	inst.cache = testenv.NewCache(f.t, config)
	f.instances = append(f.instances, inst)
	return inst.Use(inst.cache)
}

func (f *fixture) startInstance(tag string) *instance {
	return f.startInstanceWith(tag, gormcache.Config{})
}

func (f *fixture) startInstanceWith(tag string, config gormcache.Config) *instance {
	f.t.Helper()
	inst := f.openInstance()
	require.NoError(f.t, f.attachCache(inst, tag, config))
	f.waitForSync()
	return inst
}

// waitForSync waits until every instance has applied the invalidation log and built its filters.
func (f *fixture) waitForSync() {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), selectSize(testenv.WaitTimeout, 4*testenv.WaitTimeout))
	defer cancel()
	for _, inst := range f.instances {
		require.NoError(f.t, inst.cache.Ready(ctx))
	}
}

func (f *fixture) countScans() (n int64) {
	for _, inst := range f.instances {
		n += inst.scanCount.Load()
	}
	return n
}

func (inst *instance) requireNoError(result *gorm.DB) {
	inst.t.Helper()
	require.NoError(inst.t, result.Error)
}

const notFound = -1

// readPrice reads an item by key.
func (inst *instance) readPrice(id int64) int64 {
	inst.t.Helper()
	var found item
	result := inst.Take(&found, id)
	if errors.Is(result.Error, gorm.ErrRecordNotFound) {
		return notFound
	}
	inst.requireNoError(result)
	return found.Price
}

func (inst *instance) requirePrice(id, price int64) {
	inst.t.Helper()
	require.Equal(inst.t, price, inst.readPrice(id), "the price of item %d", id)
}

// readRange reads count consecutive ids from first in one call, and returns how many exist.
func (inst *instance) readRange(first, count int) int {
	inst.t.Helper()
	ids := make([]int, count)
	for i := range ids {
		ids[i] = first + i
	}
	var found []item
	inst.requireNoError(inst.Find(&found, ids))
	return len(found)
}

func (inst *instance) getTableStats() gormcache.TableStats { return inst.cache.Stats().Tables[0] }

func (inst *instance) limitPool(connections int) {
	pool := testenv.GetPool(inst.t, inst.DB)
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
}
