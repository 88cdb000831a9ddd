package acceptance

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

type note struct {
	gorm.Model `cache:"on"`
	Text       string
}

func TestSoftDelete(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, note{Text: "one"}, note{Text: "two"})
		writer, reader := f.startInstance(t), f.startInstance(t)
		live, both := readFirst[note](1), readAll[note](makeIDRange(1, 2))
		unscoped := live.withScope((*gorm.DB).Unscoped)
		reader.requireCached(t, both)
		for _, write := range []func() *gorm.DB{
			func() *gorm.DB { return writer.Delete(&note{}, 1) },
			func() *gorm.DB { return writer.Unscoped().Model(&note{}).Where("id = ?", 1).Update("deleted_at", nil) },
			func() *gorm.DB { return writer.Unscoped().Delete(&note{}, 1) },
		} {
			requireNoError(t, write())
			reader.requireQueryCount(t, 0, readFirst[note](2))
			reader.requireQueryCount(t, 1, live)
			reader.requireQueryCount(t, 0, live, unscoped, both, readFirst[note](makeIDRange(1, 2)))
		}
	})
}

// Given a table in backquotes, GORM qualifies deleted_at with the model's own.
func TestSoftDeleteOnATableThatGORMCannotName(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, note{Text: "one"})
		require.NoError(t, f.plain.Table("old_notes").Migrator().CreateTable(&note{}))
		requireNoError(t, f.plain.Table("old_notes").Create(&note{Text: "old"}))
		from := func(table string) read {
			return newRead(func(db *gorm.DB, n *note) *gorm.DB { return db.Table(table).Take(n, "id = ?", 1) })
		}
		inst := f.startInstance(t)
		inst.requireCached(t, from("old_notes"), from("`notes`"))
		inst.requireBypass(t, from("`old_notes`"))
	}, testenv.SQLite, testenv.MariaDB)
}
