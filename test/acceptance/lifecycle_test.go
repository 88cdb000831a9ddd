package acceptance

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestCloseLeavesNoGoroutine(t *testing.T) {
	for name, config := range map[string]gormcache.Config{"redis": {AuditRate: 1}, "single process": {SingleProcess: true}} {
		t.Run(name, func(t *testing.T) {
			runSeriallyOnDatabases(t, func(t *testing.T, f *fixture) {
				createItems(t, f, 3)
				db, _ := f.Open(t)
				if !config.SingleProcess {
					config.Redis = f.redis.Client(t)
					require.NoError(t, config.Redis.Ping(t.Context()).Err())
				}
				ignoredGoroutines := []goleak.Option{
					goleak.IgnoreCurrent(),
					goleak.IgnoreAnyFunction("github.com/go-sql-driver/mysql.(*mysqlConn).startWatcher.func1"),
					goleak.IgnoreAnyFunction("github.com/alicebob/miniredis/v2/server.(*Server).servePeer"),
					goleak.IgnoreAnyFunction("github.com/alicebob/miniredis/v2/server.(*Server).servePeer.func2"),
				}

				cache := gormcache.New(config)
				require.NoError(t, db.Use(cache))
				for range 2 {
					requireNoError(t, db.Find(&[]item{}, makeIDRange(1, 4)))
					requireNoError(t, db.Model(&item{}).First(&map[string]any{}, 1))
					require.NoError(t, addStock(db, 1))
				}
				// Its fence would be renewed for some time yet.
				require.NoError(t, db.Connection(func(conn *gorm.DB) error {
					return conn.Transaction(func(tx *gorm.DB) error { return addStock(tx, 2) })
				}))
				require.NoError(t, cache.Close())
				goleak.VerifyNone(t, ignoredGoroutines...)
			})
		})
	}
}

func TestCallsSucceedAfterClose(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		inst := startWarmReader(t, f)
		require.NoError(t, inst.cache.Close())
		require.NoError(t, addStock(inst.DB, 1))
		inst.requireBypass(t, readFirst[item](1), readFirst[item](2))
	})
}

func TestUseRejectsUnsafeConfig(t *testing.T) {
	d := testenv.NewDatabase(t, testenv.SQLite)
	use := func(cache *gormcache.Cache) error {
		t.Cleanup(func() { require.NoError(t, cache.Close()) })
		db, _ := d.Open(t)
		return db.Use(cache)
	}
	err := use(gormcache.New(gormcache.Config{}))
	require.ErrorContains(t, err, "Redis")
	require.ErrorContains(t, err, "SingleProcess")

	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"one": testenv.NewRedis(t).Addr}})
	defer func() { require.NoError(t, ring.Close()) }()
	require.ErrorContains(t, use(gormcache.New(gormcache.Config{Redis: ring})), "Ring")
	require.Error(t, use(gormcache.New(gormcache.Config{Redis: (*redis.Client)(nil)})))

	shared := gormcache.New(gormcache.Config{SingleProcess: true})
	require.NoError(t, use(shared))
	require.Error(t, use(shared), "one cache serves one database")
}

func TestRootPackageLinksNoDriverMetricsClientOrTestLibrary(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "github.com/gormcache/gormcache").Output()
	require.NoError(t, err)
	linked := strings.Fields(string(out))
	require.Contains(t, linked, "gorm.io/gorm")
	for _, path := range linked {
		require.NotRegexp(t, `gorm\.io/driver|sqlite|mysql|pgx|prometheus|opentelemetry|^testing|testify|testenv|miniredis|sqlmock|goleak|rapid|porcupine`, path)
	}
}
