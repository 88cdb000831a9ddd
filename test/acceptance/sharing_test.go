package acceptance

import (
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

func TestTwoInstancesShareRowsAndInvalidations(t *testing.T) {
	type Item struct {
		ID    int64  `cache:"ttl:10m;queries"`
		Slug  string `gorm:"size:64;uniqueIndex"`
		Price int64
	}
	use := func(t *testing.T, d *testenv.Database, config gormcache.Config) (*gorm.DB, *testenv.Counter, *gormcache.Cache) {
		db, counter := d.Open(t)
		return db, counter, testenv.UseCache(t, db, config)
	}
	testenv.EachDatabase(t, func(t *testing.T, d *testenv.Database) {
		server := testenv.NewRedis(t)
		a, onA, _ := use(t, d, gormcache.Config{Redis: server.Client(t)})
		b, onB, cache := use(t, d, gormcache.Config{Redis: server.Client(t)})
		require.NoError(t, a.AutoMigrate(&Item{}))
		require.NoError(t, a.Create(&Item{ID: 1, Slug: "hat", Price: 10}).Error)

		for price := int64(10); price < 13; price++ {
			onA.Reset()
			onB.Reset()
			for _, db := range []*gorm.DB{a, b, a, b} {
				var bySlug, byID Item
				var total int64
				require.NoError(t, db.Where("slug = ?", "hat").First(&bySlug).Error)
				require.NoError(t, db.First(&byID, 1).Error)
				require.NoError(t, db.Model(&Item{}).Select("sum(price)").Find(&total).Error)
				require.Equal(t, []int64{price, price, price}, []int64{bySlug.Price, byID.Price, total})
			}
			require.Equal(t, 2, onA.Queries(), onA.Statements())
			require.Zero(t, onB.Queries(), onB.Statements())
			require.NoError(t, a.Model(&Item{ID: 1}).Update("price", price+1).Error)
		}
		stats := cache.Stats()
		require.Equal(t, "up", stats.Redis.State)
		require.Equal(t, 2, stats.Redis.Instances)
		require.Equal(t, uint64(18), stats.Tables[0].MemoryHits+stats.Tables[0].RedisHits)
	})
}
