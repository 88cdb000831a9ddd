package acceptance

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

func TestListLoadsOnlyItsMissingKeysInOneQuery(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 6)
		inst := f.startInstance(t)
		inst.requireQueryCount(t, 1, readFirst[item](2), readFirst[item](4))

		// A load that fetched these two again would show this change.
		testenv.Execute(t, f.plain, "UPDATE items SET stock = 0 WHERE id IN (2, 4)")
		inst.counter.Reset()
		var items []item
		requireNoError(t, inst.Find(&items, makeIDRange(1, 8)))
		require.Equal(t, 1, inst.counter.Queries())
		require.Len(t, items, 6)
		for _, it := range items {
			require.EqualValues(t, 100, it.Stock)
		}
		inst.requireQueryCount(t, 0, readFirst[item](1), readFirst[item](6), readFirst[item](8))
	})
}

func TestListsKeepOrderLimitAndDuplicates(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 12)
		inst := f.startInstance(t)
		keys := []int{10, 2, 99, 1, 1, 11}
		inst.requireQueryCount(t, 1, readAll[item](keys))
		inst.requireQueryCount(t, 0,
			readAll[item]("id IN ?", keys),
			readAll[item](map[string]any{"id": keys}),
			readFirst[item](keys),
			newRead(func(db *gorm.DB, it *item) *gorm.DB { return db.Last(it, keys) }),
			newRead(func(db *gorm.DB, all *[]item) *gorm.DB { return db.Order("id DESC").Find(all, keys) }),
			newRead(func(db *gorm.DB, all *[]item) *gorm.DB { return db.Order("id desc").Limit(2).Find(all, keys) }),
			newRead(func(db *gorm.DB, all *[2]item) *gorm.DB { return db.Order("id").Find(all, keys) }),
		)
		var expected, actual []item
		requireNoError(t, f.plain.Find(&expected, keys))
		requireNoError(t, inst.Find(&actual, keys))
		require.ElementsMatch(t, expected, actual)
		require.Zero(t, inst.counter.Queries())
	})
}
