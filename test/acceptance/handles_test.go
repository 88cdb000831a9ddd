package acceptance

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// verifyWritesThroughHandle writes items 1 to 3 through db: with Update, with Exec, and in a transaction
// during which reader reads.
func verifyWritesThroughHandle(t *testing.T, db *gorm.DB, reader *instance) {
	t.Helper()
	require.NoError(t, setStock(db, 1, 7))
	reader.requireConsistent(t, readFirst[item](1))
	testenv.Execute(t, db, "UPDATE items SET stock = 8 WHERE id = 2")
	reader.requireConsistent(t, readFirst[item](2))
	require.NoError(t, db.Transaction(func(tx *gorm.DB) error {
		require.NoError(t, setStock(tx, 3, 9))
		require.EqualValues(t, 9, getStock(t, tx, 3))
		reader.requireConsistent(t, readFirst[item](3))
		return nil
	}))
	reader.requireConsistent(t, readFirst[item](3))
	require.EqualValues(t, 9, getStock(t, db, 3))
	reader.requireQueryCount(t, 0, readFirst[item](4))
}

func startWarmReader(t *testing.T, f *fixture) *instance {
	createItems(t, f, 4)
	reader := f.startInstance(t)
	reader.requireCached(t, readAll[item](makeIDRange(1, 4)))
	return reader
}

func TestPinnedConnection(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reader, writer := startWarmReader(t, f), f.startInstance(t)
		require.NoError(t, writer.Connection(func(conn *gorm.DB) error {
			conn = conn.Session(&gorm.Session{NewDB: true})
			verifyWritesThroughHandle(t, conn, reader)

			// Only this connection sees the table that hides the real one.
			testenv.Execute(t, conn, "CREATE TEMPORARY TABLE items (id bigint, name text, stock bigint)", "INSERT INTO items VALUES (4, 'temporary', 1)")
			require.EqualValues(t, 1, getStock(t, conn, 4))
			reader.requireConsistent(t, readFirst[item](4))
			return conn.Exec("DROP TABLE items").Error
		}))
	})
}

func TestTransactionWrittenAsSQLOnAPinnedConnection(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reader := startWarmReader(t, f)
		require.NoError(t, f.startInstance(t).Connection(func(conn *gorm.DB) error {
			testenv.Execute(t, conn, "BEGIN", "UPDATE items SET stock = 7 WHERE id = 1")
			reader.requireConsistent(t, readFirst[item](1))
			return conn.Exec("COMMIT").Error
		}))
		require.EqualValues(t, 7, getStock(t, reader.DB, 1))
	})
}

func TestHandleMadeBeforeUse(t *testing.T) {
	for name, config := range map[string]*gorm.Config{"default": {}, "prepared": {PrepareStmt: true}} {
		t.Run(name, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				reader := startWarmReader(t, f)
				db, counter := f.Open(t, config)
				early := db.WithContext(t.Context())
				f.attachCache(t, db, counter, gormcache.Config{})
				verifyWritesThroughHandle(t, early, reader)
			})
		})
	}
}

func TestUseOnADerivedHandleAppliesToTheRoot(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reader := startWarmReader(t, f)
		root, counter := f.Open(t)
		handle := f.attachCache(t, root.WithContext(t.Context()), counter, gormcache.Config{})
		handle.requireQueryCount(t, 0, readFirst[item](1))
		verifyWritesThroughHandle(t, root, reader)
	})
}

func TestOpenOnATransaction(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reader := startWarmReader(t, f)
		pool, err := f.plain.DB()
		require.NoError(t, err)
		tx, err := pool.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer func() { _ = tx.Rollback() }()
		db, err := f.OpenOn(tx)
		require.NoError(t, err)
		require.NoError(t, db.Use(f.newCache(t, gormcache.Config{})))

		require.NoError(t, setStock(db, 1, 7))
		require.EqualValues(t, 7, getStock(t, db, 1))
		require.EqualValues(t, 100, getStock(t, reader.DB, 1))
		require.NoError(t, tx.Commit())
		require.EqualValues(t, 7, getStock(t, reader.DB, 1))
	})
}

func TestPoolOfOneConnectionNeverDeadlocks(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		db, counter := f.Open(t)
		pool := testenv.GetPool(t, db)
		pool.SetMaxOpenConns(1)
		inst := f.attachCache(t, db, counter, gormcache.Config{})
		// In the first iteration the cache has not described the table yet.
		for range 2 {
			require.NoError(t, runAsync(t, func() error {
				return errors.Join(
					inst.Transaction(func(tx *gorm.DB) error { return errors.Join(addStock(tx, 1), tx.First(&item{}, 1).Error) }),
					inst.Connection(func(conn *gorm.DB) error { return conn.First(&item{}, 2).Error }),
					inst.Create(&item{}).Error,
					inst.Exec("UPDATE items SET stock = stock + 1").Error,
					inst.AutoMigrate(&item{}),
					inst.First(&item{}, 1).Error,
				)
			})())
			inst.requireCached(t, readFirst[item](1))
		}
	})
}

func TestWrappedPoolBehavesLikeUnwrappedPool(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		runInPoolModes(t, f, func(t *testing.T, inst *instance) {
			pool, err := inst.DB.DB()
			require.NoError(t, err)
			require.NoError(t, pool.Ping())
			require.NoError(t, inst.AutoMigrate(&item{}))
			inst.requireCached(t, readFirst[item](1))

			tx := beginTransaction(t, inst.DB)
			ofTx, err := tx.DB()
			require.NoError(t, err)
			require.Same(t, pool, ofTx)
			require.ErrorIs(t, tx.Begin().Error, gorm.ErrInvalidTransaction)
			requireNoError(t, tx.Commit())
			require.Error(t, tx.Session(&gorm.Session{}).Commit().Error)
			require.ErrorIs(t, inst.Session(&gorm.Session{}).Commit().Error, gorm.ErrInvalidTransaction)
		})
	})
}
