package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	asjdf "github.com/asjdf/gorm-cache/cache"
	asjdfconfig "github.com/asjdf/gorm-cache/config"
	"github.com/asjdf/gorm-cache/storage"
	"github.com/go-gorm/caches/v4"
	jetcache "github.com/mgtv-tech/jetcache-go"
	"github.com/mgtv-tech/jetcache-go/encoding/sonic"
	"github.com/mgtv-tech/jetcache-go/local"
	"github.com/mgtv-tech/jetcache-go/remote"
	"github.com/redis/go-redis/v9"
	"gorm.io/gorm"

	"github.com/gormcache/gormcache"
	"github.com/gormcache/gormcache/test/testenv"
)

const (
	// ttl is gormcache's default, and given to the others too.
	ttl = 10 * time.Minute
	// delta is gormcache's default Config.Delta.
	delta    = 5 * time.Millisecond
	poolSize = 32
	// defaultMemoryRowCount rows of any width fit in gormcache's default memory. Larger sets get
	// memoryBytesPerRow per row, since the other caches hold all their rows.
	defaultMemoryRowCount = 20_000
	memoryBytesPerRow     = 2 << 10
)

// Each cache has a Redis database to itself.
const (
	gormcacheRedisDB = iota
	cachesRedisDB
	jetcacheRedisDB
)

// candidate is one GORM handle with its own pool and its own Redis client.
type candidate struct {
	name       string
	db         *gorm.DB
	counter    *testenv.Counter
	roundTrips atomic.Int64     // writes to Redis connections
	cache      *gormcache.Cache // nil for the others
}

func (t *trial) openCandidate(name string) *candidate {
	pool, counter, err := t.database.Pool()
	check(err)
	t.cleanup(pool.Close)
	pool.SetMaxOpenConns(poolSize)
	pool.SetMaxIdleConns(poolSize)
	return &candidate{name: name, db: must(t.database.OpenOn(pool)), counter: counter}
}

func (t *trial) openPlain() *candidate { return t.openCandidate("bare GORM") }

// openBaseline returns GORM with an empty gorm:query callback: the lower bound for any plugin.
func (t *trial) openBaseline() *candidate {
	c := t.openCandidate("the floor")
	check(c.db.Callback().Query().Replace("gorm:query", func(*gorm.DB) {}))
	return c
}

// openGormcache caches the table with tag, or leaves it untagged if tag is empty.
func (t *trial) openGormcache(tag string) *candidate {
	c := t.openCandidate("gormcache")
	config := gormcache.Config{
		Redis:  t.redisClient(c, gormcacheRedisDB),
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	if tag != "" {
		config.Models = []any{gormcache.Tagged(t.table.model(), tag)}
	}
	if t.hotRows() > defaultMemoryRowCount {
		config.MemoryBytes = int64(t.hotRows()) * memoryBytesPerRow
	}
	c.cache = gormcache.New(config)
	t.cleanup(c.cache.Close)
	check(c.db.Use(c.cache))
	t.waitForReady(c)
	must(t.table.first(c.db, 0)) // the first read also learns about the table
	return c
}

// waitForReady waits until gormcache uses Redis. Another candidate's load can delay its heartbeat enough
// to cause an outage.
func (t *trial) waitForReady(c *candidate) {
	if c.cache != nil {
		ctx, cancel := context.WithTimeout(t.ctx, time.Minute)
		defer cancel()
		check(c.cache.Ready(ctx))
	}
}

func (t *trial) cachesInMemory() *candidate {
	return withCaches(t.openCandidate("caches in memory"), &memoryStore{})
}

func (t *trial) cachesOnRedis() *candidate {
	c := t.openCandidate("caches on Redis")
	return withCaches(c, redisStore{t.redisClient(c, cachesRedisDB)})
}

func withCaches(c *candidate, store caches.Cacher) *candidate {
	check(c.db.Use(&caches.Caches{Conf: &caches.Config{Easer: true, Cacher: store}}))
	return c
}

// asjdfRows is asjdf/gorm-cache's row cache, with room for every row read.
func (t *trial) asjdfRows() *candidate {
	c := t.openCandidate("asjdf's row cache")
	check(c.db.Use(must(asjdf.NewGorm2Cache(&asjdfconfig.CacheConfig{
		CacheLevel:           asjdfconfig.CacheLevelOnlyPrimary,
		CacheStorage:         storage.NewMem(&storage.MemStoreConfig{MaxSize: 4 * int64(t.hotRows())}),
		InvalidateWhenUpdate: true,
		CacheTTL:             ttl.Milliseconds(),
	}))))
	return c
}

// jetcacheCount gives each jetcache a key prefix: all share one FreeCache, sized by the first.
var jetcacheCount atomic.Int64

// jetcache has both of its tiers and no statistics. FreeCache and sonic gave
// faster hits than TinyLFU and msgpack.
func (t *trial) jetcache() (*candidate, jetcache.Cache) {
	c := t.openCandidate("jetcache")
	capacity := max(local.Size(min(t.hot, slices.Max(t.sizes))*memoryBytesPerRow), 8*local.MB)
	cache := jetcache.New(
		jetcache.WithLocal(local.NewFreeCache(capacity, ttl, strconv.FormatInt(jetcacheCount.Add(1), 10))),
		jetcache.WithRemote(remote.NewGoRedisV9Adapter(t.redisClient(c, jetcacheRedisDB))),
		jetcache.WithCodec(sonic.Name),
		jetcache.WithErrNotFound(gorm.ErrRecordNotFound),
		jetcache.WithStatsDisabled(true),
	)
	t.cleanup(func() error { cache.Close(); return nil })
	return c, cache
}

// redisClient has go-redis's defaults, and counts c's round trips.
func (t *trial) redisClient(c *candidate, db int) *redis.Client {
	client := redis.NewClient(&redis.Options{
		Addr: t.redisAddr, DB: db,
		Dialer: func(ctx context.Context, _, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
			if tcp, ok := conn.(*net.TCPConn); ok {
				return countedConn{tcp, &c.roundTrips}, nil
			}
			return nil, err
		},
	})
	t.cleanup(client.Close)
	return client
}

// countedConn embeds the concrete type, so that go-redis still makes its usual
// check of a pooled connection.
type countedConn struct {
	*net.TCPConn
	writes *atomic.Int64
}

func (c countedConn) Write(data []byte) (int, error) {
	c.writes.Add(1)
	return c.TCPConn.Write(data)
}

// memoryStore is go-gorm/caches' storage in memory: no bound and no expiry.
type memoryStore struct{ entries sync.Map }

func (s *memoryStore) Get(_ context.Context, key string, q *caches.Query[any]) (*caches.Query[any], error) {
	entry, _ := s.entries.Load(key)
	if data, ok := entry.([]byte); ok {
		return q, q.Unmarshal(data)
	}
	return nil, nil
}

func (s *memoryStore) Store(_ context.Context, key string, q *caches.Query[any]) error {
	data, err := q.Marshal()
	if err == nil {
		s.entries.Store(key, data)
	}
	return err
}

func (s *memoryStore) Invalidate(context.Context) error {
	s.entries.Clear()
	return nil
}

// redisStore is go-gorm/caches' storage in Redis.
type redisStore struct{ client *redis.Client }

func (s redisStore) Get(ctx context.Context, key string, q *caches.Query[any]) (*caches.Query[any], error) {
	data, err := s.client.Get(ctx, key).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return q, q.Unmarshal(data)
}

func (s redisStore) Store(ctx context.Context, key string, q *caches.Query[any]) error {
	data, err := q.Marshal()
	if err != nil {
		return err
	}
	return s.client.Set(ctx, key, data, ttl).Err()
}

// Invalidate takes one round trip, where the SCAN in its README takes many.
func (s redisStore) Invalidate(ctx context.Context) error { return s.client.FlushDBAsync(ctx).Err() }
