package guards_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestLockedTablesLeaveSlotsToOthers(t *testing.T) {
	for maxLoads, lockedCount := range map[int]int{2: 1, 4: 1, 16: 2, 0: 5} {
		runWithFakeClock(t, 1, func(t *testing.T, f *fixture) {
			inst := f.startInstanceWith("on", gormcache.Config{MaxLoads: maxLoads})
			unlocked := make(chan struct{})
			inst.counter.Before(func(_ context.Context, statement testenv.Statement) error {
				if isLoad(statement) && strings.Contains(string(statement), "locked") {
					<-unlocked
				}
				return nil
			})
			var readers sync.WaitGroup
			for i := range lockedCount {
				table := fmt.Sprint("locked", i)
				f.execExternally("CREATE TABLE " + table + " (id INTEGER PRIMARY KEY, price INTEGER)")
				for id := range 40 {
					readers.Go(func() { assert.NoError(t, inst.Table(table).Find(&[]item{}, id+1).Error) })
					synctest.Wait()
				}
			}
			require.Positive(t, inst.cache.Stats().LoadsQueued)

			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			assert.NoError(t, inst.WithContext(ctx).Take(&item{}, 1).Error, "MaxLoads %d", maxLoads)
			close(unlocked)
			readers.Wait()
		})
	}
}

func TestReadAfterWriteReplacesStalledLoad(t *testing.T) {
	runWithFakeClock(t, 1, func(t *testing.T, f *fixture) {
		inst := f.startInstance("on")
		stalled := inst.counter.HoldAfter(t, isLoad)
		var earlyReader sync.WaitGroup
		earlyReader.Go(func() { assert.NoError(t, inst.Take(&item{}, 1).Error) })
		stalled.Wait()
		inst.requireNoError(inst.Model(&item{ID: 1}).Update("price", 8))

		readStart := time.Now()
		var readers sync.WaitGroup
		for range 20 {
			readers.Go(func() {
				var found item
				assert.NoError(t, inst.Take(&found, 1).Error)
				assert.EqualValues(t, 8, found.Price)
			})
		}
		readers.Wait()
		require.Less(t, time.Since(readStart), time.Second)
		require.EqualValues(t, 2, inst.loadCount.Load())

		stalled.Release()
		earlyReader.Wait()
		inst.requirePrice(1, 8)
	})
}

func TestWrittenKeyHasAtMostTwoLoads(t *testing.T) {
	runWithFakeClock(t, 1, func(t *testing.T, f *fixture) {
		inst := f.startInstance("on")
		released := make(chan struct{})
		inst.counter.After(func(_ context.Context, statement testenv.Statement) error {
			if isLoad(statement) {
				<-released
			}
			return nil
		})
		var readers sync.WaitGroup
		for price := range int64(8) {
			inst.requireNoError(inst.Model(&item{ID: 1}).Update("price", price))
			readers.Go(func() {
				var found item
				assert.NoError(t, inst.Take(&found, 1).Error)
				assert.GreaterOrEqual(t, found.Price, price)
			})
			advanceClock(time.Second)
		}
		assert.EqualValues(t, 2, inst.loadCount.Load())
		close(released)
		readers.Wait()
	})
}
