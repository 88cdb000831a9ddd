package acceptance

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

var failureSeedCount = flag.Int("failure-seeds", 1, "number of seeds for TestCachingResumesAfterFailedCalls")

// recoveryTimeout is how soon after a failed call every table hits again.
const recoveryTimeout = 5 * time.Second

type panickingValue struct{}

func (panickingValue) Value() (driver.Value, error) { panic("Value") }
func (*panickingValue) Scan(any) error              { panic("Scan") }

// panickingExpression panics in database/sql. GORM would call a bare value before it builds the statement.
var panickingExpression = gorm.Expr("?", panickingValue{})

type panickingHookItem struct {
	ID    int64
	Stock int64
}

func (panickingHookItem) TableName() string           { return "items" }
func (*panickingHookItem) AfterUpdate(*gorm.DB) error { panic("AfterUpdate") }
func (*panickingHookItem) AfterFind(*gorm.DB) error   { panic("AfterFind") }

// requireHitsResume verifies every result until each read sends no query, and fails after timeout.
func requireHitsResume(t *testing.T, timeout time.Duration, instances []*instance, reads ...read) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for _, inst := range instances {
		for i, r := range reads {
			// The first of two reads may be the one that loads.
			for expired := false; min(inst.requireSameResult(t, r), inst.requireSameResult(t, r)) > 0; time.Sleep(20 * time.Millisecond) {
				if expired && timeout < recoveryTimeout {
					testenv.SkipIfPaused(t)
				}
				require.False(t, expired, "read %d is not cached after %v", i, timeout)
				expired = time.Now().After(deadline)
			}
		}
	}
}

func lockItem(t *testing.T, f *fixture, id int64) (unlock func()) {
	tx := beginTransaction(t, f.plain)
	requireNoError(t, tx.Exec("UPDATE items SET stock = stock WHERE id = ?", id))
	return func() { requireNoError(t, tx.Rollback()) }
}

// cancelAfterSend returns a context that is cancelled shortly after in sends a write.
func cancelAfterSend(t *testing.T, inst *instance) (_ context.Context, cleanup func()) {
	ctx, cancel := context.WithCancel(t.Context())
	remove := inst.counter.Before(func(_ context.Context, s testenv.Statement) error {
		if len(s) > 6 && s[:6] == "UPDATE" {
			time.AfterFunc(100*time.Millisecond, cancel)
		}
		return nil
	})
	return ctx, func() { remove(); cancel() }
}

type failingCall struct {
	name  string
	kinds []string
	run   func(t *testing.T, inst *instance, id int64)
}

const incrementStock = "UPDATE items SET stock = stock + 1 WHERE id = ?"

var failingCalls = []failingCall{
	{"Valuer panics in Exec", nil, func(t *testing.T, inst *instance, id int64) {
		require.Panics(t, func() { inst.Exec("UPDATE items SET name = ? WHERE id = ?", panickingValue{}, id) })
	}},
	{"Valuer panics in a default transaction", nil, func(t *testing.T, inst *instance, id int64) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel() // GORM leaves the transaction open
		require.Panics(t, func() { inst.WithContext(ctx).Model(&item{ID: id}).Update("name", panickingExpression) })
	}},
	{"Valuer panics in a query", nil, func(t *testing.T, inst *instance, id int64) {
		require.Panics(t, func() { inst.Raw("UPDATE items SET name = ? WHERE id = ?", panickingValue{}, id).Scan(&item{}) })
	}},
	{"Scanner panics in RETURNING", onlyPostgres, func(t *testing.T, inst *instance, id int64) {
		var dest struct {
			Name panickingValue `gorm:"type:text"`
		}
		require.Panics(t, func() { inst.Raw(incrementStock+" RETURNING name", id).Find(&dest) })
	}},
	{"hook panics in a transaction", nil, func(t *testing.T, inst *instance, id int64) {
		require.Panics(t, func() {
			_ = inst.Transaction(func(tx *gorm.DB) error { return tx.Model(&panickingHookItem{ID: id}).Update("stock", 1).Error })
		})
	}},
	{"hook panics in a read", nil, func(t *testing.T, inst *instance, id int64) {
		require.Panics(t, func() { inst.First(&panickingHookItem{}, id) })
	}},
	{"script fails after BEGIN", nil, func(t *testing.T, inst *instance, _ int64) {
		require.Error(t, inst.Exec("BEGIN; UPDATE items SET nope = 1; COMMIT").Error)
		if inst.fixture.Kind == testenv.SQLite {
			testenv.Execute(t, inst.DB, "ROLLBACK") // its transaction stays open
		}
	}},
	{"manual transaction fails in Connection", nil, func(t *testing.T, inst *instance, id int64) {
		require.NoError(t, inst.Connection(func(tx *gorm.DB) error {
			testenv.Execute(t, tx, "BEGIN")
			requireNoError(t, tx.Exec(incrementStock, id))
			require.Error(t, tx.Session(&gorm.Session{}).Exec("UPDATE items SET nope = 1").Error)
			return tx.Exec("ROLLBACK").Error
		}))
	}},
	{"transaction fails in Connection", nil, func(t *testing.T, inst *instance, id int64) {
		require.Error(t, inst.Connection(func(conn *gorm.DB) error {
			return conn.Transaction(func(tx *gorm.DB) error { return errors.Join(addStock(tx, id), sql.ErrNoRows) })
		}))
	}},
	{"transaction is cancelled", nil, func(t *testing.T, inst *instance, id int64) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		require.Error(t, inst.WithContext(ctx).Transaction(func(tx *gorm.DB) error { defer cancel(); return addStock(tx, id) }))
	}},
	{"Exec is cancelled in a lock wait", serverKinds, func(t *testing.T, inst *instance, id int64) {
		defer lockItem(t, inst.fixture, id)()
		ctx, cleanup := cancelAfterSend(t, inst)
		defer cleanup()
		require.Error(t, inst.WithContext(ctx).Exec("UPDATE items SET stock = stock WHERE id = ?", id).Error)
	}},
	{"prepared Exec is cancelled in a lock wait", serverKinds, func(t *testing.T, inst *instance, id int64) {
		defer lockItem(t, inst.fixture, id)()
		ctx, cleanup := cancelAfterSend(t, inst)
		defer cleanup()
		require.Error(t, inst.Session(&gorm.Session{Context: ctx, PrepareStmt: true}).Exec("UPDATE items SET stock = stock WHERE id = ?", id).Error)
	}},
	{"Exec times out waiting for a connection", serverKinds, func(t *testing.T, inst *instance, id int64) {
		inst.limitPool(t, 1)
		defer inst.limitPool(t, 0)
		tx := beginTransaction(t, inst.DB)
		defer tx.Rollback()
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		require.Error(t, inst.WithContext(ctx).Exec(incrementStock, id).Error)
	}},
	{"Rows is cancelled", onlyPostgres, func(t *testing.T, inst *instance, id int64) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		rows, err := inst.WithContext(ctx).Raw("UPDATE items SET stock = stock WHERE id = ? RETURNING id", id).Rows()
		require.NoError(t, err)
		cancel()
		_ = errors.Join(rows.Err(), rows.Close()) // either outcome is valid
	}},
	{"locking read is cancelled", serverKinds, func(t *testing.T, inst *instance, id int64) {
		defer lockItem(t, inst.fixture, id)()
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		require.Error(t, inst.WithContext(ctx).Clauses(clause.Locking{Strength: "UPDATE"}).First(&item{}, id).Error)
	}},
	{"connection is killed before COMMIT", serverKinds, func(t *testing.T, inst *instance, id int64) {
		require.Error(t, inst.Transaction(func(tx *gorm.DB) error {
			var sessionID int64
			requireNoError(t, tx.Raw(selectByDialect(inst.fixture, "", "SELECT pg_backend_pid()", "SELECT CONNECTION_ID()")).Scan(&sessionID))
			require.NoError(t, addStock(tx, id))
			return inst.fixture.plain.Exec(fmt.Sprintf(selectByDialect(inst.fixture, "", "SELECT pg_terminate_backend(%d, 10000)", "KILL %d"), sessionID)).Error
		}))
	}},
}

// TestCachingResumesAfterFailedCalls runs every failing call, in a seeded order, on two instances.
func TestCachingResumesAfterFailedCalls(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 3)
		createTable(t, f, brand{Name: "Acme"})
		instances := []*instance{f.startInstance(t), f.startInstance(t)}
		reads := []read{readAll[item](makeIDRange(1, 4)), readFirst[brand](1)}
		for seed := range uint64(*failureSeedCount) {
			random := rand.New(rand.NewPCG(seed, 0))
			requireHitsResume(t, recoveryTimeout, instances, reads...)
			for _, index := range random.Perm(len(failingCalls)) {
				call, inst, id := failingCalls[index], instances[random.IntN(2)], 1+random.Int64N(3)
				if !f.isOneOf(call.kinds) {
					continue
				}
				t.Logf("seed %d: %s", seed, call.name)
				call.run(t, inst, id)
				require.NoError(t, addStock(instances[random.IntN(2)].DB, id))
				if random.IntN(3) == 0 {
					requireHitsResume(t, recoveryTimeout, instances, reads...)
				}
			}
			requireHitsResume(t, recoveryTimeout, instances, reads...)
		}
	})
}

func TestPanicInAnAbandonedTransactionReleasesItsFence(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reader, writer := startWarmReader(t, f), f.startInstance(t)
		require.Panics(t, func() { writer.WithContext(t.Context()).Model(&item{ID: 1}).Update("name", panickingExpression) })
		requireHitsResume(t, time.Second, []*instance{reader}, readFirst[item](1))
	})
}

// The server keeps running a MySQL statement after its client disconnects.
func TestFenceStaysActiveAfterACancelledLockWait(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reader, writer := startWarmReader(t, f), f.startInstance(t)
		writer.limitPool(t, 1)
		unrelated := beginTransaction(t, f.plain)
		require.NoError(t, setStock(unrelated, 4, 1))
		unlock := lockItem(t, f, 1)
		ctx, cleanup := cancelAfterSend(t, writer)
		defer cleanup()
		require.Error(t, writer.WithContext(ctx).Exec(incrementStock, 1).Error)
		for range 10 {
			reader.requireConsistent(t, readFirst[item](1))
			time.Sleep(100 * time.Millisecond)
		}
		unlock()
		lockItem(t, f, 1)() // waits for the abandoned statement
		requireHitsResume(t, recoveryTimeout, []*instance{reader, writer}, readFirst[item](1))
	}, serverKinds...)
}

// Such a transaction has no commit hook, so the cache must detect when its COMMIT ends.
func TestFenceOfAnUnwrappedTransactionEndsWithItsCommit(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reader := startWarmReader(t, f)
		db, counter := f.Open(t)
		beforeUse := db.WithContext(t.Context())
		f.attachCache(t, db, counter, gormcache.Config{})
		tx := beginTransaction(t, beforeUse)
		require.NoError(t, addStock(tx, 1))
		commit := counter.HoldBefore(t, testenv.Statement.IsCommit)
		wait := runAsync(t, func() error { return tx.Commit().Error })
		commit.Wait()
		for range 30 { // longer than a statement is given to arrive
			reader.requireConsistent(t, readFirst[item](1))
			time.Sleep(100 * time.Millisecond)
		}
		commit.Release()
		require.NoError(t, wait())
		requireHitsResume(t, recoveryTimeout, []*instance{reader}, readFirst[item](1))
	})
}

// closedErrorHook fails the next commands as go-redis does when a failover closes their connections.
type closedErrorHook struct {
	roundTripRecorder
	remaining atomic.Int64
}

func (h *closedErrorHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		if h.remaining.Add(-1) >= 0 {
			command.SetErr(redis.ErrClosed)
			return redis.ErrClosed
		}
		return next(ctx, command)
	}
}

func TestClosedConnectionIsNotAClosedClient(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reader := startWarmReader(t, f)
		client, hook := f.redis.Client(t), new(closedErrorHook)
		client.AddHook(hook)
		hook.remaining.Store(1)
		writer := f.startWithClient(t, client)
		for _, errorCount := range []int64{1, 10} {
			hook.remaining.Store(errorCount)
			require.Eventually(t, func() bool { return hook.remaining.Load() < 0 }, testenv.WaitTimeout, time.Millisecond)
			require.Eventually(t, func() bool { return writer.cache.Stats().Redis.State == "up" }, testenv.WaitTimeout, time.Millisecond)
			require.NoError(t, addStock(writer.DB, 1))
			requireHitsResume(t, testenv.WaitTimeout, []*instance{reader, writer}, readFirst[item](1))
		}
		require.NoError(t, client.Close())
		require.Eventually(t, func() bool { return writer.cache.Stats().Redis.State == "closed" }, testenv.WaitTimeout, time.Millisecond)
	}, onlySQLite...)
}
