package acceptance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func createTenantTables(t *testing.T, f *fixture, tableCount int) (reads []read) {
	for i := range tableCount {
		table := fmt.Sprint("items_", i)
		testenv.Execute(t, f.plain, "CREATE TABLE "+table+" (id bigint PRIMARY KEY, name text, stock bigint)", fmt.Sprintf("INSERT INTO %s VALUES (1, 'a', %d)", table, i))
		reads = append(reads, readFirst[item](1).withScope(func(db *gorm.DB) *gorm.DB { return db.Table(table) }))
	}
	return reads
}

// blockCatalog holds every catalog query until release is called.
func blockCatalog(t *testing.T, inst *instance) (blockedCount *atomic.Int32, release func()) {
	blockedCount, released := new(atomic.Int32), make(chan struct{})
	remove := inst.counter.Before(func(ctx context.Context, s testenv.Statement) error {
		if s.IsCatalog() {
			blockedCount.Add(1)
			select {
			case <-released:
			case <-ctx.Done():
			}
		}
		return nil
	})
	release = sync.OnceFunc(func() { remove(); close(released) })
	t.Cleanup(release)
	return blockedCount, release
}

func waitUntilCached(t *testing.T, inst *instance, reads ...read) {
	t.Helper()
	for i, r := range reads {
		for deadline := time.Now().Add(testenv.WaitTimeout); inst.requireSameResult(t, r) > 0; time.Sleep(5 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "read %d is not cached", i)
		}
	}
}

func TestReadsDoNotWaitForOtherTablesDescriptions(t *testing.T) {
	const poolSize, descriptionLimit, tableCount = 8, 2, 12
	for name, invalidate := range map[string]func(t *testing.T, f *fixture, writer *instance){
		"ALTER": func(t *testing.T, _ *fixture, writer *instance) {
			testenv.Execute(t, writer.DB, "ALTER TABLE items_0 ADD COLUMN extra integer")
		},
		"FLUSHALL": func(t *testing.T, f *fixture, _ *instance) {
			require.NoError(t, f.redis.Client(t).FlushAll(t.Context()).Err())
		},
	} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				f.redis = testenv.NewRealRedis(t)
				f = withoutStatementCache(t, f)
				reads := createTenantTables(t, f, tableCount)
				writer, reader := f.startInstance(t), f.startInstance(t)
				reader.limitPool(t, poolSize)
				reader.requireCached(t, reads[:tableCount-1]...) // the last table is first read below
				epoch := reader.cache.Stats().Redis.Epoch
				invalidate(t, f, writer)
				require.Eventually(t, func() bool { return name == "ALTER" || reader.cache.Stats().Redis.Epoch != epoch }, testenv.WaitTimeout, time.Millisecond)
				f.waitForSync(t)

				blockedCount, release := blockCatalog(t, reader)
				var blockedReads sync.WaitGroup
				for _, r := range reads[:descriptionLimit] {
					blockedReads.Go(func() { r(reader.DB) })
				}
				require.Eventually(t, func() bool { return blockedCount.Load() == descriptionLimit }, testenv.WaitTimeout, time.Millisecond)
				reader.requireConsistent(t, reads[descriptionLimit:]...)
				require.NoError(t, setStock(writer.Table("items_5"), 1, 99))
				reader.requireConsistent(t, reads[5])
				// On MySQL one more reads the stored routines.
				require.EqualValues(t, descriptionLimit+selectByDialect(f, 0, 0, 1), blockedCount.Load(), "connections taken by the catalog")

				release()
				blockedReads.Wait()
				waitUntilCached(t, reader, reads...)
			})
		})
	}
}

// startWithBlockedCatalog returns an instance that has to describe items again, and cannot start to.
func startWithBlockedCatalog(t *testing.T, f *fixture, config gormcache.Config, migration string, warm ...read) *instance {
	blocker := createTenantTables(t, f, 1)[0]
	writer, reader := f.startInstance(t), f.startInstanceWith(t, instanceOptions{cache: config})
	reader.limitPool(t, 2)
	reader.requireCached(t, warm...)
	testenv.Execute(t, writer.DB, migration)
	blockedCount, release := blockCatalog(t, reader)
	wait := runAsync(t, func() readResult { return blocker(reader.DB) })
	t.Cleanup(func() { release(); wait() })
	require.Eventually(t, func() bool { return blockedCount.Load() == 1 }, testenv.WaitTimeout, time.Millisecond)
	return reader
}

func TestReadsAreCoalescedWhileTheirTableAwaitsItsDescription(t *testing.T) {
	const readerCount = 32
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		f = withoutStatementCache(t, f)
		createItems(t, f, 1)
		reader := startWithBlockedCatalog(t, f, gormcache.Config{}, "ALTER TABLE items ADD COLUMN extra integer", readFirst[item](1))
		reader.counter.Reset()
		hold := reader.counter.HoldBefore(t, testenv.Statement.IsQuery)
		var startedCount atomic.Int32
		require.NoError(t, reader.Callback().Query().Before("gorm:query").Register("count", func(*gorm.DB) { startedCount.Add(1) }))
		var waits []func() readResult
		for range readerCount {
			waits = append(waits, runAsync(t, func() readResult { return readFirst[item](1)(reader.DB) }))
		}
		hold.Wait()
		require.Eventually(t, func() bool { return startedCount.Load() == readerCount }, testenv.WaitTimeout, time.Millisecond)
		require.Equal(t, 1, reader.cache.Stats().LoadsRunning, "the query counts against the limiter")
		require.Equal(t, 1, reader.counter.Queries(), "the other reads have joined it")
		hold.Release()
		for _, wait := range waits {
			require.Equal(t, readFirst[item](1)(f.plain), wait())
		}
		require.Empty(t, reader.getTableStats(t).Bypasses)
	})
}

func TestOutdatedDescriptionEvaluatesNoCondition(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		f = withoutStatementCache(t, f)
		createItems(t, f, 1)
		testenv.Execute(t, f.plain, "CREATE EXTENSION citext")
		byName := readFirst[item]("id = ? AND name = ?", 1, "ITEM 1")
		reader := startWithBlockedCatalog(t, f, gormcache.Config{}, "ALTER TABLE items ALTER COLUMN name TYPE citext", byName)
		require.EqualValues(t, 1, byName(f.plain).RowsAffected)
		reader.requireConsistent(t, byName)
	}, onlyPostgres...)
}

func TestReadsAreLimitedWhileTheFirstDescriptionIsDelayed(t *testing.T) {
	const maxBypasses = 4
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		blockers := createTenantTables(t, f, 2)
		createItems(t, f, 1)
		reader := f.startInstance(t)
		reader.limitPool(t, 8)
		blockedCount, releaseCatalog := blockCatalog(t, reader)
		var blockedReads sync.WaitGroup
		for _, r := range blockers {
			blockedReads.Go(func() { r(reader.DB) })
		}
		require.Eventually(t, func() bool { return blockedCount.Load() == 2 }, testenv.WaitTimeout, time.Millisecond)

		var startedCount atomic.Int32
		queriesReleased := make(chan struct{})
		reader.counter.Before(func(_ context.Context, statement testenv.Statement) error {
			if statement.IsQuery() && !strings.Contains(string(statement), "items_") && startedCount.Add(1) <= maxBypasses {
				<-queriesReleased
			}
			return nil
		})
		wait := startConcurrentReads(t, 50, readFirst[item](1), reader)
		require.Eventually(t, func() bool { return startedCount.Load() >= maxBypasses }, testenv.WaitTimeout, time.Millisecond)
		releaseCatalog()
		blockedReads.Wait()
		// The other reads are served by one load, without waiting for the held queries.
		assert.Eventually(t, func() bool {
			stats := reader.cache.Stats().Tables[0]
			return stats.MemoryHits+stats.Misses == uint64(len(blockers)+50-maxBypasses)
		}, testenv.WaitTimeout, time.Millisecond)
		close(queriesReleased)
		requireAllEqual(t, readFirst[item](1)(f.plain), wait())
		require.EqualValues(t, maxBypasses+1, startedCount.Load())
	}, onlyPostgres...)
}

func TestLockedTableDelaysNoOtherTable(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reads := createTenantTables(t, f, 3)
		createItems(t, f, 1)
		reader := f.startInstance(t)
		require.NoError(t, f.plain.Connection(func(conn *gorm.DB) error {
			conn = conn.Session(&gorm.Session{NewDB: true})
			testenv.Execute(t, conn, selectByDialect(f, nil, []string{"BEGIN", "LOCK TABLE items"}, []string{"LOCK TABLES items WRITE"})...)
			wait := runAsync(t, func() readResult { return readFirst[item](1)(reader.DB) })
			require.Eventually(t, func() bool { return reader.counter.CatalogQueries() > 0 }, testenv.WaitTimeout, time.Millisecond)
			waitUntilCached(t, reader, reads...)
			testenv.Execute(t, conn, selectByDialect(f, "", "COMMIT", "UNLOCK TABLES"))
			require.EqualValues(t, 1, wait().RowsAffected)
			return nil
		}))
	}, serverKinds...)
}

func TestFirstReadSeesDefinitionsNewerThanTheSnapshot(t *testing.T) {
	for _, author := range []string{"another instance", "another program"} {
		t.Run(author, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				createSales(t, f)
				writer, reader := f.startInstance(t), f.startInstance(t)
				migrator := writer.DB
				if author == "another program" {
					migrator = f.plain
				}
				reader.requireCached(t, readFirst[brand](1))

				testenv.Execute(t, migrator, "CREATE TABLE parts (id bigint PRIMARY KEY, name text, stock bigint, FOREIGN KEY (stock) REFERENCES brands (id) ON DELETE CASCADE)",
					"INSERT INTO parts VALUES (1, 'lid', 1)")
				part := readFirst[item](1).withScope(func(db *gorm.DB) *gorm.DB { return db.Table("parts") })
				verifyAfterEachWrite(t, writer, []writeStep{newSQLStep("DELETE FROM brands")}, reader.requireCached, part)

				tenantItem := createTenantTables(t, f, 1)[0]
				createTrigger(t, f, migrator, "sell", "AFTER INSERT ON sales", "UPDATE items_0 SET stock = stock - 1")
				verifyAfterEachWrite(t, writer, []writeStep{newSQLStep("INSERT INTO sales VALUES (1)")}, reader.requireCached, tenantItem)
			})
		})
	}
}

// The table is not registered when ALTER TABLE runs, so no invalidation is published.
func TestMigrationBetweenDescriptionAndRegistration(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		createTable(t, f, brand{ID: 100})
		writer, reader := f.startInstance(t), f.startInstance(t)
		hold := reader.counter.HoldAfter(t, func(statement testenv.Statement) bool {
			return statement.IsCatalog() && strings.Contains(string(statement), selectByDialect(f, "", "confdeltype", "REFERENTIAL_CONSTRAINTS"))
		})
		wait := runAsync(t, func() readResult { return readFirst[item](1)(reader.DB) })
		hold.Wait()
		testenv.Execute(t, writer.DB, "ALTER TABLE items ADD FOREIGN KEY (stock) REFERENCES brands (id) ON DELETE CASCADE")
		hold.Release()
		wait()
		verifyAfterEachWrite(t, writer, []writeStep{newSQLStep("DELETE FROM brands")}, reader.requireCached, readFirst[item](1))
	}, serverKinds...)
}

func TestTableThatIsAlwaysRefusedCostsOneQueryPerRead(t *testing.T) {
	const iterationCount = 200
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		reader := f.startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		// The catalog shows nothing wrong, yet the cache's own SELECT * is refused.
		var failedLoadCount atomic.Int32
		remove := reader.counter.Before(func(_ context.Context, statement testenv.Statement) error {
			if statement.IsQuery() && !strings.Contains(string(statement), "ORDER BY") {
				failedLoadCount.Add(1)
				return errColumnDenied
			}
			return nil
		})
		reader.counter.Reset()
		for id := range iterationCount {
			require.ErrorIs(t, reader.First(&item{}, id+2).Error, gorm.ErrRecordNotFound)
		}
		require.Less(t, int(failedLoadCount.Load()), iterationCount/10)
		require.Less(t, reader.counter.CatalogQueries(), 2*iterationCount)
		remove()
		waitUntilCached(t, reader, readFirst[item](2))
	})
}

var errColumnDenied = errors.New("Error 1143 (42000): SELECT command denied for column 'stock'") //nolint:staticcheck // the server's text

func TestRevokedColumnPrivilege(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 50)
		user := f.plain.Migrator().CurrentDatabase() + "_clerk"
		testenv.Execute(t, f.plain, "CREATE USER "+user, "GRANT SELECT (id, name, stock) ON items TO "+user)
		reader := f.withDSNOption(t, "user="+user).startInstance(t)
		readName := func(id int64) read {
			return newRead(func(db *gorm.DB, dest *item) *gorm.DB { return db.Select("id", "name").First(dest, id) })
		}
		reader.requireCached(t, readName(1))
		testenv.Execute(t, f.plain, "REVOKE SELECT (stock) ON items FROM "+user)
		reader.requireConsistent(t, readName(2))
		for _, id := range makeIDRange(3, 50) {
			require.Equal(t, 1, reader.requireSameResult(t, readName(id)))
			require.Zero(t, reader.counter.CatalogQueries())
		}
	}, onlyPostgres...)
}
