package guards_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func (inst *instance) warmItems(options gormcache.WarmOptions) error {
	return inst.cache.Warm(inst.t.Context(), inst.Model(&item{}), options)
}

func TestWarmFillsEveryInstance(t *testing.T) {
	t.Parallel()
	runOnDatabases(t, 100, func(t *testing.T, f *fixture) {
		inst, other := f.startInstance("on"), f.startInstance("on")
		for _, query := range []*gorm.DB{
			inst.Model(&item{}).Where("price <= ?", 20),
			inst.Model(&item{}).Select("price").Order("price").Offset(20).Limit(20),
			inst.Model(&[]item{}).Joins("JOIN items b ON b.id = items.id").Where("b.id BETWEEN 41 AND 60"),
			inst.Model(&item{}).Scopes(func(db *gorm.DB) *gorm.DB { return db.Where("id BETWEEN 61 AND 80") }),
		} {
			require.NoError(t, inst.cache.Warm(t.Context(), query, gormcache.WarmOptions{BatchSize: 10}))
		}
		require.NoError(t, inst.warmItems(gormcache.WarmOptions{Keys: []any{81, "82", uint8(81), 1, 500}}))
		require.NoError(t, inst.warmItems(gormcache.WarmOptions{Keys: []any{}}))
		require.EqualValues(t, 9, inst.loadCount.Load())
		require.Zero(t, inst.getTableStats().Misses)
		require.Equal(t, 82, other.readRange(1, 82))
		other.requirePrice(500, notFound)
		require.Zero(t, other.loadCount.Load())
	})
}

func TestWarmIsRateLimitedAndCancellable(t *testing.T) {
	runWithFakeClock(t, 100, func(t *testing.T, f *fixture) {
		inst := f.startInstance("on")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		startedAt, at := time.Now(), map[int]time.Duration{}
		err := inst.cache.Warm(ctx, inst.Model(&item{}), gormcache.WarmOptions{BatchSize: 10, RowsPerSecond: 5, Progress: func(done int) {
			if at[done] = time.Since(startedAt); done == 30 {
				cancel()
			}
		}})
		require.ErrorIs(t, err, context.Canceled)
		require.Equal(t, map[int]time.Duration{10: 0, 20: 2 * time.Second, 30: 4 * time.Second}, at)
		require.EqualValues(t, 3, inst.loadCount.Load())
	})
}

func TestWarmWaitsForTheRateLimit(t *testing.T) {
	runWithFakeClock(t, 100, func(t *testing.T, f *fixture) {
		inst := f.startInstanceWith("on", gormcache.Config{LoadsPerSecond: 1})
		require.NoError(t, inst.warmItems(gormcache.WarmOptions{BatchSize: 10}))
		require.Equal(t, 100, inst.readRange(1, 100))
		require.EqualValues(t, 10, inst.loadCount.Load())
	})
}

func TestWarmStoresNoConcurrentlyWrittenRow(t *testing.T) {
	t.Parallel()
	f := newRedisFixture(t, testenv.Postgres, 10)
	inst, writer := f.startInstance("on"), f.startInstance("on")
	load, done := inst.counter.HoldAfter(t, isLoad), make(chan error, 1)
	go func() { done <- inst.warmItems(gormcache.WarmOptions{}) }()
	load.Wait()
	writer.requireNoError(writer.Model(&item{ID: 1}).Update("price", 8))
	load.Release()
	require.NoError(t, <-done)
	writer.requirePrice(1, 8)
	inst.requirePrice(1, 8)
}

func TestWarmReportsInvalidArguments(t *testing.T) {
	runWithFakeClock(t, 1, func(t *testing.T, f *fixture) {
		inst := f.startInstance("on")
		warm := func(query *gorm.DB) error { return inst.cache.Warm(t.Context(), query, gormcache.WarmOptions{}) }
		require.ErrorContains(t, warm(nil), "needs a model")
		require.ErrorContains(t, warm(inst.DB), "needs a model")
		require.ErrorContains(t, warm(inst.Model(&struct{ ID int }{}).Table("items")), "not cached")
		require.ErrorContains(t, warm(inst.Model(&item{}).Where("nonsense")), "nonsense")
		require.ErrorContains(t, inst.Transaction(func(tx *gorm.DB) error { return warm(tx.Model(&item{})) }), "transaction")
		require.ErrorContains(t, inst.warmItems(gormcache.WarmOptions{Keys: []any{1, "x"}}), "Keys[1]: invalid primary key")
		require.ErrorContains(t, inst.warmItems(gormcache.WarmOptions{BatchSize: -1}), "BatchSize")
		inst.failLoads()
		require.ErrorIs(t, inst.warmItems(gormcache.WarmOptions{}), errDatabaseDown)
	})
}

func TestWarmTakesARawQuerysKeysByName(t *testing.T) {
	runWithFakeClock(t, 10, func(t *testing.T, f *fixture) {
		f.execExternally("UPDATE items SET price = id + 5")
		inst := f.startInstance("on")
		warm := func(text string) error {
			return inst.cache.Warm(t.Context(), inst.Model(&item{}).Raw(text), gormcache.WarmOptions{})
		}
		require.NoError(t, warm("SELECT price, id FROM items WHERE id <= 3"))
		require.Equal(t, 3, inst.readRange(1, 3))
		require.Zero(t, inst.getTableStats().Misses)
		require.ErrorContains(t, warm("SELECT price FROM items"), "column id")
	})
}

// A job that warms the cache may exit as soon as Warm returns.
func TestWarmReturnsWithItsRowsInRedis(t *testing.T) {
	t.Parallel()
	f := newRedisFixture(t, testenv.SQLite, 30)
	direct, proxy := f.redis.Client(t), testenv.NewProxy(t, f.redis.Addr)
	f.redis = &testenv.Redis{Addr: proxy.Addr()}
	inst := f.startInstance("on")
	proxy.SetFaults(testenv.LinkFaults{Delay: 5 * time.Millisecond})
	require.NoError(t, inst.warmItems(gormcache.WarmOptions{BatchSize: 10, Progress: func(done int) {
		keys := direct.Keys(t.Context(), fmt.Sprintf("*items:%d", done)).Val()
		require.Len(t, keys, 1)
		require.Regexp(t, "^E", direct.Get(t.Context(), keys[0]).Val(), "an entry, not a lease")
	}}))
}

// With a single instance, a write returns before its fence is released.
func TestWarmImmediatelyAfterASingleInstanceWrite(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{
		"rows":   "UPDATE items SET price = 7 WHERE id IN (1, 2, 3)",
		"table":  "UPDATE items SET price = 7",
		"schema": "ALTER TABLE items ADD COLUMN weight integer",
	} {
		t.Run(name, func(t *testing.T) {
			f := newRedisFixture(t, testenv.Postgres, 3)
			inst := f.startInstanceWith("on", gormcache.Config{Delta: 200 * time.Millisecond})
			inst.requireNoError(inst.Exec(statement))
			require.NoError(t, inst.warmItems(gormcache.WarmOptions{}))
			other := f.startInstance("on")
			require.Equal(t, 3, other.readRange(1, 3))
			require.Zero(t, other.loadCount.Load())
		})
	}
}
