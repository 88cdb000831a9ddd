package gormcache

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/time/rate"
	"gorm.io/gorm"
)

const (
	defaultWarmBatch = 500
	maxWarmBatch     = 10_000
	defaultWarmRate  = 20_000
)

// WarmOptions tunes [Cache.Warm]. Each field has a usable zero value.
type WarmOptions struct {
	// Keys, if not nil, are the primary keys to load instead of the query's
	// rows, as [Cache.Invalidate] takes them.
	Keys []any
	// BatchSize is the rows per query: 500 by default, 10,000 at most.
	BatchSize int
	// RowsPerSecond rate-limits the batches. The default is 20,000.
	RowsPerSecond float64
	// Progress is called after each batch with the number of keys done so far.
	Progress func(done int)
}

// Warm loads rows into the cache ahead of their reads, each with a jittered
// lifetime, safely during concurrent writes. It skips the rows that are being written or
// are too large to cache. query names the model and may choose rows:
//
//	cache.Warm(ctx, db.Model(&Product{}).Where("on_sale"), gormcache.WarmOptions{})
func (c *Cache) Warm(ctx context.Context, query *gorm.DB, options WarmOptions) error {
	components, err := c.getComponents()
	if components == nil {
		return err
	}
	if options.BatchSize < 0 || options.BatchSize > maxWarmBatch || !(options.RowsPerSecond >= 0) {
		return fmt.Errorf("gormcache: invalid WarmOptions: BatchSize must be from 0 to %d, and RowsPerSecond not negative", maxWarmBatch)
	}
	var requestedKeys [][]any
	if options.Keys != nil {
		requestedKeys = append([][]any{}, splitKeys(options.Keys)...)
	}
	table, keys, err := components.reader.PlanWarm(ctx, query, requestedKeys)
	if err != nil {
		return addErrorPrefix(err)
	}
	size := cmp.Or(options.BatchSize, defaultWarmBatch)
	limiter := rate.NewLimiter(rate.Limit(cmp.Or(options.RowsPerSecond, defaultWarmRate)), size)
	done := 0
	for batch := range slices.Chunk(keys, size) {
		if err := limiter.WaitN(ctx, len(batch)); err != nil {
			// The limiter fails early, and with its own error, if a deadline is too near.
			return addErrorPrefix(cmp.Or(ctx.Err(), context.DeadlineExceeded))
		}
		if err := table.Warm(ctx, batch); err != nil {
			return addErrorPrefix(err)
		}
		if done += len(batch); options.Progress != nil {
			options.Progress(done)
		}
	}
	return nil
}
