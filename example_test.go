package gormcache_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/glebarez/sqlite"
	"github.com/redis/go-redis/v9"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/internal/embeddedredis"
)

type Product struct {
	ID    uint64 `cache:"ttl:10m"`
	Price int64
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// openShop gives a cache to a new database with products 1, 2 and 3, which cost
// 100, 200 and 300.
func openShop(cache *gormcache.Cache) (db *gorm.DB, closeShop func()) {
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	db, err = gorm.Open(sqlite.Open(filepath.Join(dir, "shop.db")), &gorm.Config{Logger: logger.Discard})
	check(err)
	pool, err := db.DB()
	check(err)
	check(db.AutoMigrate(&Product{}, &Coupon{}))
	check(db.Create([]Product{{Price: 100}, {Price: 200}, {Price: 300}}).Error)
	check(db.Use(cache))
	return db, func() { check(errors.Join(cache.Close(), pool.Close(), os.RemoveAll(dir))) }
}

// readPrice reads a product.
func readPrice(db *gorm.DB, id uint64) int64 {
	var p Product
	check(db.First(&p, id).Error)
	return p.Price
}

// updateExternally sets every price without the plugin, as another program would.
func updateExternally(db *gorm.DB, price int64) {
	pool, err := db.DB()
	check(err)
	_, err = pool.Exec("UPDATE products SET price = ?", price)
	check(err)
}

func Example() {
	server, err := embeddedredis.Run() // use your own Redis here
	check(err)
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()

	cache := gormcache.New(gormcache.Config{Redis: rdb})
	db, closeShop := openShop(cache) // calls db.Use(cache)
	defer closeShop()

	fmt.Println(readPrice(db, 1))
	db.Model(&Product{ID: 1}).Update("price", 90)
	fmt.Println(readPrice(db, 1))
	// Output:
	// 100
	// 90
}

func ExampleNew() {
	db, err := gorm.Open(sqlite.Open(":memory:"))
	check(err)
	pool, err := db.DB()
	check(err)
	defer pool.Close()

	// New never fails; db.Use reports what is wrong.
	fmt.Println(db.Use(gormcache.New(gormcache.Config{})))
	// Output: gormcache: set Config.Redis; or Config.SingleProcess, if no other process writes the database
}

func ExampleTagged() {
	cache := gormcache.New(gormcache.Config{
		SingleProcess: true,
		Models:        []any{gormcache.Tagged(&Product{}, "ttl:5m;queries")},
	})
	db, closeShop := openShop(cache)
	defer closeShop()

	var count int64
	db.Model(&Product{}).Count(&count)
	db.Model(&Product{}).Count(&count)
	fmt.Println("products:", count, "loads:", cache.Stats().Tables[0].Loads)
	// Output: products: 3 loads: 1
}

func ExampleBypass() {
	db, closeShop := openShop(gormcache.New(gormcache.Config{SingleProcess: true}))
	defer closeShop()
	readPrice(db, 1)
	updateExternally(db, 90)

	fmt.Println(readPrice(db, 1), readPrice(db.WithContext(gormcache.Bypass(context.Background())), 1))
	// Output: 100 90
}

func ExampleCache_Invalidate() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})
	db, closeShop := openShop(cache)
	defer closeShop()
	fmt.Println(readPrice(db, 1), readPrice(db, 2))
	updateExternally(db, 90)

	check(cache.Invalidate(context.Background(), &Product{}, 1))
	fmt.Println(readPrice(db, 1), readPrice(db, 2))
	check(cache.Invalidate(context.Background(), gormcache.Everything))
	fmt.Println(readPrice(db, 1), readPrice(db, 2))
	// Output:
	// 100 200
	// 90 200
	// 90 90
}

func ExampleCache_Warm() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})
	db, closeShop := openShop(cache)
	defer closeShop()

	check(cache.Warm(context.Background(), db.Model(&Product{}).Where("price > ?", 100), gormcache.WarmOptions{
		Progress: func(done int) { fmt.Println("warmed:", done) },
	}))
	readPrice(db, 2)
	fmt.Println("misses:", cache.Stats().Tables[0].Misses)
	// Output:
	// warmed: 2
	// misses: 0
}

func ExampleCache_Ready() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true, Models: []any{gormcache.Tagged(&Product{}, "bloom")}})
	db, closeShop := openShop(cache)
	defer closeShop()

	check(cache.Ready(context.Background())) // the Bloom filter is built
	fmt.Println(db.First(&Product{}, 404).Error, "with loads:", cache.Stats().Tables[0].Loads)
	// Output: record not found with loads: 0
}

func ExampleCache_Explain() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})
	_, closeShop := openShop(cache)
	defer closeShop()

	explanations := cache.Explain(func(tx *gorm.DB) {
		tx.First(&Product{}, 1)
		tx.Delete(&Product{}, 2)
		tx.Find(&[]Product{})
	})
	fmt.Println(explanations[0])
	fmt.Println(explanations[1])
	fmt.Println(explanations[2].Reason)
	// Output:
	// cached under main.products:1
	// drops main.products:2
	// no_key
}

func ExampleCache_Stats() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})
	db, closeShop := openShop(cache)
	defer closeShop()
	for range 10 {
		readPrice(db, 1)
	}

	for _, table := range cache.Stats().Tables {
		fmt.Println(table.Table, "hits:", table.MemoryHits, "misses:", table.Misses)
	}
	// Output: products hits: 9 misses: 1
}

func ExampleCache_Observe() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})
	db, closeShop := openShop(cache)
	defer closeShop()

	cache.Observe(func(_ context.Context, read gormcache.Read) { fmt.Println(read.Table, "from", read.Source) })
	readPrice(db, 1)
	readPrice(db, 1)
	// Output:
	// products from database
	// products from memory
}

func ExampleCache_Close() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})
	db, closeShop := openShop(cache)
	defer closeShop()

	check(cache.Close()) // the database stays open, and answers
	fmt.Println(readPrice(db, 1), cache.Stats().Tables[0].Bypasses)
	// Output: 100 map[closed:1]
}

func ExampleErrOverloaded() {
	db, closeShop := openShop(gormcache.New(gormcache.Config{SingleProcess: true, LoadsPerSecond: 0.001}))
	defer closeShop()

	readPrice(db, 1) // exhausts the rate limit
	fmt.Println(errors.Is(db.First(&Product{}, 2).Error, gormcache.ErrOverloaded))
	// Output: true
}

func ExampleWatchDegraded() {
	db, closeShop := openShop(gormcache.New(gormcache.Config{
		SingleProcess:  true,
		LoadsPerSecond: 0.001,
		Fallback: func(_ context.Context, read gormcache.ShedRead) bool {
			p, ok := read.Dest.(*Product)
			if ok {
				p.Price = -1
			}
			return ok
		},
	}))
	defer closeShop()

	ctx, degraded := gormcache.WatchDegraded(context.Background())
	fmt.Println(readPrice(db.WithContext(ctx), 1), degraded())
	fmt.Println(readPrice(db.WithContext(ctx), 2), degraded())
	// Output:
	// 100 false
	// -1 true
}

type Coupon struct {
	Code string `gorm:"primaryKey" cache:"on"`
}

func (Coupon) ValidCacheKey(code string) bool { return len(code) == 12 }

func ExampleKeyValidator() {
	cache := gormcache.New(gormcache.Config{SingleProcess: true})
	db, closeShop := openShop(cache)
	defer closeShop()

	// Coupon's ValidCacheKey accepts only codes of 12 characters.
	fmt.Println(db.First(&Coupon{Code: "guess"}).Error, "with loads:", cache.Stats().Tables[0].Loads)
	// Output: record not found with loads: 0
}
