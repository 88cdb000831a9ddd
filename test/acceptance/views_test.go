package acceptance

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

type stockedItem struct {
	ID    int64 `cache:"queries"`
	Stock int64
}

func createStockedView(t *testing.T, f *fixture) {
	createItems(t, f, 2)
	testenv.Execute(t, f.plain, "CREATE VIEW stocked_items AS SELECT id, stock FROM items WHERE stock > 0")
}

func TestUndeclaredViewIsNeverCached(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createStockedView(t, f)
		inst := f.startInstance(t)
		inst.requireBypass(t, readFirst[stockedItem](1), readAll[stockedItem]())
		require.NotEmpty(t, inst.getTableStats(t).Bypasses)
	})
}

func TestDeclaredViewIsInvalidatedByItsBaseTables(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createStockedView(t, f)
		reader := f.startInstanceWith(t, instanceOptions{cache: gormcache.Config{Views: map[string][]string{"stocked_items": {"items"}}}})
		verifyAfterEachWrite(t, f.startInstance(t), []writeStep{
			newSQLStep("UPDATE items SET stock = 0 WHERE id = 1"),
			newSQLStep("UPDATE items SET stock = 5 WHERE id = 1"),
			newSQLStep("INSERT INTO items (stock) VALUES (1)"),
			newSQLStep("DELETE FROM items WHERE id = 1"),
		}, reader.requireCached, readFirst[stockedItem](1), readAll[stockedItem]())
	})
}

func TestWriteThroughAViewInvalidatesItsTable(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createStockedView(t, f)
		if f.isOneOf(onlySQLite) {
			createTrigger(t, f, f.plain, "through", "INSTEAD OF UPDATE ON stocked_items", "UPDATE items SET stock = NEW.stock WHERE id = OLD.id")
		}
		verifyAfterEachWrite(t, f.startInstance(t), []writeStep{newSQLStep("UPDATE stocked_items SET stock = 5 WHERE id = 1")}, f.startInstance(t).requireCached, readFirst[item](1))
	})
}
