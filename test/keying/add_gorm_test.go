package keying_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/DATA-DOG/go-sqlmock"
	"github.com/glebarez/sqlite"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/internal/sqltext"
	. "github.com/gormcache/gormcache/keying"
)

func TestAddIsPreciseForGORMsOwnSQL(t *testing.T) {
	type item struct{ ID, N int }
	type user struct {
		ID        int
		Email     *string
		DeletedAt gorm.DeletedAt
	}
	type pair struct {
		A, B int `gorm:"primaryKey;autoIncrement:false"`
	}
	id := Index{{Name: "id", Kind: Integer, AutoIncrement: true}}
	tables := []*Table{
		{Schema: "s", Name: "items", Key: id, Columns: []string{"id", "n"}},
		{Schema: "s", Name: "users", Key: id, Uniques: []Index{{{Name: "email", Kind: Text, Length: 8}}}, HasOtherConstraints: true, Columns: []string{"id", "email", "n"}},
		{Schema: "s", Name: "pairs", Key: Index{{Name: "a", Kind: Integer}, {Name: "b", Kind: Integer}}},
	}
	pool, _, err := sqlmock.New()
	require.NoError(t, err)
	defer pool.Close()
	r, email := NewRegistry(tables), "a"
	emailKeyer := tables[1].NewKeyer(tables[1].Uniques[0])
	emailKey, _ := emailKeyer.Append(nil, email)
	unhashed := map[string]string{string(emailKeyer.AppendEntryKey(nil, emailKey)): string(emailKey)}
	for d, dialector := range map[sqltext.Dialect]gorm.Dialector{
		sqltext.Postgres: postgres.New(postgres.Config{Conn: pool}),
		sqltext.MySQL:    mysql.New(mysql.Config{Conn: pool, SkipInitializeWithVersion: true}),
		sqltext.SQLite:   sqlite.Open(":memory:"),
	} {
		db, err := gorm.Open(dialector, &gorm.Config{DryRun: true, SkipDefaultTransaction: true})
		require.NoError(t, err)
		for _, c := range []struct {
			tx       *gorm.DB
			expected string
		}{
			{db.Create(&item{N: 1}), "items: absence"},
			{db.Create(&[]user{{ID: 1, Email: &email}, {ID: 2, Email: &email}}), "users: 1+ 2+ email=a"},
			{db.Create(&user{ID: 1}), "users: 1+"},
			{db.Model(&item{}).Create(map[string]any{}), "items: absence"},
			{db.Clauses(clause.OnConflict{DoNothing: true}).Create(&user{Email: &email}), "users: email=a absence"},
			{db.Clauses(clause.OnConflict{DoNothing: true}).Create(&pair{1, 2}), "pairs: 1,2+"},
			{db.Save(&user{ID: 1, Email: &email}), "users: 1 email=a"},
			{db.Save(&[]item{{1, 1}, {2, 2}}), "items: 1+ 2+"},
			{db.Model(&user{ID: 1}).Clauses(clause.Returning{}).Update("n", 2), "users: 1"},
			{db.Model(&item{ID: 1}).Update("id", 2), "items: 1 2+"},
			{db.Model(&item{}).Where("id = ? AND n >= ?", 1, 2).Update("n", gorm.Expr("n - ?", 2)), "items: 1"},
			{db.Model(&item{ID: 1}).Where("id = ?", 4).Or("n = 1").Update("n", 1), "items: 1 4"},
			{db.Model(&[]item{{ID: 1}, {ID: 2}}).Order("n").Limit(1).Update("n", 1), "items: 1 2"},
			{db.Model(&pair{1, 2}).Update("n", 1), "pairs: 1,2"},
			{db.Table("items AS i").Where("i.id = @id", map[string]any{"id": 3}).Update("n", 1), "items: 3"},
			{db.Delete(&user{}, []int{1, 2}), "users: 1 2"},
			{db.Unscoped().Delete(&user{ID: 1}), "users: 1"},
			{db.Delete(&[]pair{{1, 2}, {3, 4}}), "pairs: 1,2 3,4"},
			{db.Where("id IN ?", []int{}).Delete(&item{}), ""},
			{db.Where("n = ?", 1).Delete(&item{}), "items: rows"},
		} {
			require.NoError(t, c.tx.Error)
			query := c.tx.Statement.SQL.String()
			var change Change
			change.Add(r, Statement{Dialect: d, Script: sqltext.Parse(d, query), Args: c.tx.Statement.Vars})
			assert.Equal(t, c.expected, formatChange(&change, unhashed), query)
		}
		if own, err := db.DB(); d == sqltext.SQLite && assert.NoError(t, err) {
			require.NoError(t, own.Close())
		}
	}
}

// formatChange formats c, with each key of unhashed replaced by its value.
func formatChange(c *Change, unhashed map[string]string) string {
	var out []string
	for _, id := range slices.Sorted(maps.Keys(c.Tables)) {
		t := c.Tables[id]
		out = append(out, strings.TrimPrefix(id, "s.")+":")
		literals := map[string]bool{}
		for key, mayAppear := range t.Keys {
			literals[cmp.Or(unhashed[key], key)] = mayAppear
		}
		for _, key := range slices.Sorted(maps.Keys(literals)) {
			if out = append(out, strings.TrimPrefix(key, id+":")); literals[key] {
				out[len(out)-1] += "+"
			}
		}
		for i, name := range []string{"rows", "absence", "unique", "queries"} {
			if t.Scopes&(1<<i) != 0 {
				out = append(out, name)
			}
		}
	}
	if c.ChangesSchema {
		out = append(out, "schema")
	}
	return strings.Join(out, " ")
}
