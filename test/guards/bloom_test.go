package guards_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// requireFiltering requires the Bloom filter to reject at least 990 of 1,000 missing ids.
func (inst *instance) requireFiltering() {
	inst.t.Helper()
	before := inst.getTableStats().BloomRejections
	require.Zero(inst.t, inst.readRange(900_000_000, 1000))
	require.GreaterOrEqual(inst.t, inst.getTableStats().BloomRejections-before, uint64(990))
}

// requireAllFound requires every instance to find every item with an id greater than after.
func (f *fixture) requireAllFound(after int64) {
	f.t.Helper()
	var rows []item
	require.NoError(f.t, f.plain.Order("id").Find(&rows, "id > ?", after).Error)
	require.NotEmpty(f.t, rows)
	var ids []int64
	for _, r := range rows {
		ids = append(ids, r.ID)
	}
	for _, inst := range f.instances {
		var found []item
		inst.requireNoError(inst.Find(&found, ids))
		require.ElementsMatch(f.t, rows, found)
	}
}

type insertFunc func(db *gorm.DB, id int64) error

func newRawInsert(text string) insertFunc {
	return func(db *gorm.DB, id int64) error {
		return db.Exec(strings.ReplaceAll(text, "#", fmt.Sprint(id))).Error
	}
}

func withoutDefaultTransaction(db *gorm.DB) *gorm.DB {
	return db.Session(&gorm.Session{SkipDefaultTransaction: true})
}

// generatedKeyInserts are the inserts with a database-generated key that must not invalidate a filter.
var generatedKeyInserts = map[string]insertFunc{
	"Create":         func(db *gorm.DB, _ int64) error { return db.Create(&item{Price: 1}).Error },
	"batch":          func(db *gorm.DB, _ int64) error { return db.Create([]item{{Price: 1}, {Price: 2}}).Error },
	"no transaction": func(db *gorm.DB, _ int64) error { return withoutDefaultTransaction(db).Create(&item{Price: 1}).Error },
	"Exec":           func(db *gorm.DB, _ int64) error { return db.Exec("INSERT INTO items (price) VALUES (?)", 1).Error },
	"Save":           func(db *gorm.DB, _ int64) error { return db.Save(&item{Price: 1}).Error },
	"Transaction": func(db *gorm.DB, _ int64) error {
		return db.Transaction(func(tx *gorm.DB) error { return tx.Create(&item{Price: 1}).Error })
	},
	"prepared": func(db *gorm.DB, _ int64) error {
		return db.Session(&gorm.Session{PrepareStmt: true}).Create(&item{Price: 1}).Error
	},
}

var otherInserts = map[string]insertFunc{
	"given key":  func(db *gorm.DB, id int64) error { return db.Create(&item{id, 1}).Error },
	"Save a key": func(db *gorm.DB, id int64) error { return db.Save(&item{id, 1}).Error },
	"map":        func(db *gorm.DB, _ int64) error { return db.Table("items").Create(map[string]any{"price": 1}).Error },
	"upsert": func(db *gorm.DB, id int64) error {
		return db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&item{id, 1}).Error
	},
	"FirstOrCreate": func(db *gorm.DB, id int64) error { return db.FirstOrCreate(&item{}, item{ID: id}).Error },
	"literal":       newRawInsert("INSERT INTO items VALUES (#, 1)"),
	"expression":    newRawInsert("INSERT INTO items VALUES (# + 1, 1)"),
	"two rows":      newRawInsert("INSERT INTO items (price) VALUES (1), (2)"),
	"SELECT":        newRawInsert("INSERT INTO items SELECT #, 1"),
	"changed key": func(db *gorm.DB, id int64) error {
		return errors.Join(db.Create(&item{id, 1}).Error, db.Model(&item{ID: id}).Update("id", id+1).Error)
	},
	"pinned": func(db *gorm.DB, id int64) error {
		return db.Connection(func(conn *gorm.DB) error { return newRawInsert("INSERT INTO items (price) VALUES (1)")(conn, id) })
	},
}

func forEachInsert(visit func(name string, run insertFunc)) {
	for _, inserts := range []map[string]insertFunc{generatedKeyInserts, otherInserts} {
		for name, run := range inserts {
			visit(name, run)
		}
	}
}

func TestBloomNeverRejectsAnInsertedKey(t *testing.T) {
	t.Parallel()
	runOnDatabases(t, 10, func(t *testing.T, f *fixture) {
		writer := f.startInstance("") // caches nothing itself
		id := int64(1000)
		forEachInsert(func(name string, run insertFunc) { id += 100; require.NoError(t, run(writer.DB, id), name) })
		reader := f.startInstance("bloom")
		f.requireAllFound(0)
		forEachInsert(func(name string, run insertFunc) {
			for _, inst := range f.instances {
				f.waitForSync()
				reader.requireFiltering()
				id += 100
				require.NoError(t, run(inst.DB, id), name)
				f.requireAllFound(0)
			}
		})
	})
}

func TestBloomIncludesInsertsDuringItsScan(t *testing.T) {
	t.Parallel()
	runOnDatabases(t, 10, func(t *testing.T, f *fixture) {
		writer, reader := f.startInstance(""), f.startInstance("bloom")
		id := int64(1000)
		forEachInsert(func(name string, run insertFunc) {
			scan := reader.counter.HoldAfter(t, isScanPage)
			require.NoError(t, writer.cache.Invalidate(t.Context(), "items"))
			ready := make(chan error, 1)
			go func() { ready <- reader.cache.Ready(t.Context()) }()
			scan.Wait()
			id += 100
			require.NoError(t, run(writer.DB, id), name)
			scan.Release()
			require.NoError(t, <-ready)
			reader.requireFiltering()
			var ids []int64
			require.NoError(t, f.plain.Model(&item{}).Pluck("id", &ids).Error)
			require.EqualValues(t, len(ids), reader.Find(&[]item{}, ids).RowsAffected, name)
		})
	})
}

func TestBloomIncludesInsertsOfAnOlderTransaction(t *testing.T) {
	t.Parallel()
	runOnDatabases(t, 10, func(t *testing.T, f *fixture) {
		writer := f.startInstance("")
		tx := writer.Begin()
		writer.requireNoError(tx.Create(&item{Price: 1}))
		writer.requireNoError(tx.Create(&item{500, 1}))
		reader := f.startInstance("bloom")
		reader.requirePrice(11, notFound)
		reader.requirePrice(500, notFound)
		writer.requireNoError(tx.Commit())
		f.requireAllFound(10)
	})
}

func TestBloomIncludesACommitFencedBeforeItsScan(t *testing.T) {
	t.Parallel()
	f := newRedisFixture(t, testenv.Postgres, 10)
	inst := f.startInstance("bloom;ttl:250ms")
	commit := inst.counter.HoldBefore(t, testenv.Statement.IsCommit)
	done := make(chan error, 1)
	go func() { done <- inst.Create(&item{500, 1}).Error }()
	commit.Wait()
	before := f.countScans()
	testenv.WaitUntil(t, "a new filter", func() bool { return f.countScans() >= before+2 })
	next := inst.counter.HoldBefore(t, isScanPage)
	next.Wait()
	commit.Release()
	require.NoError(t, <-done)
	inst.requirePrice(500, 1)
}

func TestGeneratedKeyInsertsKeepTheFilterEnabled(t *testing.T) {
	t.Parallel()
	runOnDatabases(t, 10, func(t *testing.T, f *fixture) {
		first, second := f.startInstance("bloom"), f.startInstance("bloom")
		for name, run := range generatedKeyInserts {
			if name == "batch" && testenv.IsMySQL(f.plain) {
				continue // it tells only the first key, and promises no consecutive ones
			}
			for _, inst := range f.instances {
				t.Log(name)
				require.NoError(t, run(inst.DB, 0))
				first.requireFiltering()
				second.requireFiltering()
			}
		}
		f.requireAllFound(10)
		require.EqualValues(t, 1, f.countScans())
	})
}

type pair struct {
	Shop int64  `gorm:"primaryKey" cache:"bloom"`
	Code string `gorm:"primaryKey"`
}

type label struct {
	Code string `gorm:"primaryKey" cache:"bloom"`
}

func (f *fixture) startLabels(kind string, rows string) (*instance, error) {
	f.execExternally("CREATE TABLE labels (code "+kind+" PRIMARY KEY)", "INSERT INTO labels "+rows)
	inst := f.openInstance()
	if err := f.attachCache(inst, "", gormcache.Config{Models: []any{&label{}}}); err != nil {
		return inst, err
	}
	return inst, testenv.WaitForReady(f.t, inst.cache)
}

// requireSameLabels compares reads of labels with those made without the plugin.
func (f *fixture) requireSameLabels(inst *instance, codes ...string) {
	f.t.Helper()
	for _, code := range codes {
		var expected, actual label
		require.Equal(f.t, f.plain.Take(&expected, "code = ?", code).Error, inst.Take(&actual, "code = ?", code).Error, "%q", code)
		require.Equal(f.t, expected, actual)
	}
}

func TestBloomPagesThroughCompositeKeys(t *testing.T) {
	t.Parallel()
	runOnDatabases(t, 1, func(t *testing.T, f *fixture) {
		const rows = 10_500
		f.execExternally("CREATE TABLE pairs (shop bigint, code varchar(20), PRIMARY KEY (shop, code))",
			"INSERT INTO pairs SELECT n % 3, n FROM "+f.buildSeriesSQL(rows))
		inst := f.startInstanceWith("", gormcache.Config{Models: []any{&pair{}}})
		inst.requireNoError(inst.Create(&pair{7, "a,b %"}))
		var last []pair // around the first page's end
		require.NoError(t, f.plain.Order("shop DESC, code DESC").Offset(490).Limit(20).Find(&last).Error)
		for _, p := range append(last, pair{7, "a,b %"}) {
			inst.requireNoError(inst.Take(&pair{}, "shop = ? AND code = ?", p.Shop, p.Code))
		}
		for n := range 30 {
			require.ErrorIs(t, inst.Take(&pair{}, "shop = ? AND code = ?", 5, fmt.Sprint(n)).Error, gorm.ErrRecordNotFound)
		}
		require.Greater(t, inst.getTableStats().BloomRejections, uint64(27))
	})
}

func TestBloomMatchesEquivalentKeys(t *testing.T) {
	t.Parallel()
	const old, fresh = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "B0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A12"
	for kind, columns := range map[string][]string{
		testenv.SQLite:   {"text", "text COLLATE NOCASE", "text COLLATE RTRIM"},
		testenv.Postgres: {"text", "char(40)", "uuid"},
		testenv.MariaDB:  {"varchar(40)", "varchar(40) COLLATE utf8mb4_bin", "char(40)", "uuid"},
	} {
		for _, column := range columns {
			t.Run(kind+" "+column, func(t *testing.T) {
				f := newRedisFixture(t, kind, 1)
				rows, codes := "VALUES ('"+old+"')", []string{old, strings.ToLower(old), strings.ReplaceAll(old, "-", ""), fresh, strings.ToLower(fresh)}
				if column != "uuid" {
					rows, codes = rows+", ('Padded  '), ('商品')", append(codes, "Padded", "padded", "Padded  ", "商品")
				}
				if column == "uuid" && kind == testenv.MariaDB && f.plain.Exec("SELECT CAST(NULL AS uuid)").Error != nil {
					t.Skip("this server has no UUID type")
				}
				inst, err := f.startLabels(column, rows)
				require.NoError(t, err)
				f.requireSameLabels(inst, codes...)
				require.NotZero(t, inst.getTableStats().BloomRejections)
				inst.requireNoError(inst.Create(&label{fresh}))
				f.requireSameLabels(inst, codes...)
			})
		}
	}
}

func TestBloomRejectsKeyTypesWithoutCanonicalForm(t *testing.T) {
	t.Parallel()
	_, err := newRedisFixture(t, testenv.Postgres, 1).startLabels("numeric", "VALUES (1.0)")
	require.ErrorContains(t, err, "table labels: bloom needs")

	f := newRedisFixture(t, testenv.MariaDB, 1)
	inst, err := f.startLabels("varchar(40) COLLATE utf8mb4_general_ci", "VALUES ('café')")
	require.ErrorContains(t, err, "bloom cannot be used on table labels")
	f.requireSameLabels(inst, "cafe", "café", "tea")
}

func TestBloomIsResizedWhenFull(t *testing.T) {
	runWithFakeClock(t, 10, func(t *testing.T, f *fixture) {
		inst := f.startInstance("bloom")
		rows := make([]item, 1000)
		for batch := range 25 {
			for i := range rows {
				rows[i].ID = int64(11 + 1000*batch + i)
			}
			inst.requireNoError(inst.Create(rows))
			advanceClock(time.Second)
		}
		require.EqualValues(t, 3, f.countScans())
		inst.requireFiltering()
		require.Equal(t, 1000, inst.readRange(24_011, 1000))
	})
}

func TestBloomIsRebuiltEachTTLAndExpiresOnScanFailure(t *testing.T) {
	runWithFakeClock(t, 10, func(t *testing.T, f *fixture) {
		inst := f.startInstance("bloom;ttl:10s")
		f.execExternally("INSERT INTO items VALUES (50, 1)")
		inst.requirePrice(50, notFound)
		advanceClock(35 * time.Second)
		require.EqualValues(t, 4, f.countScans())
		inst.requirePrice(50, 1)

		inst.counter.Before(func(_ context.Context, statement testenv.Statement) error {
			if isScan(statement) {
				return errors.New("no scans")
			}
			return nil
		})
		f.execExternally("INSERT INTO items VALUES (60, 1)")
		advanceClock(21 * time.Second)
		inst.requirePrice(60, 1)
		require.Equal(t, 1, strings.Count(inst.log.String(), "could not be built"))
	})
}

func TestInstancesShareOneScan(t *testing.T) {
	t.Parallel()
	f := newRedisFixture(t, testenv.SQLite, 1000)
	scanReleased := make(chan struct{})
	for range selectSize(8, 50) {
		inst := f.openInstance()
		inst.counter.Before(func(ctx context.Context, statement testenv.Statement) error {
			if isScanPage(statement) {
				select {
				case <-scanReleased:
				case <-ctx.Done():
				}
			}
			return nil
		})
		require.NoError(t, f.attachCache(inst, "bloom", gormcache.Config{}))
	}
	close(scanReleased)
	f.waitForSync()
	require.EqualValues(t, 1, f.countScans())

	first := f.instances[0]
	first.requireNoError(first.Create(&item{5000, 1}))
	f.startInstance("bloom") // the copy in Redis lacks that key
	require.EqualValues(t, 1, f.countScans(), "after a late joiner")
	f.requireAllFound(995)
	for _, inst := range f.instances {
		inst.requireFiltering()
	}
}

func TestBloomIncludesInsertsDuringAnOutage(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.NewDatabase(t, testenv.SQLite), testenv.NewRealRedis(t), 10)
	writer, reader := f.startInstance("bloom"), f.startInstance("bloom")
	require.NoError(t, f.redis.Suspend())
	writer.requireNoError(writer.Create(&item{Price: 1}))
	f.requireAllFound(10)
	require.NoError(t, f.redis.Resume())
	f.waitForSync()
	f.requireAllFound(10)
	reader.requireFiltering()
}
