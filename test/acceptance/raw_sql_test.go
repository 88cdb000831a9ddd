package acceptance

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

func newRawWrite(name string, kinds []string, invalidatedIDs []int64, sql string, args ...any) itemWrite {
	return itemWrite{name, kinds, func(db *gorm.DB) error { return db.Exec(sql, args...).Error }, invalidatedIDs}
}

func TestRawSQL(t *testing.T) {
	two := []int64{2}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 0)
		testenv.Execute(t, f.plain, "CREATE TABLE others (id bigint, n bigint)", "INSERT INTO others VALUES (2, 7), (5, 7)")
		testenv.Execute(t, f.plain, selectByDialect(f, "SELECT 1",
			"CREATE PROCEDURE clear_stock() LANGUAGE sql AS 'UPDATE items SET stock = 0'",
			"CREATE PROCEDURE clear_stock() UPDATE items SET stock = 0"))
		testenv.Execute(t, f.plain, selectByDialect(f, "SELECT 1",
			"CREATE FUNCTION sell() RETURNS int LANGUAGE sql AS 'UPDATE items SET stock = 0; SELECT 1'",
			"CREATE FUNCTION sell() RETURNS int BEGIN UPDATE items SET stock = 0; RETURN 1; END"))
		if f.isOneOf(onlyMariaDB) {
			f = f.withDSNOption(t, "multiStatements=true")
		}
		quote := f.plain.Statement.Quote
		verifyInvalidations(t, f.startInstance(t), f.startInstance(t), []itemWrite{
			newRawWrite("literal", nil, two, "update items set stock = 0 where id = 2;"),
			newRawWrite("quoted", nil, two, "UPDATE "+quote("items")+" SET stock = 0 WHERE "+quote("id")+" = ?", 2),
			newRawWrite("qualified", nil, two, "UPDATE "+f.getSchemaName()+".items SET stock = 0 WHERE id = ?", 2),
			newRawWrite("aliased", nil, two, "UPDATE items AS i SET stock = 0 WHERE i.id = ?", 2),
			newRawWrite("comments", nil, two, "/* SELECT */ UPDATE -- others\n items SET stock = 0 WHERE id = ? -- OR id = 3", 2),
			newRawWrite("key in a string", nil, two, "UPDATE items SET name = ' WHERE id = 3' WHERE id = 2"),
			newRawWrite("named", nil, two, "UPDATE items SET stock = @stock WHERE id = @id", map[string]any{"stock": 0, "id": 2}),
			newRawWrite("delete", nil, []int64{1, 2}, "DELETE FROM items WHERE id IN ?", []int{1, 2}),
			newRawWrite("insert", nil, []int64{5}, "INSERT INTO items (id, name) VALUES (?, ?)", 5, "e"),
			newRawWrite("insert, no columns", nil, []int64{5}, "INSERT INTO items VALUES (5, 'e', 1)"),
			newRawWrite("insert select", nil, []int64{5}, "INSERT INTO items (id, stock) SELECT id, n FROM others WHERE id = 5"),
			newRawWrite("two statements", nil, []int64{1, 3}, "UPDATE items SET stock = 0 WHERE id = 1; DELETE FROM items WHERE id = 3"),
			newRawWrite("or", nil, anyIDs, "UPDATE items SET stock = 0 WHERE id = ? AND stock < 0 OR id > 2", 1),
			newRawWrite("arithmetic", nil, anyIDs, "UPDATE items SET stock = 0 WHERE id = ? + 1", 1),
			newRawWrite("subquery", nil, anyIDs, "DELETE FROM items WHERE id IN (SELECT id FROM others WHERE id = 2 OR id = 1)"),
			newRawWrite("cte", notMariaDB, anyIDs, "WITH o AS (SELECT id FROM others) UPDATE items SET stock = 0 WHERE id IN (SELECT id FROM o)"),
			newRawWrite("writing cte", onlyPostgres, anyIDs, "WITH gone AS (DELETE FROM items WHERE id = 2 RETURNING id) SELECT * FROM gone"),
			newRawWrite("update from", notMariaDB, anyIDs, "UPDATE items SET stock = o.n FROM others o WHERE o.id = 5"),
			newRawWrite("update join", onlyMariaDB, anyIDs, "UPDATE others o JOIN items i ON i.id < o.id SET i.stock = o.n WHERE o.id = 5"),
			newRawWrite("delete join", onlyMariaDB, anyIDs, "DELETE i FROM others o JOIN items i ON i.id = o.id"),
			newRawWrite("executable comment", onlyMariaDB, anyIDs, "UPDATE items SET stock = 0 WHERE id = 1 /*! OR id = 2 */"),
			newRawWrite("replace", []string{testenv.SQLite, testenv.MariaDB}, two, "REPLACE INTO items (id, name, stock) VALUES (2, 'new', 0)"),
			newRawWrite("merge", onlyPostgres, anyIDs, `MERGE INTO items i USING others o ON i.id = o.id
				WHEN MATCHED THEN UPDATE SET stock = o.n WHEN NOT MATCHED THEN INSERT (id) VALUES (o.id)`),
			newRawWrite("truncate", serverKinds, anyIDs, "TRUNCATE TABLE items"),
			newRawWrite("call", serverKinds, allItemIDs, "CALL clear_stock()"),
			newRawWrite("function", serverKinds, anyIDs, "SELECT sell()"),
			newRawWrite("do", onlyPostgres, anyIDs, "DO $$ BEGIN UPDATE items SET stock = 0; END $$"),

			newRawWrite("select", nil, nil, "SELECT count(*) FROM items"),
			newRawWrite("other table", nil, nil, "UPDATE others SET n = (SELECT max(stock) FROM items)"),
			newRawWrite("table in a string", nil, nil, "DELETE FROM others WHERE 'a' = '; DELETE FROM items'"),
			newRawWrite("other DDL", nil, nil, "CREATE TABLE more (id bigint)"),
		})
	})
}

func TestRawWritesThroughEveryChain(t *testing.T) {
	const remove = "DELETE FROM items WHERE id = 2 RETURNING id"
	ctx, two := context.Background(), []int64{2}
	writes := []itemWrite{
		{name: "scan", invalidatedIDs: two, run: func(db *gorm.DB) error { return db.Raw(remove).Scan(&item{}).Error }},
		{name: "find", invalidatedIDs: two, run: func(db *gorm.DB) error { return db.Raw(remove).Find(&[]item{}).Error }},
		{name: "generics", invalidatedIDs: two, run: func(db *gorm.DB) error { return gorm.G[item](db).Exec(ctx, "DELETE FROM items WHERE id = ?", 2) }},
		{name: "statement's pool", invalidatedIDs: two, run: func(db *gorm.DB) error {
			_, err := db.Statement.ConnPool.ExecContext(ctx, "DELETE FROM items WHERE id = 2")
			return err
		}},
		{name: "pool", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error {
			_, err := db.ConnPool.ExecContext(ctx, "DELETE FROM items WHERE id = 2")
			return err
		}},
		{name: "transaction's pool", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error {
			return db.Transaction(func(tx *gorm.DB) error {
				_, err := tx.Statement.ConnPool.ExecContext(ctx, "DELETE FROM items WHERE id = 2")
				return err
			})
		}},
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 0)
		f.skipUnlessReturning(t)
		reader := f.startInstance(t)
		runInPoolModes(t, f, func(t *testing.T, writer *instance) { verifyInvalidations(t, writer, reader, writes) })
	})
}

func (f *fixture) skipUnlessReturning(t *testing.T) {
	if testenv.IsMySQL(f.plain) {
		t.Skip("MySQL has no RETURNING")
	}
}

// These calls return while their statement may still be running, so it can commit after all callbacks have
// run.
func TestWriteThatCommitsAfterItsCallReturns(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 4)
		f.skipUnlessReturning(t)
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readAll[item](makeIDRange(1, 4)))
		readConcurrently := func(id int64) { readFirst[item](id)(reader.DB) }

		rows, err := writer.Raw("DELETE FROM items WHERE id = ? RETURNING id", 1).Rows()
		require.NoError(t, err)
		readConcurrently(1)
		require.True(t, rows.Next())
		require.NoError(t, errors.Join(rows.Err(), rows.Close()))
		reader.requireConsistent(t, readFirst[item](1))

		row := writer.Raw("DELETE FROM items WHERE id = ? RETURNING id", 2).Row()
		readConcurrently(2)
		require.NoError(t, row.Scan(new(int64)))
		reader.requireConsistent(t, readFirst[item](2))

		row = writer.ConnPool.QueryRowContext(t.Context(), "DELETE FROM items WHERE id = 3 RETURNING id")
		readConcurrently(3)
		require.NoError(t, row.Scan(new(int64)))
		reader.requireConsistent(t, readFirst[item](3))

		reader.requireQueryCount(t, 0, readFirst[item](4))
	})
}
