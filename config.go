package gormcache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gormcache/gormcache/internal/store"
	"github.com/gormcache/gormcache/invalidation"
)

// Config sets up a [Cache]. Config{Redis: client} is a complete production
// set-up: every other field has a usable zero value.
type Config struct {
	// Redis is a standalone, Sentinel or Cluster client. The caller owns it: the
	// cache neither reconfigures nor closes it.
	Redis redis.UniversalClient
	// SingleProcess runs without Redis. It is correct only when no other process
	// writes the database.
	SingleProcess bool
	// Namespace names the database in Redis, in place of its own name and its
	// server's identity. Instances that share one share rows and invalidations.
	Namespace string
	// Models opts in models that cannot carry a tag, with the defaults or
	// through [Tagged], and has the tags of the others checked by db.Use.
	Models []any

	// MemoryBytes bounds the in-process tier. The default is 64 MiB.
	MemoryBytes int64
	// Delta is how long one poll of the log lets this instance answer from
	// memory, and so the longest that it can delay another instance's write. The
	// default is 5 ms, the maximum 200 ms.
	Delta time.Duration

	// MaxLoads bounds the queries that misses run at once. The default is half
	// of the pool's MaxOpenConns, or 16 when the pool has no limit.
	MaxLoads int
	// LoadsPerSecond sheds the misses that would need more queries than this.
	// The default is no limit.
	LoadsPerSecond float64
	// MaxQueued sheds the misses that find this many waiting for a query. By
	// default each waits as long as its context allows.
	MaxQueued int
	// Fallback may answer a shed read by filling read.Dest and returning true.
	// Its answer is never cached.
	Fallback func(ctx context.Context, read ShedRead) bool

	// Partition names the tenant whose view of a table a read gets, where the
	// SQL does not show it. A table under row-level security is cached only
	// with one. Return "" for a table that is the same for everyone.
	Partition func(ctx context.Context, table string) string
	// Views lists the tables that each tagged view reads.
	Views map[string][]string
	// Triggers lists, for a table, all the tables that its triggers write. It
	// is needed only where that cannot be read from their source. For a MySQL
	// view whose code is hidden, it lists the tables that reading the view writes.
	Triggers map[string][]string

	// AuditRate is the share of hits, from 0 to 1, that are compared with the
	// database in the background.
	AuditRate float64
	// Logger receives each change of state. The default is slog.Default().
	Logger *slog.Logger
}

// ShedRead is a read that the limiter rejected, as [Config.Fallback] gets it.
type ShedRead struct {
	Table string
	// Keys are the keys asked for, as text; none for a cached query.
	Keys []string
	// Dest is the caller's destination, such as a *Product or a *[]Product.
	Dest any
}

const (
	defaultMemoryBytes = 64 << 20
	defaultDelta       = 5 * time.Millisecond
	minDelta           = 100 * time.Microsecond
	maxDelta           = invalidation.MaxDelta
)

// Tagged gives a model in [Config.Models] a cache tag, in place of its own if
// it has one: Tagged(&Product{}, "ttl:5m;bloom").
func Tagged(model any, tag string) any { return tagged{model, tag} }

type tagged struct {
	model any
	tag   string
}

func (c *Config) validate() error {
	switch {
	case c.Redis == nil && !c.SingleProcess:
		return errors.New("set Config.Redis; or Config.SingleProcess, if no other process writes the database")
	case c.Redis != nil && c.SingleProcess:
		return errors.New("set Config.Redis or Config.SingleProcess, not both")
	case c.Delta != 0 && (c.Delta < minDelta || c.Delta > maxDelta):
		return fmt.Errorf("invalid Config.Delta %v: it must be from %v to %v", c.Delta, minDelta, maxDelta)
	case !(c.AuditRate >= 0 && c.AuditRate <= 1):
		return fmt.Errorf("invalid Config.AuditRate %v: it must be from 0 to 1", c.AuditRate)
	}
	for name, value := range map[string]float64{
		"MemoryBytes": float64(c.MemoryBytes), "MaxLoads": float64(c.MaxLoads),
		"LoadsPerSecond": c.LoadsPerSecond, "MaxQueued": float64(c.MaxQueued),
	} {
		if !(value >= 0) {
			return fmt.Errorf("invalid Config.%s %v: it must not be negative", name, value)
		}
	}
	if c.Redis != nil {
		return store.CheckClient(c.Redis)
	}
	return nil
}

func (c *Config) adaptFallback() func(context.Context, string, []string, any) bool {
	fallback := c.Fallback
	if fallback == nil {
		return nil
	}
	return func(ctx context.Context, table string, keys []string, dest any) bool {
		return fallback(ctx, ShedRead{Table: table, Keys: keys, Dest: dest})
	}
}
