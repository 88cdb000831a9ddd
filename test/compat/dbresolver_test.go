package compat

import (
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/plugin/dbresolver"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// resolverPool is a pool for dbresolver.
type resolverPool struct {
	pool       *sql.DB
	counter    *testenv.Counter
	dialectors []gorm.Dialector
}

func newResolverPool(t *testing.T, d *testenv.Database) resolverPool {
	t.Helper()
	pool, counter, err := d.Pool()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return resolverPool{pool, counter, []gorm.Dialector{d.Dialector(pool)}}
}

// newSeededDatabase returns a second database, whose rows have this name.
func newSeededDatabase(t *testing.T, like *testenv.Database, name string) *testenv.Database {
	t.Helper()
	d := testenv.NewDatabase(t, like.Kind)
	seedDatabase(t, d, name)
	return d
}

// resolvedWrites are the ways to rename item 1 through a resolver.
var resolvedWrites = map[string]func(t *testing.T, db *gorm.DB, name string, beforeCommit func()) error{
	"Update": func(_ *testing.T, db *gorm.DB, name string, _ func()) error { return renameItem(db, name) },
	"Save": func(_ *testing.T, db *gorm.DB, name string, _ func()) error {
		return db.Save(&Item{ID: 1, Name: name}).Error
	},
	"no default transaction": func(_ *testing.T, db *gorm.DB, name string, _ func()) error {
		return renameItem(db.Session(&gorm.Session{SkipDefaultTransaction: true}), name)
	},
	"Exec": func(_ *testing.T, db *gorm.DB, name string, _ func()) error {
		return db.Exec("UPDATE items SET name = ? WHERE id = 1", name).Error
	},
	"ConnPool of the source": func(t *testing.T, db *gorm.DB, name string, _ func()) error {
		_, err := db.Clauses(dbresolver.Write).Statement.ConnPool.ExecContext(t.Context(), "UPDATE items SET name = '"+name+"' WHERE id = 1")
		return err
	},
	"Transaction": func(_ *testing.T, db *gorm.DB, name string, beforeCommit func()) error {
		return db.Transaction(func(tx *gorm.DB) error {
			defer beforeCommit()
			return renameItem(tx, name)
		})
	},
	"Write.Transaction": func(_ *testing.T, db *gorm.DB, name string, beforeCommit func()) error {
		return db.Clauses(dbresolver.Write).Transaction(func(tx *gorm.DB) error {
			defer beforeCommit()
			return renameItem(tx, name)
		})
	},
	"Write.Begin": func(_ *testing.T, db *gorm.DB, name string, beforeCommit func()) error {
		tx := db.Clauses(dbresolver.Write).Begin()
		err := renameItem(tx, name)
		beforeCommit()
		return errors.Join(err, tx.Commit().Error)
	},
}

// The replica is a separate database that receives no writes, so a row read from it is detectable.
func TestResolverLoadsFromTheSourceAndTracksEveryWrite(t *testing.T) {
	runOnDatabasesInBothOrders(t, func(t *testing.T, d *testenv.Database, r *testenv.Redis, use registerPlugins) {
		plain, staleReplica := seedDatabase(t, d, "source"), newSeededDatabase(t, d, "replica")
		for _, variant := range []struct{ sources, prepare bool }{{false, false}, {true, false}, {false, true}, {true, true}} {
			t.Run(fmt.Sprintf("%+v", variant), func(t *testing.T) {
				db, counter := d.Open(t, &gorm.Config{PrepareStmt: variant.prepare})
				source, replica := newResolverPool(t, d), newResolverPool(t, staleReplica)
				config := dbresolver.Config{Replicas: replica.dialectors}
				if variant.sources {
					config.Sources = source.dialectors
				}
				use(db, newCache(t, r), dbresolver.Register(config))
				peer, peerCounter := startInstance(t, d, r)

				current := readItemName(t, plain)
				check := func() {
					requireCachedName(t, current, db, counter, source.counter, replica.counter)
					requireCachedName(t, current, peer, peerCounter)
					requireCached(t, func() {
						var names []string
						require.NoError(t, db.Model(&Item{}).Where("id > 0").Pluck("name", &names).Error)
						require.Equal(t, []string{current}, names)
					}, counter, source.counter, replica.counter)
				}
				check()
				for name, write := range resolvedWrites {
					next := fmt.Sprint(name, variant)
					require.NoError(t, write(t, db, next, func() {
						require.Equal(t, current, readItemName(t, db), name)
						require.Equal(t, current, readItemName(t, peer), name)
					}), name)
					require.Equal(t, next, readItemName(t, peer), name)
					current = next
					check()
				}

				var note Note
				require.NoError(t, db.First(&note, 1).Error)
				require.Equal(t, "replica", note.Name, "what is not cached still goes to the replica")
				require.Equal(t, "replica", readItemName(t, db.WithContext(gormcache.Bypass(t.Context()))))
				require.Equal(t, current, readItemName(t, db.Clauses(dbresolver.Write)))
				check()
			})
		}
	})
}

func TestResolverKeepsItsPoolSettings(t *testing.T) {
	runOnDatabasesInBothOrders(t, func(t *testing.T, d *testenv.Database, r *testenv.Redis, use registerPlugins) {
		seedDatabase(t, d, "source")
		db, counter := d.Open(t)
		root, err := db.DB()
		require.NoError(t, err)
		source, replica := newResolverPool(t, d), newResolverPool(t, d)
		resolver := dbresolver.Register(dbresolver.Config{Replicas: replica.dialectors}).
			Register(dbresolver.Config{Sources: source.dialectors}, &Note{}).SetMaxOpenConns(7)
		use(db, newCache(t, r), resolver)

		pools := []*sql.DB{root, source.pool, replica.pool}
		for _, pool := range pools {
			require.Equal(t, 7, pool.Stats().MaxOpenConnections)
		}
		resolver.SetMaxOpenConns(1).SetMaxIdleConns(0).SetConnMaxLifetime(time.Hour).SetConnMaxIdleTime(time.Hour)
		requireCachedName(t, "source", db, counter, replica.counter)
		require.NoError(t, renameItem(db, "one connection"))
		requireCachedName(t, "one connection", db, counter, replica.counter)
		for _, pool := range pools {
			require.Equal(t, 1, pool.Stats().MaxOpenConnections)
			require.Zero(t, pool.Stats().Idle)
		}
		unwrapped, err := db.DB()
		require.NoError(t, err)
		require.Same(t, root, unwrapped)
	})
}

func TestResolverForOneTable(t *testing.T) {
	runOnDatabasesInBothOrders(t, func(t *testing.T, d *testenv.Database, r *testenv.Redis, use registerPlugins) {
		seedDatabase(t, d, "main")
		secondary := newSeededDatabase(t, d, "elsewhere")
		db, _ := d.Open(t)
		use(db, newCache(t, r), dbresolver.Register(dbresolver.Config{
			Sources: newResolverPool(t, secondary).dialectors, Replicas: newResolverPool(t, secondary).dialectors,
		}, &Item{}))
		onMain, mainCounter := startInstance(t, d, r)
		onSecondary, secondaryCounter := startInstance(t, secondary, r)

		check := func(expected string) {
			requireCachedName(t, "main", onMain, mainCounter)
			for range 2 {
				require.Equal(t, expected, readItemName(t, db))
			}
			requireCachedName(t, expected, onSecondary, secondaryCounter)
		}
		check("elsewhere")
		require.NoError(t, renameItem(db, "resolved"))
		check("resolved")
		require.NoError(t, db.Exec("UPDATE items SET name = 'raw'").Error)
		check("raw")
		require.NoError(t, renameItem(onSecondary, "direct"))
		check("direct")
	})
}

func TestResolverWithADatabasePerTenant(t *testing.T) {
	runOnDatabasesInBothOrders(t, func(t *testing.T, d *testenv.Database, r *testenv.Redis, use registerPlugins) {
		seedDatabase(t, d, "main")
		ann, bob := newSeededDatabase(t, d, "ann"), newSeededDatabase(t, d, "bob")
		db, counter := d.Open(t)
		use(db, newCache(t, r), dbresolver.
			Register(dbresolver.Config{Sources: newResolverPool(t, ann).dialectors}, "ann").
			Register(dbresolver.Config{Sources: newResolverPool(t, bob).dialectors}, "bob"))
		withTenant := func(tenant string) *gorm.DB { return db.Clauses(dbresolver.Use(tenant)) }
		onlyAnn, annCounter := startInstance(t, ann, r)

		check := func(expectedForAnn string) {
			for range 2 {
				requireCachedName(t, "main", db, counter)
				require.Equal(t, expectedForAnn, readItemName(t, withTenant("ann")))
				require.Equal(t, "bob", readItemName(t, withTenant("bob")))
				requireCachedName(t, expectedForAnn, onlyAnn, annCounter)
			}
		}
		check("ann")
		require.NoError(t, renameItem(withTenant("ann"), "updated"))
		check("updated")
		require.NoError(t, withTenant("ann").Transaction(func(tx *gorm.DB) error {
			defer func() { require.Equal(t, "updated", readItemName(t, onlyAnn)) }()
			return renameItem(tx, "committed")
		}))
		check("committed")
		require.NoError(t, renameItem(onlyAnn, "direct"))
		check("direct")

		// One tenant's null is not another's.
		require.NoError(t, withTenant("bob").Create(&Item{ID: 2}).Error)
		require.ErrorIs(t, db.First(&Item{}, 2).Error, gorm.ErrRecordNotFound)
		require.ErrorIs(t, withTenant("ann").First(&Item{}, 2).Error, gorm.ErrRecordNotFound)
		require.NoError(t, withTenant("bob").First(&Item{}, 2).Error)
	})
}
