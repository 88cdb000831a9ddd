package doctest

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

// The models of docs/what-is-cached.md. All but Note are tagged through Config.Models.
type (
	Product struct {
		ID, BrandID, Price int64
		Brand              *Brand
		DeletedAt          gorm.DeletedAt
	}
	Brand struct {
		ID       int64
		Slug     string `gorm:"size:20;uniqueIndex"`
		Products []Product
	}
	Note struct{ ID int64 }
)

const namespace = "shop"

// A fixture has products 1 and 2, of brand 1.
type fixture struct {
	db, plain *gorm.DB
	counter   *testenv.Counter
	cache     *gormcache.Cache
}

// newFixture runs as a single process if client is nil.
func newFixture(t *testing.T, d *testenv.Database, tag string, client redis.UniversalClient) *fixture {
	t.Helper()
	f := &fixture{}
	f.plain, _ = d.Open(t, &gorm.Config{DisableForeignKeyConstraintWhenMigrating: true})
	if !f.plain.Migrator().HasTable(&Note{}) {
		require.NoError(t, f.plain.AutoMigrate(&Brand{}, &Product{}, &Note{}))
		require.NoError(t, f.plain.Create(&Brand{Slug: "acme", Products: []Product{{Price: 10}, {Price: 20}}}).Error)
	}
	f.db, f.counter = d.Open(t)
	f.cache = testenv.UseCache(t, f.db, gormcache.Config{
		Redis: client, SingleProcess: client == nil, Namespace: namespace,
		Models: []any{gormcache.Tagged(&Product{}, tag), gormcache.Tagged(&Brand{}, tag)},
	})
	require.NoError(t, testenv.WaitForReady(t, f.cache))
	return f
}

// countQueries counts the SELECTs that call sends.
func (f *fixture) countQueries(call func()) int {
	f.counter.Reset()
	call()
	return f.counter.Queries()
}
