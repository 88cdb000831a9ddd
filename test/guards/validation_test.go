package guards_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestRangeRejectsKeysWithoutIO(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.NewDatabase(t, testenv.SQLite), testenv.NewRealRedis(t), 10)
	inst := f.startInstance("range:1..8")
	require.Equal(t, 8, inst.readRange(-5, 20))
	inst.counter.Reset()
	f.redis.Kill()
	for _, id := range []int64{-1, 0, 9, 1 << 62} {
		inst.requirePrice(id, notFound)
	}
	require.Zero(t, inst.counter.Queries())
	require.EqualValues(t, 12+4, inst.getTableStats().RangeRejections)
}

type coupon struct {
	Code string `gorm:"primaryKey" cache:"on"`
}

func (*coupon) ValidCacheKey(key string) bool { return strings.HasPrefix(key, "C:") }

func TestValidCacheKeyRejectsKeys(t *testing.T) {
	runWithFakeClock(t, 1, func(t *testing.T, f *fixture) {
		require.NoError(t, f.plain.AutoMigrate(&coupon{}))
		f.execExternally("INSERT INTO coupons VALUES ('C:50% off')")
		inst := f.startInstance("")
		inst.requireNoError(inst.Take(&coupon{}, "code = ?", "C:50% off"))
		require.ErrorIs(t, inst.Take(&coupon{}, "code = ?", "other").Error, gorm.ErrRecordNotFound)
		require.EqualValues(t, 1, inst.loadCount.Load())
		require.ErrorContains(t, f.attachCache(f.openInstance(), "", gormcache.Config{Models: []any{gormcache.Tagged(&coupon{}, "range:1..")}}), "range needs")
	})
}
