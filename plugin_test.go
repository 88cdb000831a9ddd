package gormcache_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/glebarez/sqlite"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/internal/embeddedredis"
)

// These tests need no server. test/acceptance covers the public API on every supported database.

type Item struct {
	ID    int64 `cache:"ttl:10m"`
	Price int64
}

func newDatabasePath(t *testing.T) string { return filepath.Join(t.TempDir(), "test.db") }

func openDatabase(t *testing.T, path string) *gorm.DB {
	t.Helper()
	db, err := gorm.Open(sqlite.Open(path+"?_pragma=busy_timeout(20000)"), &gorm.Config{Logger: logger.Discard})
	require.NoError(t, err)
	pool, err := db.DB()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	return db
}

func openCachedDatabase(t *testing.T, path string, config gormcache.Config) (*gorm.DB, *gormcache.Cache) {
	t.Helper()
	db, cache := openDatabase(t, path), gormcache.New(config)
	require.NoError(t, db.Use(cache))
	t.Cleanup(func() { require.NoError(t, cache.Close()) })
	return db, cache
}

func startRedis(t *testing.T) *redis.Client {
	t.Helper()
	server, err := embeddedredis.Run()
	require.NoError(t, err)
	t.Cleanup(server.Close)
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

func TestWriteInvalidatesAnotherInstance(t *testing.T) {
	path, config := newDatabasePath(t), gormcache.Config{Redis: startRedis(t)}
	writer, _ := openCachedDatabase(t, path, config)
	reader, readerCache := openCachedDatabase(t, path, config)
	require.NoError(t, writer.AutoMigrate(&Item{}))

	for price := range int64(3) {
		require.NoError(t, writer.Save(&Item{ID: 1, Price: price}).Error)
		var hitsBefore uint64
		if tables := readerCache.Stats().Tables; len(tables) > 0 {
			hitsBefore = tables[0].MemoryHits
		}
		for deadline := time.Now().Add(time.Minute); ; {
			var item Item
			require.NoError(t, reader.First(&item, 1).Error)
			require.Equal(t, price, item.Price)
			if tables := readerCache.Stats().Tables; len(tables) > 0 && tables[0].MemoryHits > hitsBefore {
				break
			}
			require.True(t, time.Now().Before(deadline), "no read was served from memory")
		}
	}
}

func TestUseReportsInvalidConfig(t *testing.T) {
	path, client := newDatabasePath(t), startRedis(t)
	for expected, config := range map[string]gormcache.Config{
		"SingleProcess":  {},
		"not both":       {Redis: client, SingleProcess: true},
		"Delta":          {Redis: client, Delta: time.Second},
		"AuditRate":      {Redis: client, AuditRate: 2},
		"MaxLoads":       {Redis: client, MaxLoads: -1},
		"nil":            {Redis: (*redis.Client)(nil)},
		"Ring":           {Redis: new(redis.Ring)},
		"is not a model": {Redis: client, Models: []any{7}},
		"staleIfError":   {Redis: client, Models: []any{gormcache.Tagged(&Item{}, "tll:1m")}},
	} {
		require.ErrorContains(t, openDatabase(t, path).Use(gormcache.New(config)), expected)
	}
}

func TestOneCacheServesOneDatabase(t *testing.T) {
	path := newDatabasePath(t)
	_, cache := openCachedDatabase(t, path, gormcache.Config{SingleProcess: true})
	require.ErrorContains(t, openDatabase(t, path).Use(cache), "another gorm.DB")
}
