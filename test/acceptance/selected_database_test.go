package acceptance

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestDatabaseSelectedOnTheOnlyConnection(t *testing.T) {
	runOnDatabases(t, func(t *testing.T, f *fixture) {
		selected := newFixture(t, testenv.NewDatabase(t, f.Kind), f.redis)
		selected.caches = f.caches
		createTable(t, f, item{Stock: 1})
		createTable(t, selected, item{Stock: 100})
		use := "USE " + selected.plain.Migrator().CurrentDatabase()
		for _, beforeUse := range [][]string{nil, {use}} {
			inst := startSingleConnection(t, f, beforeUse...)
			inst.requireCached(t, readFirst[item](1))
			inst.executeWithOracle(t, use)
			require.NoError(t, inst.cache.Warm(t.Context(), inst.Model(&item{}), gormcache.WarmOptions{}))
			inst.requireQueryCount(t, 0, readFirst[item](1))
			require.True(t, inst.cache.Explain(func(db *gorm.DB) { db.First(&item{}, 1) })[0].Cached)
			for _, peer := range []*instance{selected.startInstance(t), f.startInstance(t)} {
				for _, writer := range []*instance{inst, peer} {
					inst.requireCached(t, readFirst[item](1))
					peer.requireCached(t, readFirst[item](1))
					require.NoError(t, addStock(writer.DB, 1))
					inst.requireConsistent(t, readFirst[item](1))
					peer.requireConsistent(t, readFirst[item](1))
				}
				require.NoError(t, addStock(inst.fixture.plain, 1))
				require.NoError(t, inst.cache.Invalidate(t.Context(), &item{}, 1))
				inst.requireConsistent(t, readFirst[item](1))
				inst.replaceConnections(t)
			}
		}
	}, onlyMariaDB...)
}
