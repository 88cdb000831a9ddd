package acceptance

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func selectReviews(db *gorm.DB) *gorm.DB { return db.Model(&review{}) }

func readReviewPage(offset int) read {
	return newRead(func(db *gorm.DB, all *[]review) *gorm.DB {
		return db.Order("stars DESC, id").Limit(2).Offset(offset).Find(all)
	})
}

var reviewQueries = []read{
	readCount[review]("stars > ?", 3),
	readCount[review]("stars > ?", 4),
	readAll[review]("stars > ?", 5),
	readFirst[review]("stars = ?", 1),
	readReviewPage(0),
	readReviewPage(2),
	newRead(func(db *gorm.DB, stars *[]int64) *gorm.DB {
		return selectReviews(db).Distinct().Order("stars").Pluck("stars", stars)
	}),
	newRead(func(db *gorm.DB, n *int64) *gorm.DB { return selectReviews(db).Group("product_id").Count(n) }),
	newRead(func(db *gorm.DB, sums *[]map[string]any) *gorm.DB {
		return selectReviews(db).Select("product_id, sum(stars) AS total, count(*) AS n").Group("product_id").Order("product_id").Find(sums)
	}),
	newRead(func(db *gorm.DB, all *[]review) *gorm.DB {
		return db.Joins("JOIN products p ON p.id = reviews.product_id").Where("p.price > ?", 25).Order("reviews.id").Find(all)
	}),
	newRead(func(db *gorm.DB, all *[]review) *gorm.DB {
		return db.Where("product_id IN (?)", db.Model(&product{}).Select("id").Where("price < ?", 25)).Order("id").Find(all)
	}),
	readAll[review]("EXISTS (SELECT 1 FROM products WHERE products.id = product_id AND price = 10)"),
}

func TestQueriesAreCachedUntilOneOfTheirTablesIsWritten(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createShop(t, f)
		writer, reader := f.startInstance(t), f.startInstance(t)
		reader.requireCached(t, readFirst[product](1))
		reader.requireQueryCount(t, 1, reviewQueries...)
		writer.requireCached(t, readFirst[product](1))
		writer.requireQueryCount(t, 0, reviewQueries...)

		requireNoError(t, writer.Create(&brand{Name: "unrelated"}))
		reader.requireQueryCount(t, 0, reviewQueries...)
		verifyAfterEachWrite(t, writer, []writeStep{
			{"create", func(db *gorm.DB) error { return db.Create(&review{ProductID: new(int64(2)), Stars: 1}).Error }},
			{"update", func(db *gorm.DB) error { return db.Model(&review{ID: 2}).Update("stars", 6).Error }},
			{"joined table", func(db *gorm.DB) error { return db.Model(&product{ID: 1}).Update("price", 10).Error }},
			newSQLStep("DELETE FROM reviews WHERE stars = 4"),
			newSQLStep("DELETE FROM products WHERE id = 1"),
		}, reader.requireCached, reviewQueries...)
	})
}

func TestDistinctQueryArgumentsHaveDistinctKeys(t *testing.T) {
	between := func(a, b any) read { return readAll[product]("slug = ? OR slug = ?", a, b) }
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createShop(t, f)
		createTable(t, f, product{Slug: "a b"}, product{Slug: "a"}, product{Slug: "1"}, product{Slug: "<nil>"})
		inst := f.startInstance(t)
		inst.requireQueryCount(t, 1, between("a b", "c"), between("a", "b c"), between("1", "<nil>"), between("1", nil))
		inst.requireQueryCount(t, 0, between(new("a b"), new("c")), between(new("a"), new("b c")))
		inst.requireConsistent(t, between(1, nil), between([]byte("1"), nil))
	})
}

func TestQueriesThatCouldGoStaleAreNotCached(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createShop(t, f)
		testenv.Execute(t, f.plain, "CREATE TABLE others (id bigint)", "CREATE VIEW cheap AS SELECT id FROM products WHERE price < 25")
		inst := f.startInstance(t)
		inst.requireCached(t, readFirst[product](1), readFirst[brand](1), readCount[review]("stars > 0"))
		inst.requireBypass(t,
			readCount[brand]("name <> ?", ""),
			readCount[review]("id IN (SELECT id FROM others)"),
			readCount[review]("product_id IN (SELECT id FROM cheap)"),
			readCount[review]("stars > 0 AND "+selectByDialect(f, "random()", "random()", "rand()")+" IS NOT NULL"),
			readCount[review]("CURRENT_TIMESTAMP IS NOT NULL"),
			newRead(func(db *gorm.DB, all *[]product) *gorm.DB { return db.Joins("Brand").Order("products.id").Find(all) }),
			readAll[review]().withScope(func(db *gorm.DB) *gorm.DB { return db.Clauses(clause.Locking{Strength: "UPDATE"}) }),
			newValueRead(func(db *gorm.DB) (n int64, err error) {
				return n, db.Transaction(func(tx *gorm.DB) error { return selectReviews(tx).Where("stars > 0").Count(&n).Error })
			}),
		)
		if f.isOneOf(serverKinds) {
			testenv.Execute(t, f.plain, selectByDialect(f, "",
				"CREATE FUNCTION least_stars() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM others'",
				"CREATE FUNCTION least_stars() RETURNS bigint RETURN (SELECT count(*) FROM others)"))
			inst.requireBypass(t, readCount[review]("stars > least_stars()"))
		}
	})
}

func TestInstanceWithoutTheTagInvalidatesQueries(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		older := startWarmReader(t, f)
		newer := f.startInstanceWith(t, newModelOptions(gormcache.Tagged(&untaggedItem{}, "queries")))
		inStock := readCount[untaggedItem]("stock > 0")
		newer.requireCached(t, inStock)
		require.NoError(t, setStock(older.DB, 1, 0))
		newer.requireQueryCount(t, 1, inStock)
	})
}
