// Package demo is what the short examples share: a temporary database with
// one product in it. It is not public API.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/glebarez/sqlite"
	"github.com/redis/go-redis/v9"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/gormcache/gormcache"
)

// Product is cached because of its tag.
type Product struct {
	ID    int64  `json:"id" cache:"ttl:10m"`
	Name  string `json:"name"`
	Price int64  `json:"price"`
}

// WithDatabase calls f with a new SQLite database that holds product 1, and
// removes the database afterwards.
func WithDatabase(f func(db *gorm.DB) error) (err error) {
	dir, err := os.MkdirTemp("", "gormcache")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	db, err := gorm.Open(sqlite.Open(filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(5000)"), &gorm.Config{Logger: logger.Discard})
	if err != nil {
		return err
	}
	pool, err := db.DB()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Close()) }()
	if err := errors.Join(db.AutoMigrate(&Product{}), db.Create(&Product{ID: 1, Name: "Kettle", Price: 2500}).Error); err != nil {
		return err
	}
	return f(db)
}

// ReadWriteRead reads a product twice, changes its price and reads it twice
// more, printing what answered each read. It closes client.
func ReadWriteRead(out io.Writer, client redis.UniversalClient) error {
	return errors.Join(WithDatabase(func(db *gorm.DB) error {
		cache := gormcache.New(gormcache.Config{Redis: client})
		if err := db.Use(cache); err != nil {
			return err
		}
		return errors.Join(readWriteRead(out, db, cache), cache.Close())
	}), client.Close())
}

func readWriteRead(out io.Writer, db *gorm.DB, cache *gormcache.Cache) error {
	// A service need not wait: until Redis answers, the database does.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := cache.Ready(ctx); err != nil {
		return fmt.Errorf("waiting for Redis: %w", err)
	}

	var source string
	cache.Observe(func(_ context.Context, read gormcache.Read) { source = read.Source })
	read := func() error {
		var p Product
		if err := db.First(&p, 1).Error; err != nil {
			return err
		}
		_, err := fmt.Fprintf(out, "%s costs %d, from %s\n", p.Name, p.Price, source)
		return err
	}
	return errors.Join(read(), read(), db.Model(&Product{ID: 1}).Update("price", 1900).Error, read(), read())
}

// SplitAddresses splits a list at commas and spaces.
func SplitAddresses(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
