// Package guards answers reads from the two tiers, and protects the database from the misses.
// reader.go has the path of a read. It is not public API.
//
//	penetration   nulls.go, bloom.go, validation.go
//	breakdown     singleflight.go, lease.go, refresh.go
//	avalanche     expiry.go, limiter.go, stale.go, warm.go
//
// Whether an entry may be served or stored is never decided here, but by an invalidation.Token.
package guards

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
)

var (
	// ErrOverloaded means that the limiter rejected a load.
	ErrOverloaded = errors.New("gormcache: too many loads; the read was shed")
	// ErrMustBypass means that the caller must send its own query.
	ErrMustBypass = errors.New("the cache cannot answer this read")
)

// A Cache is what the tables of one database share: the tiers, the invalidation client and
// the background goroutines.
type Cache struct {
	Client *invalidation.Client
	Memory *store.Memory
	Redis  store.Redis // nil for a single process
	Logger *slog.Logger

	refreshCount atomic.Int32
	auditRate    float64
	audits       chan audit

	mu      sync.Mutex
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// NewCache returns a Cache that owns client and memory.
func NewCache(client *invalidation.Client, memory *store.Memory, redis store.Redis, logger *slog.Logger) *Cache {
	c := &Cache{Client: client, Memory: memory, Redis: redis, Logger: logger}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

// StartWorker runs work in the background, with a context that ends at Close. After Close
// it does nothing and returns false.
func (c *Cache) StartWorker(work func(context.Context)) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.workers.Go(func() { work(c.ctx) })
	return true
}

// Close ends the background work and the loads, whose callers then send their own queries.
// Writes still reach the other instances.
func (c *Cache) Close() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.workers.Wait()
	c.Client.Close()
	c.Memory.Close()
}

func (c *Cache) now() time.Duration { return c.Client.Now() }

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
