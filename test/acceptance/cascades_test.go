package acceptance

import (
	"testing"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

type node struct {
	ID       int64 `cache:"on"`
	ParentID *int64
}

func createChild(t *testing.T, f *fixture, table, parent, actions string) {
	t.Helper()
	testenv.Execute(t, f.plain, "CREATE TABLE "+table+" (id bigint PRIMARY KEY, parent_id bigint, FOREIGN KEY (parent_id) REFERENCES "+parent+" (id) "+actions+")")
}

func readNodes(table string) read {
	return readAll[node](makeIDRange(1, 3)).withScope(func(db *gorm.DB) *gorm.DB { return db.Table(table) })
}

func TestForeignKeyActionsInvalidateCachedRows(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		// Neither roots nor middles is cached or mapped by a model.
		testenv.Execute(t, f.plain, "CREATE TABLE roots (id bigint PRIMARY KEY, name text)", "INSERT INTO roots (id) VALUES (1), (2), (3), (4)")
		createChild(t, f, "middles", "roots", "ON DELETE CASCADE")
		createChild(t, f, "nodes", "middles", "ON DELETE CASCADE ON UPDATE CASCADE")
		createChild(t, f, "orphans", "roots", "ON DELETE SET NULL")
		createChild(t, f, "strict", "roots", "")
		for _, table := range []string{"middles", "nodes", "orphans"} {
			testenv.Execute(t, f.plain, "INSERT INTO "+table+" VALUES (1, 1), (2, 2), (3, 3)")
		}
		testenv.Execute(t, f.plain, "INSERT INTO strict VALUES (1, 4)")
		writer, reader := f.startInstance(t), f.startInstance(t)
		reads := []read{readNodes("nodes"), readNodes("orphans"), readNodes("strict")}
		reader.requireCached(t, reads...)

		testenv.Execute(t, writer.DB, "UPDATE roots SET name = 'new' WHERE id = 1", "INSERT INTO roots (id) VALUES (5)")
		reader.requireQueryCount(t, 0, reads...)
		testenv.Execute(t, writer.DB, "DELETE FROM roots WHERE id = 5")
		reader.requireQueryCount(t, 0, readNodes("strict"))

		steps := []writeStep{newSQLStep("DELETE FROM roots WHERE id = 1"), newSQLStep("UPDATE middles SET id = 9 WHERE id = 2")}
		last := selectByDialect(f, "REPLACE INTO roots (id) VALUES (3)", "TRUNCATE roots CASCADE", "REPLACE INTO roots (id) VALUES (3)")
		if f.isOneOf(onlyMariaDB) && testenv.IsMySQL(f.plain) {
			last = "DELETE FROM roots WHERE id = 3" // on MySQL 9.6 that REPLACE does not cascade
		}
		verifyAfterEachWrite(t, writer, append(steps, newSQLStep(last)), reader.requireCached, reads...)
	})
}

func TestCascadeWithinOneTable(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createChild(t, f, "nodes", "nodes", "ON DELETE CASCADE")
		testenv.Execute(t, f.plain, "INSERT INTO nodes VALUES (1, NULL), (2, 1), (3, 2)")
		verifyAfterEachWrite(t, f.startInstance(t), []writeStep{{"root", func(db *gorm.DB) error { return db.Delete(&node{}, 1).Error }}}, f.startInstance(t).requireCached, readFirst[node](3))
	})
}

func TestCascadeAddedWhileRunning(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		createTable(t, f, node{ID: 1, ParentID: new(int64(1))})
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[node](1))
		testenv.Execute(t, writer.DB, "ALTER TABLE nodes ADD FOREIGN KEY (parent_id) REFERENCES items (id) ON DELETE CASCADE")
		verifyAfterEachWrite(t, writer, []writeStep{newSQLStep("DELETE FROM items WHERE id = 1")}, reader.requireCached, readFirst[node](1))
	}, serverKinds...)
}

func TestPartitionWriteInvalidatesParentTable(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		testenv.Execute(t, f.plain, "CREATE TABLE nodes (id bigint PRIMARY KEY, parent_id bigint) PARTITION BY RANGE (id)",
			"CREATE TABLE low PARTITION OF nodes FOR VALUES FROM (0) TO (100)", "INSERT INTO nodes VALUES (1, 1)")
		verifyAfterEachWrite(t, f.startInstance(t), []writeStep{
			newSQLStep("UPDATE low SET parent_id = 2 WHERE id = 1"),
			newSQLStep("INSERT INTO low VALUES (2, 1)"),
			newSQLStep("UPDATE nodes SET parent_id = 3 WHERE id = 1"),
			newSQLStep("DROP TABLE low"),
		}, f.startInstance(t).requireConsistent, readNodes("nodes"), readNodes("low"))
	}, onlyPostgres...)
}
