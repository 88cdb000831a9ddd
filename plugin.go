// Package gormcache is a GORM plugin that serves reads from memory and Redis,
// never returns a stale row, and shields the database from cache penetration,
// breakdown and avalanche.
//
//	type Product struct {
//		ID    uint64 `cache:"ttl:10m;bloom"`
//		Price int64
//	}
//
//	cache := gormcache.New(gormcache.Config{Redis: rdb})
//	if err := db.Use(cache); err != nil { ... }
//	defer cache.Close()
//
//	db.First(&p, 9527) // cached; the call site is unchanged
package gormcache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/schema"

	"github.com/gormcache/gormcache/callbacks"
	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/stats"
)

// ErrOverloaded is the error of a read that the limiter shed, when neither
// staleIfError nor [Config.Fallback] had an answer.
var ErrOverloaded = guards.ErrOverloaded

var errNotInUse = errors.New("gormcache: the cache has not been given to db.Use")

// useTimeout bounds the queries that db.Use runs.
const useTimeout = 30 * time.Second

// A Cache is the plugin for one gorm.DB. Its methods are safe for concurrent use.
type Cache struct {
	config    Config
	stats     stats.Set
	observers atomic.Pointer[[]callbacks.Observer]

	mu         sync.Mutex // orders Initialize, Observe and Close
	db         *gorm.DB
	isClosed   bool
	components atomic.Pointer[components] // nil before db.Use, and on a mock
	isMocked   atomic.Bool
}

// New returns a cache to give to db.Use, which reports a bad configuration.
func New(config Config) *Cache { return &Cache{config: config} }

// Name implements gorm.Plugin.
func (*Cache) Name() string { return "gormcache" }

// Initialize implements gorm.Plugin; call db.Use instead.
func (c *Cache) Initialize(db *gorm.DB) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	switch components := c.components.Load(); {
	case c.isClosed:
		err = errors.New("the cache is closed")
	case c.db == nil:
		err = c.attach(db)
	case reflect.ValueOf(db.Plugins).UnsafePointer() != reflect.ValueOf(c.db.Plugins).UnsafePointer():
		err = errors.New("the cache is in use on another gorm.DB; make one with New for each")
	case components != nil:
		// dbresolver opens its sources and replicas with db's plugins.
		err = components.reader.WrapResolver()
	}
	if err != nil {
		return fmt.Errorf("gormcache: %w", err)
	}
	return nil
}

func (c *Cache) attach(db *gorm.DB) error {
	if err := c.config.validate(); err != nil {
		return err
	}
	dialect, err := callbacks.GetDialect(db)
	if err != nil {
		return err
	}
	schemas, tags, err := parseModels(db, c.config.Models)
	if err != nil {
		return err
	}
	if isMock(db) {
		c.db = db
		c.isMocked.Store(true)
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), useTimeout)
	defer cancel()
	components, err := c.openComponents(ctx, db, dialect, tags)
	if err != nil {
		return err
	}
	for _, s := range schemas {
		err = errors.Join(err, components.models.GetModel(s).Check(ctx))
	}
	if err == nil {
		err = callbacks.Register(components.reader)
	}
	if err != nil {
		components.close()
		return err
	}
	c.db = db
	c.components.Store(components)
	return nil
}

// isMock recognizes go-sqlmock, whose expectations any cached read or query of
// the catalog would break. There the plugin does nothing.
func isMock(db *gorm.DB) bool {
	pool, err := db.DB()
	return err == nil && strings.HasPrefix(reflect.TypeOf(pool.Driver()).String(), "*sqlmock.")
}

func parseModels(db *gorm.DB, models []any) (schemas []*schema.Schema, tags map[reflect.Type]string, err error) {
	tags = map[reflect.Type]string{}
	for _, model := range models {
		taggedModel, ok := model.(tagged)
		if !ok {
			taggedModel.model = model
		}
		s, err := callbacks.ParseModel(db, taggedModel.model)
		if err != nil {
			return nil, nil, fmt.Errorf("in Config.Models: %w", err)
		}
		schemas, tags[s.ModelType] = append(schemas, s), strings.TrimSpace(taggedModel.tag)
	}
	return schemas, tags, nil
}

// getComponents returns the components, which are nil with no error on a mock.
func (c *Cache) getComponents() (*components, error) {
	components := c.components.Load()
	if components == nil && !c.isMocked.Load() {
		return nil, errNotInUse
	}
	return components, nil
}

// Ready waits for Redis, and for the Bloom filters of the models seen so far.
// Reads are correct without it; it tells a readiness probe when the guards are in use.
func (c *Cache) Ready(ctx context.Context) error {
	components, err := c.getComponents()
	if components == nil {
		return err
	}
	if err = components.cache.Client.WaitUntilReady(ctx); err == nil {
		err = components.models.WaitUntilReady(ctx)
	}
	return addErrorPrefix(err)
}

func addErrorPrefix(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("gormcache: %w", err)
}

// Close stops the cache's goroutines and frees its memory. Reads then go to the
// database, and writes still invalidate the other instances, at more cost. It
// closes neither the database nor the Redis client.
func (c *Cache) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if components := c.components.Load(); components != nil && !c.isClosed {
		components.close()
	}
	c.isClosed = true
	return nil
}

// Bypass returns a context whose reads go straight to the database. Writes
// under it invalidate as usual.
func Bypass(ctx context.Context) context.Context { return callbacks.Bypass(ctx) }

// WatchDegraded returns a context, and a function that reports whether a read
// under it was answered with a stale row or by [Config.Fallback].
func WatchDegraded(ctx context.Context) (_ context.Context, degraded func() bool) {
	return callbacks.WatchDegraded(ctx)
}

// KeyValidator may be implemented by a model whose primary keys have a format.
// A read of an invalid key is not found, with no I/O. The key is given as text,
// the parts of a composite one joined by commas, and in lower case if the
// column ignores case. The method is called on a zero model, concurrently.
type KeyValidator interface {
	ValidCacheKey(key string) bool
}
