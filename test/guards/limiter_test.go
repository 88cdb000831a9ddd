package guards_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
)

// startConcurrentReads starts one read for each id from first to last, in order. It needs a synctest
// bubble.
func (inst *instance) startConcurrentReads(first, last int64) (wait func()) {
	var callers sync.WaitGroup
	for id := first; id <= last; id++ {
		callers.Go(func() {
			var found item
			assert.NoError(inst.t, inst.Take(&found, id).Error)
			assert.Equal(inst.t, id, found.ID)
		})
		synctest.Wait()
	}
	return callers.Wait
}

func TestLoadsUseHalfThePoolAndAreBatched(t *testing.T) {
	runWithFakeClock(t, 100, func(t *testing.T, f *fixture) {
		inst := f.startInstance("on")
		inst.limitPool(6)
		first, second := inst.counter.HoldBefore(t, isLoad), inst.counter.HoldAfter(t, isLoad)
		wait := inst.startConcurrentReads(1, 50)
		stats := inst.cache.Stats()
		require.Equal(t, []int{2, 3, 48}, []int{stats.LoadsRunning, stats.LoadLimit, stats.LoadsQueued})
		inst.requireNoError(inst.Create(&item{}))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, inst.WithContext(ctx).Take(&item{}, 99).Error, context.DeadlineExceeded)
		synctest.Wait()
		require.Equal(t, 48, inst.cache.Stats().LoadsQueued)

		first.Release()
		second.Release()
		wait()
		require.EqualValues(t, 3, inst.loadCount.Load())
	})
}

func TestShedReadsGetAStaleRowTheFallbackOrAnError(t *testing.T) {
	runWithFakeClock(t, 10, func(t *testing.T, f *fixture) {
		inst := f.startInstanceWith("ttl:10s;staleIfError:5m", gormcache.Config{MaxLoads: 1, MaxQueued: 2,
			Fallback: func(_ context.Context, read gormcache.ShedRead) bool {
				read.Dest.(*item).Price = 999
				return read.Keys[0] != "3"
			}})
		inst.requirePrice(1, 1)
		advanceClock(20 * time.Second)
		load := inst.counter.HoldBefore(t, isLoad)
		wait := inst.startConcurrentReads(8, 10)
		startedAt := time.Now()
		require.True(t, inst.isReadDegraded(1, 1))
		require.True(t, inst.isReadDegraded(2, 999))
		require.ErrorIs(t, inst.Take(&item{}, 3).Error, gormcache.ErrOverloaded)
		require.Equal(t, startedAt, time.Now())
		load.Release()
		wait()
		require.False(t, inst.isReadDegraded(2, 2))
		require.Equal(t, []uint64{3, 2}, []uint64{inst.getTableStats().Shed, inst.getTableStats().Degraded})
	})
}

func TestTheRateLimitShedsMissesOnly(t *testing.T) {
	runWithFakeClock(t, 100, func(t *testing.T, f *fixture) {
		inst := f.startInstanceWith("on", gormcache.Config{LoadsPerSecond: 5})
		for id := range int64(15) {
			inst.requirePrice(id+1, id+1)
			if id%5 == 4 {
				require.ErrorIs(t, inst.Take(&item{}, 99).Error, gormcache.ErrOverloaded)
				inst.requirePrice(1, 1)
				advanceClock(time.Second)
			}
		}
		require.EqualValues(t, 15, inst.loadCount.Load())
	})
}
