package acceptance

import (
	"context"
	"database/sql"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

type itemID int32

func withWhere(query any, args ...any) func(*gorm.DB) *gorm.DB {
	return func(db *gorm.DB) *gorm.DB { return db.Where(query, args...) }
}

func listKeyReads(id int64, text string) map[string]read {
	ctx := context.Background()
	return map[string]read{
		"inline":        readFirst[item](id),
		"inline text":   readFirst[item](text),
		"uint8":         readFirst[item](uint8(id)),
		"named type":    readFirst[item](itemID(id)),
		"pointer":       readFirst[item]("id = ?", new(id)),
		"valuer":        readFirst[item]("id = ?", sql.NullInt64{Int64: id, Valid: true}),
		"fragment":      readFirst[item]("id = ?", id),
		"no spaces":     readFirst[item]("id=?", id),
		"other case":    readFirst[item]("  ID  =  ? ", id),
		"qualified":     readFirst[item]("items.id = ?", id),
		"named":         readFirst[item]("id = @id", sql.Named("id", id)),
		"column":        readFirst[item]().withScope(withWhere("id", id)),
		"column, slice": readFirst[item]().withScope(withWhere("id", []int64{id})),
		"struct":        readFirst[item](&item{ID: id}),
		"map":           readFirst[item](map[string]any{"id": id}),
		"clause":        readFirst[item](clause.Eq{Column: clause.PrimaryColumn, Value: id}),
		"in":            readFirst[item]("id IN ?", []int64{id}),
		"in brackets":   readFirst[item]("id in (?)", []int64{id}),
		"take":          newRead(func(db *gorm.DB, it *item) *gorm.DB { return db.Take(it, id) }),
		"last":          newRead(func(db *gorm.DB, it *item) *gorm.DB { return db.Last(it, id) }),
		"find one":      newRead(func(db *gorm.DB, it *item) *gorm.DB { return db.Find(it, id) }),
		"find slice":    newRead(func(db *gorm.DB, all *[]item) *gorm.DB { return db.Find(all, id) }),
		"find pointers": newRead(func(db *gorm.DB, all *[]*item) *gorm.DB { return db.Find(all, id) }),
		"destination":   newRead(func(db *gorm.DB, it *item) *gorm.DB { it.ID = id; return db.First(it) }),
		"scope":         newRead(func(db *gorm.DB, it *item) *gorm.DB { return db.Scopes(withWhere("id = ?", id)).First(it) }),
		"own table":     newRead(func(db *gorm.DB, it *item) *gorm.DB { return db.Table("items").First(it, id) }),
		"first or init": newRead(func(db *gorm.DB, it *item) *gorm.DB { return db.FirstOrInit(it, item{ID: id}) }),
		"generics":      newValueRead(func(db *gorm.DB) (item, error) { return gorm.G[item](db).Where("id = ?", id).First(ctx) }),
		"generic find":  newValueRead(func(db *gorm.DB) ([]item, error) { return gorm.G[item](db).Where("id = ?", id).Find(ctx) }),
	}
}

func TestEquivalentKeyReadsShareOneEntry(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 3)
		inst := f.startInstance(t)
		inst.requireQueryCount(t, 1, readFirst[item](2), readFirst[item](9))
		missing := listKeyReads(9, "9")
		for name, r := range listKeyReads(2, "2") {
			t.Run(name, func(t *testing.T) { inst.requireQueryCount(t, 0, r, missing[name]) })
		}
	})
}

func TestOtherReadsBypassTheCache(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 3)
		testenv.Execute(t, f.plain, "CREATE TABLE others (id bigint PRIMARY KEY, name text, stock bigint)", "INSERT INTO others VALUES (1, 'other', 7)")
		inst := f.startInstance(t)
		inst.requireCached(t, readAll[item](makeIDRange(1, 3)))
		one := readFirst[item](1)
		for name, r := range map[string]read{
			"no condition":    readFirst[item](),
			"nil":             readFirst[item](nil),
			"empty list":      readAll[item]([]int64{}),
			"text is SQL":     readFirst[item]("abc"),
			"other column":    readFirst[item]("name = ?", "item 2"),
			"range":           readAll[item]("id > ?", 1),
			"or on new lines": readAll[item]("id = 3\nOR\nid = ?", 1),
			"or": newRead(func(db *gorm.DB, all *[]item) *gorm.DB {
				return db.Where("id = ?", 1).Or("stock = ?", 100).Order("id").Find(all)
			}),
			"not":         newRead(func(db *gorm.DB, it *item) *gorm.DB { return db.Not("id = ?", 1).First(it) }),
			"model's key": newRead(func(db *gorm.DB, it *item) *gorm.DB { return db.Model(&item{ID: 3}).First(it) }),
			"untagged":    readFirst[untaggedItem](1),
			"raw":         newRead(func(db *gorm.DB, it *item) *gorm.DB { return db.Raw("SELECT * FROM items WHERE id = ?", 1).Find(it) }),
			"expression":  one.withScope(func(db *gorm.DB) *gorm.DB { return db.Select("id, stock + 1 AS stock") }),
			"locking":     one.withScope(func(db *gorm.DB) *gorm.DB { return db.Clauses(clause.Locking{Strength: "UPDATE"}) }),
			"alias":       one.withScope(func(db *gorm.DB) *gorm.DB { return db.Table("others AS items") }),
			"join":        one.withScope(func(db *gorm.DB) *gorm.DB { return db.Joins("JOIN others ON others.stock = items.stock") }),
			"bypass":      one.withScope(func(db *gorm.DB) *gorm.DB { return db.WithContext(gormcache.Bypass(t.Context())) }),
			"subquery": newRead(func(db *gorm.DB, it *item) *gorm.DB {
				return db.Where("id IN (?)", db.Model(&item{}).Select("id").Where("id = ?", 2)).First(it)
			}),
		} {
			t.Run(name, func(t *testing.T) { inst.requireBypass(t, r) })
		}
	})
}

func TestAdditionalClausesAreApplied(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 3)
		testenv.Execute(t, f.plain, "CREATE TABLE others (id bigint PRIMARY KEY, name text, stock bigint)", "INSERT INTO others VALUES (1, 'other', 7)")
		inst := f.startInstance(t)
		inst.requireCached(t, readAll[item](makeIDRange(1, 3)))
		all := readAll[item](makeIDRange(1, 3))
		inst.requireConsistent(t,
			newRead(func(db *gorm.DB, it *item) *gorm.DB { it.ID = 2; return db.First(it, 1) }),
			readFirst[item](1).withScope(withWhere("id = ?", 2)),
			readFirst[item]("id = ? AND stock > ?", 1, 100),
			readFirst[item](&item{ID: 1, Name: "ITEM 1"}),
			readFirst[item](&item{ID: 1, Stock: 5}),
			readFirst[item]("id = ?", nil),
			readFirst[item]("id = ?", 1.5),
			readFirst[item]("id = ?", "x"),
			readFirst[item]("id = ?", uint64(1<<63)),
			readAll[item]("id IN ?", []int64{}),
			readFirst[item](1).withScope(func(db *gorm.DB) *gorm.DB { return db.Table("others") }),
			all.withScope(func(db *gorm.DB) *gorm.DB { return db.Limit(0) }),
			all.withScope(func(db *gorm.DB) *gorm.DB { return db.Limit(1).Offset(1) }),
			all.withScope(func(db *gorm.DB) *gorm.DB { return db.Order("name DESC") }),
			all.withScope(func(db *gorm.DB) *gorm.DB { return db.Group("id").Having("id > 1") }),
			readCount[item]("id IN ?", makeIDRange(1, 9)),
		)
	})
}

func TestDryRunSendsNothingAndBuildsTheSameSQL(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		inst := f.startInstance(t)
		inst.requireCached(t, readFirst[item](1))
		inst.requireQueryCount(t, 0, newValueRead(func(db *gorm.DB) (string, error) {
			return db.ToSQL(func(tx *gorm.DB) *gorm.DB { return tx.First(&item{}, 1) }), nil
		}))
		require.NoError(t, setStock(inst.Session(&gorm.Session{DryRun: true}), 1, 5))
		inst.requireQueryCount(t, 0, readFirst[item](1))
	})
}

func TestBypassAffectsReadsOnly(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		inst := f.startInstance(t)
		bypassing := inst.WithContext(gormcache.Bypass(t.Context()))
		inst.requireCached(t, readFirst[item](1))
		require.NoError(t, setStock(f.plain, 1, 7))
		require.EqualValues(t, 100, getStock(t, inst.DB, 1), "the cache cannot know of another program's write")
		require.EqualValues(t, 7, getStock(t, bypassing, 1))
		require.NoError(t, setStock(bypassing, 1, 8))
		inst.requireQueryCount(t, 1, readFirst[item](1))
	})
}
