package compat

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/schema"

	"github.com/gormcache/gormcache/test/testenv"
)

// The field types here are not gorm.io/plugin/soft_delete and optimisticlock.
// They work as those do: by adding clauses to the statements of their model.

// modifier is a clause that changes the statement which it is added to.
type modifier func(*gorm.Statement)

func (modifier) Name() string                           { return "" }
func (modifier) Build(clause.Builder)                   {}
func (modifier) MergeClause(*clause.Clause)             {}
func (m modifier) ModifyStatement(stmt *gorm.Statement) { m(stmt) }

func addEquals(stmt *gorm.Statement, column string, value any) {
	stmt.AddClause(clause.Where{Exprs: []clause.Expression{
		clause.Eq{Column: clause.Column{Table: clause.CurrentTable, Name: column}, Value: value},
	}})
}

// deletedFlag is 1 in a row that is softly deleted, and otherwise 0.
type deletedFlag uint

// SoftDeleteQueryClause has the name of the plugin's clause, which the cache goes by.
type SoftDeleteQueryClause struct{ modifier }

func (deletedFlag) QueryClauses(f *schema.Field) []clause.Interface {
	return []clause.Interface{SoftDeleteQueryClause{func(stmt *gorm.Statement) {
		if _, done := stmt.Clauses["soft_delete_enabled"]; !done && !stmt.Unscoped {
			addEquals(stmt, f.DBName, 0)
			stmt.Clauses["soft_delete_enabled"] = clause.Clause{}
		}
	}}}
}

func (d deletedFlag) UpdateClauses(f *schema.Field) []clause.Interface { return d.QueryClauses(f) }

func (deletedFlag) DeleteClauses(f *schema.Field) []clause.Interface {
	return []clause.Interface{modifier(func(stmt *gorm.Statement) {
		if !stmt.Unscoped {
			addEquals(stmt, f.DBName, 0)
			stmt.AddClause(clause.Set{{Column: clause.Column{Name: f.DBName}, Value: 1}})
			stmt.AddClause(clause.Update{})
			stmt.Build("UPDATE", "SET", "WHERE")
		}
	})}
}

// version lets an update from a map through only if the row is as it was read.
type version int64

func (version) UpdateClauses(f *schema.Field) []clause.Interface {
	return []clause.Interface{modifier(func(stmt *gorm.Statement) {
		if read, zero := f.ValueOf(stmt.Context, stmt.ReflectValue); !zero {
			addEquals(stmt, f.DBName, read)
		}
		stmt.Dest.(map[string]any)[f.DBName] = gorm.Expr(f.DBName + " + 1")
	})}
}

type Page struct {
	ID      uint `cache:"on"`
	Title   string
	Deleted deletedFlag
	Version version
}

func runWithPages(t *testing.T, f func(t *testing.T, reader, writer *gorm.DB, counter *testenv.Counter)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		r := testenv.NewRedis(t)
		writer, _ := startInstance(t, d, r)
		require.NoError(t, writer.AutoMigrate(&Page{}))
		require.NoError(t, writer.Create([]Page{{ID: 1, Version: 1}, {ID: 2, Version: 1}}).Error)
		reader, counter := startInstance(t, d, r)
		f(t, reader, writer, counter)
	})
}

func TestSoftDeleteByFlag(t *testing.T) {
	runWithPages(t, func(t *testing.T, reader, writer *gorm.DB, counter *testenv.Counter) {
		check := func(visible, stored []uint) {
			t.Helper()
			requireCached(t, func() {
				var ids []uint
				require.NoError(t, reader.Model(&Page{}).Where("id IN ?", []int{1, 2}).Pluck("id", &ids).Error)
				require.ElementsMatch(t, visible, ids)
				require.EqualValues(t, len(visible)-1, reader.Find(&Page{}, 1).RowsAffected)
				require.EqualValues(t, len(stored), reader.Unscoped().Find(&[]Page{}, []int{1, 2}).RowsAffected)
			}, counter)
		}
		check([]uint{1, 2}, []uint{1, 2})
		require.NoError(t, writer.Delete(&Page{}, 1).Error)
		check([]uint{2}, []uint{1, 2})
		require.NoError(t, writer.Unscoped().Model(&Page{ID: 1}).Update("deleted", 0).Error)
		check([]uint{1, 2}, []uint{1, 2})
		require.NoError(t, writer.Unscoped().Delete(&Page{}, 1).Error)
		check([]uint{2}, []uint{2})
	})
}

func TestVersionColumn(t *testing.T) {
	runWithPages(t, func(t *testing.T, reader, writer *gorm.DB, counter *testenv.Counter) {
		read := func(id uint) *Page {
			var page Page
			require.NoError(t, reader.First(&page, id).Error)
			return &page
		}
		requireCached(t, func() { read(1); read(2) }, counter)
		winner, loser := read(1), read(1)
		require.EqualValues(t, 1, writer.Model(winner).Update("title", "first").RowsAffected)
		conflicting := reader.Model(loser).Update("title", "second")
		require.NoError(t, conflicting.Error)
		require.Zero(t, conflicting.RowsAffected)

		// The retry would fail for ever on a stale version.
		require.Equal(t, &Page{ID: 1, Title: "first", Version: 2}, read(1))
		require.EqualValues(t, 1, reader.Model(read(1)).Update("title", "second").RowsAffected)
		require.Equal(t, &Page{ID: 1, Title: "second", Version: 3}, read(1))

		counter.Reset()
		read(2)
		require.Zero(t, counter.Queries(), "the version condition widened the write")
	})
}
