package acceptance

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestReadsTryMemoryThenRedisThenTheDatabase(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		f.startInstance(t).requireQueryCount(t, 1, readFirst[item](1))
		inst := f.startInstance(t)
		inst.requireQueryCount(t, 0, readFirst[item](1), readFirst[item](1), readFirst[item](1))
		stats := inst.getTableStats(t)
		require.Equal(t, []uint64{1, 2, 0}, []uint64{stats.RedisHits, stats.MemoryHits, stats.Misses})
	})
}

func TestWriteIsImmediatelyVisibleOnABusyInstance(t *testing.T) {
	// Several rows are written concurrently, since a write mostly waits.
	const rows = 10
	runSeriallyOnDatabases(t, func(t *testing.T, f *fixture) {
		rounds := int64(500)
		if testenv.IsCI() && f.isOneOf(onlyPostgres) {
			rounds = 10_000
		}
		createItems(t, f, rows+1)
		writer, reader := f.startInstanceWith(t, instanceOptions{gorm: gorm.Config{SkipDefaultTransaction: true}}), f.startInstance(t)
		writer.limitPool(t, selectByDialect(f, 1, rows, rows))
		reader.requireCached(t, readAll[item](makeIDRange(1, rows+1)))

		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		busy := runAsync(t, func() error {
			for id := 0; ctx.Err() == nil; id++ {
				if err := reader.First(&item{}, id%(rows+1)+1).Error; err != nil {
					return err
				}
				time.Sleep(50 * time.Microsecond) // leaves the servers a core
			}
			return nil
		})
		var writers errgroup.Group
		for _, id := range makeIDRange(1, rows) {
			writers.Go(func() error {
				for stock := range rounds / rows {
					if err := setStock(writer.DB, id, stock); err != nil {
						return err
					}
					var it item
					if err := reader.First(&it, id).Error; err != nil {
						return err
					}
					if it.Stock != stock {
						return fmt.Errorf("item %d: read %d after writing %d", id, it.Stock, stock)
					}
				}
				return nil
			})
		}
		require.NoError(t, writers.Wait())
		stop()
		require.NoError(t, busy())
		require.Greater(t, reader.getTableStats(t).MemoryHits, uint64(rows+1))
	})
}

func TestProcessThatNeverReadsStillInvalidates(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		older := f.startInstance(t)
		testenv.Execute(t, older.DB, "UPDATE items SET stock = 1 WHERE id = 1")
		reader := f.startInstance(t)
		reader.requireCached(t, readAll[item](makeIDRange(1, 2)))

		// This instance writes immediately after Use returns.
		newer, counter := f.Open(t)
		require.NoError(t, newer.Use(f.newCache(t, gormcache.Config{})))
		for i, writer := range []*gorm.DB{newer, older.DB} {
			requireNoError(t, writer.Table("items").Where("id = ?", 1).Update("stock", 50+i))
			reader.requireQueryCount(t, 1, readFirst[item](1))
			reader.requireQueryCount(t, 0, readFirst[item](2))
		}
		require.Zero(t, counter.Queries())
	})
}

func TestEntriesOutliveTheInstanceThatLoadedThem(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		closed := startWarmReader(t, f)
		require.NoError(t, closed.cache.Close())
		require.NoError(t, addStock(f.startInstance(t).DB, 1))
		require.Equal(t, []int64{1}, f.startInstance(t).listReloadedIDs(t, makeIDRange(1, 4)))
	})
}

func TestDatabasesOnOneRedisAreIsolated(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		other := newFixture(t, testenv.NewDatabase(t, f.Kind), f.redis)
		createTable(t, f, item{Name: "here"})
		createTable(t, other, item{Name: "there"}, item{Name: "only there"})
		local, remote := f.startInstance(t), other.startInstance(t)
		local.requireQueryCount(t, 1, readFirst[item](1), readFirst[item](2))
		remote.requireQueryCount(t, 1, readFirst[item](1), readFirst[item](2))
		require.NoError(t, addStock(local.DB, 1))
		remote.requireQueryCount(t, 0, readFirst[item](1))
		local.requireQueryCount(t, 1, readFirst[item](1))
	})
}

func TestSameDatabaseNameOnTwoServersIsIsolated(t *testing.T) {
	t.Parallel()
	for _, kind := range serverKinds {
		t.Run(kind, func(t *testing.T) {
			redis := testenv.NewRedis(t)
			var instances []*instance
			for _, name := range []string{"staging", "production"} {
				server, err := testenv.StartServer(kind)
				testenv.Check(t, err)
				t.Cleanup(func() { require.NoError(t, server.Close()) })
				d, err := server.CreateDatabase()
				require.NoError(t, err)
				f := newFixture(t, d, redis)
				createTable(t, f, item{Name: name})
				instances = append(instances, f.startInstance(t))
			}
			for _, inst := range append(instances, instances...) {
				inst.requireCached(t, readFirst[item](1))
			}
		})
	}
}

func TestEntriesAreSharedWithinANamespace(t *testing.T) {
	named := func(namespace string) instanceOptions {
		return instanceOptions{cache: gormcache.Config{Namespace: namespace}}
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		// The replica represents the same data under another database name.
		replica := newFixture(t, testenv.NewDatabase(t, f.Kind), f.redis)
		createItems(t, f, 1)
		createItems(t, replica, 1)
		shop, sameShop, isolated := f.startInstanceWith(t, named("shop {1}")), f.startInstanceWith(t, named("shop {1}")), replica.startInstanceWith(t, named("shop {2}"))
		shop.requireQueryCount(t, 1, readFirst[item](1))
		sameShop.requireQueryCount(t, 0, readFirst[item](1))
		isolated.requireQueryCount(t, 1, readFirst[item](1))
		f.startInstance(t).requireQueryCount(t, 1, readFirst[item](1))

		require.NoError(t, addStock(shop.DB, 1))
		sameShop.requireQueryCount(t, 1, readFirst[item](1))
		isolated.requireQueryCount(t, 0, readFirst[item](1))

		require.NoError(t, setStock(f.plain, 1, 7))
		require.NoError(t, setStock(replica.startInstanceWith(t, named("shop {1}")).DB, 1, 7))
		shop.requireConsistent(t, readFirst[item](1))
	})
}

func TestSingleProcess(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 0)
		inst := f.startInstanceWith(t, instanceOptions{cache: gormcache.Config{SingleProcess: true}})
		verifyInvalidations(t, inst, inst, boundedWrites)
		inst.requireBypass(t, readFirst[redisOnlyItem](1))
		requireSingleLoad(t, readFirst[item](99), []*instance{inst})

		require.NoError(t, addStock(inst.DB, 1))
		load, waitForOverlappingRead := inst.startBlockedLoad(t, readFirst[item](1))
		require.NoError(t, addStock(inst.DB, 1))
		load.Release()
		waitForOverlappingRead()
		inst.requireCached(t, readFirst[item](1))
	})
}
