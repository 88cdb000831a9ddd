package acceptance

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// widerItem is item with one more column, as in a later version of the application.
type widerItem struct {
	ID     int64 `cache:"on"`
	Name   string
	Stock  int64
	Colour string `gorm:"size:16;default:red"`
}

func (widerItem) TableName() string { return "items" }

// withoutStatementCache keeps pgx from reusing statements, which fail once after their
// table changes, with or without the plugin.
func withoutStatementCache(t *testing.T, f *fixture) *fixture {
	if f.isOneOf(onlyPostgres) {
		return f.withDSNOption(t, "default_query_exec_mode=describe_exec")
	}
	return f
}

func TestMigrations(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		f = withoutStatementCache(t, f)
		createItems(t, f, 2)
		reader := f.startInstance(t)
		if f.isOneOf(onlySQLite) {
			// The driver gives an idle connection's next query the old columns' names.
			pool := testenv.GetPool(t, reader.DB)
			pool.SetMaxIdleConns(0)
		}
		verifyAfterEachWrite(t, f.startInstance(t), []writeStep{
			{"add column", func(db *gorm.DB) error { return db.AutoMigrate(&widerItem{}) }},
			newSQLStep("UPDATE items SET colour = 'blue' WHERE id = 1"),
			{"rename column", func(db *gorm.DB) error { return db.Migrator().RenameColumn(&item{}, "name", "title") }},
			{"drop column", func(db *gorm.DB) error { return db.Migrator().DropColumn(&widerItem{}, "colour") }},
			{"swap tables", func(db *gorm.DB) error {
				testenv.Execute(t, db, "CREATE TABLE next (stock bigint, name text, id bigint PRIMARY KEY)", "INSERT INTO next VALUES (7, 'next', 1), (8, 'next', 3)",
					"ALTER TABLE items RENAME TO previous")
				return db.Migrator().RenameTable("next", "items")
			}},
			newSQLStep("UPDATE items SET stock = 9 WHERE id = 1"),
		}, reader.requireCached, readFirst[item](1), readFirst[widerItem](1), readFirst[item](3))
	})
}

func TestTableIsCreatedAndDroppedRepeatedly(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		f = withoutStatementCache(t, f)
		writer, reader := f.startInstance(t), f.startInstance(t)
		for range 2 {
			reader.requireConsistent(t, readFirst[item](1))
			require.NoError(t, writer.AutoMigrate(&item{}))
			reader.requireConsistent(t, readFirst[item](1))
			requireNoError(t, writer.Create(&item{Name: "new"}))
			reader.requireCached(t, readFirst[item](1))
			require.NoError(t, writer.Migrator().DropTable(&item{}))
		}
		reader.requireConsistent(t, readFirst[item](1))
	})
}

func TestLoadAfterExternalDDLReturnsTheDatabaseError(t *testing.T) {
	for _, ddl := range []string{"DROP TABLE items", "ALTER TABLE items RENAME COLUMN id TO number"} {
		t.Run(ddl, func(t *testing.T) {
			runOnDatabases(t, func(t *testing.T, f *fixture) {
				f = withoutStatementCache(t, f)
				createItems(t, f, 2)
				reader := f.startInstance(t)
				reader.limitPool(t, 1)
				reader.requireCached(t, readFirst[item](1))
				testenv.Execute(t, f.plain, ddl)
				reader.requireConsistent(t, readFirst[item](2))
			})
		})
	}
}

func TestTwoModelVersionsRunConcurrently(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		f = withoutStatementCache(t, f)
		older := startWarmReader(t, f)
		// An external migration adds the column, so the entries no longer match the table.
		require.NoError(t, f.plain.AutoMigrate(&widerItem{}))
		newer := f.startInstance(t)
		check := func() {
			t.Helper()
			for range 2 {
				newer.requireConsistent(t, readFirst[widerItem](1))
				older.requireConsistent(t, readFirst[item](1))
			}
		}
		check()
		require.NoError(t, addStock(older.DB, 1))
		check()
		requireNoError(t, newer.Updates(&widerItem{ID: 1, Stock: 5, Colour: "blue"}))
		check()
		newer.requireCached(t, readFirst[widerItem](1))
		older.requireCached(t, readFirst[item](1))
	})
}

func TestInvalidateEverythingAfterExternalMigration(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		f = withoutStatementCache(t, f)
		createSales(t, f)
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[widerItem](1))
		require.NoError(t, f.plain.AutoMigrate(&widerItem{}))
		createTrigger(t, f, f.plain, "sell", "AFTER INSERT ON sales", sellOne)
		require.NoError(t, writer.cache.Invalidate(t.Context(), gormcache.Everything))
		verifyAfterEachWrite(t, writer, []writeStep{newSQLStep("INSERT INTO sales VALUES (1)")}, reader.requireCached, readFirst[widerItem](1))
	})
}
