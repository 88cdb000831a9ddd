package guards_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

var errDatabaseDown = errors.New("the database is down")

func (inst *instance) failLoads() (restore func()) {
	return inst.counter.Before(func(_ context.Context, s testenv.Statement) error {
		if isLoad(s) {
			return errDatabaseDown
		}
		return nil
	})
}

// isReadDegraded reads an item, and reports whether its answer was degraded.
func (inst *instance) isReadDegraded(id, price int64) bool {
	inst.t.Helper()
	ctx, degraded := gormcache.WatchDegraded(inst.t.Context())
	var found item
	inst.requireNoError(inst.WithContext(ctx).Take(&found, id))
	require.Equal(inst.t, price, found.Price)
	return degraded()
}

func TestAHotKeyNeverMisses(t *testing.T) {
	runWithFakeClock(t, 2, func(t *testing.T, f *fixture) {
		inst := f.startInstance("ttl:10s;jitter:0")
		inst.requirePrice(2, 2) // never read again, so never reloaded
		for range 400 {
			inst.requirePrice(1, 1)
			advanceClock(500 * time.Millisecond)
		}
		require.EqualValues(t, 2, inst.getTableStats().Misses)
		require.EqualValues(t, 2+200/9, inst.loadCount.Load())
	})
}

func TestFailingRefreshHasBoundedRetries(t *testing.T) {
	runWithFakeClock(t, 1, func(t *testing.T, f *fixture) {
		inst := f.startInstance("ttl:10s;jitter:0")
		inst.requirePrice(1, 1)
		inst.failLoads()
		advanceClock(9 * time.Second)
		for range 100 {
			inst.requirePrice(1, 1)
			advanceClock(10 * time.Millisecond)
		}
		require.EqualValues(t, 1+4, inst.loadCount.Load())
		require.ErrorIs(t, inst.Take(&item{}, 1).Error, errDatabaseDown)
	})
}

func TestStaleWhileRefreshNeverServesAWrittenRow(t *testing.T) {
	runWithFakeClock(t, 2, func(t *testing.T, f *fixture) {
		inst := f.startInstance("ttl:10s;jitter:0;staleWhileRefresh:30s")
		inst.readRange(1, 2)
		f.execExternally("UPDATE items SET price = 7")
		advanceClock(20 * time.Second)
		reload := inst.counter.HoldAfter(t, isLoad)
		for range 10 {
			inst.requirePrice(1, 1)
			advanceClock(time.Second)
		}
		require.EqualValues(t, 2, inst.loadCount.Load())
		inst.requireNoError(inst.Model(&item{ID: 1}).Update("price", 8))
		readStart := time.Now()
		inst.requirePrice(1, 8)
		require.Equal(t, readStart, time.Now(), "the read waited for the stalled refresh")
		reload.Release()
		advanceClock(10 * time.Second)
		inst.requirePrice(2, 7)
	})
}

func TestStaleIfErrorServesDuringDatabaseOutage(t *testing.T) {
	runWithFakeClock(t, 3, func(t *testing.T, f *fixture) {
		inst := f.startInstance("ttl:10s;jitter:0;staleIfError:5m")
		inst.readRange(1, 2)
		require.False(t, inst.isReadDegraded(1, 1))
		inst.requireNoError(inst.Delete(&item{}, 2))
		inst.counter.Before(func(context.Context, testenv.Statement) error { return errDatabaseDown })
		for range 5 {
			advanceClock(time.Minute)
			require.True(t, inst.isReadDegraded(1, 1))
		}
		require.ErrorIs(t, inst.Take(&item{}, 2).Error, errDatabaseDown, "a deleted row")
		require.ErrorIs(t, inst.Take(&item{}, 3).Error, errDatabaseDown, "a row never read")
		advanceClock(11 * time.Second)
		require.ErrorIs(t, inst.Take(&item{}, 1).Error, errDatabaseDown)
	})
}

func TestStaleIfErrorServesDuringRedisOutage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.NewDatabase(t, testenv.SQLite), testenv.NewRealRedis(t), 3)
	inst := f.startInstance("staleIfError:5m")
	inst.readRange(1, 2)
	f.redis.Kill()
	testenv.WaitUntil(t, "the outage", func() bool { return inst.isReadDegraded(1, 1) })
	inst.loadCount.Store(0)
	require.True(t, inst.isReadDegraded(2, 2))
	require.Zero(t, inst.loadCount.Load())
	inst.requireNoError(inst.Model(&item{ID: 1}).Update("price", 8))
	inst.requirePrice(1, 8)
	inst.requireNoError(inst.Exec("UPDATE items SET price = 9"))
	inst.requirePrice(2, 9)
	require.False(t, inst.isReadDegraded(3, 9))
	require.True(t, inst.isReadDegraded(3, 9))
}
