package acceptance

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/test/testenv"
)

type uniqueFilteredItem struct {
	ID   int64  `cache:"bloom"`
	Name string `gorm:"size:40;unique"`
}

func TestInsertWithoutTheSelectPrivilege(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, uniqueFilteredItem{Name: "a"})
		role := fmt.Sprint("inserter", time.Now().UnixNano())
		testenv.Execute(t, f.plain, "CREATE ROLE "+role+" LOGIN", "GRANT INSERT ON unique_filtered_items TO "+role, "GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO "+role)
		f.startInstance(t).requireCached(t, readFirst[uniqueFilteredItem](1))
		restricted := f.withDSNOption(t, "user="+role)
		writer := restricted.startInstance(t)
		requireNoError(t, restricted.plain.Exec("INSERT INTO unique_filtered_items (name) VALUES ('b')"))
		requireNoError(t, writer.Exec("INSERT INTO unique_filtered_items (name) VALUES ('c')"))
	}, onlyPostgres...)
}

func TestInsertKeepsItsDiagnostics(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, uniqueFilteredItem{Name: "a"})
		inst := f.startInstance(t)
		inst.requireCached(t, readFirst[uniqueFilteredItem](1))
		for _, query := range []string{"SELECT ROW_COUNT()", "SELECT @@warning_count"} {
			inst.requireSameResult(t, newRead(func(db *gorm.DB, n *int64) *gorm.DB {
				tx := db.Begin()
				defer tx.Rollback()
				tx.Exec("INSERT INTO unique_filtered_items (name) VALUES ('b'), ('c')")
				return tx.Raw(query).Scan(n)
			}))
		}
	}, onlyMariaDB...)
}

func TestConflictingInsertsKeepTheBloomFilter(t *testing.T) {
	onConflict := func(conflict clause.OnConflict) func(*gorm.DB, *[]uniqueFilteredItem) error {
		return func(db *gorm.DB, rows *[]uniqueFilteredItem) error { return db.Clauses(conflict).Create(rows).Error }
	}
	inserts := []struct {
		name string
		// conflicts is how many of three rows have a name that exists.
		conflicts int
		insert    func(db *gorm.DB, rows *[]uniqueFilteredItem) error
	}{
		{"do nothing", 1, onConflict(clause.OnConflict{DoNothing: true})},
		{"do nothing with every row", 3, onConflict(clause.OnConflict{DoNothing: true})},
		{"update", 1, onConflict(clause.OnConflict{Columns: []clause.Column{{Name: "name"}}, DoUpdates: clause.AssignmentColumns([]string{"name"})})},
		{"save", 0, func(db *gorm.DB, rows *[]uniqueFilteredItem) error { return db.Save(rows).Error }},
		{"returning all", 0, func(db *gorm.DB, rows *[]uniqueFilteredItem) error {
			return db.Clauses(clause.Returning{}).Create(rows).Error
		}},
		{"in Connection", 0, func(db *gorm.DB, rows *[]uniqueFilteredItem) error {
			return db.Connection(func(conn *gorm.DB) error { return conn.Create(rows).Error })
		}},
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, uniqueFilteredItem{Name: "0"}, uniqueFilteredItem{Name: "1"}, uniqueFilteredItem{Name: "2"})
		reader, writer := f.startInstance(t), f.startInstance(t)
		reader.requireSameResult(t, readFirst[uniqueFilteredItem](1))
		for i, c := range inserts {
			f.waitForSync(t)
			rows := make([]uniqueFilteredItem, 3)
			for n := range rows {
				if rows[n].Name = fmt.Sprint(n); n >= c.conflicts {
					rows[n].Name += c.name
				}
			}
			require.NoError(t, c.insert(writer.DB, &rows), c.name)
			// No wait for a rebuild: the filter must have stayed in use.
			f.requireEqualCount(t, 0, reader.requireSameResult(t, readFirst[uniqueFilteredItem](1_000_000+i)), c.name)
			reader.requireSameResult(t, readAll[uniqueFilteredItem](makeIDRange(1, 40)))
		}
	})
}
