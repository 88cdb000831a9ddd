package acceptance

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestMain(m *testing.M) {
	// The tests wait for servers about half of the time. -parallel on the command line overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0))); err != nil {
		log.Fatal(err)
	}
	testenv.Main(m)
}

// fixture is a database and a Redis that instances share.
type fixture struct {
	*testenv.Database
	redis *testenv.Redis
	// plain has no plugin. It provides expected results and makes external writes.
	plain   *gorm.DB
	counter *testenv.Counter // by plain
	caches  *[]*gormcache.Cache
}

func newFixture(t *testing.T, d *testenv.Database, redis *testenv.Redis) *fixture {
	f := &fixture{Database: d, redis: redis, caches: new([]*gormcache.Cache)}
	f.plain, f.counter = d.Open(t)
	return f
}

// runOnDatabases marks t as parallel, and runs test on a new fixture for each of kinds, by default all.
func runOnDatabases(t *testing.T, test func(t *testing.T, f *fixture), kinds ...string) {
	t.Parallel()
	runSeriallyOnDatabases(t, test, kinds...)
}

// runSeriallyOnDatabases is runOnDatabases for a test that must not run in parallel with others.
func runSeriallyOnDatabases(t *testing.T, test func(t *testing.T, f *fixture), kinds ...string) {
	if len(kinds) == 0 {
		kinds = testenv.Kinds
	}
	for _, kind := range kinds {
		testenv.RunWithPauseRetry(t, kind, func(t *testing.T) { test(t, newFixture(t, testenv.NewDatabase(t, kind), testenv.NewRedis(t))) })
	}
}

// withDSNOption returns the fixture with setting added to its DSN.
func (f *fixture) withDSNOption(t *testing.T, setting string) *fixture {
	separator := "&"
	if f.Kind == testenv.Postgres {
		separator = " "
	}
	same := newFixture(t, &testenv.Database{Kind: f.Kind, DSN: f.DSN + separator + setting}, f.redis)
	same.caches = f.caches
	return same
}

// waitForSync waits until every instance has applied the invalidation log. Results must be correct without
// it, but query counts are exact only with it: a reader may briefly treat a released fence as active, and
// a writer may not have the keys of a newly cached table.
func (f *fixture) waitForSync(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.WaitTimeout)
	defer cancel()
	for _, cache := range *f.caches {
		_ = cache.Ready(ctx) // some are closed, or have a model that is refused
	}
}

// skipIfDelayed retries the test if a timeout in the cache may have caused extra queries.
func (f *fixture) skipIfDelayed(t *testing.T) {
	t.Helper()
	testenv.SkipIfPaused(t)
	for _, cache := range *f.caches {
		if cache.Stats().Redis.Outages > 0 {
			testenv.SkipAttempt(t, "Redis answered late")
		}
		skipIfCatalogWasLate(t, cache.Stats().Tables)
	}
}

func skipIfCatalogWasLate(t *testing.T, tables []gormcache.TableStats) {
	t.Helper()
	if slices.ContainsFunc(tables, func(table gormcache.TableStats) bool { return table.Bypasses["no_catalogue"] > 0 }) {
		testenv.SkipAttempt(t, "the catalog answered late")
	}
}

// selectByDialect returns the argument for the fixture's kind of database.
func selectByDialect[T any](f *fixture, sqlite, postgres, mariadb T) T {
	return map[string]T{testenv.SQLite: sqlite, testenv.Postgres: postgres, testenv.MariaDB: mariadb}[f.Kind]
}

// createTable creates the table of model T and inserts rows, without the plugin.
func createTable[T any](t *testing.T, f *fixture, rows ...T) {
	t.Helper()
	require.NoError(t, f.plain.AutoMigrate(new(T)))
	if len(rows) > 0 {
		requireNoError(t, f.plain.CreateInBatches(rows, 500))
	}
}

func requireNoError(t *testing.T, result *gorm.DB) {
	t.Helper()
	require.NoError(t, result.Error)
}

// instance is one process of an application: a pool, a Redis client and a cache.
type instance struct {
	*gorm.DB
	fixture *fixture
	cache   *gormcache.Cache
	counter *testenv.Counter
}

// instanceOptions configure an instance's cache and GORM handle.
type instanceOptions struct {
	cache gormcache.Config
	gorm  gorm.Config
}

func (f *fixture) startInstance(t *testing.T) *instance {
	t.Helper()
	return f.startInstanceWith(t, instanceOptions{})
}

func (f *fixture) startInstanceWith(t *testing.T, options instanceOptions) *instance {
	t.Helper()
	db, counter := f.Open(t, &options.gorm)
	return f.attachCache(t, db, counter, options.cache)
}

func (f *fixture) attachCache(t *testing.T, db *gorm.DB, counter *testenv.Counter, config gormcache.Config) *instance {
	t.Helper()
	cache := f.newCache(t, config)
	require.NoError(t, db.Use(cache))
	require.NoError(t, cache.Ready(t.Context()))
	return &instance{db, f, cache, counter}
}

func (f *fixture) newCache(t *testing.T, config gormcache.Config) *gormcache.Cache {
	if !config.SingleProcess {
		config.Redis = f.redis.Client(t)
	}
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	cache := testenv.NewCache(t, config)
	*f.caches = append(*f.caches, cache)
	return cache
}

func (inst *instance) limitPool(t *testing.T, connections int) {
	t.Helper()
	pool := testenv.GetPool(t, inst.DB)
	pool.SetMaxOpenConns(connections)
}

// getTableStats returns the counts of the only cached table.
func (inst *instance) getTableStats(t *testing.T) gormcache.TableStats {
	t.Helper()
	tables := inst.cache.Stats().Tables
	require.Len(t, tables, 1)
	skipIfCatalogWasLate(t, tables)
	return tables[0]
}

func (f *fixture) isOneOf(kinds []string) bool {
	return len(kinds) == 0 || slices.Contains(kinds, f.Kind)
}

var (
	onlySQLite   = []string{testenv.SQLite}
	onlyPostgres = []string{testenv.Postgres}
	onlyMariaDB  = []string{testenv.MariaDB}
	serverKinds  = []string{testenv.Postgres, testenv.MariaDB}
	notMariaDB   = []string{testenv.SQLite, testenv.Postgres}
)
