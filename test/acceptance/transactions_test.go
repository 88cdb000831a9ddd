package acceptance

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/test/testenv"
)

var errInjected = errors.New("refused")

// runInPoolModes runs test with a default, a PrepareStmt and a prepared-session writer.
func runInPoolModes(t *testing.T, f *fixture, test func(t *testing.T, writer *instance)) {
	t.Run("default", func(t *testing.T) { test(t, f.startInstance(t)) })
	t.Run("prepared", func(t *testing.T) {
		test(t, f.startInstanceWith(t, instanceOptions{gorm: gorm.Config{PrepareStmt: true}}))
	})
	t.Run("prepared session", func(t *testing.T) {
		writer := f.startInstance(t)
		writer.DB = writer.Session(&gorm.Session{PrepareStmt: true})
		test(t, writer)
	})
}

func beginTransaction(t *testing.T, db *gorm.DB) *gorm.DB {
	t.Helper()
	tx := db.Begin()
	requireNoError(t, tx)
	t.Cleanup(func() { tx.Session(&gorm.Session{}).Rollback() })
	return tx
}

func addStock(db *gorm.DB, id int64) error {
	return db.Model(&item{ID: id}).Update("stock", gorm.Expr("stock + 1")).Error
}

func TestLockingReadsNeverOversell(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		if f.isOneOf(onlySQLite) {
			f = f.withDSNOption(t, "_txlock=immediate") // it has no FOR UPDATE
		}
		inst := f.startInstance(t)
		inst.limitPool(t, 4)
		inst.requireCached(t, readFirst[item](1))
		var sold atomic.Int64
		var buyers errgroup.Group
		for range 200 {
			buyers.Go(func() error {
				return inst.Transaction(func(tx *gorm.DB) error {
					var it item
					if err := tx.Clauses(clause.Locking{Strength: "UPDATE"}).First(&it, 1).Error; err != nil || it.Stock == 0 {
						return err
					}
					sold.Add(1)
					return setStock(tx, 1, it.Stock-1)
				})
			})
		}
		require.NoError(t, buyers.Wait())
		require.EqualValues(t, 100, sold.Load())
		require.Zero(t, getStock(t, inst.DB, 1))
	})
}

func TestRolledBackValueIsNeverVisible(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		reader := f.startInstance(t)
		runInPoolModes(t, f, func(t *testing.T, writer *instance) {
			reads := []read{readFirst[item](1), readFirst[item](2)}
			tx := beginTransaction(t, writer.DB)
			require.NoError(t, setStock(tx, 1, 7))
			requireNoError(t, tx.Create(&item{ID: 2, Stock: 8}))
			require.EqualValues(t, 7, getStock(t, tx, 1))
			require.EqualValues(t, 8, getStock(t, tx, 2))
			writer.requireConsistent(t, reads...)
			reader.requireConsistent(t, reads...)
			requireNoError(t, tx.Rollback())
			writer.requireCached(t, reads...)
			reader.requireCached(t, reads...)
		})
	})
}

func TestReadBetweenUpdateAndCommit(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		reader, one := f.startInstance(t), readFirst[item](1)
		runInPoolModes(t, f, func(t *testing.T, writer *instance) {
			for _, write := range []func() error{
				func() error { return addStock(writer.DB, 1) },
				func() error { return writer.Transaction(func(tx *gorm.DB) error { return addStock(tx, 1) }) },
			} {
				reader.requireCached(t, one)
				commit := writer.counter.HoldBefore(t, testenv.Statement.IsCommit)
				wait := runAsync(t, write)
				commit.Wait()
				reader.requireConsistent(t, one)
				writer.requireConsistent(t, one)
				commit.Release()
				require.NoError(t, wait())
				reader.requireQueryCount(t, 1, one)
				writer.requireQueryCount(t, 0, one)
			}
		})
	})
}

func TestReadJustBeforeAnAutocommitWrite(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		writer, reader := f.startInstanceWith(t, instanceOptions{gorm: gorm.Config{SkipDefaultTransaction: true}}), f.startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		update := writer.counter.HoldBefore(t, func(s testenv.Statement) bool { return !s.IsCatalog() })
		wait := runAsync(t, func() error { return addStock(writer.DB, 1) })
		update.Wait()
		reader.requireConsistent(t, readFirst[item](1))
		update.Release()
		require.NoError(t, wait())
		reader.requireQueryCount(t, 1, readFirst[item](1))
	})
}

func TestCommitWithLostReply(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		writer.counter.HoldAfter(t, testenv.Statement.IsCommit).Fail(errInjected)
		require.ErrorIs(t, setStock(writer.DB, 1, 7), errInjected)
		require.EqualValues(t, 7, getStock(t, reader.DB, 1))
	})
}

func TestSavepoints(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 4)
		reader := f.startInstance(t)
		runInPoolModes(t, f, func(t *testing.T, writer *instance) {
			reader.requireCached(t, readAll[item](makeIDRange(1, 4)))
			tx := beginTransaction(t, writer.DB)
			require.NoError(t, addStock(tx, 1))
			require.ErrorIs(t, tx.Transaction(func(nested *gorm.DB) error { return errors.Join(addStock(nested, 2), errInjected) }), errInjected)
			requireNoError(t, tx.SavePoint("here"))
			require.NoError(t, addStock(tx, 2))
			requireNoError(t, tx.RollbackTo("here"))
			require.NoError(t, tx.Transaction(func(nested *gorm.DB) error { return addStock(nested, 3) }))
			reader.requireConsistent(t, readAll[item](makeIDRange(1, 4)))
			requireNoError(t, tx.Commit())
			reader.requireQueryCount(t, 0, readFirst[item](4))
			reader.requireCached(t, readAll[item](makeIDRange(1, 4)))
		})
	})
}

func TestCancelledTransactionLeavesTheRowCacheable(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		ctx, cancel := context.WithCancel(t.Context())
		tx := writer.WithContext(ctx).Begin()
		require.NoError(t, setStock(tx, 1, 7))
		cancel()
		require.Error(t, tx.Commit().Error)
		reader.requireConsistent(t, readFirst[item](1))
		reader.requireCached(t, readFirst[item](1))
		require.NoError(t, addStock(writer.DB, 1))
		require.EqualValues(t, 101, getStock(t, reader.DB, 1))
	})
}

func TestContextCancelledAfterTheCommitStillInvalidates(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		writer.counter.After(func(_ context.Context, s testenv.Statement) error {
			if s.IsCommit() {
				cancel()
			}
			return nil
		})
		require.NoError(t, addStock(writer.WithContext(ctx), 1))
		reader.requireCached(t, readFirst[item](1))
	})
}

func TestDDLCommitsEarlierWritesDespiteRollback(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		writer, reader := f.startInstance(t), f.startInstance(t)
		both := readAll[item](makeIDRange(1, 2))
		reader.requireCached(t, both)
		tx := beginTransaction(t, writer.DB)
		require.NoError(t, setStock(tx, 1, 7))
		testenv.Execute(t, tx, "CREATE TABLE more (id bigint)")
		require.EqualValues(t, 7, getStock(t, reader.DB, 1))
		reader.requireConsistent(t, both)

		// The transaction is over, so this one commits by itself.
		require.NoError(t, setStock(tx, 2, 8))
		require.EqualValues(t, 8, getStock(t, reader.DB, 2))
		requireNoError(t, tx.Rollback())
		reader.requireConsistent(t, both)
	}, onlyMariaDB...)
}

func TestCommitWrittenAsSQL(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[item](1))
		tx := beginTransaction(t, writer.DB)
		require.NoError(t, setStock(tx, 1, 7))
		testenv.Execute(t, tx, "COMMIT")
		require.EqualValues(t, 7, getStock(t, reader.DB, 1))
	})
}

func TestTransactionOpenBeforeTheTableIsFirstRead(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		tx := beginTransaction(t, f.startInstance(t).DB)
		require.NoError(t, setStock(tx, 1, 7))
		reader := f.startInstance(t)
		reader.requireConsistent(t, readFirst[item](1))
		requireNoError(t, tx.Commit())
		require.EqualValues(t, 7, getStock(t, reader.DB, 1))
	})
}

func TestTransactionReadsItsOwnSnapshot(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		inst := f.startInstance(t)
		tx := beginTransaction(t, inst.DB)
		if f.isOneOf(onlyPostgres) {
			testenv.Execute(t, tx, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
		}
		require.EqualValues(t, 100, getStock(t, tx, 1))
		require.NoError(t, setStock(inst.DB, 1, 7))
		require.EqualValues(t, 100, getStock(t, tx, 1))
		inst.requireCached(t, readFirst[item](1))
		require.EqualValues(t, 100, getStock(t, tx, 1))
	})
}

// sale sets its item's stock to 0 in a hook, inside its default transaction.
type sale struct{ ID, ItemID int64 }

func (s *sale) AfterCreate(tx *gorm.DB) error {
	var it item
	if err := errors.Join(setStock(tx, s.ItemID, 0), tx.First(&it, s.ItemID).Error); err != nil {
		return err
	}
	if it.Stock != 0 || s.ItemID == 2 {
		return errInjected
	}
	return nil
}

func TestHookWritesAndReadsInTheDefaultTransaction(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable[sale](t, f)
		inst := startWarmReader(t, f)
		requireNoError(t, inst.Create(&sale{ItemID: 1}))
		require.ErrorIs(t, inst.Create(&sale{ItemID: 2}).Error, errInjected)
		require.Equal(t, []int64{1}, inst.listReloadedIDs(t, makeIDRange(1, 4)))
	})
}
