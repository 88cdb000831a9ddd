package gormcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"time"

	"gorm.io/gorm"

	"github.com/gormcache/gormcache/callbacks"
	"github.com/gormcache/gormcache/guards"
	"github.com/gormcache/gormcache/internal/catalog"
	"github.com/gormcache/gormcache/internal/connpool"
	"github.com/gormcache/gormcache/internal/metadata"
	"github.com/gormcache/gormcache/internal/scan"
	"github.com/gormcache/gormcache/internal/sqltext"
	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
)

// secondaryOpenTimeout bounds the wait of the first write to another database for its client.
const secondaryOpenTimeout = 50 * time.Millisecond

// components are the parts of a Cache that is in use, from the bottom up.
type components struct {
	cache       *guards.Cache
	pools       *metadata.Pools
	scanner     *scan.Scanner
	models      *metadata.Models
	interceptor *connpool.Interceptor // the write path
	reader      *callbacks.Reader     // the read path
}

// openComponents connects to Redis and inspects db's pool. It does not change db.
func (c *Cache) openComponents(ctx context.Context, db *gorm.DB, dialect sqltext.Dialect, tags map[reflect.Type]string) (*components, error) {
	config, namespace := &c.config, strings.TrimSpace(c.config.Namespace)
	identity, err := catalog.Identify(ctx, dialect, db.ConnPool)
	if err != nil {
		return nil, fmt.Errorf("reading the database name: %w", err)
	}
	cache, err := c.openCache(cmp.Or(namespace, identity.Database))
	if err != nil {
		return nil, err
	}
	opened, scripts := &components{cache: cache, scanner: scan.New()}, sqltext.NewParseCache(dialect)
	opened.pools = metadata.NewPools(metadata.PoolOptions{
		Dialect: dialect, DefaultPool: connpool.Unwrap(db.ConnPool).DB, DefaultIdentity: identity, Client: cache.Client, Logger: cache.Logger,
		Limits:   guards.Limits{MaxLoads: config.MaxLoads, PerSecond: config.LoadsPerSecond, MaxQueued: config.MaxQueued},
		Declared: catalog.Declared{Views: config.Views, Triggers: config.Triggers}, GetPartition: config.Partition,
	})
	separatesDatabases := config.Redis != nil && namespace == ""
	opened.models = metadata.NewModels(metadata.ModelOptions{
		Pools: opened.pools, Cache: cache, DatabaseName: identity.Database, HasNamespace: namespace != "",
		SeparatesDatabases: separatesDatabases, Tags: tags, Scanner: opened.scanner, Stats: &c.stats,
	})
	writeOptions := connpool.Options{Pools: opened.pools, Scripts: scripts, StartWorker: cache.StartWorker}
	readOptions := callbacks.ReaderOptions{DB: db, Models: opened.models, Scripts: scripts, Fallback: config.adaptFallback(), Observers: &c.observers}
	if separatesDatabases {
		writeOptions.OpenClient, readOptions.OpenCache = c.openSecondaryClient, c.openCache
	}
	opened.interceptor = connpool.New(writeOptions)
	readOptions.Interceptor = opened.interceptor
	opened.reader = callbacks.NewReader(readOptions)
	return opened, nil
}

func (p *components) close() {
	p.reader.StopOpeningCaches()
	for _, cache := range p.reader.ListCaches() {
		cache.Close()
	}
	p.interceptor.Close()
	p.scanner.Close()
}

// invalidateEach calls invalidate with the client of each database that is cached.
func (p *components) invalidateEach(invalidate func(*invalidation.Client) error) (err error) {
	for _, cache := range p.reader.ListCaches() {
		err = errors.Join(err, invalidate(cache.Client))
	}
	return addErrorPrefix(err)
}

func (c *Cache) openCache(namespace string) (*guards.Cache, error) {
	options := c.buildClientOptions(namespace, cmp.Or(c.config.MemoryBytes, defaultMemoryBytes))
	client, err := invalidation.Open(options)
	if err != nil {
		options.Memory.Close()
		return nil, err
	}
	cache := guards.NewCache(client, options.Memory, options.Redis, options.Logger)
	cache.StartAudit(c.config.AuditRate)
	return cache, nil
}

// openSecondaryClient opens a client that only publishes writes.
func (c *Cache) openSecondaryClient(database string) (*invalidation.Client, error) {
	options := c.buildClientOptions(database, 0)
	options.OpenTimeout = secondaryOpenTimeout
	return invalidation.Open(options)
}

func (c *Cache) buildClientOptions(namespace string, memoryBytes int64) invalidation.Options {
	options := invalidation.Options{
		Memory: store.NewMemory(memoryBytes), Delta: cmp.Or(c.config.Delta, defaultDelta), Logger: cmp.Or(c.config.Logger, slog.Default()), Stats: &c.stats,
	}
	if c.config.Redis != nil {
		options.Redis = store.NewRedis(c.config.Redis, namespace)
	}
	return options
}
