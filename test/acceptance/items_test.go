package acceptance

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache/test/testenv"
)

// item is the simplest cached model.
type item struct {
	ID    int64 `cache:"on"`
	Name  string
	Stock int64
}

// untaggedItem maps the same table without a cache tag.
type untaggedItem struct {
	ID    int64
	Name  string
	Stock int64
}

func (untaggedItem) TableName() string { return "items" }

// redisOnlyItem maps the same table with entries in Redis only.
type redisOnlyItem struct {
	ID    int64 `cache:"local:false"`
	Name  string
	Stock int64
}

func (redisOnlyItem) TableName() string { return "items" }

// createItems adds items 1 to n, each with a stock of 100.
func createItems(t *testing.T, f *fixture, n int) {
	t.Helper()
	items := make([]item, n)
	for i := range items {
		items[i] = item{Name: fmt.Sprint("item ", i+1), Stock: 100}
	}
	createTable(t, f, items...)
}

func makeIDRange(from, to int64) (all []int64) {
	for id := from; id <= to; id++ {
		all = append(all, id)
	}
	return all
}

func setStock(db *gorm.DB, id, stock int64) error {
	return db.Model(&item{ID: id}).Update("stock", stock).Error
}

func getStock(t *testing.T, db *gorm.DB, id int64) int64 {
	t.Helper()
	var it item
	requireNoError(t, db.First(&it, id))
	return it.Stock
}

// listReloadedIDs reads each of candidateIDs, and returns those whose read sent a query.
func (inst *instance) listReloadedIDs(t *testing.T, candidateIDs []int64) (reloaded []int64) {
	t.Helper()
	inst.fixture.waitForSync(t)
	for _, id := range candidateIDs {
		if inst.requireSameResult(t, readFirst[item](id)) > 0 {
			reloaded = append(reloaded, id)
		}
	}
	return reloaded
}

// itemWrite is a write to items 1 to 4, where 5 is known not to exist.
type itemWrite struct {
	name  string
	kinds []string // all if empty
	run   func(db *gorm.DB) error
	// invalidatedIDs is the exact set of invalidated entries, or anyIDs if only the results are checked.
	invalidatedIDs []int64
}

var (
	allItemIDs = makeIDRange(1, 5)
	anyIDs     = []int64{-1}
)

// verifyInvalidations runs each write on writer, with every entry cached on both instances, and verifies
// the entries that it invalidates and the results on both.
func verifyInvalidations(t *testing.T, writer, reader *instance, writes []itemWrite) {
	for _, w := range writes {
		if !writer.fixture.isOneOf(w.kinds) {
			continue
		}
		t.Run(w.name, func(t *testing.T) {
			testenv.Execute(t, writer.DB, "DELETE FROM items",
				"INSERT INTO items (id, name, stock) VALUES (1, 'a', 100), (2, 'b', 100), (3, 'c', 100), (4, 'd', 100)")
			reader.requireCached(t, readAll[item](allItemIDs))
			writer.requireQueryCount(t, 0, readAll[item](allItemIDs))
			require.NoError(t, w.run(writer.DB))
			reloaded := reader.listReloadedIDs(t, allItemIDs)
			if !slices.Equal(w.invalidatedIDs, anyIDs) {
				require.Equal(t, w.invalidatedIDs, reloaded)
			}
			writer.requireSameResult(t, readAll[item](allItemIDs))
		})
	}
}
