package acceptance

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache/test/testenv"
)

func zeroStock(db *gorm.DB) error { return db.Update("stock", 0).Error }

func selectItems(db *gorm.DB) *gorm.DB { return db.Model(&item{}) }

var boundedWrites = []itemWrite{
	{name: "update", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error { return setStock(db, 2, 0) }},
	{name: "updates", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error { return db.Updates(&item{ID: 2, Name: "new"}).Error }},
	{name: "update column", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error { return db.Model(&item{ID: 2}).UpdateColumn("stock", 0).Error }},
	{name: "key and condition", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error {
		return selectItems(db).Where("id = ? AND stock >= ?", 2, 1).Update("stock", gorm.Expr("stock - ?", 1)).Error
	}},
	{name: "key list", invalidatedIDs: []int64{1, 3}, run: func(db *gorm.DB) error { return zeroStock(selectItems(db).Where("id IN ?", []int{3, 1})) }},
	{name: "model slice", invalidatedIDs: []int64{1, 3}, run: func(db *gorm.DB) error { return zeroStock(db.Model(&[]item{{ID: 1}, {ID: 3}})) }},
	{name: "save", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error { return db.Save(&item{ID: 2, Name: "new"}).Error }},
	{name: "save new", invalidatedIDs: []int64{5}, run: func(db *gorm.DB) error { return db.Save(&item{ID: 5, Name: "new"}).Error }},
	{name: "save slice", invalidatedIDs: []int64{2, 5}, run: func(db *gorm.DB) error { return db.Save(&[]item{{ID: 2}, {ID: 5}}).Error }},
	{name: "create", invalidatedIDs: []int64{5}, run: func(db *gorm.DB) error { return db.Create(&item{ID: 5}).Error }},
	{name: "create from map", invalidatedIDs: []int64{5}, run: func(db *gorm.DB) error { return selectItems(db).Create(map[string]any{"id": 5, "name": "e"}).Error }},
	{name: "create batches", invalidatedIDs: []int64{5}, run: func(db *gorm.DB) error { return db.CreateInBatches([]item{{ID: 7}, {ID: 5}}, 1).Error }},
	{name: "upsert", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error {
		return db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&item{ID: 2, Name: "new"}).Error
	}},
	{name: "first or create", invalidatedIDs: []int64{5}, run: func(db *gorm.DB) error { return db.FirstOrCreate(&item{}, item{ID: 5}).Error }},
	{name: "delete", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error { return db.Delete(&item{ID: 2}).Error }},
	{name: "delete list", invalidatedIDs: []int64{2, 4}, run: func(db *gorm.DB) error { return db.Delete(&item{}, []int{2, 4}).Error }},
	{name: "returning", kinds: notMariaDB, invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error { return setStock(db.Clauses(clause.Returning{}), 2, 0) }},
	{name: "untagged struct", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error { return zeroStock(db.Model(&untaggedItem{ID: 2})) }},
	{name: "table", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error { return zeroStock(db.Table("items").Where("id = ?", 2)) }},
	{name: "generics", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error {
		_, err := gorm.G[item](db).Where("id = ?", 2).Update(context.Background(), "stock", 0)
		return err
	}},
	{name: "raw", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error { return db.Exec("UPDATE items SET stock = 0 WHERE id = ?", 2).Error }},
	{name: "transaction", invalidatedIDs: []int64{1, 2}, run: func(db *gorm.DB) error {
		return db.Transaction(func(tx *gorm.DB) error {
			if err := setStock(tx, 1, 0); err != nil {
				return err
			}
			return tx.Transaction(func(nested *gorm.DB) error { return setStock(nested, 2, 0) })
		})
	}},
}

func TestBoundedWriteInvalidatesOnlyItsRows(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 0)
		reader := f.startInstance(t)
		verifyInvalidations(t, f.startInstance(t), reader, boundedWrites)
		t.Run("prepared, no default transaction", func(t *testing.T) {
			verifyInvalidations(t, f.startInstanceWith(t, instanceOptions{gorm: gorm.Config{PrepareStmt: true, SkipDefaultTransaction: true}}), reader, boundedWrites)
		})
	})
}

func TestApparentlyBoundedWriteInvalidates(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 0)
		verifyInvalidations(t, f.startInstance(t), f.startInstance(t), []itemWrite{
			{name: "other column", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error { return zeroStock(selectItems(db).Where("name = ?", "b")) }},
			{name: "global", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error {
				return zeroStock(selectItems(db.Session(&gorm.Session{AllowGlobalUpdate: true})))
			}},
			{name: "or", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error {
				return zeroStock(db.Model(&item{ID: 1}).Where("id = ?", 4).Or("name = ?", "a"))
			}},
			{name: "or on new lines", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error { return zeroStock(db.Model(&item{ID: 1}).Where("id = 4\nOR\nid = 1")) }},
			{name: "not", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error { return zeroStock(selectItems(db).Not("id = ?", 1)) }},
			{name: "last key is zero", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error {
				return zeroStock(db.Model(&[]item{{ID: 1}, {}}).Where("stock > 0"))
			}},
			{name: "key changes", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error { return selectItems(db).Where("id = ?", 2).Update("id", 5).Error }},
			{name: "key is computed", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error {
				return selectItems(db).Where("id = ?", 2).Update("id", gorm.Expr("id + 3")).Error
			}},
			{name: "do nothing", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error {
				return db.Clauses(clause.OnConflict{DoNothing: true}).Create(&[]item{{ID: 2}, {ID: 5}}).Error
			}},
			{name: "upsert moves the row", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error {
				moving := clause.OnConflict{Columns: []clause.Column{{Name: "id"}}, DoUpdates: clause.Assignments(map[string]any{"id": 5})}
				return db.Clauses(moving).Create(&item{ID: 2}).Error
			}},
			{name: "alias", invalidatedIDs: anyIDs, run: func(db *gorm.DB) error { return zeroStock(db.Table("items AS i").Where("i.id = ?", 2)) }},
			{name: "quoted", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error {
				return zeroStock(db.Table(db.Statement.Quote("items")).Where("id = ?", 2))
			}},
			{name: "qualified", invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error {
				return zeroStock(db.Table(f.getSchemaName()+".items").Where("id = ?", 2))
			}},
			{name: "upper case", kinds: onlySQLite, invalidatedIDs: []int64{2}, run: func(db *gorm.DB) error { return zeroStock(db.Table("ITEMS").Where("id = ?", 2)) }},
		})
	})
}

func (f *fixture) getSchemaName() string {
	if f.isOneOf(onlyMariaDB) {
		return f.plain.Migrator().CurrentDatabase()
	}
	return selectByDialect(f, "main", "public", "")
}

func TestInsertWithAGeneratedKeyInvalidatesOnlyItsNull(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		reader := f.startInstance(t)
		writer, autocommit := f.startInstance(t), f.startInstanceWith(t, instanceOptions{gorm: gorm.Config{SkipDefaultTransaction: true}})
		for i, insert := range []func() *gorm.DB{
			func() *gorm.DB { return writer.Create(&item{Name: "new"}) },
			func() *gorm.DB { return autocommit.Create(&item{Name: "new"}) },
			func() *gorm.DB { return writer.Table("items").Create(map[string]any{"name": "new"}) },
			func() *gorm.DB { return writer.Exec("INSERT INTO items (name) VALUES (?)", "new") },
			func() *gorm.DB { return writer.Create(&[]item{{Name: "new"}, {Name: "newer"}}) },
		} {
			next := int64(i + 3)
			reader.requireCached(t, readAll[item](makeIDRange(1, next+1)))
			requireNoError(t, insert())
			reader.requireQueryCount(t, 0, readAll[item](makeIDRange(1, next-1)))
			reader.requireQueryCount(t, 1, readFirst[item](next))
			reader.requireConsistent(t, readFirst[item](next+1))
		}
	})
}

func TestWriteSendsAndReturnsWhatItWouldWithoutThePlugin(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 2)
		inst := f.startInstance(t)
		inst.requireCached(t, readFirst[item](1))
		inst.requireBypass(t,
			newRead(func(db *gorm.DB, it *item) *gorm.DB {
				it.ID = 1
				return db.Model(it).Update("stock", gorm.Expr("stock + 1"))
			}),
			newRead(func(db *gorm.DB, it *item) *gorm.DB {
				return db.Model(it).Where("stock > 0").Update("stock", gorm.Expr("stock + 1"))
			}),
			newRead(func(db *gorm.DB, it *item) *gorm.DB { it.ID = 1; return db.Create(it) }),
			newRead(func(db *gorm.DB, it *item) *gorm.DB { return db.Delete(it, 9) }),
		)
		require.ErrorIs(t, inst.Delete(&item{}).Error, gorm.ErrMissingWhereClause)
		inst.requireCached(t, readFirst[item](1), readFirst[item](2))
	})
}

func TestWriteCostIsIndependentOfRedisKeyCount(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRealRedis(t)
	client, ctx := redis.Client(t), t.Context()
	for batch := range 20 {
		require.NoError(t, client.Eval(ctx, "for i = 1, 10000 do redis.call('SET', 'other:' .. ARGV[1] .. ':' .. i, i) end return 1", nil, batch).Err())
	}
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		f := newFixture(t, d, redis)
		createItems(t, f, 1000)
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireQueryCount(t, 1, readAll[item](makeIDRange(1, 1000)))

		require.NoError(t, setStock(writer.DB, 1, 0))
		reader.requireQueryCount(t, 0, readAll[item](makeIDRange(2, 1000)))
		reader.requireQueryCount(t, 1, readFirst[item](1))

		// A table-wide invalidation deletes no entries.
		before := client.DBSize(ctx).Val()
		require.NoError(t, zeroStock(selectItems(writer.DB).Where("stock > 0")))
		require.InDelta(t, before, client.DBSize(ctx).Val(), 10)
		reader.requireQueryCount(t, 1, readAll[item](makeIDRange(1, 1000)))

		commands := client.Info(ctx, "commandstats").Val()
		require.Contains(t, commands, "cmdstat_set:")
		for _, command := range []string{"keys", "scan"} {
			require.NotContains(t, commands, fmt.Sprintf("cmdstat_%s:", command))
		}
	})
}
