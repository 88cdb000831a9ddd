package doctest

import (
	"crypto/sha256"
	"encoding/base64"
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestExplainReportsKeysReasonsAndDropsWithoutQueries(t *testing.T) {
	f := newFixture(t, testenv.NewDatabase(t, testenv.SQLite), "on", testenv.NewRedis(t).Client(t))
	f.counter.Reset()
	all := f.cache.Explain(func(tx *gorm.DB) {
		tx.Find(&[]Product{}, []int{1, 2})
		tx.Take(&Brand{}, "slug = ?", "acme")
		tx.Find(&[]Product{}, "brand_id = ?", 1)
		tx.Model(&Brand{ID: 1}).Update("slug", "apex")
		tx.Exec("DELETE FROM products")
		tx.Create(&Note{})
	})
	require.Empty(t, f.counter.Statements())
	require.Len(t, all, 6)
	require.Equal(t, gormcache.Explanation{Table: "products", Cached: true, Keys: []string{"main.products:1", "main.products:2"}}, all[0])
	require.Equal(t, "cached under "+hashSlugKey("acme"), all[1].String())
	require.Equal(t, "no_key", all[2].Reason)
	require.Contains(t, all[2].Why, "primary key")
	require.Contains(t, all[2].Remedy, "queries")
	require.Equal(t, []gormcache.Drop{{Table: "brands", Keys: []string{"main.brands:1", hashSlugKey("apex")}}}, all[3].Drops)
	require.Equal(t, "drops every row of products", all[4].String())
	require.Equal(t, "drops nothing", all[5].String())
}

// hashSlugKey follows the layout that docs/architecture.md gives.
func hashSlugKey(slug string) string {
	sum := sha256.Sum256([]byte("main.brands:slug=" + slug))
	return "main.brands:slug=sha256:" + base64.RawURLEncoding.EncodeToString(sum[:24])
}

func TestHitAppearsInTheDebugLog(t *testing.T) {
	f := newFixture(t, testenv.NewDatabase(t, testenv.SQLite), "on", nil)
	var lines strings.Builder
	db := f.db.Session(&gorm.Session{Logger: logger.New(log.New(&lines, "", 0), logger.Config{LogLevel: logger.Warn})})
	const marker = "/* gormcache: memory */"
	require.Contains(t, readFile(t, "docs/configuration.md"), marker)

	require.NoError(t, db.Debug().First(&Product{}, 1).Error)
	require.Contains(t, lines.String(), "SELECT")
	require.NotContains(t, lines.String(), marker)
	lines.Reset()
	require.NoError(t, db.First(&Product{}, 1).Error)
	require.Empty(t, lines.String())
	require.Zero(t, f.countQueries(func() { db.Debug().First(&Product{}, 1) }))
	require.Regexp(t, `SELECT \* FROM .products.`, lines.String())
	require.Contains(t, lines.String(), marker)
}
