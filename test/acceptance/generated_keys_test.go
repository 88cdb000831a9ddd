package acceptance

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
)

// offsetID scans to another value than the database returned.
type offsetID int64

func (id *offsetID) Scan(value any) error {
	var scanned sql.NullInt64
	err := scanned.Scan(value)
	*id = offsetID(scanned.Int64 + 1000)
	return err
}

type offsetItem struct {
	ID   offsetID `gorm:"primaryKey;autoIncrement"`
	Name string
}

func (offsetItem) TableName() string { return "items" }

func TestGeneratedKeysComeFromTheReply(t *testing.T) {
	inserts := map[string]func(db *gorm.DB) *gorm.DB{
		"repeated pointer": func(db *gorm.DB) *gorm.DB { p := &item{Name: "a"}; return db.Create([]*item{p, p}) },
		"scanner":          func(db *gorm.DB) *gorm.DB { return db.Create([]offsetItem{{Name: "a"}, {Name: "b"}}) },
		"batches":          func(db *gorm.DB) *gorm.DB { return db.CreateInBatches([]item{{Name: "a"}, {Name: "b"}}, 1) },
		"maps": func(db *gorm.DB) *gorm.DB {
			return db.Model(&item{}).Create(&[]map[string]any{{"name": "a"}, {"name": "b"}})
		},
	}
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 0)
		reader, writer := f.startInstance(t), f.startInstance(t)
		next := int64(1)
		for name, insert := range inserts {
			t.Run(name, func(t *testing.T) {
				reader.requireCached(t, readFirst[item](next), readFirst[item](next+1))
				requireNoError(t, insert(writer.DB))
				reader.requireConsistent(t, readFirst[item](next), readFirst[item](next+1))
				require.Empty(t, getStock(t, reader.DB, next+1))
			})
			next += 2
		}
	})
}

type filteredItem struct {
	ID   int64 `cache:"bloom"`
	Name string
}

func TestMultiRowInsertsKeepTheBloomFilter(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, filteredItem{Name: "first"})
		reader := f.startInstanceWith(t, instanceOptions{})
		reader.requireSameResult(t, readFirst[filteredItem](1))
		absentID := 1_000_000
		for _, increment := range []int{1, 3} {
			writer := f.withDSNOption(t, fmt.Sprint("auto_increment_increment=", increment)).startInstance(t)
			for range 3 {
				f.waitForSync(t)
				requireNoError(t, writer.Exec("INSERT INTO filtered_items (name) VALUES ('a'), ('b'), ('c')"))
				requireNoError(t, writer.Create([]filteredItem{{Name: "d"}, {Name: "e"}}))
				// No wait for a rebuild: the filter must have stayed in use.
				absentID++
				require.Zero(t, reader.requireSameResult(t, readFirst[filteredItem](absentID)))
				reader.requireSameResult(t, readAll[filteredItem](makeIDRange(1, 80)))
			}
		}
	}, onlyMariaDB...)
}
