package compat

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type Item struct {
	ID   uint `cache:"queries"`
	Name string
}

// Note is not cached.
type Note struct {
	ID   uint
	Name string
}

// seedDatabase gives d an item 1 and a note 1 with this name, and returns a plain handle.
func seedDatabase(t *testing.T, d *testenv.Database, name string) *gorm.DB {
	t.Helper()
	db, _ := d.Open(t)
	require.NoError(t, db.AutoMigrate(&Item{}, &Note{}))
	require.NoError(t, db.Create(&Item{Name: name}).Error)
	require.NoError(t, db.Create(&Note{Name: name}).Error)
	return db
}

func newCache(t *testing.T, r *testenv.Redis, models ...any) *gormcache.Cache {
	t.Helper()
	return testenv.NewCache(t, gormcache.Config{Redis: r.Client(t), Models: models})
}

// startInstance opens d with the cache and no other plugin.
func startInstance(t *testing.T, d *testenv.Database, r *testenv.Redis, models ...any) (*gorm.DB, *testenv.Counter) {
	t.Helper()
	db, counter := d.Open(t)
	require.NoError(t, db.Use(newCache(t, r, models...)))
	return db, counter
}

// registerPlugins adds the cache and another plugin to db, in some order.
type registerPlugins func(db *gorm.DB, cache, other gorm.Plugin)

func runInBothOrders(t *testing.T, f func(t *testing.T, use registerPlugins)) {
	t.Run("cache first", func(t *testing.T) {
		f(t, func(db *gorm.DB, cache, other gorm.Plugin) {
			require.NoError(t, db.Use(cache))
			require.NoError(t, db.Use(other))
		})
	})
	t.Run("cache last", func(t *testing.T) {
		f(t, func(db *gorm.DB, cache, other gorm.Plugin) {
			require.NoError(t, db.Use(other))
			require.NoError(t, db.Use(cache))
		})
	})
}

// runOnDatabasesInBothOrders runs f in both orders on each kind of database, with a new one each time.
func runOnDatabasesInBothOrders(t *testing.T, f func(t *testing.T, d *testenv.Database, r *testenv.Redis, use registerPlugins)) {
	t.Parallel()
	for _, kind := range testenv.Kinds {
		t.Run(kind, func(t *testing.T) {
			runInBothOrders(t, func(t *testing.T, use registerPlugins) { f(t, testenv.NewDatabase(t, kind), testenv.NewRedis(t), use) })
		})
	}
}

// readItemName reads item 1.
func readItemName(t *testing.T, db *gorm.DB) string {
	t.Helper()
	var item Item
	require.NoError(t, db.First(&item, 1).Error)
	return item.Name
}

func renameItem(db *gorm.DB, name string) error {
	return db.Model(&Item{ID: 1}).Update("name", name).Error
}

// requireCached repeats read until it sends nothing to any of the pools. Just
// after a write, an instance that still sees the fence stores nothing.
func requireCached(t *testing.T, read func(), counters ...*testenv.Counter) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Second); ; {
		for _, counter := range counters {
			counter.Reset()
		}
		read()
		var statements []string
		for _, counter := range counters {
			statements = append(statements, counter.Statements()...)
		}
		if len(statements) == 0 {
			return
		}
		require.True(t, time.Now().Before(deadline), "a repeated read still sends %q", statements)
	}
}

// requireCachedName checks item 1, and leaves it cached.
func requireCachedName(t *testing.T, expected string, db *gorm.DB, counters ...*testenv.Counter) {
	t.Helper()
	requireCached(t, func() { require.Equal(t, expected, readItemName(t, db)) }, counters...)
}
