package acceptance

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestInvalidateAfterExternalWrite(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 0)
		writer := f.startInstance(t)
		newExternalWrite := func(name string, invalidatedIDs []int64, target any, keys ...any) itemWrite {
			return itemWrite{name: name, invalidatedIDs: invalidatedIDs, run: func(*gorm.DB) error {
				testenv.Execute(t, f.plain, "UPDATE items SET stock = 7 WHERE id = 2", "INSERT INTO items (id) VALUES (5)")
				return writer.cache.Invalidate(t.Context(), target, keys...)
			}}
		}
		verifyInvalidations(t, writer, f.startInstance(t), []itemWrite{
			newExternalWrite("keys", []int64{2, 5}, &item{}, 2, uint8(5)),
			newExternalWrite("keys as text", []int64{2, 5}, "items", "2", "5"),
			newExternalWrite("untagged model", []int64{2, 5}, untaggedItem{}, 2, 5),
			newExternalWrite("model", allItemIDs, &item{}),
			newExternalWrite("table", allItemIDs, "items"),
			newExternalWrite("other case and spaces", allItemIDs, " Items "),
			newExternalWrite("qualified table", allItemIDs, f.getSchemaName()+".items"),
			newExternalWrite("everything", allItemIDs, gormcache.Everything),
		})
	})
}

func TestInvalidateKeyInvalidatesDependentEntries(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createShop(t, f)
		writer := f.startInstance(t)
		newExternalWrite := func(sql string, id int64) writeStep {
			return writeStep{sql, func(*gorm.DB) error {
				testenv.Execute(t, f.plain, sql)
				return writer.cache.Invalidate(t.Context(), &product{}, id)
			}}
		}
		verifyAfterEachWrite(t, writer, []writeStep{
			newExternalWrite("UPDATE products SET slug = 'urn', price = 1 WHERE id = 1", 1),
			newExternalWrite("DELETE FROM products WHERE id = 2", 2),
		}, f.startInstance(t).requireCached, readProductPage("kettle"), readProductPage("urn"), readCount[product]("price > 10"), readFirst[review](3))
	})
}

func TestInvalidateChecksItsArguments(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createTable(t, f, pair{"a", "b", 1}, pair{"a", "c", 1})
		inst, ctx := f.startInstance(t), t.Context()
		ab, ac := readFirst[pair](&pair{A: "a", B: "b"}), readFirst[pair](&pair{A: "a", B: "c"})
		inst.requireCached(t, ab, ac)
		require.Error(t, inst.cache.Invalidate(ctx, &pair{}, "a"), "half of a key")
		require.Error(t, inst.cache.Invalidate(ctx, nil))
		require.Error(t, inst.cache.Invalidate(ctx, 42))
		require.Error(t, inst.cache.Invalidate(ctx, ""))
		require.NoError(t, inst.cache.Invalidate(ctx, &pair{}, []any{"a", "b"}))
		inst.requireQueryCount(t, 1, ab)
		inst.requireQueryCount(t, 0, ac)
	})
}

func TestInvalidateDiscardsAnInFlightLoad(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		createItems(t, f, 1)
		reader := f.startInstance(t)
		load, waitForOverlappingRead := reader.startBlockedLoad(t, readFirst[item](1))
		require.NoError(t, setStock(f.plain, 1, 7))
		require.NoError(t, f.startInstance(t).cache.Invalidate(t.Context(), &item{}, 1))
		load.Release()
		waitForOverlappingRead()
		reader.requireCached(t, readFirst[item](1))
	})
}
