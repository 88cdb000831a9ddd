package guards_test

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

const mebibyte = 1 << 20

func (f *fixture) getRedisUsage() (keys int64, mebibytes float64) {
	client := f.redis.Client(f.t)
	bytes, err := strconv.ParseFloat(client.InfoMap(f.t.Context(), "memory").Item("Memory", "used_memory"), 64)
	require.NoError(f.t, err)
	return client.DBSize(f.t.Context()).Val(), bytes / mebibyte
}

func newPostgresFixture(t *testing.T, rows int) *fixture {
	return newFixture(t, testenv.NewDatabase(t, testenv.Postgres), testenv.NewRealRedis(t), rows)
}

func TestLoadOfMissingIDsWithBloom(t *testing.T) {
	rows := selectSize(20_000, 1_000_000)
	inst := newPostgresFixture(t, rows).startInstance("bloom")
	for n := range rows {
		inst.requirePrice(int64(rows+1+n), notFound)
	}
	t.Logf("%d missing ids against as many rows: %d queries, the scan's included", rows, inst.counter.Queries())
	require.LessOrEqual(t, inst.counter.Queries(), rows/500)
}

// The ids come in lists, which store the same nulls as single reads would.
func TestLoadOfMissingIDsWithoutBloom(t *testing.T) {
	const maxNulls = 100_000
	missingCount, existingCount, instances := selectSize(30_000, 1_000_000), selectSize(1000, 100_000), selectSize(4, 1)
	f := newPostgresFixture(t, selectSize(existingCount, 1_000_000))
	for range instances { // which divide the cap between them
		f.startInstanceWith("on", gormcache.Config{MemoryBytes: selectSize[int64](mebibyte, 0)})
	}
	inst := f.instances[0]
	for first := 1; first <= existingCount; first += 1000 {
		inst.readRange(first, 1000)
	}
	keysBefore, before := f.getRedisUsage()
	var reads, hits uint64
	for n := 0; n < missingCount; n += 1000 {
		require.Zero(t, inst.readRange(2_000_000+n, 1000))
		previous := inst.getTableStats().MemoryHits
		reads += uint64(inst.readRange(1+n/10%existingCount, 100))
		hits += inst.getTableStats().MemoryHits - previous
	}
	keys, after := f.getRedisUsage()
	t.Logf("%d missing ids: %d nulls in Redis, which grew from %.1f to %.1f MiB; %d of %d reads of real rows hit memory",
		missingCount, keys-keysBefore, before, after, hits, reads)
	require.LessOrEqual(t, keys-keysBefore, int64(maxNulls/instances))
	require.Greater(t, hits, reads*99/100)
}

func measureHeapMiB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / mebibyte
}

func TestLoadOfALargeFilter(t *testing.T) {
	rows := selectSize(30_000, 10_000_000)
	f := newPostgresFixture(t, rows)
	inst := f.openInstance()
	page := inst.counter.HoldBefore(t, isScanPage)
	before, startedAt := measureHeapMiB(), time.Now()
	require.NoError(t, f.attachCache(inst, "bloom", gormcache.Config{}))
	page.Wait()
	ready, reads := make(chan error, 1), 0
	go func() { ready <- inst.cache.Ready(t.Context()) }()
	for ; len(ready) == 0; time.Sleep(time.Millisecond) {
		id := int64(rows - reads%1000) // the last that the scan reaches
		inst.requirePrice(id, id)
		reads++
		page.Release()
	}
	require.NoError(t, <-ready)
	elapsed, heapGrowth := time.Since(startedAt), measureHeapMiB()-before
	_, inRedis := f.getRedisUsage()
	startedAt = time.Now()
	f.startInstance("bloom").requireFiltering()
	t.Logf("%d keys: built in %v with %d reads served meanwhile; the heap grew by %.1f MiB, Redis holds %.1f MiB; copied in %v",
		rows, elapsed, reads, heapGrowth, inRedis, time.Since(startedAt))
	require.Less(t, heapGrowth, 40.0)
	require.EqualValues(t, 1, f.countScans())
	inst.requireFiltering()
	require.Equal(t, 1000, inst.readRange(rows/2, 1000))
}

func TestLoadOfAHotKeyOnFourInstances(t *testing.T) {
	// The short run adds staleWhileRefresh, in case the machine pauses for the whole refresh window.
	ttl, ttlCount, extraTag := selectSize(400*time.Millisecond, 1500*time.Millisecond), selectSize(4, 20), selectSize(";staleWhileRefresh:1m", "")
	f := newPostgresFixture(t, 1)
	for range 4 {
		f.startInstance("jitter:0;ttl:" + ttl.String() + extraTag)
	}
	var reads, misses, loads int
	startedAt := time.Now()
	for ; time.Since(startedAt) < time.Duration(ttlCount)*ttl; time.Sleep(2 * time.Millisecond) {
		for _, inst := range f.instances {
			inst.requirePrice(1, 1)
			reads++
		}
	}
	maxCount := 2 + int(time.Since(startedAt)/(ttl-ttl/10))
	for _, inst := range f.instances {
		misses, loads = misses+int(inst.getTableStats().Misses), loads+int(inst.loadCount.Load())
	}
	t.Logf("%d lifetimes: %d reads, %d waited for the database, %d queries", ttlCount, reads, misses, loads)
	require.Equal(t, 1, misses)
	require.Greater(t, loads, 1)
	require.LessOrEqual(t, loads, maxCount)
}

func TestLoadOfWarmedKeysExpiring(t *testing.T) {
	keys := selectSize(1000, 100_000)
	peak := func(tag string) (peak int64) {
		runWithFakeClock(t, keys, func(t *testing.T, f *fixture) {
			inst := f.startInstance(tag)
			startedAt := time.Now()
			require.NoError(t, inst.warmItems(gormcache.WarmOptions{}))
			var reloaded atomic.Int64
			inst.counter.Before(func(_ context.Context, statement testenv.Statement) error {
				if isLoad(statement) {
					reloaded.Add(int64(strings.Count(string(statement), "?")))
				}
				return nil
			})
			advanceClock(535*time.Second - time.Since(startedAt)) // no entry is due before 9 minutes
			for previous := int64(0); previous < int64(keys); previous = reloaded.Load() {
				require.Less(t, time.Since(startedAt), 13*time.Minute)
				for first := 1; first <= keys; first += 1000 {
					require.Equal(t, 1000, inst.readRange(first, 1000))
				}
				advanceClock(time.Second)
				peak = max(peak, reloaded.Load()-previous)
			}
		})
		return peak
	}
	with, without := peak("on"), peak("jitter:0")
	t.Logf("%d keys, each read every second: at most %d reloads a second, and %d with no jitter", keys, with, without)
	require.LessOrEqual(t, 10*with, without)
}

func TestLoadWithRedisKilled(t *testing.T) {
	const callers, rows, pool = 500, 10_000, 20
	for name, interval := range map[string]time.Duration{"paced": callers * time.Second / 8000, "unpaced": 0} {
		t.Run(name, func(t *testing.T) {
			f := newPostgresFixture(t, rows)
			inst := f.startInstance("on")
			inst.limitPool(pool)
			require.NoError(t, inst.warmItems(gormcache.WarmOptions{RowsPerSecond: 1e9}))
			var mu sync.Mutex
			var running, maxCount int
			newConcurrencyHook := func(step int, delay time.Duration) testenv.Hook {
				return func(_ context.Context, statement testenv.Statement) error {
					if isLoad(statement) {
						mu.Lock()
						running += step
						maxCount = max(maxCount, running)
						mu.Unlock()
						time.Sleep(delay)
					}
					return nil
				}
			}
			inst.counter.Before(newConcurrencyHook(1, 2*time.Millisecond))
			inst.counter.After(newConcurrencyHook(-1, 0))

			var reads, failed, stale, writes atomic.Int64
			written := make([]atomic.Int64, rows+1)
			ctx, stop := context.WithCancel(t.Context())
			var workers sync.WaitGroup
			for n := range callers {
				workers.Go(func() {
					random := rand.New(rand.NewPCG(1, uint64(n)))
					for next := time.Now().Add(interval * time.Duration(n) / callers); ctx.Err() == nil; next = next.Add(interval) {
						time.Sleep(time.Until(next))
						id := 1 + random.IntN(rows)
						minPrice, found := written[id].Load(), item{}
						if inst.Take(&found, id).Error != nil {
							failed.Add(1)
						} else if found.Price < minPrice {
							stale.Add(1)
						}
						reads.Add(1)
						runtime.Gosched()
					}
				})
			}
			workers.Go(func() {
				for price := int64(rows + 1); ctx.Err() == nil; price++ {
					id := 1 + price%100
					if !assert.NoError(t, inst.Model(&item{ID: id}).Update("price", price).Error) {
						return
					}
					written[id].Store(price)
					writes.Add(1)
				}
			})
			time.Sleep(selectSize(100*time.Millisecond, time.Second))
			f.redis.Kill()
			counts := func() []int64 { return []int64{reads.Load(), inst.loadCount.Load(), writes.Load()} }
			before, startedAt := counts(), time.Now()
			time.Sleep(selectSize(500*time.Millisecond, 5*time.Second))
			for limit := time.Now().Add(testenv.WaitTimeout); (writes.Load() < before[2]+2 || reads.Load() < before[0]+2) && time.Now().Before(limit); {
				time.Sleep(time.Millisecond)
			}
			after, elapsed := counts(), time.Since(startedAt)
			stop()
			workers.Wait()
			for i := range after {
				after[i] -= before[i]
			}
			t.Logf("in %v without Redis: %d reads, %d queries, %d writes; %d errors, %d stale rows, at most %d loads at once",
				elapsed, after[0], after[1], after[2], failed.Load(), stale.Load(), maxCount)
			require.Zero(t, failed.Load()+stale.Load())
			require.LessOrEqual(t, maxCount, pool/2)
			require.GreaterOrEqual(t, slices.Min(after), int64(2))
			if interval == 0 && *isFullSize {
				require.GreaterOrEqual(t, after[0], 10*after[1])
			}
		})
	}
}
