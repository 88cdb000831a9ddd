package acceptance

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// driverValue shows what the driver handed to a Scanner.
type driverValue string

func (d *driverValue) Scan(value any) error {
	*d = driverValue(fmt.Sprintf("%T %v", value, value))
	return nil
}

type gauge struct {
	ID int64 `cache:"on"`
	F  float32
	N  driverValue
}

func TestPreparedReadGetsItsOwnProtocolsValues(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		testenv.Execute(t, f.plain, "CREATE TABLE gauges (id bigint primary key, f float, n int)", "INSERT INTO gauges VALUES (1, 1.2345678, 5)")
		prepared := func(db *gorm.DB) *gorm.DB { return db.Session(&gorm.Session{PrepareStmt: true}) }
		f.withDSNOption(t, "interpolateParams=true").startInstance(t).requireConsistent(t, readFirst[gauge](1).withScope(prepared))
	}, onlyMariaDB...)
}

func TestChangedSearchPathStoresNoWrongEntry(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		schemas := createTenantSchemas(t, f)
		testenv.Execute(t, f.plain, "CREATE FUNCTION enter(name text) RETURNS text LANGUAGE sql AS $$ SELECT set_config('search_path', name, false) $$")
		inst := f.startInstance(t)
		inst.limitPool(t, 1)
		inst.requireCached(t, readFirst[item](2))
		requireNoError(t, inst.Exec("SELECT enter(?)", schemas[1]))
		f.waitForSync(t)
		getStock(t, inst.DB, 1)
		f.startInstance(t).requireConsistent(t, readFirst[item](1))
	}, onlyPostgres...)
}

func TestUseSucceedsOnAPoolThatCannotBeTrusted(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		db, counter := f.withDSNOption(t, "sql_select_limit=5").Open(t)
		require.NoError(t, db.Use(f.newCache(t, gormcache.Config{Models: []any{&item{}}})))
		counter.Reset()
		getStock(t, db, 1)
		getStock(t, db, 1)
		require.Equal(t, 2, counter.Queries())
	}, onlyMariaDB...)
}

func TestManuallyPreparedStatementInvalidatesOnEachExecution(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 3)
		reader, writer := f.startInstance(t), f.startInstance(t)
		stmt, err := writer.ConnPool.PrepareContext(t.Context(), "UPDATE items SET stock = stock + 1 WHERE id = 1")
		require.NoError(t, err)
		defer func() { require.NoError(t, stmt.Close()) }()
		for range 3 {
			reader.requireCached(t, readFirst[item](1))
			_, err := stmt.ExecContext(t.Context())
			require.NoError(t, err)
			reader.requireConsistent(t, readFirst[item](1))
		}
	})
}

// The server rejects the text before the driver can reject the argument.
func TestWriteWithOpenRowsStaysPrepared(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		reader, writer := startWarmReader(t, f), f.startInstance(t)
		for _, ctx := range []context.Context{context.Background(), t.Context()} {
			prepared := &gorm.Session{Context: ctx, PrepareStmt: true}
			writer.requireSameResult(t, newRead(func(db *gorm.DB, stock *[]int64) *gorm.DB {
				return db.Session(prepared).Raw("UPDATE items SET name = ? WHERE id = 1 RETURNING stock", struct{ Name string }{}).Scan(stock)
			}))
			requireNoError(t, writer.Session(prepared).Raw(incrementStock, 1).Scan(new([]int64)))
			requireHitsResume(t, recoveryTimeout, []*instance{reader}, readFirst[item](1))
		}
	}, onlyMariaDB...)
}

// MySQL's text protocol rounds a FLOAT to six digits.
func TestWriteWithOpenRowsKeepsTheBinaryProtocol(t *testing.T) {
	const remove = "DELETE FROM items WHERE id = 2 RETURNING CAST(1.2345678 AS FLOAT)"
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		f.skipUnlessReturning(t)
		reader := startWarmReader(t, f)
		for _, variant := range []*fixture{f, f.withDSNOption(t, "interpolateParams=true")} {
			writer := variant.startInstance(t)
			writer.limitPool(t, 1)
			for _, scan := range []func(*gorm.DB, *float64) error{
				func(db *gorm.DB, value *float64) error { return db.Scan(value).Error },
				func(db *gorm.DB, value *float64) error { return db.Row().Scan(value) },
			} {
				writer.requireSameResult(t, newValueRead(func(db *gorm.DB) (value float64, err error) {
					testenv.Execute(t, db, "REPLACE INTO items (id, name, stock) VALUES (2, 'b', 1)")
					err = scan(db.Session(&gorm.Session{PrepareStmt: true}).Raw(remove), &value)
					return value, err
				}))
				requireHitsResume(t, recoveryTimeout, []*instance{reader}, readFirst[item](2))
			}
		}
	}, onlyMariaDB...)
}
